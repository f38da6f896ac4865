package process

import (
	"context"
	"sync"
	"time"
)

const (
	clockTick = 100 * time.Millisecond
	// longestGap is the most time between two ticks in which the process still counts as having run.
	longestGap = time.Second
)

// Clock tells the time in which this process ran from the time in which it was suspended. It goes by
// the gaps between its own ticks, because a process that is frozen through its cgroup gets no signal.
type Clock struct {
	mu             sync.Mutex
	last           time.Time
	ran, suspended time.Duration
}

// StartClock returns a clock that is right until ctx ends.
func StartClock(ctx context.Context) *Clock {
	clock := &Clock{last: time.Now()}
	go func() {
		for Pause(ctx, clockTick) {
			clock.Read()
		}
	}()
	return clock
}

// Read returns the two times since the start.
func (c *Clock) Read() (ran, suspended time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	gap := now.Sub(c.last)
	c.last = now
	if gap > longestGap {
		c.suspended += gap
	} else {
		c.ran += gap
	}
	return c.ran, c.suspended
}

// WithRunTime is context.WithTimeout for a limit that counts only the time in which this process runs.
// Once that is over, the context's cause is context.DeadlineExceeded.
func WithRunTime(parent context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	clock := &Clock{last: time.Now()}
	go func() {
		var ran time.Duration
		for ran < limit && Pause(ctx, min(clockTick, limit-ran)) {
			ran, _ = clock.Read()
		}
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil) }
}
