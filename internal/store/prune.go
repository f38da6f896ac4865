package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// Prune deletes the raw results of the days that ended by then. The summary of a day's scheduled
// results takes their place in the same commit. A day with a damaged chunk, or one that a trial rests on, is left as it is.
func (s *Store) Prune(ctx context.Context, before time.Time) error {
	trials, err := s.Trials()
	if err != nil {
		return err
	}
	streams, err := s.allStreams()
	for id, key := range streams {
		var days []summarised
		err = errors.Join(err, s.reading(func(tx *sql.Tx) (err error) {
			days, err = readDays(tx, "", id)
			return err
		}))
		for _, old := range days {
			if !old.day.period().To.After(before) && !isEvidence(trials, key.check, old.day) && ctx.Err() == nil {
				err = errors.Join(err, s.pruneDay(key, old))
			}
		}
	}
	return err
}

// pruneDay sums up outside the commit, so that it holds up no writer, and gives up if one came meanwhile.
func (s *Store) pruneDay(key stream, old summarised) error {
	var summary health.Summary
	if key.origin == results.Scheduled {
		if err := s.reading(func(tx *sql.Tx) (err error) {
			summary, err = summarise(tx, old.stream, key, old.day.period())
			return err
		}); err != nil {
			return err
		}
	}
	return s.write(func(tx *sql.Tx) error {
		outcome, err := tx.Exec(`DELETE FROM days WHERE stream = ? AND day = ? AND writes = ?`, old.stream, old.day, old.writes)
		if err != nil {
			return err
		}
		if deleted, err := outcome.RowsAffected(); err != nil || deleted == 0 {
			return err
		}
		if !summary.First.IsZero() {
			err = addPruned(tx, old.stream, summary)
		}
		return errors.Join(err, dropResults(tx, old.stream, old.day, func(results.Result) bool { return true }))
	})
}

func addPruned(tx *sql.Tx, id int64, summary health.Summary) error {
	_, err := tx.Exec(`INSERT INTO pruned VALUES (?, ?, ?, ?, ?)`, id, summary.First.UnixMilli(), summary.Last.UnixMilli(), encodeSummary(summary), encodeHours(summary.Hours))
	return err
}

// dropResults takes the chosen results of a day out of their chunks.
func dropResults(tx *sql.Tx, id int64, dropped day, isChosen func(results.Result) bool) error {
	period := dropped.period()
	from := period.From.UnixMilli()
	to := period.To.UnixMilli()
	rows, err := tx.Query(`DELETE FROM chunks WHERE stream = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ? RETURNING sealed, data`, id, from, to)
	if err != nil {
		return err
	}
	var rest []chunk
	err = eachRow(rows, func() error {
		var sealed bool
		var data []byte
		if err := rows.Scan(&sealed, &data); err != nil {
			return err
		}
		decoded, err := decodeChunk(data, stream{})
		decoded = slices.DeleteFunc(decoded, func(result results.Result) bool { return period.Holds(result.Start) && isChosen(result) })
		if len(decoded) > 0 {
			rest = append(rest, newChunk(decoded, sealed))
		}
		return err
	})
	for _, kept := range rest {
		err = errors.Join(err, kept.insert(tx, id))
	}
	return err
}
