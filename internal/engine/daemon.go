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

// Daemon runs checks on their schedules. Apply and Stop are for one goroutine.
type Daemon struct {
	engine
	observer  Observer
	scheduler gocron.Scheduler
	release   func()
	// chores end with stopChores, before the rounds do. What is in the background ends by itself.
	stopChores         context.CancelFunc
	chores, background sync.WaitGroup
	keepResults        atomic.Int64
	pruneAfter         atomic.Pointer[time.Time]

	// only, if set, are the checks that it runs in a daemon's place. It leaves the others' jobs alone.
	only []string

	// applying guards the next three.
	applying sync.Mutex
	plan     *probes.Plan
	sites    sites
	checks   map[string]*scheduled

	mu    sync.Mutex
	names []string
	// running are the checks of the last plan that was applied in full.
	running []*scheduled
	// states are from its own rounds, and adhoc from those of hpcanary probe as of adhocMark.
	states, adhoc map[string]health.State
	adhocMark     string
	calls         map[string]*atomic.Int64
}

// surroundings are what a daemon has of its machine.
type surroundings struct {
	clock   clockwork.Clock
	network uplink.Network
	// beat is how often it looks at the clock and at what other processes have stored.
	beat time.Duration
}

func thisMachine() surroundings {
	return surroundings{clockwork.NewRealClock(), uplink.System{}, time.Second}
}

// NewDaemon claims the state folder, and refuses if another daemon has it. Nothing runs before Apply.
func NewDaemon(vantage string, state *store.Store, observer Observer, log *slog.Logger) (*Daemon, error) {
	release, err := claimAsDaemon(state)
	if err != nil {
		return nil, err
	}
	return newDaemon(thisMachine(), vantage, state, observer, log, release)
}

// newDaemon takes over the claim that release gives up.
func newDaemon(in surroundings, vantage string, state *store.Store, observer Observer, log *slog.Logger, release func()) (*Daemon, error) {
	rounds, readErr := state.LatestRounds(vantage)
	scheduler, schedulerErr := gocron.NewScheduler(gocron.WithLocation(time.UTC), gocron.WithClock(in.clock))
	if err := errors.Join(readErr, schedulerErr); err != nil {
		release()
		return nil, err
	}
	d := &Daemon{
		engine: engine{
			store: state, log: log, vantage: vantage, origin: results.Scheduled, owner: store.Daemon, onResult: observer.Observe,
			clock: in.clock, pulse: &pulse{every: in.beat, last: time.Now()},
			lookout: newLookout(nil), uplink: uplink.New(in.network, state),
		},
		observer: observer, scheduler: scheduler, release: release,
		states: map[string]health.State{}, adhoc: map[string]health.State{}, calls: map[string]*atomic.Int64{},
	}
	for _, round := range rounds {
		if last := health.StateOf(round); last.Verdict.Origin == results.Scheduled {
			d.states[last.Verdict.Check] = last
		} else if last.Verdict.Origin == results.Adhoc {
			d.adhoc[last.Verdict.Check] = last
		}
	}
	state.KeepVantage(vantage)
	d.lookout.onChange = d.noteControls
	chores, stopChores := context.WithCancel(context.Background())
	d.stopChores = stopChores
	for _, chore := range []func(context.Context){d.watchClock, d.watchControls, d.watchStore, d.keepHouse} {
		d.chores.Go(func() { chore(chores) })
	}
	scheduler.Start()
	return d, nil
}

func (d *Daemon) runs(check string) bool { return d.only == nil || slices.Contains(d.only, check) }

func (d *Daemon) publish(state health.State) {
	verdict := state.Verdict
	d.mu.Lock()
	earlier := d.states[verdict.Check]
	d.states[verdict.Check] = state
	d.mu.Unlock()
	d.promptOthers(earlier, state)
	d.promptAtReturn(earlier, state)

	before := earlier.Verdict
	level := slog.LevelDebug
	if verdict.Status != before.Status || verdict.Reason != before.Reason {
		level = slog.LevelWarn
		if verdict.Status == results.Pass || verdict.Reason == results.ReasonBusy {
			level = slog.LevelInfo
		}
	}
	d.log.Log(context.Background(), level, "verdict", "check", verdict.Check, "status", verdict.Status, "reason", verdict.Reason, "message", verdict.Message)
}

// blockerOf names a check that this one needs and that is down now.
func (d *Daemon) blockerOf(check *probes.Check) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range check.Needs {
		if state, ran := d.states[name]; ran && health.Blocks(state.At(d.clock.Now()).Verdict.Finding) {
			return name
		}
	}
	return ""
}

// Stop ends all rounds. With keepWaiting, jobs get a moment to end, and those
// still in the queue keep their place for the next start; without it they are cancelled.
func (d *Daemon) Stop(keepWaiting bool) {
	const graceForJobs = 5 * time.Second
	defer d.release()
	d.stopChores()
	d.chores.Wait()
	d.pulse.stop()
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
	}
	d.background.Wait()
	d.cleanUp(d.sites, func(job store.Job) bool {
		if !d.runs(job.Check) {
			return false
		}
		if job.Origin == results.Scheduled && keepWaiting && !job.Done {
			d.log.Info("a job stays in the queue for the next start; hpcanary cleanup removes it", "check", job.Check, "job", job.ID)
			return false
		}
		return job.Origin == results.Scheduled
	})
	d.sites.close()
}

// stateOf is from the daemon's own last round.
func (d *Daemon) stateOf(check string) health.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.states[check]
}

// latestOf may also be from a probe by hand.
func (d *Daemon) latestOf(check string) health.State {
	d.mu.Lock()
	defer d.mu.Unlock()
	own := d.states[check]
	adhoc := d.adhoc[check]
	if adhoc.Verdict.Start.After(d.clock.Now()) { // the clock has been set back
		return own
	}
	return health.Latest(own, adhoc)
}
