package health

import (
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// flappingOutages is how many outages within a check's flap window make it flapping.
const flappingOutages = 3

// series is outages that may belong in the same incidents: those of one check with one cause, or those of one target.
type series struct {
	check    string
	rule     config.CheckRule
	severity Severity
	cause    results.Cause
	// outages are oldest first.
	outages []Outage
	// opensIncident reports whether an outage is enough for an incident by itself.
	opensIncident func(Outage) bool
	// areAlike reports whether two outages may be one fault that comes and goes.
	areAlike func(earlier, later Outage) bool
	// lastRecovery is the end of the last outage that was seen to end, even if that one is not among the outages.
	lastRecovery time.Time
}

func alwaysAlike(Outage, Outage) bool { return true }

// incidents groups the outages into incidents. Each outage joins one that has yet to close, opens one, or is too slight to matter.
// That is decided from the outages before it alone, so that what has been announced stays true.
func (s series) incidents(now time.Time) (incidents []Incident) {
	for i, outage := range s.outages {
		isFlapping := s.isFlapping(i)
		if relapsed := s.relapsedBy(outage, incidents); relapsed != nil {
			relapsed.addOutage(outage, isFlapping)
		} else if isFlapping || s.opensIncident(outage) {
			incidents = append(incidents, s.newIncident(outage, isFlapping))
		}
	}
	for i := range incidents {
		incident := &incidents[i]
		incident.Standing = incident.standingAt(now, s.rule)
		isSuperseded := i < len(incidents)-1 || s.lastRecovery.After(incident.LastBad)
		if incident.Standing == Unseen && isSuperseded {
			incident.Standing = Closed // its end fell in a long blindness or window, and will never be seen
		}
	}
	return incidents
}

// newIncident makes empty lists and not nil ones, so that JSON has lists.
func (s series) newIncident(outage Outage, isFlapping bool) Incident {
	return Incident{
		Check:    s.check,
		Severity: s.severity,
		Cause:    s.cause,
		Targets:  append([]string{}, outage.targets...),
		Outage:   outage,
		Finding:  outage.Finding,
		Outages:  1,
		Flapping: isFlapping,
		Blocked:  []string{},
		outages:  []Outage{outage},
	}
}

// isFlapping reports whether the outage at that index is at least the third of its kind within the flap window.
func (s series) isFlapping(at int) bool {
	outage := s.outages[at]
	count := 1
	for _, earlier := range slices.Backward(s.outages[:at]) {
		if outage.FirstBad.Sub(earlier.FirstBad) > s.rule.FlapWindow.Duration() {
			return false
		}
		if s.areAlike(earlier, outage) {
			count++
		}
		if count == flappingOutages {
			return true
		}
	}
	return false
}

// relapsedBy returns the latest incident like the outage, if it was still recovering when the outage began. Otherwise it returns nil.
func (s series) relapsedBy(outage Outage, incidents []Incident) *Incident {
	const mostSearched = 16
	oldest := max(len(incidents)-mostSearched, 0)
	for at := len(incidents) - 1; at >= oldest; at-- {
		incident := &incidents[at]
		if !s.areAlike(incident.outages[0], outage) {
			continue
		}
		if !incident.FirstGood.IsZero() && outage.FirstBad.Before(incident.closesAt(s.rule)) {
			return incident
		}
		return nil
	}
	return nil
}

func (i *Incident) addOutage(outage Outage, isFlapping bool) {
	i.LastBad = outage.LastBad
	i.FirstGood = outage.FirstGood
	i.Until = outage.Until
	i.Failures += outage.Failures
	i.Held += outage.Held
	i.Outages++
	i.Flapping = i.Flapping || isFlapping
	i.Targets = sortedSet(append(i.Targets, outage.targets...))
	i.outages = append(i.outages, outage)
}

// closesAt is when an incident that has a FirstGood closes, unless its check fails again before then.
func (i Incident) closesAt(rule config.CheckRule) time.Time {
	wait := rule.Settle
	if i.Flapping {
		wait = max(wait, rule.FlapWindow)
	}
	return i.FirstGood.Add(wait.Duration())
}

func (i Incident) standingAt(now time.Time, rule config.CheckRule) Standing {
	if i.FirstGood.IsZero() {
		if now.Before(i.Until) {
			return Open
		}
		return Unseen
	}
	settling := results.Period{From: i.FirstGood, To: i.closesAt(rule)}
	if settling.Holds(now) {
		return Recovering
	}
	return Closed
}
