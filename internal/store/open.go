package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	fileName    = "hpcanary.db"
	connections = 4
	// quickToCheck is the size up to which every page is checked in a fraction of a second.
	quickToCheck = 64 << 20
)

// ErrEmpty means that nothing has ever been recorded in the state folder.
var ErrEmpty = errors.New("nothing has been recorded yet")

// Open creates the folder and the database if need be. It checks every page of a small one.
func Open(dir string, log *slog.Logger) (*Store, error) {
	return openChecking(dir, sizeOf(filepath.Join(dir, fileName)) <= quickToCheck, log)
}

// OpenChecked is Open for a long run: it checks every page, however many there are.
func OpenChecked(dir string, log *slog.Logger) (*Store, error) { return openChecking(dir, true, log) }

// OpenExisting is Open for a reader: it checks only the header, and where there is no database it returns ErrEmpty.
func OpenExisting(dir string, log *slog.Logger) (*Store, error) {
	if _, err := os.Stat(filepath.Join(dir, fileName)); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrEmpty, dir)
	}
	return openChecking(dir, false, log)
}

func openChecking(dir string, everyPage bool, log *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("cannot make the state folder: %w; set state_dir to a folder that this user may write", err)
	}
	path := filepath.Join(dir, fileName)
	db := sql.OpenDB(connector{path: path})
	db.SetMaxOpenConns(connections)
	inspected := db
	if sizeOf(path+"-wal") > 0 { // a writer would merge that log into a file that it then refuses
		inspected = sql.OpenDB(connector{path: path, options: "&mode=ro"})
	}
	err := inspect(inspected, everyPage)
	if inspected != db {
		err = errors.Join(err, inspected.Close())
	}
	if err == nil {
		err = migrateIfAllowed(db, dir)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use %s: %w", path, WithAdvice(err)), db.Close())
	}
	return &Store{dir: dir, db: db, log: log, streams: map[stream]int64{}, queued: newChanges()}, nil
}

// migrateIfAllowed lets a reader without the right to write, or on a full disk, use an older schema that has today's tables.
func migrateIfAllowed(db *sql.DB, dir string) error {
	err := migrate(db, dir)
	_, cannotLock := errors.AsType[*fs.PathError](err)
	if !cannotLock && !isRefusal(err) {
		return err
	}
	if version, _ := readVersion(db); version >= oldestReadable {
		return nil
	}
	return err
}

// sizeOf is 0 for a file that is not there.
func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// inspect refuses a database that is damaged, newer or not ours.
func inspect(db *sql.DB, everyPage bool) error {
	if _, err := readVersion(db); err != nil || !everyPage {
		return err
	}
	var flaw string
	if err := db.QueryRow(`PRAGMA quick_check(1)`).Scan(&flaw); err != nil || flaw == "ok" {
		return err
	}
	return fmt.Errorf("%s; %s", flaw[strings.LastIndex(flaw, "\n")+1:], ifDamaged)
}

const ifDamaged = "the database is damaged: put a backup in its place, or move it aside to start afresh, with its -wal and -shm files in either case"

// advised is an error of SQLite's that has been given its fix. It hides the cause, so as to get only one.
type advised string

func (a advised) Error() string { return string(a) }

// WithAdvice adds the fix to an error that SQLite's own words do not explain.
func WithAdvice(err error) error {
	switch {
	case hasCode(err, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
		return advised(err.Error() + "; " + ifDamaged)
	case isRefusal(err):
		return advised(err.Error() + "; check that the disk has room, and that this user may write the folder")
	}
	return err
}

func isRefusal(err error) bool {
	return hasCode(err, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
}

func hasCode(err error, primary ...int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(primary, failure.Code()&0xff)
}

// connector decides for each connection how much the disk allows.
type connector struct{ path, options string }

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

// Connect falls back on reading where the disk refuses the log's index, which even a reader needs:
// on the file alone if the log is empty, and else on an index in memory.
func (c connector) Connect(context.Context) (driver.Conn, error) {
	source := url.URL{Scheme: "file", Path: c.path, RawQuery: "_txlock=immediate&_pragma=busy_timeout(15000)&_pragma=synchronous(FULL)&_pragma=journal_size_limit(8388608)" + c.options}
	conn, err := c.Driver().Open(source.String())
	switch {
	case !isRefusal(err) || sizeOf(c.path) == 0:
		return conn, err
	case sizeOf(c.path+"-wal") == 0:
		return c.Driver().Open(source.String() + "&immutable=1")
	}
	return c.Driver().Open(source.String() + "&mode=ro&readonly_shm=1")
}

// reconnectIfReadOnly closes the idle connections, since one that was opened for reading stays so when the disk recovers.
func reconnectIfReadOnly(db *sql.DB, err error) {
	const defaultIdle = 2
	if hasCode(err, sqlite3.SQLITE_READONLY) {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(defaultIdle)
	}
}
