package web

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

func (s *Server) overviewPage(out io.Writer, r *http.Request, view status.View) error {
	q := &query{values: r.URL.Query()}
	filter := checkFilter{find: strings.TrimSpace(q.text("find")), skip: q.skip()}
	if q.err != nil {
		return q.err
	}
	running, trialErr := s.source.Trial()
	return writeOverview(out, view, filter, running, trialErr)
}

func (*Server) nodesPage(out io.Writer, r *http.Request, view status.View) error {
	only := r.URL.Query().Get("check")
	if only != "" {
		if err := requireCheck(only, view.History.Checks); err != nil {
			return err
		}
	}
	return writeNodes(out, view, only)
}

func (s *Server) checkPage(out io.Writer, r *http.Request, view status.View) error {
	name := r.PathValue("check")
	if err := requireCheck(name, view.History.Checks); err != nil {
		return err
	}
	asked := cmp.Or(r.URL.Query().Get("range"), "24h")
	parseRange := yamlfile.OneOf(timeRanges...)
	timeRange, err := parseRange(plaintext.Cut(asked, 20))
	if err != nil {
		return badParameter("range", err)
	}
	length, _ := units.ParseDuration(timeRange) // each of the ranges is a duration
	read := func() (status.Detail, error) { return view.Detail(name, length) }
	detail, err := readInTurn(r.Context(), s, func() (status.Detail, error) { return s.details.get(name+" "+timeRange, read) })
	if err != nil {
		return err
	}
	return writeCheckPage(out, view, view.Plan.Check(name), timeRange, detail)
}

func (s *Server) incidentsPage(out io.Writer, r *http.Request, view status.View) error {
	q := &query{values: r.URL.Query()}
	skip := q.skip()
	if q.err != nil {
		return q.err
	}
	view, err := s.withRemovedChecks(view)
	return writeIncidents(out, view, skip, err)
}

// withRemovedChecks adds the incidents of checks that have left the config. With an error, it gives the view as it was.
func (s *Server) withRemovedChecks(view status.View) (status.View, error) {
	removed, err := s.removed.get(strings.Join(view.History.Checks, " "), view.RemovedRuns)
	return view.WithRemoved(removed), err
}

func (s *Server) incidentPage(out io.Writer, r *http.Request, view status.View) error {
	dossier, err := s.dossier(r, view)
	if err != nil {
		return err
	}
	return writeIncident(out, view, dossier)
}

// dossier reads that of the incident whose id is in the request's path.
func (s *Server) dossier(r *http.Request, view status.View) (report.Dossier, error) {
	id := r.PathValue("id")
	view, removedErr := s.withRemovedChecks(view)
	incident, isFound := health.FindIncident(view.History.Incidents, id)
	if !isFound && removedErr != nil {
		return report.Dossier{}, removedErr
	}
	if !isFound {
		err := fmt.Errorf("no incident has the id %q; a maintenance window may now cover it, so see the list", plaintext.Cut(id, 100))
		return report.Dossier{}, refuse(http.StatusNotFound, err)
	}
	key := id + string(incident.Standing)
	read := func() (report.Dossier, error) {
		return output.DossierOf(view.History, view.Plan.Check(incident.Check), incident)
	}
	return readInTurn(r.Context(), s, func() (report.Dossier, error) { return s.dossiers.get(key, read) })
}

// public cannot fail, so no error's text can reach a user.
func (s *Server) public() Public {
	public, _ := s.publics.get("", func() (Public, error) { return NewPublic(s.source.View()), nil })
	return public
}

func (s *Server) publicPage(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	err := s.public().WritePage(&body, false)
	sendPublic(w, r, "text/html", &body, err)
}

func (s *Server) publicJSON(w http.ResponseWriter, r *http.Request) {
	var body bytes.Buffer
	err := output.WriteJSON(&body, s.public())
	sendPublic(w, r, "application/json", &body, err)
}
