package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// Window is planned maintenance. Only Ended is ever added to it.
type Window struct {
	ID string `json:"id"`
	// Vantage is set by an export. A window that was declared here holds for every vantage.
	Vantage string `json:"vantage,omitempty"`
	// Checks is empty for one that covers all.
	Checks []string `json:"checks,omitempty"`
	// Period is as it was declared.
	results.Period
	Declared time.Time `json:"declared"`
	By       string    `json:"by,omitempty"`
	Why      string    `json:"why,omitempty"`
	// Ended is when it was ended early or, before its start, called off.
	Ended time.Time `json:"ended,omitzero"`
}

// Actual is the period that it came to cover.
func (w Window) Actual() results.Period {
	if w.Ended.IsZero() {
		return w.Period
	}
	return results.Period{From: w.From, To: results.Later(w.From, results.Earlier(w.To, w.Ended))}
}

// Covers reports whether it is for that check.
func (w Window) Covers(check string) bool {
	return len(w.Checks) == 0 || slices.Contains(w.Checks, check)
}

// IsLate reports whether it was declared after it began.
func (w Window) IsLate() bool { return w.Declared.After(w.From) }

// Counts reports whether its time is scheduled. Where no notice is needed, even a late one's is.
func (w Window) Counts(notice time.Duration) bool {
	return notice == 0 || !w.Declared.Add(notice).After(w.From)
}

// Scheduled gives the check's scheduled time, in order.
func Scheduled(windows []Window, check string, notice time.Duration) []results.Period {
	var periods []results.Period
	for _, window := range windows {
		if window.Covers(check) && window.Counts(notice) {
			periods = append(periods, window.Actual())
		}
	}
	return results.Union(periods)
}

// InForce gives the windows that hold now. They stop alerts whatever their notice.
func InForce(windows []Window, now time.Time) []Window {
	return slices.DeleteFunc(slices.Clone(windows), func(window Window) bool { return !window.Actual().Holds(now) })
}
