// Package store keeps results and the job journal in SQLite. docs/storage.md describes the layout.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // the driver

	"hpcanary/results"
)

const fileName = "hpcanary.db"

// ErrEmpty means that nothing has ever been recorded in the state folder.
var ErrEmpty = errors.New("nothing has been recorded yet")

// Store is one state folder. Several processes may have it open at once.
type Store struct {
	dir string
	db  *sql.DB
	log *slog.Logger

	// flushing is held through a whole commit, so that results are stored in order.
	flushing sync.Mutex
	streams  map[stream]int64

	// remembering keeps a retry from putting an old memo over a new one.
	remembering sync.Mutex

	mu      sync.Mutex
	pending []results.Result
	rounds  map[stream][]results.Result
	dropped int
	// unsaved holds the memos that could not be written.
	unsaved map[string][]byte
}

// Open creates the folder and the database if need be.
func Open(dir string, log *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot make the state folder: %w; set state_dir to a folder that this user may write", err)
	}
	path := filepath.Join(dir, fileName)
	source := url.URL{Scheme: "file", Path: path, RawQuery: "_txlock=immediate&_pragma=busy_timeout(15000)&_pragma=synchronous(FULL)"}
	if isReadOnly(dir) {
		source.RawQuery += "&immutable=1"
	}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(4)
	if err := migrate(db, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s: %w", path, err), db.Close())
	}
	return &Store{
		dir: dir, db: db, log: log,
		streams: map[stream]int64{}, rounds: map[stream][]results.Result{}, unsaved: map[string][]byte{},
	}, nil
}

// isReadOnly reports whether SQLite could not make the log file that even a reader needs.
func isReadOnly(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, fileName+"-wal"))
	return errors.Is(err, fs.ErrNotExist) && unix.Access(dir, unix.W_OK) != nil
}

// OpenExisting is Open for a reader: where there is no database it creates none, and returns ErrEmpty.
func OpenExisting(dir string, log *slog.Logger) (*Store, error) {
	if _, err := os.Stat(filepath.Join(dir, fileName)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrEmpty, dir)
	}
	return Open(dir, log)
}

// Dir is the state folder.
func (s *Store) Dir() string { return s.dir }

// Close commits what is pending.
func (s *Store) Close() error { return errors.Join(s.Flush(), s.db.Close()) }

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
