// Package signature signs files with ssh keys and says who signed them, in the formats of ssh-keygen -Y.
package signature

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"hpcanary/internal/lib/plaintext"
)

// Namespace is the -n of ssh-keygen. It keeps a signature that was made for another purpose from counting here.
const Namespace = "hpcanary"

// File is a signature in its armour, and where it was found.
type File struct{ Path, Text string }

// Beside reads the signatures of a file. They lie beside it, as FILE.sig and FILE.NAME.sig.
func Beside(path string) (found []File, _ error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if errors.Is(err, fs.ErrPermission) { // then only the usual name can be tried
		return readIfThere(path + ".sig")
	}
	for _, entry := range entries {
		rest, isOfFile := strings.CutPrefix(entry.Name(), filepath.Base(path)+".")
		name, _, _ := strings.Cut(rest, ".")
		if !isOfFile || (rest != "sig" && rest != name+".sig") {
			continue
		}
		one, err := readIfThere(filepath.Join(filepath.Dir(path), entry.Name()))
		if err != nil {
			return nil, err
		}
		found = append(found, one...)
	}
	return found, err
}

func readIfThere(path string) ([]File, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return []File{{Path: path, Text: string(plaintext.Decode(text))}}, err
}

// Key is the public key that has made a signature.
type Key struct{ ssh.PublicKey }

// Fingerprint is as ssh-keygen -l gives it.
func (k Key) Fingerprint() string {
	if certificate, isCertificate := k.PublicKey.(*ssh.Certificate); isCertificate {
		return ssh.FingerprintSHA256(certificate.Key)
	}
	return ssh.FingerprintSHA256(k.PublicKey)
}

// Check returns the key whose signature of the content this is. It says nothing of whose key that is.
func Check(content io.Reader, armoured string) (Key, error) {
	parsed, err := sshsig.Unarmor([]byte(armoured))
	switch {
	case err != nil:
		return Key{}, errors.New("it is not an ssh signature; make it with hpcanary accept sign, or ssh-keygen -Y sign")
	case parsed.Namespace != Namespace:
		return Key{}, fmt.Errorf("it was made for %s; sign again with -n %s", plaintext.Quote(parsed.Namespace), Namespace)
	case sshsig.Verify(content, parsed, parsed.PublicKey, parsed.HashAlgorithm, Namespace) != nil:
		return Key{}, errors.New("it is not of this file, which has been changed since it was signed")
	}
	return Key{parsed.PublicKey}, nil
}

// Sign uses a private key's file, or the ssh-agent that holds the key of a public one's.
// It asks for the passphrase of a private key only if no agent holds that.
func Sign(content io.Reader, keyPath string, askPassphrase func() ([]byte, error)) (armoured []byte, _ Key, _ error) {
	text, err := os.ReadFile(keyPath)
	if err != nil {
		return nil, Key{}, fmt.Errorf("cannot read the key: %w; name your ssh key with --key", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err != nil {
		public, _ := os.ReadFile(keyPath + ".pub") // there is none beside a public key
		var release func()
		signer, release = signerInAgent(append(public, text...))
		defer release()
	}
	if _, isLocked := errors.AsType[*ssh.PassphraseMissingError](err); isLocked && signer == nil {
		signer, err = unlock(text, askPassphrase)
	}
	if signer == nil {
		return nil, Key{}, fmt.Errorf("cannot sign with %s (%w); name a private key, or add the key to ssh-agent", keyPath, err)
	}
	made, err := sshsig.Sign(content, signer, sshsig.HashSHA512, Namespace)
	if err != nil {
		return nil, Key{}, err
	}
	return sshsig.Armor(made), Key{made.PublicKey}, nil
}

func unlock(key []byte, askPassphrase func() ([]byte, error)) (ssh.Signer, error) {
	passphrase, err := askPassphrase()
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKeyWithPassphrase(key, passphrase)
}

// signerInAgent is nil unless the text has a public key that the agent holds.
func signerInAgent(text []byte) (_ ssh.Signer, release func()) {
	wanted, _, _, _, err := ssh.ParseAuthorizedKey(text) //nolint:dogsled // only the key matters
	if err != nil {
		return nil, func() {}
	}
	connection, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil, func() {}
	}
	release = func() { connection.Close() }
	signers, _ := agent.NewClient(connection).Signers() // an agent that fails holds nothing
	for _, signer := range signers {
		if bytes.Equal(signer.PublicKey().Marshal(), wanted.Marshal()) {
			return signer, release
		}
	}
	return nil, release
}
