package engine

import (
	"context"
	"sync"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
)

// leastSlip is how late a beat must be, or how far the clock must jump, to be noticed.
const leastSlip = 2 * time.Second

// pulse knows when this process did not run, as under SIGSTOP or on a paused machine. Its times are monotonic.
type pulse struct {
	every time.Duration

	mu         sync.Mutex
	last, woke time.Time
	stopped    bool
}

func (p *pulse) beat(jumpedAhead bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if jumpedAhead || time.Since(p.last) > p.every+leastSlip { // a suspended machine's monotonic clock stands still too
		p.woke = time.Now()
	}
	p.last = time.Now()
}

func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
}

// skippedSince is false for a nil pulse. It does not wait for the beat that will find the gap.
func (p *pulse) skippedSince(moment time.Time) bool {
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.woke.After(moment) || (!p.stopped && time.Since(p.last) > p.every+leastSlip && time.Since(moment) > leastSlip)
}

// watchClock sets the triggers afresh when the wall clock is stepped. gocron would
// otherwise be silent for as long as the clock was set back.
func (d *Daemon) watchClock(ctx context.Context) {
	ticker := time.NewTicker(d.pulse.every)
	defer ticker.Stop()
	for wall, steady := d.clock.Now().Round(0), time.Now(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := d.clock.Now().Round(0)
		step := now.Sub(wall) - time.Since(steady)
		wall, steady = now, time.Now()
		d.pulse.beat(step > leastSlip)
		if step.Abs() > leastSlip {
			d.log.Warn("the clock was stepped; the checks go on", "by", units.FormatWholeSeconds(step))
			d.retrigger()
			if step > 24*time.Hour {
				d.pruneAfter.Store(new(time.Now().Add(24 * time.Hour))) // it may be wrong, and pruning cannot be undone
			}
			noted := store.ClockStep{Vantage: d.vantage, At: now.Truncate(time.Millisecond).UTC(), Seconds: step.Round(time.Second).Seconds()}
			d.background.Go(func() { _ = d.store.AddOverlay(store.Overlay{Steps: []store.ClockStep{noted}}) }) // the log has it too
		}
	}
}

func (d *Daemon) retrigger() {
	d.applying.Lock()
	defer d.applying.Unlock()
	for _, check := range d.checks {
		if err := check.setTrigger(); err != nil {
			d.log.Error("a check has no trigger; restart hpcanary", "check", check.Name, "error", err)
		}
		if check.Schedule.Cron == "" { // its last result no longer holds
			check.startAfter(check.timetable.offsetIn(min(check.Schedule.Every, 3*time.Second)), onSchedule)
		}
	}
}
