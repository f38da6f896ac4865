package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Insistence is how far a run may go against a back-off.
type Insistence int

// A person who has just mended something gets a second try, but a script that
// runs the same command in a loop must not get the prober banned.
const (
	Obey Insistence = iota
	RetryOnce
	RetryNow
)

// gate decides when a door (a login node, a jump host or an agent) may be tried.
// Doors that work are never held up. All doors that refused us share one attempt
// a period, and a door that hung or was closed has a pause of its own.
type gate struct {
	memory     store.Memory
	key        string
	period     time.Duration
	insistence Insistence
	stamp      func() string

	mu sync.Mutex
	// proven doors worked the last time, so several logins may go through at once.
	proven map[string]bool
	// struck doors have failed in this process.
	struck map[string]bool
	trials map[string]*trial
}

func openGate(memory store.Memory, name string, insistence Insistence) *gate {
	return &gate{
		memory: memory, key: "backoff/" + name, insistence: insistence,
		period: config.DefaultBackoff, stamp: func() string { return "" },
		proven: map[string]bool{}, struck: map[string]bool{}, trials: map[string]*trial{},
	}
}

// trial is the one attempt that is under way at a door that is not proven.
type trial struct {
	done  chan struct{}
	watch *units.Stopwatch
}

type attempt struct {
	door string
	// complete means that it goes all the way to a working session.
	complete bool
	watch    *units.Stopwatch
	// patience is how long it will wait.
	patience time.Duration
}

// ledger is the stored state of a cluster's back-off.
type ledger struct {
	Stamp   string            `json:"stamp"`
	Strikes map[string]strike `json:"strikes"`
	// NextRefused is when the next of the doors that refused us may be tried, and Retries how many have been.
	NextRefused time.Time `json:"next_refused"`
	Retries     int       `json:"retries"`
}

type strike struct {
	results.Finding
	At       time.Time     `json:"at"`
	Count    int           `json:"count"`
	Patience time.Duration `json:"patience_ns"`
}

// binds is false for an attempt that waits much longer than the one that hung: to it, the door may only be slow.
func (s strike) binds(attempt attempt) bool {
	return !s.isHang() || attempt.patience <= s.Patience*5/4
}

func (s strike) isRefusal() bool {
	return s.Reason == results.ReasonAuth || s.Reason == results.ReasonMFA
}

// isHang is a login that may have left a process stuck on the server.
func (s strike) isHang() bool {
	return s.Reason == results.ReasonTimeout && (s.Phase == phaseAuth || s.Phase == phaseSession)
}

func (s strike) isClosed() bool {
	return s.Reason == results.ReasonNoLogin || s.Reason == results.ReasonHostKey
}

// pass calls try if the door may be tried now, and learns from the outcome.
func (g *gate) pass(ctx context.Context, attempt attempt, try func() error) error {
	attempt.patience = timeLeft(ctx)
	own, err := g.enter(ctx, attempt)
	if err != nil {
		return err
	}
	defer func() {
		if own != nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			delete(g.trials, attempt.door)
			close(own.done)
		}
	}()
	return g.record(attempt, try())
}

// timeLeft is zero without a deadline.
func timeLeft(ctx context.Context) time.Duration {
	if deadline, bounded := ctx.Deadline(); bounded {
		return time.Until(deadline)
	}
	return 0
}

func (g *gate) enter(ctx context.Context, attempt attempt) (*trial, error) {
	for {
		own, other, err := g.tryEnter(attempt)
		if other == nil {
			return own, err
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, fault.Network(ctx, ctx.Err(), other.watch.Latest(), attempt.door)
		}
	}
}

func (g *gate) tryEnter(attempt attempt) (own, other *trial, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	state, now := g.load(), time.Now()
	last, hasStrike := state.Strikes[attempt.door]
	switch until := g.heldUntil(state, attempt.door, now); {
	case hasStrike && now.Before(until) && last.binds(attempt) && !g.insists(attempt.door, last):
		held := &fault.Error{Finding: last.Finding, RetryAt: until, Held: true}
		held.Message += fmt.Sprintf(" (%s ago; backing off for %s more)", units.FormatWholeSeconds(now.Sub(last.At)), units.FormatWholeSeconds(until.Sub(now)))
		return nil, nil, held
	case g.proven[attempt.door] && !hasStrike:
		return nil, nil, nil
	case g.trials[attempt.door] != nil:
		return nil, g.trials[attempt.door], nil
	case last.isRefusal():
		state.Retries++
		state.NextRefused = now.Add(doubled(g.period, state.Retries, g.longestPause()))
		g.save(state)
	}
	own = &trial{done: make(chan struct{}), watch: attempt.watch}
	g.trials[attempt.door] = own
	return own, nil, nil
}

func (g *gate) insists(door string, last strike) bool {
	return !g.struck[door] && (g.insistence == RetryNow || (g.insistence == RetryOnce && (last.Count < 2 || last.isClosed())))
}

func (g *gate) longestPause() time.Duration { return 3 * g.period }

func doubled(first time.Duration, times int, most time.Duration) time.Duration {
	for ; times > 0 && first < most; times-- {
		first *= 2
	}
	return min(first, most)
}

func (g *gate) heldUntil(state ledger, door string, now time.Time) time.Time {
	switch last := state.Strikes[door]; {
	case last.At.After(now): // the clock was set back
		return now
	case last.isHang():
		return last.At.Add(doubled(g.period/60, last.Count-1, g.longestPause()))
	case last.isClosed():
		return last.At.Add(doubled(g.period/60, last.Count-1, g.period/5))
	case now.Before(state.NextRefused):
		return state.NextRefused
	default:
		// The door that has waited longest goes first, unless nobody knocks on it any more.
		for _, other := range state.Strikes {
			if other.isRefusal() && other.At.Before(last.At) {
				return state.NextRefused.Add(g.period)
			}
		}
		return now
	}
}

// record returns err with the time of the next attempt.
func (g *gate) record(attempt attempt, err error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	state, now := g.load(), time.Now()
	last, hadStrike := state.Strikes[attempt.door]
	g.proven[attempt.door] = err == nil
	if err == nil {
		if hadStrike && (attempt.complete || last.Phase != phaseSession) {
			delete(state.Strikes, attempt.door)
			if last.isRefusal() { // the cause may be gone everywhere
				state.NextRefused = time.Time{}
				state.Retries = 0
			}
			g.save(state)
		}
		return nil
	}
	failure, classified := errors.AsType[*fault.Error](err)
	if !classified || failure.Phase == phaseJump || !failure.RetryAt.IsZero() {
		return err // another door's doing
	}
	if failure.Reason == results.ReasonUntested {
		return err // an attempt that we cut short says nothing of the door
	}
	latest := strike{Finding: failure.Finding, At: now, Count: 1, Patience: attempt.patience}
	if !latest.isRefusal() && !latest.isHang() && !latest.isClosed() {
		if hadStrike { // the old cause no longer describes this door
			delete(state.Strikes, attempt.door)
			g.save(state)
		}
		return err
	}
	if last.Reason == latest.Reason {
		latest.Count = last.Count + 1
	}
	state.Strikes[attempt.door] = latest
	g.struck[attempt.door] = true
	if latest.isRefusal() && !state.NextRefused.After(now) {
		state.NextRefused = now.Add(g.period)
		state.Retries = 0
	}
	g.save(state)
	failure.RetryAt = g.heldUntil(state, attempt.door, now)
	return err
}

// load starts afresh when the credentials have changed, and forgets doors that are no longer tried.
func (g *gate) load() ledger {
	state, _ := store.LoadMemo[ledger](g.memory, g.key)
	if stamp := g.stamp(); state.Stamp != stamp || state.Strikes == nil {
		return ledger{Stamp: stamp, Strikes: map[string]strike{}}
	}
	maps.DeleteFunc(state.Strikes, func(_ string, old strike) bool {
		return time.Since(old.At) > max(24*time.Hour, 100*g.period)
	})
	return state
}

func (g *gate) save(state ledger) { store.SaveMemo(g.memory, g.key, state) }
