package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// shape keeps one width and length of a trial's workload running, a job at a time.
type shape struct {
	trial.Workload
	*runner
	of *trialRun
}

func seriesOf(name string, load trial.Workload) string {
	return name + "/" + load.Check + "/" + load.Shape()
}

// startWorkload gives their nodes first to the jobs that an earlier process left running.
func (t *trialRun) startWorkload(ctx context.Context, all *sync.WaitGroup) {
	nodes := semaphore.NewWeighted(int64(t.Terms.MaxNodes))
	var starts []func()
	for _, load := range t.Terms.Workload {
		s := t.shapeOf(load)
		_, isThere := s.job()
		holds := isThere && nodes.TryAcquire(int64(load.Nodes))
		starts = append(starts, func() { s.keepRunning(ctx, nodes, holds) })
	}
	for _, start := range starts {
		all.Go(start)
	}
}

// shapeOf dates a verdict that comes after the end at the trial's last moment, since the job belongs to the trial.
func (t *trialRun) shapeOf(load trial.Workload) shape {
	check := *t.Plan.Check(load.Check)
	labelled := *t.engine
	check.Tasks, _ = check.Shaped(seriesOf(t.Terms.Name, load), load.Nodes, load.For) // the terms were bound to the plan
	labelled.label = func(result results.Result) []results.Result {
		if end := *t.end.Load(); !result.Start.Before(end) {
			if health.IsOngoing(result) {
				return nil
			}
			result.Start = end.Add(-time.Millisecond)
		}
		return labelWorkload(result, t.Terms.Name, load)
	}
	return shape{load, labelled.newRunner(&check, t.sites.of(&check)), t}
}

// job is the one that the journal has, and that has not been judged.
func (s shape) job() (store.Job, bool) {
	journal, _ := s.engine.store.Jobs() // each round reports a journal that cannot be read
	for _, job := range journal {
		if job.Check == seriesOf(s.of.Terms.Name, s.Workload) && !job.Done {
			return job, true
		}
	}
	return store.Job{}, false
}

// lookAtLastJobs finds out what became of the jobs that were not seen to be alive at the end.
func (t *trialRun) lookAtLastJobs(ctx context.Context) {
	var all sync.WaitGroup
	for _, load := range t.Terms.Workload {
		all.Go(func() { t.shapeOf(load).lookLast(ctx) })
	}
	all.Wait()
}

func (s shape) lookLast(ctx context.Context) {
	const patience = 2 * time.Minute
	lately := s.of.end.Load().Add(-min(s.of.Terms.Duration/100, 5*time.Minute))
	giveUp := time.Now().Add(patience)
	var last results.Result
	for pause := time.Duration(0); process.Pause(ctx, pause); pause = min(2*pause+time.Second, patience/8) {
		job, isThere := s.job()
		token, _ := last.Notes.Get(results.NoteToken)
		switch isLate := time.Now().After(giveUp); {
		case !isThere, job.LastAlive.After(lately), isLate && token == job.Token && last.Status == results.Fail:
			return
		case isLate:
			s.engine.record(results.Result{
				Check: s.Name, Vantage: s.engine.vantage, Origin: results.Trial, Start: time.Now(), ValidUntil: time.Now(), Notes: results.Notes{{Name: results.NoteToken, Value: job.Token}},
				Finding: fault.Unknown(results.ReasonStale, "", "what became of job "+job.ID+" could not be found out: "+last.Message).Finding,
			}, true)
			return
		}
		state, _ := s.round(ctx, roundDueIn(time.Second), nil, func(health.State) {})
		last = state.Verdict
	}
}

// labelWorkload also gives a job's verdict the shape as its target, so that each shape is a series.
func labelWorkload(result results.Result, name string, load trial.Workload) []results.Result {
	result.Notes = slices.Clone(result.Notes)
	result.Notes.Set(results.NoteTrial, name)
	result.Notes.Set(results.NoteShape, load.Shape())
	if !result.IsVerdict() {
		return []results.Result{result}
	}
	own := results.WithScope(result, results.ScopeWorkload)
	own.Target = load.Shape()
	return []results.Result{own, result}
}

// keepRunning waits its turn for nodes. After a job that did not get to run, it waits twice as long each time.
func (s shape) keepRunning(ctx context.Context, nodes *semaphore.Weighted, holds bool) {
	const longestPause = 15 * time.Minute
	width := int64(s.Nodes)
	for pause := time.Duration(0); holds || (process.Pause(ctx, pause) && nodes.Acquire(ctx, width) == nil); holds = false {
		ran := false
		if holds || (s.maySubmit() && s.of.awaitSubmit(ctx, s.Cluster.Budget)) {
			ran = s.followJob(ctx)
		}
		nodes.Release(width)
		if ran {
			pause = 0
		} else {
			pause = min(max(2*pause, time.Minute/time.Duration(s.Cluster.Budget)), longestPause, s.of.Terms.Duration/10)
		}
	}
}

// maySubmit is false in maintenance, and for a job that could not end within the trial.
func (s shape) maySubmit() bool {
	overlay, _ := s.engine.store.Overlay() // if it cannot be read, neither can the journal be written
	return time.Until(*s.of.end.Load()) > s.For &&
		!slices.ContainsFunc(health.InForce(overlay.WindowsOf(s.engine.vantage), time.Now()), func(window health.Window) bool { return window.Covers(s.Name) })
}

// followJob keeps a job's nodes counted for as long as the journal has it, also while the cluster cannot be reached.
func (s shape) followJob(ctx context.Context) (ran bool) {
	for {
		round := roundDueIn(s.Schedule.Interval(time.Now()))
		state, unfinished := s.round(ctx, round, nil, func(health.State) {})
		_, isThere := s.job()
		switch verdict := state.Verdict; {
		case ctx.Err() != nil:
			return false
		case unfinished, isThere && process.Pause(ctx, min(time.Minute, s.of.Terms.Duration/10)):
		default:
			s.engine.log.Info("job", "check", s.Name, "shape", s.Shape(), "status", verdict.Status, "reason", verdict.Reason, "message", verdict.Message)
			_, ran = verdict.Notes.Get(results.NoteNode)
			return ran
		}
	}
}

// awaitSubmit lets the workload submit no more jobs a minute than the cluster's budget has calls.
func (t *trialRun) awaitSubmit(ctx context.Context, budget int) bool {
	t.mu.Lock()
	turn := results.Later(t.nextSubmit, time.Now())
	t.nextSubmit = turn.Add(time.Minute / time.Duration(budget))
	t.mu.Unlock()
	return process.Pause(ctx, time.Until(turn))
}
