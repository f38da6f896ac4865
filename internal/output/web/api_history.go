package web

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"time"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

type historyDocument struct {
	Results []results.Result `json:"results"`
	paged
}

// historyJSON pages over the raw results of one check.
func (s *Server) historyJSON(out io.Writer, r *http.Request, view status.View) error {
	q := queryOf(r, "cursor", "from", "limit", "origin", "target", "to")
	lastDay := results.Period{From: view.Now.Add(-24 * time.Hour), To: view.Now}
	period := q.period(lastDay, view.Now)
	pager := historyPager{
		start:    q.cursor(),
		limit:    q.limit(defaultLimit),
		origin:   parameter(q, "origin", yamlfile.OneOf(results.Scheduled, results.Adhoc, results.Trial), ""),
		byTarget: q.values.Has("target"),
		target:   q.values.Get("target"),
		page:     historyDocument{Results: []results.Result{}},
	}
	if q.err != nil {
		return q.err
	}
	known, err := view.History.EveryCheck()
	if err != nil {
		return err
	}
	check := r.PathValue("check")
	if err := requireCheck(check, known); err != nil {
		return err
	}
	document, err := readInTurn(r.Context(), s, func() (historyDocument, error) {
		from := cmp.Or(pager.start.from, period.From)
		err := view.History.Store.History(check, from, period.To, pager.visit)
		return pager.page, err
	})
	if err != nil && !errors.Is(err, errPageIsFull) {
		return err
	}
	return output.WriteJSON(out, document)
}

// historyPager fills one page from results that it is shown in order of time.
type historyPager struct {
	start cursor
	limit int
	// origin is empty for results of any origin.
	origin results.Origin
	// byTarget keeps only the results of target, which is empty for the check's verdicts.
	byTarget bool
	target   string

	page historyDocument
	// at is the place of the last result that was shown. Several results may share a moment.
	at cursor
	// read counts the results since the start, wanted or not.
	read int
}

var errPageIsFull = errors.New("the page is full")

// visit ends the page early, even empty, once the filters have passed over very many results.
func (p *historyPager) visit(result results.Result) error {
	const mostRead = 200_000
	if result.Start.Equal(p.at.from) {
		p.at.skip++
	} else {
		p.at = cursor{from: result.Start}
	}
	wasOnEarlierPage := p.at.from.Equal(p.start.from) && p.at.skip < p.start.skip
	if wasOnEarlierPage {
		return nil
	}
	if len(p.page.Results) == p.limit || p.read == mostRead {
		p.page.Next = p.at.String()
		return errPageIsFull
	}
	p.read++
	fitsTarget := !p.byTarget || result.Target == p.target
	fitsOrigin := p.origin == "" || result.Origin == p.origin
	if fitsTarget && fitsOrigin {
		p.page.Results = append(p.page.Results, result)
	}
	return nil
}
