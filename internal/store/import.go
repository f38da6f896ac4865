package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"hpcanary/results"
)

// Batch gathers an import in memory, compressed, so that none of it is stored before all of it has been read.
type Batch struct {
	Overlay Overlay
	Pruned  []Pruned
	pages   []batchPage
	streams map[stream]*batchStream
	// unended counts the exports that have begun in a file, less those that have ended.
	unended int
}

// batchStream holds one stream's results in a batch.
type batchStream struct {
	// chunks holds each day's results, encoded. Pending holds the latest, all of one day, until they are encoded too.
	chunks  map[day][][]byte
	pending []results.Result
	// hasVerdict means that there is no need to derive any.
	hasVerdict bool
}

// Add takes results in any order.
func (b *Batch) Add(result results.Result) {
	if b.streams == nil {
		b.streams = map[stream]*batchStream{}
	}
	key := streamOf(result)
	into := b.streams[key]
	if into == nil {
		into = &batchStream{chunks: map[day][][]byte{}}
		b.streams[key] = into
	}
	isOtherDay := len(into.pending) > 0 && dayOf(into.pending[0].Start) != dayOf(result.Start)
	if isOtherDay || len(into.pending) == sealedResults {
		into.encodePending()
	}
	into.pending = append(into.pending, result)
	into.hasVerdict = into.hasVerdict || result.IsVerdict()
}

func (b *batchStream) encodePending() {
	if len(b.pending) > 0 {
		on := dayOf(b.pending[0].Start)
		b.chunks[on] = append(b.chunks[on], encodeChunk(b.pending))
		b.pending = b.pending[:0]
	}
}

// ImportCounts counts what an import did.
type ImportCounts struct {
	// Results are those that were added. Known ones were there already, and Pruned ones lie in time that a summary covers.
	Results   int `json:"results"`
	Known     int `json:"known"`
	Pruned    int `json:"pruned"`
	Derived   int `json:"derived_verdicts"`
	Summaries int `json:"summaries"`
	// Hours counts the pages of the ledger, new or not.
	Hours int `json:"ledger_hours,omitempty"`
	// Overlay counts maintenance windows, notes and clock steps.
	Overlay int `json:"annotations"`
}

// Import stores what is new in a batch, in one commit but for the ledger. Derive may be nil.
// All the slow work is done before it begins to write, so a daemon is hardly held up.
func (s *Store) Import(batch *Batch, derive Deriver) (intake ImportCounts, err error) {
	release, err := s.Claim("import")
	if err != nil {
		return intake, err
	}
	defer release()
	var staged []stagedDay
	for key, incoming := range batch.streams {
		days, err := s.stage(key, incoming, derive, &intake)
		if err != nil {
			return ImportCounts{}, err
		}
		staged = append(staged, days...)
	}
	imports, _ := LoadMemo[[]importedDays](s, importedDaysMemo) // without it, earlier imports are pruned as other results are
	err = s.write(func(tx *sql.Tx) (err error) {
		for _, one := range staged {
			if err := s.insertStaged(tx, one); err != nil {
				return err
			}
		}
		if err := noteImport(tx, imports, staged); err != nil {
			return err
		}
		intake.Summaries, err = s.importPruned(tx, batch.Pruned)
		if err != nil {
			return err
		}
		intake.Overlay, err = addOverlay(tx, batch.Overlay, true)
		return err
	})
	if err == nil {
		intake.Hours = len(batch.pages)
		err = s.importPages(batch.pages)
		s.Remember(importMemo, []byte(time.Now().Format(time.RFC3339Nano)))
	}
	return intake, err
}

func (s *Store) insertStaged(tx *sql.Tx, staged stagedDay) error {
	if len(staged.chunks) == 0 && !staged.replacesDerived {
		return nil
	}
	id, err := s.streamID(tx, staged.key)
	if err != nil {
		return err
	}
	if staged.replacesDerived {
		if err := deleteResults(tx, id, staged.day, isDerived); err != nil {
			return err
		}
	}
	for _, part := range staged.chunks {
		if err := part.insert(tx, id); err != nil {
			return err
		}
	}
	return touchDay(tx, id, staged.day)
}

// importPruned adds the summaries of an import, except those that overlap one which is there already.
func (s *Store) importPruned(tx *sql.Tx, all []Pruned) (added int, err error) {
	for _, pruned := range all {
		id, err := s.streamID(tx, scheduledStream(pruned.Check, pruned.Vantage))
		if err != nil {
			return 0, err
		}
		stored, err := prunedIn(tx, id, results.Period{From: pruned.First, To: pruned.Last.Add(time.Millisecond)})
		if err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(stored, pruned.Overlaps) {
			added++
			if err := insertPruned(tx, id, pruned.Summary); err != nil {
				return 0, err
			}
		}
		// Raw results that it covers must not count twice, so their day is summed up afresh.
		const dropSummary = `UPDATE days SET writes = writes + 1, summary = NULL WHERE stream = ? AND day = ?`
		if _, err := tx.Exec(dropSummary, id, dayOf(pruned.First)); err != nil {
			return 0, err
		}
	}
	return added, nil
}

const importMemo = "imported"

// ImportMark is a text that changes with each import. By it, a process can tell that the history which it has read is out of date.
func (s *Store) ImportMark() string { return string(s.Recall(importMemo)) }

const importedDaysMemo = "imported-days"

// importedDays are the days on which an import has added results. Pruning takes them to be as old as the import.
type importedDays struct {
	At    time.Time `json:"at"`
	First day       `json:"first"`
	Last  day       `json:"last"`
}

func noteImport(tx *sql.Tx, earlier []importedDays, staged []stagedDay) error {
	var days []day
	for _, one := range staged {
		if len(one.chunks) > 0 {
			days = append(days, one.day)
		}
	}
	if len(days) == 0 {
		return nil
	}
	latest := importedDays{At: time.Now(), First: slices.Min(days), Last: slices.Max(days)}
	isCovered := func(other importedDays) bool { return latest.First <= other.First && other.Last <= latest.Last }
	text, err := json.Marshal(append(slices.DeleteFunc(earlier, isCovered), latest))
	return errors.Join(err, writeMemo(tx, importedDaysMemo, text))
}
