package health

import (
	"slices"
	"time"

	"hpcanary/internal/hostlist"
	"hpcanary/internal/rules"
	"hpcanary/results"
)

// Alarm is whether a check should wake anybody now.
type Alarm struct {
	// Incidents are the check's own that have not closed, and Ringing those of them that are due to be announced.
	Incidents, Ringing []*Incident
	// IsDown and IsDegraded mean that an incident of that severity rings, or would have and no recovery has been seen since.
	IsDown, IsDegraded bool
	// Muted means that a maintenance window covers the check.
	Muted bool
	// UpSince is when it was first up after its last failure, once that has settled. It is zero otherwise.
	UpSince time.Time
	// Sees means that the prober knows how it stands. BlindSince is when it ceased to, unless no round has been due. IsBlind means that this has lasted.
	Sees       bool
	BlindSince time.Time
	IsBlind    bool
}

// longestHold bounds how long an incident waits for a check that it needs to be looked at again.
const longestHold = 5 * time.Minute

// Alarm takes a check's present verdict, and the record's incidents that have not closed. Due is when its first round in this process is.
func (r Record) Alarm(verdict results.Result, unclosed []Incident, due, now time.Time) Alarm {
	check := verdict.Check
	rule, runs := r.Rules.Of(check), upTo(r.Runs[check], now)
	alarm := Alarm{Muted: inMaintenance(r.Windows, check, now), Sees: !isBlind(verdict.Finding, verdict.Troubles)}
	if !alarm.Sees && !alarm.Muted {
		alarm.BlindSince = r.blindSince(check, runs, due, now)
		hasTried := !verdict.Start.Before(due) || now.Sub(due) >= rule.BlindAfter.Duration() // sight may have returned while no daemon ran
		alarm.IsBlind = hasTried && !alarm.BlindSince.IsZero() && hasLasted(alarm.BlindSince, verdict, rule, now)
	}
	isUnderWay := false
	for i, incident := range unclosed {
		if incident.Check != check {
			continue
		}
		alarm.Incidents = append(alarm.Incidents, &unclosed[i])
		isUnderWay = isUnderWay || (incident.Severity == Down && incident.Standing != Unseen)
		if alarm.Muted || inMaintenance(r.Windows, check, incident.FirstGood) || r.awaitsOthers(incident, now) {
			continue
		}
		alarm.IsDown = alarm.IsDown || incident.Severity == Down
		alarm.IsDegraded = alarm.IsDegraded || incident.Severity == Degraded
		if incident.Standing != Unseen {
			alarm.Ringing = append(alarm.Ringing, &unclosed[i])
		}
	}
	since, hasFailed := upSince(runs)
	if !isUnderWay && verdict.Status.Up() && (!hasFailed || now.Sub(since) >= rule.Settle.Duration()) {
		alarm.UpSince = since
	}
	return alarm
}

// hasLasted is quick for a fault of the prober's own, once that has been seen more than for a moment.
func hasLasted(since time.Time, verdict results.Result, rule rules.Check, now time.Time) bool {
	isOurOwn := verdict.Reason == results.ReasonProber && verdict.Start.Sub(since) >= rule.OwnFaultAfter.Duration()
	return isOurOwn || now.Sub(since) >= rule.BlindAfter.Duration()
}

// inMaintenance reports whether a window covers the check now.
func inMaintenance(windows []Window, check string, now time.Time) bool {
	return slices.ContainsFunc(windows, func(window Window) bool { return window.Covers(check) && window.Actual().Holds(now) })
}

// lastOf is zero if there is none.
func lastOf(runs []Run) (last Run) {
	if len(runs) > 0 {
		last = runs[len(runs)-1]
	}
	return last
}

// upSince gives the first run that is up after the last failure, or zero if none is.
func upSince(runs []Run) (since time.Time, hasFailed bool) {
	for _, run := range slices.Backward(runs) {
		if run.Status == results.Fail {
			return since, true
		}
		if run.Status.Up() {
			since = run.From
		}
	}
	return since, false
}

// isBlind is false where the cause is known: for a check that is blocked, or that waits to see a failure again.
func isBlind(finding results.Finding, troubles []results.Trouble) bool {
	awaitsRetest := finding.Reason == results.ReasonWaiting && slices.ContainsFunc(troubles, results.Trouble.IsFault)
	return finding.Status == results.Unknown && finding.Reason != results.ReasonBlocked && !awaitsRetest
}

// blindSince goes back over verdicts that are unknown, so that a restart does not begin the count again, but not into maintenance.
func (r Record) blindSince(check string, runs []Run, due, now time.Time) time.Time {
	since := Later(lastOf(runs).Until, due)
	for _, run := range slices.Backward(runs) {
		if !isBlind(run.Finding, run.Troubles) {
			break
		}
		since = run.From
	}
	for _, window := range r.Windows {
		if actual := window.Actual(); window.Covers(check) && actual.Length() > 0 && !actual.To.After(now) {
			since = Later(since, actual.To)
		}
	}
	if since.After(now) {
		return time.Time{}
	}
	return since
}

// awaitsOthers holds an alert back, for a while, until the looks that could explain or widen its incident are in.
func (r Record) awaitsOthers(incident Incident, now time.Time) bool {
	if r.mayHaveCause(incident, now) {
		return true
	}
	const shortestHold, longestOutageHold = 20 * time.Second, 90 * time.Second
	own, age := r.Rules.Of(incident.Check), now.Sub(incident.FirstBad)
	isUrgent := IsSingle(incident.Cause.Part) && age >= longestOutageHold
	if incident.Standing != Open || age >= gathering || isUrgent {
		return false
	}
	isYoung := age < max(2*own.Interval.Duration(), shortestHold)
	mayWiden := incident.Severity == Degraded && incident.Status == results.Fail && !IsSingle(incident.Cause.Part)
	if isYoung && mayWiden && own.Samples && isStillSpreading(upTo(r.Runs[incident.Check], now)) {
		return true
	}
	return slices.ContainsFunc(r.Rules.Checks, func(other rules.Check) bool {
		isCloser := other.Tests == incident.Cause && own.Tests != incident.Cause
		if other.Name == own.Name || !slices.Contains(other.LooksAt, incident.Cause) || (!isCloser && !mayWiden) {
			return false
		}
		last := lastOf(upTo(r.Runs[other.Name], now))
		if isCloser && wholeOf(last.Troubles).Cause == incident.Cause { // it takes over once it has failed often enough
			return IsSingle(incident.Cause.Part) || other.After > last.Count
		}
		return isYoung && last.Status != results.Fail && last.Last.Before(incident.FirstBad)
	})
}

// isStillSpreading reports whether the last job failed on a new node, so that the next must show whether others work.
func isStillSpreading(runs []Run) bool {
	known := hostlist.SetOf(targetsOf(lastOf(runs[:max(len(runs)-1, 0)]).Troubles))
	return slices.ContainsFunc(lastOf(runs).Troubles, func(trouble results.Trouble) bool {
		isNew := slices.ContainsFunc(trouble.Targets, func(target string) bool { return !known[target] })
		return trouble.Status == results.Fail && isSighted(trouble) && isNew
	})
}

// mayHaveCause is true while a check that this one needs could still turn out to have failed first, and take the incident over.
func (r Record) mayHaveCause(incident Incident, now time.Time) bool {
	return slices.ContainsFunc(r.Rules.Needed(incident.Check), func(name string) bool {
		last, rule := lastOf(upTo(r.Runs[name], now)), r.Rules.Of(name)
		switch {
		case !holdsAt(now, last.From, last.Until) || (last.Status == results.Unknown && !Blocks(last.Finding)):
			return false
		case Blocks(last.Finding): // it may have been failing for long, in a window of its own
			return !last.From.After(incident.FirstBad.Add(2 * rule.Interval.Duration()))
		}
		return incident.Standing == Open && last.Last.Before(incident.FirstBad) && now.Sub(incident.FirstBad) < longestHold
	})
}

// WentBlindWith reports whether a check's blindness is part of one that began at that moment, as far as its interval lets it show.
func (r Record) WentBlindWith(check string, since, other time.Time) bool {
	rule := r.Rules.Of(check)
	return since.Sub(other) <= 2*rule.Interval.Duration()+rule.BlindAfter.Duration()
}
