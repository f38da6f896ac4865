package probes_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// goFileBlock matches an example whose first line names its file.
var goFileBlock = regexp.MustCompile("(?s)```go\n// (\\S+\\.go)\n(.*?)```")

// The examples are laid over the source, which stays as it is.
func TestTheManualsGoExamplesCompile(t *testing.T) {
	page := readText(t, "../docs/develop/extending.md")
	sources := map[string]string{}
	for _, example := range goFileBlock.FindAllStringSubmatch(page, -1) {
		sources[example[1]] = example[2]
	}
	tables := []struct{ file, opening, line string }{
		{"probes/probe.go", "var kinds = []kind{\n", `{"stamp", readStamp},`},
		{"probes/probe.go", "var kinds = []kind{\n", `{"uptime", readUptime},`},
		{"internal/agent/payload/payload.go", "type Task struct {\n", "Uptime *Uptime `json:\"uptime,omitempty\"`"},
		{"internal/agent/batch/batch.go", "var dialects = []Dialect{\n", "siteTorqueDialect,"},
		{"internal/output/alert/receiver.go", "var receiverKinds = []receiverKind{\n", "textPostKind,"},
	}
	for _, table := range tables {
		if sources[table.file] == "" {
			sources[table.file] = readText(t, "../"+table.file)
		}
		if !strings.Contains(sources[table.file], table.opening) || !strings.Contains(page, table.line) {
			t.Fatalf("%s must have the table %q, and the page its line %q", table.file, table.opening, table.line)
		}
		sources[table.file] = strings.Replace(sources[table.file], table.opening, table.opening+table.line+"\n", 1)
	}

	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", writeOverlay(t, sources), "./probes", "./internal/output/alert")
	build.Dir = ".."
	output, err := build.CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

// writeOverlay returns the path of a file that has go build read these sources in place of any at their paths.
func writeOverlay(t *testing.T, sources map[string]string) string {
	t.Helper()
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	overlay := struct{ Replace map[string]string }{Replace: map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = write([]byte(source))
	}
	text, err := json.Marshal(overlay)
	if err != nil {
		t.Fatal(err)
	}
	return write(text)
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
