package alert

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// addDown opens an alert for an outage. If one is open for the same fault, the incident's check joins that instead.
func (s *receiverState) addDown(view status.View, incident health.Incident) (changed bool) {
	at := s.alertFor(view, incident)
	if at < 0 {
		s.open(openAlert{
			message:      incidentMessage(view, incident),
			ActiveChecks: []string{incident.Check},
			Cause:        incident.Cause,
		})
		return true
	}
	open := &s.Open[at]
	if slices.Contains(open.ActiveChecks, incident.Check) {
		return false
	}
	open.addActiveCheck(incident.Check)
	return true
}

// isSameOutage reports whether the alert already tells of the fault behind the incident.
func (a *openAlert) isSameOutage(view status.View, incident health.Incident) bool {
	if a.Kind != incidentAlert || a.Severity == health.Degraded {
		return false
	}
	if a.IsStorm {
		return slices.Contains(a.ActiveChecks, incident.Check)
	}
	var unknownCause results.Cause
	bothHaveCauses := a.Cause != unknownCause && incident.Cause != unknownCause
	if bothHaveCauses && a.Cause != incident.Cause {
		return false
	}
	wasUpBetween := a.wasUpBefore(view, incident)
	if slices.Contains(a.ActiveChecks, incident.Check) {
		return a.Reason == incident.Reason || !wasUpBetween
	}
	if a.Cause != incident.Cause {
		return false
	}
	wasNamedAndStayedDown := slices.Contains(a.Checks, incident.Check) && !wasUpBetween
	wasUnderWayAtOpening := a.Cause != unknownCause && incident.Period().Holds(a.Since)
	return incident.Touches(a.Check) || wasNamedAndStayedDown || wasUnderWayAtOpening
}

// wasUpBefore reports whether the incident's check was seen to be up between the start of the alert and that of the incident.
func (a *openAlert) wasUpBefore(view status.View, incident health.Incident) bool {
	between := results.Period{From: a.Since, To: incident.FirstBad}
	for _, run := range health.During(view.History.Record.Runs[incident.Check], between) {
		if run.Status.Up() && run.Last.After(a.Since.Add(time.Second)) {
			return true
		}
	}
	return false
}

// isUpAgain reports whether the check has recovered from the alert's outage, and has settled.
func (a *openAlert) isUpAgain(view status.View, check string) bool {
	hasSettled := !view.Alarms[check].UpSince.IsZero()
	return a.hasNewVerdict(view, check) && hasSettled && (a.IsStorm || !a.causeStillFails(view))
}

// causeStillFails looks at the alert's checks that run out of turn when another check sees their fault end.
// They have run again by now, and may have found that only a part of the fault is over.
func (a *openAlert) causeStillFails(view status.View) bool {
	for _, check := range view.Plan.Checks {
		if !check.RunsOutOfTurn || !slices.Contains(a.Checks, check.Name) {
			continue
		}
		state := view.State(check.Name)
		if state.Verdict.Status == results.Fail && state.Cause() == a.Cause {
			return true
		}
	}
	return false
}

// endDown returns the last message of an outage that no check keeps open.
func (a *openAlert) endDown(view status.View) message {
	return a.downRecovery(view, a.recoveryTime(view, a.outageEnd(view)), a.isRecorded(view))
}

// isRecorded is false if the failures that opened the alert were lost in a restart.
func (a *openAlert) isRecorded(view status.View) bool {
	runs := health.During(view.History.Record.Runs[a.Check], results.Period{From: a.Since, To: view.Now})
	return slices.ContainsFunc(runs, func(run health.Run) bool { return run.Status == results.Fail })
}

// outageEnd prefers the end of the alert's own incident to the alarm's UpSince, because the check may have had another incident since.
func (a *openAlert) outageEnd(view status.View) time.Time {
	for _, incident := range slices.Backward(view.History.Incidents) {
		isOwn := incident.Check == a.Check && incident.Severity == health.Down && incident.Reason == a.Reason
		if isOwn && incident.FirstGood.After(a.Since) {
			return incident.FirstGood
		}
	}
	return view.Alarms[a.Check].UpSince
}
