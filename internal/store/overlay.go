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
	"hpcanary/internal/health/userjobs"
)

// Overlay is all that lies on top of the results, and changes how they are read. Each list is oldest first.
type Overlay struct {
	Windows  []health.Window
	Notes    []health.Note
	JobNotes []userjobs.Note
	Steps    []ClockStep
	// Rules has at most one entry for each vantage.
	Rules []ImportedRules
}

// ClockStep is a jump of the prober's clock. At is by the clock as it stood afterwards.
type ClockStep struct {
	Vantage string    `json:"vantage"`
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
}

// ImportedRules are the rules that came with a vantage's export, and by which its results are read.
type ImportedRules struct {
	Vantage string `json:"vantage"`
	config.Rules
}

// overlayKind is what a row of the overlay table holds.
type overlayKind string

const (
	overlayWindow  overlayKind = "window"
	overlayNote    overlayKind = "note"
	overlayJobNote overlayKind = "job_note"
	overlayStep    overlayKind = "clock_step"
	overlayRules   overlayKind = "rules"
)

type overlayRecord interface {
	health.Window | health.Note | userjobs.Note | ClockStep | ImportedRules
}

// RulesOf returns the rules that an import brought for a vantage, or nil.
func (o Overlay) RulesOf(vantage string) *config.Rules {
	for i := range o.Rules {
		if o.Rules[i].Vantage == vantage {
			return &o.Rules[i].Rules
		}
	}
	return nil
}

// WindowsOf returns the windows that hold for some vantages, which leaves out those that came from any other.
func (o Overlay) WindowsOf(vantages ...string) []health.Window {
	isOfAnother := func(window health.Window) bool {
		return window.Vantage != "" && !slices.Contains(vantages, window.Vantage)
	}
	return slices.DeleteFunc(slices.Clone(o.Windows), isOfAnother)
}

// parsedOverlay is an overlay with the text that it was read from. It spares a daemon the parsing of the same records at each request.
type parsedOverlay struct {
	Overlay
	text string
}

// Overlay reads the whole overlay. Its lists are shared with other callers, and must not be changed.
// With an error, it returns the last that this process has read.
func (s *Store) Overlay() (Overlay, error) {
	overlay, err := unlessHung(s, s.readOverlayIfChanged)
	if last := s.lastOverlay.Load(); err != nil && last != nil {
		return last.Overlay, err
	}
	return overlay, err
}

func (s *Store) readOverlayIfChanged() (overlay Overlay, err error) {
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
		s.lastOverlay.Store(&parsedOverlay{Overlay: overlay, text: text})
	}
	return overlay, err
}

func readOverlay(tx *sql.Tx) (overlay Overlay, err error) {
	err = errors.Join(
		readRecords(tx, overlayWindow, &overlay.Windows),
		readRecords(tx, overlayNote, &overlay.Notes),
		readRecords(tx, overlayJobNote, &overlay.JobNotes),
		readRecords(tx, overlayStep, &overlay.Steps),
		readRecords(tx, overlayRules, &overlay.Rules),
	)
	slices.SortStableFunc(overlay.Windows, func(a, b health.Window) int { return a.From.Compare(b.From) })
	slices.SortStableFunc(overlay.Notes, func(a, b health.Note) int { return a.Written.Compare(b.Written) })
	slices.SortStableFunc(overlay.JobNotes, func(a, b userjobs.Note) int { return a.Written.Compare(b.Written) })
	return overlay, err
}

func readRecords[T overlayRecord](tx *sql.Tx, kind overlayKind, into *[]T) error {
	texts, err := readTexts(tx.Query(`SELECT record FROM overlay WHERE kind = ? ORDER BY rowid`, kind))
	records := make([]T, len(texts))
	for i, text := range texts {
		err = errors.Join(err, json.Unmarshal([]byte(text), &records[i]))
	}
	*into = records
	return err
}

// AddOverlay adds records to the overlay, and is safe to repeat. A window that is there already can only gain its end.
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

// addOverlay returns how many windows, notes and clock steps were new. It goes on past an error, so as to report them all.
func addOverlay(tx *sql.Tx, overlay Overlay, isImport bool) (added int, err error) {
	count := func(isNew bool, recordErr error) {
		err = errors.Join(err, recordErr)
		if isNew {
			added++
		}
	}
	for _, window := range overlay.Windows {
		count(addWindow(tx, window, isImport))
	}
	for _, note := range overlay.Notes {
		count(putRecord(tx, overlayNote, "", note))
	}
	for _, note := range overlay.JobNotes {
		count(putRecord(tx, overlayJobNote, "", note))
	}
	for _, step := range overlay.Steps {
		count(putRecord(tx, overlayStep, "", step))
	}
	for _, imported := range overlay.Rules {
		_, rulesErr := putRecord(tx, overlayRules, imported.Vantage, imported)
		err = errors.Join(err, rulesErr)
	}
	return added, err
}

// addWindow adds a new window, or ends one that is there. An import may not end a window that was declared here.
func addWindow(tx *sql.Tx, window health.Window, isImport bool) (isChanged bool, err error) {
	var text []byte
	err = tx.QueryRow(`SELECT record FROM overlay WHERE kind = ? AND id = ?`, overlayWindow, window.ID).Scan(&text)
	if errors.Is(err, sql.ErrNoRows) {
		return putRecord(tx, overlayWindow, window.ID, window)
	}
	if err != nil {
		return false, err
	}
	var known health.Window
	if err := json.Unmarshal(text, &known); err != nil {
		return false, err
	}
	hasSameTimes := known.From.Equal(window.From) && known.To.Equal(window.To) && known.Declared.Equal(window.Declared)
	switch {
	case !hasSameTimes || !slices.Equal(known.Checks, window.Checks):
		return false, fmt.Errorf("another maintenance window has the id %s; give this one a new id", window.ID)
	case !known.Ended.IsZero():
		return false, nil
	case isImport && known.Vantage == "" && !window.Ended.IsZero():
		const advice = "remove its line, and use hpcanary maintenance end"
		return false, fmt.Errorf("the file would end the maintenance window %s, which is this prober's; %s", window.ID, advice)
	}
	known.Ended = window.Ended
	return putRecord(tx, overlayWindow, known.ID, known)
}

// putRecord adds or replaces a record. If the id is empty it uses a hash of the content, so that the same record is stored once.
func putRecord[T overlayRecord](tx *sql.Tx, kind overlayKind, id string, record T) (isChanged bool, err error) {
	text, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	if id == "" {
		id = fmt.Sprintf("%x", sha256.Sum256(text))
	}
	const upsert = `INSERT INTO overlay VALUES (?, ?, ?)
		ON CONFLICT DO UPDATE SET record = excluded.record WHERE record != excluded.record`
	outcome, err := tx.Exec(upsert, kind, id, string(text))
	if err != nil {
		return false, err
	}
	rows, err := outcome.RowsAffected()
	return rows > 0, err
}
