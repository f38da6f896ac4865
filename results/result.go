// Package results defines what a probe observes, and its JSON form. It is the only stable Go API of hpcanary.
package results

import "time"

// Origin says what started a probe.
type Origin string

// Only scheduled results count toward availability.
const (
	Scheduled Origin = "scheduled"
	Adhoc     Origin = "adhoc"
	Trial     Origin = "trial"
)

// Finding is a judgement with its cause.
type Finding struct {
	Status Status `json:"status"`
	// Reason is empty for a pass.
	Reason Reason `json:"reason"`
	// Phase names the step that went wrong, where one did.
	Phase   string `json:"phase"`
	Message string `json:"message"`
}

// Result is one observation. It holds from Start until the next result of the
// same check, target, vantage and origin, or until ValidUntil if that is sooner.
type Result struct {
	Check string `json:"check"`
	// Target is empty in the verdict that ends each round of a check.
	Target string `json:"target"`
	Finding
	Start      time.Time `json:"start"`
	ValidUntil time.Time `json:"valid_until"`
	Seconds    float64   `json:"seconds"`
	// Phases are in seconds, in the order in which they happened.
	Phases Measures `json:"phases"`
	// Values are in base units: seconds, bytes, bytes per second, counts, ratios.
	Values Measures `json:"values"`
	// Units says what each value measures.
	Units Entries[Unit] `json:"units,omitempty"`
	Notes Notes         `json:"notes"`
	// GPUs is set only in a node's result of a check of the kind gpu.
	GPUs []GPU `json:"gpus,omitempty"`
	// Cover is set about once an hour, in a verdict of a check that rotates over the compute nodes.
	Cover *Cover `json:"cover,omitempty"`
	// Troubles is set only in a verdict. It lists all that is wrong in the check, whether or not this round saw it.
	Troubles []Trouble `json:"troubles,omitempty"`

	Origin Origin `json:"origin"`
	// Vantage names the prober that made the observation.
	Vantage string `json:"vantage"`
}

// IsVerdict reports whether r speaks for its check as a whole.
func (r Result) IsVerdict() bool { return r.Target == "" }
