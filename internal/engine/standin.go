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

// A true daemon holds wantedClaim as well as store.Daemon, so that a trial which stands in for it gives way.
const (
	wantedClaim = "hpcanary-run"
	// slowestWatch bounds how long a trial takes to notice that a daemon has come or gone.
	slowestWatch = 10 * time.Second
)

// claimAsDaemon waits for a trial to give way.
func claimAsDaemon(state *store.Store) (release func(), err error) {
	releaseWanted, err := state.Claim(wantedClaim)
	if err != nil {
		return nil, err
	}
	releaseDaemon, err := state.Claim(store.Daemon)
	for giveUp := time.Now().Add(slowestWatch + 2*cleanupLimit); err != nil && state.IsTrialRunning() && time.Now().Before(giveUp); {
		releaseDaemon, err = state.Claim(store.Daemon)
	}
	if err != nil {
		releaseDaemon, err = state.Claim(store.Daemon)
		if err != nil { // the trial may have just ended
			releaseWanted()
			return nil, err
		}
	}
	return func() { releaseDaemon(); releaseWanted() }, nil
}

type unobserved struct{}

func (unobserved) Observe(results.Result, bool) {}

func (unobserved) Forget(string) {}

// standIn runs some checks on their schedules whenever no daemon does, so that none runs twice.
// When ctx ends it asks keepsJobs whether their waiting jobs stay.
func standIn(ctx context.Context, plan *probes.Plan, checks []string, state *store.Store, every time.Duration, keepsJobs func() bool, log *slog.Logger) {
	var own *Daemon
	for pause := time.Duration(0); len(checks) > 0 && process.Pause(ctx, pause); pause = every {
		switch isWanted := state.IsClaimed(wantedClaim); {
		case isWanted && own != nil:
			log.Info("a daemon has started, and runs the checks from now on")
			own.Stop(true)
			own = nil
		case !isWanted && own == nil:
			release, err := state.Claim(store.Daemon)
			if err == nil {
				own, err = newDaemon(thisMachine(), plan.Config.Vantage, state, unobserved{}, log, release)
			}
			if err == nil {
				log.Info("no daemon is running, so the trial runs its checks itself", "checks", checks)
				own.only = checks
				err = own.Apply(plan)
			}
			if err != nil {
				log.Warn("the trial's checks are not running", "error", err)
			}
		}
	}
	if own != nil {
		own.Stop(keepsJobs())
	}
}
