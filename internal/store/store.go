// Package store keeps results and the job journal in SQLite. docs/storage.md describes the layout.
package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/results"
)

// Store is one state folder. Several processes may have it open at once.
type Store struct {
	dir string
	db  *sql.DB
	log *slog.Logger

	// writing is held through each write, since SQLite would have a second writer poll. It guards streams.
	writing sync.Mutex
	streams map[stream]int64

	lastOverlay atomic.Pointer[parsedOverlay]

	// mu guards the rest.
	mu      sync.Mutex
	queued  changes
	dropped int
	// spare is the room that the last commit's results had.
	spare []results.Result
	// timer is set while a commit is planned.
	timer *time.Timer
	// failure is that of the last commit.
	failure error
	closed  bool
	// patience, if set, is how long everything waits for its commit.
	patience time.Duration
}

// Dir is the state folder.
func (s *Store) Dir() string { return s.dir }

// Close commits what is queued.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return errors.Join(s.Flush(), s.db.Close())
}

// write commits all of the work, or none.
func (s *Store) write(work func(tx *sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(work)
}

func (s *Store) writeLocked(work func(tx *sql.Tx) error) error {
	err := transact(s.db, work)
	if err != nil {
		clear(s.streams) // some may have been made by the transaction that was lost
		reconnectIfReadOnly(s.db, err)
	}
	return err
}

func (s *Store) exec(statement string, args ...any) error {
	return s.write(func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	})
}

func transact(db *sql.DB, work func(tx *sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		_ = tx.Rollback() // the first error is the one to report
		return err
	}
	return tx.Commit()
}

// reading gives work one snapshot, and holds up no writer.
func (s *Store) reading(work func(tx *sql.Tx) error) error {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it has written nothing
	return work(tx)
}

// eachRow calls read for each row, and closes them.
func eachRow(rows *sql.Rows, read func() error) error {
	defer rows.Close()
	for rows.Next() {
		if err := read(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// readTexts takes the outcome of a query for one column of text.
func readTexts(rows *sql.Rows, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	var texts []string
	err = eachRow(rows, func() error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	})
	return texts, err
}
