// Package journey runs a user's journey: named steps, each some commands or an HTTP request, that pass values on.
//
// The steps that run on one host are a Leg. A leg runs in a process of its own, which cleans up even if its parent is killed.
package journey

import (
	"time"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/results"
)

// PhaseShell is the start of the login shell, and the cluster's setup line.
const PhaseShell = "shell"

// The variables that every step has.
const (
	TokenVariable = "HPCANARY_TOKEN"
	NodesVariable = "HPCANARY_NODES"
)

// NoteRefused marks the result of a journey in which a password was refused, whatever it failed of first.
const NoteRefused = "password_refused"

// Step has either Run or HTTP. Its patterns may have placeholders.
type Step struct {
	Name string              `json:"name,omitempty"`
	Run  string              `json:"run,omitempty"`
	HTTP *httpclient.Request `json:"http,omitempty"`
	// Expect, if set, must match what it prints or fetches, and Reject must not.
	Expect string `json:"expect,omitempty"`
	Reject string `json:"reject,omitempty"`
	Keep   []Keep `json:"keep,omitempty"`
	// Wait is how long it is tried again.
	Wait time.Duration `json:"wait_ns,omitempty"`
	// Report names a file of test results that Run writes.
	Report string `json:"report,omitempty"`
}

// Keep makes a variable of the group in a pattern's first match.
type Keep struct {
	Name    string `json:"name,omitempty"`
	Pattern string `json:"pattern,omitempty"`
}

// Placeholders lists the variables that it needs, other than in its commands.
func (s Step) Placeholders() []string {
	patterns := []string{s.Expect, s.Reject}
	for _, keep := range s.Keep {
		patterns = append(patterns, keep.Pattern)
	}
	names := httpclient.NamesIn(patterns...)
	if s.HTTP != nil {
		names = append(names, s.HTTP.Names()...)
	}
	return names
}

func (s Step) passwords() []credential.Secret {
	if s.HTTP == nil {
		return nil
	}
	return s.HTTP.Passwords()
}

// Leg is the part of a journey that runs on one host.
type Leg struct {
	Steps   []Step `json:"steps"`
	Cleanup []Step `json:"cleanup"`
	// Folder is private to it. If CopyOf is set, it begins as a copy of that.
	Folder string `json:"folder"`
	CopyOf string `json:"copy_of"`
	// Setup runs first in each shell.
	Setup     string     `json:"setup"`
	Variables []Variable `json:"variables"`
	// Limit is for the steps. Cleaning up has the Overtime of that.
	Limit time.Duration `json:"limit_ns"`
	// HandsOver means that another leg follows. If this one passes, that one cleans up.
	HandsOver bool `json:"hands_over"`
	// OnProber means that the cluster is not blamed for a program or a folder that is missing.
	OnProber bool `json:"on_prober"`
	// InJob means that the time in which it is suspended does not count.
	InJob bool `json:"in_job"`
}

// Overtime is how long a leg may clean up, beyond its limit.
func Overtime(limit time.Duration) time.Duration {
	return min(max(limit/2, 5*time.Second), time.Minute)
}

// Outcome is how a leg went.
type Outcome struct {
	Result results.Result `json:"result"`
	// Tests are those of the steps' reports.
	Tests []results.Result `json:"tests,omitempty"`
	// Variables are for the next leg.
	Variables []Variable `json:"variables,omitempty"`
}

// Variable is one that a step has set or kept.
type Variable = results.Entry[string]
