package store

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/results"
)

// The queries of chunks say "sealed IN (0, 1)", which is always true. It lets SQLite use the later columns of chunks_by_time.

// History visits each result of the check that started in [from, to), oldest first, from every vantage and origin.
// If a chunk is damaged, it visits the rest and then returns an error that names it.
func (s *Store) History(check string, from, to time.Time, visit func(results.Result) error) error {
	const query = `SELECT vantage, origin, first_ms, data FROM chunks JOIN streams ON streams.id = stream
		WHERE check_name = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms <= ? ORDER BY first_ms, chunks.id`
	rows, err := s.db.Query(query, check, from.UnixMilli(), to.UnixMilli())
	if err != nil {
		return err
	}
	return scanChunks(rows, check, results.Period{From: from, To: to}, visit)
}

// Scan visits a check's scheduled results from one vantage, oldest first. It passes over those that are damaged.
func (s *Store) Scan(check, vantage string, period results.Period, visit func(results.Result)) error {
	return s.ScanOrigin(check, vantage, results.Scheduled, period, visit)
}

// ScanOrigin is Scan for any origin.
func (s *Store) ScanOrigin(check, vantage string, origin results.Origin, period results.Period, visit func(results.Result)) error {
	key := stream{check: check, vantage: vantage, origin: origin}
	err := s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		if err != nil {
			return err
		}
		return scanStream(tx, id, key, period, func(result results.Result) error {
			visit(result)
			return nil
		})
	})
	if errors.Is(err, errDamaged) {
		return nil
	}
	return err
}

// scanStream is History for one stream, inside a transaction.
func scanStream(tx *sql.Tx, id int64, key stream, period results.Period, visit func(results.Result) error) error {
	const query = `SELECT ?, ?, first_ms, data FROM chunks
		WHERE stream = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ? ORDER BY first_ms, id`
	rows, err := tx.Query(query, key.vantage, key.origin, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return err
	}
	return scanChunks(rows, key.check, period, visit)
}

// scanChunks visits the results of the period, oldest first. The rows are a vantage, an origin, first_ms and data, by first_ms.
// Chunks may overlap in time, so a result waits until no later chunk can hold an earlier one. Only those are kept in memory.
func scanChunks(rows *sql.Rows, check string, period results.Period, visit func(results.Result) error) error {
	var waiting []results.Result
	visitBefore := func(limit time.Time) error {
		for ; len(waiting) > 0 && waiting[0].Start.Before(limit); waiting = waiting[1:] {
			if !period.Holds(waiting[0].Start) {
				continue
			}
			if err := visit(waiting[0]); err != nil {
				return err
			}
		}
		return nil
	}
	var firstDamage error
	err := eachRow(rows, func() error {
		key := stream{check: check}
		var firstMilli int64
		var data []byte
		if err := rows.Scan(&key.vantage, &key.origin, &firstMilli, &data); err != nil {
			return err
		}
		first := time.UnixMilli(firstMilli).UTC()
		decoded, err := decodeChunk(data, key)
		if err != nil && firstDamage == nil {
			firstDamage = fmt.Errorf("the results of %s from %s: %w", check, first.Format(time.RFC3339), err)
		}
		if err := visitBefore(first); err != nil {
			return err
		}
		waiting = append(waiting, decoded...)
		if !slices.IsSortedFunc(waiting, byStart) {
			slices.SortStableFunc(waiting, byStart)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return cmp.Or(visitBefore(period.To), firstDamage)
}

// ShortenToLatest moves the start of a period forward, until it holds about so many of the check's scheduled results.
func (s *Store) ShortenToLatest(check, vantage string, period results.Period, most int) (results.Period, error) {
	const query = `SELECT max(last_ms) FROM (
		SELECT last_ms, sum(count) OVER (ORDER BY last_ms DESC) AS total FROM chunks JOIN streams ON streams.id = stream
		WHERE check_name = ? AND vantage = ? AND origin = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ?
	) WHERE total > ?`
	var start sql.NullInt64
	row := s.db.QueryRow(query, check, vantage, results.Scheduled, period.From.UnixMilli(), period.To.UnixMilli(), most)
	err := row.Scan(&start)
	if start.Valid {
		period.From = time.UnixMilli(start.Int64).In(period.From.Location())
	}
	return period, err
}

// LatestRounds returns the last round of each check and origin that was seen from
// the vantage: its targets' results, and then its verdict.
func (s *Store) LatestRounds(vantage string) ([][]results.Result, error) {
	return unlessHung(s, func() ([][]results.Result, error) { return s.readLatestRounds(vantage) })
}

func (s *Store) readLatestRounds(vantage string) (rounds [][]results.Result, err error) {
	const query = `SELECT check_name, origin, data FROM latest_rounds JOIN streams ON id = stream WHERE vantage = ?`
	rows, err := s.db.Query(query, vantage)
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		key := stream{vantage: vantage}
		var data []byte
		if err := rows.Scan(&key.check, &key.origin, &data); err != nil {
			return err
		}
		round, err := decodeChunk(data, key)
		if err == nil && len(round) > 0 { // a damaged round is left out, and the next one replaces it
			rounds = append(rounds, round)
		}
		return nil
	})
	return rounds, err
}
