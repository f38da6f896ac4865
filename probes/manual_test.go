package probes

import (
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"golang.org/x/crypto/ssh"
)

// Loading contacts nothing, so the example hosts are never asked for.
func TestTheManualsExamplesLoad(t *testing.T) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, _ := ssh.MarshalPrivateKey(private, "")
	public, _ := ssh.NewPublicKey(private.Public())
	t.Setenv("PATH", t.TempDir())
	pages, _ := filepath.Glob("../docs/*.md")
	examples := 0
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			examples++
			dir := os.Getenv("PATH")
			for name, content := range map[string][]byte{
				"c.yaml": example[1], "id_ed25519": pem.EncodeToMemory(block), "ssh": nil,
				"condor_submit": nil, "condor_q": nil, "condor_status": nil, "condor_transfer_data": nil, "condor_rm": nil, "condor_ping": nil,
				"known_hosts": append([]byte("*.example.org "), ssh.MarshalAuthorizedKey(public)...),
			} {
				if err := os.WriteFile(filepath.Join(dir, name), content, 0o700); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := Load(filepath.Join(dir, "c.yaml")); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if examples == 0 {
		t.Error("no example was found")
	}
}
