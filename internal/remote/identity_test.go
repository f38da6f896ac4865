package remote

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"hpcanary/config"
)

func TestAKeyAndItsPassphraseAreReadAsEditorsSaveThem(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("café"))
	if err != nil {
		t.Fatal(err)
	}
	key := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(block)), "\n", "\r\n")
	passphrase, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte("café\r\n"))

	folder := t.TempDir()
	host := config.SSHHost{Key: filepath.Join(folder, "key"), PassphraseFile: filepath.Join(folder, "passphrase")}
	err = errors.Join(os.WriteFile(host.Key, []byte(key), 0o600), os.WriteFile(host.PassphraseFile, passphrase, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	id, err := loadIdentity(host)
	if err != nil || id.signer == nil {
		t.Errorf("got %v", err)
	}
}
