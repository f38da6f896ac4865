package web

import (
	"io"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

type incidentsPage struct {
	frame
	Incidents []incidentCard
	// More counts the earlier ones that are left out.
	More int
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
}

// writeIncidents lists the latest incidents, the newest first.
func writeIncidents(out io.Writer, view status.View) error {
	const most = 200
	all := view.History.Incidents
	page := incidentsPage{frame: frameOf(view, "./", "incidents", "Incidents"), More: max(len(all)-most, 0)}
	for _, incident := range slices.Backward(all[page.More:]) {
		page.Incidents = append(page.Incidents, incidentCardOf(incident, view.Now))
	}
	return render(out, "incidents", page)
}

// writeIncident shows what the command incident show prints.
func writeIncident(out io.Writer, view status.View, dossier report.Dossier) error {
	page := incidentPage{
		frame:    frameOf(view, "../", "", dossier.ID),
		Incident: incidentCardOf(dossier.Incident, view.Now),
		What:     output.IncidentFacts(dossier, output.DescribeScope(dossier)),
		When:     output.IncidentTimes(dossier, view.Now.Location()),
	}
	return render(out, "incident", page)
}

func incidentCardOf(incident health.Incident, now time.Time) incidentCard {
	return incidentCard{
		badge:   badge{Class: string(output.IncidentStatus(incident)), Word: string(incident.Standing)},
		ID:      incident.ID,
		Check:   incident.Check,
		Cause:   output.IncidentInBrief(incident),
		Message: incident.Message,
		Began:   output.FormatTime(incident.FirstBad, now.Location(), dayAndTime),
		Lasted:  output.FormatIncidentDuration(incident, now),
		Blocked: output.JoinNames(incident.Blocked),
	}
}
