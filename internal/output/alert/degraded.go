package alert

import (
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/status"
	"hpcanary/results"
)

func (a *alive) has(member health.Member) bool { return slices.ContainsFunc(a.Members, member.Is) }

// addDegraded opens an alert, or adds to the one that has some of the incident's members.
func (a *account) addDegraded(view status.View, ringing health.Incident) (changed bool) {
	members := slices.DeleteFunc(slices.Clone(ringing.Members), func(member health.Member) bool { return member.Standing == health.Closed })
	at := slices.IndexFunc(a.Told, func(told alive) bool {
		return told.Severity == health.Degraded && (told.ID == ringing.ID || slices.ContainsFunc(members, told.has))
	})
	untold := slices.DeleteFunc(members, func(member health.Member) bool {
		return slices.ContainsFunc(a.Told, func(told alive) bool { return told.has(member) })
	})
	if at < 0 {
		a.open(alive{message: ofIncident(view, ringing), Subjects: checksOf(untold), Cause: ringing.Cause, Members: untold})
		return true
	}
	told := &a.Told[at]
	told.Members = append(slices.Clip(told.Members), untold...)
	told.Subjects = checksOf(told.Members)
	return a.tellOfMore(view, told, ringing) || len(untold) > 0
}

// tellOfMore names the targets that have joined an alert: the first at once, and later ones together.
func (a *account) tellOfMore(view status.View, told *alive, ringing health.Incident) (hasTold bool) {
	isTold := hostlist.SetOf(told.Targets)
	more := slices.DeleteFunc(slices.Clone(ringing.Targets), func(target string) bool {
		return isTold[target] || !slices.ContainsFunc(told.Members, func(member health.Member) bool { return member.Target == target })
	})
	if len(more) == 0 || view.Now.Sub(told.Updated).Abs() < view.History.Rules.Of(ringing.Check).Settle.Duration() {
		return false
	}
	told.Targets = slices.Sorted(slices.Values(append(more, told.Targets...)))
	told.Updated = view.Now
	told.Letter = IncidentLetter(view, ringing, told.URL)
	update := told.message
	update.Event = updated
	update.Subject = "MORE " + update.Subject
	update.Targets = ringing.Remaining()
	a.Outbox = append(a.Outbox, update)
	return true
}

func checksOf(members []health.Member) (checks []string) {
	for _, member := range members {
		if !slices.Contains(checks, member.Check) {
			checks = append(checks, member.Check)
		}
	}
	return checks
}

// followMembers drops those that have been seen to recover and have settled, and those that have left service.
func (a *alive) followMembers(view status.View) {
	a.Members = slices.DeleteFunc(slices.Clone(a.Members), func(member health.Member) bool {
		alarm, isKnown := view.Alarms[member.Check]
		if !isKnown {
			return true
		}
		if alarm.UpSince.IsZero() || !a.hasNewVerdict(view, member.Check) || member.StandsIn(view.State(member.Check)) {
			return false
		}
		latest := latestOf(view, member)
		switch {
		case latest.Standing != health.Closed && latest.Standing != "":
			return false
		case latest.HasLeft:
			a.Left = append(slices.Clip(a.Left), member.Target)
		case latest.Ended.After(a.Since):
			a.Mended = results.Later(a.Mended, latest.Ended)
		default: // an outage, or a window, has taken its incident's place
			a.Mended = results.Later(a.Mended, view.State(member.Check).Verdict.Start)
		}
		return true
	})
	a.Subjects = checksOf(a.Members)
}

// latestOf gives the member as it stands in the last incident that has it. It is zero if none does.
func latestOf(view status.View, member health.Member) health.Member {
	var latest health.Member
	for _, incident := range view.History.Incidents {
		for _, other := range incident.Members {
			if other.Is(member) && (other.Standing != health.Closed || latest.Standing == "" || latest.Standing == health.Closed) {
				latest = other
			}
		}
	}
	return latest
}
