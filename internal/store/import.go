package store

import (
	"database/sql"
	"slices"
	"time"

	"hpcanary/results"
)

// Batch gathers an import in memory, compressed, so that none of it is stored before all of it is read.
type Batch struct {
	Overlay Overlay
	Pruned  []Pruned
	streams map[stream]*arrivals
}

type arrivals struct {
	days    map[day][][]byte
	pending []results.Result
	// hasVerdict means that there is no need to derive any.
	hasVerdict bool
}

// Add takes results in any order.
func (b *Batch) Add(result results.Result) {
	key := streamOf(result)
	if b.streams == nil {
		b.streams = map[stream]*arrivals{}
	}
	if b.streams[key] == nil {
		b.streams[key] = &arrivals{days: map[day][][]byte{}}
	}
	into := b.streams[key]
	if len(into.pending) == sealedResults || (len(into.pending) > 0 && dayOf(into.pending[0].Start) != dayOf(result.Start)) {
		into.pack()
	}
	into.pending = append(into.pending, result)
	into.hasVerdict = into.hasVerdict || result.IsVerdict()
}

func (a *arrivals) pack() {
	if len(a.pending) > 0 {
		packed := dayOf(a.pending[0].Start)
		a.days[packed] = append(a.days[packed], encodeChunk(a.pending))
		a.pending = a.pending[:0]
	}
}

// Deriver makes verdicts for a stream that has only targets. It is given a day's results at a time,
// by their starts, and returns the verdicts that begin before until.
type Deriver func(check string) (next func(targets []results.Result, until time.Time) (verdicts []results.Result))

// Intake counts what an import did.
type Intake struct {
	Results int `json:"results"`
	// Known results were there already, and Pruned ones lie in time that a summary covers.
	Known     int `json:"known"`
	Pruned    int `json:"pruned"`
	Derived   int `json:"derived_verdicts"`
	Summaries int `json:"summaries"`
	// Overlay counts maintenance windows, notes and clock steps.
	Overlay int `json:"annotations"`
}

// Import stores what is new in one commit. Derive may be nil. All the slow work comes before that, so a daemon is hardly held up.
func (s *Store) Import(batch *Batch, derive Deriver) (intake Intake, err error) {
	release, err := s.Claim("import")
	if err != nil {
		return intake, err
	}
	defer release()
	var ready []staged
	for key, arrived := range batch.streams {
		days, err := s.stage(key, arrived, derive, &intake)
		if err != nil {
			return Intake{}, err
		}
		ready = append(ready, days...)
	}
	err = s.write(func(tx *sql.Tx) (err error) {
		for _, one := range ready {
			if err := s.insertStaged(tx, one); err != nil {
				return err
			}
		}
		intake.Summaries, err = s.importPruned(tx, batch.Pruned)
		if err == nil {
			intake.Overlay, err = addOverlay(tx, batch.Overlay, true)
		}
		return err
	})
	if err == nil {
		s.Remember(importMemo, []byte(time.Now().Format(time.RFC3339Nano)))
	}
	return intake, err
}

func (s *Store) insertStaged(tx *sql.Tx, one staged) error {
	if len(one.chunks) == 0 && !one.rederived {
		return nil
	}
	id, err := s.streamID(tx, one.key)
	if err == nil && one.rederived {
		err = dropResults(tx, id, one.day, isDerived)
	}
	for _, part := range one.chunks {
		if err == nil {
			err = part.insert(tx, id)
		}
	}
	if err != nil {
		return err
	}
	return touchDay(tx, id, one.day)
}

// importPruned passes over a summary that one of ours already reaches into.
func (s *Store) importPruned(tx *sql.Tx, all []Pruned) (added int, err error) {
	for _, pruned := range all {
		id, err := s.streamID(tx, stream{pruned.Check, pruned.Vantage, results.Scheduled})
		if err != nil {
			return 0, err
		}
		ours, err := prunedIn(tx, id, results.Period{From: pruned.First, To: pruned.Last.Add(time.Millisecond)})
		if err == nil && !slices.ContainsFunc(ours, pruned.Overlaps) {
			added = added + 1
			err = addPruned(tx, id, pruned.Summary)
		}
		if err == nil { // raw results that it covers must not count twice
			_, err = tx.Exec(`UPDATE days SET writes = writes + 1, summary = NULL WHERE stream = ? AND day = ?`, id, dayOf(pruned.First))
		}
		if err != nil {
			return 0, err
		}
	}
	return added, nil
}

const importMemo = "imported"

// ImportMark changes with each import.
func (s *Store) ImportMark() string { return string(s.Recall(importMemo)) }
