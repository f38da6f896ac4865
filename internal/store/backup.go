package store

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	sqlite3 "modernc.org/sqlite/lib"
)

// Backup writes the database, as it is at one moment, to a new file while others go on writing.
// The copy gets that name only once it is whole and checked. Of a damaged database it saves what it can, and returns Losses.
func (s *Store) Backup(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s is there already; remove it, or give another name", path)
	}
	folder, err := os.MkdirTemp(filepath.Dir(path), ".hpcanary-backup-")
	if err != nil {
		return fmt.Errorf("cannot write beside %s: %w", path, err)
	}
	defer os.RemoveAll(folder)
	partial, err := filepath.Abs(filepath.Join(folder, fileName)) // SQLite would take a name that starts with file: for a URI
	var losses Losses
	if err == nil {
		losses, err = s.copyTo(partial)
	}
	if err != nil {
		return fmt.Errorf("no backup was made: %w", WithAdvice(err))
	}
	err = errors.Join(os.Chmod(partial, 0o640), os.Rename(partial, path))
	if err == nil && losses != nil {
		return losses
	}
	return err
}

func (s *Store) copyTo(path string) (Losses, error) {
	_, err := s.db.Exec(`VACUUM INTO ?`, path)
	if err == nil {
		err = finishCopy(path)
	}
	if !isDamage(err) && !hasCode(err, sqlite3.SQLITE_CONSTRAINT) {
		return nil, err
	}
	_ = os.Remove(path) // it may not have been begun
	return s.salvage(path)
}

// finishCopy sets the copy's journal mode, which VACUUM leaves out, and checks every page.
func finishCopy(path string) error {
	db := sql.OpenDB(connector{path: path})
	_, err := db.Exec(`PRAGMA journal_mode = WAL`)
	if err == nil {
		err = inspect(db, true)
	}
	if err == nil {
		err = checkRows(db)
	}
	return errors.Join(err, db.Close())
}
