package agent

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"hpcanary/internal/batch"
	"hpcanary/internal/process"
	"hpcanary/results"
)

// The files in a job's folder.
const (
	proofFile  = "proof"
	stepFile   = "step"
	orderFile  = "order"
	reportFile = "report."
)

// Exit codes of a job that cannot leave its proof.
const (
	ExitNoWorkdir    = 97
	ExitCannotRecord = 98
)

func (j *Job) hasStep() bool { return j.Step || j.Task != nil || j.Nodes > 1 }

// launches is false for a command that runs once, so that it can use the launcher itself.
func (j *Job) launches() bool {
	return j.Step || (j.hasStep() && (j.Task == nil || j.Task.Command == nil))
}

// Reporters is how many nodes must report, beside the script's own proof.
func (j *Job) Reporters() int {
	switch {
	case j.launches():
		return j.Nodes
	case j.hasStep():
		return 1
	}
	return 0
}

func proofPrefix(token string) string { return "hpcanary " + token + " " }

// script is POSIX sh, so that a plain canary runs on a node of any architecture.
// It never creates its proof file, which could otherwise land on a bare mount point.
// Only this one process writes the proof: appends from several nodes can overwrite each other.
func (j *Job) script(folder string, dialect batch.Dialect) string {
	work := "true"
	if j.hasStep() {
		if work = `/bin/sh "$folder/` + stepFile + `"`; j.launches() {
			work = dialect.Launch(j.Nodes, work)
		}
		work += ` >>"$proof" 2>&1 </dev/null`
	}
	return fmt.Sprintf(`#!/bin/sh
folder=%s
proof=$folder/%s
[ -f "$proof" ] || exit %d
say() { printf '\n%s%%s\n' "$*" >>"$proof" || exit %d; }
say start "%s" "$(date +%%s.%%N)"
%s
status=$?
cat "$folder"/%s* >>"$proof" 2>/dev/null
say end "$status" "$(date +%%s.%%N)"
`, process.Quote(folder), proofFile, ExitNoWorkdir, proofPrefix(j.Token), ExitCannotRecord, dialect.Node, work, reportFile)
}

// stepScript runs on each node of the job.
func (j *Job) stepScript(folder, agent string, dialect batch.Dialect) string {
	command := fmt.Sprintf(`printf '\n%sreport {"node":"%%s"}\n' "$node"`, proofPrefix(j.Token))
	if j.Task != nil {
		command = "exec " + process.Quote(agent) + ` agent task "$folder" "$rank" "$node"`
	}
	return fmt.Sprintf("folder=%s\nrank=%s\nnode=%s\n%s >>\"$folder/%s$rank\"\n", process.Quote(folder), dialect.Rank, dialect.Node, command, reportFile)
}

// Report is what one node of a job found.
type Report struct {
	Node    string           `json:"node"`
	Results []results.Result `json:"results,omitempty"`
}

// Proof is what a job has written so far.
type Proof struct {
	Started, Ended bool
	// Node ran the script.
	Node string
	// Status is the launcher's, once the job has ended.
	Status int
	// Seconds is the time from start to end, by that node's clock.
	Seconds float64
	Reports []Report
	// Other is everything else, such as the launcher's complaints.
	Other string
}

// ReadProof believes only the lines that carry the job's own token.
func ReadProof(token, text string) Proof {
	var proof Proof
	var startedAt float64
	var other strings.Builder
	for line := range strings.Lines(text) {
		entry, ours := strings.CutPrefix(line, proofPrefix(token))
		kind, rest, _ := strings.Cut(strings.TrimSpace(entry), " ")
		subject, clock, _ := strings.Cut(rest, " ")
		var report Report
		switch {
		case ours && kind == "start":
			proof.Started, proof.Node, startedAt = true, subject, readClock(clock)
		case ours && kind == "report" && json.Unmarshal([]byte(rest), &report) == nil:
			proof.Reports = append(proof.Reports, report)
		case ours && kind == "end" && proof.Started:
			status, err := strconv.Atoi(subject)
			proof.Ended, proof.Status, proof.Seconds = err == nil, status, max(readClock(clock)-startedAt, 0)
		default:
			other.WriteString(line)
		}
	}
	proof.Other = strings.TrimSpace(other.String())
	return proof
}

// readClock takes whole seconds from a date command that does not know %N.
func readClock(text string) float64 {
	seconds, err := strconv.ParseFloat(strings.TrimRight(text, ".%N"), 64)
	if err != nil || !(seconds > 0 && seconds < 1e12) {
		return 0
	}
	return seconds
}
