package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Releases is the folder of the checkout that has a specimen of each release: what it stored, and what it printed of that.
const Releases = "testdata/releases"

// Reading is a command that reads a specimen, with the answer that the specimen's release gave.
type Reading struct {
	Args   []string `json:"args"`
	Code   int      `json:"code"`
	Stdout string   `json:"stdout"`
}

// ExpectSpecimenReadable requires that the binary reads the specimen in a folder as its release did, and still has
// all of that release's commands, flags and keys. It contacts no host of the specimen's config.
func ExpectSpecimenReadable(t testing.TB, specimen string) {
	t.Helper()
	p := newProberFrom(t, specimen)
	readings := Decode[[]Reading](t, p.Read("readings.json"))
	if len(readings) == 0 {
		t.Fatal("the specimen has no readings")
	}
	for _, then := range readings {
		now := p.Run(then.Args...)
		loss := firstLoss("", documents(t, withoutEnd(then.Stdout)), documents(t, withoutEnd(now.Stdout)))
		if now.Code != then.Code || loss != "" {
			t.Errorf("%s: exit %d, and was %d; %s\n%s", commandLine(then.Args), now.Code, then.Code, loss, now.Stderr)
		}
	}

	// The specimen has a sweep of c[1-4] that was saved as "before".
	p.Configure("vantage: specimen\nchecks: {scratch: {kind: tcp, targets: ['127.0.0.1:1']}}")
	Contains(t, p.Run("probe", "--compare=before").Stdout, "c[1-4]")

	names := PublicNames(t)
	for line := range strings.Lines(p.Read("names.txt")) {
		name := strings.TrimSpace(line)
		if !slices.Contains(names, name) {
			t.Errorf("%q is gone", name)
		}
	}
}

// newProberFrom makes a prober in a copy of the specimen, with the key and known_hosts that its config names.
func newProberFrom(t testing.TB, specimen string) *Prober {
	t.Helper()
	p := NewProber(t, "")
	p.MustScript("rm hpcanary.yaml && mkdir -m 700 keys conf")
	err := os.CopyFS(p.Dir, os.DirFS(specimen))
	if err != nil {
		t.Fatal(err)
	}
	p.WriteKey("keys/id")
	p.Write("conf/known_hosts", "")
	return p
}

// withoutEnd leaves out an export's end line, which holds no data and which the first release did not write.
func withoutEnd(printed string) string { return strings.TrimSuffix(printed, `{"record":"end"}`+"\n") }

// documents reads a stream of JSON documents of any shape.
func documents(t testing.TB, text string) (all []any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	for decoder.More() {
		var document any
		err := decoder.Decode(&document)
		if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		all = append(all, document)
	}
	return all
}

// changingFields tell of the program that reads, or of the time of reading. They must stay, but their values may change.
var changingFields = []string{"version", "exported", "made"}

// firstLoss describes the first thing that a JSON value had then and lacks now, or returns "". New fields are allowed.
func firstLoss(path string, then, now any) string {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			valueNow, isKept := fields[name]
			if !isKept {
				return path + "." + name + " is gone"
			}
			loss := firstLoss(path+"."+name, value, valueNow)
			if loss != "" && !slices.Contains(changingFields, name) {
				return loss
			}
		}
	case []any:
		items, _ := now.([]any)
		if len(items) != len(then) {
			return fmt.Sprintf("%s has %d items, and had %d", path, len(items), len(then))
		}
		for i := range then {
			loss := firstLoss(fmt.Sprintf("%s[%d]", path, i), then[i], items[i])
			if loss != "" {
				return loss
			}
		}
	default:
		if then != now {
			return fmt.Sprintf("%s is %v, and was %v", path, now, then)
		}
	}
	return ""
}

// PublicNames lists the binary's commands with their flags, and the keys of configs and of a trial's terms, sorted.
func PublicNames(t testing.TB) []string {
	t.Helper()
	p := NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	names := commandsAndFlags(p)

	// These two files have an unknown key in each section, so that the errors list the known ones.
	folder := InCheckout(Releases)
	configErrors := p.Run("validate", "--config="+folder+"/config-sections.yaml").Stderr
	termsErrors := p.Run("accept", "run", "--dry-run", "--terms="+folder+"/terms-sections.yaml").Stderr
	names = append(names, keysOffered("config", configErrors)...)
	names = append(names, keysOffered("terms", termsErrors)...)
	slices.Sort(names)
	return names
}

// manOption matches the spellings of one option in a manual page.
var manOption = regexp.MustCompile(`\.TP\n\\fB\\&(.*?)\\fP`)

// commandsAndFlags reads them from the manual pages that the binary writes.
func commandsAndFlags(p *Prober) (names []string) {
	p.T.Helper()
	p.MustRun("man", "man")
	pages, _ := filepath.Glob(p.Dir + "/man/*.1")
	for _, path := range pages {
		command := strings.TrimSuffix(filepath.Base(path), ".1")
		names = append(names, command)
		page := p.Read("man/" + command + ".1")
		for _, option := range manOption.FindAllStringSubmatch(page, -1) {
			spellings := strings.ReplaceAll(option[1], `\`, "")
			for flag := range strings.SplitSeq(spellings, ", ") {
				names = append(names, command+" "+flag)
			}
		}
	}
	return names
}

// unknownKeyError matches a section's path, and the keys that it allows.
var unknownKeyError = regexp.MustCompile(` (\S*)QQQQQQQQ: unknown key; choose from (.*)`)

// keysOffered lists each key that the errors offer, as "FILE PATH".
func keysOffered(file, stderr string) (names []string) {
	for _, match := range unknownKeyError.FindAllStringSubmatch(stderr, -1) {
		for key := range strings.SplitSeq(match[2], ", ") {
			names = append(names, file+" "+match[1]+key)
		}
	}
	return names
}
