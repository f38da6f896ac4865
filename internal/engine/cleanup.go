package engine

import (
	"log/slog"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// CleanupOutcome is what a clean-up did with a job.
type CleanupOutcome string

const (
	Removed     CleanupOutcome = "removed"
	WouldRemove CleanupOutcome = "would_remove"
	// InUse is a job that a running process is following, and that is left to it.
	InUse CleanupOutcome = "in_use"
	// Remains is a job that could not be removed.
	Remains CleanupOutcome = "remains"
)

// Leftover is a job that a clean-up found in the journal.
type Leftover struct {
	Cluster string         `json:"cluster"`
	Check   string         `json:"check"`
	ID      string         `json:"job"`
	Name    string         `json:"name"`
	Outcome CleanupOutcome `json:"outcome"`
}

// Cleanup removes every job in the journal that no running process is following.
func Cleanup(plan *probes.Plan, state *store.Store, dryRun bool, log *slog.Logger) ([]Leftover, error) {
	e := newEngine(plan, state, false, log)
	clusters := e.openClusters(plan)
	defer clusters.close()
	journal, err := state.Jobs()
	if err != nil {
		return nil, err
	}
	e.warnOfJobsOutside(clusters)
	outcomes := map[string]CleanupOutcome{}
	for _, job := range journal {
		switch {
		case !job.Done && state.IsClaimed(job.Owner):
			outcomes[job.Token] = InUse
		case clusters[job.Cluster] == nil:
			outcomes[job.Token] = Remains
		case dryRun:
			outcomes[job.Token] = WouldRemove
		default:
			outcomes[job.Token] = Removed
		}
	}
	remaining := e.removeJobs(clusters, func(job store.Job) bool { return outcomes[job.Token] == Removed })
	for _, job := range remaining {
		outcomes[job.Token] = Remains
	}
	leftovers := make([]Leftover, len(journal))
	for i, job := range journal {
		leftovers[i] = Leftover{
			Cluster: job.Cluster,
			Check:   job.Check,
			ID:      job.ID,
			Name:    batch.NamePrefix + job.Token,
			Outcome: outcomes[job.Token],
		}
	}
	return leftovers, nil
}
