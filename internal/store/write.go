package store

import (
	"database/sql"
	"slices"
	"time"

	"hpcanary/results"
)

// Each commit adds a small, loose chunk to a stream. Loose chunks are merged from time to time, until one is large enough to be sealed.
const (
	// sealedResults is the size from which a chunk is sealed. It then compresses well, and is still quick to read.
	// No later commit of results rewrites a sealed chunk.
	sealedResults = 1024
	// mostLooseChunks is how many loose chunks a stream may have before they are merged.
	mostLooseChunks = 16
)

// writeResults appends results to their streams, and replaces the streams' latest rounds.
func (s *Store) writeResults(tx *sql.Tx, pending []results.Result, rounds map[stream][]results.Result) error {
	for key, added := range groupByStream(pending) {
		id, err := s.streamID(tx, key)
		if err != nil {
			return err
		}
		if err := appendResults(tx, id, added); err != nil {
			return err
		}
	}
	for key, round := range rounds {
		id, err := s.streamID(tx, key)
		if err != nil {
			return err
		}
		if _, err := tx.Exec(`INSERT OR REPLACE INTO latest_rounds VALUES (?, ?)`, id, encodeChunk(round)); err != nil {
			return err
		}
	}
	return nil
}

// groupByStream takes the results a row of one stream at a time. Most streams have only one such row, which then needs no copy.
func groupByStream(pending []results.Result) map[stream][]results.Result {
	byStream := map[stream][]results.Result{}
	for len(pending) > 0 {
		key := streamOf(pending[0])
		size := 1
		for size < len(pending) && streamOf(pending[size]) == key {
			size++
		}
		if byStream[key] == nil {
			byStream[key] = slices.Clip(pending[:size])
		} else {
			byStream[key] = append(byStream[key], pending[:size]...)
		}
		pending = pending[size:]
	}
	return byStream
}

// appendResults adds results to a stream as a loose chunk. If there are enough, it merges them with the loose chunks that are there.
func appendResults(tx *sql.Tx, id int64, added []results.Result) error {
	for i, result := range added {
		if i > 0 && dayOf(result.Start) == dayOf(added[i-1].Start) {
			continue
		}
		if err := touchDay(tx, id, dayOf(result.Start)); err != nil {
			return err
		}
	}
	const countLoose = `SELECT count(*), coalesce(sum(count), 0) FROM chunks WHERE stream = ? AND sealed = 0`
	var looseChunks, looseResults int
	if err := tx.QueryRow(countLoose, id).Scan(&looseChunks, &looseResults); err != nil {
		return err
	}
	if looseChunks >= mostLooseChunks || looseResults+len(added) >= sealedResults {
		loose, err := takeLoose(tx, id)
		if err != nil {
			return err
		}
		if len(loose) > 0 {
			added = append(loose, added...)
		}
	}
	for len(added) > 0 {
		size := len(added)
		if size >= 4*sealedResults { // it is split so that what remains is large enough to be sealed too
			size = 2 * sealedResults
		}
		part := newChunk(added[:size], size >= sealedResults)
		if err := part.insert(tx, id); err != nil {
			return err
		}
		added = added[size:]
	}
	return nil
}

// takeLoose deletes a stream's loose chunks, and returns their results. It seals a chunk that
// cannot be read and leaves it where it is, so that it is not lost and does not stop new results.
func takeLoose(tx *sql.Tx, id int64) (loose []results.Result, err error) {
	rows, err := tx.Query(`SELECT id, data FROM chunks WHERE stream = ? AND sealed = 0 ORDER BY id`, id)
	if err != nil {
		return nil, err
	}
	var damaged []int64
	err = eachRow(rows, func() error {
		var chunkID int64
		var data []byte
		err := rows.Scan(&chunkID, &data)
		decoded, decodeErr := decodeChunk(data, stream{})
		if decodeErr != nil {
			damaged = append(damaged, chunkID)
		}
		loose = append(loose, decoded...)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, chunkID := range damaged {
		if _, err := tx.Exec(`UPDATE chunks SET sealed = 1 WHERE id = ?`, chunkID); err != nil {
			return nil, err
		}
	}
	_, err = tx.Exec(`DELETE FROM chunks WHERE stream = ? AND sealed = 0`, id)
	return loose, err
}

// chunk is results of one stream, encoded and ready to insert.
type chunk struct {
	// first and last are the earliest and the latest start.
	first, last time.Time
	count       int
	isSealed    bool
	data        []byte
}

func byStart(a, b results.Result) int { return a.Start.Compare(b.Start) }

func newChunk(all []results.Result, isSealed bool) chunk {
	return chunk{
		first:    slices.MinFunc(all, byStart).Start,
		last:     slices.MaxFunc(all, byStart).Start,
		count:    len(all),
		isSealed: isSealed,
		data:     encodeChunk(all),
	}
}

func (c chunk) insert(tx *sql.Tx, streamID int64) error {
	const insert = `INSERT INTO chunks (stream, first_ms, last_ms, count, sealed, data) VALUES (?, ?, ?, ?, ?, ?)`
	_, err := tx.Exec(insert, streamID, c.first.UnixMilli(), c.last.UnixMilli(), c.count, c.isSealed, c.data)
	return err
}
