package store

import (
	"database/sql"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// CheckResult refuses what an import would.
func CheckResult(result results.Result) error { return checkResult(result) }

// CheckOverlay refuses what an import would, and any record of another vantage.
func CheckOverlay(overlay Overlay, vantage string) (err error) {
	check := func(of string, recordErr error) {
		if err == nil && of != vantage {
			recordErr = errors.New("a window or a note is not its own")
		}
		if err == nil {
			err = recordErr
		}
	}
	for _, window := range overlay.Windows {
		check(window.Vantage, checkWindow(window))
	}
	for _, note := range overlay.Notes {
		check(note.Vantage, checkNote(note))
	}
	for _, note := range overlay.JobNotes {
		check(note.Vantage, checkJobNote(note))
	}
	for _, step := range overlay.Steps {
		check(step.Vantage, checkStep(step))
	}
	return err
}

// AddFromPeer is AddOverlay for a peer's records. It passes over a window that has the id of another prober's.
func (s *Store) AddFromPeer(overlay Overlay) error {
	known, err := s.Overlay()
	if err != nil {
		return err
	}
	overlay.Windows = slices.DeleteFunc(slices.Clone(overlay.Windows), func(sent health.Window) bool {
		return slices.ContainsFunc(known.Windows, func(window health.Window) bool {
			isAnother := window.Vantage != sent.Vantage || !window.From.Equal(sent.From)
			return window.ID == sent.ID && (isAnother || window.Ended.Equal(sent.Ended))
		})
	})
	return s.doUnlessHung(func() error { return s.AddOverlay(overlay) })
}

// FirstResult is the start of a vantage's oldest raw result. Without any, or if that cannot be read, it is the zero time.
func (s *Store) FirstResult(vantage string) time.Time {
	return s.queryMoment(`SELECT min(first_ms) FROM chunks JOIN streams ON streams.id = stream WHERE vantage = ?`, vantage)
}

// LastResult is the same for the newest of a check's scheduled results.
func (s *Store) LastResult(check, vantage string) time.Time {
	const query = `SELECT max(last_ms) FROM chunks JOIN streams ON streams.id = stream WHERE check_name = ? AND vantage = ? AND origin = ?`
	return s.queryMoment(query, check, vantage, string(results.Scheduled))
}

func (s *Store) queryMoment(query string, args ...any) time.Time {
	moment, _ := unlessHung(s, func() (found sql.NullInt64, _ error) {
		err := s.db.QueryRow(query, args...).Scan(&found)
		return found, err
	})
	if !moment.Valid {
		return time.Time{}
	}
	return time.UnixMilli(moment.Int64).UTC()
}

// OnNewJob has a function called whenever this process has added a job to the journal.
func (s *Store) OnNewJob(call func()) { s.onNewJob.Store(&call) }
