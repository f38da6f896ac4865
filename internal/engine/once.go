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
	// Nodes, if set, are swept by each check that can sweep.
	Nodes sweep.Choice
	// Quorum is for the swept checks that state none of their own.
	Quorum config.Quorum
	// IsGoNoGo adds a test that every login node can submit.
	IsGoNoGo bool
	// Earlier holds, by check, the states of an earlier run. Only what did not pass in them is tested again.
	Earlier map[string]health.State
	// OnProgress and OnVerdict are called from many goroutines.
	OnProgress func(check, doing string)
	OnVerdict  func(health.State)
}

// Outcome is what a Once found.
type Outcome struct {
	// Checks leaves out those that none of the chosen nodes is for. States are in their order.
	Checks []*probes.Check
	States []health.State
	// Jobs are those of its sweeps.
	Jobs []sweep.Job
	// Left counts the jobs, of any check, that could not be removed.
	Left int
}

// onceRun is a Once under way.
type onceRun struct {
	Once
	*engine
	clusters liveClusters
	// due is when waiting for jobs ends. It leaves a moment before the deadline for a last look at them.
	due time.Time

	// stored are the checks' states from before the run.
	stored map[string]health.State
	// differsFromDaemon marks the checks that a daemon runs with other settings. The run leaves their stored states alone.
	differsFromDaemon map[string]bool

	// These three are in the order of the Checks. A check's channel in ended closes when its state is there.
	states   []health.State
	ended    []chan struct{}
	observed []probes.Observation
	// swept closes when the sweeps have ended. Observed then holds what they saw.
	swept chan struct{}
}

// Run runs every check as soon as those that it needs, among the chosen, have ended.
// It leaves none of its jobs behind, even if ctx is cancelled.
func (o Once) Run(ctx context.Context, state *store.Store, log *slog.Logger) Outcome {
	r := o.open(state, log)
	defer r.clusters.close()
	return r.run(ctx)
}

func (o Once) open(state *store.Store, log *slog.Logger) *onceRun {
	lastLook := min(o.Deadline/5, 5*time.Second)
	e := newEngine(o.Plan, state, o.RetryLogin, log)
	r := &onceRun{
		Once:     o,
		engine:   e,
		clusters: e.openClusters(o.Plan),
		due:      time.Now().Add(o.Deadline - lastLook),
		states:   make([]health.State, len(o.Checks)),
		observed: make([]probes.Observation, len(o.Checks)),
		swept:    make(chan struct{}),
	}
	for range o.Checks {
		r.ended = append(r.ended, make(chan struct{}))
	}
	return r
}

func (r *onceRun) run(ctx context.Context) (found Outcome) {
	release, err := r.store.Claim(r.owner)
	if err == nil {
		defer release()
	} else { // the journal cannot be written either, so no job will be submitted
		r.log.Warn("the checks run, but the state folder cannot be written", "error", err)
	}
	defer func() { found.Left = len(r.removeJobs(r.clusters, r.owns)) }()

	r.loadStoredStates()

	// The deadline cancels the context, and is no timeout, so that a probe which it cuts short does not blame its target.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	deadline := time.AfterFunc(r.Deadline, cancel)
	defer deadline.Stop()
	var all sync.WaitGroup
	for i := range r.Checks {
		all.Go(func() {
			defer close(r.ended[i])
			r.states[i] = r.runCheck(ctx, i)
			if r.states[i].Verdict.Check != "" {
				r.OnVerdict(r.states[i])
			}
		})
	}
	found.Jobs = r.runSweeps(ctx)
	close(r.swept)
	all.Wait()
	for i, check := range r.Checks {
		if !r.observed[i].Skipped {
			found.Checks = append(found.Checks, check)
			found.States = append(found.States, r.states[i])
		}
	}
	return found
}

// runCheck takes the check's place in the run. For a swept check, it only judges and records what the sweep saw.
func (r *onceRun) runCheck(ctx context.Context, i int) health.State {
	check := r.Checks[i]
	isSwept := r.Sweeps(check)
	earlier, isRerun := r.Earlier[check.Name]
	if isRerun && !isSwept && !earlier.HasMoreToTest() {
		return earlier
	}
	blocker := r.awaitNeeds(check)
	if check.InJob && r.Nodes != "" { // other jobs would disturb a sweep's measurements
		<-r.swept
	}
	if isSwept {
		check = check.Observing(r.observed[i], r.Quorum)
	} else if check.InJob && blocker == "" {
		blocker = r.sweptCheckThatHung(check)
	}
	r.OnProgress(check.Name, "running")

	runner := r.newRunner(check, r.clusters.of(check))
	runner.isSweep = isSwept
	runner.leavesStoredState = r.differsFromDaemon[check.Name]
	if r.triesSubmitHosts(check) {
		hosts := sync.OnceValue(func() canary.SubmitHosts { return runner.live.canaries.TrySubmitHosts(ctx, check.Timeout) })
		runner.amend = func(verdict *results.Result) { hosts().Amend(verdict) }
	}
	return r.runRounds(ctx, runner, blocker)
}

// runRounds runs one round, and more if nodes have failed before: a pass on one node clears no other, so each gets a job.
// A check that cannot sweep sends its first job to the nodes that were named.
func (r *onceRun) runRounds(ctx context.Context, runner *runner, blocker string) health.State {
	const mostJobs = 8
	current := r.stored[runner.Name]
	runner.currentState = func() health.State { return current }
	publish := func(state health.State) {
		current = state
		r.store.Remember(adhocMemo, []byte(agent.NewToken()))
	}
	round := probes.Round{
		Due:         r.due,
		Reservation: r.Reservation,
		Progress:    func(doing string) { r.OnProgress(runner.Name, doing) },
	}
	var named [][]string
	if runner.InJob && !runner.isSweep {
		round.Aim = runner.aimToClear(current)
		named = slices.Collect(slices.Chunk(r.Nodes.Named(), 1))
	}
	if named != nil {
		round.Aim = canary.Aim{Suspects: named, At: canary.AtSuspects}
	}
	state, _ := runner.runRound(ctx, round, blockedBy(blocker), publish)

	for job := range mostJobs - 1 {
		left := runner.aimToClear(current)
		isWorthMore := len(left.Suspects) < len(round.Aim.Suspects) || (job == 0 && named != nil)
		if len(left.Suspects) == 0 || !isWorthMore || !state.Verdict.Status.Up() {
			break
		}
		round.Aim = left
		state, _ = runner.runRound(ctx, round, nil, publish)
	}
	return state
}

// triesSubmitHosts is true, in a go or no-go, of each cluster's first check that submits through its login nodes.
func (r *onceRun) triesSubmitHosts(check *probes.Check) bool {
	first := slices.IndexFunc(r.Checks, func(other *probes.Check) bool {
		isLeftOut := check.InJob && r.observed[r.indexOf(other.Name)].Skipped // a check in a job starts after the sweeps
		return !isLeftOut && other.Cluster == check.Cluster && other.InJob && other.Usage.Via == "" && other.Cluster.Login != nil
	})
	return r.IsGoNoGo && first >= 0 && r.Checks[first].Name == check.Name
}

// loadStoredStates reads the states whose faults the run carries over.
// A check that the daemon runs with other settings counts as another check, and starts from nothing.
func (r *onceRun) loadStoredStates() {
	r.stored = map[string]health.State{}
	r.differsFromDaemon = map[string]bool{}
	hasDaemon := r.store.IsClaimed(store.Daemon)
	for _, check := range r.Checks {
		if hasDaemon {
			r.differsFromDaemon[check.Name] = r.hasChanged(check)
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
		name := state.Verdict.Check
		if !r.differsFromDaemon[name] {
			r.stored[name] = health.Latest(r.stored[name], state)
		}
	}
}

// awaitNeeds waits for the checks of the run that this one needs, and names one that is down.
// A swept check does not wait for any that itself waits for the sweep, since neither would ever start.
func (r *onceRun) awaitNeeds(check *probes.Check) (blocker string) {
	for _, name := range check.Needs {
		needed := r.indexOf(name)
		if needed < 0 {
			continue
		}
		if r.Sweeps(check) && r.waitsForSweep(r.Checks[needed]) {
			continue
		}
		r.OnProgress(check.Name, "waiting for "+name)
		<-r.ended[needed]
		if health.Blocks(r.states[needed].Verdict.Finding) {
			blocker = name
		}
	}
	return blocker
}

// indexOf is negative for a check that is not in the run.
func (r *onceRun) indexOf(name string) int {
	return slices.IndexFunc(r.Checks, func(check *probes.Check) bool { return check.Name == name })
}

// waitsForSweep is true of a check that runs in a job, and of any that needs such a check.
func (r *onceRun) waitsForSweep(check *probes.Check) bool {
	return check.InJob || slices.ContainsFunc(check.Needs, func(name string) bool {
		needed := r.indexOf(name)
		return needed >= 0 && r.waitsForSweep(r.Checks[needed])
	})
}
