package health

import (
	"sort"
	"time"

	"hpcanary/results"
)

// longestBlindness is how long failures may go unseen and still be one outage.
const longestBlindness = 24 * time.Hour

// Outage is failures with no verdict between them that was up. It began between LastGood and
// FirstBad, and ended between LastBad and FirstGood. A good one that was never seen is zero.
type Outage struct {
	LastGood  time.Time `json:"last_good,omitzero"`
	FirstBad  time.Time `json:"first_bad"`
	LastBad   time.Time `json:"last_bad,omitzero"`
	FirstGood time.Time `json:"first_good,omitzero"`
	// Finding is the first failure's.
	results.Finding `json:"-"`
	// Failures counts its verdicts, and Held is how long they held. Until is when the last ceased to.
	Failures int           `json:"-"`
	Held     time.Duration `json:"-"`
	Until    time.Time     `json:"-"`

	// spans are the times in which its failures held, and targets those that they name.
	spans   []results.Period
	targets []string
}

// Outages takes runs that are InOrder.
func Outages(runs []Run) (outages []Outage) {
	var lastGood time.Time
	ongoing := false
	for _, run := range runs {
		last := len(outages) - 1
		switch {
		case run.Status.Up():
			if ongoing {
				outages[last].FirstGood = run.From
			}
			lastGood, ongoing = run.Last, false
		case run.Status != results.Fail:
		case ongoing && run.From.Sub(outages[last].Until) <= longestBlindness:
			outages[last].add(run)
		default:
			outages = append(outages, Outage{LastGood: lastGood, FirstBad: run.From, Finding: run.Finding})
			ongoing = true
			outages[last+1].add(run)
		}
	}
	return outages
}

func (o *Outage) add(run Run) {
	o.LastBad, o.Until, o.Failures, o.Held = results.Later(run.Last, run.From), run.Until, o.Failures+run.Count, o.Held+run.Until.Sub(run.From)
	last := len(o.spans) - 1
	if last >= 0 && !run.From.After(o.spans[last].To) {
		o.spans[last].To = run.Until
	} else {
		o.spans = append(o.spans, results.Period{From: run.From, To: run.Until})
	}
	cause := wholeOf(run.Troubles).Cause
	for _, trouble := range run.Troubles {
		isPartOfIt := isSighted(trouble) || (trouble.Sighting == results.Held && trouble.Cause == cause)
		if trouble.Status == results.Fail && isPartOfIt && len(trouble.Targets) > 0 {
			o.targets = sortedSet(append(o.targets, trouble.Targets...))
		}
	}
}

// Without drops the failures that were seen inside the periods, which must be a Union.
// What remains of a run that goes on past one begins at its end, with its share of the verdicts.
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
		rest := results.Period{From: run.From, To: run.Until}
		for _, period := range periods[sort.Search(len(periods), func(i int) bool { return periods[i].To.After(run.From) }):] {
			if !period.From.Before(rest.To) {
				break
			}
			kept = appendPart(kept, run, results.Period{From: rest.From, To: period.From})
			rest.From = period.To
		}
		if rest.From.Equal(run.From) {
			kept = append(kept, run)
		} else {
			kept = appendPart(kept, run, rest)
		}
	}
	return kept
}

func appendPart(runs []Run, run Run, part results.Period) []Run {
	if part.Length() == 0 {
		return runs
	}
	count := 0
	if seen := part.Within(results.Period{From: run.From, To: run.Last}); run.Count > 0 && !part.From.After(run.Last) {
		count = 1 + int(float64(run.Count-1)*float64(seen.Length())/float64(max(run.Last.Sub(run.From), 1)))
	}
	run.From, run.Last, run.Until, run.Count = part.From, results.Earlier(run.Last, part.To), part.To, count
	return append(runs, run)
}
