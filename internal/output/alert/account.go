package alert

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

// account is what one receiver has been told, and has yet to get. An alert is known by what it is
// about and not by its incident's id, which a window that is declared afterwards can change.
type account struct {
	Told   []alive   `json:"told"`
	Outbox []message `json:"outbox"`
	// SawAgain is when its last alert of blindness ended.
	SawAgain time.Time `json:"saw_again,omitzero"`
}

// alive is an alert that has not ended, as it was last told.
type alive struct {
	message
	// Subjects are the checks that keep it so.
	Subjects []string      `json:"subjects"`
	Cause    results.Cause `json:"cause,omitzero"`
	// Members keep a degraded one so. Left are the targets that have left service, and Mended is when the last of the others recovered.
	Members []health.Member `json:"members,omitempty"`
	Left    []string        `json:"left,omitempty"`
	Mended  time.Time       `json:"mended,omitzero"`
	Updated time.Time       `json:"updated,omitzero"`
}

// update reports whether it changed anything.
func (a *account) update(view status.View, receiver config.Receiver) (changed bool) {
	before := len(a.Outbox)
	var still []alive
	var ends []message
	for _, told := range a.Told {
		held := len(told.Subjects) + len(told.Members)
		if last, isOver := told.follow(view, kindOf(receiver)); isOver {
			ends = append(ends, last)
			if told.Kind == blind {
				a.SawAgain = view.Now
			}
		} else {
			still = append(still, told)
			changed = changed || len(told.Subjects)+len(told.Members) != held
		}
	}
	a.Told, a.Outbox = still, append(a.Outbox, ends...) // together, so that a crash repeats no end

	for _, check := range view.Plan.Checks {
		for _, ringing := range view.Alarms[check.Name].Ringing {
			switch {
			case !isRouted(*ringing, receiver, view):
			case ringing.Severity == health.Degraded:
				changed = a.addDegraded(view, *ringing) || changed
			default:
				changed = a.addDown(view, *ringing) || changed
			}
		}
	}
	return a.addBlind(view, receiver.Checks) || changed || len(a.Outbox) > before
}

func isRouted(incident health.Incident, to config.Receiver, view status.View) bool {
	if to.OnlyDown && incident.Severity != health.Down {
		return false
	}
	return slices.ContainsFunc(to.Checks, func(check string) bool { return incident.Touches(check) && !view.Alarms[check].Muted })
}

// addDown opens an alert, unless one that is alive is of the same fault.
func (a *account) addDown(view status.View, ringing health.Incident) (changed bool) {
	at := slices.IndexFunc(a.Told, func(told alive) bool { return told.isOfOutage(view, ringing) })
	if at < 0 {
		a.open(alive{message: ofIncident(view, ringing), Subjects: []string{ringing.Check}, Cause: ringing.Cause})
		return true
	}
	if told := &a.Told[at]; !slices.Contains(told.Subjects, ringing.Check) {
		told.Subjects = append(slices.Clone(told.Subjects), ringing.Check)
		changed = true
	}
	return changed
}

func (a *alive) isOfOutage(view status.View, ringing health.Incident) bool {
	hasOtherCause := a.Cause != ringing.Cause && a.Cause != results.Cause{} && ringing.Cause != results.Cause{}
	if a.Kind != incident || a.Severity == health.Degraded || hasOtherCause {
		return false
	}
	between := health.During(view.History.Record.Runs[ringing.Check], results.Period{From: a.Since, To: ringing.FirstBad})
	wasUpBetween := slices.ContainsFunc(
		between,
		func(run health.Run) bool { return run.Status.Up() && run.Last.After(a.Since.Add(time.Second)) },
	)
	if slices.Contains(a.Subjects, ringing.Check) {
		return a.Reason == ringing.Reason || !wasUpBetween
	}
	wasKnown := slices.Contains(a.Checks, ringing.Check) && !wasUpBetween
	wasUnderWay := a.Cause != results.Cause{} && ringing.Period().Holds(a.Since)
	return a.Cause == ringing.Cause && (ringing.Touches(a.Check) || wasKnown || wasUnderWay)
}

func (a *account) open(opening alive) {
	a.Told, a.Outbox = append(a.Told, opening), append(a.Outbox, opening.message)
}

// follow drops the subjects that are well again, and gives the last message of an alert that is over.
func (a *alive) follow(view status.View, to receiverKind) (last message, isOver bool) {
	isGone := func(check string) bool { _, known := view.Alarms[check]; return !known }
	known := slices.DeleteFunc(slices.Clone(a.Subjects), isGone)
	if a.Severity == health.Degraded {
		a.followMembers(view)
	} else {
		a.Subjects = slices.DeleteFunc(slices.Clone(known), func(check string) bool { return a.isOverFor(view, check) })
	}
	switch {
	case len(known) == 0:
		return a.withdrawal(view, "it has left the config"), true
	case len(a.Subjects) > 0 && to.withdrawsInMaintenance && a.isMuted(view):
		return a.withdrawal(view, "maintenance has begun"), true
	case len(a.Subjects) > 0:
		return last, false
	case a.Kind == blind:
		a.Checks = slices.DeleteFunc(slices.Concat(a.Checks, known), isGone)
		a.Checks = slices.Compact(slices.Sorted(slices.Values(a.Checks)))
		return a.recovery(view, view.Now, nil), true
	case a.Severity == health.Degraded && a.Mended.IsZero():
		return a.withdrawal(view, plaintext.Cut(hostlist.Fold(a.Left), 400)+" left service"), true
	}
	ended := a.Mended
	if a.Severity != health.Degraded {
		ended = a.upSince(view)
	}
	if ended.Before(a.Since) { // the clock has been set back
		ended = results.Later(view.Now, a.Since)
	}
	return a.recovery(view, ended, a.Left), true
}

// hasNewVerdict is false where a crash has lost the verdicts that raised the alert, and left an older one standing.
func (a *alive) hasNewVerdict(view status.View, check string) bool {
	start := view.State(check).Verdict.Start
	return start.After(a.Since) || time.Since(start) < time.Since(view.Started)
}

func (a *alive) isOverFor(view status.View, check string) bool {
	alarm := view.Alarms[check]
	if !a.hasNewVerdict(view, check) {
		return false
	}
	if a.Kind == blind {
		return alarm.Sees
	}
	// A check that shares the cause has looked again by now, and may find that only a part of the fault is over.
	stillFails := slices.ContainsFunc(view.Plan.Checks, func(other *probes.Check) bool {
		state := view.State(other.Name)
		return other.RunsOutOfTurn && state.Verdict.Status == results.Fail && state.Cause() == a.Cause &&
			slices.Contains(a.Checks, other.Name)
	})
	return !alarm.UpSince.IsZero() && !stillFails
}

// upSince is the end of its own incident, where the check has had another since.
func (a *alive) upSince(view status.View) time.Time {
	since := view.Alarms[a.Check].UpSince
	for _, own := range slices.Backward(view.History.Incidents) {
		if own.Check == a.Check && own.Severity == health.Down && own.Reason == a.Reason && own.FirstGood.After(a.Since) {
			return own.FirstGood
		}
	}
	return since
}

func (a *alive) isMuted(view status.View) bool {
	return !slices.ContainsFunc(a.Subjects, func(check string) bool { return !view.Alarms[check].Muted })
}

// addBlind makes one alert of all the checks that went blind together, however long each takes to show it.
func (a *account) addBlind(view status.View, checks []string) (changed bool) {
	var untold []string
	first := view.Now.Add(time.Second)
	isDue := false
	for _, check := range checks {
		alarm := view.Alarms[check]
		if alarm.BlindSince.IsZero() || slices.ContainsFunc(a.Told, func(told alive) bool { return told.Kind == blind && slices.Contains(told.Subjects, check) }) {
			continue
		}
		at := slices.IndexFunc(a.Told, func(told alive) bool {
			return told.Kind == blind && view.History.Record.WentBlindWith(check, alarm.BlindSince, told.Since)
		})
		verdict := view.State(check).Verdict
		isOurOwn := verdict.Reason == results.ReasonProber
		switch {
		case isOurOwn && (results.Period{From: verdict.Start, To: view.Now.Add(time.Second)}).Holds(a.SawAgain): // a slow probe's late word
		case at < 0 && alarm.IsBlind && alarm.BlindSince.Before(first):
			untold = append([]string{check}, untold...)
			first = alarm.BlindSince
			isDue = true
		case at < 0:
			untold = append(untold, check)
		case alarm.IsBlind || isOurOwn:
			a.Told[at].Subjects = append(slices.Clone(a.Told[at].Subjects), check)
			changed = true
		}
	}
	if isDue {
		a.open(alive{message: ofBlindness(view, untold, first), Subjects: untold})
	}
	return changed
}
