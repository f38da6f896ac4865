package harness

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

func (p *Prober) WriteKey(name string) ssh.Signer {
	p.T.Helper()
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		p.T.Fatal(err)
	}
	p.Write(name, string(pem.EncodeToMemory(block)))
	return signer
}

// Releases has a specimen of each released format: what that release stored, and what it printed of it.
const Releases = "../../testdata/releases"

// Reading is a command that reads a specimen, and its answer.
type Reading struct {
	Args   []string `json:"args"`
	Code   int      `json:"code"`
	Stdout string   `json:"stdout"`
}

// ExpectSpecimenReadable contacts no host of the specimen's config.
func ExpectSpecimenReadable(t *testing.T, specimen string) {
	t.Helper()
	p := NewProber(t, "")
	if err := os.Remove(p.Dir + "/hpcanary.yaml"); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(p.Dir, os.DirFS(specimen)); err != nil {
		t.Fatal(err)
	}
	for _, folder := range []string{"keys", "conf"} {
		_ = os.Mkdir(filepath.Join(p.Dir, folder), 0o700) // the writes fail if this does
	}
	p.WriteKey("keys/id")
	p.Write("conf/known_hosts", "")
	var readings []Reading
	if err := json.Unmarshal([]byte(p.Read("readings.json")), &readings); err != nil || len(readings) == 0 {
		t.Fatal("no readings: ", err)
	}
	for _, then := range readings {
		now := p.Run(then.Args...)
		if lost := firstLoss("", documents(t, then.Stdout), documents(t, now.Stdout)); now.Code != then.Code || lost != "" {
			t.Errorf("%s: exit %d, and was %d; %s\n%s", commandLine(then.Args), now.Code, then.Code, lost, now.Stderr)
		}
	}
	p.Configure("vantage: specimen\nchecks: {scratch: {kind: tcp, targets: ['127.0.0.1:1']}}")
	Contains(t, p.Run("probe", "--compare=before").Stdout, "c[1-4]")
	names := PublicNames(t)
	for name := range strings.Lines(p.Read("names.txt")) {
		name = strings.TrimSpace(name)
		if !slices.Contains(names, name) {
			t.Errorf("%q is gone", name)
		}
	}
}

func documents(t *testing.T, text string) (all []any) {
	t.Helper()
	for decoder := json.NewDecoder(strings.NewReader(text)); decoder.More(); {
		var document any
		if err := decoder.Decode(&document); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		all = append(all, document)
	}
	return all
}

// firstLoss allows new fields, and new values in those that tell of the reader or of the time of reading.
func firstLoss(path string, then, now any) string {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			if _, kept := fields[name]; !kept {
				return path + "." + name + " is gone"
			}
			if lost := firstLoss(path+"."+name, value, fields[name]); lost != "" && !slices.Contains([]string{"version", "exported", "made"}, name) {
				return lost
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(then) {
			return fmt.Sprintf("%s has %d items, and had %d", path, len(items), len(then))
		}
		for i := range then {
			if lost := firstLoss(fmt.Sprintf("%s[%d]", path, i), then[i], items[i]); lost != "" {
				return lost
			}
		}
	default:
		if then != now {
			return fmt.Sprintf("%s is %v, and was %v", path, now, then)
		}
	}
	return ""
}

// PublicNames lists the commands with their flags, and the keys of configs and of terms.
func PublicNames(t testing.TB) (names []string) {
	t.Helper()
	p := NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.MustRun("man", "man")
	pages, _ := filepath.Glob(p.Dir + "/man/*.1")
	for _, page := range pages {
		command := strings.TrimSuffix(filepath.Base(page), ".1")
		names = append(names, command)
		for _, option := range regexp.MustCompile(`\.TP\n\\fB\\&(.*?)\\fP`).FindAllStringSubmatch(p.Read("man/"+command+".1"), -1) {
			for flag := range strings.SplitSeq(strings.ReplaceAll(option[1], `\`, ""), ", ") {
				names = append(names, command+" "+flag)
			}
		}
	}
	folder, _ := filepath.Abs(Releases)
	for file, refusal := range map[string]Output{
		"config": p.Run("validate", "--config="+folder+"/config-sections.yaml"),
		"terms":  p.Run("accept", "run", "--dry-run", "--terms="+folder+"/terms-sections.yaml"),
	} {
		for _, section := range regexp.MustCompile(` (\S*)QQQQQQQQ: unknown key; choose from (.*)`).FindAllStringSubmatch(refusal.Stderr, -1) {
			for key := range strings.SplitSeq(section[2], ", ") {
				names = append(names, file+" "+section[1]+key)
			}
		}
	}
	slices.Sort(names)
	return names
}
