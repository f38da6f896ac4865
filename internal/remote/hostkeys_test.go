package remote

import (
	"crypto/ed25519"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
)

func TestANameIsFoundInKnownHostsAsOpenSSHWouldFindIt(t *testing.T) {
	for text, want := range map[string]bool{
		"login.test KEY":                                       true,
		"[login.test]:2222 KEY":                                true,
		"LOGIN.test KEY":                                       true,
		"[Login.Test]:2222 KEY":                                true,
		"[192.0.2.1]:2222 KEY":                                 true,
		"[login.test]:2223 KEY":                                false,
		"*.test,!login.test KEY":                               false,
		"@cert-authority login.test KEY":                       false,
		"[*.TEST]:22?2 KEY and a comment of many words":        true,
		"# a\r\nlogin.test KEY\r\n":                            true,
		"\ufefflogin.test KEY":                                 true,
		"login.test KEY\n\ufeff@revoked * KEY":                 false,
		"login.test KEY\n@revoked * new-type AAAACG5ldy10eXBl": true,
	} {
		trust, key, err := trustIn(t, filepath.Join(t.TempDir(), "known_hosts"), text)
		if err != nil || (trust.verify(key, "it") == nil) != want {
			t.Errorf("%s: want %v, got %+v, %v", text, want, trust, err)
		}
	}
}

func TestKnownHostsMayBeSavedByPowerShell(t *testing.T) {
	path := filepath.Join(t.TempDir(), "known_hosts")
	_, key, _ := trustIn(t, path, "")
	line := "login.test " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + "\r\n"
	saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line)
	trust, _, err := trustIn(t, path, saved)
	if err != nil || trust.verify(key, "it") != nil || trust.known.damaged != nil {
		t.Errorf("got %+v, %v", trust, err)
	}
}

// trustIn reads a known_hosts file, in which KEY stands for the key that it returns, and looks up login.test:2222.
func trustIn(t testing.TB, path, text string) (hostTrust, ssh.PublicKey, error) {
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	keyText := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	text = strings.ReplaceAll(text, "KEY", keyText)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	known, err := loadKnownHosts([]string{path})
	if err != nil {
		return hostTrust{}, key, err
	}
	host := config.SSHHost{Endpoint: address.Endpoint{Host: "login.test"}}
	return known.trustFor(host, address.Endpoint{Host: "192.0.2.1", Port: 2222}), key, nil
}

// FuzzKnownHosts holds that a key is trusted only if it is listed, and never if a line sets out to revoke it.
func FuzzKnownHosts(f *testing.F) {
	for _, seed := range []string{
		"login.test KEY\n@revoked * KEY me",
		"# a\n[Login.test]:2222,!b KEY\r\n@cert-authority *.test KEY",
		"|1|YQ==|Yg== KEY\nbroken",
		"* KEY\n\u00a0@revoked * KEY",
		"* KEY\n\ufeff@revoked * KEY",
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "known_hosts")
	f.Fuzz(func(t *testing.T, text string) {
		trust, key, err := trustIn(t, path, text)
		if err != nil || trust.verify(key, "it") != nil {
			return
		}
		for line := range strings.Lines(text) {
			words := strings.Fields(strings.TrimPrefix(line, "\ufeff"))
			if len(words) > 2 && words[0] == "@revoked" && words[2] == "KEY" {
				t.Errorf("it is trusted in spite of %q", line)
			}
		}
		if !strings.Contains(text, "KEY") {
			t.Error("it is trusted, and not listed")
		}
	})
}
