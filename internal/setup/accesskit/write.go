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
	"join":     strings.Join,
	"shell":    process.Quote,
	"plural":   plaintext.Plural,
	"duration": units.FormatDuration,
	"quote":    strconv.Quote, // YAML's double quotes take all of Go's escapes
	"list":     yamlList,
	"indent":   func(text string) string { return "      " + strings.ReplaceAll(text, "\n", "\n      ") },
	"bytes":    func(size int) string { return units.Format(float64(size), units.Bytes) },
	"seconds":  func(d time.Duration) int { return int(math.Ceil(d.Seconds())) },
	"minutes":  func(d time.Duration) int { return int(math.Ceil(d.Minutes())) },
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
	entries, err := os.ReadDir(folder)
	if len(entries) > 0 || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil, fmt.Errorf("%s is not an empty folder; remove it, or name another with --out", folder)
	}
	files := []File{
		{Name: "REQUEST.md", Purpose: "one page for the security officer"},
		{Name: "policy.yaml", Purpose: "all that the key may do"},
		{Name: "authorized_keys", Purpose: "the key, tied to its address and to the agent"},
		{Name: "sshd_match.conf", Purpose: "the same limits in sshd's own config"},
		{Name: "install.sh", Purpose: "puts the agent, the policy and the key in place"},
	}
	if k.HasSlurmLimits() {
		files = append(files, File{Name: "slurm_limits.sh", Purpose: "suggested limits in Slurm"})
	}
	templates := template.Must(template.New("kit").Funcs(templateFuncs).ParseFS(templateFiles, "templates/*"))
	err = os.MkdirAll(folder, 0o755)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		err = k.writeFile(templates, folder, file.Name)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// writeFile fills in the template of that name.
func (k Kit) writeFile(templates *template.Template, folder, name string) error {
	var text bytes.Buffer
	err := templates.ExecuteTemplate(&text, name, k)
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if filepath.Ext(name) == ".sh" {
		mode = 0o755
	}
	return os.WriteFile(filepath.Join(folder, name), text.Bytes(), mode)
}
