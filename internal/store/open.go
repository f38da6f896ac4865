package store

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

const (
	fileName    = "hpcanary.db"
	connections = 4
	// quickToCheck is the size up to which every page is checked in a fraction of a second.
	quickToCheck = 64 << 20
)

// ErrEmpty means that nothing has ever been recorded in the state folder.
var ErrEmpty = errors.New("nothing has been recorded yet")

// Open creates the folder and the database if need be. It checks every page of a small database.
func Open(dir string, log *slog.Logger) (*Store, error) {
	isSmall := sizeOf(filepath.Join(dir, fileName)) <= quickToCheck
	return openChecking(dir, isSmall, log)
}

// OpenChecked is Open for a process that will run for long: it checks every page, however many there are.
func OpenChecked(dir string, log *slog.Logger) (*Store, error) { return openChecking(dir, true, log) }

// OpenExisting is Open for a reader. It checks only the header, and returns ErrEmpty if there is no database.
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
	release, err := keepOtherHostsOut(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{
		dir:       dir,
		log:       log,
		release:   sync.OnceFunc(release),
		exclusive: make(chan struct{}, 1),
		streamIDs: map[stream]int64{},
		queued:    newChanges(),
		recalled:  map[string][]byte{},
		claims:    map[string]*flock.Flock{},
	}
	if err := s.connect(everyPage); err != nil {
		release()
		return nil, fmt.Errorf("cannot use %s: %w", filepath.Join(dir, fileName), WithAdvice(err))
	}
	return s, nil
}

func (s *Store) connect(everyPage bool) (err error) {
	path := filepath.Join(s.dir, fileName)
	if err := createIfAbsent(s.dir); err != nil {
		return err
	}
	s.file, err = os.Stat(path)
	if err != nil {
		return err
	}
	if s.file.Size() == 0 {
		return errCutToNothing
	}
	s.db = sql.OpenDB(connector{path: path})
	s.db.SetMaxOpenConns(connections)
	err = inspectUntouched(s.db, path, everyPage)
	if err == nil {
		err = migrateIfAllowed(s.db, s.dir)
	}
	if err != nil {
		return errors.Join(err, s.db.Close())
	}
	return nil
}

// inspectUntouched is inspect, and leaves a database that it refuses as it was. If a kill has left
// a write-ahead log, it uses a read-only connection, since any other would merge that log into the file.
func inspectUntouched(db *sql.DB, path string, everyPage bool) error {
	if sizeOf(path+"-wal") == 0 {
		return inspect(db, everyPage)
	}
	readOnly := sql.OpenDB(connector{path: path, isReadOnly: true})
	err := inspect(readOnly, everyPage)
	return errors.Join(err, readOnly.Close())
}

// migrateIfAllowed migrates the schema. Where this user may not write, or the disk
// is full, it accepts an older schema that has today's tables.
func migrateIfAllowed(db *sql.DB, dir string) error {
	err := migrate(db, dir)
	_, cannotLock := errors.AsType[*fs.PathError](err)
	if !cannotLock && !isDiskRefusal(err) {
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
	lastLine := flaw[strings.LastIndex(flaw, "\n")+1:]
	return flawError(lastLine)
}
