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

// stagedDay is the results that an import adds to one day of a stream, ready to insert.
type stagedDay struct {
	key    stream
	day    day
	chunks []chunk
	// replacesDerived means that the day's stored derived verdicts give way to those in the chunks.
	replacesDerived bool
}

func isDerived(result results.Result) bool {
	_, isNoted := result.Notes.Get(results.NoteDerived)
	return isNoted && result.IsVerdict()
}

// stage works out what an import adds to one stream, day by day, and writes nothing.
//
// Verdicts are derived from the stored and the new targets together. So it then also goes through the stored days
// in between and on either side. The day before is there only for the results that hold on from it, and is not changed.
func (s *Store) stage(key stream, incoming *batchStream, derive Deriver, intake *ImportCounts) (staged []stagedDay, err error) {
	incoming.encodePending()
	days := slices.Sorted(maps.Keys(incoming.chunks))
	firstImported := days[0]
	err = s.reading(func(tx *sql.Tx) error {
		id, err := findStream(tx, key)
		if err != nil {
			return err
		}
		var deriveNext func([]results.Result, time.Time) []results.Result
		var following []day // by index, the next day that has results
		if derive != nil && !incoming.hasVerdict {
			deriveNext = derive(key.check)
			var end day
			days, end, err = withStoredNeighbours(tx, id, days)
			if err != nil {
				return err
			}
			following = slices.Concat(days[1:], []day{end})
		}

		for i, on := range days {
			stored, err := readStoredDay(tx, id, key, on)
			if err != nil {
				return err
			}
			added, err := stored.newAmong(incoming.chunks[on], key, intake)
			if err != nil {
				return err
			}
			delete(incoming.chunks, on) // to free its memory
			one := stagedDay{key: key, day: on}
			if deriveNext != nil {
				targets := slices.Concat(stored.unjudged, added)
				slices.SortStableFunc(targets, byStart)
				derived := stored.withoutJudged(deriveNext(targets, following[i].start()))
				one.replacesDerived = on >= firstImported && !slices.EqualFunc(stored.derived, derived, isSameResult)
				if one.replacesDerived {
					added = append(added, derived...)
					intake.Derived += len(derived)
				}
			}
			staged = append(staged, one.filledWith(added)...)
		}
		return nil
	})
	return staged, err
}

// withStoredNeighbours adds to some sorted days the stored days among them, and the nearest stored day on either side.
// End is the next stored day after all those, or else the end of time.
func withStoredNeighbours(tx *sql.Tx, id int64, days []day) (all []day, end day, err error) {
	stored, err := readDays(tx, id)
	first := days[0]
	last := days[len(days)-1]
	all = days
	end = dayOf(results.AllTime().To)
	for i, row := range stored {
		isTooLate := i > 0 && stored[i-1].day > last
		isTooEarly := i+1 < len(stored) && stored[i+1].day < first
		if isTooLate {
			end = min(end, row.day)
		} else if !isTooEarly {
			all = append(all, row.day)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), end, err
}

// storedDay is what a stream has on one day before the import. A true verdict is one that was not derived.
type storedDay struct {
	pruned []health.Summary
	// known counts the results by fingerprint. Two results may be alike in every way, so each stands for only one that is imported.
	known map[fingerprint]int
	// hasVerdict has the true verdicts. One may come twice, since an export also holds those of its prober's peers.
	hasVerdict map[verdictKey]bool
	// judged is the time in which a true verdict holds, and unjudged are the targets that no true verdict is about.
	judged   []results.Period
	unjudged []results.Result
	derived  []results.Result
}

type verdictKey struct {
	start, validUntil int64
	status            results.Status
	reason            results.Reason
}

// isRepeat notes a true verdict of the schedule, and reports whether it has been noted before.
func (d *storedDay) isRepeat(result results.Result) bool {
	if !result.IsVerdict() || result.Origin != results.Scheduled || isDerived(result) {
		return false
	}
	key := verdictKey{result.Start.UnixMilli(), result.ValidUntil.UnixMilli(), result.Status, result.Reason}
	wasNoted := d.hasVerdict[key]
	d.hasVerdict[key] = true
	return wasNoted
}

func readStoredDay(tx *sql.Tx, id int64, key stream, on day) (stored storedDay, err error) {
	stored.pruned, err = prunedIn(tx, id, on.period())
	if err != nil {
		return stored, err
	}
	stored.known = map[fingerprint]int{}
	stored.hasVerdict = map[verdictKey]bool{}
	err = scanStream(tx, id, key, on.period(), func(result results.Result) error {
		stored.add(result)
		return nil
	})
	stored.judged = results.Union(stored.judged)
	return stored, err
}

func (d *storedDay) add(result results.Result) {
	d.known[fingerprintOf(result)]++
	d.isRepeat(result)
	switch {
	case isDerived(result):
		d.derived = append(d.derived, result)
	case result.IsVerdict():
		d.judged = append(d.judged, results.Period{From: result.Start, To: result.ValidUntil})
		stillHolds := func(target results.Result) bool { return target.ValidUntil.After(result.Start) }
		d.unjudged = slices.DeleteFunc(d.unjudged, stillHolds)
	default:
		d.unjudged = append(d.unjudged, result)
	}
}

// newAmong returns the results in a batch's chunks that the day does not have yet, and counts all of them in the intake.
func (d *storedDay) newAmong(chunks [][]byte, key stream, intake *ImportCounts) (added []results.Result, err error) {
	for _, data := range chunks {
		incoming, err := decodeChunk(data, key)
		if err != nil {
			return nil, err
		}
		for _, result := range incoming {
			mark := fingerprintOf(result)
			switch {
			case d.known[mark] > 0:
				d.known[mark]--
				intake.Known++
			case anyCovers(d.pruned, result.Start):
				intake.Pruned++
			case d.isRepeat(result):
				intake.Known++
			default:
				added = append(added, result)
				intake.Results++
			}
		}
	}
	return added, nil
}

// withoutJudged drops the derived verdicts that begin where a true one holds, or where a summary stands for the results.
func (d *storedDay) withoutJudged(derived []results.Result) []results.Result {
	return slices.DeleteFunc(derived, func(verdict results.Result) bool {
		isJudged := slices.ContainsFunc(d.judged, func(period results.Period) bool { return period.Holds(verdict.Start) })
		return isJudged || anyCovers(d.pruned, verdict.Start)
	})
}

// filledWith returns the day with the results in sealed chunks. A derived verdict may fall on a later day, which then follows it.
func (d stagedDay) filledWith(added []results.Result) []stagedDay {
	days := []stagedDay{d}
	slices.SortStableFunc(added, byStart)
	for len(added) > 0 {
		on := dayOf(added[0].Start)
		size := 1
		for size < min(len(added), 2*sealedResults) && dayOf(added[size].Start) == on {
			size++
		}
		if on != days[len(days)-1].day {
			days = append(days, stagedDay{key: d.key, day: on})
		}
		last := &days[len(days)-1]
		last.chunks = append(last.chunks, newChunk(added[:size], true))
		added = added[size:]
	}
	return days
}

// fingerprint is a hash of all that is stored of a result.
type fingerprint [sha256.Size]byte

func fingerprintOf(result results.Result) fingerprint {
	return sha256.Sum256(encodeChunk([]results.Result{result}))
}

func isSameResult(a, b results.Result) bool { return fingerprintOf(a) == fingerprintOf(b) }
