package agent

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
)

// StagedPrefix starts the name of a staged agent. The hash of its content follows.
const StagedPrefix = "hpcanary-agent-"

// stagedName also matches a copy whose upload was cut short.
var stagedName = regexp.MustCompile(`^` + StagedPrefix + `[0-9a-f]{16}(\..+\.\d+)?$`)

// pruneStaged removes other versions' copies from the workdir. It spares those that
// a job will still run, and those younger than a day, which another prober may be using.
func pruneStaged(workdir string) {
	self, err := os.Executable()
	entries, _ := os.ReadDir(workdir)
	if err != nil {
		return
	}
	var old []string
	for _, entry := range entries {
		if !stagedName.MatchString(entry.Name()) || entry.Name() == filepath.Base(self) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > 24*time.Hour {
			old = append(old, entry.Name())
		}
	}
	if len(old) == 0 {
		return
	}
	var steps strings.Builder
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), batch.NamePrefix) {
			step, _ := os.ReadFile(filepath.Join(workdir, entry.Name(), stepFile)) // a plain canary has none
			steps.Write(step)
		}
	}
	for _, name := range old {
		if !strings.Contains(steps.String(), name) {
			_ = os.Remove(filepath.Join(workdir, name)) // the next greeting tries again
		}
	}
}
