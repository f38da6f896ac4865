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
	// Started is that of the first run, for one that repeats part of another.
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
	// Round is its targets' results and then its verdict, and is stored as Chunk.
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

// Run returns the run of that name.
func (s *Store) Run(name string) (run Run, err error) {
	var record []byte
	err = s.db.QueryRow(`SELECT record FROM runs WHERE name = ?`, name).Scan(&record)
	if errors.Is(err, sql.ErrNoRows) {
		return run, ErrNoRun
	} else if err == nil {
		err = json.Unmarshal(record, &run)
	}
	for i := 0; err == nil && i < len(run.Checks); i++ {
		check := &run.Checks[i]
		check.Round, err = decodeChunk(check.Chunk, stream{check.Check, check.Vantage, results.Adhoc})
		if err == nil && len(check.Round) == 0 {
			err = errDamaged
		}
	}
	if err != nil {
		return Run{}, fmt.Errorf("cannot read the run %s: %w", name, err)
	}
	return run, nil
}

// RunNames lists what follows the prefix in the names of runs, the latest first.
func (s *Store) RunNames(prefix string) ([]string, error) {
	return readTexts(s.db.Query(`SELECT substr(name, length(?1) + 1) FROM runs WHERE instr(name, ?1) = 1 ORDER BY kept_ms DESC`, prefix))
}
