package web

import (
	"cmp"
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

type problem struct {
	Error string `json:"error"`
}

// paged ends a document that has more pages.
type paged struct {
	Next string `json:"next,omitempty"`
}

func (s *Server) api(write writer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply(w, r, "application/json", func(out io.Writer) error { return write(out, r, s.source.View()) },
			func(out io.Writer, err error) error { return output.WriteJSON(out, problem{err.Error()}) })
	}
}

func noSuchRoute(io.Writer, *http.Request, status.View) error {
	return refusal{http.StatusNotFound, errors.New("there is no such route; choose from status, history/CHECK, incidents, incidents/ID and report")}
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

func (*Server) status(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "limit")
	names := q.checks(view.History.Checks)
	place := q.cursor()
	limit := q.limit(usualLimit)
	if q.err != nil {
		return q.err
	}
	if names != nil {
		view.States = view.StatesOf(slices.Compact(slices.Sorted(slices.Values(names))))
	}
	document := statusDocument{
		AsOf: view.Now.Truncate(time.Millisecond).UTC(), Outcome: output.NewOutcome(view.States), Answers: append([]status.Topic{}, view.Topics()...),
		Prober: proberDocument{view.Plan.Config.Vantage, version.String(), view.Started.Truncate(time.Millisecond).UTC(), append([]string{}, view.Troubles()...), append([]status.Delivery{}, view.Deliveries...)},
	}
	document.Situation = output.Situation{Maintenance: view.History.InForce(), Controls: view.Controls}
	document.Incidents = slices.DeleteFunc(view.Unclosed(), func(incident health.Incident) bool { return incident.Standing != health.Open })
	document.Results, document.Next = pageOf(document.Results, place, limit)
	return output.WriteJSON(out, document)
}

type historyDocument struct {
	Results []results.Result `json:"results"`
	paged
}

var errPageIsFull = errors.New("the page is full")

// history ends a page early, even empty, where a filter has passed over very many results.
func (s *Server) history(out io.Writer, r *http.Request, view status.View) error {
	const mostRead = 200_000
	q := queryOf(r, "cursor", "from", "limit", "origin", "target", "to")
	check := r.PathValue("check")
	period := q.period(q.when().Period(results.Period{From: view.Now.Add(-24 * time.Hour), To: view.Now}, view.Now))
	place := q.cursor()
	limit := q.limit(usualLimit)
	origin := param(q, "origin", yamlfile.OneOf(results.Scheduled, results.Adhoc, results.Trial), "")
	known, err := view.History.EveryCheck()
	err = cmp.Or(q.err, err, requireCheck(check, known))
	if err != nil {
		return err
	}
	page := historyDocument{Results: []results.Result{}}
	read := 0
	var at cursor
	visit := func(result results.Result) error {
		at.skip++
		if !result.Start.Equal(at.from) {
			at = cursor{from: result.Start}
		}
		switch {
		case at.from.Equal(place.from) && at.skip < place.skip:
			return nil
		case len(page.Results) == limit || read == mostRead:
			page.Next = at.String()
			return errPageIsFull
		case (!q.values.Has("target") || result.Target == q.values.Get("target")) && (origin == "" || result.Origin == origin):
			page.Results = append(page.Results, result)
		}
		read++
		return nil
	}
	document, err := inTurn(r.Context(), s, func() (historyDocument, error) {
		if err := view.History.Store.History(check, cmp.Or(place.from, period.From), period.To, visit); err != nil && !errors.Is(err, errPageIsFull) {
			return page, err
		}
		return page, nil
	})
	if err != nil {
		return err
	}
	return output.WriteJSON(out, document)
}

type incidentsDocument struct {
	Incidents []health.Incident `json:"incidents"`
	paged
}

func (*Server) listIncidents(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "from", "limit", "open", "to")
	period := q.period(q.when().Period(results.AllTime(), view.Now))
	names := q.checks(view.History.Checks)
	onlyOpen := param(q, "open", yamlfile.Bool, false)
	place := q.cursor()
	limit := q.limit(usualLimit)
	if q.err != nil {
		return q.err
	}
	var document incidentsDocument
	document.Incidents, document.Next = pageOf(view.History.Select(period, names, onlyOpen), place, limit)
	return output.WriteJSON(out, document)
}

func (s *Server) showIncident(out io.Writer, r *http.Request, view status.View) error {
	if err := queryOf(r).err; err != nil {
		return err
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

// report pages over the services and checks.
func (s *Server) report(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "check", "cursor", "from", "limit", "month", "to")
	source := view.History.Source
	all := source.Names()
	if named := q.checks(all); named != nil {
		all = slices.Compact(slices.Sorted(slices.Values(named)))
	}
	var document reportDocument
	names, next := pageOf(all, q.cursor(), q.limit(100))
	period := q.period(source.PeriodOf(q.when()))
	if len(names) == 0 {
		q.err = cmp.Or(q.err, badValue("cursor", errors.New("it is past the end; pass next from the page before")))
	}
	document.Next = next
	if q.err != nil {
		return q.err
	}
	books, err := inTurn(r.Context(), s, func() (*report.History, error) { return source.Open(names, period) })
	if err != nil {
		return err
	}
	document.Report = shortened(books.Report(names))
	return output.WriteJSON(out, document)
}

// shortened bounds the lists of a report, and says so. Its figures stay whole.
func shortened(figures report.Report) report.Report {
	warn := func(count int, what string) {
		if count > usualLimit {
			figures.Warnings = append(figures.Warnings, fmt.Sprintf("only the first %d of %d %s are listed; ask for a shorter period", usualLimit, count, what))
		}
	}
	warn(len(figures.Incidents), "incidents")
	figures.Incidents, _ = pageOf(figures.Incidents, cursor{}, usualLimit)
	for _, lines := range [][]report.Line{figures.Services, figures.Checks} {
		for i, line := range lines {
			warn(len(line.Outages), "outages of "+line.Name())
			lines[i].Outages, _ = pageOf(line.Outages, cursor{}, usualLimit)
		}
	}
	return figures
}
