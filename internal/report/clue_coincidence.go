package report

import (
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Onset is when a check began to fail, or to be slow.
type Onset struct {
	At time.Time
	// What completes the sentence "the check ...".
	What string
}

// Neighbour is another check's troubles of one kind.
type Neighbour struct {
	Check  string
	Kind   ClueKind
	Onsets []Onset
	// Watched is the time in which an onset would have been seen, and Reach how near it must be to count as the same moment.
	Watched, Reach time.Duration
}

// Onsets takes outages that follow closely on one another as one.
func Onsets(outages []health.Outage) (onsets []Onset) {
	for i, outage := range outages {
		if i == 0 || outage.FirstBad.Sub(outages[i-1].LastBad) >= apart {
			onsets = append(onsets, Onset{outage.FirstBad, "failed (" + string(outage.Reason) + ")"})
		}
	}
	return onsets
}

// paceHistory is a check's verdicts that were up, oldest first.
type paceHistory struct {
	starts  []time.Time
	seconds []float64
}

// Add takes any result.
func (p *paceHistory) Add(result results.Result) {
	if result.IsVerdict() && result.Status.Up() && !health.IsOngoing(result) {
		p.starts, p.seconds = append(p.starts, result.Start), append(p.seconds, result.Seconds)
	}
}

// Watched is about how long it was up.
func (p *paceHistory) Watched(interval time.Duration) (watched time.Duration) {
	for i := 1; i < len(p.starts); i++ {
		watched += min(p.starts[i].Sub(p.starts[i-1]), 2*interval)
	}
	return watched
}

// Spells finds where it took three times as long as usual, twice in a row.
func (p *paceHistory) Spells() (onsets []Onset) {
	const factor, margin = 3, 0.02
	if len(p.seconds) == 0 {
		return nil
	}
	usual := results.Percentiles(p.seconds, 0.5)[0]
	var last time.Time
	for i, seconds := range p.seconds[1:] {
		if took := min(seconds, p.seconds[i]); took > factor*usual && took > usual+margin {
			if p.starts[i].Sub(last) >= apart {
				onsets = append(onsets, Onset{p.starts[i], fmt.Sprintf("slowed from %s to %s", units.Format(usual, units.Seconds), units.Format(took, units.Seconds))})
			}
			last = p.starts[i]
		}
	}
	return onsets
}

// Near finds the neighbour's onset at that moment.
func (n Neighbour) Near(moment time.Time) (Onset, bool) {
	at := slices.IndexFunc(n.Onsets, func(onset Onset) bool { return onset.At.Sub(moment).Abs() <= n.Reach })
	if at < 0 {
		return Onset{}, false
	}
	return n.Onsets[at], true
}

// Coincides weighs a neighbour's trouble at the moment of an incident, against how often either has any.
// Own are the incident's check's onsets, and tried is how many neighbours were looked at.
func (n Neighbour) Coincides(moment time.Time, own []Onset, tried int) (Clue, bool) {
	theirs, coincides := n.Near(moment)
	if !coincides {
		return Clue{}, false
	}
	hits := 0
	for _, onset := range own {
		_, near := n.Near(onset.At)
		hits += howMany(near)
	}
	each := float64(len(n.Onsets)) * 2 * n.Reach.Seconds() / max(n.Watched.Seconds(), 1)
	chance := atLeast(hits, len(own), each)
	if hits == 1 {
		chance = each * float64(len(own))
	}
	chance *= float64(tried)
	if chance > strong {
		return Clue{}, false
	}
	text := fmt.Sprintf("%s %s %s", n.Check, theirs.What, Lag(theirs.At.Sub(moment)))
	if hits > 1 {
		text += fmt.Sprintf(", as in %d of the %d times that this check failed", hits, len(own))
	}
	return Clue{n.Kind, n.Check, text + ".", chance}, true
}

// Lag words how long after a moment something came.
func Lag(after time.Duration) string {
	switch {
	case after.Abs() < time.Minute:
		return "in the same minute"
	case after < 0:
		return units.FormatWholeSeconds(-after) + " before"
	}
	return units.FormatWholeSeconds(after) + " after"
}
