package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
	"hpcanary/results"
)

// runner runs the rounds of one check. Rounds may overlap, so that a slow target
// never delays another, but no target is probed twice at once.
type runner struct {
	*probes.Check
	engine *engine
	// live is nil for a check that needs no cluster.
	live      *liveCluster
	log       *slog.Logger
	timetable timetable
	watcher   *watcher

	// currentState gives the check's state, whose faults a round carries over. It is nil where each round stands alone.
	currentState func() health.State
	// isSweep means that a round returns only what it saw itself.
	isSweep bool
	// leavesStoredState means that a round does not replace the check's state in the store.
	leavesStoredState bool
	// amend, if set, adds to each verdict that is up.
	amend  func(verdict *results.Result)
	lastUp atomic.Pointer[upProbe]
	// secondLookFrom, if set, is when a peer's fault was heard of that no round has looked for yet.
	secondLookFrom atomic.Pointer[time.Time]

	// publishing is held from a round's verdict until that is recorded, since the rotation's come at any time.
	publishing sync.Mutex
	// Only the round whose turn it is to publish may use these.
	lastLookup, lastVerdict, lastCover time.Time

	// mu guards the rest.
	mu          sync.Mutex
	busyTargets map[string]*runningTask
	// backoffs holds, for each target in a back-off, until when its recorded result is valid.
	backoffs map[string]time.Time
	// lastRound is the last to have started.
	lastRound roundID
}

func (e *engine) newRunner(check *probes.Check, live *liveCluster) *runner {
	ended := make(roundID)
	close(ended)
	return &runner{
		Check:       check,
		engine:      e,
		live:        live,
		log:         e.log.With("check", check.Name),
		timetable:   newTimetable(check.Check, e.vantage),
		watcher:     e.newWatcher(check),
		busyTargets: map[string]*runningTask{},
		backoffs:    map[string]time.Time{},
		lastRound:   ended,
	}
}

// roundResults are what a round's tasks found.
type roundResults struct {
	targets []results.Result
	// whole is what was seen of the check as a whole, if anything.
	whole *probes.Observation
	// isWholeOwn is false if whole is from a task that an earlier round started.
	isWholeOwn bool
	// hasOwnFault means that a task of this round found a fault, and hasSharedFault that one of an earlier round did.
	hasOwnFault, hasSharedFault bool
	// repeated are the targets whose results only repeat an earlier answer.
	repeated []string
	// isPartial means that only the targets in the round's Only were probed.
	isPartial bool
	// isRotation means that the targets are from a pass of the rotation, and say nothing of the check as a whole.
	isRotation bool
	started    time.Time
	took       time.Duration
}

// runRound runs the check once. If there is an obstacle, that is the round's finding, and nothing is probed.
// It passes the check's new state to publish, in the order in which rounds began. What an interrupted round finds
// is returned and not recorded. The state is zero if an extra round had nothing to add.
// Unfinished means that there is more to see, and the next round should start at once.
func (r *runner) runRound(
	ctx context.Context, round probes.Round, obstacle error, publish func(health.State),
) (_ health.State, unfinished bool) {
	id := make(roundID)
	defer close(id)
	r.mu.Lock()
	previous := r.lastRound
	r.lastRound = id
	r.mu.Unlock()

	seen := r.probeTargets(ctx, round, obstacle, id)
	<-previous
	state, current, isPublished := r.conclude(ctx, seen, round, publish)
	unfinished = !state.Verdict.Start.IsZero() && seen.whole != nil && seen.whole.Unfinished
	if !isPublished {
		return state, unfinished
	}
	if seen.whole != nil && seen.whole.Release != nil {
		seen.whole.Release(ctx)
	}
	r.learnAddresses(ctx, current)
	r.watcher.saveIfDue()
	return state, unfinished
}

// conclude judges a round, and publishes and records its verdict. State and current are those of judge.
func (r *runner) conclude(
	ctx context.Context, seen roundResults, round probes.Round, publish func(health.State),
) (state, current health.State, isPublished bool) {
	r.publishing.Lock()
	defer r.publishing.Unlock()
	state, current, isNews := r.judge(seen, round)
	if !isNews || (ctx.Err() != nil && !r.standsIfInterrupted(state.Verdict.Finding)) {
		return state, current, false
	}
	isWorthRecording := r.isWorthRecording(seen, current)
	state.Targets = slices.Clip(state.Targets)
	r.makeCurrent(current, publish)
	if isWorthRecording {
		r.addCover(&state.Verdict)
		r.markSecondLook(&state.Verdict, seen.started)
		r.engine.record(state.Verdict, seen.whole != nil)
	}
	return state, current, true
}

// makeCurrent stores and publishes the check's new state.
func (r *runner) makeCurrent(current health.State, publish func(health.State)) {
	// The store gets the targets' array with the verdict appended, so no one else may append to it.
	latest := current.Targets
	latest = append(latest, current.Verdict)
	current.Targets = slices.Clip(current.Targets)
	if r.currentState != nil && !r.leavesStoredState {
		r.engine.store.SetLatestRound(latest)
	}
	publish(current)
}

// standsIfInterrupted is true of a verdict that is up, unless it is a daemon's and some targets went untested.
func (r *runner) standsIfInterrupted(verdict results.Finding) bool {
	wasCutShort := r.engine.origin == results.Scheduled && verdict.Reason == results.ReasonUntested
	return verdict.Status.Up() && !wasCutShort
}

// isWorthRecording is false for a round whose one observation, or whose every fault, it only shares with an earlier round:
// a blip must not count twice. Where a probe may take longer than the interval, the verdicts keep coming all the same.
func (r *runner) isWorthRecording(seen roundResults, current health.State) bool {
	if seen.whole != nil {
		return seen.isWholeOwn
	}
	hasOnlySharedFaults := seen.hasSharedFault && !seen.hasOwnFault
	if !hasOnlySharedFaults || r.currentState == nil || r.Timeout >= r.Schedule.TypicalInterval() {
		return true
	}
	begun, ended := health.Changes(r.currentState(), current)
	return len(begun)+len(ended) > 0
}

// probeTargets finds the round's tasks and runs them.
func (r *runner) probeTargets(ctx context.Context, round probes.Round, obstacle error, id roundID) roundResults {
	seen := roundResults{started: r.engine.clock.Now()}
	began := time.Now()
	round.Origin = r.engine.origin
	round.Interval = r.Schedule.Interval(seen.started)
	round.Limits = r.Limits
	round.Memory = r.engine.store
	round.Zone = r.Baseline.Zone
	if r.live != nil {
		round.Cluster = r.live.connection
		round.Canaries = r.live.canaries
		round.Ledger = r.engine.store.Ledger(r.engine.vantage, r.Cluster.Name)
	}

	stopTesting := r.testNetworkIfSlow(ctx, "")
	tasks, err := r.findTasks(ctx, round, obstacle)
	stopTesting()
	if err != nil {
		seen.whole = &probes.Observation{Result: fault.Result(err)}
		seen.isWholeOwn = true
		r.ruleOutProberFault(ctx, seen.whole, began)
		seen.whole.Result.Seconds = units.Elapsed(time.Since(began))
	}
	tasks, seen.isPartial = narrow(tasks, round.Only)
	if len(tasks) > 1 {
		seen.targets = make([]results.Result, 0, len(tasks)+1) // with room for the verdict
	}
	r.runTasks(ctx, tasks, round.Interval, id, func(task *runningTask) { seen.add(task, task.startedBy == id) })

	seen.targets = r.mergeShared(seen.targets, seen.started)
	// A node that answered first may have been on a mount that a later one shows to be wrong.
	r.ReviewMounts(r.engine.store, seen.targets)
	seen.took = time.Since(began)
	return seen
}

// add takes in a task that is done. IsOwn is false if an earlier round started it.
func (s *roundResults) add(task *runningTask, isOwn bool) {
	if task.Result.IsFault() {
		s.hasOwnFault = s.hasOwnFault || isOwn
		s.hasSharedFault = s.hasSharedFault || !isOwn
	}
	if task.Held {
		s.repeated = append(s.repeated, task.Result.Target)
	}
	if task.Result.IsVerdict() {
		s.whole = new(task.Observation)
		s.isWholeOwn = isOwn
	} else {
		s.targets = append(s.targets, task.Result)
	}
	s.targets = append(s.targets, task.Parts...)
}

// findTasks turns a panic into its error.
func (r *runner) findTasks(ctx context.Context, round probes.Round, obstacle error) (tasks []probes.Task, err error) {
	if obstacle != nil {
		return nil, obstacle
	}
	defer fault.Catch(r.log, func(failure *fault.Error) { err = failure })
	return r.Tasks(ctx, round)
}

// narrow keeps only the tasks of some targets. If one of those has no task, it keeps all tasks.
func narrow(tasks []probes.Task, only []string) (_ []probes.Task, isNarrowed bool) {
	if len(only) == 0 {
		return tasks, false
	}
	isWanted := hostlist.SetOf(only)
	kept := slices.DeleteFunc(slices.Clone(tasks), func(task probes.Task) bool { return !isWanted[task.Target] })
	if len(kept) < len(only) {
		return tasks, false
	}
	return kept, true
}

// blockedBy is the obstacle of a check that needs one which is down. It is nil for an empty name.
func blockedBy(needed string) error {
	if needed == "" {
		return nil
	}
	return fault.Unknown(results.ReasonBlocked, "", needed+" is down, and this check needs it")
}

// roundDueIn is a round that waits for a job no longer than that, and tells no one of its progress.
func roundDueIn(wait time.Duration) probes.Round {
	return probes.Round{Due: time.Now().Add(wait), Progress: func(string) {}}
}

// mergeShared gives each storage target one result, however many nodes tested it, and records that.
func (r *runner) mergeShared(targets []results.Result, started time.Time) []results.Result {
	targets = health.JudgeStorageTargets(targets)
	for i, target := range targets {
		if results.ScopeOf(target) != results.ScopeStorageTarget {
			continue
		}
		if target.Start.IsZero() {
			r.complete(&targets[i], nil, started, time.Time{})
		}
		isOfThisRound := !targets[i].Start.Before(started.Truncate(time.Millisecond))
		if isOfThisRound {
			r.engine.record(targets[i], true)
		}
	}
	return targets
}
