package engine

import (
	"maps"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// takeAccusations has the check send its next job to the nodes that the users' jobs of a cluster have begun to accuse.
func (s *scheduled) takeAccusations(cluster *config.Cluster, begun []results.Trouble) {
	for _, trouble := range begun {
		if trouble.Reason != results.ReasonSuspect || !s.MayPin || cluster == nil || s.Cluster.Name != cluster.Name {
			continue
		}
		s.stateMu.Lock()
		if s.accused == nil {
			s.accused = map[string]time.Time{}
		}
		for _, node := range trouble.Targets {
			s.accused[node] = time.Now()
		}
		s.stateMu.Unlock()
		if len(s.untestedAccused()) > 0 {
			s.runSoon()
		}
	}
}

// untestedAccused forgets the nodes that have been tested since, that its jobs cannot have, or that have not come free in an hour.
func (s *scheduled) untestedAccused() (nodes [][]string) {
	s.stateMu.Lock()
	hasNone := len(s.accused) == 0
	s.stateMu.Unlock()
	if hasNone {
		return nil
	}
	coverage := canary.LoadCoverage(s.engine.store, s.Name)
	listed := hostlist.Set(coverage.Nodes)
	absent := hostlist.Set(coverage.Absent)
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	maps.DeleteFunc(s.accused, func(node string, since time.Time) bool {
		isOutOfReach := absent[node] || (len(listed) > 0 && !listed[node])
		return isOutOfReach || coverage.Visits[node].Tried >= since.Unix() || time.Since(since) > time.Hour
	})
	for _, node := range slices.Sorted(maps.Keys(s.accused)) {
		nodes = append(nodes, []string{node})
	}
	return nodes
}
