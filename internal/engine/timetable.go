package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"hpcanary/config"
)

// timetable is when a check runs. An interval's starts are tied to the clock and
// to a hash of the check's name, which spreads checks out and survives restarts.
type timetable struct {
	config.Schedule
	hash uint64
}

func newTimetable(check *config.Check, vantage string) timetable {
	sum := sha256.Sum256([]byte(vantage + "\n" + check.Name))
	return timetable{check.Schedule, binary.BigEndian.Uint64(sum[:])}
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

// validUntil is the next planned attempt after moment, plus one interval and the timeout.
func (t timetable) validUntil(moment time.Time, timeout time.Duration) time.Time {
	const early = 50 * time.Millisecond // a timer may fire just before the wall clock reaches its start
	return t.next(t.next(moment.Add(early))).Add(timeout).UTC()
}

// catchUp returns how soon to run a check that is overdue, if its next start is too far off to wait for.
func (t timetable) catchUp(lastRun, now time.Time) (time.Duration, bool) {
	const worthWaiting, spread = 30 * time.Second, 3 * time.Second
	if t.Cron != "" || t.next(lastRun).After(now) || t.next(now).Sub(now) <= worthWaiting {
		return 0, false
	}
	return t.offsetIn(spread), true
}
