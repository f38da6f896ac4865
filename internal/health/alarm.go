package health

import (
	"slices"
	"time"

	"hpcanary/results"
)

// Alarm is whether a check should wake anybody now.
type Alarm struct {
	// Incident is the check's own, while it is open or recovering.
	Incident *Incident
	// Rings means that the incident is due to be announced.
	Rings bool
	// Muted means that a maintenance window covers the check.
	Muted bool
	// UpSince is when it last came up, once that has settled. It is zero otherwise.
	UpSince time.Time
	// BlindSince is when the prober last knew how it stood, or zero if it does. IsBlind means that this has lasted.
	BlindSince time.Time
	IsBlind    bool
}

// longestHold bounds how long an incident waits for a check that it needs to be looked at again.
const longestHold = 5 * time.Minute

// Alarm takes the record's incidents as of now. Watched is when the check was put on its schedule: silence before then is no blindness.
func (r Record) Alarm(check string, incidents []Incident, watched, now time.Time) Alarm {
	rule, runs := r.Rules.Of(check), upTo(r.Runs[check], now)
	alarm := Alarm{Muted: InMaintenance(r.Windows, check, now), BlindSince: blindSince(runs, watched, now)}
	alarm.IsBlind = !alarm.BlindSince.IsZero() && !alarm.Muted && now.Sub(alarm.BlindSince) >= rule.BlindAfter.Duration()
	if len(runs) == 0 && now.Sub(watched) < rule.Interval.Duration() { // its first round is not yet due
		alarm.IsBlind = false
	}
	for i, incident := range slices.Backward(incidents) {
		if incident.Check == check && (incident.Standing == Open || incident.Standing == Recovering) {
			alarm.Incident, alarm.Rings = &incidents[i], !alarm.Muted && !r.mayHaveCause(incident, now)
			return alarm
		}
	}
	if last, holds := holding(runs, now); holds && last.Status.Up() {
		if since, failed := upSince(runs); !failed || now.Sub(since) >= rule.Settle.Duration() {
			alarm.UpSince = since
		}
	}
	return alarm
}

// InMaintenance reports whether a window covers the check now.
func InMaintenance(windows []Window, check string, now time.Time) bool {
	return slices.ContainsFunc(windows, func(window Window) bool { return window.Covers(check) && window.Actual().Holds(now) })
}

func holding(runs []Run, now time.Time) (last Run, holds bool) {
	if len(runs) == 0 {
		return last, false
	}
	last = runs[len(runs)-1]
	return last, now.Before(last.Until) && last.From.Before(now.Add(time.Minute))
}

// upSince gives the first run that was up after the last failure.
func upSince(runs []Run) (since time.Time, failed bool) {
	for _, run := range slices.Backward(runs) {
		if run.Status == results.Fail {
			return since, true
		} else if run.Status.Up() {
			since = run.From
		}
	}
	return since, false
}

// blindSince goes back over verdicts that are unknown, so that a restart does not begin the count again. A blocked check is not blind: its cause is known.
func blindSince(runs []Run, watched, now time.Time) time.Time {
	isBlind := func(run Run) bool { return run.Status == results.Unknown && run.Reason != results.ReasonBlocked }
	last, holds := holding(runs, now)
	if holds && !isBlind(last) {
		return time.Time{}
	}
	since := now
	if !holds {
		since = Earlier(Later(last.Until, watched), now)
	}
	for _, run := range slices.Backward(runs) {
		if !isBlind(run) {
			break
		}
		since = Earlier(since, run.From)
	}
	return since
}

// mayHaveCause is true while a check that this one needs could still turn out to have failed first, and take the incident over.
func (r Record) mayHaveCause(incident Incident, now time.Time) bool {
	return slices.ContainsFunc(r.Rules.Needed(incident.Check), func(name string) bool {
		runs, rule := upTo(r.Runs[name], now), r.Rules.Of(name)
		last, holds := holding(runs, now)
		switch {
		case !holds || (last.Status == results.Unknown && !Blocks(last.Finding)):
			return false
		case Blocks(last.Finding): // it may have been failing for long, in a window of its own
			return !last.From.After(incident.FirstBad.Add(2 * rule.Interval.Duration()))
		}
		return last.Last.Before(incident.FirstBad) && now.Sub(incident.FirstBad) < longestHold
	})
}

// WentBlindWith reports whether a check's blindness is part of one that began at that moment, as far as its interval lets it show.
func (r Record) WentBlindWith(check string, since, other time.Time) bool {
	rule := r.Rules.Of(check)
	return since.Sub(other) <= 2*rule.Interval.Duration()+rule.BlindAfter.Duration()
}
