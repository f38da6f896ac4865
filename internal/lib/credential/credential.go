// Package credential reads the certificates, proxies, tokens and authorities with which a compute element is reached.
package credential

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
)

// Files name either a certificate with its key, which for a grid proxy are one file, or a bearer token.
type Files struct{ Cert, Key, Token string }

// Credential is what the files held at one moment.
type Credential struct {
	Certificate *tls.Certificate
	Token       string
	// Identity stays the same over a renewal.
	Identity string
	terms    []term
}

// term is when one part of a credential holds.
type term struct {
	what        string
	from, until time.Time
}

// Read does not look at the dates.
func (f Files) Read() (*Credential, error) {
	if f.Token != "" {
		return readToken(f.Token)
	}
	found, err := readCertificate(f.Cert, f.Key)
	if err != nil { // a renewal may be between its two writes
		time.Sleep(200 * time.Millisecond)
		found, err = readCertificate(f.Cert, f.Key)
	}
	return found, err
}

// Current is Read, with an error for a credential that does not hold now.
func (f Files) Current() (*Credential, error) {
	found, err := f.Read()
	if err != nil {
		return nil, err
	}
	return found, found.check(time.Now())
}

func readCertificate(certPath, keyPath string) (*Credential, error) {
	chain, certErr := os.ReadFile(certPath)
	key, keyErr := os.ReadFile(keyPath)
	if certErr != nil || keyErr != nil {
		return nil, fmt.Errorf("cannot read our certificate: %w", cmp.Or(certErr, keyErr))
	}
	chain = plaintext.Decode(chain)
	key = plaintext.Decode(key)
	if bytes.Contains(key, []byte("ENCRYPTED")) {
		return nil, errors.New(keyPath + " has a passphrase; make a proxy from it with arcproxy and name that as proxy, or use a robot certificate")
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a PEM certificate and its key: %w", certPath, keyPath, err)
	}
	found := &Credential{Certificate: &pair}
	for _, der := range pair.Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("%s holds a certificate that cannot be read: %w", certPath, err)
		}
		what := "proxy"
		if !isProxy(certificate) {
			what = "certificate"
			if found.Identity == "" {
				found.Identity = gridName(certificate)
			}
		}
		found.terms = append(found.terms, term{"our " + what + " in " + certPath, certificate.NotBefore, certificate.NotAfter})
	}
	return found, nil
}

// gridName writes a subject as a site's lists of users have it.
func gridName(certificate *x509.Certificate) (name string) {
	short := map[string]string{
		"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.10": "O", "2.5.4.11": "OU",
		"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID", "1.2.840.113549.1.9.1": "emailAddress",
	}
	for _, part := range certificate.Subject.Names {
		name += fmt.Sprint("/", cmp.Or(short[part.Type.String()], part.Type.String()), "=", part.Value)
	}
	return name
}

// proxyExtension marks a grid proxy, by RFC 3820.
var proxyExtension = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 1, 14}

func isProxy(certificate *x509.Certificate) bool {
	return slices.ContainsFunc(certificate.Extensions, func(extension pkix.Extension) bool {
		return extension.Id.Equal(proxyExtension)
	})
}

// readToken takes the claims of a JWT on trust, since they only tell us when to warn.
// It does not decode the file: HTCondor's clients read the token themselves, and would send a byte order mark as part of it.
func readToken(path string) (*Credential, error) {
	text, err := os.ReadFile(path)
	if err == nil && len(text) == 0 { // a renewal may have just emptied it
		time.Sleep(200 * time.Millisecond)
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read our token: %w", err)
	}
	found := &Credential{Token: strings.TrimSpace(string(text))}
	if found.Token == "" || strings.ContainsFunc(found.Token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return nil, errors.New(path + " is not a bearer token; the file must hold the token alone, on one line")
	}
	var claims struct {
		Iss, Sub      string
		Iat, Nbf, Exp float64
	}
	_, rest, _ := strings.Cut(found.Token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	if body, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(body, &claims) != nil || claims.Exp <= 0 {
		return found, nil //nolint:nilerr // an opaque token has no dates that we can see
	}
	life := term{"our token in " + path, time.Unix(int64(max(claims.Iat, claims.Nbf)), 0), time.Unix(int64(min(claims.Exp, 1e11)), 0)}
	if file, err := os.Stat(path); err == nil && life.from.Unix() == 0 && file.ModTime().Before(time.Now()) {
		life.from = file.ModTime()
	}
	found.Identity = claims.Sub + " of " + claims.Iss
	found.terms = []term{life}
	return found, nil
}

func (c *Credential) check(now time.Time) error {
	const skew = time.Minute
	for _, term := range c.terms {
		if !now.Before(term.until) {
			return fmt.Errorf("%s expired %s ago; renew it, which needs no restart", term.what, units.FormatWholeSeconds(now.Sub(term.until)))
		}
		if now.Add(skew).Before(term.from) {
			return fmt.Errorf("%s holds only from %s; check this host's clock", term.what, term.from.UTC().Format(time.RFC3339))
		}
	}
	return nil
}

// Remaining is the time until the first of its parts expires, if that is known.
func (c *Credential) Remaining(now time.Time) (left time.Duration, known bool) {
	if len(c.terms) == 0 {
		return 0, false
	}
	return slices.MinFunc(c.terms, func(a, b term) int { return a.until.Compare(b.until) }).until.Sub(now), true
}

// ExpiresSoon is true from 7 days before the end, or in the last fifth of a life if that is shorter.
func ExpiresSoon(from, until, now time.Time) bool {
	return until.Sub(now) < min(7*24*time.Hour, until.Sub(from)/5)
}

// Warning names a part that expires soon, if any does.
func (c *Credential) Warning(now time.Time) string {
	for _, term := range c.terms {
		if ExpiresSoon(term.from, term.until, now) {
			return term.what + " expires in " + units.FormatWholeSeconds(term.until.Sub(now))
		}
	}
	return ""
}
