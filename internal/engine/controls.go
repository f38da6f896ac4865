package engine

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const (
	controlTimeout = 3 * time.Second
	controlsMemo   = "controls"
)

// connectivity tries the config's controls, which are hosts outside the cluster that should always answer.
// They tell a cluster that is cut off from a prober that is. A prober that reaches none of them is blind.
type connectivity struct {
	dial func(ctx context.Context, network, address string) (net.Conn, error)
	// onChange, if set, is told of the controls whenever one fails or recovers.
	onChange func([]health.Control)

	// trying holds a token while the controls are tried, so that many failures share one try.
	trying chan struct{}

	// mu guards the rest. Whoever writes it holds the token too.
	mu       sync.Mutex
	controls []health.Control
	lastTry  results.Period
	// lostAt is when the try began that first found all controls dead, after one had answered.
	lostAt time.Time
	// blindAt is the last moment at which the prober may have been blind.
	blindAt time.Time
}

func newConnectivity(controls []address.Endpoint) *connectivity {
	c := &connectivity{dial: new(net.Dialer).DialContext, trying: make(chan struct{}, 1)}
	c.setControls(controls)
	return c
}

// setControls forgets all that was seen of the old ones.
func (c *connectivity) setControls(controls []address.Endpoint) {
	c.trying <- struct{}{}
	defer func() { <-c.trying }()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.controls = nil
	c.lastTry = results.Period{}
	c.lostAt = time.Time{}
	c.blindAt = time.Time{}
	for _, control := range controls {
		c.controls = append(c.controls, health.Control{Target: control.String()})
	}
}

// latest gives the controls as they were last seen.
func (c *connectivity) latest() []health.Control {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.controls
}

func (c *connectivity) hasControls() bool { return len(c.latest()) > 0 }

// tryControls does nothing if the last try ended less than a second ago.
func (c *connectivity) tryControls(ctx context.Context) {
	asked := time.Now()
	c.tryUnless(ctx, func(last results.Period) bool { return asked.Sub(last.To) < time.Second })
}

// tryUnless waits for any try that is under way, and then makes another unless the last is recent enough.
func (c *connectivity) tryUnless(ctx context.Context, isRecentEnough func(last results.Period) bool) {
	c.trying <- struct{}{}
	defer func() { <-c.trying }()
	before := c.latest()
	began := time.Now()
	if len(before) == 0 || isRecentEnough(c.lastTry) {
		return
	}
	controls := c.dialAll(ctx, before)
	if ctx.Err() != nil {
		return
	}
	isBlind := health.IsBlind(controls)
	hadAnswer := slices.ContainsFunc(before, func(control health.Control) bool { return control.Status == results.Pass })
	c.mu.Lock()
	c.controls = controls
	c.lastTry = results.Period{From: began, To: time.Now()}
	if isBlind || health.IsBlind(before) { // the network may have come back only now
		c.blindAt = c.lastTry.To
	}
	if isBlind && hadAnswer {
		c.lostAt = began
	}
	c.mu.Unlock()
	if c.onChange != nil && !slices.Equal(before, controls) {
		c.onChange(controls)
	}
}

// dialAll returns a copy of the controls, each with its new status.
func (c *connectivity) dialAll(ctx context.Context, controls []health.Control) []health.Control {
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	controls = slices.Clone(controls)
	var all sync.WaitGroup
	for i := range controls {
		all.Go(func() {
			conn, err := c.dial(ctx, "tcp", controls[i].Target)
			controls[i].Status = results.Fail
			if err == nil {
				controls[i].Status = results.Pass
				_ = conn.Close()
			}
		})
	}
	all.Wait()
	return controls
}

// whyBlind is empty if the prober's network is known to have worked since that moment. OtherUp is when a probe began that
// found another target of the round up, or zero. If the controls failed all through that probe, it is they that are dead.
func (c *connectivity) whyBlind(ctx context.Context, since, otherUp time.Time) string {
	if !c.wasBlindSince(ctx, since) {
		return ""
	}
	if !otherUp.IsZero() && c.failedAround(ctx, otherUp) {
		return ""
	}
	var names []string
	for _, control := range c.latest() {
		names = append(names, control.Target)
	}
	return "this prober was blind: it reached none of its controls (" + strings.Join(names, ", ") + ") either"
}

// wasBlindSince reports whether the prober is blind, or may have been at any time after the moment.
func (c *connectivity) wasBlindSince(ctx context.Context, moment time.Time) bool {
	c.tryControls(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	return health.IsBlind(c.controls) || c.blindAt.After(moment)
}

// failedAround reports whether the controls failed both before and after a probe that began then and has ended.
// Otherwise that probe may have got through just before the uplink was cut, or just after it came back.
func (c *connectivity) failedAround(ctx context.Context, began time.Time) bool {
	asked := time.Now()
	c.tryUnless(ctx, func(last results.Period) bool { return !last.From.Before(asked) })
	c.mu.Lock()
	defer c.mu.Unlock()
	return health.IsBlind(c.controls) && c.lostAt.Before(began)
}

// watchControls tries the controls every minute, so that a dead one is found before it is needed.
func (d *Daemon) watchControls(ctx context.Context) {
	for pause := time.Second; process.Pause(ctx, pause); pause = time.Minute {
		d.connectivity.tryControls(ctx)
	}
}

// recordControls logs the controls, and stores them for hpcanary status.
func (d *Daemon) recordControls(controls []health.Control) {
	for _, control := range controls {
		level := slog.LevelInfo
		if control.Status != results.Pass {
			level = slog.LevelWarn
		}
		d.log.Log(context.Background(), level, "control", "target", control.Target, "status", control.Status)
	}
	store.SaveMemo(d.store, controlsMemo, controls)
}
