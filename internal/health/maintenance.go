package health

import (
	"maps"
	"slices"
	"time"

	"hpcanary/results"
)

// Window is planned maintenance. Once it is declared, only Ended is ever set.
type Window struct {
	ID string `json:"id"`
	// Vantage is set by an export. A window that was declared here holds for every vantage.
	Vantage string `json:"vantage,omitempty"`
	// Checks is empty for a window that covers all.
	Checks []string `json:"checks,omitempty"`
	// Period is as it was declared.
	results.Period
	Declared time.Time `json:"declared"`
	By       string    `json:"by,omitempty"`
	Why      string    `json:"why,omitempty"`
	// Ended is when it was ended early or, before its start, called off.
	Ended time.Time `json:"ended,omitzero"`
}

// Actual is the period that the window came to cover. It is empty for one that was called off.
func (w Window) Actual() results.Period {
	if w.Ended.IsZero() {
		return w.Period
	}
	end := results.Earlier(w.To, w.Ended)
	return results.Period{From: w.From, To: results.Later(w.From, end)}
}

// Covers reports whether the window is for that check.
func (w Window) Covers(check string) bool {
	return len(w.Checks) == 0 || slices.Contains(w.Checks, check)
}

// IsLate reports whether the window was declared after it began.
func (w Window) IsLate() bool { return w.Declared.After(w.From) }

// Counts reports whether the window had enough notice for its time to be scheduled. If no notice is needed, even a late one counts.
func (w Window) Counts(notice time.Duration) bool {
	return notice == 0 || !w.Declared.Add(notice).After(w.From)
}

// Scheduled returns the check's scheduled time, as a Union.
func Scheduled(windows []Window, check string, notice time.Duration) []results.Period {
	var periods []results.Period
	for _, window := range windows {
		if window.Covers(check) && window.Counts(notice) {
			periods = append(periods, window.Actual())
		}
	}
	return results.Union(periods)
}

// InForce returns the windows that hold now. They stop alerts whatever their notice.
func InForce(windows []Window, now time.Time) []Window {
	return slices.DeleteFunc(slices.Clone(windows), func(window Window) bool { return !window.Actual().Holds(now) })
}

func (r Record) scheduled(check string) []results.Period {
	return Scheduled(r.Windows, check, r.Rules.Notice.Duration())
}

// inMaintenance reports whether a window, whatever its notice, covers the check at that moment.
func (r Record) inMaintenance(check string, moment time.Time) bool {
	return slices.ContainsFunc(r.Windows, func(window Window) bool { return window.Covers(check) && window.Actual().Holds(moment) })
}

// Observed returns the runs with each failure cut off at the end of a window, unless it was seen again afterwards.
// A service that was not seen down after its maintenance has not overrun it, and the time until its next verdict is unknown.
func (r Record) Observed() map[string][]Run {
	if len(r.Windows) == 0 || r.Rules.AreFirstEdition() {
		return r.Runs
	}
	observed := maps.Clone(r.Runs)
	for check := range observed {
		for _, window := range r.scheduled(check) {
			observed[check] = cutUnseenFailure(observed[check], window.To)
		}
	}
	return observed
}

// cutUnseenFailure ends the outage that is under way at a window's end, if none of its failures was met after that.
func cutUnseenFailure(runs []Run, end time.Time) []Run {
	at := firstAfter(runs, end) - 1
	if at < 0 || runs[at].Status != results.Fail || !runs[at].Until.After(end) {
		return runs
	}
	if len(runs[at].Troubles) == 0 { // it was imported, or its daemon did not look again when the window ended
		return runs
	}
	next := at
	for next < len(runs) && runs[next].Status == results.Fail {
		if !lastSurelyMet(runs[next]).Before(end) {
			return runs
		}
		next++
	}
	cut := runs[at]
	cut.Last = results.Earlier(cut.Last, end)
	cut.Until = end
	return slices.Concat(runs[:at], []Run{cut}, runs[next:])
}

// OldestAnswer is how long a check may repeat the controller's last answer, while the budget allows no new call.
const OldestAnswer = 2 * time.Minute

// lastSurelyMet returns a moment at or after which a probe really met the run's failure, and did not
// merely repeat an earlier answer. It is zero if the age of that answer has no bound, as in a back-off.
func lastSurelyMet(run Run) time.Time {
	trouble := wholeOf(run.Troubles)
	switch {
	case trouble.Sighting != results.Repeated:
		return run.Last
	case trouble.Cause.Part == results.PartController:
		return run.Last.Add(-OldestAnswer)
	}
	return time.Time{}
}
