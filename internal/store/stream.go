package store

import (
	"database/sql"
	"errors"

	"hpcanary/results"
)

// stream is the results of a check from one vantage and origin, for all of its targets.
type stream struct {
	check, vantage string
	origin         results.Origin
}

func streamOf(result results.Result) stream {
	return stream{check: result.Check, vantage: result.Vantage, origin: result.Origin}
}

func scheduledStream(check, vantage string) stream {
	return stream{check: check, vantage: vantage, origin: results.Scheduled}
}

func (s stream) String() string { return s.check + " " + s.vantage + " " + string(s.origin) }

// streamID returns a stream's id, and adds the stream if it is new. The caller must hold s.writing.
func (s *Store) streamID(tx *sql.Tx, key stream) (id int64, err error) {
	if id, isKnown := s.streamIDs[key]; isKnown {
		return id, nil
	}
	// The update changes nothing. It is there so that a row which exists returns its id too.
	const upsert = `INSERT INTO streams (check_name, vantage, origin) VALUES (?, ?, ?)
		ON CONFLICT DO UPDATE SET origin = origin RETURNING id`
	err = tx.QueryRow(upsert, key.check, key.vantage, key.origin).Scan(&id)
	if err == nil {
		s.streamIDs[key] = id
	}
	return id, err
}

// findStream returns a stream's id. For one that is not there it returns 0, with which any query finds nothing.
func findStream(tx *sql.Tx, key stream) (id int64, err error) {
	const query = `SELECT id FROM streams WHERE check_name = ? AND vantage = ? AND origin = ?`
	err = tx.QueryRow(query, key.check, key.vantage, key.origin).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return id, err
}

// allStreams returns the streams by their ids.
func (s *Store) allStreams() (map[int64]stream, error) {
	rows, err := s.db.Query(`SELECT id, check_name, vantage, origin FROM streams`)
	if err != nil {
		return nil, err
	}
	streams := map[int64]stream{}
	err = eachRow(rows, func() error {
		var id int64
		var key stream
		err := rows.Scan(&id, &key.check, &key.vantage, &key.origin)
		streams[id] = key
		return err
	})
	return streams, err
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
