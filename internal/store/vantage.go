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

// VantageOf gives the name that a state folder has kept, and changes nothing there. A folder of the first release has
// none, and then it is that of its latest rounds, which no import writes. The host's name serves for a new folder.
func VantageOf(dir, hostname string) string {
	path := filepath.Join(dir, fileName)
	if sizeOf(path) == 0 {
		return hostname
	}
	db := sql.OpenDB(connector{path: path, options: "&mode=ro"})
	defer db.Close()
	// A command that needs the folder says what is wrong with one that cannot be read.
	if kept, _ := readTexts(db.Query(`SELECT CAST(value AS TEXT) FROM memos WHERE key = ?`, vantageMemo)); len(kept) > 0 {
		return kept[0]
	}
	own, _ := readTexts(
		db.Query(`SELECT vantage FROM latest_rounds JOIN streams ON id = stream ORDER BY origin = 'scheduled' DESC, id DESC`),
	)
	if len(own) == 0 || slices.Contains(own, hostname) {
		return hostname
	}
	return own[0]
}
