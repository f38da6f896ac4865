package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"hpcanary/internal/lib/plaintext"
)

// Losses is the error of an export or a backup that has saved all that could be read. It lists the rest.
type Losses []string

func (l Losses) Error() string {
	const heading = "the database is damaged. All that could be read has been saved, and this is missing:"
	return strings.Join(append([]string{heading}, l...), "\n  ")
}

// isDamage is true of what SQLite finds damaged, and of a record that we cannot read.
func isDamage(err error) bool {
	_, isBadSyntax := errors.AsType[*json.SyntaxError](err)
	_, isFlaw := errors.AsType[flawError](err)
	return errors.Is(err, errDamaged) || isBadSyntax || isFlaw || hasCode(err, sqlite3.SQLITE_CORRUPT)
}

// salvagedTable is a table whose rows are copied one by one. The table days is made again from the chunks.
type salvagedTable struct {
	name string
	// holds is what one row is, in a list of losses.
	holds string
	// checked is the column that isSound is given.
	checked string
	isSound func(data []byte) bool
}

var salvagedTables = []salvagedTable{
	{name: "streams", holds: "check's name", checked: "origin", isSound: func([]byte) bool { return true }},
	{name: "chunks", holds: "batch of results", checked: "data", isSound: isSoundChunk},
	{name: "pruned", holds: "summary of a pruned day", checked: "summary", isSound: isReadableSummary},
	{name: "overlay", holds: "maintenance window, note or clock step", checked: "record", isSound: json.Valid},
	{name: "ledger", holds: "hour of users' jobs and drains", checked: "page", isSound: isSoundChunk},
	{name: "trials", holds: "trial", checked: "record", isSound: json.Valid},
	{name: "latest_rounds", holds: "check's last round", checked: "data", isSound: isSoundChunk},
	{name: "jobs", holds: "entry of the job journal", checked: "record", isSound: json.Valid},
	{name: "runs", holds: "saved run of probe", checked: "record", isSound: json.Valid},
	{name: "memos", holds: "memo", checked: "value", isSound: func([]byte) bool { return true }},
}

// tablesIn leaves out the ledger of a database that has none.
func tablesIn(db rowReader) []salvagedTable {
	isAbsent := func(table salvagedTable) bool { return table.name == "ledger" && !hasLedger(db) }
	return slices.DeleteFunc(slices.Clone(salvagedTables), isAbsent)
}

func isSoundChunk(data []byte) bool {
	_, err := newDecoder(data)
	return err == nil
}

func isReadableSummary(data []byte) bool {
	_, _, err := decodeSummary(data, nil)
	return err == nil
}

// checkRows finds the damage inside rows, of which SQLite knows nothing.
func checkRows(db *sql.DB) error {
	for _, table := range tablesIn(db) {
		rows, err := db.Query(`SELECT ` + table.checked + ` FROM ` + table.name) //nolint:gosec // the names are our own
		if err != nil {
			return err
		}
		err = eachRow(rows, func() error {
			var data sql.RawBytes
			if err := rows.Scan(&data); err != nil || table.isSound(data) {
				return err
			}
			return errDamaged
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// salvage copies all that can be read to a new database.
func (s *Store) salvage(path string) (losses Losses, err error) {
	if err := create(path); err != nil {
		return nil, err
	}
	target := sql.OpenDB(connector{path: path})
	err = transact(target, func(tx *sql.Tx) error {
		for _, table := range tablesIn(s.db) {
			lost, err := s.salvageTable(tx, table)
			if err != nil {
				return err
			}
			losses = append(losses, lost...)
		}
		return rebuildDays(tx)
	})
	return losses, errors.Join(err, target.Close())
}

// salvageTable steps over the rows that it cannot read. Most tables have an index, which still knows of those.
func (s *Store) salvageTable(tx *sql.Tx, table salvagedTable) (losses Losses, err error) {
	const mostFailures = 100_000
	copied := map[int64]bool{}
	isWhole := true
	var last int64
	for failures := 0; failures < mostFailures; {
		id, row, err := s.readRowAfter(table, last)
		switch {
		case errors.Is(err, sql.ErrNoRows):
			failures = mostFailures
		case err != nil || id <= last:
			isWhole = false
			failures++
			last++
		default:
			last = id
			failures = 0
			copied[id], err = insertRow(tx, table, row)
			if err != nil {
				return nil, err
			}
			isWhole = isWhole && copied[id]
		}
	}
	switch {
	case isWhole:
		return nil, nil
	case table.name == "streams":
		return s.salvageStreamsFromIndex(tx), nil
	case table.name == "chunks":
		losses = s.describeLostChunks(tx, copied)
	}
	if len(losses) == 0 {
		losses = Losses{"at least one " + table.holds}
	}
	return losses, nil
}

// readRowAfter returns the row's checked column, and then all of its columns.
func (s *Store) readRowAfter(table salvagedTable, after int64) (id int64, row []any, err error) {
	//nolint:gosec // the names are our own
	query := `SELECT rowid, CAST(` + table.checked + ` AS BLOB), * FROM ` + table.name + ` WHERE rowid > ? ORDER BY rowid LIMIT 1`
	rows, err := s.db.Query(query, after)
	if err != nil {
		return 0, nil, err
	}
	err = eachRow(rows, func() error {
		columns, _ := rows.Columns() // it fails only on rows that are closed
		row = make([]any, len(columns)-1)
		into := []any{&id}
		for i := range row {
			into = append(into, &row[i])
		}
		return rows.Scan(into...)
	})
	if err == nil && row == nil {
		err = sql.ErrNoRows
	}
	return id, row, err
}

// insertRow fails only if the new database cannot be written.
func insertRow(tx *sql.Tx, table salvagedTable, row []any) (isSound bool, err error) {
	checked, _ := row[0].([]byte)
	if !table.isSound(checked) {
		return false, nil
	}
	places := strings.TrimSuffix(strings.Repeat("?,", len(row)-1), ",")
	_, err = tx.Exec(`INSERT INTO `+table.name+` VALUES (`+places+`)`, row[1:]...) //nolint:gosec // the name is our own
	if isDiskRefusal(err) {
		return false, err
	}
	return err == nil, nil
}

func (s *Store) salvageStreamsFromIndex(tx *sql.Tx) Losses {
	rows, err := s.db.Query(`SELECT id, check_name, vantage, origin FROM streams INDEXED BY sqlite_autoindex_streams_1`)
	if err == nil {
		err = eachRow(rows, func() error {
			var id int64
			var key stream
			scanErr := rows.Scan(&id, &key.check, &key.vantage, &key.origin)
			_, insertErr := tx.Exec(`INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?)`, id, key.check, key.vantage, key.origin)
			return errors.Join(scanErr, insertErr)
		})
	}
	if err != nil {
		return Losses{"the names of some checks, without which their results cannot be read"}
	}
	return nil
}

func (s *Store) describeLostChunks(tx *sql.Tx, copied map[int64]bool) (losses Losses) {
	rows, err := s.db.Query(`SELECT id, stream, first_ms, last_ms, count FROM chunks INDEXED BY chunks_by_time`)
	if err != nil {
		return nil
	}
	_ = eachRow(rows, func() error { // what the index cannot say goes unsaid
		var id, streamID, first, last int64
		var count int
		if err := rows.Scan(&id, &streamID, &first, &last, &count); err != nil || copied[id] {
			return err
		}
		check := "a check whose name is lost"
		_ = tx.QueryRow(`SELECT check_name FROM streams WHERE id = ?`, streamID).Scan(&check)
		from := time.UnixMilli(first).UTC().Format(time.RFC3339)
		to := time.UnixMilli(last).UTC().Format(time.RFC3339)
		losses = append(losses, fmt.Sprintf("%s of %s, from %s to %s", plaintext.Plural(count, "result"), check, from, to))
		return nil
	})
	return losses
}

func rebuildDays(tx *sql.Tx) error {
	rows, err := tx.Query(`SELECT stream, data FROM chunks`)
	if err != nil {
		return err
	}
	days := map[int64]map[day]bool{}
	err = eachRow(rows, func() error {
		var id int64
		var data []byte
		err := rows.Scan(&id, &data)
		if days[id] == nil {
			days[id] = map[day]bool{}
		}
		decoded, _ := decodeChunk(data, stream{}) // only sound ones have been copied
		for _, result := range decoded {
			days[id][dayOf(result.Start)] = true
		}
		return err
	})
	for id, ofStream := range days {
		for _, on := range slices.Sorted(maps.Keys(ofStream)) {
			err = errors.Join(err, touchDay(tx, id, on))
		}
	}
	return err
}
