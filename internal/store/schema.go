package store

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/gofrs/flock"
)

// applicationID marks a database as ours. It spells "hpcy".
const applicationID = 0x68706379

// migrations[n] takes the schema from version n to n+1. A released one is never edited.
var migrations = []string{`
CREATE TABLE streams (
	id         INTEGER PRIMARY KEY,
	check_name TEXT NOT NULL,
	vantage    TEXT NOT NULL,
	origin     TEXT NOT NULL,
	UNIQUE (check_name, vantage, origin)
) STRICT;

CREATE TABLE chunks (
	id       INTEGER PRIMARY KEY,
	stream   INTEGER NOT NULL REFERENCES streams,
	first_ms INTEGER NOT NULL,
	last_ms  INTEGER NOT NULL,
	count    INTEGER NOT NULL,
	sealed   INTEGER NOT NULL,
	data     BLOB NOT NULL
) STRICT;
CREATE INDEX chunks_by_time ON chunks (stream, sealed, last_ms, first_ms, count);

CREATE TABLE days (
	stream  INTEGER NOT NULL REFERENCES streams,
	day     INTEGER NOT NULL,
	writes  INTEGER NOT NULL,
	summary BLOB,
	PRIMARY KEY (stream, day)
) STRICT, WITHOUT ROWID;

CREATE TABLE pruned (
	stream   INTEGER NOT NULL REFERENCES streams,
	first_ms INTEGER NOT NULL,
	last_ms  INTEGER NOT NULL,
	summary  BLOB NOT NULL,
	hours    BLOB NOT NULL
) STRICT;
CREATE INDEX pruned_by_time ON pruned (stream, first_ms, last_ms);

CREATE TABLE overlay (
	kind   TEXT NOT NULL,
	id     TEXT NOT NULL,
	record TEXT NOT NULL,
	UNIQUE (kind, id)
) STRICT;

CREATE TABLE trials (
	name   TEXT PRIMARY KEY,
	record TEXT NOT NULL
) STRICT;

CREATE TABLE latest_rounds (
	stream INTEGER PRIMARY KEY REFERENCES streams,
	data   BLOB NOT NULL
) STRICT;

CREATE TABLE jobs (
	token  TEXT PRIMARY KEY,
	record TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
	name    TEXT PRIMARY KEY,
	kept_ms INTEGER NOT NULL,
	record  TEXT NOT NULL
) STRICT;

CREATE TABLE memos (
	key   TEXT PRIMARY KEY,
	value BLOB NOT NULL
) STRICT;
`, `
-- Schema 2 has the same tables. Its chunks may hold units and troubles, which a build of schema 1 would take for damage.
SELECT 1;
`, `
CREATE TABLE ledger (
	vantage TEXT NOT NULL,
	cluster TEXT NOT NULL,
	hour    INTEGER NOT NULL,
	summary TEXT NOT NULL,
	page    BLOB NOT NULL,
	UNIQUE (vantage, cluster, hour)
) STRICT;
`}

// oldestReadable is the first version whose tables this build can use without a migration, as it must where it may not write.
const oldestReadable = 1

// SchemaVersion is the version that this build writes.
func SchemaVersion() int { return len(migrations) }

// migrate brings the schema up to this build's. It does so in one commit, so a kill leaves the schema as it was.
func migrate(db *sql.DB, dir string) error {
	if version, err := readVersion(db); err != nil || version == len(migrations) {
		return err
	}
	// SQLite does not wait for another process when it changes the journal mode, so this takes a lock of its own.
	lock := flock.New(filepath.Join(dir, creationLock))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	version, err := readVersion(db) // another process may have migrated it meanwhile
	if err != nil {
		return err
	}
	return applyMigrations(db, version)
}

func applyMigrations(db *sql.DB, version int) error {
	if _, err := db.Exec(`PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	return transact(db, func(tx *sql.Tx) error {
		for ; version < len(migrations); version++ {
			if _, err := tx.Exec(migrations[version]); err != nil {
				return fmt.Errorf("migrating to schema %d: %w", version+1, err)
			}
		}
		_, err := tx.Exec(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, version))
		return err
	})
}

// readVersion returns the schema's version, which is 0 for a new database. It refuses one that is newer, or another program's.
func readVersion(db *sql.DB) (version int, err error) {
	var application, tables int
	err = db.QueryRow(`SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_user_version, pragma_application_id`).Scan(&version, &application, &tables)
	switch {
	case err != nil:
		return 0, err
	case application != applicationID && (tables > 0 || version != 0):
		return 0, errors.New("it is another program's database; move it, or set another state_dir")
	case version > len(migrations) || version < 0:
		return 0, fmt.Errorf("it has schema %d, and this hpcanary knows up to %d; use a newer hpcanary", version, len(migrations))
	}
	return version, nil
}
