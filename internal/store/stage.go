package store

import (
	"crypto/sha256"
	"database/sql"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// staged is a day's new results, ready to insert.
type staged struct {
	key    stream
	day    day
	chunks []chunk
	// rederived means that the day's derived verdicts give way to those in the chunks.
	rederived bool
}

// stagedDay is what a stream has on a day, and what an import adds.
type stagedDay struct {
	fresh []results.Result
	// unjudged are the stored targets for which no true verdict holds, and judged is when one does.
	unjudged, derived []results.Result
	judged            []results.Period
	pruned            []health.Summary
}

func isDerived(result results.Result) bool {
	_, derived := result.Notes.Get(results.NoteDerived)
	return derived && result.IsVerdict()
}

// stage goes through the days in order. Verdicts are derived from stored and new targets together, so it
// also takes the stored days on either side: the one before only for what still holds.
func (s *Store) stage(key stream, arrived *arrivals, derive Deriver, intake *Intake) (ready []staged, err error) {
	arrived.pack()
	days := slices.Sorted(maps.Keys(arrived.days))
	first := days[0]
	var next func([]results.Result, time.Time) []results.Result
	err = s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		end := dayOf(results.AllTime().To)
		if err == nil && derive != nil && !arrived.hasVerdict {
			next = derive(key.check)
			days, end, err = withNeighbours(tx, id, days)
		}
		for i := 0; err == nil && i < len(days); i++ {
			var found stagedDay
			found, err = readDay(tx, id, key, days[i], arrived.days[days[i]], intake)
			delete(arrived.days, days[i])
			one := staged{key: key, day: days[i]}
			all := found.fresh
			if next != nil {
				targets := slices.SortedStableFunc(slices.Values(slices.Concat(found.unjudged, found.fresh)), byStart)
				derived := found.admit(next(targets, append(days, end)[i+1].period().From))
				one.rederived = days[i] >= first && !slices.EqualFunc(found.derived, derived, isSame)
				if one.rederived {
					all = append(all, derived...)
					intake.Derived = intake.Derived + len(derived)
				}
			}
			ready = append(ready, one.split(all)...)
		}
		return err
	})
	return ready, err
}

// withNeighbours adds the stored days among the days, and the nearest on either side. End is the next after those.
func withNeighbours(tx *sql.Tx, id int64, days []day) (all []day, end day, err error) {
	kept, err := readDays(tx, "", id)
	first, last := days[0], days[len(days)-1]
	all, end = days, dayOf(results.AllTime().To)
	for i, one := range kept {
		switch {
		case i > 0 && kept[i-1].day > last:
			end = min(end, one.day)
		case i == len(kept)-1 || kept[i+1].day >= first:
			all = append(all, one.day)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), end, err
}

func readDay(tx *sql.Tx, id int64, key stream, on day, packed [][]byte, intake *Intake) (found stagedDay, err error) {
	found.pruned, err = prunedIn(tx, id, on.period())
	if err != nil {
		return found, err
	}
	// Two results may be alike in every way, so each one that is there stands for only one that arrives.
	known := map[[sha256.Size]byte]int{}
	if err := scanStream(tx, id, key, on.period(), func(result results.Result) error {
		known[fingerprint(result)]++
		switch {
		case isDerived(result):
			found.derived = append(found.derived, result)
		case result.IsVerdict():
			found.judged = append(found.judged, results.Period{From: result.Start, To: result.ValidUntil})
			found.unjudged = slices.DeleteFunc(found.unjudged, func(target results.Result) bool { return target.ValidUntil.After(result.Start) })
		default:
			found.unjudged = append(found.unjudged, result)
		}
		return nil
	}); err != nil {
		return found, err
	}
	found.judged = results.Union(found.judged)
	for _, data := range packed {
		arrived, err := decodeChunk(data, key)
		if err != nil {
			return found, err
		}
		for _, result := range arrived {
			switch mark := fingerprint(result); {
			case known[mark] > 0:
				known[mark]--
				intake.Known++
			case found.isPruned(result):
				intake.Pruned++
			default:
				found.fresh = append(found.fresh, result)
				intake.Results++
			}
		}
	}
	return found, nil
}

func (d stagedDay) isPruned(result results.Result) bool {
	return slices.ContainsFunc(d.pruned, func(summary health.Summary) bool { return summary.Covers(result.Start) })
}

// admit keeps a derived verdict only where no true one holds.
func (d stagedDay) admit(derived []results.Result) []results.Result {
	return slices.DeleteFunc(derived, func(verdict results.Result) bool {
		return d.isPruned(verdict) || slices.ContainsFunc(d.judged, func(period results.Period) bool { return period.Holds(verdict.Start) })
	})
}

// split gives the day, and any later one on which a derived verdict falls.
func (one staged) split(all []results.Result) []staged {
	days := []staged{one}
	for slices.SortStableFunc(all, byStart); len(all) > 0; {
		size := 1
		for size < min(len(all), 2*sealedResults) && dayOf(all[size].Start) == dayOf(all[0].Start) {
			size++
		}
		if dayOf(all[0].Start) != days[len(days)-1].day {
			days = append(days, staged{key: one.key, day: dayOf(all[0].Start)})
		}
		last := &days[len(days)-1]
		last.chunks = append(last.chunks, newChunk(all[:size], true))
		all = all[size:]
	}
	return days
}

func fingerprint(result results.Result) [sha256.Size]byte {
	return sha256.Sum256(encodeChunk([]results.Result{result}))
}

func isSame(a, b results.Result) bool { return fingerprint(a) == fingerprint(b) }
