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

// Store is one state folder. Several processes of one host may have it open at once.
type Store struct {
	dir string
	db  *sql.DB
	log *slog.Logger
	// release lets other hosts use the folder again.
	release func()

	// writing is held through each write, since SQLite would make a second writer poll. It also guards streamIDs.
	writing   sync.Mutex
	streamIDs map[stream]int64

	lastOverlay atomic.Pointer[parsedOverlay]

	// mu guards the rest.
	mu     sync.Mutex
	queued changes
	// dropped counts the results that the queue has had no room for since the last commit.
	dropped int
	// spare is the emptied slice of the last commit's results, kept to be used again.
	spare []results.Result
	// timer is set while a commit is planned.
	timer *time.Timer
	// failure is the error of the last commit.
	failure error
	closed  bool
	// commitEvery is set only by CommitOnlyEvery.
	commitEvery time.Duration
}

// Dir is the state folder.
func (s *Store) Dir() string { return s.dir }

// Close commits what is queued, and closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	defer s.release()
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
		clear(s.streamIDs) // some may have been made by the transaction that was lost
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

// reading gives the work one snapshot of the database. It holds up no writer.
func (s *Store) reading(work func(tx *sql.Tx) error) error {
	tx, err := s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // it has written nothing
	return work(tx)
}

// eachRow calls read for each row, and then closes the rows.
func eachRow(rows *sql.Rows, read func() error) error {
	defer rows.Close()
	for rows.Next() {
		if err := read(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// readTexts reads one column of text. It takes both values that a query returns.
func readTexts(rows *sql.Rows, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	var texts []string
	err = eachRow(rows, func() error {
		var text string
		err := rows.Scan(&text)
		texts = append(texts, text)
		return err
	})
	return texts, err
}
