package store

import (
	"database/sql"
	"maps"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// Pruned stands for the scheduled results of part of a day.
type Pruned struct {
	Check   string `json:"check"`
	Vantage string `json:"vantage"`
	health.Summary
}

// Visitor is given all that an export holds.
type Visitor struct {
	Overlay func(Overlay) error
	Pruned  func(Pruned) error
	Result  func(results.Result) error
}

// Export visits one snapshot, stream by stream. It takes the results that start in the period or
// still hold in it, of the checks or, without any, of all.
func (s *Store) Export(checks []string, period results.Period, visit Visitor) error {
	streams, err := s.allStreams()
	if err != nil {
		return err
	}
	return s.reading(func(tx *sql.Tx) error {
		overlay, err := readOverlay(tx)
		if err == nil {
			err = visit.Overlay(overlay)
		}
		for _, id := range slices.SortedFunc(maps.Keys(streams), func(a, b int64) int { return strings.Compare(streams[a].String(), streams[b].String()) }) {
			if err == nil && (len(checks) == 0 || slices.Contains(checks, streams[id].check)) {
				err = exportStream(tx, id, streams[id], period, visit)
			}
		}
		return err
	})
}

func (s stream) String() string { return s.check + " " + s.vantage + " " + string(s.origin) }

// exportStream goes back to the last verdict before the period, since that may hold in it, and so end those before it.
func exportStream(tx *sql.Tx, id int64, key stream, period results.Period, visit Visitor) error {
	const longestHold = 400 * dayLength
	wider := results.Period{From: period.From.Add(-longestHold), To: period.To}
	pruned, err := prunedIn(tx, id, wider)
	for i, summary := range pruned {
		if err == nil && (i == len(pruned)-1 || pruned[i+1].First.After(period.From)) {
			err = visit.Pruned(Pruned{key.check, key.vantage, summary})
		}
	}
	if err != nil {
		return err
	}
	var lastDay day
	if err := tx.QueryRow(`SELECT coalesce(max(day), ?2) FROM days WHERE stream = ?1 AND day < ?2`, id, dayOf(period.From)).Scan(&lastDay); err != nil {
		return err
	}
	var before, round []results.Result
	flush := func() error {
		for _, result := range slices.Concat(before, round) {
			if result.ValidUntil.After(period.From) && err == nil {
				err = visit.Result(result)
			}
		}
		before, round = nil, nil
		return err
	}
	if err := scanStream(tx, id, key, results.Period{From: lastDay.period().From, To: period.To}, func(result results.Result) error {
		if result.Start.Before(period.From) {
			round = append(round, result)
			if result.IsVerdict() {
				before, round = round, nil
			}
			return nil
		}
		if err := flush(); err != nil {
			return err
		}
		return visit.Result(result)
	}); err != nil {
		return err
	}
	return flush()
}
