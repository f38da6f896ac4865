package alert

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// A storm is more incidents than anybody could read alerts about. They share one alert, which lasts until the last has ended.
const (
	mostSingleAlerts = 10
	stormWindow      = 5 * time.Minute
	// stormPause is the least time between two of a storm's alerts. The incidents that open meanwhile wait for the next.
	stormPause = 30 * time.Second
)

// isStorm reports whether so many more alerts would be too many.
func (s *receiverState) isStorm(now time.Time, more int) bool {
	s.OpenedAt = without(s.OpenedAt, func(at time.Time) bool { return now.Sub(at).Abs() > stormWindow })
	return len(s.OpenedAt)+more > mostSingleAlerts
}

// openStorm opens one alert for the outages, and one for the degraded incidents.
func (s *receiverState) openStorm(view status.View, incidents []health.Incident) {
	if view.Now.Sub(s.StormAt).Abs() < stormPause {
		return
	}
	s.StormAt = view.Now
	s.OpenedAt = slices.Repeat([]time.Time{view.Now}, mostSingleAlerts)
	for _, severity := range []health.Severity{health.Down, health.Degraded} {
		alike := without(incidents, func(incident health.Incident) bool { return incident.Severity != severity })
		switch {
		case len(alike) == 1:
			s.addIncident(view, alike[0])
		case len(alike) > 1:
			s.open(stormAlert(view, alike))
		}
	}
}

// stormAlert has the id and the finding of the earliest incident, and only the cluster and the labels that all of them share.
func stormAlert(view status.View, incidents []health.Incident) openAlert {
	slices.SortStableFunc(incidents, func(a, b health.Incident) int { return a.FirstBad.Compare(b.FirstBad) })
	alert := openAlert{message: incidentMessage(view, incidents[0]), IsStorm: true}
	alert.Checks = nil
	alert.Targets = []string{}
	for _, incident := range incidents {
		alert.ActiveChecks = append(alert.ActiveChecks, incident.Check)
		alert.Checks = append(append(alert.Checks, incident.Check), incident.Blocked...)
		alert.Targets = append(alert.Targets, incident.Targets...)
		if incident.Severity == health.Degraded {
			alert.Members = append(alert.Members, unclosedMembers(incident)...)
		}
		if view.ClusterOf(incident.Check) != alert.Cluster {
			alert.Cluster = ""
		}
		labels := labelsOf(view, incident.Check)
		alert.Labels = slices.DeleteFunc(alert.Labels, func(label results.Entry[string]) bool { return !slices.Contains(labels, label) })
	}
	alert.ActiveChecks = withoutRepeats(alert.ActiveChecks)
	alert.Checks = withoutRepeats(alert.Checks)
	alert.Targets = withoutRepeats(alert.Targets)
	alert.URL = pageURL(view.Plan.Config, "/incidents")
	alert.wording = stormWording(view, alert.message, incidents)
	return alert
}

// withoutRepeats keeps the order.
func withoutRepeats(names []string) []string {
	isSeen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		wasSeen := isSeen[name]
		isSeen[name] = true
		return wasSeen
	})
}

func stormWording(view status.View, alert message, incidents []health.Incident) wording {
	what := firstAndOthers(alert.Checks)
	opening := fmt.Sprintf("%s have opened since %s. They are too many for an alert each, so this one lasts until all have ended.",
		plaintext.Plural(len(incidents), "incident"), clockTime(view, alert.Since))
	var reasons []results.Reason
	byReason := map[results.Reason][]string{}
	for _, incident := range incidents {
		if byReason[incident.Reason] == nil {
			reasons = append(reasons, incident.Reason)
		}
		byReason[incident.Reason] = append(byReason[incident.Reason], incident.Check)
	}
	var causes []string
	for _, reason := range reasons {
		causes = append(causes, string(reason)+": "+output.JoinNames(byReason[reason]))
	}
	var details output.Facts
	details.Add("Checks", causes...)
	details.Add("The first", alert.Check+": "+output.DescribeFinding(alert.Finding))
	details.Add("Can users", userImpact(view, alert.Check))
	details.Add("More", "on "+view.Plan.Config.Vantage+": "+strings.Join([]string{"hpcanary", "incident", "list"}, output.NoBreak))
	return newWording(strings.ToUpper(string(alert.Severity))+": "+what, opening, details, alert.URL)
}

// endStorm returns the last message of a storm's alert that no check keeps open.
func (a *openAlert) endStorm(view status.View) message {
	end := a.message
	end.Event = recovered
	end.Until = messageTime(a.recoveryTime(view, a.RecoveredAt))
	end.Finding = view.State(a.Check).Verdict.Finding
	lasted := units.FormatWholeSeconds(end.period().Length())
	opening := fmt.Sprintf("The last of this alert's incidents ended at %s. The first began %s before that.",
		clockTime(view, end.Until), lasted)
	var details output.Facts
	addRemainingTrouble(&details, view)
	end.wording = newWording("RECOVERED: "+firstAndOthers(a.Checks)+", after "+lasted, opening, details, a.URL)
	return end
}
