package engine

import (
	"context"
	"sync"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
)

// leastSlip is how late a tick must be, or how far the wall clock must jump, to be noticed.
const leastSlip = 2 * time.Second

// stallDetector knows when this process did not run, as under SIGSTOP or on a paused machine. Its times are monotonic.
type stallDetector struct {
	// every is how often tick is called.
	every time.Duration

	mu       sync.Mutex
	lastTick time.Time
	// resumedAt is when the last stall ended.
	resumedAt time.Time
	isStopped bool
}

// tick is told whether the wall clock has jumped ahead. That is the only sign of a suspended machine,
// whose monotonic clock stands still too.
func (s *stallDetector) tick(jumpedAhead bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if jumpedAhead || s.isTickOverdueLocked() {
		s.resumedAt = time.Now()
	}
	s.lastTick = time.Now()
}

func (s *stallDetector) isTickOverdueLocked() bool { return time.Since(s.lastTick) > s.every+leastSlip }

// stop says that no more ticks will come, so that their absence is not taken for a stall.
func (s *stallDetector) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isStopped = true
}

// stalledSince is false for a nil detector. It also finds a stall that has only just ended, before the next tick does.
func (s *stallDetector) stalledSince(moment time.Time) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	hasJustResumed := !s.isStopped && s.isTickOverdueLocked() && time.Since(moment) > leastSlip
	return s.resumedAt.After(moment) || hasJustResumed
}

// watchClock compares the wall clock with the monotonic one, to notice stalls and steps.
func (d *Daemon) watchClock(ctx context.Context) {
	ticker := time.NewTicker(d.stalls.every)
	defer ticker.Stop()
	lastWall := d.clock.Now().Round(0) // Round(0) drops the monotonic reading
	lastMonotonic := time.Now()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := d.clock.Now().Round(0)
		step := now.Sub(lastWall) - time.Since(lastMonotonic)
		lastWall = now
		lastMonotonic = time.Now()
		d.stalls.tick(step > leastSlip)
		if step.Abs() > leastSlip {
			d.handleClockStep(now, step)
		}
	}
}

func (d *Daemon) handleClockStep(now time.Time, step time.Duration) {
	d.log.Warn("the clock was stepped; the checks go on", "by", units.FormatWholeSeconds(step))
	d.resetTriggers()
	if step > 24*time.Hour { // the clock may be wrong, and pruning cannot be undone
		d.pruneAfter.Store(new(time.Now().Add(24 * time.Hour)))
	}
	noted := store.ClockStep{Vantage: d.vantage, At: now.Truncate(time.Millisecond).UTC(), Seconds: step.Round(time.Second).Seconds()}
	d.background.Go(func() {
		_ = d.store.AddOverlay(store.Overlay{Steps: []store.ClockStep{noted}}) // if this fails, the log still has the step
	})
}

// resetTriggers follows a step of the clock. Without it, gocron would be silent for as long as the clock was set back.
func (d *Daemon) resetTriggers() {
	d.applying.Lock()
	defer d.applying.Unlock()
	for _, check := range d.checks {
		if err := check.setTrigger(); err != nil {
			d.log.Error("a check has no trigger; restart hpcanary", "check", check.Name, "error", err)
		}
		if check.Schedule.Cron == "" { // it runs soon, since its last result is no longer valid
			delay := check.timetable.offsetIn(min(check.Schedule.Every, startSpread))
			check.startAfter(delay, onSchedule)
		}
	}
}
