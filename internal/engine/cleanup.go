package engine

import (
	"log/slog"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Fate is what a clean-up did with a job.
type Fate string

// InUse is a job that a living process is following.
const (
	Removed     Fate = "removed"
	WouldRemove Fate = "would_remove"
	InUse       Fate = "in_use"
	Remains     Fate = "remains"
)

// Leftover is a job of the journal's.
type Leftover struct {
	Cluster string `json:"cluster"`
	Check   string `json:"check"`
	ID      string `json:"job"`
	Name    string `json:"name"`
	Fate    Fate   `json:"outcome"`
}

// Cleanup removes every job in the journal whose process is gone.
func Cleanup(plan *probes.Plan, state *store.Store, dryRun bool, log *slog.Logger) ([]Leftover, error) {
	journal, err := state.Jobs()
	if err != nil {
		return nil, err
	}
	e := newEngine(plan, state, false, log)
	opened := e.openSites(plan)
	defer opened.close()
	fates := map[string]Fate{}
	for _, job := range journal {
		switch {
		case !job.Done && state.IsClaimed(job.Owner):
			fates[job.Token] = InUse
		case opened[job.Cluster] == nil:
			log.Warn("a job is on a cluster that has left the config; put the cluster back to remove it", "cluster", job.Cluster, "job", job.ID)
			fates[job.Token] = Remains
		case dryRun:
			fates[job.Token] = WouldRemove
		default:
			fates[job.Token] = Removed
		}
	}
	for _, job := range e.cleanUp(opened, func(job store.Job) bool { return fates[job.Token] == Removed }) {
		fates[job.Token] = Remains
	}
	leftovers := make([]Leftover, len(journal))
	for i, job := range journal {
		leftovers[i] = Leftover{job.Cluster, job.Check, job.ID, batch.NamePrefix + job.Token, fates[job.Token]}
	}
	return leftovers, nil
}
