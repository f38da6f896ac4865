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

// History calls visit with each result of the check that started in [from, to), oldest first, from every vantage and origin.
func (s *Store) History(check string, from, to time.Time, visit func(results.Result) error) error {
	rows, err := s.db.Query(`SELECT vantage, origin, first_ms, data FROM chunks JOIN streams ON streams.id = stream
		WHERE check_name = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms <= ? ORDER BY first_ms, chunks.id`,
		check, from.UnixMilli(), to.UnixMilli())
	if err != nil {
		return err
	}
	return scanChunks(rows, check, from, to, visit)
}

func scanStream(tx *sql.Tx, id int64, key stream, period results.Period, visit func(results.Result) error) error {
	rows, err := tx.Query(`SELECT ?, ?, first_ms, data FROM chunks WHERE stream = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ? ORDER BY first_ms, id`,
		key.vantage, key.origin, id, period.From.UnixMilli(), period.To.UnixMilli())
	if err != nil {
		return err
	}
	return scanChunks(rows, key.check, period.From, period.To, visit)
}

// Scan visits a check's scheduled results from one vantage, oldest first. It passes over those that are damaged.
func (s *Store) Scan(check, vantage string, period results.Period, visit func(results.Result)) error {
	return s.ScanOrigin(check, vantage, results.Scheduled, period, visit)
}

// ScanOrigin is Scan for any origin.
func (s *Store) ScanOrigin(check, vantage string, origin results.Origin, period results.Period, visit func(results.Result)) error {
	key := stream{check, vantage, origin}
	return s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		if err == nil {
			err = scanStream(tx, id, key, period, func(result results.Result) error { visit(result); return nil })
		}
		if errors.Is(err, errDamaged) {
			return nil
		}
		return err
	})
}

// Latest shortens the period from its start, until it holds about so many of the check's scheduled results.
func (s *Store) Latest(check, vantage string, period results.Period, most int) (results.Period, error) {
	var cut sql.NullInt64
	err := s.db.QueryRow(`SELECT max(last_ms) FROM (SELECT last_ms, sum(count) OVER (ORDER BY last_ms DESC) AS total FROM chunks JOIN streams ON streams.id = stream
		WHERE check_name = ? AND vantage = ? AND origin = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms < ?) WHERE total > ?`,
		check, vantage, results.Scheduled, period.From.UnixMilli(), period.To.UnixMilli(), most).Scan(&cut)
	if cut.Valid {
		period.From = time.UnixMilli(cut.Int64).In(period.From.Location())
	}
	return period, err
}

// scanChunks holds only overlapping chunks in memory. It names a damaged one after it has visited the rest.
func scanChunks(rows *sql.Rows, check string, from, to time.Time, visit func(results.Result) error) error {
	var waiting []results.Result
	var damage error
	visitBefore := func(limit time.Time) error {
		for ; len(waiting) > 0 && waiting[0].Start.Before(limit); waiting = waiting[1:] {
			if !waiting[0].Start.Before(from) && waiting[0].Start.Before(to) {
				if err := visit(waiting[0]); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := eachRow(rows, func() error {
		key := stream{check: check}
		var firstMilli int64
		var data []byte
		if err := rows.Scan(&key.vantage, &key.origin, &firstMilli, &data); err != nil {
			return err
		}
		decoded, err := decodeChunk(data, key)
		if err != nil && damage == nil {
			damage = fmt.Errorf("the results of %s from %s: %w", check, time.UnixMilli(firstMilli).UTC().Format(time.RFC3339), err)
		}
		if err := visitBefore(time.UnixMilli(firstMilli)); err != nil {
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
	return cmp.Or(visitBefore(to), damage)
}

// LatestRounds returns the last round of each check and origin that was seen from
// the vantage: its targets' results, and then its verdict.
func (s *Store) LatestRounds(vantage string) (rounds [][]results.Result, err error) {
	rows, err := s.db.Query(`SELECT check_name, origin, data FROM latest_rounds JOIN streams ON id = stream WHERE vantage = ?`, vantage)
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		key := stream{vantage: vantage}
		var data []byte
		if err := rows.Scan(&key.check, &key.origin, &data); err != nil {
			return err
		}
		if round, err := decodeChunk(data, key); err == nil && len(round) > 0 { // the next round replaces a damaged one
			rounds = append(rounds, round)
		}
		return nil
	})
	return rounds, err
}

// Checks names every check that has results.
func (s *Store) Checks() ([]string, error) {
	return readTexts(s.db.Query(`SELECT DISTINCT check_name FROM streams`))
}

// Scheduled names, by vantage, the checks that have scheduled results.
func (s *Store) Scheduled() (map[string][]string, error) {
	streams, err := s.allStreams()
	checks := map[string][]string{}
	for _, key := range streams {
		if key.origin == results.Scheduled {
			checks[key.vantage] = append(checks[key.vantage], key.check)
		}
	}
	return checks, err
}

func (s *Store) allStreams() (map[int64]stream, error) {
	rows, err := s.db.Query(`SELECT id, check_name, vantage, origin FROM streams`)
	if err != nil {
		return nil, err
	}
	streams := map[int64]stream{}
	return streams, eachRow(rows, func() error {
		var id int64
		var key stream
		err := rows.Scan(&id, &key.check, &key.vantage, &key.origin)
		streams[id] = key
		return err
	})
}
