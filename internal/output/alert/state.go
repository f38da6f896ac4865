package alert

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// receiverState is what one receiver has been told, and what it has yet to get. It is stored as JSON.
//
// An incident is matched to an open alert by what it is about. Its id would not do, because
// a maintenance window that is declared afterwards can change the id.
type receiverState struct {
	Open   []openAlert `json:"told"`
	Outbox []message   `json:"outbox"`
	// BlindEndedAt is when its last blind alert ended.
	BlindEndedAt time.Time `json:"saw_again,omitzero"`
	// OpenedAt is when its latest alerts about incidents opened, and StormAt when the last that was about a storm did.
	OpenedAt []time.Time `json:"opened,omitempty"`
	StormAt  time.Time   `json:"storm,omitzero"`
	// Ended are the last messages of the alerts that this prober or a peer has ended lately. A prober that is alone keeps none.
	Ended []message `json:"ended,omitempty"`
}

// openAlert is an alert that has not ended. Its message is the one that opened it, with any targets that have joined since.
type openAlert struct {
	message
	// ActiveChecks are the checks that keep it open. It ends when none is left.
	ActiveChecks []string      `json:"subjects"`
	Cause        results.Cause `json:"cause,omitzero"`

	// IsOverHere means that only a peer keeps it open, which may see what this prober does not.
	IsOverHere bool `json:"over_here,omitempty"`

	// IsStorm means that it is about many incidents, which need have nothing in common.
	IsStorm bool `json:"storm,omitempty"`
	// RecoveredAt is when the last of its checks or targets recovered, for a storm, a path or a degraded alert.
	RecoveredAt time.Time `json:"mended,omitzero"`

	// The rest is only for a degraded alert. Members are the targets that keep it open, each with its check.
	Members []health.Member `json:"members,omitempty"`
	// LeftService are the targets that left service before they were seen to recover.
	LeftService []string `json:"left,omitempty"`
	// UpdatedAt is when the receiver was last told of more targets.
	UpdatedAt time.Time `json:"updated,omitzero"`
}

// upgradeFromRelease1 fills in the fields that release 1 did not store.
func (s *receiverState) upgradeFromRelease1() {
	fillIn := func(stored *message) {
		if stored.Kind == incidentAlert {
			stored.Severity = cmp.Or(stored.Severity, health.Down)
		}
		if stored.Targets == nil {
			stored.Targets = []string{}
		}
	}
	for i := range s.Open {
		fillIn(&s.Open[i].message)
	}
	for i := range s.Outbox {
		fillIn(&s.Outbox[i])
	}
}

// update ends the alerts that are over and opens those that are due. It reports whether the state has changed.
func (s *receiverState) update(view status.View, to config.Receiver) (changed bool) {
	held, hasTaken := s.takeFromPeers(view, to)
	waitingBefore := len(s.Outbox)
	endsChanged := s.endAlerts(view, kindOf(to), held)
	hasQueued := len(s.Outbox) > waitingBefore
	hasDropped := s.dropNeedless(view)
	waitingBefore = len(s.Outbox)
	incidentsChanged := s.addIncidents(view, to)
	s.addProber(view)
	blindChanged := s.addBlind(view, to.Checks)
	pathsChanged := s.addVantages(view, to.Checks)
	hasQueued = hasQueued || len(s.Outbox) > waitingBefore
	return hasTaken || endsChanged || hasDropped || incidentsChanged || blindChanged || pathsChanged || hasQueued
}

// endAlerts reports whether an alert that stays open has changed. It leaves open those whose ids a peer holds.
func (s *receiverState) endAlerts(view status.View, kind receiverKind, held map[string]bool) (changed bool) {
	var stillOpen []openAlert
	var ends []message
	for _, open := range s.Open {
		before := open
		end, isOver := open.refresh(view, kind)
		if isOver && held[open.ID] {
			open = before
		}
		if !isOver || held[open.ID] {
			open.IsOverHere = isOver
			stillOpen = append(stillOpen, open)
			changed = changed || open.size() != before.size() || open.IsOverHere != before.IsOverHere
			continue
		}
		end.Vantage = view.Plan.Config.Vantage // a peer may have opened it
		ends = append(ends, end)
		if open.Kind == blindAlert {
			s.BlindEndedAt = view.Now
		}
	}
	// The state changes only here, so that a panic in the loop cannot cause an end to be sent twice.
	s.Open = stillOpen
	s.Outbox = append(s.Outbox, ends...)
	return changed
}

func (s *receiverState) addIncidents(view status.View, to config.Receiver) (changed bool) {
	routed := hostlist.SetOf(to.Checks)
	var untold []health.Incident
	for _, check := range view.Plan.Checks {
		for _, incident := range view.Alarms[check.Name].Firing {
			switch {
			case !isRouted(view, *incident, to.OnlyDown, routed):
			case s.alertFor(view, *incident) < 0:
				untold = append(untold, *incident)
			case s.addIncident(view, *incident):
				changed = true
			}
		}
	}
	if len(untold) > 0 && !kindOf(to).groupsAlerts && s.isStorm(view.Now, len(untold)) {
		s.openStorm(view, untold)
		return changed
	}
	for _, incident := range untold {
		s.addIncident(view, incident)
		if !kindOf(to).groupsAlerts {
			s.OpenedAt = append(s.OpenedAt, view.Now)
		}
	}
	return changed || len(untold) > 0
}

func (s *receiverState) addIncident(view status.View, incident health.Incident) (changed bool) {
	if incident.Severity == health.Degraded {
		return s.addDegraded(view, incident)
	}
	return s.addDown(view, incident)
}

// alertFor returns the index of the open alert that tells of the incident's fault, or -1.
func (s *receiverState) alertFor(view status.View, incident health.Incident) int {
	return slices.IndexFunc(s.Open, func(open openAlert) bool { return open.isAbout(view, incident) })
}

func (a *openAlert) isAbout(view status.View, incident health.Incident) bool {
	if incident.Severity == health.Degraded {
		return a.isSameDegradation(incident)
	}
	return a.isSameOutage(view, incident)
}

// isRouted reports whether the receiver wants the incident's severity, and has a check outside maintenance that the incident touches.
func isRouted(view status.View, incident health.Incident, onlyDown bool, routed map[string]bool) bool {
	if onlyDown && incident.Severity != health.Down {
		return false
	}
	isWanted := func(check string) bool { return routed[check] && !view.Alarms[check].Muted }
	return isWanted(incident.Check) || slices.ContainsFunc(incident.Blocked, isWanted)
}

// open gives the alert an id that has not been ended, since a peer would take it for the same.
func (s *receiverState) open(alert openAlert) {
	for id, count := alert.ID, 2; s.endOf(alert.ID) != nil; count++ {
		alert.ID = fmt.Sprint(id, "-", count)
	}
	s.Open = append(s.Open, alert)
	s.Outbox = append(s.Outbox, alert.message)
}

// size counts the checks and members that keep the alert open.
func (a *openAlert) size() int { return len(a.ActiveChecks) + len(a.Members) }

// addActiveCheck makes a new slice, because the alert's message may share the old one.
func (a *openAlert) addActiveCheck(check string) {
	a.ActiveChecks = append(slices.Clone(a.ActiveChecks), check)
}

// refresh drops the checks and members that no longer keep the alert open. If the alert is over, it returns the last message.
func (a *openAlert) refresh(view status.View, kind receiverKind) (end message, isOver bool) {
	switch a.Kind {
	case proberAlert:
		return a.endProber(view), view.StoreWorks()
	case peerAlert:
		return a.refreshPeer(view)
	case pathAlert:
		return a.refreshPath(view)
	default:
	}
	configured := stillConfigured(view, a.ActiveChecks)
	switch {
	case a.Severity == health.Degraded:
		a.refreshMembers(view)
	case a.Kind == blindAlert:
		a.ActiveChecks = without(configured, func(check string) bool { return a.seesAgain(view, check) })
	default:
		a.ActiveChecks = without(configured, func(check string) bool { return a.isUpAgain(view, check) })
	}

	if len(configured) == 0 {
		return a.withdrawal(view, "it has left the config"), true
	}
	if len(a.ActiveChecks) > 0 {
		if kind.withdrawsInMaintenance && a.isMuted(view) {
			return a.withdrawal(view, "maintenance has begun"), true
		}
		return message{}, false
	}
	switch {
	case a.Severity == health.Degraded:
		return a.endDegraded(view), true
	case a.Kind == blindAlert:
		return a.endBlind(view, configured), true
	case a.IsStorm:
		for _, check := range configured {
			a.RecoveredAt = results.Later(a.RecoveredAt, view.Alarms[check].UpSince)
		}
		return a.endStorm(view), true
	default:
		return a.endDown(view), true
	}
}

// recoveryTime keeps an alert from ending before it began, which can happen when the clock has been set back.
func (a *openAlert) recoveryTime(view status.View, recordedAt time.Time) time.Time {
	if recordedAt.Before(a.Since) {
		return results.Later(view.Now, a.Since)
	}
	return recordedAt
}

// hasNewVerdict reports whether the check's verdict is newer than the alert, or comes from this process.
// It is false where a crash has lost the verdicts that opened the alert, and left an older one standing.
func (a *openAlert) hasNewVerdict(view status.View, check string) bool {
	start := view.State(check).Verdict.Start
	isFromThisProcess := time.Since(start) < time.Since(view.Started)
	return start.After(a.Since) || isFromThisProcess
}

// isMuted reports whether maintenance covers every check that keeps the alert open.
func (a *openAlert) isMuted(view status.View) bool {
	for _, check := range a.ActiveChecks {
		if !view.Alarms[check].Muted {
			return false
		}
	}
	return a.Kind == incidentAlert || a.Kind == blindAlert
}

// stillConfigured leaves out the checks that have left the config.
func stillConfigured(view status.View, checks []string) []string {
	return without(checks, func(check string) bool {
		_, isConfigured := view.Alarms[check]
		return !isConfigured
	})
}

// without returns a copy of the list that lacks some items. Lists are never changed in place here,
// because a message that is being sent, or the view, may share them.
func without[T any](list []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), drop)
}
