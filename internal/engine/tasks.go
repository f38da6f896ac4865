package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
	"hpcanary/results"
)

// roundID identifies a round. The channel is closed when the round has ended.
type roundID chan struct{}

// runningTask is one task that has been started.
type runningTask struct {
	// done is closed when the Observation is complete.
	done chan struct{}
	// startedBy is an earlier round than the one that collects it, if the target was still busy.
	startedBy roundID
	probes.Observation
}

func (t *runningTask) isDone() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// runTasks starts the tasks, and hands each to collect when it is done, in the same order. They start a hundred
// at a time, over at most half of the interval. If a target is still busy with an earlier round, its task is not started again,
// and this round shares the earlier one's.
func (r *runner) runTasks(ctx context.Context, tasks []probes.Task, interval time.Duration, round roundID, collect func(*runningTask)) {
	const together, longestGap = 100, 50 * time.Millisecond
	running := make([]*runningTask, len(tasks))
	collected := 0
	began := time.Now()
	// A worker that is done takes the next task, since growing a new goroutine's stack costs a tenth of a probe.
	toIdleWorker := make(chan int)
	work := func(first int) {
		r.runTask(ctx, tasks[first], running[first])
		for next := range toIdleWorker {
			r.runTask(ctx, tasks[next], running[next])
		}
	}
	for i, task := range tasks {
		if i > 0 && i%together == 0 {
			gap := min(longestGap, interval/2*together/time.Duration(len(tasks)))
			due := began.Add(time.Duration(i/together) * gap)
			process.Pause(ctx, time.Until(due))
			for collected < i && running[collected].isDone() { // so that a long round does not hold them all in memory
				collect(running[collected])
				running[collected] = nil
				collected++
			}
		}
		var isNew bool
		running[i], isNew = r.claimTarget(task.Target, round)
		if !isNew {
			continue
		}
		select {
		case toIdleWorker <- i:
		default:
			go work(i)
		}
	}
	close(toIdleWorker)
	for _, task := range running[collected:] {
		<-task.done
		collect(task)
	}
}

// claimTarget returns the task that is under way on the target. If that is new, the caller must run it.
func (r *runner) claimTarget(target string, round roundID) (_ *runningTask, isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if underWay := r.busyTargets[target]; underWay != nil {
		return underWay, false
	}
	task := &runningTask{done: make(chan struct{}), startedBy: round}
	r.busyTargets[target] = task
	return task, true
}

// runTask probes one target, and records its result unless that is the check's verdict, which the round records.
func (r *runner) runTask(ctx context.Context, task probes.Task, running *runningTask) {
	defer close(running.done)
	started := r.engine.clock.Now()
	began := time.Now()
	stopTesting := r.testNetworkIfSlow(ctx, task.Target)
	running.Observation = r.observe(ctx, task)
	stopTesting()
	began = began.Add(running.Waited)
	if !running.Result.Status.Up() {
		started = started.Add(running.Waited)
	}

	result := &running.Result
	result.Target = task.Target
	r.review(&running.Observation)
	if result.Seconds == 0 && !running.Held {
		result.Seconds = units.Elapsed(time.Since(began))
	}
	r.ruleOutProberFault(ctx, &running.Observation, began)
	result.Target = task.Target // that may have replaced the whole result
	if result.Reason == results.ReasonProber && !r.InJob {
		running.Parts = nil
	}

	if r.InJob {
		started = r.engine.clock.Now() // a job's verdict holds from when it was seen
	}
	limits := r.Limits
	if len(running.Parts) > 0 && task.Target == "" {
		limits = r.limitsForWhole()
	}
	r.complete(result, limits, started, running.RetryAt)
	r.watcher.review(result, running.Held || ctx.Err() != nil)
	r.recordParts(&running.Observation, started)
	isNews := r.releaseTarget(&running.Observation)
	if isNews && !result.IsVerdict() && ctx.Err() == nil {
		r.engine.record(*result, !running.Held)
	}
}

// observe runs the probe under the check's timeout, and turns a panic into its result.
func (r *runner) observe(ctx context.Context, task probes.Task) (seen probes.Observation) {
	defer fault.Catch(r.log, func(failure *fault.Error) { seen = probes.Observation{Result: fault.Result(failure)} })
	if !task.SelfTimed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout)
		defer cancel()
	}
	return task.Run(ctx)
}

// recordParts completes and records the results of the targets that a task revealed.
// Storage targets are recorded by mergeShared, once the whole round is in.
func (r *runner) recordParts(seen *probes.Observation, started time.Time) {
	isFresh := make([]bool, len(seen.Parts))
	for i, part := range seen.Parts {
		isFresh[i] = part.Start.IsZero() // any other is from the run that this one repeats
		if isFresh[i] {
			r.complete(&seen.Parts[i], r.limitsForPart(part), started, time.Time{})
		}
	}
	if r.InJob {
		r.watcher.reviewJob(seen.Parts, started)
		r.spareFirstNode(seen)
	}
	for i := range seen.Parts {
		part := &seen.Parts[i]
		if !isFresh[i] || results.ScopeOf(*part) == results.ScopeStorageTarget {
			continue
		}
		if !r.InJob {
			r.watcher.review(part, false)
		}
		r.engine.record(*part, true)
	}
}

// limitsForWhole are for a result that has parts. The limit on the whole time, and those on values that must be there,
// apply only to the parts, whose time leaves out the wait for a job.
func (r *runner) limitsForWhole() []health.Limit {
	isForParts := func(limit health.Limit) bool { return limit.Measure == health.WholeTime || limit.Required }
	return slices.DeleteFunc(slices.Clone(r.Limits), isForParts)
}

// limitsForPart gives none for a link, whose pairs have been held against the limits already,
// and none for a storage target of which only the state is known.
func (r *runner) limitsForPart(part results.Result) []health.Limit {
	scope := results.ScopeOf(part)
	hasOnlyState := scope == results.ScopeStorageTarget && len(part.Values) == 0
	if scope == results.ScopeLink || hasOnlyState {
		return nil
	}
	return r.Limits
}

// releaseTarget lets the next round probe the target, and reports whether the result is worth recording.
// One that only repeats the cause of a back-off is not, as long as the one that was recorded stays valid.
func (r *runner) releaseTarget(seen *probes.Observation) (isNews bool) {
	result := &seen.Result
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.busyTargets, result.Target)
	if seen.Held {
		neededUntil := r.timetable.validUntil(result.Start, r.Timeout)
		if !r.backoffs[result.Target].Before(neededUntil) {
			return false
		}
	}
	delete(r.backoffs, result.Target)
	if !seen.RetryAt.IsZero() {
		// Expired entries are dropped here, since their addresses may never be probed again.
		maps.DeleteFunc(r.backoffs, func(_ string, until time.Time) bool { return until.Before(result.Start) })
		r.backoffs[result.Target] = result.ValidUntil
	}
	return true
}

// review holds what was seen against what the check remembers of its GPUs or its mount.
func (r *runner) review(seen *probes.Observation) {
	r.ReviewGPUs(r.engine.store, seen.Parts)
	if r.Rule.Tests.Part != results.PartMount {
		return
	}
	r.ReviewMounts(r.engine.store, seen.Parts)
	own := []results.Result{seen.Result}
	r.ReviewMounts(r.engine.store, own)
	seen.Result = own[0]
}
