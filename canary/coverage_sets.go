package canary

import (
	"cmp"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// A job that runs once for three or more nodes cannot say which of them has failed, so its target is the set of them.
// A later failure with any of those nodes is the same target's, and its note NoteNodes says which were in that job.

// accusedBy lists the nodes of a set that were in the job of its failure.
func accusedBy(set results.Result) []string {
	list, _ := set.Notes.Get(results.NoteNodes)
	nodes, _ := hostlist.Expand(cmp.Or(list, set.Target)) // it was folded here
	return nodes
}

// Uncleared lists the nodes of a failed set that have not passed since they last failed.
func (c *Coverage) Uncleared(set results.Result) []string {
	accused := hostlist.SetOf(accusedBy(set))
	nodes, _ := hostlist.Expand(set.Target) // it was folded here
	return slices.DeleteFunc(nodes, func(node string) bool {
		visit := c.Visits[node]
		return visit.Status.Up() && (!accused[node] || visit.Tested >= set.Start.Unix())
	})
}

// IsCleared reports whether the fault of a set is over, given the latest verdict.
// A set that has failed again, and only as a whole, may have a fault between its nodes. For a day, it must pass as a whole too.
func (c *Coverage) IsCleared(set, verdict results.Result) bool {
	const longestWait = 24 * time.Hour
	accused, _ := set.Notes.Get(results.NoteNodes)
	tested, _ := verdict.Notes.Get(results.NoteNodes)
	awaitsWhole := accused == set.Target && tested != set.Target && verdict.Start.Sub(set.Start) < longestWait
	return len(c.Uncleared(set)) == 0 && !awaitsWhole
}

// suspectsOfSet gives each node that has yet to pass. When none has, it gives the whole set, which a job must then take together.
func (c *Coverage) suspectsOfSet(set results.Result) [][]string {
	if uncleared := c.Uncleared(set); len(uncleared) > 0 {
		return slices.Collect(slices.Chunk(uncleared, 1))
	}
	return [][]string{accusedBy(set)}
}

// MostSuspects is how many suspects one job should take, or zero for all. Once a set has failed twice, each job takes
// half of what is left of it, which narrows the fault down to one node.
func (c *Coverage) MostSuspects(failed []results.Result) (most int) {
	for _, set := range results.InScope(results.ScopeNodeSet, failed) {
		if _, isConfirmed := set.Notes.Get(results.NoteNodes); isConfirmed {
			most = max(most, (len(c.Uncleared(set))+1)/2)
		}
	}
	return most
}

// NextInStreak gives the one node by which a set's failure lengthens the streak, so that the streak counts jobs.
// The failure of a known set counts only in a streak that has begun, and only if its job tried other nodes too.
func (c *Coverage) NextInStreak(set, verdict results.Result) []string {
	tested, _ := verdict.Notes.Get(results.NoteNodes)
	if _, isKnown := set.Notes.Get(results.NoteNodes); isKnown && (len(c.Streak) == 0 || tested == set.Target) {
		return nil
	}
	others, _ := hostlist.Expand(tested) // the set was made from it
	for _, node := range slices.Concat(accusedBy(set), others) {
		if !slices.Contains(c.Streak, node) {
			return []string{node}
		}
	}
	return nil
}
