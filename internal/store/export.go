package store

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/ledger"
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
	// Page, if set, is given the ledger of each cluster that IsWanted.
	Page     func(ledger.Page) error
	IsWanted func(cluster string) bool
}

// Export visits one snapshot of the store: the overlay, then stream by stream, and then the ledger. It takes the
// results that start in the period or still hold in it. If no checks are named, it takes those of all.
// If it meets damage, it goes on with all that can still be read, and returns Losses.
func (s *Store) Export(checks []string, period results.Period, visit Visitor) error {
	var progress exportProgress
	damage := s.export(checks, period, visit, &progress)
	if !isDamage(damage) {
		return damage
	}
	folder, err := os.MkdirTemp("", "hpcanary-salvage-")
	if err != nil {
		return errors.Join(damage, err)
	}
	defer os.RemoveAll(folder)
	losses, err := s.salvage(filepath.Join(folder, fileName))
	if err != nil {
		return errors.Join(damage, fmt.Errorf("the rest cannot be saved: %w; set TMPDIR to a folder with room for the database", err))
	}
	salvaged, err := Open(folder, s.log)
	if err != nil {
		return errors.Join(damage, err)
	}
	defer salvaged.Close()
	err = salvaged.export(checks, period, visit, &progress)
	if err == nil && losses != nil {
		return losses
	}
	return err
}

// exportProgress lets an export go on, from a salvaged copy, where it has met damage.
type exportProgress struct {
	hasOverlay bool
	// stream is the name of the one under way, and visits counts what has been visited of it.
	stream string
	visits int
}

// skipping wraps a visitor, so that it passes over what has been visited of a stream, and counts the rest.
func skipping[T any](progress *exportProgress, seen *int, visit func(T) error) func(T) error {
	return func(item T) error {
		*seen++
		if *seen <= progress.visits {
			return nil
		}
		progress.visits++
		return visit(item)
	}
}

func (s *Store) export(checks []string, period results.Period, visit Visitor, progress *exportProgress) error {
	streams, err := s.allStreams()
	if err != nil {
		return err
	}
	byName := func(a, b int64) int { return strings.Compare(streams[a].String(), streams[b].String()) }
	ids := slices.SortedFunc(maps.Keys(streams), byName)
	return s.reading(func(tx *sql.Tx) error {
		overlay, err := readOverlay(tx)
		if err == nil && !progress.hasOverlay {
			progress.hasOverlay = true
			err = visit.Overlay(overlay)
		}
		if err != nil {
			return err
		}
		for _, id := range ids {
			key := streams[id]
			isWanted := len(checks) == 0 || slices.Contains(checks, key.check)
			if !isWanted || key.String() < progress.stream {
				continue
			}
			if key.String() != progress.stream {
				*progress = exportProgress{hasOverlay: true, stream: key.String()}
			}
			seen := 0
			if err := exportPruned(tx, id, key, period, skipping(progress, &seen, visit.Pruned)); err != nil {
				return err
			}
			if err := exportResults(tx, id, key, period, skipping(progress, &seen, visit.Result)); err != nil {
				return err
			}
		}
		if visit.Page == nil {
			return nil
		}
		const afterEveryStream = "\xff"
		if progress.stream != afterEveryStream {
			*progress = exportProgress{hasOverlay: true, stream: afterEveryStream}
		}
		const margin = ledger.Hour // a fault a little outside the period may explain a job in it
		span := ledger.Span{From: period.From.Unix() - margin, To: period.To.Unix() + margin}
		return exportPages(tx, span, visit.IsWanted, skipping(progress, new(0), visit.Page))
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
