package store

import (
	"database/sql"
	"maps"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// Pruned is a summary that stands for a check's scheduled results over a day or less.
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

// Export visits one snapshot of the store: the overlay, and then stream by stream. It takes the
// results that start in the period or still hold in it. If no checks are named, it takes those of all.
func (s *Store) Export(checks []string, period results.Period, visit Visitor) error {
	streams, err := s.allStreams()
	if err != nil {
		return err
	}
	byName := func(a, b int64) int { return strings.Compare(streams[a].String(), streams[b].String()) }
	ids := slices.SortedFunc(maps.Keys(streams), byName)
	return s.reading(func(tx *sql.Tx) error {
		overlay, err := readOverlay(tx)
		if err != nil {
			return err
		}
		if err := visit.Overlay(overlay); err != nil {
			return err
		}
		for _, id := range ids {
			key := streams[id]
			if len(checks) > 0 && !slices.Contains(checks, key.check) {
				continue
			}
			if err := exportPruned(tx, id, key, period, visit.Pruned); err != nil {
				return err
			}
			if err := exportResults(tx, id, key, period, visit.Result); err != nil {
				return err
			}
		}
		return nil
	})
}

// exportPruned visits the summaries that begin in the period, and the last one before them, whose last verdict may still hold in it.
func exportPruned(tx *sql.Tx, id int64, key stream, period results.Period, visit func(Pruned) error) error {
	const longestValidity = 400 * dayLength
	summaries, err := prunedIn(tx, id, results.Period{From: period.From.Add(-longestValidity), To: period.To})
	if err != nil {
		return err
	}
	for i, summary := range summaries {
		isSuperseded := i+1 < len(summaries) && !summaries[i+1].First.After(period.From)
		if isSuperseded {
			continue
		}
		if err := visit(Pruned{Check: key.check, Vantage: key.vantage, Summary: summary}); err != nil {
			return err
		}
	}
	return nil
}

// exportResults visits the raw results that start in the period, and before them those of the last round that still hold in it.
// It need go back no further than that round, whose verdict ends all earlier ones.
func exportResults(tx *sql.Tx, id int64, key stream, period results.Period, visit func(results.Result) error) error {
	const lastDayBefore = `SELECT coalesce(max(day), ?2) FROM days WHERE stream = ?1 AND day < ?2`
	var firstDay day
	if err := tx.QueryRow(lastDayBefore, id, dayOf(period.From)).Scan(&firstDay); err != nil {
		return err
	}

	// These are from before the period: the last whole round, and the targets that came after its verdict.
	var lastRound, laterTargets []results.Result
	visitEarlier := func() error {
		earlier := slices.Concat(lastRound, laterTargets)
		lastRound = nil
		laterTargets = nil
		for _, result := range earlier {
			if !result.ValidUntil.After(period.From) {
				continue
			}
			if err := visit(result); err != nil {
				return err
			}
		}
		return nil
	}
	scanned := results.Period{From: firstDay.start(), To: period.To}
	err := scanStream(tx, id, key, scanned, func(result results.Result) error {
		if result.Start.Before(period.From) {
			laterTargets = append(laterTargets, result)
			if result.IsVerdict() {
				lastRound = laterTargets
				laterTargets = nil
			}
			return nil
		}
		if err := visitEarlier(); err != nil {
			return err
		}
		return visit(result)
	})
	if err != nil {
		return err
	}
	return visitEarlier()
}
