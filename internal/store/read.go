package store

import (
	"fmt"
	"slices"
	"time"

	"hpcanary/results"
)

// History calls visit with each result of the check that started in [from, to),
// oldest first, from every vantage and origin. It holds only overlapping chunks in memory.
func (s *Store) History(check string, from, to time.Time, visit func(results.Result) error) error {
	rows, err := s.db.Query(`SELECT vantage, origin, first_ms, data FROM chunks JOIN streams ON streams.id = stream
		WHERE check_name = ? AND sealed IN (0, 1) AND last_ms >= ? AND first_ms <= ? ORDER BY first_ms, chunks.id`,
		check, from.UnixMilli(), to.UnixMilli())
	if err != nil {
		return err
	}
	var waiting []results.Result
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
	err = eachRow(rows, func() error {
		key := stream{check: check}
		var firstMilli int64
		var data []byte
		if err := rows.Scan(&key.vantage, &key.origin, &firstMilli, &data); err != nil {
			return err
		}
		decoded, err := decodeChunk(data, key)
		if err != nil {
			return fmt.Errorf("the results of %s from %s: %w", check, time.UnixMilli(firstMilli).UTC().Format(time.RFC3339), err)
		}
		if err := visitBefore(time.UnixMilli(firstMilli)); err != nil {
			return err
		}
		waiting = append(waiting, decoded...)
		slices.SortStableFunc(waiting, func(a, b results.Result) int { return a.Start.Compare(b.Start) })
		return nil
	})
	if err != nil {
		return err
	}
	return visitBefore(to)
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
