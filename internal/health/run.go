package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// Run is verdicts of one check in a row that say the same, with no gap between them.
// It holds from From until the next run, or until Until if that is sooner.
type Run struct {
	From time.Time `json:"from"`
	// Last is the start of its last verdict.
	Last  time.Time `json:"last"`
	Until time.Time `json:"until"`
	Count int       `json:"count"`
	// Finding is its first verdict's. One that is up keeps no message.
	results.Finding
	Nodes    NodeCount         `json:"nodes,omitzero"`
	Troubles []results.Trouble `json:"troubles,omitempty"`
}

// NodeCount is what a nodes check saw.
type NodeCount struct {
	Total     int `json:"total"`
	Available int `json:"available"`
	Unknown   int `json:"unknown"`
}

// Extend adds a verdict that is no older than those in the runs. Times are cut to the millisecond.
func Extend(runs []Run, verdict results.Result, nodes NodeCount) []Run {
	start, until := verdict.Start.Truncate(time.Millisecond), verdict.ValidUntil.Truncate(time.Millisecond)
	if at := len(runs) - 1; at >= 0 {
		last := &runs[at]
		isAlike := last.Status == verdict.Status && last.Reason == verdict.Reason && last.Nodes == nodes
		if isAlike && !start.After(last.Until) && sameTroubles(last.Troubles, verdict.Troubles) {
			last.Last, last.Until, last.Count = start, until, last.Count+1
			return runs
		}
	}
	clean := Clean(results.Result{Finding: verdict.Finding, Troubles: verdict.Troubles})
	run := Run{From: start, Last: start, Until: until, Count: 1, Finding: clean.Finding, Nodes: nodes, Troubles: clean.Troubles}
	if run.Status.Up() {
		run.Phase, run.Message = "", ""
	}
	return append(runs, run)
}

// InOrder sorts runs, and cuts each where the next begins, so that Until is when it ceased to hold.
// In time that a clock repeated, both passes have verdicts, and a failure of either holds over what is up.
func InOrder(runs []Run, repeated ...Period) []Run {
	slices.SortStableFunc(runs, func(a, b Run) int { return a.From.Compare(b.From) })
	if len(repeated) > 0 {
		var failing time.Time
		for i, run := range runs {
			if run.Status == results.Fail {
				failing = run.Until
			} else if run.Status.Up() && slices.ContainsFunc(repeated, func(period Period) bool { return period.Holds(run.From) }) {
				runs[i].From = Later(run.From, failing)
			}
		}
		return InOrder(slices.DeleteFunc(runs, func(run Run) bool { return run.From.After(run.Last) }))
	}
	for i := 1; i < len(runs); i++ {
		runs[i-1].Until = Earlier(runs[i-1].Until, runs[i].From)
	}
	return runs
}

// Earlier returns the earlier of two moments.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Later returns the later of two moments.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Period runs from From up to, and not including, To.
type Period struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// AllTime is all in which anything can have been recorded.
func AllTime() Period {
	return Period{time.Date(1971, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// Holds reports whether the moment lies in it.
func (p Period) Holds(moment time.Time) bool { return !moment.Before(p.From) && moment.Before(p.To) }

// Within is the part that lies in the other.
func (p Period) Within(other Period) Period {
	return Period{Later(p.From, other.From), Earlier(p.To, other.To)}
}

// Length is 0 for one that ends before it begins.
func (p Period) Length() time.Duration { return max(p.To.Sub(p.From), 0) }

// Union sorts periods, joins those that touch, and drops the empty.
func Union(periods []Period) (joined []Period) {
	for _, period := range slices.SortedFunc(slices.Values(periods), func(a, b Period) int { return a.From.Compare(b.From) }) {
		if last := len(joined) - 1; last >= 0 && !period.From.After(joined[last].To) {
			joined[last].To = Later(joined[last].To, period.To)
		} else if period.Length() > 0 {
			joined = append(joined, period)
		}
	}
	return joined
}
