package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"hpcanary/results"
)

// ErrNoRun means that no run is kept under a name.
var ErrNoRun = errors.New("no such run is kept")

// Run is what one probe command asked for and found.
type Run struct {
	// Started is when it began. A run that repeats part of another has the start of that other.
	Started     time.Time  `json:"started"`
	Suite       string     `json:"suite,omitempty"`
	Nodes       string     `json:"nodes,omitempty"`
	Reservation string     `json:"reservation,omitempty"`
	Compare     string     `json:"compare,omitempty"`
	Checks      []RunCheck `json:"checks"`
}

// RunCheck is one check of a run.
type RunCheck struct {
	Check  string `json:"check"`
	Digest string `json:"digest"`
	// Round is its targets' results and then its verdict. KeepRun stores it as Vantage and Chunk.
	Round   []results.Result `json:"-"`
	Vantage string           `json:"vantage"`
	Chunk   []byte           `json:"chunk"`
}

// KeepRun replaces any run of that name.
func (s *Store) KeepRun(name string, run Run) error {
	for i, check := range run.Checks {
		run.Checks[i].Vantage = check.Round[0].Vantage
		run.Checks[i].Chunk = encodeChunk(check.Round)
	}
	record, err := json.Marshal(run)
	if err == nil {
		err = s.exec(`INSERT OR REPLACE INTO runs VALUES (?, ?, ?)`, name, time.Now().UnixMilli(), string(record))
	}
	return err
}

// DropRuns deletes the runs whose names start with the prefix and that were kept before the time.
func (s *Store) DropRuns(prefix string, before time.Time) error {
	return s.exec(`DELETE FROM runs WHERE instr(name, ?) = 1 AND kept_ms < ?`, prefix, before.UnixMilli())
}

// Run returns the run of that name, or ErrNoRun.
func (s *Store) Run(name string) (run Run, err error) {
	var record []byte
	err = s.db.QueryRow(`SELECT record FROM runs WHERE name = ?`, name).Scan(&record)
	if errors.Is(err, sql.ErrNoRows) {
		return Run{}, ErrNoRun
	}
	if err == nil {
		run, err = decodeRun(record)
	}
	if err != nil {
		return Run{}, fmt.Errorf("cannot read the run %s: %w", name, err)
	}
	return run, nil
}

func decodeRun(record []byte) (run Run, err error) {
	if err := json.Unmarshal(record, &run); err != nil {
		return run, err
	}
	for i := range run.Checks {
		check := &run.Checks[i]
		key := stream{check: check.Check, vantage: check.Vantage, origin: results.Adhoc}
		check.Round, err = decodeChunk(check.Chunk, key)
		if err != nil {
			return run, err
		}
		if len(check.Round) == 0 {
			return run, errDamaged
		}
	}
	return run, nil
}

// RunNames lists the runs whose names start with the prefix, without that prefix, the latest first.
func (s *Store) RunNames(prefix string) ([]string, error) {
	const query = `SELECT substr(name, length(?1) + 1) FROM runs WHERE instr(name, ?1) = 1 ORDER BY kept_ms DESC`
	return readTexts(s.db.Query(query, prefix))
}
