package alert

import (
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// addDegraded opens an alert for a degraded incident. If an open one has its id or some of its members, the rest join that instead.
func (s *receiverState) addDegraded(view status.View, incident health.Incident) (changed bool) {
	newMembers := without(unclosedMembers(incident), s.hasMember)
	at := s.alertFor(view, incident)
	if at < 0 {
		s.open(openAlert{
			message:      incidentMessage(view, incident),
			ActiveChecks: checksOf(newMembers),
			Cause:        incident.Cause,
			Members:      newMembers,
		})
		return true
	}
	open := &s.Open[at]
	if len(newMembers) > 0 {
		open.Members = append(slices.Clip(open.Members), newMembers...)
		open.ActiveChecks = checksOf(open.Members)
	}
	hasQueued := s.queueUpdate(view, open, incident)
	return hasQueued || len(newMembers) > 0
}

func unclosedMembers(incident health.Incident) []health.Member {
	return without(incident.Members, func(member health.Member) bool { return member.Standing == health.Closed })
}

// isSameDegradation reports whether the alert has the incident's id, or some of its members.
func (a *openAlert) isSameDegradation(incident health.Incident) bool {
	return a.Severity == health.Degraded && (a.ID == incident.ID || slices.ContainsFunc(unclosedMembers(incident), a.hasMember))
}

// hasMember reports whether any open alert has it.
func (s *receiverState) hasMember(member health.Member) bool {
	return slices.ContainsFunc(s.Open, func(open openAlert) bool { return open.hasMember(member) })
}

func (a *openAlert) hasMember(member health.Member) bool {
	return slices.ContainsFunc(a.Members, member.Is)
}

// queueUpdate tells of the targets that have joined an alert. The first update goes at once.
// Later ones wait for the check's settle time, so that each names several targets.
func (s *receiverState) queueUpdate(view status.View, open *openAlert, incident health.Incident) (hasQueued bool) {
	joined := open.joinedTargets(incident)
	if len(joined) == 0 {
		return false
	}
	settle := view.History.Rules.Of(incident.Check).Settle.Duration()
	if view.Now.Sub(open.UpdatedAt).Abs() < settle {
		return false
	}
	open.Targets = slices.Concat(joined, open.Targets)
	slices.Sort(open.Targets)
	open.UpdatedAt = view.Now
	update := open.message
	update.wording = incidentWording(view, incident, open.URL)
	if !open.IsStorm {
		open.wording = update.wording
	}
	update.Event = updated
	update.Subject = "MORE " + update.Subject
	update.Targets = incident.Remaining()
	s.Outbox = append(s.Outbox, update)
	return true
}

// joinedTargets returns the incident's targets that are members of the alert, and that its messages have not named yet.
func (a *openAlert) joinedTargets(incident health.Incident) (joined []string) {
	isNamed := hostlist.SetOf(a.Targets)
	for _, target := range incident.Targets {
		if isNamed[target] {
			continue
		}
		if slices.ContainsFunc(a.Members, func(member health.Member) bool { return member.Target == target }) {
			joined = append(joined, target)
		}
	}
	return joined
}

func checksOf(members []health.Member) (checks []string) {
	for _, member := range members {
		checks = append(checks, member.Check)
	}
	return withoutRepeats(checks)
}

// refreshMembers drops the members that have recovered and settled, that have left service, or whose check has left the config.
func (a *openAlert) refreshMembers(view status.View) {
	var kept []health.Member
	for _, member := range a.Members {
		alarm, isConfigured := view.Alarms[member.Check]
		if !isConfigured {
			continue
		}
		state := view.State(member.Check)
		checkIsUp := !alarm.UpSince.IsZero() && a.hasNewVerdict(view, member.Check)
		if !checkIsUp || member.StandsIn(state) {
			kept = append(kept, member)
			continue
		}
		latest := latestRecordOf(view, member)
		switch {
		case isUnclosed(latest):
			kept = append(kept, member)
		case latest.HasLeft:
			a.LeftService = append(slices.Clip(a.LeftService), member.Target)
		case latest.Ended.After(a.Since):
			a.RecoveredAt = results.Later(a.RecoveredAt, latest.Ended)
		default: // an outage or a maintenance window has taken the place of the member's incident
			a.RecoveredAt = results.Later(a.RecoveredAt, state.Verdict.Start)
		}
	}
	a.Members = kept
	a.ActiveChecks = checksOf(kept)
}

// latestRecordOf returns the member as the last incident that has it records it, and prefers an incident in which it is not closed.
// It returns the zero member if no incident has it.
func latestRecordOf(view status.View, member health.Member) health.Member {
	var latest health.Member
	for _, incident := range view.History.Incidents {
		for _, record := range incident.Members {
			if !record.Is(member) {
				continue
			}
			if record.Standing != health.Closed || !isUnclosed(latest) {
				latest = record
			}
		}
	}
	return latest
}

// isUnclosed is false for the zero member.
func isUnclosed(member health.Member) bool {
	return member.Standing != "" && member.Standing != health.Closed
}

// endDegraded returns the last message of a degraded alert that has no members left. It is a recovery only if some member recovered.
func (a *openAlert) endDegraded(view status.View) message {
	if a.RecoveredAt.IsZero() {
		who := foldTargets(a.LeftService)
		if slices.ContainsFunc(a.LeftService, isOfSeveralNodes) {
			who = "a node of " + who
		}
		return a.withdrawal(view, who+" left service")
	}
	if a.IsStorm {
		return a.endStorm(view)
	}
	return a.degradedRecovery(view, a.recoveryTime(view, a.RecoveredAt), a.LeftService)
}

// isOfSeveralNodes is true of a pair or a set.
func isOfSeveralNodes(target string) bool { return len(health.NamedIn(target)) > 1 }
