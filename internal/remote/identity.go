package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	sshagent "golang.org/x/crypto/ssh/agent"

	"hpcanary/config"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// identity is what we log in with: a private key, or a key that an ssh-agent holds.
type identity struct {
	// signer is nil if the ssh-agent signs.
	signer      ssh.Signer
	agentSocket string
	// public, if set, picks one of the ssh-agent's keys.
	public      ssh.PublicKey
	certificate *ssh.Certificate
	// offerPlainKey offers the key without its certificate too. It is set for
	// a certificate that was only found beside the key, and so may be for another site.
	offerPlainKey bool
	// candidates, if any, are offered in place of all the above.
	candidates []candidateKey
}

// withDefaults fills in what the config leaves out, as ssh would.
func withDefaults(host config.SSHHost) config.SSHHost {
	host.AgentSocket = cmp.Or(host.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	if host.Key == "" && host.AgentSocket == "" {
		host.Key = defaultKeyFile()
	}
	if host.Key != "" && host.Certificate == "" {
		host.Certificate = firstExisting(config.CertificateBeside(host.Key))
	}
	return host
}

func watchIdentity(host config.SSHHost) *reloading[identity] {
	filled := withDefaults(host)
	paths := []string{filled.Key, filled.PassphraseFile, filled.Certificate}
	if host.Renewal != nil { // it may not have written its files yet
		paths = append(paths, host.Renewal.Files...)
	}
	return &reloading[identity]{
		paths: paths,
		build: func() (identity, error) {
			if host.Renewal != nil {
				filled = withDefaults(host)
			}
			id, err := loadIdentity(filled)
			id.offerPlainKey = host.Certificate == "" && host.Renewal == nil
			return id, err
		},
	}
}

func defaultKeyFile() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	folder := filepath.Join(home, ".ssh")
	return firstExisting(filepath.Join(folder, "id_ed25519"), filepath.Join(folder, "id_ecdsa"), filepath.Join(folder, "id_rsa"))
}

// isMissing is false for a file that cannot be looked at, so that reading it reports the cause.
func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// firstExisting returns "" if all are missing.
func firstExisting(paths ...string) string {
	for _, path := range paths {
		if !isMissing(path) {
			return path
		}
	}
	return ""
}

func readText(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return plaintext.Decode(content), err
}

func parsePublicKey(text []byte) (ssh.PublicKey, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey(text) //nolint:dogsled // only the key matters
	return key, err
}

func loadIdentity(host config.SSHHost) (id identity, err error) {
	id.agentSocket = host.AgentSocket
	if host.Key == "" && id.agentSocket == "" {
		return id, badConfig("", "there is no key to log in with; add key: FILE, or start an ssh-agent")
	}
	if host.Key != "" {
		err = id.loadKey(host)
	}
	if err == nil && host.Certificate != "" {
		err = id.loadCertificate(host)
	}
	return id, err
}

func (id *identity) loadCertificate(host config.SSHHost) error {
	text, err := readText(host.Certificate)
	if err != nil {
		return badConfig("certificate", err.Error()+"; name the file that ssh-keygen -s wrote")
	}
	parsed, _ := parsePublicKey(text)
	certificate, isCertificate := parsed.(*ssh.Certificate)
	if !isCertificate || certificate.CertType != ssh.UserCert {
		return badConfig("certificate", host.Certificate+" is not an OpenSSH user certificate; name the -cert.pub file")
	}
	if id.public != nil && !sameKey(id.public, certificate.Key) {
		return badConfig("certificate", host.Certificate+" was not issued for "+host.Key+"; name a pair that belongs together")
	}
	id.certificate = certificate
	id.public = certificate.Key
	return nil
}

// loadKey reads a private key. A key that is locked or public is good only for picking one of an ssh-agent's.
func (id *identity) loadKey(host config.SSHHost) error {
	text, err := readText(host.Key)
	if err != nil {
		return badConfig("key", err.Error()+"; name a private key that this user can read")
	}
	signer, err := ssh.ParsePrivateKey(text)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case isLocked && host.PassphraseFile != "":
		signer, err = unlockKey(host, text)
		if err != nil {
			return err
		}
	case isLocked && id.agentSocket != "":
		id.public = locked.PublicKey
		return nil
	case isLocked:
		return badConfig("key", host.Key+" has a passphrase; add passphrase_file: FILE, or load the key into an ssh-agent")
	case err != nil:
		public, publicErr := parsePublicKey(text)
		if publicErr != nil {
			return badConfig("key", fmt.Sprintf("%s is not a usable private key (%v); make one with ssh-keygen -t ed25519", host.Key, err))
		}
		if id.agentSocket == "" {
			return badConfig("key", host.Key+" is a public key; name the private one, or load it into an ssh-agent")
		}
		id.public = public
		return nil
	}
	id.signer = signer
	id.public = signer.PublicKey()
	return nil
}

func unlockKey(host config.SSHHost, key []byte) (ssh.Signer, error) {
	passphrase, err := readText(host.PassphraseFile)
	if err != nil {
		return nil, badConfig("passphrase_file", err.Error()+"; name a file that holds only the passphrase")
	}
	signer, err := ssh.ParsePrivateKeyWithPassphrase(key, bytes.TrimRight(passphrase, "\r\n"))
	if err != nil {
		return nil, badConfig("passphrase_file", fmt.Sprintf("it does not unlock %s (%v); put only the passphrase in it", host.Key, err))
	}
	return signer, nil
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// signers returns the keys to offer, which work until ctx ends. Its errors are the prober's own.
func (id identity) signers(ctx context.Context) ([]ssh.Signer, error) {
	if id.candidates != nil {
		return offerCandidates(ctx, id.candidates)
	}
	signers, err := id.plainSigners(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	if id.certificate != nil {
		plain := signers[0]
		signers[0], err = ssh.NewCertSigner(id.certificate, plain)
		if err != nil {
			return nil, err
		}
		if id.offerPlainKey && checkValidity(id.certificate, now) == nil {
			signers = append(signers, plain)
		}
	}
	// Offering a certificate that is out of date would only earn a refusal.
	var valid []ssh.Signer
	for _, signer := range signers {
		err = checkValidity(signer.PublicKey(), now)
		if err == nil {
			valid = append(valid, signer)
		}
	}
	if len(valid) == 0 {
		return nil, err
	}
	return valid, nil
}

// plainSigners returns at least one key, without the identity's certificate.
func (id identity) plainSigners(ctx context.Context) ([]ssh.Signer, error) {
	if id.signer != nil {
		return []ssh.Signer{id.signer}, nil
	}
	signers, err := id.agentSigners(ctx)
	if err != nil {
		return nil, fault.Unknown(results.ReasonProber, phaseAuth, "the ssh-agent at "+id.agentSocket+" is no use: "+err.Error())
	}
	return signers, nil
}

func (id identity) agentSigners(ctx context.Context) ([]ssh.Signer, error) {
	signers, err := heldByAgent(ctx, id.agentSocket)
	if err != nil {
		return nil, err
	}
	if id.public != nil {
		signers = slices.DeleteFunc(signers, func(signer ssh.Signer) bool { return !sameKey(signer.PublicKey(), id.public) })
	}
	if len(signers) == 0 {
		return nil, errors.New("it does not hold the key; add it with ssh-add")
	}
	return signers, nil
}

// heldByAgent returns all of an ssh-agent's keys, which can sign until ctx ends.
func heldByAgent(ctx context.Context, socket string) ([]ssh.Signer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return sshagent.NewClient(conn).Signers()
}

// validity returns the dates of a certificate. Expires is false for a plain key, and for a certificate that is valid for ever.
func validity(key ssh.PublicKey) (from, until time.Time, expires bool) {
	const farFuture = 1 << 40
	parsed, _ := ssh.ParsePublicKey(key.Marshal()) // an ssh-agent's keys come unparsed
	certificate, isCertificate := parsed.(*ssh.Certificate)
	if !isCertificate || certificate.ValidBefore > farFuture || certificate.ValidAfter > farFuture {
		return from, until, false
	}
	from = time.Unix(int64(certificate.ValidAfter), 0)
	until = time.Unix(int64(certificate.ValidBefore), 0)
	return from, until, true
}

func checkValidity(key ssh.PublicKey, now time.Time) error {
	from, until, expires := validity(key)
	switch {
	case expires && !now.Before(until):
		message := "our ssh certificate expired at " + until.UTC().Format(time.RFC3339) + "; renew it"
		return fault.Unknown(results.ReasonProber, phaseAuth, message)
	case expires && now.Before(from):
		message := "our ssh certificate is not valid before " + from.UTC().Format(time.RFC3339)
		return fault.Unknown(results.ReasonProber, phaseAuth, message)
	}
	return nil
}

// expiryWarning is empty unless the key is a certificate that expires soon.
func expiryWarning(key ssh.PublicKey, now time.Time) string {
	from, until, expires := validity(key)
	if expires && credential.ExpiresSoon(from, until, now) {
		return "our ssh certificate expires in " + units.FormatDuration(until.Sub(now))
	}
	return ""
}
