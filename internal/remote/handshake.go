package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// handshake takes one connection from its first byte to a logged-in client.
// The library's errors have no types, so it records how far it got, and explains a failure from that.
type handshake struct {
	user, peer string
	algorithms ssh.Algorithms
	trust      hostTrust
	signers    []ssh.Signer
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
	// accepted is our key that the server said it would take.
	accepted ssh.PublicKey
	// notice is the banner that the server sent after that, which may say why it will not let us in.
	notice string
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
	offers := make([]ssh.Signer, len(h.signers))
	for i, signer := range h.signers {
		offers[i] = watchedSigner{Signer: signer, handshake: h}
	}
	settings := &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: h.algorithms.KeyExchanges, Ciphers: h.algorithms.Ciphers, MACs: h.algorithms.MACs},
		User:              h.user,
		ClientVersion:     "SSH-2.0-hpcanary",
		HostKeyAlgorithms: h.trust.algorithms(h.algorithms.HostKeys),
		HostKeyCallback:   h.verifyHost,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(offers...)},
		AuthCallback:      h.refusePrompts,
		BannerCallback:    h.keepNotice,
	}
	recorded := firstBytesRecorder{Conn: conn, handshake: h}
	client, channels, requests, err := ssh.NewClientConn(recorded, h.trust.name.String(), settings)
	if err != nil {
		return nil, h.explain(ctx, err)
	}
	if h.accepted != nil {
		h.onLogin(h.accepted)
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

// refusePrompts ends the login before the server can ask a question, since a wrong answer could lock the account.
func (h *handshake) refusePrompts(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	wants := strings.Join(state.AllowedMethods, " or ")
	takesKeys := slices.Contains(state.AllowedMethods, "publickey")
	switch {
	case len(state.PartialSuccessMethods) > 0:
		return nil, fault.Unknown(results.ReasonMFA, phaseAuth, h.peer+" took the key, then asked for "+wants)
	case !takesKeys && slices.Contains(state.AllowedMethods, "keyboard-interactive"):
		return nil, fault.Unknown(results.ReasonMFA, phaseAuth, h.peer+" asks a question before it looks at a key")
	case !takesKeys && wants != "":
		return nil, fault.Fail(results.ReasonAuth, phaseAuth, h.peer+" takes no keys, only "+wants)
	}
	return nil, nil //nolint:nilnil // this is how the library is told to go on
}

func (h *handshake) keepNotice(banner string) error {
	const longest = 4096
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.accepted != nil && len(h.notice) < longest {
		h.notice += banner
	}
	return nil
}

// accountNotice matches a notice that is about our account, and not about all logins.
var accountNotice = regexp.MustCompile(`(?i)account (has |is )?(expired|locked|disabled)|password (has )?expired|access denied`)

// explain classifies an error of the library's.
func (h *handshake) explain(ctx context.Context, err error) error {
	if failure, isClassified := errors.AsType[*fault.Error](err); isClassified {
		return failure
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.verified {
		return h.explainKeyExchange(ctx, err)
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && h.accepted != nil:
		return fault.Fail(results.ReasonTimeout, phaseAuth, h.peer+" took the key, then gave no answer in time")
	case ctx.Err() != nil:
		return fault.Network(ctx, err, phaseAuth, h.peer)
	case accountNotice.MatchString(h.notice):
		return fault.Fail(results.ReasonAuth, phaseAuth, h.peer+" took the key and refused the account: "+plaintext.Quote(h.notice))
	case strings.TrimSpace(h.notice) != "":
		return closedToLogins(h.peer, phaseAuth, h.notice)
	case h.accepted != nil:
		return fault.Fail(results.ReasonAuth, phaseAuth, h.peer+" took the key, then refused the account "+h.user+" without a reason")
	case strings.Contains(err.Error(), "unable to authenticate"), strings.Contains(err.Error(), "ssh: disconnect"):
		return fault.Fail(results.ReasonAuth, phaseAuth, h.peer+" refused the key for "+h.user)
	}
	return fault.Network(ctx, err, phaseAuth, h.peer)
}

func closedToLogins(peer, phase, notice string) error {
	const longest = 300
	message := fmt.Sprintf(`%s is closed to logins: "%s"`, peer, plaintext.Line(notice, longest))
	return fault.Fail(results.ReasonNoLogin, phase, message)
}

// explainKeyExchange classifies an error from before the host key was verified.
func (h *handshake) explainKeyExchange(ctx context.Context, err error) error {
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		const format = "%s offers only %s for its %s; if those are old ones, set legacy_algorithms: true"
		offered := strings.Join(mismatch.RequestedAlgorithms, ", ")
		return fault.Unknown(results.ReasonProtocol, phaseHandshake, fmt.Sprintf(format, h.peer, offered, mismatch.What))
	}
	failure := fault.Network(ctx, err, phaseHandshake, h.peer)
	beforeVersion, _, _ := strings.Cut(string(h.firstBytes), "SSH-")
	if plaintext.Line(beforeVersion, len(beforeVersion)) != "" {
		failure.Message += " after saying " + plaintext.Quote(beforeVersion)
	}
	return failure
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

// watchedSigner records which key the server accepts. A key is asked to sign only once the server has said that it would take it.
type watchedSigner struct {
	ssh.Signer
	handshake *handshake
}

func (w watchedSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	started := time.Now()
	if signer, ok := w.Signer.(ssh.AlgorithmSigner); ok {
		signature, err = signer.SignWithAlgorithm(random, data, algorithm)
	} else {
		signature, err = w.Sign(random, data)
	}
	if err != nil {
		elapsed := time.Since(started).Round(time.Millisecond)
		return nil, fault.Unknown(results.ReasonProber, phaseAuth, fmt.Sprintf("our key did not sign (after %s): %v", elapsed, err))
	}
	w.handshake.mu.Lock()
	defer w.handshake.mu.Unlock()
	w.handshake.accepted = w.PublicKey()
	return signature, nil
}
