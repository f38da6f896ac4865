package report

import (
	"cmp"
	"fmt"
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

// Onsets lists when outages began. Those that follow closely on one another count as one.
func Onsets(outages []health.Outage) (onsets []Onset) {
	for i, outage := range outages {
		if i == 0 || outage.FirstBad.Sub(outages[i-1].LastBad) >= independentAfter {
			onsets = append(onsets, Onset{At: outage.FirstBad, What: "failed (" + string(outage.Reason) + ")"})
		}
	}
	return onsets
}

// Neighbour is another check's troubles of one kind.
type Neighbour struct {
	Check  string
	Kind   ClueKind
	Onsets []Onset
	// Watched is the time in which an onset would have been seen.
	Watched time.Duration
	// Reach is how near an onset must be to a moment, to count as the same.
	Reach time.Duration
}

// coincidences finds the other checks that failed or slowed just when an incident began.
func (h *History) coincidences(incident health.Incident, around results.Period) (clues []Clue, err error) {
	const slack = 15 * time.Second
	var failing, slowing []Neighbour
	for _, check := range h.Checks {
		if check == incident.Check {
			continue
		}
		reach := max(h.Rules.Of(check).Interval, h.Rules.Of(incident.Check).Interval).Duration() + slack
		slowing = append(slowing, Neighbour{Check: check, Kind: CheckSlowed, Reach: reach})
		if onsets := h.failureOnsets(check, around); len(onsets) > 0 {
			up := Millis(h.tallyOf(check, h.accounts[check].Runs, around).Up())
			failing = append(failing, Neighbour{Check: check, Kind: CheckFailed, Onsets: onsets, Watched: up.Duration(), Reach: reach})
		}
	}
	for i := range slowing {
		err = cmp.Or(err, h.findSlowSpells(&slowing[i], incident.FirstBad, around))
	}

	own := h.failureOnsets(incident.Check, around)
	for _, ofOneKind := range [][]Neighbour{failing, slowing} {
		for _, neighbour := range ofOneKind {
			if clue, isFound := neighbour.Coincides(incident.FirstBad, own, len(ofOneKind)); isFound {
				clues = append(clues, clue)
			}
		}
	}
	return clues, err
}

// failureOnsets leaves out the failures in scheduled time.
func (h *History) failureOnsets(check string, period results.Period) []Onset {
	runs := health.During(h.accounts[check].Runs, period)
	runs = health.Without(runs, h.Scheduled(check))
	return Onsets(health.Outages(runs))
}

// findSlowSpells sets a neighbour's onsets from its raw results. To read those is slow,
// so it tries the hours around the moment first, and reads the whole period only if the check slowed then.
func (h *History) findSlowSpells(neighbour *Neighbour, moment time.Time, whole results.Period) (err error) {
	nearby := results.Period{From: moment.Add(-12 * time.Hour), To: moment.Add(time.Hour)}
	for _, period := range []results.Period{nearby, whole} {
		var times latencyHistory
		err = cmp.Or(err, h.Store.Scan(neighbour.Check, h.Vantage, period, times.add))
		neighbour.Onsets = times.slowSpells()
		neighbour.Watched = times.watched(h.Rules.Of(neighbour.Check).Interval.Duration())
		if _, isNear := neighbour.Near(moment); !isNear {
			break
		}
	}
	return err
}

// latencyHistory holds how long a check took in each round in which it was up, oldest first.
type latencyHistory struct {
	starts  []time.Time
	seconds []float64
}

// add takes any result, and keeps it if it is such a round's verdict.
func (l *latencyHistory) add(result results.Result) {
	if result.IsVerdict() && result.Status.Up() && !health.IsOngoing(result) {
		l.starts = append(l.starts, result.Start)
		l.seconds = append(l.seconds, result.Seconds)
	}
}

// watched is about how long the check was up.
func (l *latencyHistory) watched(interval time.Duration) (watched time.Duration) {
	for i := 1; i < len(l.starts); i++ {
		watched += min(l.starts[i].Sub(l.starts[i-1]), 2*interval)
	}
	return watched
}

// slowSpells finds where the check began to take three times as long as usual, twice in a row.
func (l *latencyHistory) slowSpells() (onsets []Onset) {
	const factor, leastExtraSeconds = 3, 0.02
	if len(l.seconds) == 0 {
		return nil
	}
	usual := results.Percentiles(l.seconds, 0.5)[0]
	var lastSlow time.Time
	for i := range len(l.seconds) - 1 {
		took := min(l.seconds[i], l.seconds[i+1])
		isSlow := took > factor*usual && took > usual+leastExtraSeconds
		if !isSlow {
			continue
		}
		if l.starts[i].Sub(lastSlow) >= independentAfter {
			what := fmt.Sprintf("slowed from %s to %s", units.Format(usual, units.Seconds), units.Format(took, units.Seconds))
			onsets = append(onsets, Onset{At: l.starts[i], What: what})
		}
		lastSlow = l.starts[i]
	}
	return onsets
}

// Near finds the neighbour's first onset that is within reach of the moment.
func (n Neighbour) Near(moment time.Time) (Onset, bool) {
	for _, onset := range n.Onsets {
		if onset.At.Sub(moment).Abs() <= n.Reach {
			return onset, true
		}
	}
	return Onset{}, false
}

// Coincides gives a clue if the neighbour had trouble at the moment when an incident began, and both checks have trouble
// too seldom for that to be chance. Own are the onsets of the incident's check, and tried is how many neighbours were looked at.
func (n Neighbour) Coincides(moment time.Time, own []Onset, tried int) (Clue, bool) {
	theirs, isNear := n.Near(moment)
	if !isNear {
		return Clue{}, false
	}
	hits := 0
	for _, onset := range own {
		if _, isHit := n.Near(onset.At); isHit {
			hits++
		}
	}
	// Any one moment has this chance to be near one of the neighbour's onsets.
	each := float64(len(n.Onsets)) * 2 * n.Reach.Seconds() / max(n.Watched.Seconds(), 1)
	chance := chanceOfHits(hits, len(own), each)
	if hits == 1 { // chanceOfHits has no bound for so few, but the sum of the chances is one
		chance = each * float64(len(own))
	}
	chance *= float64(tried)
	if chance > mostChance {
		return Clue{}, false
	}
	text := fmt.Sprintf("%s %s %s", n.Check, theirs.What, Lag(theirs.At.Sub(moment)))
	if hits > 1 {
		text += fmt.Sprintf(", as in %d of the %d times that this check failed", hits, len(own))
	}
	return Clue{Kind: n.Kind, Subject: n.Check, Text: text + ".", Chance: chance}, true
}

// Lag says in words how long after a moment something came, or how long before it.
func Lag(after time.Duration) string {
	switch {
	case after.Abs() < time.Minute:
		return "in the same minute"
	case after < 0:
		return units.FormatWholeSeconds(-after) + " before"
	}
	return units.FormatWholeSeconds(after) + " after"
}
