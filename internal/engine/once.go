package engine

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/remote"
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
	// OnProgress and OnVerdict are called from many goroutines.
	OnProgress func(check, doing string)
	OnVerdict  func(health.State)
}

// Run runs every check as soon as those that it needs, among the chosen, have
// ended. It leaves none of its jobs behind, even if ctx is cancelled.
func (o Once) Run(ctx context.Context, state *store.Store, log *slog.Logger) ([]health.State, error) {
	e := &engine{store: state, log: log, vantage: o.Plan.Config.Vantage, origin: results.Adhoc, owner: "probe-" + agent.NewToken(), insistence: remote.RetryOnce}
	if o.RetryLogin {
		e.insistence = remote.RetryNow
	}
	release, err := state.Claim(e.owner)
	if err != nil {
		return nil, err
	}
	defer release()
	sites := map[*config.Cluster]*site{}
	for _, cluster := range o.Plan.Config.Clusters {
		sites[cluster] = e.openSite(o.Plan, cluster, new(atomic.Int64))
		defer sites[cluster].cluster.Close()
	}
	defer e.cleanUp(slices.Collect(maps.Values(sites)), func(job store.Job) bool { return job.Owner == e.owner })

	// The deadline cancels, so that a probe that it cuts short does not blame its target for a timeout.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(o.Deadline, cancel).Stop()
	const lastLook = 5 * time.Second
	due := time.Now().Add(o.Deadline - min(o.Deadline/5, lastLook))

	states := make([]health.State, len(o.Checks))
	ended := make([]chan struct{}, len(o.Checks))
	for i := range ended {
		ended[i] = make(chan struct{})
	}
	var all sync.WaitGroup
	for i, check := range o.Checks {
		all.Go(func() {
			defer close(ended[i])
			blocker := ""
			for _, name := range check.Needs {
				if needed := slices.IndexFunc(o.Checks, func(other *probes.Check) bool { return other.Name == name }); needed >= 0 {
					o.OnProgress(check.Name, "waiting for "+name)
					if <-ended[needed]; health.Blocks(states[needed].Verdict.Finding) {
						blocker = name
					}
				}
			}
			o.OnProgress(check.Name, "running")
			round := probes.Round{Due: due, Reservation: o.Reservation, Progress: func(doing string) { o.OnProgress(check.Name, doing) }}
			states[i], _ = e.newRunner(check, sites[check.Cluster]).round(ctx, round, blocker, func(health.State) {})
			o.OnVerdict(states[i])
		})
	}
	all.Wait()
	return states, nil
}
