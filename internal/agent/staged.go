package agent

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/agent/gpu"
)

// StagedPrefix starts the name of an agent that a prober has copied to the workdir. The hash of its content follows.
const StagedPrefix = "hpcanary-agent-"

// stagedName also matches an agent's GPU program, and a copy whose upload was cut short.
var stagedName = regexp.MustCompile(`^` + StagedPrefix + `[0-9a-f]{16}(` + gpu.ProgramSuffix + `)?(\..+\.\d+)?$`)

// pruneStaged removes other versions' copies from the workdir. It spares those that
// a job will still run, and those younger than a day, which another prober may be using.
func pruneStaged(workdir string) {
	self, err := os.Executable()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir(workdir) // without a workdir there is nothing to remove
	var old []string
	for _, entry := range entries {
		if agentOf(entry.Name()) != filepath.Base(self) && isOldStagedAgent(entry) {
			old = append(old, entry.Name())
		}
	}
	if len(old) == 0 {
		return
	}
	steps := readStepScripts(workdir, entries)
	for _, name := range old {
		if !strings.Contains(steps, agentOf(name)) {
			_ = os.Remove(filepath.Join(workdir, name)) // the next Tidy request tries again
		}
	}
}

func agentOf(name string) string { return strings.TrimSuffix(name, gpu.ProgramSuffix) }

func isOldStagedAgent(entry fs.DirEntry) bool {
	if !stagedName.MatchString(entry.Name()) {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > 24*time.Hour
}

// readStepScripts joins the step scripts of all jobs in the workdir. Each names the agent that its job runs.
func readStepScripts(workdir string, entries []fs.DirEntry) string {
	var steps strings.Builder
	for _, entry := range entries {
		if isJobFolder(entry) {
			step, _ := os.ReadFile(filepath.Join(workdir, entry.Name(), stepFile)) // a plain canary has none
			steps.Write(step)
		}
	}
	return steps.String()
}
