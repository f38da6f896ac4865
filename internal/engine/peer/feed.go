// Package peer joins a prober to the others of the same checks. There is no leader and no shared state: each prober serves a Feed
// of what it has seen itself, and pulls those of its peers. Nothing is passed on.
//
// Start at Group. serve.go answers a peer, link.go asks one, and intake.go stores what it says.
package peer

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// The routes that a peer asks.
const (
	FeedRoute   = "/api/v1/peer"
	AlertsRoute = "/api/v1/peer/alerts"
)

// protocol goes up when a prober could no longer use an older one's feed.
const protocol = 1

// Feed is one answer to a peer.
type Feed struct {
	Protocol int    `json:"protocol"`
	Vantage  string `json:"vantage"`
	// Now is by the prober's own clock, and Held is how long it had the request.
	Now  time.Time     `json:"now"`
	Held time.Duration `json:"held_ns"`
	// Cursor is for the next request. IsBehind means that older results have yet to be sent.
	Cursor   string `json:"cursor"`
	IsBehind bool   `json:"behind,omitempty"`
	// Results are its scheduled verdicts, with the counts of nodes that go with them. Some may have been sent before.
	Results []results.Result `json:"results,omitempty"`
	// Rounds are the latest of those checks whose verdict does not say all. Each ends with its verdict.
	Rounds [][]results.Result `json:"rounds,omitempty"`
	// Standing is left out if the request has its Mark.
	Standing *Standing `json:"standing,omitempty"`
	Mark     string    `json:"mark"`
	// AlertsMark changes when it has delivered an alert.
	AlertsMark string `json:"alerts_mark"`
}

// Standing is what seldom changes.
type Standing struct {
	Version  string   `json:"version"`
	Vantages []string `json:"vantages"`
	// Checks has the digest of each, and Rules that of the rules for incidents and figures.
	Checks results.Notes `json:"checks"`
	Rules  string        `json:"rules"`
	// Receivers are the names of those of its alerts.
	Receivers []string `json:"receivers,omitempty"`
	// Unable are the checks for one prober at a time that it is trying, and cannot get through with.
	Unable []string `json:"unable,omitempty"`
	Jobs   []Job    `json:"jobs,omitempty"`

	Windows  []health.Window   `json:"windows,omitempty"`
	Notes    []health.Note     `json:"notes,omitempty"`
	JobNotes []userjobs.Note   `json:"job_notes,omitempty"`
	Steps    []store.ClockStep `json:"clock_steps,omitempty"`
}

// Job is one of a daemon's that may still be on a cluster.
type Job struct {
	Token   string `json:"token"`
	Cluster string `json:"cluster"`
	Check   string `json:"check"`
	// IsDirect is false of one that went through a compute element. IsDone means that it only waits to be removed.
	IsDirect bool `json:"direct,omitempty"`
	IsDone   bool `json:"done,omitempty"`
}

func digestOf(text []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(text)) }

func (s *Standing) mark() string {
	text, _ := json.Marshal(s) // it holds only text and numbers
	return digestOf(text)
}

// isFed is true of the results that a peer's figures rest on.
func isFed(result results.Result) bool {
	return result.Origin == results.Scheduled && (result.IsVerdict() || result.Target == health.WholeMachine)
}
