package remote

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// choice is one of the keys that ssh would offer. One without a file stands for all that an ssh-agent holds.
type choice struct {
	identity
	key, certificate string
}

// loadChoices passes over keys that cannot be used, unless none is left.
func loadChoices(host Acquaintance) (identity, error) {
	var all identity
	var trouble []string
	for _, key := range host.Keys {
		one := host.SSHHost
		one.Key = key
		id, err := loadIdentity(one)
		if err != nil && host.AgentSocket != "" && firstExisting(key+".pub") != "" { // the agent may hold a key that we cannot read
			one.Key = key + ".pub"
			id, err = loadIdentity(one)
		}
		if err != nil {
			cause, _, _ := strings.Cut(err.Error(), ";")
			trouble = append(trouble, cause)
			continue
		}
		for _, one.Certificate = range append(slices.Clip(host.Certificates), strings.TrimSuffix(key, ".pub")+"-cert.pub") {
			if certified, err := loadIdentity(one); err == nil {
				all.choices = append(all.choices, choice{certified, one.Key, one.Certificate})
			}
		}
		all.choices = append(all.choices, choice{identity: id, key: one.Key})
	}
	if host.AgentSocket != "" && !host.OnlyKeys {
		all.choices = append(all.choices, choice{identity: identity{agentSocket: host.AgentSocket}})
	}
	if all.choices == nil {
		return all, errors.New("there is no key for " + host.Host + ": " + cmp.Or(strings.Join(trouble, ", "), "ssh's config names none that exists") +
			"; load one with ssh-add, or name one without a passphrase with --key")
	}
	return all, nil
}

// offerChoices offers each key once, and no more of them than sshd would look at.
func offerChoices(ctx context.Context, choices []choice) (offers []ssh.Signer, err error) {
	for _, choice := range choices {
		var signers []ssh.Signer
		var failure error
		if choice.key != "" {
			signers, failure = choice.signers(ctx)
		} else if signers, _ = heldByAgent(ctx, choice.agentSocket); len(signers) == 0 {
			failure = fault.Unknown(results.ReasonProber, phaseAuth, "the ssh-agent at "+choice.agentSocket+" gives no key; load one with ssh-add, or name one with --key")
		}
		err = cmp.Or(err, failure)
		for _, signer := range signers {
			if len(offers) < mostOffers && !slices.ContainsFunc(offers, func(offer ssh.Signer) bool { return sameKey(offer.PublicKey(), signer.PublicKey()) }) {
				offers = append(offers, signer)
			}
		}
	}
	if len(offers) == 0 {
		return nil, err
	}
	return offers, nil
}

// is reports whether the choice's files are those of a key that a server took.
func (c choice) is(accepted ssh.PublicKey) bool {
	if c.identity.certificate != nil {
		return sameKey(c.identity.certificate, accepted)
	}
	return c.public != nil && sameKey(c.public, accepted)
}
