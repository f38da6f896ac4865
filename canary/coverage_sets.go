package canary

import (
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// SuspectSet is what is known of three or more nodes on which a job has failed that ran once for all of them.
// A later failure with its suspects is the same target's, whose note NoteNodes then says which are left.
type SuspectSet struct {
	// Common are the nodes that its failed jobs have shared. The fault may lie in one of them, or between them.
	Common []string
	// Uncleared are its nodes that are in service, and have not passed since they failed.
	Uncleared []string
	// Narrows means that the next job should take only half of the Uncleared.
	Narrows bool
	// HasPassedTogether means that the Common nodes have, in one job.
	HasPassedTogether bool
	// Across names the groups of the Common nodes, if they lie in several. Only a job within one group then narrows it down.
	Across []string

	groups      nodeGroups
	hasDeparted bool
	failedAt    time.Time
}

// commonOf lists the Common nodes of a set's failure.
func commonOf(failure results.Result) []string {
	list, hasFailedAgain := failure.Notes.Get(results.NoteNodes)
	if !hasFailedAgain {
		return health.NodesOfSet(failure)
	}
	nodes, _ := hostlist.Expand(list) // it was folded here
	return nodes
}

// SetOf takes the last failure of a set.
func (c *Coverage) SetOf(failure results.Result) SuspectSet {
	set := SuspectSet{Common: commonOf(failure), failedAt: failure.Start}
	isCommon := hostlist.SetOf(set.Common)
	hasPassed := func(node string) bool {
		visit := c.Visits[node]
		return visit.Status.Up() && (!isCommon[node] || visit.Tested >= failure.Start.Unix())
	}
	hasDeparted := c.Departed()
	set.Uncleared = slices.DeleteFunc(health.NodesOfSet(failure), func(node string) bool { return hasPassed(node) || hasDeparted(node) })
	set.hasDeparted = slices.ContainsFunc(set.Common, hasDeparted)
	set.HasPassedTogether = !slices.ContainsFunc(set.Common, func(node string) bool {
		return !hasPassed(node) || c.Visits[node].Tested != c.Visits[set.Common[0]].Tested
	})
	_, hasFailedAgain := failure.Notes.Get(results.NoteNodes)
	set.Narrows = hasFailedAgain && !slices.ContainsFunc(set.Common, hasPassed)
	set.groups = c.groupsByNode()
	if across := set.groups.of(set.Common); len(across) > 1 && !slices.Contains(across, "") {
		set.Across = across
	}
	return set
}

// IsCleared reports whether each node has passed, and the Common ones have in one job.
func (s SuspectSet) IsCleared(now time.Time) bool {
	return s.hasTestedEnough(now) && !s.hasDeparted && (s.HasPassedTogether || s.hasWaitedEnough(now))
}

// HasLeft reports whether the fault may have gone with a node that left service, since the others have passed.
func (s SuspectSet) HasLeft(now time.Time) bool { return s.hasTestedEnough(now) && s.hasDeparted }

func (s SuspectSet) hasTestedEnough(now time.Time) bool {
	return len(s.Uncleared) == 0 || (s.hasWaitedEnough(now) && len(among(s.Uncleared, s.Common)) == 0)
}

// hasWaitedEnough keeps a busy machine from holding a fault open for ever. A pass of each Common node will then do.
func (s SuspectSet) hasWaitedEnough(now time.Time) bool { return now.Sub(s.failedAt) >= 24*time.Hour }

// Nodes are all that are still under suspicion.
func (s SuspectSet) Nodes() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Common, s.Uncleared))))
}

// Explaining lists the nodes of a failed job by which the set explains that failure. It is empty if it does not.
func (s SuspectSet) Explaining(job []string) []string {
	suspects := s.Common
	if s.HasPassedTogether || len(among(job, s.Common)) == 0 {
		suspects = s.Uncleared
	}
	inJob := among(job, suspects)
	if len(inJob) > 0 && len(s.Across) > 0 && len(s.groups.of(job)) > 1 {
		return suspects
	}
	return inJob
}

// nextJob lists the idle nodes of the set that its next job should take, in their order.
func (s SuspectSet) nextJob(idle []string) []string {
	uncleared := among(idle, s.Uncleared)
	common := among(idle, s.Common)
	goesApart := len(s.Across) > 0 && (s.Narrows || len(s.Uncleared) < len(s.Common))
	switch {
	case goesApart && len(uncleared) > 0:
		return slices.DeleteFunc(slices.Clone(uncleared), func(node string) bool { return s.groups[node] != s.groups[uncleared[0]] })
	case s.Narrows:
		return uncleared[:min(len(uncleared), (len(s.Uncleared)+1)/2)]
	case len(s.Uncleared) > 0:
		return uncleared
	case len(common) == len(s.Common):
		return common
	}
	return nil
}

// among keeps the nodes that are also in the second list.
func among(nodes, wanted []string) []string {
	isWanted := hostlist.SetOf(wanted)
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return !isWanted[node] })
}

// NoteSetFailure counts a failed job, unless that only repeats the last. Only a new set lengthens the streak,
// since one bad node explains the other failures.
func (c *Coverage) NoteSetFailure(failure, verdict results.Result) {
	if _, isKnown := failure.Notes.Get(results.NoteNodes); !isKnown {
		c.NoteSpread(commonOf(failure)[:1], false)
	}
	if tested, _ := verdict.Notes.Get(results.NoteNodes); tested != c.LastFailedJob {
		c.LastFailedJob = tested
		c.FailedJobs++
	}
}
