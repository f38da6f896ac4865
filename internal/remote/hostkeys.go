package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// useSystemSSH is the fix for whatever OpenSSH can do and the built-in client cannot.
const useSystemSSH = "set system_ssh: true, or give init --system-ssh"

// hostTrust is what known_hosts says about one server.
type hostTrust struct {
	known *knownHosts
	// name is the one that the keys are listed under, and that a certificate must bear.
	name              address.Endpoint
	keys, authorities []ssh.PublicKey
	// unsupportedType is that of a listed key or authority which the built-in client cannot use.
	unsupportedType string
	allowsSHA1      bool
}

// trustFor looks under the login name, as a user's ssh would, with and then without its port.
// It looks under the address that was dialled only if the name has no entry at all.
func (k *knownHosts) trustFor(host config.SSHHost, dialled address.Endpoint) hostTrust {
	name := cmp.Or(host.HostKeyAlias, host.Host)
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	candidates := []address.Endpoint{{Host: name, Port: dialled.Port}, {Host: name, Port: address.SSHPort}, dialled}
	for _, candidate := range candidates {
		trust := k.listedUnder(candidate)
		trust.allowsSHA1 = host.LegacyAlgorithms
		if trust.keys != nil || trust.authorities != nil || trust.unsupportedType != "" {
			return trust
		}
	}
	return hostTrust{known: k, name: candidates[0]}
}

func (k *knownHosts) listedUnder(name address.Endpoint) hostTrust {
	trust := hostTrust{known: k, name: name}
	written := knownhosts.Normalize(name.String())
	for _, entry := range k.entries {
		switch {
		case entry.marker == markerRevoked || !entry.isFor(written):
		case entry.key == nil:
			trust.unsupportedType = entry.keyType
		case entry.marker == markerAuthority:
			trust.authorities = append(trust.authorities, entry.key)
		default:
			trust.keys = append(trust.keys, entry.key)
		}
	}
	return trust
}

// algorithms puts first the types of host key that we can verify. The library's own order would pick a
// type of key that known_hosts may lack, and then report a mismatch.
func (t hostTrust) algorithms(supported []string) []string {
	rank := func(algorithm string) int {
		isCertificate := strings.Contains(algorithm, "-cert-")
		isListed := slices.ContainsFunc(t.keys, func(key ssh.PublicKey) bool {
			return key.Type() == algorithm || (key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(algorithm, "rsa-"))
		})
		switch {
		case isCertificate && len(t.authorities) > 0:
			return 0
		case isCertificate:
			return 3
		case isListed:
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(supported), func(a, b string) int { return rank(a) - rank(b) })
}

// verify judges the key that a server presents. If a certificate is not valid, it tries the key inside it, as OpenSSH does.
func (t hostTrust) verify(presented ssh.PublicKey, peer string) error {
	plain := withoutCertificate(presented)
	showed := peer + " showed the host key " + fingerprints(plain)
	fail := func(why string) error { return fault.Fail(results.ReasonHostKey, phaseHandshake, showed+why) }
	if t.known.isRevoked(plain) {
		return fail(", which is revoked")
	}
	var certificateErr error
	if certificate, ok := presented.(*ssh.Certificate); ok {
		if t.known.isRevoked(certificate.SignatureKey) {
			return fault.Fail(results.ReasonHostKey, phaseHandshake, peer+" has a host certificate from a revoked authority")
		}
		certificateErr = t.checkCertificate(certificate)
		if certificateErr == nil {
			return nil
		}
		if len(t.authorities) > 0 {
			showed += " (its certificate is not valid: " + strings.TrimPrefix(certificateErr.Error(), "ssh: ") + ")"
		}
	}
	switch {
	case containsKey(t.keys, plain):
		return nil
	case t.unsupportedType != "":
		return t.unsupportedFault(peer)
	case errors.Is(certificateErr, errNamesNoHost):
		return fault.Unknown(results.ReasonHostKey, phaseHandshake, showed+"; check the key with the site and add it to known_hosts")
	case len(t.keys) > 0:
		return fail(", but known_hosts has " + fingerprints(t.keys...))
	case len(t.authorities) > 0:
		return fail(", but known_hosts wants a certificate from " + fingerprints(t.authorities...))
	}
	const format = "%s, and %s has no entry for %s; check the key with the site and add it"
	message := fmt.Sprintf(format, showed, t.known.files[0], knownhosts.Normalize(t.name.String()))
	return fault.Unknown(results.ReasonHostKey, phaseHandshake, message)
}

func (t hostTrust) unsupportedFault(peer string) error {
	const format = "known_hosts has a key of the type %s for %s, which the built-in client cannot verify; " + useSystemSSH
	return fault.Unknown(results.ReasonHostKey, phaseHandshake, fmt.Sprintf(format, t.unsupportedType, peer))
}

var errNamesNoHost = errors.New("it names no host, which only older releases of OpenSSH allow")

func (t hostTrust) checkCertificate(certificate *ssh.Certificate) error {
	switch {
	case certificate.CertType != ssh.HostCert:
		return errors.New("it is a user's certificate")
	case !containsKey(t.authorities, certificate.SignatureKey):
		return errors.New("another authority signed it")
	case certificate.Signature.Format == ssh.KeyAlgoRSA && !t.allowsSHA1:
		return errors.New("it is signed with SHA-1")
	case len(certificate.ValidPrincipals) == 0:
		return errNamesNoHost
	}
	for _, principal := range certificate.ValidPrincipals {
		if matchesPattern(principal, t.name.Host) {
			return new(ssh.CertChecker).CheckCert(principal, certificate)
		}
	}
	return fmt.Errorf("it is for %s, and not for %s", strings.Join(certificate.ValidPrincipals, ", "), t.name.Host)
}

func containsKey(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(other ssh.PublicKey) bool { return sameKey(key, other) })
}

func fingerprints(keys ...ssh.PublicKey) string {
	prints := make([]string, len(keys))
	for i, key := range keys {
		prints[i] = ssh.FingerprintSHA256(key)
	}
	return strings.Join(prints, " and ")
}
