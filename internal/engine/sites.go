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

// cleanupLimit bounds the cancelling of jobs on the way out.
const cleanupLimit = 30 * time.Second

// site is a cluster's live state.
type site struct {
	cluster  *remote.Cluster
	canaries *canary.Runner
}

// sites are by the name of their cluster.
type sites map[string]*site

func (e *engine) openSite(plan *probes.Plan, settings *config.Cluster, calls *atomic.Int64) *site {
	cluster := remote.Open(settings, plan.Access[settings], e.store, e.insistence)
	return &site{cluster, canary.NewRunner(settings, cluster, e.store, e.owner, calls, e.log)}
}

// openSites connects to nothing yet.
func (e *engine) openSites(plan *probes.Plan) sites {
	opened := sites{}
	for _, cluster := range plan.Config.Clusters {
		opened[cluster.Name] = e.openSite(plan, cluster, new(atomic.Int64))
	}
	return opened
}

// of is nil for a check that needs no cluster.
func (s sites) of(check *probes.Check) *site {
	if check.Cluster == nil || !check.OnCluster {
		return nil
	}
	return s[check.Cluster.Name]
}

func (s sites) close() {
	for _, site := range s {
		site.cluster.Close()
	}
}

// cleanUp removes the chosen jobs from all sites at once, under a fresh deadline, and returns those that remain.
func (e *engine) cleanUp(from sites, choose func(store.Job) bool) (remaining []store.Job) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupLimit)
	defer cancel()
	var all sync.WaitGroup
	var mu sync.Mutex
	for _, site := range from {
		all.Go(func() {
			left, err := site.canaries.Cleanup(ctx, cleanupLimit/3, choose)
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
