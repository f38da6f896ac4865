package agent

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/results"
)

// A proof is the text by which a job shows that it ran. After proofPrefix, each of its lines is one of:
//
//	start NODE CLOCK
//	report JSON
//	beat JSON
//	end STATUS CLOCK

func proofPrefix(token string) string { return "hpcanary " + token + " " }

// Report is what a node found in one task. A report without a task only says that the node was reached,
// and one without a node is about the task as a whole.
type Report struct {
	Node string `json:"node"`
	// Task is an index into the job's tasks.
	Task *int `json:"task,omitempty"`
	// Results start with the node's own.
	Results []results.Result `json:"results,omitempty"`
	// Nodes is a host list of all the job's nodes, if this one has run the task for them all.
	Nodes string `json:"nodes,omitempty"`
}

// DistinctReports keeps the first report of each node and task. A job that was cut short may give one twice.
func DistinctReports(reports []Report) []Report {
	const noTask = -1
	type source struct {
		node string
		task int
	}
	seen := map[source]bool{}
	return slices.DeleteFunc(slices.Clone(reports), func(report Report) bool {
		from := source{node: report.Node, task: noTask}
		if report.Task != nil {
			from.task = *report.Task
		}
		isRepeat := seen[from]
		seen[from] = true
		return isRepeat
	})
}

// WriteReport writes a report as a line of a proof.
func WriteReport(out io.Writer, token string, report Report) error {
	return writeFramed(out, proofPrefix(token)+"report ", report)
}

// writeBeat overwrites the last beat in place, so that a node which dies meanwhile leaves either the old or the new one.
// A reader takes only the first line. If the write fails the node looks silent, which is what it is to its job.
func writeBeat(path, token string, beat payload.Heartbeat) {
	text, err := json.Marshal(beat)
	if err != nil {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return
	}
	defer file.Close()
	_, _ = file.WriteString(proofPrefix(token) + "beat " + string(text) + "\n")
}

// Proof is what a job has written so far.
type Proof struct {
	Started, Ended bool
	// Node ran the script.
	Node string
	// Status is the launcher's exit status, once the job has ended.
	Status int
	// StartedAt, and Seconds from then to the end, are by that node's clock.
	StartedAt time.Time
	Seconds   float64
	Reports   []Report
	Beats     []payload.Heartbeat
	// Other is everything else, such as the launcher's error messages.
	Other string
}

// ReadProof believes only the lines that carry the job's own token.
func ReadProof(token, text string) Proof {
	prefix := proofPrefix(token)
	var reader proofReader
	var other strings.Builder
	for line := range strings.Lines(text) {
		entry, isOurs := strings.CutPrefix(line, prefix)
		understood := isOurs && reader.read(strings.TrimSpace(entry))
		if !understood {
			other.WriteString(line)
		}
	}
	reader.proof.Other = strings.TrimSpace(other.String())
	return reader.proof
}

type proofReader struct {
	proof Proof
	// startClock is the start in seconds, which is more exact than proof.StartedAt.
	startClock float64
}

// read takes a line without its prefix, and reports whether it was understood.
func (r *proofReader) read(entry string) bool {
	kind, rest, _ := strings.Cut(entry, " ")
	switch kind {
	case "start":
		r.readStart(rest)
		return true
	case "report":
		return r.readReport(rest)
	case "beat":
		return r.readBeat(rest)
	case "end":
		return r.readEnd(rest)
	}
	return false
}

func (r *proofReader) readStart(text string) {
	node, clock, _ := strings.Cut(text, " ")
	r.startClock = readClock(clock)
	r.proof.Started = true
	r.proof.Node = node
	r.proof.StartedAt = time.UnixMilli(int64(r.startClock * 1000))
}

func (r *proofReader) readReport(text string) bool {
	var report Report
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		return false
	}
	clearStarts(report.Results)
	r.proof.Reports = append(r.proof.Reports, report)
	return true
}

func (r *proofReader) readBeat(text string) bool {
	var beat payload.Heartbeat
	if err := json.Unmarshal([]byte(text), &beat); err != nil {
		return false
	}
	clearStarts(beat.Broken)
	r.proof.Beats = append(r.proof.Beats, beat)
	return true
}

func (r *proofReader) readEnd(text string) bool {
	if !r.proof.Started {
		return false
	}
	statusText, clock, _ := strings.Cut(text, " ")
	status, err := strconv.Atoi(statusText)
	r.proof.Ended = err == nil
	r.proof.Status = status
	r.proof.Seconds = max(readClock(clock)-r.startClock, 0)
	return true
}

// clearStarts drops the times that a node gave its results. Only the prober's clock dates a result.
func clearStarts(found []results.Result) {
	for i := range found {
		found[i].Start = time.Time{}
	}
}

// readClock reads the output of date +%s.%N, and gives 0 for anything else.
// From a date command that does not know %N, it takes the whole seconds.
func readClock(text string) float64 {
	seconds, err := strconv.ParseFloat(strings.TrimRight(text, ".%N"), 64)
	isPlausible := seconds > 0 && seconds < 1e12 // NaN is not
	if err != nil || !isPlausible {
		return 0
	}
	return seconds
}
