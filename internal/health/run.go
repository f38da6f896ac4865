package health

import (
	"slices"
	"sort"
	"time"

	"hpcanary/results"
)

// Run is verdicts of one check in a row that say the same, with no gap between them.
// It holds from From until the next run, or until Until if that is sooner.
type Run struct {
	From time.Time `json:"from"`
	// Last is the start of its last verdict, and Until is when that verdict expires.
	Last  time.Time `json:"last"`
	Until time.Time `json:"until"`
	// Count is the number of its verdicts.
	Count int `json:"count"`
	// Finding is that of its first verdict. A run that is up keeps no phase or message.
	results.Finding
	Nodes    NodeCount         `json:"nodes,omitzero"`
	Troubles []results.Trouble `json:"troubles,omitempty"`
	// Criteria is its verdicts' NoteCriteria.
	Criteria string `json:"criteria,omitempty"`

	// spared are the troubles that Join has taken out of it, since another vantage did not have them.
	spared []results.Trouble
}

// period is the time in which the run holds, once its runs are InOrder.
func (r Run) period() results.Period { return results.Period{From: r.From, To: r.Until} }

// NodeCount is what a nodes check saw. The nodes that are neither available nor unknown are down.
type NodeCount struct {
	Total     int `json:"total"`
	Available int `json:"available"`
	Unknown   int `json:"unknown"`
}

// Extend adds a verdict to the last run, or begins a new run with it. The verdict must be
// no older than those in the runs. Times are cut to the millisecond.
func Extend(runs []Run, verdict results.Result, nodes NodeCount) []Run {
	start := verdict.Start.Truncate(time.Millisecond)
	until := verdict.ValidUntil.Truncate(time.Millisecond)
	criteria, _ := verdict.Notes.Get(results.NoteCriteria)
	criteria = cleanName(criteria)
	if len(runs) > 0 {
		last := &runs[len(runs)-1]
		isAlike := last.Status == verdict.Status && last.Reason == verdict.Reason && last.Nodes == nodes && last.Criteria == criteria
		if verdict.Status == results.Fail { // whether a job got past its submit decides what the run says of submitting
			isAlike = isAlike && (last.Phase == results.PhaseSubmit) == (verdict.Phase == results.PhaseSubmit)
		}
		hasGap := start.After(last.Until)
		_, isSecondLook := verdict.Notes.Get(results.NoteSecondLook) // Join must know when that was
		if isAlike && !hasGap && !isSecondLook && sameTroubles(last.Troubles, verdict.Troubles) {
			last.Last = start
			last.Until = until
			last.Count++
			return runs
		}
	}
	clean := Clean(results.Result{Finding: verdict.Finding, Troubles: verdict.Troubles})
	run := Run{From: start, Last: start, Until: until, Count: 1, Finding: clean.Finding, Nodes: nodes, Troubles: clean.Troubles}
	run.Criteria = criteria
	if run.Status.Up() {
		run.Phase = ""
		run.Message = ""
	}
	return append(runs, run)
}

// InOrder sorts runs in place, and cuts each where the next begins, so that Until is when it ceased to hold.
//
// The repeated periods are those that the clock went through twice, because it was set back.
// They have verdicts from both times, and a failure from either outranks what is up.
func InOrder(runs []Run, repeated ...results.Period) []Run {
	slices.SortStableFunc(runs, byFrom)
	if len(repeated) > 0 {
		runs = yieldToFailures(runs, repeated)
		slices.SortStableFunc(runs, byFrom)
	}
	for i := 1; i < len(runs); i++ {
		runs[i-1].Until = results.Earlier(runs[i-1].Until, runs[i].From)
	}
	return runs
}

func byFrom(a, b Run) int { return a.From.Compare(b.From) }

// yieldToFailures puts off each run that is up in repeated time until the failure before it has expired.
// It drops a run that has no verdict left after that.
func yieldToFailures(runs []Run, repeated []results.Period) []Run {
	var failingUntil time.Time
	for i, run := range runs {
		if run.Status == results.Fail {
			failingUntil = run.Until
		} else if run.Status.Up() && anyHolds(repeated, run.From) {
			runs[i].From = results.Later(run.From, failingUntil)
		}
	}
	return slices.DeleteFunc(runs, func(run Run) bool { return run.From.After(run.Last) })
}

func anyHolds(periods []results.Period, moment time.Time) bool {
	return slices.ContainsFunc(periods, func(period results.Period) bool { return period.Holds(moment) })
}

// During returns the runs that held or began in the period. The runs must be InOrder.
func During(runs []Run, period results.Period) []Run {
	first := firstNotBefore(runs, period.From)
	if first > 0 && runs[first-1].Until.After(period.From) {
		first--
	}
	end := firstNotBefore(runs, period.To)
	return runs[first:max(end, first)]
}

// firstNotBefore returns the index of the first run that begins at or after the moment, or else len(runs).
func firstNotBefore(runs []Run, moment time.Time) int {
	return sort.Search(len(runs), func(i int) bool { return !runs[i].From.Before(moment) })
}

// firstAfter returns the index of the first run that begins after the moment, or else len(runs).
func firstAfter(runs []Run, moment time.Time) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].From.After(moment) })
}

// lastOf returns the zero Run if there is none.
func lastOf(runs []Run) Run {
	if len(runs) == 0 {
		return Run{}
	}
	return runs[len(runs)-1]
}

// Without cuts the periods, which must be a Union, out of the runs that failed. Other runs stay whole.
// What remains of a run after a period begins at that period's end, and has its share of the verdicts.
func Without(runs []Run, periods []results.Period) []Run {
	if len(periods) == 0 {
		return runs
	}
	kept := make([]Run, 0, len(runs))
	for _, run := range runs {
		if run.Status != results.Fail {
			kept = append(kept, run)
			continue
		}
		rest := run.period()
		for _, period := range endingAfter(periods, run.From) {
			if !period.From.Before(rest.To) {
				break
			}
			kept = appendPart(kept, run, results.Period{From: rest.From, To: period.From})
			rest.From = period.To
		}
		kept = appendRest(kept, run, rest)
	}
	return kept
}

// endingAfter drops the periods of a Union that are over by the moment.
func endingAfter(periods []results.Period, moment time.Time) []results.Period {
	first := sort.Search(len(periods), func(i int) bool { return periods[i].To.After(moment) })
	return periods[first:]
}

// appendRest appends the last part of a run, or the run as it is if nothing was cut from it.
func appendRest(runs []Run, run Run, rest results.Period) []Run {
	if rest.From.Equal(run.From) {
		return append(runs, run)
	}
	return appendPart(runs, run, rest)
}

// appendPart appends a part of a run, unless it is empty. A run does not keep the times of its verdicts,
// so they are taken to be evenly spread. A part in which the last verdict merely holds on has a Count of 0.
func appendPart(runs []Run, run Run, part results.Period) []Run {
	if part.Length() == 0 {
		return runs
	}
	count := 0
	if run.Count > 0 && !part.From.After(run.Last) {
		observed := results.Period{From: run.From, To: run.Last}
		count = shareOfVerdicts(run, part.Within(observed).Length())
	}
	run.From = part.From
	run.Last = results.Earlier(run.Last, part.To)
	run.Until = part.To
	run.Count = count
	return append(runs, run)
}

// shareOfVerdicts estimates how many of a run's verdicts fall in so much of the time from its first to its last.
func shareOfVerdicts(run Run, part time.Duration) int {
	whole := max(run.Last.Sub(run.From), 1)
	return 1 + int(float64(run.Count-1)*float64(part)/float64(whole))
}

// CountIn estimates how many of its verdicts fall in the period.
func (r Run) CountIn(period results.Period) int {
	if r.Last.Before(period.From) || !r.From.Before(period.To) {
		return 0
	}
	return min(r.Count, shareOfVerdicts(r, results.Period{From: r.From, To: r.Last}.Within(period).Length()))
}
