package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// connector opens connections to one database file. Each gets as much access as the disk allows at that moment.
type connector struct {
	path       string
	isReadOnly bool
}

// connectionOptions make a transaction take the write lock at once, wait up to 15 s for it, and sync each commit.
// They also cut the write-ahead log back to 8 MiB.
const connectionOptions = "_txlock=immediate&_pragma=busy_timeout(15000)&_pragma=synchronous(FULL)&_pragma=journal_size_limit(8388608)"

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

// Connect opens the database for reading only if the disk refuses to write. Even a reader needs to write the index of the
// write-ahead log. So it reads the database file alone if the log is empty, and otherwise keeps that index in memory.
func (c connector) Connect(context.Context) (driver.Conn, error) {
	source := url.URL{Scheme: "file", Path: c.path, RawQuery: connectionOptions}
	if c.isReadOnly {
		source.RawQuery += "&mode=ro"
	}
	conn, err := c.Driver().Open(source.String())
	switch {
	case !isDiskRefusal(err) || sizeOf(c.path) == 0:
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
