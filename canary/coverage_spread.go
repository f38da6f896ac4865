package canary

import (
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// longestStreak is how many nodes may fail, with none passing, before the fault is taken to be everywhere.
const longestStreak = 4

// mostFailedJobs does the same for wide jobs in a queue so small that they must share nodes, and one bad node can fail several.
const mostFailedJobs = 6

func (c *Coverage) noteListing(nodes queueNodes, seenAt time.Time) {
	absent := hostlist.Fold(nodes.absent)
	if absent != c.Absent {
		c.Changed = seenAt.Unix()
	}
	c.Nodes = hostlist.Fold(nodes.all)
	c.Absent = absent
	c.Listed = seenAt.Unix()
}

// Departed returns a function that reports whether a node has left service.
// It believes the list of nodes only if that is no older than the node's last test.
func (c *Coverage) Departed() func(node string) bool {
	listed := hostlist.Set(c.Nodes)
	absent := hostlist.Set(c.Absent)
	return func(node string) bool {
		isMissing := absent[node] || (len(listed) > 0 && !listed[node])
		return isMissing && c.Listed >= c.Visits[node].Tested
	}
}

// AwaitsReturn reports whether a node left service after it had failed, so that it should be tested when it is back.
func (c *Coverage) AwaitsReturn() bool {
	for node := range hostlist.Set(c.Absent) {
		if c.Visits[node].Status == results.Fail {
			return true
		}
	}
	return false
}

// NodesOf returns the node that a target is, the two nodes of a pair, or the suspects of a set.
// It returns nil for a target that many nodes share.
func (c *Coverage) NodesOf(target results.Result) []string {
	if results.ScopeOf(target) == results.ScopeNodeSet {
		return c.SetOf(target).Nodes()
	}
	a, b := results.LinkEnds(target.Target)
	if results.ScopeOf(target) == results.ScopeNode && a == target.Target {
		return []string{target.Target}
	}
	_, aIsNode := c.Visits[a]
	_, bIsNode := c.Visits[b]
	if aIsNode && bIsNode {
		return []string{a, b}
	}
	return nil
}

// NoteSpread adds the nodes that began to fail in a round to the streak. Any node that was up in the round ends the streak.
func (c *Coverage) NoteSpread(begun []string, anyUp bool) {
	if anyUp {
		c.Streak = nil
		c.FailedJobs = 0
		c.LastFailedJob = ""
		return
	}
	for _, node := range begun {
		if len(c.Streak) < longestStreak && !slices.Contains(c.Streak, node) {
			c.Streak = append(c.Streak, node)
		}
	}
}

// MayHaveSpread reports whether enough has failed, with nothing passing, that the next job should try other nodes.
func (c *Coverage) MayHaveSpread() bool { return len(c.Streak) > 0 || c.FailedJobs >= 2 }

// ForgetMended takes a later state in which the check is up, from the prober that runs it now.
// A node that failed here, and that is no suspect there, goes back to being untested.
func (c *Coverage) ForgetMended(state health.State) {
	isSuspect := map[string]bool{}
	for _, target := range state.Suspects() {
		maps.Copy(isSuspect, hostlist.SetOf(health.NamedIn(target)))
	}
	maps.DeleteFunc(c.Visits, func(node string, visit NodeVisit) bool {
		return visit.Status == results.Fail && visit.Tested < state.Verdict.Start.Unix() && !isSuspect[node]
	})
	if !state.IsDegraded() {
		c.Hung = nil
		c.NoteSpread(nil, true)
	}
}

// OthersMayWork reports whether the fault may be only that of the failing nodes, so that it is worth trying another.
func (c *Coverage) OthersMayWork(failing []string) bool {
	if len(c.Streak) >= longestStreak || c.FailedJobs >= mostFailedJobs || len(c.Hung) >= MostHung {
		return false
	}
	others := hostlist.Set(c.Nodes)
	if len(others) == 0 {
		return true // the next job looks at the machine
	}
	for node := range hostlist.Set(c.Absent) {
		delete(others, node)
	}
	for _, node := range failing {
		delete(others, node)
	}
	return len(others) > 0
}
