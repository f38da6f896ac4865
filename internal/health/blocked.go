package health

import (
	"maps"
	"slices"
	"sort"
	"time"

	"hpcanary/results"
)

// Observed gives the runs without the failures that only hold on past the end of a window. A service that was
// not seen down after its maintenance has not overrun it, and the time until its next verdict is unknown.
func (r Record) Observed() map[string][]Run {
	if len(r.Windows) == 0 || r.Rules.AreFirstEdition() {
		return r.Runs
	}
	observed := maps.Clone(r.Runs)
	for check := range observed {
		for _, window := range Scheduled(r.Windows, check, r.Rules.Notice.Duration()) {
			observed[check] = cutAt(window.To, observed[check])
		}
	}
	return observed
}

// cutAt ends, at the moment, an outage that is not seen again after it.
func cutAt(end time.Time, runs []Run) []Run {
	first := sort.Search(len(runs), func(i int) bool { return runs[i].From.After(end) }) - 1
	if first < 0 || runs[first].Status != results.Fail || !runs[first].Until.After(end) {
		return runs
	}
	if len(runs[first].Troubles) == 0 { // it was imported, or its daemon did not look when the window ended
		return runs
	}
	next := first
	for ; next < len(runs) && runs[next].Status == results.Fail; next++ {
		if !lastSeenIn(runs[next]).Before(end) {
			return runs
		}
	}
	last := runs[first]
	last.Last = results.Earlier(last.Last, end)
	last.Until = end
	return slices.Concat(runs[:first], []Run{last}, runs[next:])
}

// OldestAnswer is how long a check may repeat the controller's last answer to any check, when the budget is spent.
const OldestAnswer = 2 * time.Minute

// lastSeenIn is a moment at or after which the run's failure was really met. It is zero if there is none for sure.
func lastSeenIn(run Run) time.Time {
	trouble := wholeOf(run.Troubles)
	switch {
	case trouble.Sighting != results.Repeated:
		return run.Last
	case trouble.Cause.Part == results.PartController:
		return run.Last.Add(-OldestAnswer)
	}
	return time.Time{}
}

// Charged gives the runs as figures count them: a check is down while it is blocked by one that is. Any other blocked time stays unknown.
func (r Record) Charged() map[string][]Run {
	if r.Rules.AreFirstEdition() {
		return r.Runs
	}
	charged := maps.Clone(r.Runs)
	outages := map[string][]results.Period{}
	for check, runs := range r.Runs {
		if !slices.ContainsFunc(runs, isBlocked) {
			continue
		}
		var down []results.Period
		for _, name := range r.Rules.Needed(check) {
			if _, isKnown := outages[name]; !isKnown {
				outages[name] = r.downtimeOf(name)
			}
			down = append(down, outages[name]...)
		}
		charged[check] = charge(runs, results.Union(down))
	}
	return charged
}

func isBlocked(run Run) bool {
	return run.Status == results.Unknown && run.Reason == results.ReasonBlocked
}

// downtimeOf leaves out the check's scheduled time.
func (r Record) downtimeOf(check string) (periods []results.Period) {
	for _, run := range Without(r.Runs[check], Scheduled(r.Windows, check, r.Rules.Notice.Duration())) {
		if run.Status == results.Fail {
			periods = append(periods, results.Period{From: run.From, To: run.Until})
		}
	}
	return periods
}

// charge takes the Union of the time in which the check could be blocked by an outage.
func charge(runs []Run, down []results.Period) []Run {
	charged := make([]Run, 0, len(runs))
	for _, run := range runs {
		if !isBlocked(run) {
			charged = append(charged, run)
			continue
		}
		failing := run
		failing.Status = results.Fail
		rest := results.Period{From: run.From, To: run.Until}
		first := sort.Search(len(down), func(i int) bool { return down[i].To.After(run.From) })
		for _, period := range down[first:] {
			part := period.Within(rest)
			if part.Length() == 0 {
				break
			}
			charged = appendPart(charged, run, results.Period{From: rest.From, To: part.From})
			charged = appendPart(charged, failing, part)
			rest.From = part.To
		}
		charged = appendPart(charged, run, rest)
	}
	return charged
}
