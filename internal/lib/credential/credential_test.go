package credential

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

var key = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

func write(t *testing.T, path string, blocks ...string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(strings.Join(blocks, "")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// issue makes a certificate that is age old and has left to run. Without an issuer, it is an authority.
func issue(t *testing.T, name string, age, left time.Duration, issuer *x509.Certificate, extensions ...pkix.Extension) *x509.Certificate {
	t.Helper()
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-age),
		NotAfter:              time.Now().Add(left),
		ExtraExtensions:       extensions,
		IsCA:                  issuer == nil,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	if issuer == nil {
		issuer = template
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, _ := x509.ParseCertificate(der)
	return certificate
}

func TestATokenWarnsInItsLastWeekOrFifth(t *testing.T) {
	expect := func(age, left time.Duration, want string) {
		t.Helper()
		claims := fmt.Sprintf(`{"iss":"i","sub":"s","iat":%d,"exp":%d}`, time.Now().Add(-age).Unix(), time.Now().Add(left).Unix())
		token := "h." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".s\n"
		path := write(t, filepath.Join(t.TempDir(), "t"), token)
		found, err := Files{Token: path}.Current()
		got := fmt.Sprintf("%v|%s|", err, found.Warning(time.Now()))
		if !strings.Contains(got, want) || found.Identity != "s of i" {
			t.Errorf("want %q, got %q as %s", want, got, found.Identity)
		}
	}
	expect(300*day, 8*day, "<nil>||")
	expect(300*day, 6*day, "expires in")
	expect(45*time.Minute, 15*time.Minute, "<nil>||")
	expect(50*time.Minute, 10*time.Minute, "expires in")
	expect(time.Hour, -time.Minute, "expired 1m")
	expect(-time.Hour, day, "check this host's clock")
}

func TestAProxyHasItsOwnersIdentityAndWarnsOfTheOwnersCertificate(t *testing.T) {
	owner := issue(t, "Robot", 300*day, 2*day, nil)
	proxyInfo := pkix.Extension{Id: []int{1, 3, 6, 1, 5, 5, 7, 1, 14}, Critical: true, Value: []byte{0x30, 0}}
	proxy := issue(t, "12345", time.Hour, 11*time.Hour, owner, proxyInfo)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	path := filepath.Join(t.TempDir(), "p")
	write(t, path, block("CERTIFICATE", proxy.Raw), block("PRIVATE KEY", private), block("CERTIFICATE", owner.Raw))
	found, err := Files{Cert: path, Key: path}.Current()
	if err != nil {
		t.Fatal(err)
	}
	left, _ := found.Remaining(time.Now())
	warning := found.Warning(time.Now())
	if found.Identity != "/CN=Robot" || left > 11*time.Hour || !strings.HasPrefix(warning, "our certificate") {
		t.Errorf("got %s, %v, %q", found.Identity, left, warning)
	}
}

func TestBadFilesAreNamedWithoutTheirContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for content, files := range map[string]Files{
		"secret\nX-Header: 1":                          {Token: path},
		block("ENCRYPTED PRIVATE KEY", nil) + "secret": {Cert: path, Key: path},
	} {
		write(t, path, content)
		if _, err := files.Read(); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAHashedFolderBringsItsRevocations(t *testing.T) {
	folder := t.TempDir()
	if _, err := ReadAuthorities(folder); err == nil {
		t.Error("an empty folder was taken")
	}
	authority := issue(t, "CA", day, day, nil)
	good := issue(t, "good", day, day, authority)
	bad := issue(t, "bad", day, day, authority)
	list, _ := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number:                    big.NewInt(1),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: bad.SerialNumber, RevocationTime: time.Now()}},
	}, authority, key)
	write(t, filepath.Join(folder, "1a2b3c4d.0"), block("CERTIFICATE", authority.Raw))
	write(t, filepath.Join(folder, "1a2b3c4d.r0"), block("X509 CRL", list))
	authorities, err := ReadAuthorities(folder)
	if err != nil {
		t.Fatal(err)
	}
	for certificate, revoked := range map[*x509.Certificate]bool{good: false, bad: true} {
		chains, err := certificate.Verify(x509.VerifyOptions{Roots: authorities.Roots})
		if err != nil || (authorities.CheckRevocation(chains[0]) != nil) != revoked {
			t.Errorf("%s: want revoked to be %v; %v", certificate.Subject, revoked, err)
		}
	}
}

func TestAByteOrderMarkDoesNotHideTheFirstCertificate(t *testing.T) {
	certificate := issue(t, "Robot", day, day, nil)
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	path := write(t, filepath.Join(t.TempDir(), "p"), "\ufeff", block("CERTIFICATE", certificate.Raw), block("PRIVATE KEY", private))
	if _, err := (Files{Cert: path, Key: path}).Read(); err != nil {
		t.Error(err)
	}
	if _, err := ReadAuthorities(path); err != nil {
		t.Error(err)
	}
}
