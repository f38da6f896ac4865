package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/process"
)

// The files in a job's folder.
const (
	proofFile  = "proof"
	stepFile   = "step"
	orderFile  = "order"
	reportFile = "report."
	beatFile   = "beat."
)

// Exit codes of a job that cannot leave its proof.
const (
	ExitNoWorkdir    = 97
	ExitCannotRecord = 98
)

func (j *Job) hasStep() bool { return j.Step || len(j.Tasks) > 0 || j.Nodes > 1 }

// Launches reports whether the batch system's launcher starts the job's step. It is false for a command that runs once, so that it can use the launcher itself.
func (j *Job) Launches() bool {
	return j.Step || (j.hasStep() && (len(j.Tasks) != 1 || !needsOf(j.Tasks[0]).ownLaunch))
}

// Reporters is how many nodes must report, beside the script's own proof.
func (j *Job) Reporters() int {
	switch {
	case j.Launches():
		return j.Nodes
	case j.hasStep():
		return 1
	}
	return 0
}

// workshop makes a job's folder ready.
type workshop struct {
	*Job
	folder, agent string
	dialect       batch.Dialect
	// exports starts each script.
	exports string
	err     error
}

func (w *workshop) create(path, content string) {
	if w.err == nil {
		w.err = os.WriteFile(path, []byte(content), 0o600)
	}
}

// prepare creates every file that one node will read from another, because a
// network file system caches a file's absence.
func (w *workshop) prepare(ctx context.Context, env environment, log string) error {
	w.create(filepath.Join(w.folder, proofFile), "")
	if !w.hasStep() {
		return w.err
	}
	order := taskOrder{Protocol: Protocol, Job: *w.Job, Loopback: w.dialect.SingleHost, Log: log, Unbuilt: w.buildMPI(ctx, env)}
	for i, task := range w.Tasks {
		if w.Nodes > 1 && needsOf(task).cardFiles && !w.launchesMPI(task) {
			for place := range w.Nodes {
				w.create(payload.CardFile(cardsOf(w.folder, i), place), "")
			}
		}
	}
	for rank := range w.Reporters() {
		w.create(filepath.Join(w.folder, fmt.Sprint(reportFile, rank)), "")
		if slices.ContainsFunc(w.Tasks, func(task payload.Task) bool { return needsOf(task).beatFiles }) {
			w.create(filepath.Join(w.folder, fmt.Sprint(beatFile, rank)), "")
		}
	}
	text, err := json.Marshal(order)
	w.create(filepath.Join(w.folder, orderFile), string(text))
	w.create(filepath.Join(w.folder, stepFile), w.stepScript())
	return cmp.Or(err, w.err)
}

// script is POSIX sh, so that a plain canary runs on a node of any architecture.
// It never creates its proof file, which could otherwise land on a bare mount point.
// Only this one node writes the proof: appends from several can overwrite each other.
func (w *workshop) script() string {
	const intoProof = ` >>"$proof" 2>&1 </dev/null`
	var work []string
	for _, command := range w.mpiCommands() {
		work = append(work, command+intoProof)
	}
	switch step := `/bin/sh "$folder/` + stepFile + `"`; {
	case w.Launches():
		work = append(work, w.dialect.Launch(w.Nodes, step)+intoProof)
	case w.Nodes > 1 && (w.dialect.NeedsParallel || w.dialect.MayPack): // slots are not nodes, and the command would not notice
		work = append(work, batch.IfSpread(w.dialect.Nodes, w.Nodes, step)+intoProof)
	case w.hasStep():
		work = append(work, step+intoProof)
	}
	return fmt.Sprintf(`#!/bin/sh
%sfolder=%s
proof=$folder/%s
[ -f "$proof" ] || exit %d
say() { printf '\n%s%%s\n' "$*" >>"$proof" || exit %d; }
say start "%s" "$(date +%%s.%%N)"
%s
status=$?
cat "$folder"/%s* >>"$proof" 2>/dev/null
say end "$status" "$(date +%%s.%%N)"
`, w.exports, process.Quote(w.folder), proofFile, ExitNoWorkdir, proofPrefix(w.Token), ExitCannotRecord, w.dialect.Node, strings.Join(work, "\n"), reportFile)
}

// stepScript runs on each node of the job. Its greeting needs no agent.
func (w *workshop) stepScript() string {
	script := w.exports + fmt.Sprintf("folder=%s\nrank=%s\nnode=%s\nexec >>\"$folder/%s$rank\"\nprintf '\\n%sreport {\"node\":\"%%s\"}\\n' \"$node\"\n",
		process.Quote(w.folder), w.dialect.Rank, w.dialect.Node, reportFile, proofPrefix(w.Token))
	if len(w.Tasks) > 0 {
		script += "exec " + process.Quote(w.agent) + ` agent tasks "$folder" "$rank" "$node"` + "\n"
	}
	return script
}
