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
	"strings"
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
	signer ssh.Signer
	// public, if set, picks one of the agent's keys.
	public      ssh.PublicKey
	certificate *ssh.Certificate
	// plainToo is set for a certificate that was only found beside the key, and may be for another site.
	plainToo    bool
	agentSocket string
	// choices, if any, are offered in place of all the above.
	choices []choice
}

// keyError is an error in the value of one key of the config.
type keyError struct{ key, message string }

func (e keyError) Error() string { return e.message }

func watchIdentity(host config.SSHHost) *reloading[identity] {
	host.AgentSocket = cmp.Or(host.AgentSocket, os.Getenv("SSH_AUTH_SOCK"))
	if home, err := os.UserHomeDir(); err == nil && host.Key == "" && host.AgentSocket == "" {
		host.Key = firstExisting(filepath.Join(home, ".ssh", "id_ed25519"), filepath.Join(home, ".ssh", "id_ecdsa"), filepath.Join(home, ".ssh", "id_rsa"))
	}
	unnamed := host.Certificate == ""
	if host.Key != "" && unnamed {
		host.Certificate = firstExisting(strings.TrimSuffix(host.Key, ".pub") + "-cert.pub")
	}
	return &reloading[identity]{
		paths: []string{host.Key, host.PassphraseFile, host.Certificate},
		build: func() (identity, error) {
			id, err := loadIdentity(host)
			id.plainToo = unnamed
			return id, err
		},
	}
}

func firstExisting(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path
		}
	}
	return ""
}

func loadIdentity(host config.SSHHost) (id identity, err error) {
	id.agentSocket = host.AgentSocket
	if host.Key == "" && id.agentSocket == "" {
		return id, keyError{"", "there is no key to log in with; add key: FILE, or start an ssh-agent"}
	}
	if host.Key != "" {
		if err := id.loadKey(host); err != nil {
			return id, err
		}
	}
	if host.Certificate == "" {
		return id, nil
	}
	text, err := os.ReadFile(host.Certificate)
	if err != nil {
		return id, keyError{"certificate", err.Error() + "; name the file that ssh-keygen -s wrote"}
	}
	parsed, _, _, _, _ := ssh.ParseAuthorizedKey(plaintext.Decode(text)) //nolint:dogsled // only the key matters
	id.certificate, _ = parsed.(*ssh.Certificate)
	if id.certificate == nil || id.certificate.CertType != ssh.UserCert {
		return id, keyError{"certificate", host.Certificate + " is not an OpenSSH user certificate; name the -cert.pub file"}
	}
	if id.public != nil && !sameKey(id.public, id.certificate.Key) {
		return id, keyError{"certificate", host.Certificate + " was not issued for " + host.Key + "; name a pair that belongs together"}
	}
	id.public = id.certificate.Key
	return id, nil
}

func (id *identity) loadKey(host config.SSHHost) error {
	text, err := os.ReadFile(host.Key)
	if err != nil {
		return keyError{"key", err.Error() + "; name a private key that this user can read"}
	}
	text = plaintext.Decode(text)
	id.signer, err = ssh.ParsePrivateKey(text)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	switch {
	case isLocked && host.PassphraseFile != "":
		passphrase, err := os.ReadFile(host.PassphraseFile)
		if err != nil {
			return keyError{"passphrase_file", err.Error() + "; name a file that holds only the passphrase"}
		}
		id.signer, err = ssh.ParsePrivateKeyWithPassphrase(text, bytes.TrimRight(plaintext.Decode(passphrase), "\r\n"))
		if err != nil {
			return keyError{"passphrase_file", fmt.Sprintf("it does not unlock %s (%v); put only the passphrase in it", host.Key, err)}
		}
	case isLocked && id.agentSocket != "":
		id.public = locked.PublicKey
		return nil
	case isLocked:
		return keyError{"key", host.Key + " has a passphrase; add passphrase_file: FILE, or load the key into an ssh-agent"}
	case err != nil:
		public, _, _, _, publicErr := ssh.ParseAuthorizedKey(text) // only the key matters
		if publicErr != nil {
			return keyError{"key", fmt.Sprintf("%s is not a usable private key (%v); make one with ssh-keygen -t ed25519", host.Key, err)}
		}
		if id.agentSocket == "" {
			return keyError{"key", host.Key + " is a public key; name the private one, or load it into an ssh-agent"}
		}
		id.public = public
		return nil
	}
	id.public = id.signer.PublicKey()
	return nil
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// signers returns the keys to offer, which work until ctx ends. Its errors are the prober's own.
func (id identity) signers(ctx context.Context) (signers []ssh.Signer, err error) {
	if id.choices != nil {
		return offerChoices(ctx, id.choices)
	}
	if id.signer != nil {
		signers = []ssh.Signer{id.signer}
	} else if signers, err = id.agentSigners(ctx); err != nil {
		return nil, fault.Unknown(results.ReasonProber, phaseAuth, "the ssh-agent at "+id.agentSocket+" is no use: "+err.Error())
	}
	if id.certificate != nil {
		plain := signers[0]
		signers[0], err = ssh.NewCertSigner(id.certificate, plain)
		if err != nil {
			return nil, err
		}
		if id.plainToo && checkValidity(id.certificate, time.Now()) == nil {
			signers = append(signers, plain)
		}
	}
	// Offering a certificate that is out of date would only earn a refusal.
	signers = slices.DeleteFunc(signers, func(signer ssh.Signer) bool {
		err = checkValidity(signer.PublicKey(), time.Now())
		return err != nil
	})
	if len(signers) == 0 {
		return nil, err
	}
	return signers, nil
}

const mostOffers = 5 // sshd hangs up after six by default

func heldByAgent(ctx context.Context, socket string) ([]ssh.Signer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return sshagent.NewClient(conn).Signers()
}

func (id identity) agentSigners(ctx context.Context) ([]ssh.Signer, error) {
	signers, err := heldByAgent(ctx, id.agentSocket)
	if err != nil {
		return nil, err
	}
	if id.public != nil {
		signers = slices.DeleteFunc(signers, func(signer ssh.Signer) bool { return !sameKey(signer.PublicKey(), id.public) })
	}
	switch {
	case len(signers) == 0:
		return nil, errors.New("it does not hold the key; add it with ssh-add")
	case len(signers) > mostOffers:
		return nil, fmt.Errorf("it holds %d keys; set key to the .pub file of the one to use", len(signers))
	}
	return signers, nil
}

// lifetime returns the validity of a certificate that has an end.
func lifetime(key ssh.PublicKey) (from, until time.Time, ends bool) {
	const farFuture = 1 << 40
	parsed, _ := ssh.ParsePublicKey(key.Marshal()) // an agent's keys come unparsed
	certificate, isCertificate := parsed.(*ssh.Certificate)
	if !isCertificate || certificate.ValidBefore > farFuture || certificate.ValidAfter > farFuture {
		return from, until, false
	}
	return time.Unix(int64(certificate.ValidAfter), 0), time.Unix(int64(certificate.ValidBefore), 0), true
}

func checkValidity(key ssh.PublicKey, now time.Time) error {
	switch from, until, ends := lifetime(key); {
	case ends && !now.Before(until):
		return fault.Unknown(results.ReasonProber, phaseAuth, "our ssh certificate expired at "+until.UTC().Format(time.RFC3339)+"; renew it")
	case ends && now.Before(from):
		return fault.Unknown(results.ReasonProber, phaseAuth, "our ssh certificate is not valid before "+from.UTC().Format(time.RFC3339))
	}
	return nil
}

func expiryWarning(key ssh.PublicKey, now time.Time) string {
	if from, until, ends := lifetime(key); ends && credential.ExpiresSoon(from, until, now) {
		return "our ssh certificate expires in " + units.FormatDuration(until.Sub(now))
	}
	return ""
}
