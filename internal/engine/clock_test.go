package engine_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// steppedClock is a wall clock that can be set, while timers go on as they were.
type steppedClock struct {
	clockwork.Clock
	offset atomic.Int64
}

func (c *steppedClock) Now() time.Time {
	return time.Now().Round(0).Add(time.Duration(c.offset.Load()))
}

func (r *rig) tally(check string, period results.Period) health.Tally {
	r.must(r.store.Flush())
	account, err := r.store.Account(check, "v", period)
	r.must(err)
	return health.NewTimeline(account.Runs, nil, period).Tally(period)
}

func TestN3AGapIsUnknownAndChecksGoOnAfterAClockStep(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour, 0} {
		inVirtualTime(t, func(r *rig) {
			clock := &steppedClock{Clock: clockwork.NewRealClock()}
			r.startDaemon(clock, r)
			checks := []string{"every: 1m", `cron: "*/5 * * * *"`}
			r.apply(checks...)
			time.Sleep(10 * time.Minute)
			began := time.Now()
			time.Sleep(10 * time.Minute)
			if step == 0 { // the prober is stopped for an hour instead
				r.stop()
				time.Sleep(time.Hour)
				r.apply(checks...)
			}
			clock.offset.Store(int64(step))
			everyBefore := len(r.resultsOf("c0", ""))
			cronBefore := len(r.resultsOf("c1", ""))
			time.Sleep(20 * time.Minute)
			every := len(r.resultsOf("c0", "")) - everyBefore
			cron := len(r.resultsOf("c1", "")) - cronBefore
			if every < 20 || every > 22 || cron < 3 || cron > 5 {
				t.Errorf("in 20 minutes after a step of %v, there were %d and %d rounds", step, every, cron)
			}
			period := results.Period{From: began, To: results.Later(clock.Now(), began.Add(10*time.Minute))}
			tally := r.tally("c0", period)
			gap := time.Hour
			if step < 0 {
				gap = 0
			}
			unknown := time.Duration(tally.Unknown()) * time.Millisecond
			isGapUnknown := unknown >= gap-3*time.Minute && unknown <= gap+time.Minute
			if !isGapUnknown || tally[health.TimeDown] > 0 || tally.Total() != period.Length().Milliseconds() {
				t.Errorf("after a step of %v: %v", step, tally)
			}
			overlay, _ := r.store.Overlay()
			if step != 0 && (len(overlay.Steps) != 1 || overlay.Steps[0].Seconds != step.Seconds()) {
				t.Errorf("the step of %v was kept as %+v", step, overlay.Steps)
			}
		})
	}
}

func TestCronKeepsTheHourThatAutumnRepeats(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		time.Sleep(time.Until(time.Date(2000, 10, 28, 22, 30, 0, 0, time.UTC)))
		r.topKeys = "timezone: Europe/Berlin\n"
		r.apply(`cron: "0 * * * *"`)
		time.Sleep(5 * time.Hour)
		r.expectSpacing(r.resultsOf("c0", ""), time.Hour, 5)
	})
}

func TestATimeOfDayComesOnceWhenTheClocksGoBack(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		time.Sleep(time.Until(time.Date(2000, 10, 28, 22, 0, 0, 0, time.UTC)))
		r.topKeys = "timezone: Europe/Berlin\n"
		r.apply(`cron: "30 2 * * *"`)
		time.Sleep(30 * time.Hour)
		r.expectSpacing(r.resultsOf("c0", ""), 25*time.Hour, 2)
	})
}
