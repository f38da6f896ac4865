package alert

import (
	"slices"
	"time"

	"hpcanary/internal/outlet"
	"hpcanary/internal/watch"
)

// account is what one receiver has been told, and has yet to get. An alert is known by its check and
// not by its incident's id, which a window that is declared afterwards can change.
type account struct {
	// Told are the alerts that have not ended, as they were opened.
	Told   []message `json:"told"`
	Outbox []message `json:"outbox"`
}

// update reports whether it changed anything.
func (a *account) update(view watch.View, receiver outlet.Receiver) (changed bool) {
	before := len(a.Outbox)
	a.Told = slices.DeleteFunc(a.Told, func(told message) bool {
		last, isOver := ending(view, told, receiver.Kind)
		if isOver {
			a.Outbox = append(a.Outbox, last)
		}
		return isOver
	})
	routed := map[string]bool{}
	for _, check := range receiver.Checks {
		routed[check] = true
	}
	for _, check := range view.Plan.Checks {
		alarm := view.Alarms[check.Name]
		isTold := func(told message) bool { return told.Check == check.Name }
		isHit := func(blocked string) bool { return routed[blocked] && !view.Alarms[blocked].Muted }
		if alarm.Rings && (routed[check.Name] || slices.ContainsFunc(alarm.Incident.Blocked, isHit)) && !slices.ContainsFunc(a.Told, isTold) {
			a.open(ofIncident(view, *alarm.Incident))
		}
	}
	return a.addBlind(view, receiver.Checks) || len(a.Outbox) > before
}

func (a *account) open(opening message) {
	a.Told, a.Outbox = append(a.Told, opening), append(a.Outbox, opening)
}

// ending gives the last message of an alert that is over. Alertmanager repeats what is firing, so only an end keeps it quiet in maintenance.
func ending(view watch.View, told message, to outlet.Kind) (last message, isOver bool) {
	subjects := subjectsOf(view, told)
	switch {
	case len(subjects) == 0:
		return told.withdrawal(view, "it has left the config"), true
	case told.Kind == incident && !view.Alarms[told.Check].UpSince.IsZero():
		return told.recovery(view, view.Alarms[told.Check].UpSince), true
	case told.Kind == blind && !slices.ContainsFunc(subjects, func(check string) bool { return !view.Alarms[check].BlindSince.IsZero() }):
		told.Checks = subjects
		return told.recovery(view, view.Now), true
	case to == outlet.Alertmanager && isMuted(view, told):
		return told.withdrawal(view, "maintenance has begun"), true
	}
	return last, false
}

// subjectsOf are the checks in the config that keep an alert alive.
func subjectsOf(view watch.View, told message) []string {
	checks := []string{told.Check}
	if told.Kind == blind {
		checks = slices.Clone(told.Checks)
	}
	return slices.DeleteFunc(checks, func(check string) bool { _, known := view.Alarms[check]; return !known })
}

func isMuted(view watch.View, told message) bool {
	return !slices.ContainsFunc(subjectsOf(view, told), func(check string) bool { return !view.Alarms[check].Muted })
}

// addBlind makes one alert of all the checks that went blind together, however long each takes to show it.
func (a *account) addBlind(view watch.View, checks []string) (changed bool) {
	var untold []string
	first, isDue := view.Now.Add(time.Second), false
	for _, check := range checks {
		alarm := view.Alarms[check]
		if alarm.BlindSince.IsZero() || alarm.Muted {
			continue
		}
		at := slices.IndexFunc(a.Told, func(told message) bool {
			return told.Kind == blind && (slices.Contains(told.Checks, check) || view.Books.Record.WentBlindWith(check, alarm.BlindSince, told.Since))
		})
		switch {
		case at < 0 && alarm.IsBlind && alarm.BlindSince.Before(first):
			untold, first, isDue = append([]string{check}, untold...), alarm.BlindSince, true
		case at < 0:
			untold = append(untold, check)
		case alarm.IsBlind && !slices.Contains(a.Told[at].Checks, check):
			a.Told[at].Checks, changed = append(slices.Clone(a.Told[at].Checks), check), true
		}
	}
	if isDue {
		a.open(ofBlindness(view, untold, first))
	}
	return changed
}
