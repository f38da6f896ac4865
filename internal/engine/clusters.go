package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// cleanupLimit bounds the time for removing jobs when a run ends.
const cleanupLimit = 30 * time.Second

// liveCluster is what the checks of one cluster share while they run.
type liveCluster struct {
	connection *remote.Cluster
	canaries   *canary.Runner
}

// liveClusters are by name.
type liveClusters map[string]*liveCluster

// openCluster connects to nothing yet. Calls counts the calls to the cluster's controller.
func (e *engine) openCluster(plan *probes.Plan, settings *config.Cluster, calls *atomic.Int64) *liveCluster {
	connection := remote.Open(settings, plan.Access[settings], e.store, e.retryPolicy)
	canaries := canary.NewRunner(settings, connection, e.store, e.owner, calls, e.log)
	return &liveCluster{connection: connection, canaries: canaries}
}

func (e *engine) openClusters(plan *probes.Plan) liveClusters {
	opened := liveClusters{}
	for _, cluster := range plan.Config.Clusters {
		opened[cluster.Name] = e.openCluster(plan, cluster, new(atomic.Int64))
	}
	e.adoptJobsOfRenamedClusters(opened)
	return opened
}

// of is nil for a check that needs no cluster.
func (c liveClusters) of(check *probes.Check) *liveCluster {
	if check.Cluster == nil || !check.OnCluster {
		return nil
	}
	return c[check.Cluster.Name]
}

func (c liveClusters) close() {
	for _, cluster := range c {
		cluster.connection.Close()
	}
}

// removeJobs removes the chosen jobs from all of the clusters at once, and returns those that remain.
// It has a deadline of its own, since the run's context has often ended by now.
func (e *engine) removeJobs(from liveClusters, choose func(store.Job) bool) (remaining []store.Job) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupLimit)
	defer cancel()
	var all sync.WaitGroup
	var mu sync.Mutex
	for _, cluster := range from {
		all.Go(func() {
			left, err := cluster.canaries.Cleanup(ctx, cleanupLimit/3, choose)
			for _, job := range left {
				e.log.Warn("a job may be left on the cluster; the next run or hpcanary cleanup removes it",
					"cluster", job.Cluster, "check", job.Check, "job", job.ID, "token", job.Token, "error", err)
			}
			mu.Lock()
			defer mu.Unlock()
			remaining = append(remaining, left...)
		})
	}
	all.Wait()
	return remaining
}
