package engine

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const (
	controlTimeout = 3 * time.Second
	controlsMemo   = "controls"
)

// lookout tries the controls, to tell a cluster that is cut off from a prober that is.
type lookout struct {
	dial func(ctx context.Context, network, address string) (net.Conn, error)
	// onChange, if set, is told of the controls whenever one fails or recovers.
	onChange func([]health.Control)

	// looking holds a token through a look, so that many failures share one.
	looking  chan struct{}
	mu       sync.Mutex
	controls []health.Control
	// lastLook is when the controls were last tried, and lostAt when the last that answered ceased to.
	lastLook        results.Period
	lostAt, blindAt time.Time
}

func newLookout(controls []address.Endpoint) *lookout {
	l := &lookout{dial: new(net.Dialer).DialContext, looking: make(chan struct{}, 1)}
	l.set(controls)
	return l
}

func (l *lookout) set(controls []address.Endpoint) {
	l.looking <- struct{}{}
	defer func() { <-l.looking }()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.controls = nil
	l.lastLook = results.Period{}
	l.lostAt = time.Time{}
	l.blindAt = time.Time{}
	for _, control := range controls {
		l.controls = append(l.controls, health.Control{Target: control.String()})
	}
}

func (l *lookout) latest() []health.Control {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.controls
}

// look makes do with one that ended less than a second before it was asked for.
func (l *lookout) look(ctx context.Context) {
	asked := time.Now()
	l.lookUnless(ctx, func(last results.Period) bool { return asked.Sub(last.To) < time.Second })
}

func (l *lookout) lookUnless(ctx context.Context, willDo func(last results.Period) bool) {
	l.looking <- struct{}{}
	defer func() { <-l.looking }()
	before, began := l.latest(), time.Now()
	if len(before) == 0 || willDo(l.lastLook) {
		return
	}
	limited, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	controls := slices.Clone(before)
	var all sync.WaitGroup
	for i := range controls {
		all.Go(func() {
			conn, err := l.dial(limited, "tcp", controls[i].Target)
			controls[i].Status = results.Fail
			if err == nil {
				controls[i].Status = results.Pass
				_ = conn.Close()
			}
		})
	}
	all.Wait()
	if ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	l.controls = controls
	l.lastLook = results.Period{From: began, To: time.Now()}
	if health.IsBlind(controls) || health.IsBlind(before) { // sight may have come back only now
		l.blindAt = l.lastLook.To
	}
	if health.IsBlind(controls) && slices.ContainsFunc(before, func(control health.Control) bool { return control.Status == results.Pass }) {
		l.lostAt = began
	}
	l.mu.Unlock()
	if l.onChange != nil && !slices.Equal(before, controls) {
		l.onChange(controls)
	}
}

// blindSince reports whether the prober is blind, or may have been at any time after the moment.
func (l *lookout) blindSince(ctx context.Context, moment time.Time) bool {
	l.look(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	return health.IsBlind(l.controls) || l.blindAt.After(moment)
}

// failedAround reports whether the controls failed on both sides of a probe that began then and has ended.
// Otherwise that probe may have got through just before the uplink was cut, or just after it came back.
func (l *lookout) failedAround(ctx context.Context, began time.Time) bool {
	asked := time.Now()
	l.lookUnless(ctx, func(last results.Period) bool { return !last.From.Before(asked) })
	l.mu.Lock()
	defer l.mu.Unlock()
	return health.IsBlind(l.controls) && l.lostAt.Before(began)
}

func (d *Daemon) noteControls(controls []health.Control) {
	for _, control := range controls {
		level := slog.LevelInfo
		if control.Status != results.Pass {
			level = slog.LevelWarn
		}
		d.log.Log(context.Background(), level, "control", "target", control.Target, "status", control.Status)
	}
	store.SaveMemo(d.store, controlsMemo, controls)
}
