package agent

import (
	"cmp"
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

func proofPrefix(token string) string { return "hpcanary " + token + " " }

// Report is a node's greeting, or what it found in one task. One without a node is about the task as a whole.
type Report struct {
	Node string `json:"node"`
	Task *int   `json:"task,omitempty"`
	// Results start with the node's own.
	Results []results.Result `json:"results,omitempty"`
}

// Distinct drops the second of a report, which a job that was cut short may give twice.
func Distinct(reports []Report) []Report {
	type source struct {
		node string
		task int
	}
	seen := map[source]bool{}
	return slices.DeleteFunc(slices.Clone(reports), func(report Report) bool {
		from := source{report.Node, *cmp.Or(report.Task, new(-1))}
		defer func() { seen[from] = true }()
		return seen[from]
	})
}

// WriteReport writes a line of a proof.
func WriteReport(out io.Writer, token string, report Report) error {
	return writeFramed(out, proofPrefix(token)+"report ", report)
}

// writeBeat writes over the last one in place, so that a node which dies meanwhile leaves one or the other.
// A reader takes the first line.
func writeBeat(path, token string, beat payload.Beat) {
	text, err := json.Marshal(beat)
	file, openErr := os.OpenFile(path, os.O_WRONLY, 0)
	if openErr != nil { // the node then looks silent, as to its job it is
		return
	}
	defer file.Close()
	if err == nil {
		_, _ = file.WriteString(proofPrefix(token) + "beat " + string(text) + "\n")
	}
}

// Proof is what a job has written so far.
type Proof struct {
	Started, Ended bool
	// Node ran the script.
	Node string
	// Status is the launcher's, once the job has ended.
	Status int
	// StartedAt, and Seconds from then to the end, are by that node's clock.
	StartedAt time.Time
	Seconds   float64
	Reports   []Report
	Beats     []payload.Beat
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
		var beat payload.Beat
		switch {
		case ours && kind == "start":
			proof.Started = true
			proof.Node = subject
			startedAt = readClock(clock)
			proof.StartedAt = time.UnixMilli(int64(startedAt * 1000))
		case ours && kind == "report" && json.Unmarshal([]byte(rest), &report) == nil:
			for i := range report.Results {
				report.Results[i].Start = time.Time{} // only the prober says when
			}
			proof.Reports = append(proof.Reports, report)
		case ours && kind == "beat" && json.Unmarshal([]byte(rest), &beat) == nil:
			for i := range beat.Broken {
				beat.Broken[i].Start = time.Time{}
			}
			proof.Beats = append(proof.Beats, beat)
		case ours && kind == "end" && proof.Started:
			status, err := strconv.Atoi(subject)
			proof.Ended = err == nil
			proof.Status = status
			proof.Seconds = max(readClock(clock)-startedAt, 0)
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
