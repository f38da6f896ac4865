package web

import (
	"io"
	"slices"

	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

type incidentsPage struct {
	frame
	Incidents []incidentCard
	More      int
}

type incidentPage struct {
	frame
	Incident   incidentCard
	What, When output.Facts
}

// WriteIncidents lists the latest.
func WriteIncidents(out io.Writer, view status.View) error {
	const most = 200
	all := view.History.Incidents
	page := incidentsPage{frame: frameOf(view, "./", "incidents", "Incidents"), More: max(len(all)-most, 0)}
	for _, incident := range slices.Backward(all[page.More:]) {
		page.Incidents = append(page.Incidents, cardOf(incident, view.Now))
	}
	return render(out, "incidents", page)
}

// WriteIncident shows what incident show prints.
func WriteIncident(out io.Writer, view status.View, dossier report.Dossier) error {
	return render(out, "incident", incidentPage{
		frameOf(view, "../", "", dossier.ID), cardOf(dossier.Incident, view.Now), output.IncidentFacts(dossier, output.ScopeWords(dossier)), output.IncidentTimes(dossier, view.Now.Location()),
	})
}
