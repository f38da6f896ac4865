package store

import (
	"crypto/sha256"
	"database/sql"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/ledger"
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
	into.pending, into.hasVerdict = append(into.pending, result), into.hasVerdict || result.IsVerdict()
}

func (a *arrivals) pack() {
	if len(a.pending) > 0 {
		packed := dayOf(a.pending[0].Start)
		a.days[packed], a.pending = append(a.days[packed], encodeChunk(a.pending)), a.pending[:0]
	}
}

// Deriver makes verdicts for a stream that has only targets. It is given a day's results at a time,
// by their starts, and returns the verdicts that begin before until.
type Deriver func(check string) (next func(targets []results.Result, until time.Time) (verdicts []results.Result))

// Intake counts what an import did.
type Intake struct {
	Results int `json:"results"`
	// Known results were there already, raw or in a pruned day's summary.
	Known     int `json:"known"`
	Derived   int `json:"derived_verdicts"`
	Summaries int `json:"summaries"`
	// Overlay counts maintenance windows, notes and clock steps.
	Overlay int `json:"annotations"`
}

// staged is a day's new results, ready to insert.
type staged struct {
	key    stream
	day    day
	chunks []chunk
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
	s.flushing.Lock()
	defer s.flushing.Unlock()
	defer clear(s.streams) // the commit may be lost, with streams that it made
	err = transact(s.db, func(tx *sql.Tx) (err error) {
		for _, one := range ready {
			if err := s.insertStaged(tx, one); err != nil {
				return err
			}
		}
		if intake.Summaries, err = s.importPruned(tx, batch.Pruned); err == nil {
			intake.Overlay, err = addOverlay(tx, batch.Overlay)
		}
		return err
	})
	return intake, err
}

// stage goes through the days in order, and through those that only a derived verdict falls on.
func (s *Store) stage(key stream, arrived *arrivals, derive Deriver, intake *Intake) (ready []staged, err error) {
	arrived.pack()
	var next func([]results.Result, time.Time) []results.Result
	if derive != nil && !arrived.hasVerdict {
		next = derive(key.check)
	}
	days := slices.Sorted(maps.Keys(arrived.days))
	for i, arrivedOn := range days {
		var all, derived []results.Result
		for _, data := range arrived.days[arrivedOn] {
			decoded, err := decodeChunk(data, key)
			if all = append(all, decoded...); err != nil {
				return nil, err
			}
		}
		delete(arrived.days, arrivedOn)
		if slices.SortStableFunc(all, byStart); next != nil && i+1 < len(days) {
			derived = next(all, days[i+1].period().From)
		} else if next != nil {
			derived = next(all, health.AllTime().To)
		}
		for on := arrivedOn; ; on, all = dayOf(derived[0].Start), nil {
			one, count := staged{key: key, day: on}, 0
			for count < len(derived) && dayOf(derived[count].Start) <= on {
				count++
			}
			if err := s.reading(func(tx *sql.Tx) error { return one.prepare(tx, all, derived[:count], intake) }); err != nil {
				return nil, err
			}
			if ready, derived = append(ready, one), derived[count:]; len(derived) == 0 {
				break
			}
		}
	}
	return ready, nil
}

// prepare keeps a derived verdict only where no verdict holds yet.
func (one *staged) prepare(tx *sql.Tx, arrived, derived []results.Result, intake *Intake) error {
	var fresh []results.Result
	id, err := findStream(tx, one.key)
	if err != nil {
		return err
	}
	pruned, err := prunedIn(tx, id, one.day.period())
	if err != nil {
		return err
	}
	// Two results may be alike in every way, so each one that is there stands for only one that arrives.
	known := map[[sha256.Size]byte]int{}
	var judged []health.Period
	if err := scanStream(tx, id, one.key, one.day.period(), func(result results.Result) error {
		if known[fingerprint(result)]++; result.IsVerdict() && len(derived) > 0 {
			judged = append(judged, health.Period{From: result.Start, To: result.ValidUntil})
		}
		return nil
	}); err != nil {
		return err
	}
	isPruned := func(result results.Result) bool {
		return slices.ContainsFunc(pruned, func(summary ledger.Summary) bool { return summary.Covers(result.Start) })
	}
	for _, result := range arrived {
		if mark := fingerprint(result); known[mark] > 0 || isPruned(result) {
			known[mark]--
			intake.Known++
		} else {
			fresh = append(fresh, result)
		}
	}
	intake.Results, judged = intake.Results+len(fresh), health.Union(judged)
	for _, verdict := range derived {
		if !isPruned(verdict) && !slices.ContainsFunc(judged, func(period health.Period) bool { return period.Holds(verdict.Start) }) {
			fresh = append(fresh, verdict)
			intake.Derived++
		}
	}
	slices.SortStableFunc(fresh, byStart)
	for part := range slices.Chunk(fresh, 2*sealedResults) {
		one.chunks = append(one.chunks, newChunk(part, true))
	}
	return nil
}

func fingerprint(result results.Result) [sha256.Size]byte {
	return sha256.Sum256(encodeChunk([]results.Result{result}))
}

func (s *Store) insertStaged(tx *sql.Tx, one staged) error {
	if len(one.chunks) == 0 {
		return nil
	}
	id, err := s.streamID(tx, one.key)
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
		ours, err := prunedIn(tx, id, health.Period{From: pruned.First, To: pruned.Last.Add(time.Millisecond)})
		if err == nil && len(ours) == 0 {
			added, err = added+1, addPruned(tx, id, pruned.Summary)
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
