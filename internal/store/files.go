package store

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

const creationLock = "migration.lock"

var (
	errCutToNothing = errors.New("it is empty, so something has cut it short; put a backup in its place, or remove it to start afresh")
	errReplaced     = errors.New("the database has been removed, replaced or emptied under this process; put it back, or restart hpcanary")
)

// createIfAbsent gives a new database its name only once it is whole. So one that is empty has always been damaged.
func createIfAbsent(dir string) error {
	path := filepath.Join(dir, fileName)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil // opening it says what else is wrong
	}
	lock := flock.New(filepath.Join(dir, creationLock))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil { // another process has made it meanwhile
		return nil
	}
	partial := path + ".new"
	for _, leftover := range []string{partial, partial + "-wal", partial + "-shm", partial + "-journal", path + "-wal", path + "-shm"} {
		_ = os.Remove(leftover) // most are not there
	}
	if err := create(partial); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

// create makes a database that holds nothing yet.
func create(path string) error {
	db := sql.OpenDB(connector{path: path})
	return errors.Join(applyMigrations(db, 0), db.Close())
}

// checkFiles comes before each commit, since SQLite would go on writing to a file that nobody can find any more.
// It also puts back the lock files of this process's claims.
func (s *Store) checkFiles() error {
	present, err := os.Stat(filepath.Join(s.dir, fileName))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errReplaced
	case err != nil:
		return err
	case !os.SameFile(present, s.file) || present.Size() == 0:
		return errReplaced
	}
	s.renewClaims()
	return nil
}
