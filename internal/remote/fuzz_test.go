package remote

import (
	"crypto/ed25519"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
)

func FuzzReply(f *testing.F) {
	f.Add(`{"protocol": 1, "results": [{"status": "pass", "phases": {"a": 1}, "notes": {"b": "c"}}], "vitals": "1.5 1 1 1/1 1\nMemTotal: 1 kB\nMemAvailable: 1 kB\n17.5"}`)
	f.Add(`{"protocol": 1, "fault": {"status": "fail", "reason": "hung"}, "machine": {"node_sets": [{"names": "c[1-4]", "state": "idle"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		reply, err := readReply(Node{}, text)
		if err != nil && fault.From(err).Status.Up() {
			t.Errorf("an error that is up: %v", err)
		}
		if reply.Machine != nil {
			reply.Machine.NodesFor("", time.Minute)
		}
		for _, result := range reply.Results {
			result.Values = append(result.Values, payload.ParseVitals(reply.Vitals, time.Now())...)
			if _, err := json.Marshal(health.Clean(result).Values); err != nil || !health.Clean(result).Status.Valid() {
				t.Errorf("%+v: %v", result, err)
			}
		}
	})
}

// trustIn reads a known_hosts file, in which KEY stands for the key that it returns, and looks up login.test:2222.
func trustIn(t testing.TB, path, text string) (trust, ssh.PublicKey, error) {
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "KEY", strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))), 0o600); err != nil {
		t.Fatal(err)
	}
	known, err := loadKnownHosts([]string{path})
	if err != nil {
		return trust{}, key, err
	}
	return known.trustFor(config.SSHHost{Endpoint: address.Endpoint{Host: "login.test"}}, address.Endpoint{Host: "192.0.2.1", Port: 2222}), key, nil
}

// FuzzKnownHosts holds that a key is trusted only if it is listed, and never if a line sets out to revoke it.
func FuzzKnownHosts(f *testing.F) {
	for _, seed := range []string{
		"login.test KEY\n@revoked * KEY me", "# a\n[Login.test]:2222,!b KEY\r\n@cert-authority *.test KEY", "|1|YQ==|Yg== KEY\nbroken",
		"* KEY\n\u00a0@revoked * KEY", "* KEY\n\ufeff@revoked * KEY",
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
			if words := strings.Fields(strings.TrimPrefix(line, "\ufeff")); len(words) > 2 && words[0] == "@revoked" && words[2] == "KEY" {
				t.Errorf("it is trusted in spite of %q", line)
			}
		}
		if !strings.Contains(text, "KEY") {
			t.Error("it is trusted, and not listed")
		}
	})
}
