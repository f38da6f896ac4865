package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// paged ends a document that may have more pages.
type paged struct {
	// Next is the cursor of the next page.
	Next string `json:"next,omitempty"`
}

func noSuchRoute(io.Writer, *http.Request, status.View) error {
	const message = "there is no such route; choose from status, history/CHECK, incidents, incidents/ID and report"
	return refuse(http.StatusNotFound, errors.New(message))
}

type statusDocument struct {
	AsOf time.Time `json:"as_of"`
	output.Outcome
	Answers []status.Topic `json:"answers"`
	Prober  proberDocument `json:"prober"`
	paged
}

type proberDocument struct {
	Vantage  string            `json:"vantage"`
	Version  string            `json:"version"`
	Started  time.Time         `json:"started"`
	Troubles []string          `json:"troubles"`
	Outputs  []status.Delivery `json:"outputs"`
}

// statusJSON pages over the latest results.
func (*Server) statusJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "limit")
	names := q.checks(view.History.Checks)
	place := q.cursor()
	limit := q.limit(defaultLimit)
	if q.err != nil {
		return q.err
	}
	if names != nil {
		view.States = view.StatesOf(names)
	}
	document := statusDocument{
		AsOf:    view.Now.Truncate(time.Millisecond).UTC(),
		Outcome: output.NewOutcome(view.States),
		Answers: neverNull(view.Topics()),
		Prober: proberDocument{
			Vantage:  view.Plan.Config.Vantage,
			Version:  version.String(),
			Started:  view.Started.Truncate(time.Millisecond).UTC(),
			Troubles: neverNull(view.ProberTroubles()),
			Outputs:  neverNull(view.Deliveries),
		},
	}
	isNotOpen := func(incident health.Incident) bool { return incident.Standing != health.Open }
	document.Situation = output.Situation{
		Incidents:   slices.DeleteFunc(view.Unclosed(), isNotOpen),
		Maintenance: view.History.InForce(),
		Controls:    view.Controls,
	}
	document.Probers = output.ProbersOf(view, checksOf(view.States))
	document.Results, document.Next = pageOf(document.Results, place, limit)
	return output.WriteJSON(out, document)
}

func checksOf(states []health.State) (names []string) {
	for _, state := range states {
		names = append(names, state.Verdict.Check)
	}
	return names
}

// neverNull makes an empty list come out in JSON as [].
func neverNull[T any](list []T) []T { return append([]T{}, list...) }

type incidentsDocument struct {
	Incidents []health.Incident `json:"incidents"`
	paged
}

func (*Server) incidentsJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "from", "limit", "open", "to")
	period := q.period(results.AllTime(), view.Now)
	names := q.checks(view.History.Checks)
	onlyOpen := parameter(q, "open", yamlfile.Bool, false)
	place := q.cursor()
	limit := q.limit(defaultLimit)
	if q.err != nil {
		return q.err
	}
	incidents := view.History.Select(period, names, onlyOpen)
	var document incidentsDocument
	document.Incidents, document.Next = pageOf(incidents, place, limit)
	return output.WriteJSON(out, document)
}

func (s *Server) incidentJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r)
	if q.err != nil {
		return q.err
	}
	dossier, err := s.dossier(r, view)
	if err != nil {
		return err
	}
	return output.WriteJSON(out, dossier)
}

type reportDocument struct {
	report.Report
	paged
}

// reportJSON pages over the services and checks.
func (s *Server) reportJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "from", "limit", "month", "to")
	source := view.History.Source
	wanted := source.Names()
	named := q.checks(wanted)
	if named != nil {
		wanted = named
	}
	place := q.cursor()
	limit := q.limit(100)
	period := q.reportPeriod(source)
	if q.err != nil {
		return q.err
	}
	names, next := pageOf(wanted, place, limit)
	if len(names) == 0 {
		return badParameter("cursor", errors.New("it is past the end; pass next from the page before"))
	}
	history, err := readInTurn(r.Context(), s, func() (*report.History, error) { return source.Open(names, period) })
	if err != nil {
		return err
	}
	figures := withShortLists(history.Report(names))
	return output.WriteJSON(out, reportDocument{Report: figures, paged: paged{Next: next}})
}

// withShortLists cuts a report's lists of incidents and outages, and adds a warning for each cut. Its figures stay whole.
func withShortLists(figures report.Report) report.Report {
	const most = defaultLimit
	warn := func(count int, what string) {
		warning := fmt.Sprintf("only the first %d of %d %s are listed; ask for a shorter period", most, count, what)
		figures.Warnings = append(figures.Warnings, warning)
	}
	if len(figures.Incidents) > most {
		warn(len(figures.Incidents), "incidents")
		figures.Incidents = figures.Incidents[:most]
	}
	if jobs := figures.UserJobs; jobs != nil && len(jobs.Lost) > most {
		warn(len(jobs.Lost), "lost jobs")
		jobs.Lost = jobs.Lost[:most]
	}
	for _, lines := range [][]report.Line{figures.Services, figures.Checks} {
		for i, line := range lines {
			if len(line.Outages) > most {
				warn(len(line.Outages), "outages of "+line.Name())
				lines[i].Outages = line.Outages[:most]
			}
		}
	}
	return figures
}
