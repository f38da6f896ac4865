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
	start := verdict.Start.Truncate(time.Millisecond)
	until := verdict.ValidUntil.Truncate(time.Millisecond)
	if at := len(runs) - 1; at >= 0 {
		last := &runs[at]
		isAlike := last.Status == verdict.Status && last.Reason == verdict.Reason && last.Nodes == nodes
		if isAlike && !start.After(last.Until) && sameTroubles(last.Troubles, verdict.Troubles) {
			last.Last = start
			last.Until = until
			last.Count = last.Count + 1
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
func InOrder(runs []Run, repeated ...results.Period) []Run {
	slices.SortStableFunc(runs, func(a, b Run) int { return a.From.Compare(b.From) })
	if len(repeated) > 0 {
		var failing time.Time
		for i, run := range runs {
			if run.Status == results.Fail {
				failing = run.Until
			} else if run.Status.Up() && slices.ContainsFunc(repeated, func(period results.Period) bool { return period.Holds(run.From) }) {
				runs[i].From = results.Later(run.From, failing)
			}
		}
		return InOrder(slices.DeleteFunc(runs, func(run Run) bool { return run.From.After(run.Last) }))
	}
	for i := 1; i < len(runs); i++ {
		runs[i-1].Until = results.Earlier(runs[i-1].Until, runs[i].From)
	}
	return runs
}
