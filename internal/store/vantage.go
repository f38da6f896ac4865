package store

import (
	"database/sql"
	"path/filepath"
	"slices"
)

const vantageMemo = "vantage"

// KeepVantage notes the name under which this folder's own results are stored.
func (s *Store) KeepVantage(name string) {
	if string(s.Recall(vantageMemo)) != name {
		s.Remember(vantageMemo, []byte(name))
	}
}

// VantageOf returns the name that a state folder has kept, and changes nothing there. A new folder gets the host's name.
// A folder of the first release has kept none, so it gets that of its latest rounds, which no import writes.
func VantageOf(dir, hostname string) string {
	path := filepath.Join(dir, fileName)
	if sizeOf(path) == 0 {
		return hostname
	}
	release, err := keepOtherHostsOut(dir)
	if err != nil {
		return hostname
	}
	defer release()
	db := sql.OpenDB(connector{path: path, isReadOnly: true})
	defer db.Close()
	// Errors are ignored here. A command that needs the folder says what is wrong with one that cannot be read.
	kept, _ := readTexts(db.Query(`SELECT CAST(value AS TEXT) FROM memos WHERE key = ?`, vantageMemo))
	if len(kept) > 0 {
		return kept[0]
	}
	const ofLatestRounds = `SELECT vantage FROM latest_rounds JOIN streams ON id = stream ORDER BY origin = 'scheduled' DESC, id DESC`
	own, _ := readTexts(db.Query(ofLatestRounds))
	if len(own) == 0 || slices.Contains(own, hostname) {
		return hostname
	}
	return own[0]
}
