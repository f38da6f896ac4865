package remote

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// knownHosts is the parsed known_hosts files.
type knownHosts struct {
	files []string
	check ssh.HostKeyCallback
	// spellings maps a name in lower case to how it is listed, if that has capitals. OpenSSH ignores case, but the library does not.
	spellings map[string]string
	// authorities are the @cert-authority lines, which the library lists among the plain keys.
	authorities []fileLine
	// damaged are the lines that the library, like OpenSSH, silently skips.
	damaged []fileLine
}

type fileLine struct {
	file   string
	number int
}

func (l fileLine) String() string { return fmt.Sprintf("%s:%d", l.file, l.number) }

func watchKnownHosts(host config.SSHHost) *reloading[*knownHosts] {
	files := host.KnownHosts
	if files == nil {
		home, _ := os.UserHomeDir()
		defaults := []string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"}
		files = slices.DeleteFunc(defaults, isMissing)
	}
	return &reloading[*knownHosts]{paths: files, build: func() (*knownHosts, error) { return loadKnownHosts(files) }}
}

// loadKnownHosts does not decode the files, because the library reads them itself, and both must see the same lines.
func loadKnownHosts(files []string) (*knownHosts, error) {
	const fix = "; fill one with ssh-keyscan, and check its fingerprints with the site"
	if len(files) == 0 {
		return nil, badConfig("", "host keys are always verified, and there is no ~/.ssh/known_hosts; add known_hosts: FILE"+fix)
	}
	known := &knownHosts{files: files, spellings: map[string]string{}}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, badConfig("known_hosts", err.Error()+fix)
		}
		for i, line := range bytes.Split(text, []byte("\n")) {
			if err := known.scanLine(line, fileLine{file: file, number: i + 1}); err != nil {
				return nil, err
			}
		}
	}
	check, err := knownhosts.New(files...)
	if err != nil {
		return nil, badConfig("known_hosts", err.Error()+fix)
	}
	known.check = check
	return known, nil
}

// scanLine records what the library does not tell us about a line. It refuses a damaged line that may revoke a key.
func (k *knownHosts) scanLine(line []byte, at fileLine) error {
	line = bytes.Trim(line, " \t\r")
	if len(line) == 0 || line[0] == '#' {
		return nil
	}
	marker, hosts, _, _, _, err := ssh.ParseKnownHosts(line) //nolint:dogsled // the library checks the key
	for _, host := range hosts {
		name, _, _ := strings.Cut(strings.TrimPrefix(host, "["), "]")
		if lower := strings.ToLower(name); lower != name {
			k.spellings[lower] = name
		}
	}
	isDamaged := err != nil
	isKnownMarker := marker == "revoked" || marker == "cert-authority"
	hasBadMarker := line[0] == '@' && (isDamaged || !isKnownMarker)
	mayRevoke := hasBadMarker || (isDamaged && bytes.Contains(line, []byte("@revoked")))
	switch {
	case mayRevoke:
		return badConfig("known_hosts", at.String()+" is damaged, and skipping it could trust a revoked key; mend that line")
	case isDamaged:
		k.damaged = append(k.damaged, at)
	case marker == "cert-authority":
		k.authorities = append(k.authorities, at)
	}
	return nil
}

// hostTrust is what known_hosts says about one server.
type hostTrust struct {
	known *knownHosts
	// name is the one that the keys are listed under, and that a certificate must bear.
	name              address.Endpoint
	keys, authorities []ssh.PublicKey
}

// trustFor looks under the login name, as a user's ssh would, with and then without its port.
// It looks under the address that was dialled only if the name has no entry at all.
func (k *knownHosts) trustFor(host config.SSHHost, dialled address.Endpoint) hostTrust {
	name := cmp.Or(host.HostKeyAlias, host.Host)
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	asListed := cmp.Or(k.spellings[name], name)
	candidates := []address.Endpoint{
		{Host: name, Port: dialled.Port},
		{Host: asListed, Port: dialled.Port},
		{Host: name, Port: address.SSHPort},
		{Host: asListed, Port: address.SSHPort},
		dialled,
	}
	for _, candidate := range candidates {
		entries := k.entriesFor(candidate)
		if len(entries) == 0 {
			continue
		}
		trust := hostTrust{known: k, name: candidate}
		for _, entry := range entries {
			if slices.Contains(k.authorities, fileLine{file: entry.Filename, number: entry.Line}) {
				trust.authorities = append(trust.authorities, entry.Key)
			} else {
				trust.keys = append(trust.keys, entry.Key)
			}
		}
		return trust
	}
	return hostTrust{known: k, name: candidates[0]}
}

// entriesFor lists a name's keys. The library gives that list only in the error for a wrong key, so it is shown one that no host has.
func (k *knownHosts) entriesFor(name address.Endpoint) []knownhosts.KnownKey {
	wrongKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	err := k.check(name.String(), &net.TCPAddr{}, wrongKey)
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](err); ok {
		return mismatch.Want
	}
	return nil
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
	plain := presented
	certificateProblem := ""
	if certificate, ok := presented.(*ssh.Certificate); ok {
		plain = certificate.Key
		err := t.check(certificate)
		if err == nil {
			return nil
		}
		if t.isRevoked(certificate.SignatureKey) {
			return fault.Fail(results.ReasonHostKey, phaseHandshake, peer+" has a host certificate from a revoked authority")
		}
		if len(t.authorities) > 0 {
			certificateProblem = " (its certificate is not valid: " + strings.TrimPrefix(err.Error(), "ssh: ") + ")"
		}
	}
	showed := fmt.Sprintf("%s showed the host key %s%s", peer, fingerprints(plain), certificateProblem)
	fail := func(why string) error { return fault.Fail(results.ReasonHostKey, phaseHandshake, showed+why) }
	isListed := slices.ContainsFunc(t.keys, func(key ssh.PublicKey) bool { return sameKey(key, plain) })
	switch {
	case t.isRevoked(plain):
		return fail(", which is revoked")
	case isListed:
		return nil
	case len(t.keys) > 0:
		return fail(", but known_hosts has " + fingerprints(t.keys...))
	case len(t.authorities) > 0:
		return fail(", but known_hosts wants a certificate from " + fingerprints(t.authorities...))
	}
	const format = "%s, and %s has no entry for %s; check the key with the site and add it"
	message := fmt.Sprintf(format, showed, t.known.files[0], knownhosts.Normalize(t.name.String()))
	return fault.Unknown(results.ReasonHostKey, phaseHandshake, message)
}

func (t hostTrust) check(key ssh.PublicKey) error {
	return t.known.check(t.name.String(), &net.TCPAddr{}, key)
}

func (t hostTrust) isRevoked(key ssh.PublicKey) bool {
	_, isRevoked := errors.AsType[*knownhosts.RevokedError](t.check(key))
	return isRevoked
}

func fingerprints(keys ...ssh.PublicKey) string {
	prints := make([]string, len(keys))
	for i, key := range keys {
		prints[i] = ssh.FingerprintSHA256(key)
	}
	return strings.Join(prints, " and ")
}
