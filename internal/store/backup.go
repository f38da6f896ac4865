package store

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Backup writes the database, as it is at one moment, to a new file while others go on writing.
// The copy gets that name only once it is whole and checked.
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
	if err == nil {
		_, err = s.db.Exec(`VACUUM INTO ?`, partial)
	}
	if err == nil {
		err = finishCopy(partial)
	}
	if err != nil {
		return fmt.Errorf("no backup was made: %w", WithAdvice(err))
	}
	return errors.Join(os.Chmod(partial, 0o640), os.Rename(partial, path))
}

// finishCopy sets the copy's journal mode, which VACUUM leaves out, and checks every page.
func finishCopy(path string) error {
	db := sql.OpenDB(connector{path: path})
	_, err := db.Exec(`PRAGMA journal_mode = WAL`)
	if err == nil {
		err = inspect(db, true)
	}
	return errors.Join(err, db.Close())
}
