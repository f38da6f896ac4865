package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"

	"hpcanary/canary"
	"hpcanary/internal/engine/peer"
	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Observer is told what the daemon records, from many goroutines.
type Observer interface {
	// Observe sees each result. Measured is false for one that was only derived from others.
	Observe(result results.Result, measured bool)
	// Forget follows the last result of a check that was removed.
	Forget(check string)
}

// Daemon runs checks on their schedules. Apply and Stop must be called from one goroutine.
type Daemon struct {
	engine
	observer  Observer
	peers     *peer.Group
	scheduler gocron.Scheduler
	// release gives up the claim on the state folder.
	release func()
	// only, if set, are the checks that it runs as a stand-in. It leaves the other checks' jobs alone.
	only []string

	// loops run until stopLoops, which comes before the rounds are stopped.
	loops     sync.WaitGroup
	stopLoops context.CancelFunc
	// rotations run until endRotations, which is nil before the first Apply.
	rotations    sync.WaitGroup
	endRotations context.CancelFunc
	// background is work that ends by itself.
	background sync.WaitGroup
	// keepResults is the config's keep_results. Nothing is pruned before pruneAfter, if that is set.
	keepResults atomic.Int64
	pruneAfter  atomic.Pointer[time.Time]

	// applying guards the next three.
	applying sync.Mutex
	plan     *probes.Plan
	clusters liveClusters
	checks   map[string]*scheduled

	// mu guards the rest.
	mu sync.Mutex
	// annotators are the vantages whose maintenance windows hold here.
	annotators []string
	// names are those of the config's checks, in order.
	names []string
	// running are the checks of the last plan that was applied in full.
	running []*scheduled
	// states are from the daemon's own rounds, by check.
	states map[string]health.State
	// adhoc are from the rounds of hpcanary probe. They were read when the adhocMemo was adhocMark.
	adhoc     map[string]health.State
	adhocMark string
	// calls counts the calls to each cluster's controller, across reloads.
	calls map[string]*atomic.Int64
}

// environment is what a daemon takes from its machine, and what tests replace.
type environment struct {
	clock   clockwork.Clock
	network uplink.Network
	// poll is how often it looks at the clock and at what other processes have stored.
	poll time.Duration
}

func thisMachine() environment {
	return environment{clock: clockwork.NewRealClock(), network: uplink.System{}, poll: time.Second}
}

// NewDaemon claims the state folder, and refuses if another daemon has it. No check runs before Apply.
func NewDaemon(vantage string, state *store.Store, observer Observer, log *slog.Logger) (*Daemon, error) {
	release, err := claimAsDaemon(state)
	if err != nil {
		return nil, err
	}
	return newDaemon(thisMachine(), vantage, state, observer, log, release)
}

// newDaemon takes over a claim on the state folder. It calls release when it stops, or at once if it fails.
func newDaemon(env environment, vantage string, state *store.Store, observer Observer, log *slog.Logger, release func()) (*Daemon, error) {
	state.UseSpare()
	rounds, readErr := state.LatestRounds(vantage)
	scheduler, schedulerErr := gocron.NewScheduler(gocron.WithLocation(time.UTC), gocron.WithClock(env.clock))
	if err := errors.Join(readErr, schedulerErr); err != nil {
		release()
		return nil, err
	}
	d := &Daemon{
		engine: engine{
			hasPeers:     new(atomic.Bool),
			store:        state,
			log:          log,
			vantage:      vantage,
			origin:       results.Scheduled,
			owner:        store.Daemon,
			clock:        env.clock,
			stalls:       &stallDetector{every: env.poll, lastTick: time.Now()},
			connectivity: newConnectivity(nil),
			uplink:       uplink.New(env.network, state),
		},
		observer:  observer,
		scheduler: scheduler,
		release:   release,
		states:    map[string]health.State{},
		adhoc:     map[string]health.State{},
		calls:     map[string]*atomic.Int64{},
	}
	d.peers = peer.New(d, state, log)
	d.onResult = func(result results.Result, measured bool) {
		observer.Observe(result, measured)
		d.peers.Record(result)
	}
	for _, round := range rounds {
		last := health.StateOf(round)
		switch last.Verdict.Origin {
		case results.Scheduled:
			d.states[last.Verdict.Check] = last
		case results.Adhoc:
			d.adhoc[last.Verdict.Check] = last
		default:
		}
	}
	state.KeepVantage(vantage)
	d.connectivity.onChange = d.recordControls

	ctx, stopLoops := context.WithCancel(context.Background())
	d.stopLoops = stopLoops
	d.loops.Go(func() { d.watchClock(ctx) })
	d.loops.Go(func() { d.watchControls(ctx) })
	d.loops.Go(func() { d.watchStore(ctx) })
	d.loops.Go(func() { d.keepHouse(ctx) })
	d.loops.Go(func() { d.watchPeers(ctx) })
	scheduler.Start()
	return d, nil
}

// runs is true of every check, unless the daemon is a stand-in.
func (d *Daemon) runs(check string) bool { return d.only == nil || slices.Contains(d.only, check) }

// publish makes a round's state the check's current one, and has related checks run if it has changed.
func (d *Daemon) publish(state health.State) {
	name := state.Verdict.Check
	d.mu.Lock()
	before := d.states[name]
	d.states[name] = state
	d.mu.Unlock()
	d.runRelatedChecks(before, state)
	d.retestReturnedNodes(before, state)
	d.logVerdict(before.Verdict.Finding, state.Verdict)
}

// logVerdict logs a verdict that repeats the last one only for debugging.
func (d *Daemon) logVerdict(before results.Finding, verdict results.Result) {
	level := slog.LevelWarn
	switch {
	case verdict.Status == before.Status && verdict.Reason == before.Reason:
		level = slog.LevelDebug
	case verdict.Status == results.Pass || verdict.Reason == results.ReasonBusy || verdict.Reason == results.ReasonStale:
		level = slog.LevelInfo
	}
	d.log.Log(context.Background(), level, "verdict",
		"check", verdict.Check, "status", verdict.Status, "reason", verdict.Reason, "message", verdict.Message)
}

// blockerOf names a check that this one needs and that is down now. It is empty if there is none.
func (d *Daemon) blockerOf(check *probes.Check) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range check.Needs {
		state, hasRun := d.states[name]
		if hasRun && health.Blocks(state.At(d.clock.Now()).Verdict.Finding) {
			return name
		}
	}
	return ""
}

// ownStateOf is from the daemon's own last round of the check.
func (d *Daemon) ownStateOf(check string) health.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.states[check]
}

// latestStateOf is from the check's last round, whether the daemon or hpcanary probe ran it.
func (d *Daemon) latestStateOf(check string) health.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	own := d.states[check]
	adhoc := d.adhoc[check]
	if adhoc.Verdict.Start.After(d.clock.Now()) { // the clock has been set back
		return own
	}
	return health.Latest(own, adhoc)
}

func (d *Daemon) runningChecks() []*scheduled {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.running
}

// Stop ends all rounds. With keepWaiting, jobs get a moment to end, and those that are
// still in the queue keep their place for the next start. Without it, they are cancelled.
func (d *Daemon) Stop(keepWaiting bool) {
	const graceForJobs = 5 * time.Second
	defer d.release()
	d.peers.Close()
	d.stopRotations()
	d.stopLoops()
	d.loops.Wait()
	d.stalls.stop()
	_ = d.scheduler.Shutdown() // its tasks return at once, so it has nothing to time out on
	for _, check := range d.checks {
		if keepWaiting && check.InJob {
			check.halt(graceForJobs)
		} else {
			check.halt(0)
		}
	}
	for _, check := range d.checks {
		check.rounds.Wait()
		check.watcher.save()
	}
	d.background.Wait()
	d.removeJobs(d.clusters, func(job store.Job) bool {
		if job.Origin != results.Scheduled || !d.runs(job.Check) {
			return false
		}
		if keepWaiting && !job.Done && job.Check != canary.RotationName {
			d.log.Info("a job stays in the queue for the next start; hpcanary cleanup removes it", "check", job.Check, "job", job.ID)
			return false
		}
		return true
	})
	d.clusters.close()
}
