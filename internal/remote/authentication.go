package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// maxOffers bounds the keys that one login offers. By default, sshd hangs up after six.
const maxOffers = 5

const (
	methodKey         = "publickey"
	methodInteractive = "keyboard-interactive"
	methodPassword    = "password"
)

// authentication is the part of a handshake in which we prove who we are. The library calls it from one goroutine.
type authentication struct {
	user, peer string
	// unoffered are the keys that the server has yet to see, and offers counts the others.
	unoffered []ssh.Signer
	offers    int
	// accepted is our key that the server said it would take.
	accepted ssh.PublicKey
	// hasAnswered means that the server has said which methods it takes.
	hasAnswered bool
	// notice is what the server said once it had taken a key or begun a dialogue. It may say why it will not let us in.
	notice string
	// codes is nil if we answer no question. hasPassedCode means that the server took ours, and wanted more.
	codes                       *oneTimeCodes
	hasGivenCode, hasPassedCode bool
	// verdict ends the login. The library would go on to the next method after an error of ours.
	verdict error
}

// nextMethod picks what to try next, as ssh would. Without a method, the library ends the login with its last error.
func (a *authentication) nextMethod(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if a.verdict != nil {
		return nil, a.verdict
	}
	allows := func(method string) bool { return slices.Contains(state.AllowedMethods, method) }
	a.hasAnswered = a.hasAnswered || state.AllowedMethods != nil
	wants := strings.Join(state.AllowedMethods, " or ")
	tookKey := slices.Contains(state.PartialSuccessMethods, methodKey)
	a.hasPassedCode = a.hasGivenCode && slices.Contains(state.PartialSuccessMethods, methodInteractive)
	// If our key is merely refused, a dialogue would only lead to a prompt for the password.
	isKeyRefused := allows(methodKey) && !tookKey
	switch {
	case slices.Contains(state.TriedMethods, methodInteractive):
	case allows(methodKey) && len(a.unoffered) > 0 && a.offers < maxOffers:
		next := watchedSigner{Signer: a.unoffered[0], auth: a}
		a.unoffered = a.unoffered[1:]
		a.offers++
		return ssh.PublicKeys(next), nil
	case isKeyRefused || wants == "":
	case allows(methodInteractive):
		return ssh.KeyboardInteractive(a.converse), nil
	case tookKey:
		return nil, fault.Unknown(results.ReasonMFA, phaseAuth, a.peer+" took the key, then asked for "+wants)
	case allows(methodPassword):
		return nil, fault.Unknown(results.ReasonMFA, phaseAuth, a.peer+" asks for a password, and not for a key")
	default:
		return nil, fault.Unknown(results.ReasonAuth, phaseAuth, a.peer+" takes no keys, only "+wants+"; "+useSystemSSH)
	}
	return nil, nil //nolint:nilnil // this is how the library is told that nothing is left
}

// converse goes along with a dialogue that asks nothing. It answers only the one question for a code, and only once,
// since a wrong answer could lock the account.
func (a *authentication) converse(_, instruction string, questions []string, _ []bool) ([]string, error) {
	a.keepNotice(instruction + "\n")
	if len(questions) == 0 {
		return nil, nil
	}
	if a.hasGivenCode {
		a.keepNotice(questions[0])
		a.verdict = fault.Unknown(results.ReasonMFA, phaseAuth, a.peer+" asked again")
		return nil, a.verdict
	}
	if a.codes.isAsked(questions) {
		var code string
		code, a.verdict = a.codes.answer(a.peer)
		a.hasGivenCode = a.verdict == nil
		a.notice = ""
		return []string{code}, a.verdict
	}
	hint := ""
	if a.codes != nil {
		hint = "; if that asks for the one-time code alone, make totp's prompt match it"
	}
	message := a.peer + " asks a question before it looks at a key: "
	if a.accepted != nil {
		message = a.peer + " took the key, then asked through " + methodInteractive + ": "
	}
	a.verdict = accountLapse(a.peer, phaseAuth, a.notice+questions[0])
	if a.verdict == nil {
		a.verdict = fault.Unknown(results.ReasonMFA, phaseAuth, message+plaintext.Quote(questions[0])+hint)
	}
	return nil, a.verdict
}

// keepBanner ignores the banner that a site shows to all comers.
func (a *authentication) keepBanner(banner string) error {
	if a.accepted != nil {
		a.keepNotice(banner)
	}
	return nil
}

func (a *authentication) keepNotice(text string) {
	const longest = 4096
	if len(a.notice) < longest {
		a.notice += text
	}
}

// explain classifies the library's error.
func (a *authentication) explain(ctx context.Context, err error) error {
	lapse := accountLapse(a.peer, phaseAuth, a.notice)
	isRefusal := strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "ssh: disconnect")
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && a.accepted != nil:
		return fault.Fail(results.ReasonTimeout, phaseAuth, a.peer+" took the key, then gave no answer in time")
	case ctx.Err() != nil:
		return fault.Network(ctx, err, phaseAuth, a.peer)
	case lapse != nil:
		return lapse
	case strings.Contains(strings.ToLower(a.notice), "access denied"): // PAM says so too when the directory is down
		return fault.Fail(results.ReasonAuth, phaseAuth, a.peer+" refused the account "+a.user+": "+plaintext.Quote(a.notice))
	case strings.TrimSpace(a.notice) != "":
		return closedToLogins(a.peer, phaseAuth, a.notice)
	case a.accepted != nil:
		return fault.Fail(results.ReasonAuth, phaseAuth, a.peer+" took the key, then refused the account "+a.user+" without a reason")
	case isRefusal && a.offers > 0 && len(a.unoffered) > 0:
		const format = "%s refused the first %d of our %d keys, and the rest were not offered; set key to the .pub file of the one to use"
		return fault.Unknown(results.ReasonAuth, phaseAuth, fmt.Sprintf(format, a.peer, a.offers, a.offers+len(a.unoffered)))
	case isRefusal:
		return fault.Fail(results.ReasonAuth, phaseAuth, a.peer+" refused the key for "+a.user)
	}
	failure := fault.Network(ctx, err, phaseAuth, a.peer)
	if failure.Reason == results.ReasonRefused && !a.hasAnswered {
		failure.Message += " when it heard the name " + a.user + ", as sshd does under RefuseConnection"
		return errors.Join(failure, errDropped)
	}
	return failure
}

// watchedSigner records which key the server accepts. A key is asked to sign only once the server has said that it would take it.
type watchedSigner struct {
	ssh.Signer
	auth *authentication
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
		w.auth.verdict = fault.Unknown(results.ReasonProber, phaseAuth, fmt.Sprintf("our key did not sign (after %s): %v", elapsed, err))
		return nil, w.auth.verdict
	}
	w.auth.accepted = w.PublicKey()
	return signature, nil
}
