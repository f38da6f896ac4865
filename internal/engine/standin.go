package engine

import (
	"context"
	"log/slog"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// realDaemonClaim is held by hpcanary run, besides store.Daemon. A stand-in holds only store.Daemon,
// and gives that up when it sees this claim.
const realDaemonClaim = "hpcanary-run"

// LongestStandInPoll bounds how long a stand-in takes to notice that a daemon has started or stopped.
const LongestStandInPoll = 10 * time.Second

// HasRealDaemon reports whether hpcanary run is running on the state folder. A stand-in does not count.
func HasRealDaemon(state *store.Store) bool { return state.IsClaimed(realDaemonClaim) }

// claimAsDaemon takes both claims of a real daemon. It waits for a trial's stand-in to give way.
func claimAsDaemon(state *store.Store) (release func(), err error) {
	releaseReal, err := state.Claim(realDaemonClaim)
	if err != nil {
		return nil, err
	}
	releaseDaemon, err := state.Claim(store.Daemon)
	giveUp := time.Now().Add(LongestStandInPoll + 2*cleanupLimit)
	for err != nil && state.IsTrialRunning() && time.Now().Before(giveUp) {
		releaseDaemon, err = state.Claim(store.Daemon) // each try takes half a second
	}
	if err != nil { // the trial may have ended since the last try
		releaseDaemon, err = state.Claim(store.Daemon)
	}
	if err != nil {
		releaseReal()
		return nil, err
	}
	return func() {
		releaseDaemon()
		releaseReal()
	}, nil
}

// StandIn runs some checks on their schedules whenever no real daemon does, so that a trial
// has their results and no check runs twice.
type StandIn struct {
	Plan   *probes.Plan
	Checks []string
	// Poll is how often it looks for a real daemon. It must not be longer than LongestStandInPoll.
	Poll time.Duration
	// KeepsJobs is asked at the end whether waiting jobs stay in the queue.
	KeepsJobs func() bool
}

// Run returns when ctx has ended and its checks have stopped.
func (s StandIn) Run(ctx context.Context, state *store.Store, log *slog.Logger) {
	if len(s.Checks) == 0 {
		return
	}
	var own *Daemon
	for pause := time.Duration(0); process.Pause(ctx, pause); pause = s.Poll {
		hasRealDaemon := HasRealDaemon(state)
		switch {
		case hasRealDaemon && own != nil:
			log.Info("a daemon has started, and runs the checks from now on")
			own.Stop(true)
			own = nil
		case !hasRealDaemon && own == nil:
			var err error
			own, err = s.start(state, log)
			if err != nil {
				log.Warn("the trial's checks are not running", "error", err)
			}
		}
	}
	if own != nil {
		own.Stop(s.KeepsJobs())
	}
}

// start may return a daemon together with an error. That daemon runs the checks that could be scheduled.
func (s StandIn) start(state *store.Store, log *slog.Logger) (*Daemon, error) {
	release, err := state.Claim(store.Daemon)
	if err != nil {
		return nil, err
	}
	daemon, err := newDaemon(thisMachine(), s.Plan.Config.Vantage, state, noObserver{}, log, release)
	if err != nil {
		return nil, err
	}
	log.Info("no daemon is running, so the trial runs its checks itself", "checks", s.Checks)
	daemon.only = s.Checks
	return daemon, daemon.Apply(s.Plan)
}

type noObserver struct{}

func (noObserver) Observe(results.Result, bool) {}

func (noObserver) Forget(string) {}
