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

// Prune deletes the raw results of the days that ended by then. The summary of a day's scheduled results takes
// their place in the same commit. A day with a damaged chunk, one that a trial rests on, and one that has been
// imported since then, are left as they are.
func (s *Store) Prune(ctx context.Context, before time.Time) error {
	trials, err := s.Trials()
	if err != nil {
		return err
	}
	imports, _ := LoadMemo[[]importedDays](s, importedDaysMemo)
	streams, err := s.allStreams()
	for id, key := range streams {
		var days []dayRow
		readErr := s.reading(func(tx *sql.Tx) (err error) {
			days, err = readDays(tx, id)
			return err
		})
		err = errors.Join(err, readErr)
		for _, row := range days {
			if row.day.period().To.After(before) || ctx.Err() != nil {
				break
			}
			isEvidence := slices.ContainsFunc(trials, func(trial Trial) bool { return trial.restsOn(key.check, row.day) })
			isFreshImport := slices.ContainsFunc(imports, func(one importedDays) bool {
				return one.At.After(before) && one.First <= row.day && row.day <= one.Last
			})
			if !isEvidence && !isFreshImport {
				err = errors.Join(err, s.pruneDay(key, row))
			}
		}
	}
	return err
}

// pruneDay makes the summary before it begins to write, so that it holds up no writer.
// If the day has changed by then, it leaves it for the next time.
func (s *Store) pruneDay(key stream, row dayRow) error {
	var summary health.Summary
	if key.origin == results.Scheduled {
		err := s.reading(func(tx *sql.Tx) (err error) {
			summary, err = summarise(tx, row.stream, key, row.day.period())
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.write(func(tx *sql.Tx) error {
		outcome, err := tx.Exec(`DELETE FROM days WHERE stream = ? AND day = ? AND writes = ?`, row.stream, row.day, row.writes)
		if err != nil {
			return err
		}
		deleted, err := outcome.RowsAffected()
		if err != nil || deleted == 0 {
			return err
		}
		if !summary.First.IsZero() {
			err = insertPruned(tx, row.stream, summary)
		}
		everyResult := func(results.Result) bool { return true }
		return errors.Join(err, deleteResults(tx, row.stream, row.day, everyResult))
	})
}

func insertPruned(tx *sql.Tx, id int64, summary health.Summary) error {
	first := summary.First.UnixMilli()
	last := summary.Last.UnixMilli()
	_, err := tx.Exec(`INSERT INTO pruned VALUES (?, ?, ?, ?, ?)`, id, first, last, encodeSummary(summary), encodeHours(summary.Hours))
	return err
}

// prunedIn returns the summaries of pruned results that reach into the period, whole and with their hours.
func prunedIn(tx *sql.Tx, id int64, period results.Period) (summaries []health.Summary, err error) {
	const query = `SELECT summary, hours FROM pruned WHERE stream = ? AND last_ms >= ? AND first_ms < ? ORDER BY first_ms`
	rows, err := tx.Query(query, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		var data, hours []byte
		if err := rows.Scan(&data, &hours); err != nil {
			return err
		}
		summary, _, err := decodeSummary(data, hours)
		summaries = append(summaries, summary)
		return err
	})
	return summaries, err
}

// deleteResults deletes the chosen results of a day. It deletes each chunk that reaches into the day, and inserts what remains of it.
func deleteResults(tx *sql.Tx, id int64, on day, isChosen func(results.Result) bool) error {
	const query = `DELETE FROM chunks WHERE stream = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ? RETURNING sealed, data`
	period := on.period()
	rows, err := tx.Query(query, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return err
	}
	isDeleted := func(result results.Result) bool { return period.Holds(result.Start) && isChosen(result) }
	var remains []chunk
	err = eachRow(rows, func() error {
		var isSealed bool
		var data []byte
		if err := rows.Scan(&isSealed, &data); err != nil {
			return err
		}
		decoded, err := decodeChunk(data, stream{})
		kept := slices.DeleteFunc(decoded, isDeleted)
		if len(kept) > 0 {
			remains = append(remains, newChunk(kept, isSealed))
		}
		return err
	})
	for _, part := range remains {
		err = errors.Join(err, part.insert(tx, id))
	}
	return err
}
