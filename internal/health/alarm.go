package health

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Alarm says whether a check should wake anybody now.
type Alarm struct {
	// Incidents are the check's own that have not closed. Firing are those of them that are due to be announced.
	Incidents, Firing []*Incident
	// IsDown and IsDegraded mean that an incident of that severity is due to be announced.
	// They stay set while it is unseen, since no recovery has been seen either.
	IsDown, IsDegraded bool
	// Muted means that a maintenance window covers the check.
	Muted bool
	// UpSince is when the check was first up after its last failure. It is zero until that recovery has settled.
	UpSince time.Time
	// Sees means that the prober knows how the check stands.
	Sees bool
	// BlindSince is when the prober ceased to know. It is zero while it sees, in maintenance, and before any round has been due.
	BlindSince time.Time
	// IsBlind means that the blindness has lasted long enough to be announced.
	IsBlind bool
}

// Alarm judges a check from its present verdict, and from all of the record's incidents that have not closed.
// FirstDue is when the check's first round in this process was due, or will be.
func (r Record) Alarm(verdict results.Result, unclosed []Incident, firstDue, now time.Time) Alarm {
	check := verdict.Check
	rule := r.Rules.Of(check)
	alarm := Alarm{Muted: r.inMaintenance(check, now), Sees: !showsBlindness(verdict.Finding, verdict.Troubles)}
	if !alarm.Sees && !alarm.Muted {
		alarm.BlindSince = r.blindSince(check, firstDue, now)
		// The blindness may have ended while no daemon ran, so this process gets its own try first.
		hasTried := !verdict.Start.Before(firstDue) || now.Sub(firstDue) >= rule.BlindAfter.Duration()
		alarm.IsBlind = hasTried && !alarm.BlindSince.IsZero() && hasBlindnessLasted(alarm.BlindSince, verdict, rule, now)
	}

	isDownOrRecovering := false
	for i := range unclosed {
		incident := &unclosed[i]
		if incident.Check != check {
			continue
		}
		alarm.Incidents = append(alarm.Incidents, incident)
		if incident.Severity == Down && incident.Standing != Unseen {
			isDownOrRecovering = true
		}
		endedInMaintenance := r.inMaintenance(check, incident.FirstGood)
		if alarm.Muted || endedInMaintenance || r.awaitsOtherChecks(*incident, now) {
			continue
		}
		alarm.IsDown = alarm.IsDown || incident.Severity == Down
		alarm.IsDegraded = alarm.IsDegraded || incident.Severity == Degraded
		if incident.Standing != Unseen {
			alarm.Firing = append(alarm.Firing, incident)
		}
	}

	since, hasFailed := upSince(r.runsUpTo(check, now))
	hasSettled := !hasFailed || now.Sub(since) >= rule.Settle.Duration()
	if verdict.Status.Up() && hasSettled && !isDownOrRecovering {
		alarm.UpSince = since
	}
	return alarm
}

// upSince returns the start of the first run that is up after the last failure, or zero if there is none.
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

// showsBlindness reports whether a verdict is unknown for want of knowledge. It is not
// if the check is blocked, or if it waits to test a failure again, since the cause is then known.
func showsBlindness(finding results.Finding, troubles []results.Trouble) bool {
	awaitsRetest := finding.Reason == results.ReasonWaiting && slices.ContainsFunc(troubles, results.Trouble.IsFault)
	return finding.Status == results.Unknown && finding.Reason != results.ReasonBlocked && !awaitsRetest
}

// blindSince returns when a check's blindness began, or zero if that lies ahead. It goes back over the stored
// verdicts, so that a restart does not begin the count again. It stops at the end of the last maintenance.
func (r Record) blindSince(check string, firstDue, now time.Time) time.Time {
	runs := r.runsUpTo(check, now)
	since := results.Later(lastOf(runs).Until, firstDue)
	for _, run := range slices.Backward(runs) {
		if !showsBlindness(run.Finding, run.Troubles) {
			break
		}
		since = run.From
	}
	for _, window := range r.Windows {
		actual := window.Actual()
		isOver := actual.Length() > 0 && !actual.To.After(now)
		if isOver && window.Covers(check) {
			since = results.Later(since, actual.To)
		}
	}
	if since.After(now) {
		return time.Time{}
	}
	return since
}

// hasBlindnessLasted reports whether it is time to announce it. That comes sooner
// if the prober knows the fault to be its own, and has seen so for more than a moment.
func hasBlindnessLasted(since time.Time, verdict results.Result, rule config.CheckRule, now time.Time) bool {
	isOwnFault := verdict.Reason == results.ReasonProber && verdict.Start.Sub(since) >= rule.OwnFaultAfter.Duration()
	return isOwnFault || now.Sub(since) >= rule.BlindAfter.Duration()
}

// WentBlindWith reports whether a check that has been blind since one moment may share a blindness that began at another.
// It allows for the time that the check needs to notice.
func (r Record) WentBlindWith(check string, since, other time.Time) bool {
	rule := r.Rules.Of(check)
	return since.Sub(other) <= 2*rule.Interval.Duration()+rule.BlindAfter.Duration()
}

// awaitsOtherChecks reports whether to hold an incident's alert back, so that one fault does not page several times.
// It waits a short while for the results that could explain the incident, or show that it is wider than it seems.
func (r Record) awaitsOtherChecks(incident Incident, now time.Time) bool {
	// longestOutageWait holds for a dead name, login or controller, which must be told within two minutes.
	const shortestWait, longestOutageWait = 20 * time.Second, 90 * time.Second
	for _, needed := range r.Rules.Needed(incident.Check) {
		if r.mayHaveFailedFirst(needed, incident, now) {
			return true
		}
	}
	age := now.Sub(incident.FirstBad)
	isOverdue := age >= onsetSpread || (IsSingle(incident.Cause.Part) && age >= longestOutageWait)
	if incident.Standing != Open || isOverdue {
		return false
	}
	own := r.Rules.Of(incident.Check)
	isYoung := age < max(2*own.Interval.Duration(), shortestWait)
	mayWiden := incident.Severity == Degraded && incident.Status == results.Fail && !IsSingle(incident.Cause.Part)
	if isYoung && mayWiden && own.Samples && isStillSpreading(r.runsUpTo(incident.Check, now)) {
		return true
	}

	// The other checks that matter here are those which run at once when this cause is met.
	return slices.ContainsFunc(r.Rules.Checks, func(other config.CheckRule) bool {
		if other.Name == own.Name || !slices.Contains(other.LooksAt, incident.Cause) {
			return false
		}
		mayTakeOver := other.Tests == incident.Cause && own.Tests != incident.Cause
		last := lastOf(r.runsUpTo(other.Name, now))
		if mayTakeOver && wholeOf(last.Troubles).Cause == incident.Cause { // it will, once it has failed often enough
			return IsSingle(incident.Cause.Part) || last.Count < other.After
		}
		if mayWiden && last.Status == results.Fail && last.Cause() == incident.Cause { // its outage is about to be confirmed
			return last.Count < other.After
		}
		hasYetToLook := last.Status != results.Fail && last.Last.Before(incident.FirstBad)
		return (mayTakeOver || mayWiden) && isYoung && hasYetToLook
	})
}

// mayHaveFailedFirst reports whether a needed check could still turn out to be the cause of an incident, and take it over.
func (r Record) mayHaveFailedFirst(needed string, incident Incident, now time.Time) bool {
	const longestWait = 5 * time.Minute
	last := lastOf(r.runsUpTo(needed, now))
	switch {
	case !holdsAt(now, last.From, last.Until):
		return false
	case Blocks(last.Finding): // there is no bound on how early: it may have been failing for long, in a window of its own
		latestOnset := incident.FirstBad.Add(2 * r.Rules.Of(needed).Interval.Duration())
		return !last.From.After(latestOnset)
	case last.Status == results.Unknown:
		return false
	}
	hasYetToLook := last.Last.Before(incident.FirstBad)
	return incident.Standing == Open && hasYetToLook && now.Sub(incident.FirstBad) < longestWait
}

// isStillSpreading reports whether the last job failed on a new node, so that the next must show whether others work.
func isStillSpreading(runs []Run) bool {
	if lastOf(runs).Count != 1 {
		return false
	}
	previous := lastOf(runs[:len(runs)-1])
	isKnown := hostlist.SetOf(targetsOf(previous.Troubles))
	isNew := func(target string) bool { return !isKnown[target] }
	return slices.ContainsFunc(lastOf(runs).Troubles, func(trouble results.Trouble) bool {
		return isSightedFailure(trouble) && slices.ContainsFunc(trouble.Targets, isNew)
	})
}
