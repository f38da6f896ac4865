package web

import (
	"io"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

type incidentsPage struct {
	frame
	// Unclosed has every incident that has not closed. Closed is a part of the others, and Pager says which.
	Unclosed, Closed []incidentCard
	Pager            pager
	// Lacking says why the incidents of checks that have left the config are missing, if they are.
	Lacking string
}

type incidentPage struct {
	frame
	Incident   incidentCard
	What, When output.Facts
}

type incidentCard struct {
	badge
	ID, Check, Cause, Message string
	Began, Lasted             string
	// Blocked lists the other checks that it affects.
	Blocked string
	// IsRemoved means that its check has left the config, and so has no page.
	IsRemoved bool
}

// writeIncidents lists the incidents that have not closed, and then the others, the newest first, without the first few that it skips.
// It takes the error, if any, that reading the checks which have left the config gave.
func writeIncidents(out io.Writer, view status.View, skip int, removedErr error) error {
	const most = 200
	page := incidentsPage{frame: frameOf(view, "./", "incidents", "Incidents")}
	if removedErr != nil {
		page.Lacking = removedErr.Error()
	}
	page.Unclosed = incidentCardsOf(view, worstIncidentsFirst(view.Unclosed()))

	isUnclosed := func(incident health.Incident) bool { return incident.Standing != health.Closed }
	closed := slices.DeleteFunc(slices.Clone(view.History.Incidents), isUnclosed)
	slices.Reverse(closed)
	skip = skipWithin(skip, len(closed))
	page.Closed = incidentCardsOf(view, closed[skip:min(skip+most, len(closed))])
	page.Pager = pagerOf("", skip, len(page.Closed), len(closed))
	return render(out, "incidents", page)
}

// worstIncidentsFirst sorts in place, and keeps the order of those that are as bad.
func worstIncidentsFirst(incidents []health.Incident) []health.Incident {
	rank := func(incident health.Incident) int {
		if incident.Standing == health.Open && incident.Severity == health.Down {
			return -1
		}
		return slices.Index([]health.Standing{health.Open, health.Unseen, health.Recovering}, incident.Standing)
	}
	slices.SortStableFunc(incidents, func(a, b health.Incident) int { return rank(a) - rank(b) })
	return incidents
}

// writeIncident shows what the command incident show prints.
func writeIncident(out io.Writer, view status.View, dossier report.Dossier) error {
	page := incidentPage{
		frame:    frameOf(view, "../", "", dossier.ID),
		Incident: incidentCardOf(view, dossier.Incident),
		What:     output.IncidentFacts(dossier, output.DescribeScope(dossier)),
		When:     output.IncidentTimes(dossier, view.Now.Location()),
	}
	return render(out, "incident", page)
}

func incidentCardsOf(view status.View, incidents []health.Incident) (cards []incidentCard) {
	for _, incident := range incidents {
		cards = append(cards, incidentCardOf(view, incident))
	}
	return cards
}

func incidentCardOf(view status.View, incident health.Incident) incidentCard {
	return incidentCard{
		badge:     badge{Class: string(output.IncidentStatus(incident)), Word: string(incident.Standing)},
		ID:        incident.ID,
		Check:     incident.Check,
		Cause:     output.IncidentInBrief(incident),
		Message:   inBrief(incident.Message),
		Began:     describeMoment(incident.FirstBad, view.Now.Location()),
		Lasted:    output.FormatIncidentDuration(incident, view.Now),
		Blocked:   output.JoinNames(incident.Blocked),
		IsRemoved: view.Plan.Check(incident.Check) == nil,
	}
}
