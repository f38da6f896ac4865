package signature

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/plaintext"
)

// Allowed is an allowed-signers file, as ssh-keygen(1) describes it.
type Allowed []allowedSigner

type allowedSigner struct {
	// principals and namespaces are lists of patterns.
	principals, namespaces string
	key                    ssh.PublicKey
	isAuthority            bool
	after, before          time.Time
}

// ReadAllowed names the first bad line as PATH:LINE.
func ReadAllowed(path string) (allowed Allowed, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the allowed signers: %w", err)
	}
	for i, line := range strings.Split(string(plaintext.Decode(text)), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		signer, err := parseSigner(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		allowed = append(allowed, signer)
	}
	if allowed == nil {
		return nil, errors.New(path + " lists nobody; write a line for each signer, as in NAME ssh-ed25519 AAAA")
	}
	return allowed, nil
}

var principalsFirst = regexp.MustCompile(`^(?:"([^"]*)"|(\S+))\s+(.*)$`)

func parseSigner(line string) (signer allowedSigner, _ error) {
	const form = "it is not a name followed by a public key; write it as in NAME ssh-ed25519 AAAA"
	parts := principalsFirst.FindStringSubmatch(line)
	if parts == nil {
		return signer, errors.New(form)
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(parts[3]))
	if err != nil {
		return signer, errors.New(form)
	}
	signer = allowedSigner{principals: parts[1] + parts[2], namespaces: "*", key: key}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		value = strings.Trim(value, `"`)
		switch strings.ToLower(name) {
		case "cert-authority":
			signer.isAuthority = true
		case "namespaces":
			signer.namespaces = value
		case "valid-after":
			signer.after, err = parseTime(value)
		case "valid-before":
			signer.before, err = parseTime(value)
		default:
			err = errors.New(plaintext.Quote(name) + " is not an option; remove it")
		}
		if err != nil {
			return signer, err
		}
	}
	return signer, nil
}

// parseTime takes local time, unless it ends with Z.
func parseTime(text string) (time.Time, error) {
	const layout = "20060102150405"
	zone := time.Local
	digits, isUTC := strings.CutSuffix(text, "Z")
	if isUTC {
		zone = time.UTC
	}
	moment, err := time.ParseInLocation(layout[:min(len(digits), len(layout))], digits, zone)
	if err != nil || len(digits) < len("20060102") {
		return moment, errors.New(plaintext.Quote(text) + " is not a time; write it as YYYYMMDD or YYYYMMDDHHMM")
	}
	return moment, nil
}

// matches takes a list of patterns, in which one that begins with ! rules a name out.
func matches(patterns, name string) (isMatch bool) {
	for pattern := range strings.SplitSeq(patterns, ",") {
		pattern, isNegated := strings.CutPrefix(pattern, "!")
		if fits, _ := path.Match(pattern, name); fits && isNegated { // a bad pattern fits nothing
			return false
		} else if fits {
			isMatch = true
		}
	}
	return isMatch
}

// Names lists those for whom the key may sign at that moment.
func (a Allowed) Names(key Key, now time.Time) (names []string) {
	for _, signer := range a {
		hasExpired := !signer.before.IsZero() && now.After(signer.before)
		switch {
		case hasExpired || now.Before(signer.after) || !matches(signer.namespaces, Namespace):
		case signer.isAuthority:
			names = append(names, signer.certified(key, now)...)
		case bytes.Equal(signer.key.Marshal(), key.Marshal()):
			names = append(names, strings.Split(signer.principals, ",")...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "!") })
	for i, name := range names {
		names[i] = plaintext.Line(name, 200)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// certified lists the names in a user's certificate for which this authority may vouch.
func (s allowedSigner) certified(key Key, now time.Time) (names []string) {
	certificate, isCertificate := key.PublicKey.(*ssh.Certificate)
	if !isCertificate || certificate.CertType != ssh.UserCert || !bytes.Equal(certificate.SignatureKey.Marshal(), s.key.Marshal()) {
		return nil
	}
	checker := ssh.CertChecker{Clock: func() time.Time { return now }}
	for _, name := range certificate.ValidPrincipals {
		if matches(s.principals, name) && checker.CheckCert(name, certificate) == nil {
			names = append(names, name)
		}
	}
	return names
}
