package trial

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// shapeRunner keeps one width and length of the workload running, one job at a time.
type shapeRunner struct {
	trial  *activeTrial
	load   Workload
	check  *probes.Check
	runner engine.CheckRunner
}

// seriesOf is the name under which the journal keeps the jobs of one width and length.
func seriesOf(trialName string, load Workload) string {
	return trialName + "/" + load.Check + "/" + load.Shape()
}

// startWorkload starts a goroutine for each shape. Jobs that an earlier process left running get their nodes first.
func (t *activeTrial) startWorkload(ctx context.Context, all *sync.WaitGroup) {
	nodes := semaphore.NewWeighted(int64(t.Terms.MaxNodes))
	var starts []func()
	for _, load := range t.Terms.Workload {
		shape := t.newShapeRunner(load)
		_, hasJob := shape.currentJob()
		isResumed := false
		if hasJob {
			isResumed = nodes.TryAcquire(int64(load.Nodes))
		}
		starts = append(starts, func() { shape.keepRunning(ctx, nodes, isResumed) })
	}
	for _, start := range starts {
		all.Go(start)
	}
}

func (t *activeTrial) newShapeRunner(load Workload) shapeRunner {
	check := *t.Plan.Check(load.Check)
	check.Tasks, _ = check.Shaped(seriesOf(t.Terms.Name, load), load.Nodes, load.For) // Bind has tried this shape
	labels := &labeller{trial: t.Terms.Name, shape: load.Shape()}
	relabel := func(result results.Result) []results.Result { return labels.relabel(result, *t.end.Load()) }
	return shapeRunner{trial: t, load: load, check: &check, runner: t.session.NewRunner(&check, relabel)}
}

// labeller marks the results of one shape's jobs with their trial and shape.
type labeller struct {
	trial, shape string
	// wasInOrder means that the last verdict within the trial found its job alive.
	wasInOrder atomic.Bool
}

// relabel also records a job's verdict with the shape as its target, so that each shape is a series.
// An outcome that comes after the end is dated at the trial's last moment, since its job belongs to the trial.
// But a job that was waiting in order at the end, and never got a node, has no outcome in it.
func (l *labeller) relabel(result results.Result, end time.Time) []results.Result {
	_, hasRun := result.Notes.Get(results.NoteNode)
	switch {
	case result.Start.Before(end) && result.IsVerdict():
		l.wasInOrder.Store(health.IsOngoing(result))
	case result.Start.Before(end):
	case health.IsOngoing(result), result.IsVerdict() && !hasRun && l.wasInOrder.Load():
		return nil
	default:
		result.Start = end.Add(-time.Millisecond)
	}
	result.Notes = slices.Clone(result.Notes)
	result.Notes.Set(results.NoteTrial, l.trial)
	result.Notes.Set(results.NoteShape, l.shape)
	if !result.IsVerdict() {
		return []results.Result{result}
	}
	ofShape := results.WithScope(result, results.ScopeWorkload)
	ofShape.Target = l.shape
	return []results.Result{ofShape, result}
}

// currentJob returns the shape's job in the journal, if there is one that has not been judged.
func (s shapeRunner) currentJob() (store.Job, bool) {
	series := seriesOf(s.trial.Terms.Name, s.load)
	journal, _ := s.trial.store.Jobs() // each round reports a journal that cannot be read
	for _, job := range journal {
		if job.Check == series && !job.Done {
			return job, true
		}
	}
	return store.Job{}, false
}

// keepRunning runs one job after another, each when its nodes are free under max_nodes.
// IsResumed means that a job exists already, and that its nodes have been acquired.
func (s shapeRunner) keepRunning(ctx context.Context, nodes *semaphore.Weighted, isResumed bool) {
	width := int64(s.load.Nodes)
	var pause time.Duration
	if isResumed {
		ran := s.followJob(ctx)
		nodes.Release(width)
		pause = s.nextPause(pause, ran)
	}
	for process.Pause(ctx, pause) {
		if err := nodes.Acquire(ctx, width); err != nil {
			return
		}
		ran := s.runNewJob(ctx)
		nodes.Release(width)
		pause = s.nextPause(pause, ran)
	}
}

// nextPause is zero after a job that ran, and doubles after each that did not.
func (s shapeRunner) nextPause(last time.Duration, ran bool) time.Duration {
	const longest = 15 * time.Minute
	if ran {
		return 0
	}
	doubled := max(2*last, s.submitInterval())
	return min(doubled, longest, s.trial.Terms.Duration/10)
}

// submitInterval lets the workload submit no more jobs a minute than the cluster's budget has calls.
func (s shapeRunner) submitInterval() time.Duration {
	return time.Minute / time.Duration(s.check.Cluster.CallsPerMinute)
}

// runNewJob reports whether a job got to run on a node.
func (s shapeRunner) runNewJob(ctx context.Context) (ran bool) {
	if !s.maySubmit() {
		return false
	}
	turn := s.trial.takeSubmitTurn(s.submitInterval())
	if !process.Pause(ctx, time.Until(turn)) {
		return false
	}
	return s.followJob(ctx)
}

// maySubmit is false during maintenance, and for a job that could not end within the trial.
func (s shapeRunner) maySubmit() bool {
	t := s.trial
	overlay, _ := t.store.Overlay() // if it cannot be read, neither can the journal be written
	windows := health.InForce(overlay.WindowsOf(t.Plan.Config.Vantage), time.Now())
	isInMaintenance := slices.ContainsFunc(windows, func(window health.Window) bool { return window.Covers(s.check.Name) })
	return time.Until(*t.end.Load()) > s.load.For && !isInMaintenance
}

// takeSubmitTurn returns when the caller may submit, and makes the next caller wait an interval longer.
func (t *activeTrial) takeSubmitTurn(interval time.Duration) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := results.Later(t.nextSubmit, time.Now())
	t.nextSubmit = turn.Add(interval)
	return turn
}

// followJob submits a job if the shape has none, and reports whether it got to run on a node.
// It returns only when the job has left the journal, so that its nodes stay counted while the cluster cannot be reached.
func (s shapeRunner) followJob(ctx context.Context) (ran bool) {
	retryAfter := min(time.Minute, s.trial.Terms.Duration/10)
	for {
		state, unfinished := s.runner.RunRound(ctx, s.check.Schedule.Interval(time.Now()))
		_, hasJob := s.currentJob()
		if ctx.Err() != nil {
			return false
		}
		if unfinished {
			continue
		}
		if hasJob && process.Pause(ctx, retryAfter) {
			continue
		}
		verdict := state.Verdict
		s.trial.log.Info("job", "check", s.check.Name, "shape", s.load.Shape(),
			"status", verdict.Status, "reason", verdict.Reason, "message", verdict.Message)
		_, ran = verdict.Notes.Get(results.NoteNode)
		return ran
	}
}

// settleLastJobs finds out what became of the jobs that were not seen alive near the trial's end.
func (t *activeTrial) settleLastJobs(ctx context.Context) {
	var all sync.WaitGroup
	for _, load := range t.Terms.Workload {
		all.Go(func() { t.newShapeRunner(load).settleLastJob(ctx) })
	}
	all.Wait()
}

func (s shapeRunner) settleLastJob(ctx context.Context) {
	const patience = 2 * time.Minute
	nearTheEnd := s.trial.end.Load().Add(-min(s.trial.Terms.Duration/100, 5*time.Minute))
	giveUp := time.Now().Add(patience)
	var last results.Result
	var pause time.Duration
	for process.Pause(ctx, pause) {
		job, hasJob := s.currentJob()
		if !hasJob || job.LastAlive.After(nearTheEnd) {
			return
		}
		if time.Now().After(giveUp) {
			s.recordUnsettled(job, last)
			return
		}
		state, _ := s.runner.RunRound(ctx, time.Second)
		last = state.Verdict
		pause = min(2*pause+time.Second, patience/8)
	}
}

// recordUnsettled records that the job's outcome is unknown, unless the last verdict says that this job failed.
func (s shapeRunner) recordUnsettled(job store.Job, last results.Result) {
	token, _ := last.Notes.Get(results.NoteToken)
	if token == job.Token && last.Status == results.Fail {
		return
	}
	message := "what became of job " + job.ID + " could not be found out: " + last.Message
	now := time.Now()
	s.runner.Record(results.Result{
		Check:      s.check.Name,
		Vantage:    s.trial.Plan.Config.Vantage,
		Origin:     results.Trial,
		Start:      now,
		ValidUntil: now,
		Finding:    fault.Unknown(results.ReasonStale, "", message).Finding,
		Notes:      results.Notes{{Name: results.NoteToken, Value: job.Token}},
	})
}
