package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// candidateKey is one of the keys that the user's own ssh would offer. A first login tries them to learn which one works.
// A candidate without a keyFile stands for all the keys that an ssh-agent holds.
type candidateKey struct {
	identity
	keyFile, certificateFile string
}

// loadCandidates skips keys that cannot be used. It fails only if none is left.
func loadCandidates(host RouteHost) (identity, error) {
	var candidates []candidateKey
	var problems []string
	for _, keyFile := range host.Keys {
		found, err := candidatesFor(host, keyFile)
		if err != nil {
			cause, _, _ := strings.Cut(err.Error(), ";") // the fix after it is for a config, and there is none yet
			problems = append(problems, cause)
		}
		candidates = append(candidates, found...)
	}
	if host.AgentSocket != "" && !host.OnlyKeys {
		candidates = append(candidates, candidateKey{identity: identity{agentSocket: host.AgentSocket}})
	}
	if candidates == nil {
		const fix = "load one with ssh-add, or name one without a passphrase with --key"
		cause := cmp.Or(strings.Join(problems, ", "), "ssh's config names none that exists")
		return identity{}, errors.New("there is no key for " + host.Host + ": " + cause + "; " + fix)
	}
	return identity{candidates: candidates}, nil
}

// candidatesFor returns the key with each certificate that was issued for it, and then the key alone.
func candidatesFor(host RouteHost, keyFile string) (candidates []candidateKey, err error) {
	files := host.SSHHost
	files.Key = keyFile
	plain, err := loadIdentity(files)
	if err != nil && host.AgentSocket != "" && !isMissing(keyFile+".pub") { // the agent may hold a key that we cannot read
		files.Key = keyFile + ".pub"
		plain, err = loadIdentity(files)
	}
	if err != nil {
		return nil, err
	}
	for _, certificateFile := range append(slices.Clip(host.Certificates), config.CertificateBeside(keyFile)) {
		files.Certificate = certificateFile
		if certified, err := loadIdentity(files); err == nil {
			candidates = append(candidates, candidateKey{identity: certified, keyFile: files.Key, certificateFile: certificateFile})
		}
	}
	return append(candidates, candidateKey{identity: plain, keyFile: files.Key}), nil
}

// offerCandidates offers each key once.
func offerCandidates(ctx context.Context, candidates []candidateKey) (offers []ssh.Signer, firstErr error) {
	for _, candidate := range candidates {
		signers, err := candidate.offers(ctx)
		firstErr = cmp.Or(firstErr, err)
		for _, signer := range signers {
			isRepeat := slices.ContainsFunc(offers, func(offer ssh.Signer) bool { return sameKey(offer.PublicKey(), signer.PublicKey()) })
			if !isRepeat {
				offers = append(offers, signer)
			}
		}
	}
	if len(offers) == 0 {
		return nil, firstErr
	}
	return offers, nil
}

func (c candidateKey) offers(ctx context.Context) ([]ssh.Signer, error) {
	if c.keyFile != "" {
		return c.signers(ctx)
	}
	signers, _ := heldByAgent(ctx, c.agentSocket)
	if len(signers) == 0 {
		message := "the ssh-agent at " + c.agentSocket + " gives no key; load one with ssh-add, or name one with --key"
		return nil, fault.Unknown(results.ReasonProber, phaseAuth, message)
	}
	return signers, nil
}

// matches reports whether the candidate's files hold the key that a server accepted.
func (c candidateKey) matches(accepted ssh.PublicKey) bool {
	if c.certificate != nil {
		return sameKey(c.certificate, accepted)
	}
	return c.public != nil && sameKey(c.public, accepted)
}
