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

// RetryPolicy says whether this process may try a login that is under a back-off from an earlier one.
// A person who has just mended something gets a second try, but a script that
// runs the same command in a loop must not get the prober banned.
type RetryPolicy int

const (
	// Obey waits for the back-off to end.
	Obey RetryPolicy = iota
	// RetryOnce tries a server that has failed only once, or that let nobody in.
	RetryOnce
	// RetryNow tries each server, until it fails in this process too.
	RetryNow
)

// errDropped marks the fault of a login on which sshd hung up before it looked at a key.
var errDropped = errors.New("the server dropped the login")

// backoff decides when a server may be tried. A server is a login node, a jump host, or the agent on a node.
//
//   - A server that works is never held up.
//   - All servers that refused our key share one attempt a period, since sites ban by the number of refusals.
//   - A server that hung, hung up, or was closed to logins, has a pause of its own.
//
// A pause doubles with each failure. Its state is stored, so that it outlasts the process.
type backoff struct {
	memory  store.Memory
	memoKey string
	period  time.Duration
	retry   RetryPolicy
	// credentialsStamp changes when the credentials do, which ends every pause.
	credentialsStamp func() string

	mu sync.Mutex
	// working servers let us in the last time, so several logins to them may run at once.
	working map[string]bool
	// failedHere has the servers that have earned a pause in this process.
	failedHere map[string]bool
	// pending has the one attempt that is under way at each server that is not known to work.
	pending map[string]*pendingAttempt
}

func newBackoff(memory store.Memory, name string, retry RetryPolicy) *backoff {
	return &backoff{
		memory:           memory,
		memoKey:          "backoff/" + name,
		period:           config.DefaultBackoff,
		retry:            retry,
		credentialsStamp: func() string { return "" },
		working:          map[string]bool{},
		failedHere:       map[string]bool{},
		pending:          map[string]*pendingAttempt{},
	}
}

// attempt describes one try at a server.
type attempt struct {
	// server is its name in messages, and its key in the stored state.
	server string
	// opensSession means that the attempt goes beyond the login, all the way to a working session.
	opensSession bool
	watch        *units.Stopwatch
	// timeout is how long the attempt will wait.
	timeout time.Duration
}

// pendingAttempt is an attempt whose outcome others wait for.
type pendingAttempt struct {
	done  chan struct{}
	watch *units.Stopwatch
}

// backoffState is what is stored of a cluster's back-off.
type backoffState struct {
	CredentialsStamp string `json:"stamp"`
	// Failures has the last failure of each server that has earned a pause.
	Failures map[string]failureRecord `json:"strikes"`
	// NextRetry is when the next of the servers that refused us may be tried, and Retries is how many have been.
	NextRetry time.Time `json:"next_refused"`
	Retries   int       `json:"retries"`
}

// failureRecord is how the last attempt at a server ended.
type failureRecord struct {
	results.Finding
	At time.Time `json:"at"`
	// Count is how many attempts in a row have failed for this reason.
	Count   int           `json:"count"`
	Timeout time.Duration `json:"patience_ns"`
	// Dropped means that the server hung up on the login.
	Dropped bool `json:"dropped,omitempty"`
}

// appliesTo is false for an attempt that waits much longer than the one that hung, since the server may only be slow.
func (f failureRecord) appliesTo(attempt attempt) bool {
	return !f.isHang() || attempt.timeout <= f.Timeout*5/4
}

func (f failureRecord) isRefusal() bool {
	return f.Reason == results.ReasonAuth || f.Reason == results.ReasonMFA
}

// isHang is true of a login that may have left a process stuck on the server.
func (f failureRecord) isHang() bool {
	return f.Reason == results.ReasonTimeout && (f.Phase == phaseAuth || f.Phase == phaseSession)
}

// isClosed is true of a server that lets nobody in, or whose host key we do not trust.
func (f failureRecord) isClosed() bool {
	return f.Reason == results.ReasonNoLogin || f.Reason == results.ReasonHostKey
}

func (f failureRecord) earnsPause() bool {
	return f.isRefusal() || f.isHang() || f.isClosed() || f.Dropped
}

// do calls try if the server may be tried now, and records the outcome.
// Otherwise it returns the fault that began the pause.
func (b *backoff) do(ctx context.Context, attempt attempt, try func() error) error {
	attempt.timeout = timeLeft(ctx)
	own, err := b.awaitTurn(ctx, attempt)
	if err != nil {
		return err
	}
	if own != nil {
		defer b.endPending(attempt.server, own)
	}
	err = try()
	if err == nil {
		b.exclusively(func() { b.recordSuccess(attempt) })
		return nil
	}
	b.exclusively(func() { b.recordFailure(attempt, err) })
	return err
}

// exclusively is for the methods that read and write the state, which other processes share.
func (b *backoff) exclusively(work func()) {
	b.memory.Exclusively(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		work()
	})
}

// timeLeft is zero without a deadline.
func timeLeft(ctx context.Context) time.Duration {
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		return time.Until(deadline)
	}
	return 0
}

// awaitTurn waits for the outcome of any pending attempt at the server.
// If it returns a pending attempt, that is the caller's own, and the caller must end it.
func (b *backoff) awaitTurn(ctx context.Context, attempt attempt) (*pendingAttempt, error) {
	for {
		var own, other *pendingAttempt
		var err error
		b.exclusively(func() { own, other, err = b.takeTurn(attempt) })
		if other == nil {
			return own, err
		}
		select {
		case <-other.done:
		case <-ctx.Done():
			return nil, fault.Network(ctx, ctx.Err(), other.watch.Latest(), attempt.server)
		}
	}
}

// takeTurn returns at most one of these: our own pending attempt, another's to wait for, or the fault of
// a pause. It returns none for a server that works.
func (b *backoff) takeTurn(attempt attempt) (own, other *pendingAttempt, err error) {
	server := attempt.server
	state := b.load()
	now := time.Now()
	last, hasFailed := state.Failures[server]
	retryAt := b.retryTime(state, server, now)
	isPaused := hasFailed && now.Before(retryAt) && last.appliesTo(attempt)
	switch {
	case isPaused && !b.mayRetryEarly(server, last):
		return nil, nil, pausedFault(last, now, retryAt)
	case b.working[server] && !hasFailed:
		return nil, nil, nil
	case b.pending[server] != nil:
		return nil, b.pending[server], nil
	}
	if last.isRefusal() { // this uses up the attempt that such servers share
		state.Retries++
		state.NextRetry = now.Add(doubled(b.period, state.Retries, b.longestPause()))
		b.save(state)
	}
	own = &pendingAttempt{done: make(chan struct{}), watch: attempt.watch}
	b.pending[server] = own
	return own, nil, nil
}

func (b *backoff) endPending(server string, own *pendingAttempt) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.pending, server)
	close(own.done)
}

// pausedFault repeats the failure that began a pause.
func pausedFault(last failureRecord, now, retryAt time.Time) *fault.Error {
	age := units.FormatWholeSeconds(now.Sub(last.At))
	left := units.FormatWholeSeconds(retryAt.Sub(now))
	paused := &fault.Error{Finding: last.Finding, RetryAt: retryAt, Held: true}
	paused.Message += fmt.Sprintf(" (%s ago; backing off for %s more)", age, left)
	if last.isHang() && last.Count == 1 {
		paused.TriedAt = last.At.Add(-last.Timeout)
	}
	return paused
}

func (b *backoff) mayRetryEarly(server string, last failureRecord) bool {
	if b.failedHere[server] {
		return false
	}
	switch b.retry {
	case RetryNow:
		return true
	case RetryOnce:
		return !last.Dropped && (last.Count < 2 || last.isClosed())
	default:
		return false
	}
}

func (b *backoff) longestPause() time.Duration { return 3 * b.period }

// doubled doubles a pause so many times, up to the limit.
func doubled(pause time.Duration, times int, limit time.Duration) time.Duration {
	for ; times > 0 && pause < limit; times-- {
		pause *= 2
	}
	return min(pause, limit)
}

// retryTime is when a server that has failed may next be tried.
func (b *backoff) retryTime(state backoffState, server string, now time.Time) time.Time {
	last := state.Failures[server]
	firstPause := b.period / 60
	switch {
	case last.At.After(now): // the clock was set back
		return now
	case last.isHang():
		return last.At.Add(doubled(firstPause, last.Count-1, b.longestPause()))
	case last.Dropped: // by default sshd adds 10 s of penalty for each such try, and bans an address that owes 15 s
		return last.At.Add(doubled(3*firstPause, last.Count-1, b.period/5))
	case last.isClosed():
		return last.At.Add(doubled(firstPause, last.Count-1, b.period/5))
	case now.Before(state.NextRetry):
		return state.NextRetry
	}
	// Of the servers that refused us, the one that has waited longest goes first.
	// The others wait only one more period for it, in case no check tries it any more.
	for _, other := range state.Failures {
		if other.isRefusal() && other.At.Before(last.At) {
			return state.NextRetry.Add(b.period)
		}
	}
	return now
}

func (b *backoff) recordSuccess(attempt attempt) {
	b.working[attempt.server] = true
	state := b.load()
	last, hasFailed := state.Failures[attempt.server]
	if !hasFailed {
		return
	}
	if last.Phase == phaseSession && !attempt.opensSession {
		return // this attempt stopped short of the step that had failed
	}
	delete(state.Failures, attempt.server)
	if last.isRefusal() { // the cause may be gone on every server
		state.NextRetry = time.Time{}
		state.Retries = 0
	}
	b.save(state)
}

// recordFailure starts or lengthens a pause if err calls for one, and then sets the RetryAt of the fault in err.
func (b *backoff) recordFailure(attempt attempt, err error) {
	server := attempt.server
	b.working[server] = false
	cause, isClassified := errors.AsType[*fault.Error](err)
	switch {
	case !isClassified:
		return // the error is the prober's own
	case cause.Phase == phaseJump || !cause.RetryAt.IsZero():
		return // another server on the way has failed, and has its own record
	case cause.Reason == results.ReasonUntested:
		return // an attempt that we cut short says nothing about the server
	}

	state := b.load()
	now := time.Now()
	last, hasFailed := state.Failures[server]
	latest := failureRecord{Finding: cause.Finding, At: now, Count: 1, Timeout: attempt.timeout, Dropped: errors.Is(err, errDropped)}
	if !latest.earnsPause() {
		if hasFailed { // the old cause no longer describes this server
			delete(state.Failures, server)
			b.save(state)
		}
		return
	}
	if last.Reason == latest.Reason {
		latest.Count = last.Count + 1
	}
	state.Failures[server] = latest
	b.failedHere[server] = true
	if latest.isRefusal() && !state.NextRetry.After(now) {
		state.NextRetry = now.Add(b.period)
		state.Retries = 0
	}
	b.save(state)
	cause.RetryAt = b.retryTime(state, server, now)
}

// load starts afresh when the credentials have changed, and forgets servers that are no longer tried.
func (b *backoff) load() backoffState {
	state, _ := store.LoadMemo[backoffState](b.memory, b.memoKey)
	stamp := b.credentialsStamp()
	if state.CredentialsStamp != stamp || state.Failures == nil {
		return backoffState{CredentialsStamp: stamp, Failures: map[string]failureRecord{}}
	}
	maxAge := max(24*time.Hour, 100*b.period)
	maps.DeleteFunc(state.Failures, func(_ string, old failureRecord) bool { return time.Since(old.At) > maxAge })
	return state
}

func (b *backoff) save(state backoffState) { store.SaveMemo(b.memory, b.memoKey, state) }
