package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Once is a run of some checks, one round each.
type Once struct {
	Plan   *probes.Plan
	Checks []*probes.Check
	// Deadline bounds the run. Cleaning up comes after it.
	Deadline time.Duration
	// RetryLogin tries logins even during a back-off.
	RetryLogin bool
	// Reservation, if set, is where every job runs.
	Reservation string
	// Nodes, if set, are swept by the checks that can be. Quorum is for those that state none.
	Nodes  sweep.Choice
	Quorum config.Quorum
	// Decides means that the run is a go or no-go, for which every login node must be able to submit.
	Decides bool
	// Earlier holds, by check, a run of which only what was not up is to be repeated.
	Earlier map[string]health.State
	// OnProgress and OnVerdict are called from many goroutines.
	OnProgress func(check, doing string)
	OnVerdict  func(health.State)
}

// Found is the outcome of a run.
type Found struct {
	States []health.State
	// Jobs are those of its sweeps, and Left counts those of any check that could not be removed.
	Jobs []sweep.Job
	Left int
}

// oneRun is a Once under way.
type oneRun struct {
	Once
	*engine
	sites sites
	due   time.Time

	// presents are by check, as the run found them. It leaves those that are aside as they are.
	presents map[string]health.State
	aside    map[string]bool

	states []health.State
	ended  []chan struct{}
	// swept closes when the sweeps have ended, and observed then holds what they saw.
	swept    chan struct{}
	observed []probes.Observation
}

func (o Once) open(state *store.Store, log *slog.Logger) *oneRun {
	const lastLook = 5 * time.Second
	e := newEngine(o.Plan, state, o.RetryLogin, log)
	r := &oneRun{
		Once: o, engine: e, sites: e.openSites(o.Plan), due: time.Now().Add(o.Deadline - min(o.Deadline/5, lastLook)),
		states: make([]health.State, len(o.Checks)), swept: make(chan struct{}), observed: make([]probes.Observation, len(o.Checks)),
	}
	for range o.Checks {
		r.ended = append(r.ended, make(chan struct{}))
	}
	return r
}

// Run runs every check as soon as those that it needs, among the chosen, have
// ended. It leaves none of its jobs behind, even if ctx is cancelled.
func (o Once) Run(ctx context.Context, state *store.Store, log *slog.Logger) Found {
	r := o.open(state, log)
	defer r.sites.close()
	return r.run(ctx)
}

func (r *oneRun) run(ctx context.Context) (found Found) {
	if release, err := r.store.Claim(r.owner); err == nil {
		defer release()
	} else { // nor can the journal be written there, so no job is submitted
		r.log.Warn("the checks run, but the state folder cannot be written", "error", err)
	}
	defer func() { found.Left = len(r.cleanUp(r.sites, r.owns)) }()

	r.recallPresents()

	// The deadline cancels, so that a probe that it cuts short does not blame its target for a timeout.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(r.Deadline, cancel).Stop()
	var all sync.WaitGroup
	for i := range r.Checks {
		all.Go(func() {
			defer close(r.ended[i])
			r.states[i] = r.runCheck(ctx, i)
			r.OnVerdict(r.states[i])
		})
	}
	found.Jobs = r.runSweeps(ctx)
	close(r.swept)
	all.Wait()
	found.States = r.states
	return found
}

func (r *oneRun) runCheck(ctx context.Context, i int) health.State {
	check := r.Checks[i]
	earlier, repeated := r.Earlier[check.Name]
	if repeated && !r.Sweeps(check) && earlier.AllUp() {
		return earlier
	}
	blocker := r.awaitNeeds(check)
	if check.InJob && r.Nodes != "" { // other jobs would disturb a sweep's measurements
		<-r.swept
	}
	if r.Sweeps(check) {
		check = check.Observing(r.observed[i], r.Quorum)
	} else if check.InJob && blocker == "" {
		blocker = r.sweptCheckThatHung(check)
	}
	r.OnProgress(check.Name, "running")
	round := probes.Round{Due: r.due, Reservation: r.Reservation, Progress: func(doing string) { r.OnProgress(check.Name, doing) }}
	runner := r.newRunner(check, r.sites.of(check))
	present := r.presents[check.Name]
	runner.before = func() health.State { return present }
	runner.isSweep = r.Sweeps(check)
	runner.isAside = r.aside[check.Name]
	if r.triesSubmitHosts(check) {
		hosts := sync.OnceValue(func() canary.SubmitHosts { return r.sites.of(check).canaries.TrySubmitHosts(ctx, check.Timeout) })
		runner.amend = func(verdict *results.Result) { hosts().Amend(verdict) }
	}
	publish := func(state health.State) {
		present = state
		r.store.Remember(adhocMemo, []byte(agent.NewToken()))
	}
	if check.InJob && !runner.isSweep {
		round.Aim = canary.Aim{Suspects: runner.suspectsIn(present), At: canary.AtSuspects}
	}
	state, _ := runner.round(ctx, round, blockedBy(blocker), publish)

	// A pass on one node clears no other, so each that failed before gets a job.
	const mostJobs = 8
	for range mostJobs - 1 {
		left := runner.suspectsIn(present)
		if len(left) == 0 || len(left) >= len(round.Aim.Suspects) || !state.Verdict.Status.Up() {
			break
		}
		round.Aim.Suspects = left
		state, _ = runner.round(ctx, round, nil, publish)
	}
	return state
}

// triesSubmitHosts is true of each cluster's first check that submits through its login nodes.
func (r *oneRun) triesSubmitHosts(check *probes.Check) bool {
	first := slices.IndexFunc(r.Checks, func(other *probes.Check) bool {
		return other.Cluster == check.Cluster && other.InJob && other.Usage.Via == "" && other.Cluster.Login != nil
	})
	return r.Decides && first >= 0 && r.Checks[first].Name == check.Name
}

// recallPresents finds what the run adds to. A check that the daemon runs with other settings is another check.
func (r *oneRun) recallPresents() {
	r.presents = map[string]health.State{}
	r.aside = map[string]bool{}
	hasDaemon := r.store.IsClaimed(store.Daemon)
	for _, check := range r.Checks {
		if hasDaemon {
			r.aside[check.Name] = r.hasChanged(check)
		} else {
			r.forgetIfChanged(check)
		}
	}
	rounds, err := r.store.LatestRounds(r.vantage)
	if err != nil {
		r.log.Warn("earlier faults cannot be read, so they are not looked at again", "error", err)
	}
	for _, round := range rounds {
		state := health.StateOf(round)
		if name := state.Verdict.Check; !r.aside[name] {
			r.presents[name] = health.Latest(r.presents[name], state)
		}
	}
}

// awaitNeeds names a needed check that is down. One that is swept does not wait for any that waits for the sweep.
func (r *oneRun) awaitNeeds(check *probes.Check) (blocker string) {
	for _, name := range check.Needs {
		if needed := r.indexOf(name); needed >= 0 && (!r.Sweeps(check) || !r.followsSweep(r.Checks[needed])) {
			r.OnProgress(check.Name, "waiting for "+name)
			<-r.ended[needed]
			if health.Blocks(r.states[needed].Verdict.Finding) {
				blocker = name
			}
		}
	}
	return blocker
}

func (r *oneRun) indexOf(name string) int {
	return slices.IndexFunc(r.Checks, func(check *probes.Check) bool { return check.Name == name })
}

func (r *oneRun) followsSweep(check *probes.Check) bool {
	return check.InJob || slices.ContainsFunc(check.Needs, func(name string) bool { return r.indexOf(name) >= 0 && r.followsSweep(r.Checks[r.indexOf(name)]) })
}
