package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// runCache keeps each check's runs in memory, so that incidents go on while the disk refuses writes.
// A run is a stretch of verdicts that say the same.
type runCache struct {
	// inboxMu guards the next two. It is all that a round waits for when it adds a verdict.
	inboxMu sync.Mutex
	// inbox holds the verdicts that have not been added to byCheck yet.
	inbox []results.Result
	// latest holds each check's last run only.
	latest map[string][]health.Run

	// mu guards the rest.
	mu sync.Mutex
	// byCheck and its slices are replaced and never changed, since views hold them.
	byCheck map[string][]health.Run
	// meanwhile holds the verdicts that came before the first read of the store, or during a later one. It is nil at other times.
	meanwhile []results.Result
}

func newRunCache() *runCache {
	return &runCache{latest: map[string][]health.Run{}, byCheck: map[string][]health.Run{}, meanwhile: []results.Result{}}
}

// add reports whether the verdict says something new, or is among the first few that confirm a fault.
func (c *runCache) add(verdict results.Result) (isNews bool) {
	const confirming = 5
	c.inboxMu.Lock()
	defer c.inboxMu.Unlock()
	c.inbox = append(c.inbox, verdict)
	runs := health.Extend(c.latest[verdict.Check], verdict, health.NodeCount{})
	last := runs[len(runs)-1]
	c.latest[verdict.Check] = append(runs[:0], last)
	return last.Count == 1 || (last.Count <= confirming && last.Status != results.Pass)
}

// current gives the runs by check. The caller must not change them.
func (c *runCache) current() map[string][]health.Run {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emptyInboxLocked()
	return c.byCheck
}

func (c *runCache) emptyInboxLocked() {
	c.inboxMu.Lock()
	fresh := c.inbox
	c.inbox = nil
	c.inboxMu.Unlock()
	if len(fresh) == 0 {
		return
	}
	if c.meanwhile != nil {
		c.meanwhile = append(c.meanwhile, fresh...)
	}
	c.byCheck = maps.Clone(c.byCheck)
	isCopied := map[string]bool{}
	for _, verdict := range fresh {
		runs := c.byCheck[verdict.Check]
		if !isCopied[verdict.Check] {
			runs = slices.Clone(runs)
			isCopied[verdict.Check] = true
		}
		c.byCheck[verdict.Check] = extend(runs, verdict)
	}
}

// extend adds a verdict, and keeps the runs in order. A verdict that is only a little early is moved to the end of the last run.
// After the clock was set back, the runs that now lie in the future are dropped.
func extend(runs []health.Run, verdict results.Result) []health.Run {
	if len(runs) > 0 {
		lastSeen := runs[len(runs)-1].Last
		if lastSeen.Sub(verdict.Start) < time.Minute {
			verdict.Start = results.Later(verdict.Start, lastSeen)
		}
	}
	for len(runs) > 0 && runs[len(runs)-1].From.After(verdict.Start) {
		runs = runs[:len(runs)-1]
	}
	runs = health.Extend(runs, verdict, health.NodeCount{})
	if len(runs) >= 2 {
		before := &runs[len(runs)-2]
		before.Until = results.Earlier(before.Until, verdict.Start)
		before.Last = results.Earlier(before.Last, verdict.Start)
	}
	return runs
}

// keepOnly forgets the checks that have left the config.
func (c *runCache) keepOnly(plan *probes.Plan) {
	isGone := func(check string, _ []health.Run) bool { return plan.Check(check) == nil }
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emptyInboxLocked()
	c.byCheck = maps.Clone(c.byCheck)
	maps.DeleteFunc(c.byCheck, isGone)
	c.inboxMu.Lock()
	defer c.inboxMu.Unlock()
	maps.DeleteFunc(c.latest, isGone)
}

// statusAt is that of a check's last verdict, or empty if that no longer holds.
func (c *runCache) statusAt(check string, now time.Time) results.Status {
	c.inboxMu.Lock()
	defer c.inboxMu.Unlock()
	latest := c.latest[check]
	if len(latest) == 0 || !(results.Period{From: latest[0].Last, To: latest[0].Until}).Holds(now) {
		return ""
	}
	return latest[0].Status
}

// beginRead starts to set aside the verdicts that come while the store is read. Before the first read, all have been.
func (c *runCache) beginRead() (isFirst bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	isFirst = c.meanwhile != nil
	c.emptyInboxLocked()
	if !isFirst {
		c.meanwhile = []results.Result{}
	}
	return isFirst
}

// endRead replaces the runs with the stored ones and the verdicts that have come since. Stored is nil if the read failed.
func (c *runCache) endRead(stored map[string][]health.Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.emptyInboxLocked()
	meanwhile := c.meanwhile
	c.meanwhile = nil
	if stored == nil {
		return
	}
	for _, verdict := range meanwhile {
		runs := stored[verdict.Check]
		isNewer := len(runs) == 0 || verdict.Start.After(runs[len(runs)-1].Last)
		if isNewer {
			stored[verdict.Check] = extend(runs, verdict)
		}
	}
	c.byCheck = stored
}

// readHistory fills the cache from the store. If that fails, the cache keeps what it has.
func (s *Status) readHistory(ctx context.Context) error {
	plan := s.Plan()
	err := s.readVantage(ctx, plan, plan.Config.Vantage, s.runs)
	for _, other := range plan.Config.Peers() {
		err = cmp.Or(s.readVantage(ctx, plan, other.Name, s.runsOf(other.Name)), err)
	}
	return err
}

func (s *Status) readVantage(ctx context.Context, plan *probes.Plan, vantage string, cache *runCache) error {
	isFirst := cache.beginRead()
	var stored map[string][]health.Run
	err := s.CatchPanic(func() (err error) {
		stored, err = s.readRuns(ctx, plan, vantage, isFirst)
		return err
	})
	cache.endRead(stored)
	return err
}

func (s *Status) readRuns(ctx context.Context, plan *probes.Plan, vantage string, isFirst bool) (map[string][]health.Run, error) {
	// A store that cannot commit lacks some verdicts. That is no loss at the first read, when all of them have been set aside.
	err := s.store.Flush()
	if err != nil && !isFirst {
		return nil, err
	}
	stored := map[string][]health.Run{}
	for _, check := range plan.Checks {
		account, err := s.store.Account(check.Name, vantage, results.Period{})
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return nil, err
		}
		stored[check.Name] = account.Runs
		if plan.Config.Vantages() == nil { // joining them needs to know where each run began
			stored[check.Name] = compact(account.Runs, time.Now().Add(-detailedFor))
		}
	}
	return stored, nil
}

// detailedFor is longer than any page looks back.
const detailedFor = 92 * 24 * time.Hour

// compact joins the runs that only midnight or a count of nodes has parted. Before the horizon only incidents
// are asked for, so there it also joins runs that are up with different findings, such as waits that come and go.
func compact(runs []health.Run, horizon time.Time) (fewer []health.Run) {
	for _, run := range runs {
		run.Nodes = health.NodeCount{}
		if len(fewer) == 0 || !canJoin(fewer[len(fewer)-1], run, horizon) {
			fewer = append(fewer, run)
			continue
		}
		last := &fewer[len(fewer)-1]
		last.Last = run.Last
		last.Until = run.Until
		last.Count += run.Count
	}
	return fewer
}

func canJoin(first, next health.Run, horizon time.Time) bool {
	staysUp := first.Status.Up() && next.Status.Up() && first.Until.Equal(next.From)
	if !staysUp || isOfIncident(first) || isOfIncident(next) {
		return false
	}
	// What follows a wait may prove a recovery, which the wait does not, so it must not become a part of the wait.
	isWait := first.Reason == results.ReasonBusy
	return first.Finding == next.Finding || (next.Until.Before(horizon) && !isWait)
}

func isOfIncident(run health.Run) bool {
	hasLeft := func(trouble results.Trouble) bool { return trouble.Sighting == results.Left }
	return run.IsDegraded() || slices.ContainsFunc(run.Troubles, hasLeft)
}
