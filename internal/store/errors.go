package store

import (
	"errors"
	"slices"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

var errDamaged = errors.New("a stored chunk is damaged; restore the database from a backup, or choose other dates")

const adviceIfDamaged = "the database is damaged: put a backup in its place, and move the old file aside with its -wal and -shm files. " +
	"If you have none, hpcanary backup FILE saves all that can still be read"

// flawError is what SQLite's check of all pages has found.
type flawError string

func (f flawError) Error() string { return string(f) + "; " + adviceIfDamaged }

// advisedError is an error of SQLite's with its fix. It does not wrap the cause, so that the fix is not added a second time.
type advisedError string

func (a advisedError) Error() string { return string(a) }

// WithAdvice adds the fix to an error that SQLite's own words do not explain.
func WithAdvice(err error) error {
	switch {
	case hasCode(err, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
		return advisedError(err.Error() + "; " + adviceIfDamaged)
	case isDiskRefusal(err):
		return advisedError(err.Error() + "; check that the disk has room, and that this user may write the folder")
	}
	return err
}

func isDiskRefusal(err error) bool {
	return hasCode(err, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
}

// hasCode reports whether an error is SQLite's, with one of these primary result codes.
func hasCode(err error, primary ...int) bool {
	failure, isOfSQLite := errors.AsType[*sqlite.Error](err)
	return isOfSQLite && slices.Contains(primary, failure.Code()&0xff)
}
