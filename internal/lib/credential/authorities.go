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

// GridFolder is where grid hosts keep their authorities.
const GridFolder = "/etc/grid-security/certificates"

// Authorities are those that may vouch for a compute element.
type Authorities struct {
	Roots *x509.CertPool
	// revocations gives, by an authority's subject, the file that may hold its revocation list.
	revocations map[string]string
}

// ReadAuthorities takes a PEM file or a hashed folder. Without either it takes the system's, and those of GridFolder.
func ReadAuthorities(path string) (*Authorities, error) {
	found := &Authorities{Roots: x509.NewCertPool(), revocations: map[string]string{}}
	if path == "" {
		if system, err := x509.SystemCertPool(); err == nil {
			found.Roots = system
		}
		found.addFolder(GridFolder)
		return found, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the authorities: %w", err)
	case info.IsDir() && !found.addFolder(path):
		return nil, errors.New(path + " holds no readable certificate under a name such as 1a2b3c4d.0; run openssl rehash on it, or name a PEM file")
	case !info.IsDir() && !found.addFile(path, ""):
		return nil, errors.New(path + " holds no readable certificate; name a PEM file, or a hashed folder such as " + GridFolder)
	}
	return found, nil
}

func (a *Authorities) addFolder(folder string) (added bool) {
	entries, _ := os.ReadDir(folder) // one that cannot be read adds nothing
	for _, entry := range entries {
		if hash, number, _ := strings.Cut(entry.Name(), "."); len(number) == 1 && number[0] >= '0' && number[0] <= '9' {
			added = a.addFile(filepath.Join(folder, entry.Name()), filepath.Join(folder, hash+".r"+number)) || added
		}
	}
	return added
}

func (a *Authorities) addFile(path, revocations string) (added bool) {
	content, _ := os.ReadFile(path) // the caller reports a file that adds nothing
	rest := plaintext.Decode(content)
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return added
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			a.Roots.AddCert(certificate)
			if _, err := os.Stat(revocations); err == nil {
				a.revocations[string(certificate.RawSubject)] = revocations
			}
			added = true
		}
	}
}

// CheckRevocation holds a verified chain against the folder's lists, as grid clients do.
// A list that is absent or out of date is our own lack, and fails nobody.
func (a *Authorities) CheckRevocation(chain []*x509.Certificate) error {
	for i := 0; i+1 < len(chain); i++ {
		text, _ := os.ReadFile(a.revocations[string(chain[i].RawIssuer)])
		list, err := x509.ParseCRL(text)                             //nolint:staticcheck // its successor refuses version 1, which openssl ca writes by default
		if err != nil || chain[i+1].CheckCRLSignature(list) != nil { //nolint:staticcheck // the same
			continue
		}
		for _, revoked := range list.TBSCertList.RevokedCertificates {
			if revoked.SerialNumber.Cmp(chain[i].SerialNumber) == 0 {
				return fmt.Errorf("the certificate of %s has been revoked", gridName(chain[i]))
			}
		}
	}
	return nil
}
