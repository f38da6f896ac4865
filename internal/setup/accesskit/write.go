package accesskit

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
)

//go:embed templates
var templateFiles embed.FS

var templateFuncs = template.FuncMap{
	"join": strings.Join, "shell": process.Quote, "plural": plaintext.Plural, "duration": units.FormatDuration,
	"quote":   strconv.Quote, // YAML's double quotes take all of Go's escapes
	"list":    yamlList,
	"indent":  func(text string) string { return "      " + strings.ReplaceAll(text, "\n", "\n      ") },
	"bytes":   func(size int) string { return units.Format(float64(size), units.Bytes) },
	"seconds": func(d time.Duration) int { return int(math.Ceil(d.Seconds())) },
	"minutes": func(d time.Duration) int { return int(math.Ceil(d.Minutes())) },
}

func yamlList(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// File is one file of the kit.
type File struct {
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
}

// Write puts the kit in a new or empty folder, and overwrites nothing.
func (k Kit) Write(folder string) ([]File, error) {
	if entries, err := os.ReadDir(folder); len(entries) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("%s is not an empty folder; remove it, or name another with --out", folder)
	}
	files := []File{
		{"REQUEST.md", "one page for the security officer"},
		{"policy.yaml", "all that the key may do"},
		{"authorized_keys", "the key, tied to its address and to the agent"},
		{"sshd_match.conf", "the same limits in sshd's own config"},
		{"install.sh", "puts the agent, the policy and the key in place"},
	}
	if k.HasSlurmLimits() {
		files = append(files, File{"slurm_limits.sh", "suggested limits in Slurm"})
	}
	templates := template.Must(template.New("kit").Funcs(templateFuncs).ParseFS(templateFiles, "templates/*"))
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	for _, file := range files {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, file.Name, k); err != nil {
			return nil, err
		}
		mode := fs.FileMode(0o644)
		if filepath.Ext(file.Name) == ".sh" {
			mode = 0o755
		}
		if err := os.WriteFile(filepath.Join(folder, file.Name), text.Bytes(), mode); err != nil {
			return nil, err
		}
	}
	return files, nil
}
