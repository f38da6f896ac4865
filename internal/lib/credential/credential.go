// Package credential reads certificates, proxies, tokens, secrets and authorities, and has them renewed.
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

// renewalPause is how long to wait before reading again a file that a renewal may be writing.
const renewalPause = 200 * time.Millisecond

// Files names either a certificate with its key, or a bearer token. For a grid proxy, Cert and Key are the same file.
type Files struct{ Cert, Key, Token string }

// Credential is what the files held at one moment.
type Credential struct {
	Certificate *tls.Certificate
	Token       string
	// Identity stays the same over a renewal.
	Identity string
	// validities has one entry for a token with dates, and one for each certificate of a chain.
	validities []validity
}

// validity is the time in which one part of a credential is valid.
type validity struct {
	what        string
	from, until time.Time
}

// Read reads the files. It does not check the dates.
func (f Files) Read() (*Credential, error) {
	if f.Token != "" {
		return readToken(f.Token)
	}
	found, err := readCertificate(f.Cert, f.Key)
	if err != nil { // a renewal may have written only one of the two files so far
		time.Sleep(renewalPause)
		found, err = readCertificate(f.Cert, f.Key)
	}
	return found, err
}

// Current is Read, with an error for a credential that is not valid now.
func (f Files) Current() (*Credential, error) {
	found, err := f.Read()
	if err != nil {
		return nil, err
	}
	return found, found.check(time.Now())
}

// End is when the first of its parts expires, or zero if that is not known.
func (f Files) End() (end time.Time, _ error) {
	found, err := f.Read()
	if err != nil {
		return end, err
	}
	now := time.Now()
	if left, isKnown := found.Remaining(now); isKnown {
		end = now.Add(left)
	}
	return end, nil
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
		const fix = "make a proxy from it with arcproxy and name that as proxy, or use a robot certificate"
		return nil, errors.New(keyPath + " has a passphrase; " + fix)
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
		what := "our proxy in " + certPath
		if !isProxy(certificate) {
			what = "our certificate in " + certPath
			found.Identity = cmp.Or(found.Identity, gridName(certificate))
		}
		found.validities = append(found.validities, validity{what: what, from: certificate.NotBefore, until: certificate.NotAfter})
	}
	return found, nil
}

// attributeNames gives the short names of a subject's attributes, by their object identifiers.
var attributeNames = map[string]string{
	"2.5.4.3":                    "CN",
	"2.5.4.6":                    "C",
	"2.5.4.7":                    "L",
	"2.5.4.8":                    "ST",
	"2.5.4.10":                   "O",
	"2.5.4.11":                   "OU",
	"0.9.2342.19200300.100.1.25": "DC",
	"0.9.2342.19200300.100.1.1":  "UID",
	"1.2.840.113549.1.9.1":       "emailAddress",
}

// gridName writes a subject as a site's lists of users have it, as in /O=Grid/CN=Robot.
func gridName(certificate *x509.Certificate) (name string) {
	for _, attribute := range certificate.Subject.Names {
		identifier := attribute.Type.String()
		name += fmt.Sprintf("/%s=%v", cmp.Or(attributeNames[identifier], identifier), attribute.Value)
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

// readToken does not decode the file: HTCondor's clients read the token themselves, and would take a byte order mark as part of it.
func readToken(path string) (*Credential, error) {
	text, err := os.ReadFile(path)
	if err == nil && len(text) == 0 { // a renewal may have just emptied it
		time.Sleep(renewalPause)
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read our token: %w", err)
	}
	token := strings.TrimSpace(string(text))
	isForbidden := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }
	if token == "" || strings.ContainsFunc(token, isForbidden) {
		return nil, errors.New(path + " is not a bearer token; the file must hold the token alone, on one line")
	}
	found := &Credential{Token: token}
	if claims, hasDates := readClaims(token); hasDates {
		found.Identity = claims.Subject + " of " + claims.Issuer
		found.validities = []validity{claims.validity(path)}
	}
	return found, nil
}

// claims are those of a JWT. Their signature is not checked, since they only tell us when to warn.
type claims struct {
	Issuer    string  `json:"iss"`
	Subject   string  `json:"sub"`
	IssuedAt  float64 `json:"iat"`
	NotBefore float64 `json:"nbf"`
	Expires   float64 `json:"exp"`
}

// readClaims finds no dates in an opaque token.
func readClaims(token string) (found claims, hasDates bool) {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	body, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		err = json.Unmarshal(body, &found)
	}
	return found, err == nil && found.Expires > 0
}

// validity takes a token without a start to be valid from when its file was written.
func (c claims) validity(path string) validity {
	const farFuture = 1e11
	from := time.Unix(int64(max(c.IssuedAt, c.NotBefore)), 0)
	until := time.Unix(int64(min(c.Expires, farFuture)), 0)
	file, err := os.Stat(path)
	if from.Unix() == 0 && err == nil && file.ModTime().Before(time.Now()) {
		from = file.ModTime()
	}
	return validity{what: "our token in " + path, from: from, until: until}
}

func (c *Credential) check(now time.Time) error {
	const clockSkew = time.Minute
	for _, part := range c.validities {
		if !now.Before(part.until) {
			age := units.FormatWholeSeconds(now.Sub(part.until))
			return fmt.Errorf("%s expired %s ago; renew it, which needs no restart", part.what, age)
		}
		if now.Add(clockSkew).Before(part.from) {
			return fmt.Errorf("%s holds only from %s; check this host's clock", part.what, part.from.UTC().Format(time.RFC3339))
		}
	}
	return nil
}

// Remaining is the time until the first of its parts expires, if that is known.
func (c *Credential) Remaining(now time.Time) (left time.Duration, known bool) {
	if len(c.validities) == 0 {
		return 0, false
	}
	first := slices.MinFunc(c.validities, func(a, b validity) int { return a.until.Compare(b.until) })
	return first.until.Sub(now), true
}

// ExpiresSoon is true in the last 7 days of a validity, or in its last fifth if that is shorter.
func ExpiresSoon(from, until, now time.Time) bool {
	return until.Sub(now) < min(7*24*time.Hour, until.Sub(from)/5)
}

// Warning names a part that expires soon, if any does.
func (c *Credential) Warning(now time.Time) string {
	for _, part := range c.validities {
		if ExpiresSoon(part.from, part.until, now) {
			return part.what + " expires in " + units.FormatWholeSeconds(part.until.Sub(now))
		}
	}
	return ""
}
