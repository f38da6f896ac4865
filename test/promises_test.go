package test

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

// releases has a specimen of each released format: what that release stored, and what it printed of it.
const releases = "../testdata/releases"

// reading is a command that reads a specimen, and its answer.
type reading struct {
	Args   []string `json:"args"`
	Code   int      `json:"code"`
	Stdout string   `json:"stdout"`
}

func TestEachReleasesPromisesAreKept(t *testing.T) {
	specimens, _ := filepath.Glob(releases + "/*/readings.json")
	if len(specimens) == 0 {
		t.Fatal("there is no specimen in " + releases)
	}
	for _, specimen := range specimens {
		t.Run(filepath.Base(filepath.Dir(specimen)), func(t *testing.T) { holdTo(t, filepath.Dir(specimen)) })
	}
}

// holdTo contacts no host of the specimen's config.
func holdTo(t *testing.T, specimen string) {
	t.Helper()
	p := newProber(t, "")
	if err := os.Remove(p.dir + "/hpcanary.yaml"); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(p.dir, os.DirFS(specimen)); err != nil {
		t.Fatal(err)
	}
	for _, folder := range []string{"keys", "conf"} {
		_ = os.Mkdir(filepath.Join(p.dir, folder), 0o700) // the writes fail if this does
	}
	p.writeKey("keys/id")
	p.write("conf/known_hosts", "")
	var readings []reading
	if err := json.Unmarshal([]byte(p.read("readings.json")), &readings); err != nil || len(readings) == 0 {
		t.Fatal("no readings: ", err)
	}
	for _, then := range readings {
		now := p.run(then.Args...)
		if lost := firstLoss("", documents(t, then.Stdout), documents(t, now.stdout)); now.code != then.Code || lost != "" {
			t.Errorf("%s: exit %d, and was %d; %s\n%s", commandLine(then.Args), now.code, then.Code, lost, now.stderr)
		}
	}
	p.configure("vantage: specimen\nchecks: {scratch: {kind: tcp, targets: ['127.0.0.1:1']}}")
	contains(t, p.run("probe", "--compare=before").stdout, "c[1-4]")
	names := namesOnOffer(t)
	for name := range strings.Lines(p.read("names.txt")) {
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

// namesOnOffer lists the commands with their flags, and the keys of configs and of terms.
func namesOnOffer(t testing.TB) (names []string) {
	t.Helper()
	p := newProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.mustRun("man", "man")
	pages, _ := filepath.Glob(p.dir + "/man/*.1")
	for _, page := range pages {
		command := strings.TrimSuffix(filepath.Base(page), ".1")
		names = append(names, command)
		for _, option := range regexp.MustCompile(`\.TP\n\\fB\\&(.*?)\\fP`).FindAllStringSubmatch(p.read("man/"+command+".1"), -1) {
			for flag := range strings.SplitSeq(strings.ReplaceAll(option[1], `\`, ""), ", ") {
				names = append(names, command+" "+flag)
			}
		}
	}
	folder, _ := filepath.Abs(releases)
	for file, refusal := range map[string]ran{
		"config": p.run("validate", "--config="+folder+"/config-sections.yaml"),
		"terms":  p.run("accept", "run", "--dry-run", "--terms="+folder+"/terms-sections.yaml"),
	} {
		for _, section := range regexp.MustCompile(` (\S*)QQQQQQQQ: unknown key; choose from (.*)`).FindAllStringSubmatch(refusal.stderr, -1) {
			for key := range strings.SplitSeq(section[2], ", ") {
				names = append(names, file+" "+section[1]+key)
			}
		}
	}
	slices.Sort(names)
	return names
}
