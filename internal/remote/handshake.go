package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// handshake takes one connection from its first byte to a logged-in client.
// The library's errors have no types, so it records how far it got, and explains a failure from that.
type handshake struct {
	peer       string
	algorithms ssh.Algorithms
	trust      hostTrust
	auth       *authentication
	// verify judges the host key.
	verify func(ssh.PublicKey) error
	// onVerified is called the first time that the host key is accepted.
	onVerified func()
	// onLogin is given the key that got us in, unless the server asked for none.
	onLogin func(ssh.PublicKey)

	mu sync.Mutex
	// firstBytes is the start of what the server sent.
	firstBytes []byte
	verified   bool
}

// offeredAlgorithms replaces the library's defaults, which include some old algorithms and lack some safe ones.
func offeredAlgorithms(legacyToo bool) ssh.Algorithms {
	algorithms := ssh.SupportedAlgorithms()
	if legacyToo {
		legacy := ssh.InsecureAlgorithms()
		algorithms.KeyExchanges = append(algorithms.KeyExchanges, legacy.KeyExchanges...)
		algorithms.Ciphers = append(algorithms.Ciphers, legacy.Ciphers...)
		algorithms.MACs = append(algorithms.MACs, legacy.MACs...)
		algorithms.HostKeys = append(algorithms.HostKeys, legacy.HostKeys...)
	}
	return algorithms
}

func (h *handshake) run(ctx context.Context, conn net.Conn) (*ssh.Client, error) {
	settings := &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: h.algorithms.KeyExchanges, Ciphers: h.algorithms.Ciphers, MACs: h.algorithms.MACs},
		User:              h.auth.user,
		ClientVersion:     "SSH-2.0-hpcanary",
		HostKeyAlgorithms: h.trust.algorithms(h.algorithms.HostKeys),
		HostKeyCallback:   h.verifyHost,
		AuthCallback:      h.auth.nextMethod,
		BannerCallback:    h.auth.keepBanner,
	}
	recorded := firstBytesRecorder{Conn: conn, handshake: h}
	client, channels, requests, err := ssh.NewClientConn(recorded, h.trust.name.String(), settings)
	if err != nil {
		return nil, h.explain(ctx, err)
	}
	if h.auth.accepted != nil {
		h.onLogin(h.auth.accepted)
	}
	return ssh.NewClient(client, channels, requests), nil
}

func (h *handshake) verifyHost(_ string, _ net.Addr, key ssh.PublicKey) error {
	if err := h.verify(key); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.verified {
		h.verified = true
		h.onVerified()
	}
	return nil
}

// explain classifies an error of the library's.
func (h *handshake) explain(ctx context.Context, err error) error {
	if failure, isClassified := errors.AsType[*fault.Error](err); isClassified {
		return failure
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.verified {
		return h.auth.explain(ctx, err)
	}
	return h.explainKeyExchange(ctx, err)
}

// explainKeyExchange classifies an error from before the host key was verified.
func (h *handshake) explainKeyExchange(ctx context.Context, err error) error {
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return algorithmFault(h.peer, mismatch)
	}
	failure := fault.Network(ctx, err, phaseHandshake, h.peer)
	beforeVersion, _, hasVersion := strings.Cut(string(h.firstBytes), "SSH-")
	if hasVersion && failure.Reason == results.ReasonProtocol && h.trust.unsupportedType != "" {
		return h.trust.unsupportedFault(h.peer) // the library cannot even read a certificate from such an authority
	}
	if plaintext.Line(beforeVersion, len(beforeVersion)) != "" {
		failure.Message += " after saying " + plaintext.Quote(beforeVersion)
	}
	switch {
	case strings.HasPrefix(beforeVersion, "Not allowed at this time"): // OpenSSH 9.8 and later
		failure.Message += "; " + whyDropped
	case !strings.HasPrefix(beforeVersion, "Exceeded MaxStartups"):
		return failure
	}
	return errors.Join(failure, errDropped)
}

// algorithmFault advises legacy_algorithms only if that would help.
func algorithmFault(peer string, mismatch *ssh.AlgorithmNegotiationError) error {
	legacy := ssh.InsecureAlgorithms()
	old := slices.Concat(legacy.KeyExchanges, legacy.Ciphers, legacy.MACs, legacy.HostKeys)
	fix := useSystemSSH
	var offered []string
	for _, name := range mismatch.RequestedAlgorithms {
		if slices.Contains(old, name) {
			fix = "set legacy_algorithms: true"
		}
		isOnlyAFlag := strings.HasPrefix(name, "ext-info-") || strings.HasPrefix(name, "kex-strict-")
		if !isOnlyAFlag {
			offered = append(offered, name)
		}
	}
	message := fmt.Sprintf("%s offers only %s for its %s; %s", peer, strings.Join(offered, ", "), mismatch.What, fix)
	return fault.Unknown(results.ReasonProtocol, phaseHandshake, message)
}

// firstBytesRecorder keeps the start of what a server sends. The library drops any lines
// before the version line, and those are where a server says why it will not talk.
type firstBytesRecorder struct {
	net.Conn
	handshake *handshake
}

func (r firstBytesRecorder) Read(buffer []byte) (int, error) {
	const longest = 256
	n, err := r.Conn.Read(buffer)
	h := r.handshake
	h.mu.Lock()
	defer h.mu.Unlock()
	room := longest - len(h.firstBytes)
	h.firstBytes = append(h.firstBytes, buffer[:min(n, room)]...)
	return n, err
}
