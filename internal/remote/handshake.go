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

// handshake takes one connection from its first byte to a logged-in client. The
// library's errors are untyped, so it notes how far things got.
type handshake struct {
	user, peer string
	algorithms ssh.Algorithms
	trust      trust
	signers    []ssh.Signer
	// verify judges the host key, and onVerified is called when that has first been accepted.
	verify     func(ssh.PublicKey) error
	onVerified func()
	// onLogin is given the key that got us in, unless the server asked for none.
	onLogin func(ssh.PublicKey)

	mu       sync.Mutex
	opening  []byte
	verified bool
	// accepted is the key that the server said it would take.
	accepted ssh.PublicKey
	// notice is what the server said after that.
	notice string
}

// offeredAlgorithms are not the library's defaults, which have some old ones and lack some safe ones.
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
		offers[i] = watchedSigner{signer, h}
	}
	client, channels, requests, err := ssh.NewClientConn(openingRecorder{conn, h}, h.trust.name.String(), &ssh.ClientConfig{
		Config:            ssh.Config{KeyExchanges: h.algorithms.KeyExchanges, Ciphers: h.algorithms.Ciphers, MACs: h.algorithms.MACs},
		User:              h.user,
		ClientVersion:     "SSH-2.0-hpcanary",
		HostKeyAlgorithms: h.trust.algorithms(h.algorithms.HostKeys),
		HostKeyCallback:   h.verifyHost,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(offers...)},
		AuthCallback:      h.noticeQuestions,
		BannerCallback:    h.keepNotice,
	})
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

// noticeQuestions stops before a prompt: a wrong answer could lock the account.
func (h *handshake) noticeQuestions(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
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

var accountNotice = regexp.MustCompile(`(?i)account (has |is )?(expired|locked|disabled)|password (has )?expired|access denied`)

func (h *handshake) explain(ctx context.Context, err error) error {
	if found, classified := errors.AsType[*fault.Error](err); classified {
		return found
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.verified {
		return h.explainOpening(ctx, err)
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
	return fault.Fail(results.ReasonNoLogin, phase, fmt.Sprintf(`%s is closed to logins: "%s"`, peer, plaintext.Line(notice, longest)))
}

func (h *handshake) explainOpening(ctx context.Context, err error) error {
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return fault.Unknown(results.ReasonProtocol, phaseHandshake, fmt.Sprintf("%s offers only %s for its %s; if those are old ones, set legacy_algorithms: true",
			h.peer, strings.Join(mismatch.RequestedAlgorithms, ", "), mismatch.What))
	}
	failure := fault.Network(ctx, err, phaseHandshake, h.peer)
	if said, _, _ := strings.Cut(string(h.opening), "SSH-"); plaintext.Line(said, len(said)) != "" {
		failure.Message += " after saying " + plaintext.Quote(said)
	}
	return failure
}

// openingRecorder keeps a server's first words. The library drops any that come
// before the version line, and that is where a server says why it will not talk.
type openingRecorder struct {
	net.Conn
	handshake *handshake
}

func (r openingRecorder) Read(buffer []byte) (int, error) {
	const longest = 256
	n, err := r.Conn.Read(buffer)
	r.handshake.mu.Lock()
	defer r.handshake.mu.Unlock()
	r.handshake.opening = append(r.handshake.opening, buffer[:min(n, longest-len(r.handshake.opening))]...)
	return n, err
}

// watchedSigner is asked to sign only once the server has said that it would take the key.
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
		return nil, fault.Unknown(results.ReasonProber, phaseAuth, fmt.Sprintf("our key did not sign (after %s): %v", time.Since(started).Round(time.Millisecond), err))
	}
	w.handshake.mu.Lock()
	defer w.handshake.mu.Unlock()
	w.handshake.accepted = w.PublicKey()
	return signature, nil
}
