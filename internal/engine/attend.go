package engine

import (
	"context"
	"log/slog"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Attendance holds a plan's clusters open for work that records no result. The
// back-off, the budget and the journal bind it as they do any one-off run.
type Attendance struct {
	engine  *engine
	sites   sites
	release func()
}

// Attend connects to nothing yet. Its caller must Leave.
func Attend(plan *probes.Plan, state *store.Store, retryLogin bool, log *slog.Logger) (*Attendance, error) {
	e := newEngine(plan, state, retryLogin, log)
	e.unrecorded = true
	release, err := state.Claim(e.owner)
	if err != nil {
		return nil, err
	}
	return &Attendance{e, e.openSites(plan), release}, nil
}

// Leave removes its jobs, and returns how many it could not.
func (a *Attendance) Leave() (left int) {
	defer a.release()
	defer a.sites.close()
	return len(a.engine.cleanUp(a.sites, a.engine.owns))
}

// Round is for work on a cluster that waits for a job no longer than wait.
func (a *Attendance) Round(cluster *config.Cluster, wait time.Duration) probes.Round {
	round := roundDueIn(wait)
	round.Origin = results.Adhoc
	round.Interval = time.Minute
	round.Memory = a.engine.store
	if cluster != nil {
		round.Cluster = a.sites[cluster.Name].cluster
		round.Canaries = a.sites[cluster.Name].canaries
	}
	return round
}

// Try runs one round of a check, without its limits, and returns the verdict.
func (a *Attendance) Try(ctx context.Context, check *probes.Check, wait time.Duration) results.Finding {
	unlimited := *check
	unlimited.Limits = nil
	state, _ := a.engine.newRunner(&unlimited, a.sites.of(check)).round(ctx, roundDueIn(wait), nil, func(health.State) {})
	return state.Verdict.Finding
}
