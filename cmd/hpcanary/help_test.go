package main

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/setup/validate"

	"github.com/spf13/cobra"
)

var exampleWord = regexp.MustCompile(`"[^"]*"|\S+`)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	eachCommand(rootCommand(), func(command *cobra.Command) {
		if command.HasAvailableSubCommands() {
			return
		}
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has no example", command.CommandPath())
		}
		expectToParse(t, command.Example)
	})
}

const readme = "../../README.md"

// manualPages returns the text of every page, by its path.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	paths := []string{readme, "../../CHANGELOG.md"}
	err := filepath.WalkDir("../../docs", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	pages := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

var (
	shellBlock    = regexp.MustCompile("(?s)```sh\n(.*?)```")
	inlineCommand = regexp.MustCompile("`hpcanary ([^`]+)`")
	localLink     = regexp.MustCompile(`\]\(([^:#)]*)(?:#([^)]+))?\)`)
	headingLine   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^\w -]`)
)

func TestTheManualsCommandsParse(t *testing.T) {
	asTyped := strings.NewReplacer("sudo -iu hpcanary ", "", "DIGEST", strings.Repeat("0", 64))
	for path, text := range manualPages(t) {
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			expectToParse(t, asTyped.Replace(block[1]))
		}
		// A command that a sentence names may leave out its arguments.
		for _, mention := range inlineCommand.FindAllStringSubmatch(text, -1) {
			command, args, err := rootCommand().Find(strings.Fields(mention[1]))
			if err == nil {
				command.InitDefaultHelpFlag()
				err = command.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("%s: %s: %v", path, mention[0], err)
			}
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manualPages(t)
	for path, text := range pages {
		for _, link := range localLink.FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			anchor := link[2]
			_, err := os.Stat(target)
			if err != nil || (anchor != "" && !slices.Contains(anchorsOf(pages[target]), anchor)) {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
		if path != readme && !strings.Contains(pages[readme], "("+strings.TrimPrefix(path, "../../")+")") {
			t.Errorf("the README does not list %s", path)
		}
	}
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range headingLine.FindAllStringSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// expectToParse takes the lines that start with hpcanary.
func expectToParse(t *testing.T, script string) {
	t.Helper()
	for line := range strings.Lines(script) {
		line, _, _ = strings.Cut(strings.NewReplacer(" | ", "\n", " > ", "\n", " < ", "\n", " # ", "\n", " || ", "\n").Replace(line), "\n")
		words := exampleWord.FindAllString(line, -1)
		if len(words) == 0 || words[0] != "hpcanary" {
			continue
		}
		for i, word := range words {
			words[i] = strings.Trim(word, `"`)
		}
		found, args, err := rootCommand().Find(words[1:])
		if err == nil {
			err = found.ParseFlags(args)
		}
		if err == nil {
			err = found.ValidateArgs(found.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func runRoot(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	if err := root.Execute(); err != nil {
		t.Fatal(args, err)
	}
	return out.String()
}

func TestCompletionOffersTheConfigsNamesAndTheFlagsValues(t *testing.T) {
	t.Chdir(t.TempDir())
	const config = "state_dir: s\nclusters: {hawk: {batch: local}}\nservices: {users: {all_of: [a, b]}}\n" +
		"checks: {a: {kind: job, suites: quick}, b: {kind: nodes}}"
	if err := os.WriteFile("c.yaml", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"probe": "a b", "probe a": "b", "history a": "", "report": "a b users",
		"probe --suite": "quick", "doctor --cluster": "hawk", "maintenance add": "a b",
		"validate --format": "text json", "probe --nodes": "all",
		"incident note --responsible": "site vendor outside", "run --log-level": "debug info warn error",
	} {
		offered, _, _ := strings.Cut(runRoot(t, append(strings.Fields("__completeNoDesc -c c.yaml "+line), "")...), ":")
		if got := strings.Join(strings.Fields(offered), " "); got != want {
			t.Errorf("%s: got %q", line, got)
		}
	}
	if files := runRoot(t, "__complete", "accept", "run", "--terms", ""); files != ":0\n" {
		t.Errorf("a file is not left to the shell: %q", files)
	}
}

func TestEveryCommandHasAManPage(t *testing.T) {
	folder := t.TempDir()
	runRoot(t, "man", folder)
	var pages []string
	eachCommand(rootCommand(), func(command *cobra.Command) {
		pages = append(pages, filepath.Join(folder, pageName(command)+".1"))
		if text, err := os.ReadFile(pages[len(pages)-1]); err != nil || !strings.Contains(string(text), roff(command.Short)) {
			t.Errorf("%s: %v", command.CommandPath(), err)
		}
	})
	if _, err := exec.LookPath("groff"); err != nil {
		return
	}
	warnings, err := exec.Command("groff", append([]string{"-man", "-Tutf8", "-ww", "-z"}, pages...)...).CombinedOutput()
	if err != nil || len(warnings) > 0 {
		t.Errorf("groff: %v: %s", err, warnings)
	}
}

func TestThePackagesExampleConfigIsValid(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	plan, err := (&configFile{path: "../../examples/hpcanary.yaml"}).read()
	if err != nil {
		t.Fatal(err)
	}
	if found := validate.Describe(plan); len(found.Warnings) > 0 || found.Clusters[0].Cost.NodeHoursPerMonth == 0 {
		t.Errorf("got %+v", found)
	}
}
