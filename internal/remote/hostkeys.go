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
	// spellings holds names that are listed with capitals, which OpenSSH ignores and the library does not.
	spellings map[string]string
	files     []string
	check     ssh.HostKeyCallback
	// authorities are the @cert-authority lines, which the library lists among the plain keys.
	authorities []place
	// damaged are the lines that the library, like OpenSSH, skips in silence.
	damaged []place
}

type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func watchKnownHosts(host config.SSHHost) *reloading[*knownHosts] {
	files := host.KnownHosts
	if files == nil {
		home, _ := os.UserHomeDir()
		files = slices.DeleteFunc([]string{filepath.Join(home, ".ssh", "known_hosts"), "/etc/ssh/ssh_known_hosts"},
			func(path string) bool { return firstExisting(path) == "" })
	}
	return &reloading[*knownHosts]{paths: files, build: func() (*knownHosts, error) { return loadKnownHosts(files) }}
}

func loadKnownHosts(files []string) (*knownHosts, error) {
	const fix = "; fill one with ssh-keyscan, and check its fingerprints with the site"
	if len(files) == 0 {
		return nil, keyError{"", "host keys are always verified, and there is no ~/.ssh/known_hosts; add known_hosts: FILE" + fix}
	}
	known := &knownHosts{files: files, spellings: map[string]string{}}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, keyError{"known_hosts", err.Error() + fix}
		}
		for i, line := range bytes.Split(text, []byte("\n")) {
			line = bytes.Trim(line, " \t\r")
			if len(line) == 0 || line[0] == '#' {
				continue
			}
			marker, hosts, _, _, _, err := ssh.ParseKnownHosts(line)
			for _, host := range hosts {
				host, _, _ = strings.Cut(strings.TrimPrefix(host, "["), "]")
				if lower := strings.ToLower(host); lower != host {
					known.spellings[lower] = host
				}
			}
			switch {
			case line[0] == '@' && (err != nil || (marker != "revoked" && marker != "cert-authority")), err != nil && bytes.Contains(line, []byte("@revoked")):
				return nil, keyError{"known_hosts", place{file, i + 1}.String() + " is damaged, and skipping it could trust a revoked key; mend that line"}
			case err != nil:
				known.damaged = append(known.damaged, place{file, i + 1})
			case marker == "cert-authority":
				known.authorities = append(known.authorities, place{file, i + 1})
			}
		}
	}
	var err error
	known.check, err = knownhosts.New(files...)
	if err != nil {
		return nil, keyError{"known_hosts", err.Error() + fix}
	}
	return known, nil
}

// trust is what known_hosts says about one server.
type trust struct {
	known *knownHosts
	// name is the one that the keys are listed under, and that a certificate must bear.
	name              address.Endpoint
	keys, authorities []ssh.PublicKey
}

// trustFor looks under the login name, as a user's ssh would, with and then without
// its port. Only a name that has no entry at all gives way to the address.
func (k *knownHosts) trustFor(host config.SSHHost, dialled address.Endpoint) trust {
	name := strings.ToLower(strings.TrimSuffix(cmp.Or(host.HostKeyAlias, host.Host), "."))
	spelt := cmp.Or(k.spellings[name], name)
	candidates := []address.Endpoint{
		{Host: name, Port: dialled.Port}, {Host: spelt, Port: dialled.Port}, {Host: name, Port: address.SSHPort}, {Host: spelt, Port: address.SSHPort}, dialled,
	}
	stranger, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	for _, candidate := range candidates {
		listed, _ := errors.AsType[*knownhosts.KeyError](k.check(candidate.String(), &net.TCPAddr{}, stranger))
		if listed == nil || len(listed.Want) == 0 {
			continue
		}
		found := trust{known: k, name: candidate}
		for _, entry := range listed.Want {
			if slices.Contains(k.authorities, place{entry.Filename, entry.Line}) {
				found.authorities = append(found.authorities, entry.Key)
			} else {
				found.keys = append(found.keys, entry.Key)
			}
		}
		return found
	}
	return trust{known: k, name: candidates[0]}
}

// algorithms puts first what we can verify. The library's own order would pick a
// type of key that known_hosts may lack, and then report a mismatch.
func (t trust) algorithms(supported []string) []string {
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

// verify falls back from a certificate to the key inside it, as OpenSSH does.
func (t trust) verify(presented ssh.PublicKey, peer string) error {
	plain, certificateTrouble := presented, ""
	if certificate, ok := presented.(*ssh.Certificate); ok {
		plain = certificate.Key
		err := t.known.check(t.name.String(), &net.TCPAddr{}, certificate)
		if err == nil {
			return nil
		}
		if t.isRevoked(certificate.SignatureKey) {
			return fault.Fail(results.ReasonHostKey, phaseHandshake, peer+" has a host certificate from a revoked authority")
		}
		if len(t.authorities) > 0 {
			certificateTrouble = " (its certificate is not valid: " + strings.TrimPrefix(err.Error(), "ssh: ") + ")"
		}
	}
	showed := fmt.Sprintf("%s showed the host key %s%s", peer, fingerprints(plain), certificateTrouble)
	switch {
	case t.isRevoked(plain):
		return fault.Fail(results.ReasonHostKey, phaseHandshake, showed+", which is revoked")
	case slices.ContainsFunc(t.keys, func(key ssh.PublicKey) bool { return sameKey(key, plain) }):
		return nil
	case len(t.keys) > 0:
		return fault.Fail(results.ReasonHostKey, phaseHandshake, showed+", but known_hosts has "+fingerprints(t.keys...))
	case len(t.authorities) > 0:
		return fault.Fail(results.ReasonHostKey, phaseHandshake, showed+", but known_hosts wants a certificate from "+fingerprints(t.authorities...))
	}
	return fault.Unknown(results.ReasonHostKey, phaseHandshake, fmt.Sprintf("%s, and %s has no entry for %s; check the key with the site and add it",
		showed, t.known.files[0], knownhosts.Normalize(t.name.String())))
}

func (t trust) isRevoked(key ssh.PublicKey) bool {
	_, revoked := errors.AsType[*knownhosts.RevokedError](t.known.check(t.name.String(), &net.TCPAddr{}, key))
	return revoked
}

func fingerprints(keys ...ssh.PublicKey) string {
	prints := make([]string, len(keys))
	for i, key := range keys {
		prints[i] = ssh.FingerprintSHA256(key)
	}
	return strings.Join(prints, " and ")
}
