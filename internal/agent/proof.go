package agent

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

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
			proof.StartedAt = time.UnixMilli(int64(startedAt * 1000))
		case ours && kind == "report" && json.Unmarshal([]byte(rest), &report) == nil:
			for i := range report.Results {
				report.Results[i].Start = time.Time{} // only the prober says when
			}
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
