package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"hpcanary/results"
)

// Store is one state folder. Several processes of one host may have it open at once.
type Store struct {
	dir string
	db  *sql.DB
	log *slog.Logger
	// release lets other hosts use the folder again.
	release func()

	// file is the database as it was opened.
	file os.FileInfo
	// hungWork counts the calls that were given up on, and have not ended.
	hungWork atomic.Int32
	// exclusive holds a token while a goroutine is in Exclusively.
	exclusive chan struct{}

	// writing is held through each write, since SQLite would make a second writer poll. It also guards streamIDs.
	writing   sync.Mutex
	streamIDs map[stream]int64

	lastOverlay atomic.Pointer[parsedOverlay]
	onNewJob    atomic.Pointer[func()]

	// mu guards the rest.
	mu     sync.Mutex
	queued changes
	// dropped counts the results that the queue has had no room for since the last commit.
	dropped int
	// emptied is the slice of the last commit's results, kept to be used again.
	emptied []results.Result
	// timer is set while a commit is planned.
	timer *time.Timer
	// failure is the error of the last commit, and failingSince is when the first of such commits in a row was tried.
	failure      error
	failingSince time.Time
	// usesSpare is set by UseSpare. IsSpared means that the spare file took what the last commit could not.
	usesSpare, isSpared bool
	// recalled has each memo as it was last read or written, for when the disk does not answer.
	recalled map[string][]byte
	// claims are those that this process holds, by name.
	claims map[string]*flock.Flock
	closed bool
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
	defer func() { _ = s.doUnlessHung(func() error { s.release(); return nil }) }()
	return errors.Join(s.Flush(), s.doUnlessHung(s.db.Close))
}

// write commits all of the work, or none.
func (s *Store) write(work func(tx *sql.Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeLocked(work)
}

func (s *Store) writeLocked(work func(tx *sql.Tx) error) error {
	if err := s.checkFiles(); err != nil {
		return err
	}
	err := transact(s.db, work)
	if err != nil {
		clear(s.streamIDs) // some may have been made by the transaction that was lost
		reconnectIfReadOnly(s.db, err)
	}
	return err
}

func (s *Store) exec(statement string, args ...any) error {
	execute := func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	}
	return s.doUnlessHung(func() error { return s.write(execute) })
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
