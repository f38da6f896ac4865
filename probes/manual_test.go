package probes_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	_ "hpcanary/internal/output/alert" // it registers the kinds of receiver
	"hpcanary/internal/trial"
	"hpcanary/probes"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// An example of a config shows only the part that it is about. These stand in for the parts that it leaves out.
const (
	usualClusters = "clusters: {hawk: {batch: slurm, login: {host: login.example.org, key: id_ed25519, known_hosts: known_hosts}}}\n"
	usualChecks   = "checks: {login: {kind: ssh}}\n"
)

// Loading contacts nothing, so the example hosts are never asked for.
func TestTheManualsExamplesLoad(t *testing.T) {
	folder := folderWithKeysAndClients(t)
	t.Setenv("PATH", folder)
	examples := 0
	for _, page := range manualPages(t) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range yamlBlock.FindAllSubmatch(text, -1) {
			examples++
			err := loadExample(folder, string(example[1]))
			if err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	journeys, _ := filepath.Glob("../examples/journeys/*.yaml")
	for _, path := range journeys {
		text, _ := os.ReadFile(path)
		if err := loadExample(folder, string(text)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	if examples == 0 || len(journeys) == 0 {
		t.Error("no example was found")
	}
}

func manualPages(t *testing.T) []string {
	t.Helper()
	pages := []string{"../README.md", "../CHANGELOG.md"}
	err := filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

// loadExample reads a trial's terms, or else a config.
func loadExample(folder, example string) error {
	has := func(key string) bool { return strings.Contains("\n"+example, "\n"+key+":") }
	if has("duration") {
		_, err := trial.ReadTerms("terms.yaml", []byte(example))
		return err
	}
	if !has("clusters") {
		example += usualClusters
	}
	if !has("checks") {
		example += usualChecks
	}
	path := filepath.Join(folder, "c.yaml")
	err := os.WriteFile(path, []byte(example), 0o600)
	if err != nil {
		return err
	}
	_, err = probes.Load(path)
	return err
}

// folderWithKeysAndClients holds the files that the examples name, and empty programs for those that they need on PATH.
func folderWithKeysAndClients(t *testing.T) string {
	t.Helper()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, _ := ssh.MarshalPrivateKey(private, "")
	public, _ := ssh.NewPublicKey(private.Public())
	files := map[string][]byte{
		"id_ed25519":  pem.EncodeToMemory(block),
		"hawk.totp":   []byte("JBSWY3DPEHPK3PXP"),
		"known_hosts": append([]byte("*.example.org "), ssh.MarshalAuthorizedKey(public)...),
	}
	for program := range strings.FieldsSeq("ssh condor_submit condor_q condor_status condor_transfer_data condor_rm condor_ping") {
		files[program] = nil
	}
	folder := t.TempDir()
	for name, content := range files {
		err := os.WriteFile(filepath.Join(folder, name), content, 0o700)
		if err != nil {
			t.Fatal(err)
		}
	}
	return folder
}
