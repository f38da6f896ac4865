package accesskit

import (
	"bytes"
	"embed"
	"math"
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
	"verbatim": func(line string) string { return "'" + strings.ReplaceAll(line, "'", "''") + "'" },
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

// Write puts the kit in a folder that is new, empty or its own. It overwrites no file that someone has changed or added.
func (k Kit) Write(folder string) ([]File, error) {
	files := k.files()
	templates := template.Must(template.New("kit").Funcs(templateFuncs).ParseFS(templateFiles, "templates/*"))
	texts := map[string][]byte{}
	for _, file := range files {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, file.Name, k); err != nil {
			return nil, err
		}
		texts[file.Name] = text.Bytes()
	}
	return files, replaceFiles(folder, texts)
}

func (k Kit) files() []File {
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
	if len(k.Jumps) > 0 {
		files = append(files, File{Name: "install_jump.sh", Purpose: "lets the key pass through a jump host, and do nothing there"})
	}
	return files
}
