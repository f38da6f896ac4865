package report

import (
	"errors"
	"io"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// ResultQuery picks raw results of one check, at every vantage. An empty Target or Origin matches all.
type ResultQuery struct {
	Check, Target string
	Origin        results.Origin
	Period        results.Period
}

func (q ResultQuery) matches(result results.Result) bool {
	isOfTarget := q.Target == "" || result.Target == q.Target
	isOfOrigin := q.Origin == "" || result.Origin == q.Origin
	return isOfTarget && isOfOrigin
}

// RequireCheck refuses a name that neither the config nor the store knows. A check that has left the config keeps its history.
func (s Source) RequireCheck(name string) (err error) {
	known := s.Checks
	if s.Store != nil {
		known, err = s.EveryCheck()
	}
	if err != nil {
		return err
	}
	return yamlfile.RequireKnown("check", []string{name}, known)
}

// EachResult visits the results that match, and stops at the first error.
func (s Source) EachResult(query ResultQuery, visit func(results.Result) error) error {
	if s.Store == nil {
		return nil
	}
	return s.Store.History(query.Check, query.Period.From, query.Period.To, func(result results.Result) error {
		if !query.matches(result) {
			return nil
		}
		return visit(result)
	})
}

// Export writes the results of the named checks, or of all, with whatever else a report on that period needs.
// That includes the checks that they need, and the earlier results of an incident that was under way at its start.
func (s Source) Export(out io.Writer, names []string, when When) error {
	period, err := s.PeriodOrAllTime(when)
	err = errors.Join(err, yamlfile.RequireKnown("check", names, s.Checks))
	if err != nil {
		return err
	}
	if when.From != "" {
		period.From, err = s.ExportStart(period.From)
		if err != nil {
			return err
		}
	}
	rules := store.ImportedRules{Vantage: s.Vantage, Rules: s.Rules}
	return store.WriteExport(out, s.Store, rules, s.Rules.UnderlyingChecks(names), period)
}
