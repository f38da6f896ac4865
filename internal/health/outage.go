package health

import (
	"cmp"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// longestBlindness is the longest gap between two failures that still leaves them in one outage.
const longestBlindness = 24 * time.Hour

// Outage is failures in a row, with no verdict between them that was up. It began between LastGood and
// FirstBad, and ended between LastBad and FirstGood. LastGood and FirstGood are zero if they were not seen.
type Outage struct {
	LastGood  time.Time `json:"last_good,omitzero"`
	FirstBad  time.Time `json:"first_bad"`
	LastBad   time.Time `json:"last_bad,omitzero"`
	FirstGood time.Time `json:"first_good,omitzero"`
	// Finding is that of the first failure.
	results.Finding `json:"-"`
	// Failures counts its verdicts, and Held is how long they held in all. Until is when the last one ceased to hold.
	Failures int           `json:"-"`
	Held     time.Duration `json:"-"`
	Until    time.Time     `json:"-"`

	// spans are the times in which its failures held, which leaves out the unknown time between them.
	spans []results.Period
	// targets are those that its failures name, sorted.
	targets []string
}

// Outages finds the outages in runs, which must be InOrder.
func Outages(runs []Run) (outages []Outage) {
	var lastGood time.Time
	isOngoing := false
	for _, run := range runs {
		if run.Status.Up() {
			if isOngoing {
				outages[len(outages)-1].FirstGood = run.From
			}
			lastGood = run.Last
			isOngoing = false
		}
		if run.Status != results.Fail {
			continue
		}
		if !isOngoing || run.From.Sub(outages[len(outages)-1].Until) > longestBlindness {
			outages = append(outages, Outage{LastGood: lastGood, FirstBad: run.From, Finding: run.Finding})
			isOngoing = true
		}
		outages[len(outages)-1].add(run)
	}
	return outages
}

// add extends the outage by a run that failed.
func (o *Outage) add(run Run) {
	o.LastBad = results.Later(run.Last, run.From) // a run that Without has cut may begin after its last verdict
	o.Until = run.Until
	o.Failures += run.Count
	o.Held += run.Until.Sub(run.From)

	last := len(o.spans) - 1
	if last >= 0 && !run.From.After(o.spans[last].To) {
		o.spans[last].To = run.Until
	} else {
		o.spans = append(o.spans, run.period())
	}

	// A target that failed in an earlier round belongs to the outage only if it has the same cause.
	cause := wholeOf(run.Troubles).Cause
	for _, trouble := range run.Troubles {
		belongs := isSighted(trouble) || (trouble.Sighting == results.Held && trouble.Cause == cause)
		if belongs && trouble.Status == results.Fail && len(trouble.Targets) > 0 {
			o.targets = sortedSet(append(o.targets, trouble.Targets...))
		}
	}
}

// end is when its last failure ceased to hold, and at least a millisecond after it began.
func (o Outage) end() time.Time { return results.Later(o.Until, o.FirstBad.Add(time.Millisecond)) }

// recoveredOrExpired is when it was first seen up again, or else when its last failure ceased to hold.
func (o Outage) recoveredOrExpired() time.Time { return cmp.Or(o.FirstGood, o.Until) }

// heldSoFar is Held, without the future time for which a failure of just now is still valid.
func (o Outage) heldSoFar(now time.Time) time.Duration {
	lastFailure := results.Period{From: o.LastBad, To: o.Until}
	if o.FirstGood.IsZero() && lastFailure.Holds(now) {
		return o.Held - o.Until.Sub(now)
	}
	return o.Held
}

// since returns the outage without what came before the moment. It then begins where a failure next held.
func (o Outage) since(moment time.Time) Outage {
	var spans []results.Period
	for _, span := range o.spans {
		if span.To.After(moment) {
			span.From = results.Later(span.From, moment)
			spans = append(spans, span)
		}
	}
	o.spans = spans
	o.FirstBad = results.Later(o.FirstBad, moment)
	if len(spans) > 0 {
		o.FirstBad = spans[0].From
	}
	return o
}

// shadow is the time in which the failures of a check that needs this one are put down to the outage.
// The fault began before it was first seen, so the shadow begins up to two intervals sooner, but not before LastGood.
func (o Outage) shadow(rule config.CheckRule) results.Period {
	earliest := o.FirstBad.Add(-2 * rule.Interval.Duration())
	return results.Period{From: results.Later(o.LastGood, earliest), To: o.end()}
}
