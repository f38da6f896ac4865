package trial

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/engine/peer"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// ErrSuspended, as the cause of a context's end, leaves a trial's jobs running for its next start.
var ErrSuspended = errors.New("the trial was suspended")

// Runner starts an acceptance trial, or goes on with one. Its terms must have been bound to the plan.
type Runner struct {
	Plan       *probes.Plan
	Terms      *Terms
	OnProgress func(Verdict)
}

// activeTrial is a trial that this process is running.
type activeTrial struct {
	Runner
	store   *store.Store
	log     *slog.Logger
	session *engine.Session
	record  store.Trial
	// end is the planned end. It is nil until the clock has started.
	end atomic.Pointer[time.Time]
	// notedDigests are the other settings that a daemon has been seen to run a check with. Each gets one revision.
	notedDigests map[string]bool

	// mu guards nextSubmit, the earliest moment for the workload's next job.
	mu         sync.Mutex
	nextSubmit time.Time
}

// Run returns the verdict when the trial has finished, or the verdict so far when ctx ends.
func (r Runner) Run(ctx context.Context, state *store.Store, log *slog.Logger) (Verdict, error) {
	if err := r.requirePeers(state); err != nil {
		return Verdict{}, err
	}
	session, err := engine.OpenTrialSession(r.Plan, state, log)
	if err != nil {
		return Verdict{}, err
	}
	defer session.CloseKeepingJobs()
	t := &activeTrial{Runner: r, store: state, log: log, session: session, notedDigests: map[string]bool{}}
	verdict, err := t.openRecord(ctx)
	if err != nil {
		return verdict, err
	}
	if !t.record.Ended.IsZero() {
		t.removeJobs()
		return verdict, nil
	}

	isSuspended := func() bool { return errors.Is(context.Cause(ctx), ErrSuspended) }
	isOver := t.work(ctx, isSuspended)
	if isOver {
		err = t.closeRecord(ctx)
	}
	if !isSuspended() {
		t.removeJobs()
	}
	err = errors.Join(err, state.Flush())
	if err != nil {
		return Verdict{}, err
	}
	return Judge(state, t.record, time.Now())
}

// work runs the checks and the workload until the trial is over or ctx ends.
func (t *activeTrial) work(ctx context.Context, isSuspended func() bool) (isOver bool) {
	standIn := engine.StandIn{
		Plan:      t.Plan,
		Checks:    t.scheduledChecks(),
		Poll:      min(max(t.Terms.Duration/1000, 250*time.Millisecond), engine.LongestStandInPoll),
		KeepsJobs: isSuspended,
	}
	ctx, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	all.Go(func() { standIn.Run(ctx, t.store, t.log) })
	all.Go(func() { t.keepHeartbeat(ctx) })
	isOver = t.awaitEnd(ctx, func() {
		t.removeJobsOfOldShapes()
		t.startWorkload(ctx, &all)
	})
	stop()
	all.Wait()
	return isOver
}

// scheduledChecks reads the record, so only the goroutine of Run may call it.
func (t *activeTrial) scheduledChecks() []string {
	return t.Terms.ScheduledChecks(t.record.Current().Rules)
}

func (t *activeTrial) removeJobs() {
	t.session.RemoveJobs(func(job store.Job) bool { return job.Origin == results.Trial })
}

// removeJobsOfOldShapes cancels the jobs of widths and lengths that only earlier terms had.
func (t *activeTrial) removeJobsOfOldShapes() {
	isWanted := map[string]bool{}
	for _, load := range t.Terms.Workload {
		isWanted[seriesOf(t.Terms.Name, load)] = true
	}
	t.session.RemoveJobs(func(job store.Job) bool { return job.Origin == results.Trial && !isWanted[job.Check] })
}

func (t *activeTrial) heartbeatKey() string { return "trial-pulse/" + t.Terms.Name }

// keepHeartbeat stores the time again and again, so that the next start knows when the trial stopped running.
func (t *activeTrial) keepHeartbeat(ctx context.Context) {
	every := max(t.Terms.Duration/2000, time.Second)
	for goesOn := true; goesOn; {
		goesOn = process.Pause(ctx, every)
		t.store.Remember(t.heartbeatKey(), time.Now().UTC().AppendFormat(nil, time.RFC3339Nano))
	}
}

// lastAlive is the last heartbeat, or the creation of a trial that has none.
func (t *activeTrial) lastAlive() time.Time {
	text := string(t.store.Recall(t.heartbeatKey()))
	heartbeat, _ := time.Parse(time.RFC3339Nano, text) // without one, it has never run
	return results.Later(heartbeat.Truncate(time.Millisecond), t.record.Created)
}

// storedNow is the present moment, as precisely as records keep it.
func storedNow() time.Time { return time.Now().Truncate(time.Millisecond).UTC() }

// openRecord finds the trial's record or begins one.
// A trial that has ended is reopened only if new terms, or new notes, leave it unfinished.
func (t *activeTrial) openRecord(ctx context.Context) (Verdict, error) {
	trials, err := t.store.Trials()
	if err != nil {
		return Verdict{}, err
	}
	now := storedNow()
	vantage := t.Plan.Config.Vantage
	t.record = store.Trial{Name: t.Terms.Name, Vantage: vantage, Created: now}
	at := slices.IndexFunc(trials, func(known store.Trial) bool { return known.Name == t.Terms.Name })
	if at >= 0 {
		t.record = trials[at]
	}
	if t.record.Vantage != vantage {
		return Verdict{}, fmt.Errorf("the trial %s began at the vantage %s; set vantage: %[2]s in the config",
			t.record.Name, t.record.Vantage)
	}
	if err := t.settleWidths(ctx); err != nil {
		return Verdict{}, err
	}
	if t.record.Ended.IsZero() || t.record.Current().Terms != t.Terms.Text {
		changes := t.Terms.Freeze(&t.record, t.Plan, now)
		if changes != nil {
			t.log.Warn("this is a revision of the trial, and its report will say so", "changes", strings.Join(changes, "; "))
		}
	}
	verdict, err := Judge(t.store, t.record, now)
	if verdict.Stage != Finished {
		t.record.Ended = time.Time{}
	}
	isResumed := t.record.Ended.IsZero() && t.record.Created.Before(now)
	if isResumed {
		gap := results.Period{From: t.lastAlive(), To: now}
		t.record.Gaps = results.Union(append(t.record.Gaps, gap))
	}
	return verdict, errors.Join(err, t.store.KeepTrial(t.record))
}

// closeRecord marks the trial as ended, once the outcomes of its last jobs are in the store.
func (t *activeTrial) closeRecord(ctx context.Context) error {
	t.settleLastJobs(ctx)
	err := t.store.Flush()
	if err != nil || ctx.Err() != nil {
		return err
	}
	t.record.Ended = storedNow()
	return t.store.KeepTrial(t.record)
}

// awaitEnd judges the trial from time to time, and calls onStart once, when it first finds the clock running.
// It returns true when the trial's time is up and its last results have had time to arrive, and false if ctx ends first.
// A store that cannot be read for a while does not stop it.
func (t *activeTrial) awaitEnd(ctx context.Context, onStart func()) (isOver bool) {
	start := sync.OnceFunc(onStart)
	var pause time.Duration
	for process.Pause(ctx, pause) {
		pause = min(max(t.Terms.Duration/200, time.Second), time.Hour)
		verdict, err := t.updateAndJudge(ctx)
		if err != nil {
			t.log.Warn("the trial goes on, but cannot be judged now", "error", err)
			continue
		}
		switch verdict.Stage {
		case Waiting:
			t.OnProgress(verdict)
			pause = min(pause, engine.LongestStandInPoll)
		case Running:
			t.OnProgress(verdict)
			pause = min(pause, time.Until(verdict.Clock.To)+time.Millisecond)
			t.end.Store(&verdict.Clock.To)
			start()
		case Finished:
			t.end.Store(&verdict.Clock.To)
			pause = time.Until(verdict.Clock.To.Add(t.timeForLastResults()))
			if pause <= 0 && !t.awaitsRecords(verdict.Clock.To) {
				return true
			}
			pause = max(pause, time.Second, min(time.Since(verdict.Clock.To)/20, time.Minute))
		}
	}
	return false
}

// timeForLastResults is how long a probe that began just before the end may take to reach the store.
func (t *activeTrial) timeForLastResults() time.Duration {
	const toCommit = 1500 * time.Millisecond
	var longest time.Duration
	for _, name := range t.scheduledChecks() {
		if check := t.Plan.Check(name); !check.InJob {
			longest = max(longest, check.Timeout)
		}
	}
	if t.Terms.Vantages != nil {
		return min(longest, time.Minute) + peer.LongestWait + 2*toCommit
	}
	return min(longest, time.Minute) + toCommit
}

// awaitsRecords reports whether the users' last jobs have yet to settle. It gives up after some rounds, which leaves their terms unproven.
func (t *activeTrial) awaitsRecords(end time.Time) bool {
	last := ledger.SpanOf(results.Period{From: end.Add(-time.Second), To: end})
	return slices.ContainsFunc(t.scheduledChecks(), func(name string) bool {
		check := t.Plan.Check(name)
		patience := 4*min(check.Schedule.TypicalInterval(), time.Hour) + 5*time.Minute
		if !check.Usage.ReadsRecords || time.Since(end) > patience {
			return false
		}
		pages, _ := t.store.Ledger(t.record.Vantage, check.Cluster.Name).Summaries(last) // what cannot be read has not settled
		return len(pages) == 0 || pages[0].SettledUntil < last.To
	})
}

// updateAndJudge adds to the record what has become known since the last time, and returns the verdict so far.
func (t *activeTrial) updateAndJudge(ctx context.Context) (Verdict, error) {
	isRevised := t.noteOtherSettings()
	hasNewNodes := t.noteNodesToCover(ctx)
	if isRevised || hasNewNodes {
		if err := t.store.KeepTrial(t.record); err != nil {
			return Verdict{}, err
		}
	}
	return Judge(t.store, t.record, time.Now())
}

// noteNodesToCover asks the batch system for its nodes, if the terms want them covered and name none.
// It reports whether it has changed the record.
func (t *activeTrial) noteNodesToCover(ctx context.Context) (isChanged bool) {
	coverage := t.Terms.Coverage
	if coverage == nil || coverage.Nodes != nil || t.record.Nodes != "" {
		return false
	}
	var nodes []string
	isComplete := true
	for _, name := range coverage.Checks {
		check := t.Plan.Check(name)
		canaries := t.session.Round(check.Cluster, 0).Canaries
		more, err := canaries.NodesOf(ctx, *check.Usage.Job, check.Timeout)
		nodes = append(nodes, more...)
		isComplete = isComplete && err == nil
	}
	if isComplete {
		t.record.Nodes = hostlist.Fold(nodes)
	}
	return isComplete
}

// noteOtherSettings adds a revision when a daemon runs one of the trial's checks with other settings than were frozen.
// It reports whether it has changed the record.
func (t *activeTrial) noteOtherSettings() (isChanged bool) {
	if !engine.HasRealDaemon(t.store) {
		return false
	}
	for _, name := range t.scheduledChecks() {
		if digest := engine.LastDigest(t.store, name); digest != "" && digest != t.Plan.Check(name).Digest {
			isChanged = t.noteSettingsOf("the daemon", name, digest) || isChanged
		}
		for _, vantage := range t.Terms.Vantages {
			if digest, differs := peer.RunsOtherwise(t.store, vantage, t.Plan.Check(name)); differs {
				isChanged = t.noteSettingsOf("the prober "+vantage, name, digest) || isChanged
			}
		}
	}
	return isChanged
}

func (t *activeTrial) noteSettingsOf(who, check, digest string) (isNew bool) {
	if t.notedDigests[who+check+digest] {
		return false
	}
	revision := t.record.Current()
	revision.At = storedNow()
	revision.Changes = []string{who + " runs " + check + " with other settings (" + digest + ")"}
	t.record.Revisions = append(t.record.Revisions, revision)
	t.notedDigests[who+check+digest] = true
	t.log.Warn(who+" runs a check of the trial with other settings; if its config is older, reload it", "check", check)
	return true
}
