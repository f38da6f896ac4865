package engine

import (
	"context"
	"slices"
	"time"

	"hpcanary/canary/rotation"
	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// startRotations runs one for each set of checks that can share their jobs. A stand-in runs none.
func (d *Daemon) startRotations() {
	if d.only != nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	d.endRotations = stop
	for _, cluster := range d.plan.Config.Clusters {
		for _, group := range d.plan.Rotations(cluster) {
			one := rotation.New(group, cluster, d.clusters[cluster.Name].canaries, d.store, rotatingChecks(d.checks), d.log)
			d.rotations.Go(func() {
				defer fault.Catch(d.log, func(*fault.Error) {})
				one.Run(ctx)
			})
		}
	}
}

// stopRotations leaves their jobs in the journal, where no check follows them.
func (d *Daemon) stopRotations() {
	if d.endRotations != nil {
		d.endRotations()
	}
	d.rotations.Wait()
}

// rotatingChecks is the engine of a rotation.
type rotatingChecks map[string]*scheduled

// Obstacle leaves a check that is not up to its own jobs, and the machine to people who are at work on it.
func (c rotatingChecks) Obstacle(name string) string {
	s := c[name]
	d := s.daemon
	if other := s.leavesTo(); other != "" {
		return "the prober " + other + " runs the check"
	}
	inForce := d.windowsInForce()
	journal, _ := d.store.Jobs() // the store's troubles stop its jobs anyway
	isOfSweep := func(job store.Job) bool { return job.Check == sweep.JournalName && d.store.IsClaimed(job.Owner) }
	verdict := d.ownStateOf(name).Verdict
	onlyWaits := verdict.Reason == results.ReasonWaiting || verdict.Reason == results.ReasonStale || verdict.Start.IsZero()
	isDown := s.isBlockedNow() || (!verdict.Status.Up() && !onlyWaits)
	switch {
	case slices.ContainsFunc(inForce, func(window health.Window) bool { return window.Covers(name) }):
		return "the check is in maintenance"
	case d.store.IsTrialRunning():
		return "a trial is running"
	case slices.ContainsFunc(journal, isOfSweep):
		return "a sweep is running"
	case isDown && s.isUnable.Load():
		return "this prober cannot get through, and leaves the check to any peer that can"
	case isDown:
		return "the check is not up"
	}
	return ""
}

func (c rotatingChecks) Suspects(name string) (doubted, faulty []string) {
	s := c[name]
	s.watcher.use(func(learned *baseline.Baseline) { doubted = learned.Doubted() })
	for _, trouble := range s.currentState().Faults() {
		if trouble.Reason != results.ReasonHung { // each try may leave a process stuck
			faulty = append(faulty, trouble.Targets...)
		}
	}
	return doubted, faulty
}

// Record gives a verdict only if the nodes change how the check stands. Its own jobs say whether it is up.
func (c rotatingChecks) Record(ctx context.Context, name string, found []results.Result, took time.Duration) {
	s := c[name]
	seen := roundResults{started: s.engine.clock.Now(), isWholeOwn: true, isRotation: true}
	seen.whole = &probes.Observation{Result: results.Result{Finding: fault.Pass(""), Seconds: units.Elapsed(took)}, Parts: found}
	s.review(seen.whole)
	s.recordParts(seen.whole, seen.started)
	seen.targets = s.mergeShared(found, seen.started)

	s.publishing.Lock()
	before := s.daemon.ownStateOf(name)
	round := probes.Round{}
	round.Aim.IsExtra = true
	_, current, _ := s.judge(seen, round)
	begun, ended := health.Changes(s.currentState(), current)
	isNews := len(begun)+len(ended) > 0 || slices.ContainsFunc(seen.targets, results.Result.IsFault)
	isNews = isNews && ctx.Err() == nil && !health.Blocks(before.Verdict.Finding)
	if isNews {
		s.makeCurrent(current, s.daemon.publish)
		s.engine.record(current.Verdict, true)
	}
	s.publishing.Unlock()
	mayRepeat := func(trouble results.Trouble) bool { return trouble.Reason != results.ReasonHung }
	switch {
	case isNews && s.RunsOutOfTurn && slices.ContainsFunc(begun, mayRepeat): // its nodes may not be free for long
		s.planExtraRound(onSchedule, before, current, 0)
		s.startAfter(0, recheck)
	case isNews:
		s.planExtraRound(onSchedule, before, current, 0)
	case s.suspectsStep(seen.started):
		s.confirmStep()
	}
	s.watcher.saveIfDue()
}

// addCover puts into a verdict how far the rotation has got, once an hour.
func (r *runner) addCover(verdict *results.Result) {
	if r.Cover == 0 || r.engine.origin != results.Scheduled || verdict.Start.Sub(r.lastCover).Abs() < min(r.Cover, time.Hour)*9/10 {
		return
	}
	verdict.Cover = rotation.CoverOf(r.engine.store, r.Name, r.Cover, verdict.Start)
	if verdict.Cover != nil {
		r.lastCover = verdict.Start
	}
}
