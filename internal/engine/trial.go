package engine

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

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/probes"
	"hpcanary/results"
)

// ErrSuspended, as the cause of a context's end, leaves a trial's jobs running for its next start.
var ErrSuspended = errors.New("the trial was suspended")

// Trial is an acceptance trial to run, or to go on with. Its terms must have been bound to the plan.
type Trial struct {
	Plan       *probes.Plan
	Terms      *trial.Terms
	OnProgress func(trial.Verdict)
}

type trialRun struct {
	Trial
	*engine
	record store.Trial
	sites  sites
	// end is nil until the clock has started.
	end atomic.Pointer[time.Time]
	// strayed holds the digests of checks that a daemon has been seen to run with other settings.
	strayed map[string]bool

	mu         sync.Mutex
	nextSubmit time.Time
}

// Run returns the verdict when the trial has finished, or as it stands when ctx ends.
func (t Trial) Run(ctx context.Context, state *store.Store, log *slog.Logger) (trial.Verdict, error) {
	release, err := state.Claim(store.TrialRunner)
	if err != nil {
		return trial.Verdict{}, err
	}
	defer release()
	r := &trialRun{Trial: t, engine: newEngine(t.Plan, state, false, log), strayed: map[string]bool{}}
	r.origin = results.Trial
	r.owner = store.TrialRunner
	verdict, err := r.open()
	if err != nil {
		return verdict, err
	}
	r.sites = r.openSites(t.Plan)
	defer r.sites.close()
	if !r.record.Ended.IsZero() {
		r.removeJobs()
		return verdict, nil
	}
	working, stop := context.WithCancel(ctx)
	keepsJobs := func() bool { return errors.Is(context.Cause(ctx), ErrSuspended) }
	named := t.Terms.Named(r.record.Current().Rules) // read here, since watch changes the record
	var all sync.WaitGroup
	all.Go(func() {
		standIn(working, t.Plan, named, state, min(max(t.Terms.Duration/1000, 250*time.Millisecond), slowestWatch), keepsJobs, log)
	})
	all.Go(func() { r.keepPulse(working) })
	isOver := r.watch(working, func() { r.startWorkload(working, &all) })
	stop()
	all.Wait()
	if isOver {
		err = r.close(ctx)
	}
	if !keepsJobs() {
		r.removeJobs()
	}
	err = errors.Join(err, state.Flush())
	if err != nil {
		return trial.Verdict{}, err
	}
	return trial.Judge(state, r.record, time.Now())
}

func (t *trialRun) removeJobs() {
	t.cleanUp(t.sites, func(job store.Job) bool { return job.Origin == results.Trial })
}

func (t *trialRun) pulseKey() string { return "trial-pulse/" + t.Terms.Name }

// keepPulse tells the next start since when the trial has not been running.
func (t *trialRun) keepPulse(ctx context.Context) {
	for goesOn := true; goesOn; {
		goesOn = process.Pause(ctx, max(t.Terms.Duration/2000, time.Second))
		t.store.Remember(t.pulseKey(), time.Now().UTC().AppendFormat(nil, time.RFC3339Nano))
	}
}

// close ends the record once the fate of the last jobs is in the store.
func (t *trialRun) close(ctx context.Context) error {
	t.lookAtLastJobs(ctx)
	if err := t.store.Flush(); err != nil || ctx.Err() != nil {
		return err
	}
	t.record.Ended = time.Now().Truncate(time.Millisecond).UTC()
	return t.store.KeepTrial(t.record)
}

// open finds the record or begins one. A trial that has ended is reopened only if new terms, or new notes, leave it unfinished.
func (t *trialRun) open() (trial.Verdict, error) {
	trials, err := t.store.Trials()
	if err != nil {
		return trial.Verdict{}, err
	}
	now := time.Now().Truncate(time.Millisecond).UTC()
	t.record = store.Trial{Name: t.Terms.Name, Vantage: t.vantage, Created: now}
	if at := slices.IndexFunc(trials, func(known store.Trial) bool { return known.Name == t.Terms.Name }); at >= 0 {
		t.record = trials[at]
	}
	if t.record.Vantage != t.vantage {
		return trial.Verdict{}, fmt.Errorf("the trial %s began at the vantage %s; set vantage: %[2]s in the config", t.record.Name, t.record.Vantage)
	}
	if t.record.Ended.IsZero() || t.record.Current().Terms != t.Terms.Text {
		if changes := t.Terms.Freeze(&t.record, t.Plan, now); changes != nil {
			t.log.Warn("this is a revision of the trial, and its report will say so", "changes", strings.Join(changes, "; "))
		}
	}
	verdict, err := trial.Judge(t.store, t.record, now)
	if verdict.Stage != trial.Finished {
		t.record.Ended = time.Time{}
	}
	if t.record.Ended.IsZero() && t.record.Created.Before(now) {
		pulse, _ := time.Parse(time.RFC3339Nano, string(t.store.Recall(t.pulseKey()))) // without one, it has never run
		t.record.Gaps = results.Union(append(t.record.Gaps, results.Period{From: results.Later(pulse.Truncate(time.Millisecond), t.record.Created), To: now}))
	}
	return verdict, errors.Join(err, t.store.KeepTrial(t.record))
}

// watch returns true once the results that began within the trial have had time to arrive.
// It rides out a store that cannot be read for a while.
func (t *trialRun) watch(ctx context.Context, onStart func()) (isOver bool) {
	start := sync.OnceFunc(func() {
		t.removeStrays()
		onStart()
	})
	for pause := time.Duration(0); process.Pause(ctx, pause); {
		pause = min(max(t.Terms.Duration/200, time.Second), time.Hour)
		verdict, err := t.look(ctx)
		if err != nil {
			t.log.Warn("the trial goes on, but cannot be judged now", "error", err)
			continue
		}
		switch verdict.Stage {
		case trial.Waiting:
			t.OnProgress(verdict)
			pause = min(pause, slowestWatch)
		case trial.Running:
			t.OnProgress(verdict)
			pause = min(pause, time.Until(verdict.Clock.To)+time.Millisecond)
			t.end.Store(&verdict.Clock.To)
			start()
		case trial.Finished:
			t.end.Store(&verdict.Clock.To)
			pause = time.Until(verdict.Clock.To.Add(t.grace()))
			if pause <= 0 {
				return true
			}
		}
	}
	return false
}

func (t *trialRun) grace() (longest time.Duration) {
	const toCommit = 1500 * time.Millisecond
	for _, name := range t.Terms.Named(t.record.Current().Rules) {
		if check := t.Plan.Check(name); !check.InJob {
			longest = max(longest, check.Timeout)
		}
	}
	return min(longest, time.Minute) + toCommit
}

// removeStrays cancels the jobs of shapes that earlier terms had.
func (t *trialRun) removeStrays() {
	t.cleanUp(t.sites, func(job store.Job) bool {
		return job.Origin == results.Trial && !slices.ContainsFunc(t.Terms.Workload, func(load trial.Workload) bool { return job.Check == seriesOf(t.Terms.Name, load) })
	})
}

func (t *trialRun) look(ctx context.Context) (trial.Verdict, error) {
	isChanged := t.noteStrayed()
	if covered := t.Terms.Coverage; covered != nil && covered.Nodes == nil && t.record.Nodes == "" {
		var nodes []string
		var err error
		for _, name := range covered.Checks {
			check := t.Plan.Check(name)
			more, failure := t.sites.of(check).canaries.NodesOf(ctx, *check.Usage.Job, check.Timeout)
			nodes = append(nodes, more...)
			err = errors.Join(err, failure)
		}
		if err == nil {
			t.record.Nodes = hostlist.Fold(nodes)
			isChanged = true
		}
	}
	if isChanged {
		if err := t.store.KeepTrial(t.record); err != nil {
			return trial.Verdict{}, err
		}
	}
	return trial.Judge(t.store, t.record, time.Now())
}

// noteStrayed makes a revision of a daemon that runs a named check with other settings than were frozen.
func (t *trialRun) noteStrayed() (isChanged bool) {
	if !t.store.IsClaimed(wantedClaim) {
		return false
	}
	for _, name := range t.Terms.Named(t.record.Current().Rules) {
		running := string(t.store.Recall(digestKey(name)))
		if running != "" && running != t.Plan.Check(name).Digest && !t.strayed[running] {
			revision := t.record.Current()
			revision.At = time.Now().Truncate(time.Millisecond).UTC()
			revision.Changes = []string{"the daemon runs " + name + " with other settings (" + running + ")"}
			t.record.Revisions = append(t.record.Revisions, revision)
			t.strayed[running] = true
			isChanged = true
			t.log.Warn("the daemon runs a check of the trial with other settings; if its config is older, reload it", "check", name)
		}
	}
	return isChanged
}
