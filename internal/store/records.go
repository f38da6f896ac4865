package store

import (
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
)

// ClockStep is a jump of the prober's clock. At is by the clock as it stood afterwards.
type ClockStep struct {
	Vantage string    `json:"vantage"`
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
}

// Imported are the rules by which a vantage's results are read.
type Imported struct {
	Vantage string `json:"vantage"`
	config.Rules
}

// Overlay is all that lies on top of the results. Each list is oldest first.
type Overlay struct {
	Windows []health.Window
	Notes   []health.Note
	Steps   []ClockStep
	// Rules has one for each vantage.
	Rules []Imported
}

// RulesOf is nil if no import has brought that vantage's.
func (o Overlay) RulesOf(vantage string) *config.Rules {
	if at := slices.IndexFunc(o.Rules, func(imported Imported) bool { return imported.Vantage == vantage }); at >= 0 {
		return &o.Rules[at].Rules
	}
	return nil
}

// WindowsOf leaves out those that came with another vantage's export.
func (o Overlay) WindowsOf(vantage string) []health.Window {
	return slices.DeleteFunc(slices.Clone(o.Windows), func(window health.Window) bool { return window.Vantage != "" && window.Vantage != vantage })
}

type overlayRecord interface {
	health.Window | health.Note | ClockStep | Imported
}

// Overlay returns all of it. Its lists are shared with other callers, and must not be changed.
func (s *Store) Overlay() (overlay Overlay, err error) {
	var text string
	if err := s.db.QueryRow(`SELECT coalesce(group_concat(record), '') FROM overlay`).Scan(&text); err != nil {
		return overlay, err
	}
	if last := s.lastOverlay.Load(); last != nil && last.text == text {
		return last.Overlay, nil
	}
	err = s.reading(func(tx *sql.Tx) (err error) {
		overlay, err = readOverlay(tx)
		return err
	})
	if err == nil {
		s.lastOverlay.Store(&parsedOverlay{overlay, text})
	}
	return overlay, err
}

// parsedOverlay spares a daemon the parsing of the same records at each view.
type parsedOverlay struct {
	Overlay
	text string
}

func readOverlay(tx *sql.Tx) (overlay Overlay, err error) {
	err = errors.Join(readRecords(tx, "window", &overlay.Windows), readRecords(tx, "note", &overlay.Notes),
		readRecords(tx, "clock_step", &overlay.Steps), readRecords(tx, "rules", &overlay.Rules))
	slices.SortStableFunc(overlay.Windows, func(a, b health.Window) int { return a.From.Compare(b.From) })
	slices.SortStableFunc(overlay.Notes, func(a, b health.Note) int { return a.Written.Compare(b.Written) })
	return overlay, err
}

func readRecords[T overlayRecord](tx *sql.Tx, kind string, into *[]T) error {
	texts, err := readTexts(tx.Query(`SELECT record FROM overlay WHERE kind = ? ORDER BY rowid`, kind))
	*into = make([]T, len(texts))
	for i, text := range texts {
		err = errors.Join(err, json.Unmarshal([]byte(text), &(*into)[i]))
	}
	return err
}

// AddOverlay is safe to repeat. A window that is there already can only gain its end.
func (s *Store) AddOverlay(overlay Overlay) error {
	err := s.write(func(tx *sql.Tx) error {
		_, err := addOverlay(tx, overlay, false)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", s.dir, err)
	}
	return nil
}

// addOverlay counts the windows, notes and steps that were new.
func addOverlay(tx *sql.Tx, overlay Overlay, isImport bool) (added int, err error) {
	count := func(isNew bool, failure error) {
		err = errors.Join(err, failure)
		if isNew {
			added++
		}
	}
	for _, window := range overlay.Windows {
		count(addWindow(tx, window, isImport))
	}
	for _, note := range overlay.Notes {
		count(putRecord(tx, "note", "", note))
	}
	for _, step := range overlay.Steps {
		count(putRecord(tx, "clock_step", "", step))
	}
	for _, imported := range overlay.Rules {
		_, failure := putRecord(tx, "rules", imported.Vantage, imported)
		count(false, failure)
	}
	return added, err
}

func addWindow(tx *sql.Tx, window health.Window, isImport bool) (bool, error) {
	var text []byte
	var known health.Window
	if err := tx.QueryRow(`SELECT record FROM overlay WHERE kind = 'window' AND id = ?`, window.ID).Scan(&text); err == nil {
		if err := json.Unmarshal(text, &known); err != nil {
			return false, err
		}
		if !known.From.Equal(window.From) || !known.To.Equal(window.To) || !known.Declared.Equal(window.Declared) || !slices.Equal(known.Checks, window.Checks) {
			return false, fmt.Errorf("another maintenance window has the id %s; give this one a new id", window.ID)
		}
		if !known.Ended.IsZero() {
			return false, nil
		}
		if isImport && known.Vantage == "" && !window.Ended.IsZero() {
			return false, fmt.Errorf("the file would end the maintenance window %s, which is this prober's; remove its line, and use hpcanary maintenance end", window.ID)
		}
		known.Ended = window.Ended
		window = known
	} else if !errors.Is(err, sql.ErrNoRows) {
		return false, err
	}
	return putRecord(tx, "window", window.ID, window)
}

// putRecord knows a record without an id by its content.
func putRecord[T overlayRecord](tx *sql.Tx, kind, id string, record T) (changed bool, err error) {
	text, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	if id == "" {
		id = fmt.Sprintf("%x", sha256.Sum256(text))
	}
	outcome, err := tx.Exec(`INSERT INTO overlay VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record WHERE record != excluded.record`, kind, id, string(text))
	if err != nil {
		return false, err
	}
	rows, err := outcome.RowsAffected()
	return rows > 0, err
}
