package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"hpcanary/config"
)

// startSpread is the time over which checks that all want to run at once are spread.
const startSpread = 3 * time.Second

// timetable is when a check runs. An interval's starts are tied to the clock and
// to a hash of the check's name, which spreads checks out and survives restarts.
type timetable struct {
	config.Schedule
	hash uint64
}

func newTimetable(check *config.Check, vantage string) timetable {
	sum := sha256.Sum256([]byte(vantage + "\n" + check.Name))
	return timetable{Schedule: check.Schedule, hash: binary.BigEndian.Uint64(sum[:])}
}

// offsetIn returns this check's place in a period, in whole milliseconds.
func (t timetable) offsetIn(period time.Duration) time.Duration {
	return time.Duration(t.hash % uint64(period)).Truncate(time.Millisecond)
}

// next returns the first start after moment.
func (t timetable) next(moment time.Time) time.Time {
	if t.Cron != "" {
		return t.NextCron(moment)
	}
	offset := t.offsetIn(t.Every)
	return moment.Add(-offset).Truncate(t.Every).Add(t.Every + offset)
}

// validUntil says how long a result from that moment holds: until the next start but one, plus the timeout.
func (t timetable) validUntil(moment time.Time, timeout time.Duration) time.Time {
	const early = 50 * time.Millisecond // a timer may fire just before the wall clock reaches its start
	next := t.next(moment.Add(early))
	return t.next(next).Add(timeout).UTC()
}

// catchUp returns how soon to run a check that is overdue, if its next start is too far off to wait for.
func (t timetable) catchUp(lastRun, now time.Time) (time.Duration, bool) {
	const worthWaiting = 30 * time.Second
	if t.Cron != "" {
		return 0, false
	}
	isOverdue := !t.next(lastRun).After(now)
	isNextFarOff := t.next(now).Sub(now) > worthWaiting
	if isOverdue && isNextFarOff {
		return t.offsetIn(startSpread), true
	}
	return 0, false
}
