package credential

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"hpcanary/internal/lib/plaintext"
)

// GridFolder is where grid hosts keep the certificates of their authorities.
const GridFolder = "/etc/grid-security/certificates"

// Authorities are the certificate authorities that are trusted to sign a server's certificate.
type Authorities struct {
	Roots *x509.CertPool
	// revocationFiles gives, by an authority's subject, the file that holds its revocation list.
	revocationFiles map[string]string
}

// ReadAuthorities reads a PEM file or a hashed folder. If path is empty, it reads the system's authorities and those in GridFolder.
func ReadAuthorities(path string) (*Authorities, error) {
	found := &Authorities{Roots: x509.NewCertPool(), revocationFiles: map[string]string{}}
	if path == "" {
		if system, err := x509.SystemCertPool(); err == nil {
			found.Roots = system
		}
		found.addFolder(GridFolder)
		return found, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the authorities: %w", err)
	}
	if info.IsDir() {
		added := found.addFolder(path)
		if added == 0 {
			const fix = "run openssl rehash on it, or name a PEM file"
			return nil, errors.New(path + " holds no readable certificate under a name such as 1a2b3c4d.0; " + fix)
		}
		return found, nil
	}
	added := found.addFile(path, "")
	if added == 0 {
		return nil, errors.New(path + " holds no readable certificate; name a PEM file, or a hashed folder such as " + GridFolder)
	}
	return found, nil
}

// addFolder adds the certificates in the files named HASH.N, whose revocation lists are in HASH.rN. It returns their number.
func (a *Authorities) addFolder(folder string) (added int) {
	entries, _ := os.ReadDir(folder) // a folder that cannot be read adds nothing
	for _, entry := range entries {
		hash, suffix, _ := strings.Cut(entry.Name(), ".")
		isOneDigit := len(suffix) == 1 && suffix[0] >= '0' && suffix[0] <= '9'
		if isOneDigit {
			added += a.addFile(filepath.Join(folder, entry.Name()), filepath.Join(folder, hash+".r"+suffix))
		}
	}
	return added
}

// addFile adds the certificates in a PEM file, and returns their number.
func (a *Authorities) addFile(path, revocationFile string) (added int) {
	content, _ := os.ReadFile(path) // the caller reports a file that adds nothing
	rest := plaintext.Decode(content)
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return added
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		a.Roots.AddCert(certificate)
		if _, err := os.Stat(revocationFile); err == nil {
			a.revocationFiles[string(certificate.RawSubject)] = revocationFile
		}
		added++
	}
}

// CheckRevocation checks a verified chain against the folder's revocation lists, as grid clients do.
// A list that is absent or out of date is a problem on our side, so the server does not fail for it.
func (a *Authorities) CheckRevocation(chain []*x509.Certificate) error {
	for i := 0; i+1 < len(chain); i++ {
		if a.isRevoked(chain[i], chain[i+1]) {
			return fmt.Errorf("the certificate of %s has been revoked", gridName(chain[i]))
		}
	}
	return nil
}

//nolint:staticcheck // the successor of ParseCRL refuses version 1, which openssl ca writes by default
func (a *Authorities) isRevoked(certificate, issuer *x509.Certificate) bool {
	text, _ := os.ReadFile(a.revocationFiles[string(certificate.RawIssuer)])
	list, err := x509.ParseCRL(text)
	if err != nil || issuer.CheckCRLSignature(list) != nil {
		return false
	}
	for _, revoked := range list.TBSCertList.RevokedCertificates {
		if revoked.SerialNumber.Cmp(certificate.SerialNumber) == 0 {
			return true
		}
	}
	return false
}
