package engine

import (
	"maps"
	"slices"

	"hpcanary/internal/agent/batch"
)

// adoptJobsOfRenamedClusters gives each job whose cluster has left the config to a cluster that reaches it by the same way.
func (e *engine) adoptJobsOfRenamedClusters(clusters liveClusters) {
	journal, _ := e.store.Jobs() // whoever needs the journal next says what is wrong with it
	for _, job := range journal {
		if clusters[job.Cluster] != nil {
			continue
		}
		if job.Owner != e.owner && e.store.IsClaimed(job.Owner) { // that process may run on the old config
			continue
		}
		names := slices.Sorted(maps.Keys(clusters))
		at := slices.IndexFunc(names, func(name string) bool { return clusters[name].canaries.CouldHaveSent(job) })
		if at >= 0 {
			e.log.Info("a job goes with its cluster's new name", "job", job.ID, "was", job.Cluster, "cluster", names[at])
			job.Cluster = names[at]
			e.store.UpdateJob(job)
		}
	}
}

// warnOfJobsOutside names the jobs that none of the clusters can remove.
func (e *engine) warnOfJobsOutside(clusters liveClusters) {
	journal, _ := e.store.Jobs()
	for _, job := range journal {
		if clusters[job.Cluster] == nil {
			e.log.Warn("a job is on a cluster that has left the config; cancel it there, or put the cluster back to remove it",
				"cluster", job.Cluster, "job", job.ID, "name", batch.NamePrefix+job.Token)
		}
	}
}
