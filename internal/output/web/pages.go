package web

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
)

func (s *Server) page(write writer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		view := s.source.View()
		root := "./" + strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
		reply(w, r, "text/html", func(out io.Writer) error { return write(out, r, view) },
			func(out io.Writer, err error) error { return WriteProblemPage(out, view, root, err) })
	}
}

func (s *Server) overview(out io.Writer, _ *http.Request, view status.View) error {
	running, err := s.source.Trial()
	return WriteOverview(out, view, running, err)
}

func (*Server) nodes(out io.Writer, r *http.Request, view status.View) error {
	only := r.URL.Query().Get("check")
	if err := requireCheck(only, view.History.Checks); only != "" && err != nil {
		return err
	}
	return WriteNodes(out, view, only)
}

func (*Server) incidents(out io.Writer, _ *http.Request, view status.View) error {
	return WriteIncidents(out, view)
}

func requireCheck(name string, known []string) error {
	name = plaintext.Cut(name, 100)
	if !slices.Contains(known, name) {
		return refusal{http.StatusNotFound, fmt.Errorf("no check is named %q; %s", name, yamlfile.Suggest(name, known))}
	}
	return nil
}

func (s *Server) check(out io.Writer, r *http.Request, view status.View) error {
	name := r.PathValue("check")
	if err := requireCheck(name, view.History.Checks); err != nil {
		return err
	}
	chosen, err := yamlfile.OneOf(Ranges()...)(plaintext.Cut(cmp.Or(r.URL.Query().Get("range"), "24h"), 20))
	if err != nil {
		return badValue("range", err)
	}
	length, _ := units.ParseDuration(chosen) // each of the ranges is one
	detail, err := inTurn(r.Context(), s, func() (status.Detail, error) {
		return s.details.get(name+" "+chosen, func() (status.Detail, error) { return view.Detail(name, length) })
	})
	if err != nil {
		return err
	}
	return WriteCheckPage(out, view, view.Plan.Check(name), chosen, detail)
}

func (s *Server) dossier(r *http.Request, view status.View) (report.Dossier, error) {
	id := r.PathValue("id")
	incident, isFound := health.Find(view.History.Incidents, id)
	if !isFound {
		return report.Dossier{}, refusal{
			http.StatusNotFound,
			fmt.Errorf("no incident has the id %q; a maintenance window may now cover it, so see the list", plaintext.Cut(id, 100)),
		}
	}
	return inTurn(r.Context(), s, func() (report.Dossier, error) {
		return s.dossiers.get(id+string(incident.Standing), func() (report.Dossier, error) {
			return output.DossierOf(view.History, view.Plan.Check(incident.Check), incident)
		})
	})
}

func (s *Server) incident(out io.Writer, r *http.Request, view status.View) error {
	dossier, err := s.dossier(r, view)
	if err != nil {
		return err
	}
	return WriteIncident(out, view, dossier)
}

// public has no error to give, so none can reach a user.
func (s *Server) public() Public {
	public, _ := s.publics.get("", func() (Public, error) { return NewPublic(s.source.View()), nil })
	return public
}

func sayNothing(io.Writer, error) error { return nil }

func (s *Server) publicPage(w http.ResponseWriter, r *http.Request) {
	reply(w, r, "text/html", func(out io.Writer) error { return s.public().WritePage(out, false) }, sayNothing)
}

func (s *Server) publicJSON(w http.ResponseWriter, r *http.Request) {
	reply(w, r, "application/json", func(out io.Writer) error { return output.WriteJSON(out, s.public()) }, sayNothing)
}
