package canary

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// MostHung is how many nodes may hang, with none passing, before no other is tried.
// A process that cannot be killed can make the batch system drain its node.
const MostHung = 3

// Coverage is the memo of when a check that runs in jobs last tested each node, and with what result.
type Coverage struct {
	// Nodes is a host list of all the nodes that the check could run on.
	Nodes  string `json:"nodes,omitempty"`
	Visits Visits `json:"visits"`
	// Hung are the nodes that have hung since any node last passed.
	Hung []string `json:"hung,omitempty"`
	// Absent is a host list of those Nodes that were out of service.
	Absent string `json:"absent,omitempty"`
	// Listed is the Unix time at which Nodes and Absent were seen.
	Listed int64 `json:"listed,omitempty"`
	// Changed is the Unix time at which Absent was last seen to be different.
	Changed int64 `json:"changed,omitempty"`
	// Streak are the nodes that have begun to fail since any node last passed.
	Streak []string `json:"streak,omitempty"`
	// FailedJobs counts the jobs of a set of nodes that have failed since any node last passed. LastFailedJob is a host list.
	FailedJobs    int    `json:"failed_jobs,omitempty"`
	LastFailedJob string `json:"last_failed_job,omitempty"`
	// Groups has a host list for each group that can hold a job which runs once for several nodes.
	Groups map[string]string `json:"groups,omitempty"`
	// Links has the names of two groups as its keys, as in roomA~roomB.
	Links map[string]LinkVisit `json:"links,omitempty"`
}

// NodeVisit is a node's last test. Its times are Unix times.
type NodeVisit struct {
	// Tried is later than Tested if a job for the node did not get to run.
	Tried  int64 `json:"tried,omitempty"`
	Tested int64 `json:"tested,omitempty"`
	// Misses counts the jobs that were picked for the node since it was last tested.
	Misses int            `json:"misses,omitempty"`
	Status results.Status `json:"status,omitempty"`
	Reason results.Reason `json:"reason,omitempty"`
	Group  string         `json:"group,omitempty"`
}

// LoadCoverage returns an empty coverage if the check has none that can be read.
func LoadCoverage(memory store.Memory, check string) Coverage {
	coverage, _ := store.LoadMemo[Coverage](memory, "coverage/"+check)
	if coverage.Visits == nil {
		return Coverage{Visits: Visits{}}
	}
	return coverage
}

// UpdateCoverage loads a check's coverage, changes it and saves it. No other job or process can undo the change.
func UpdateCoverage(memory store.Memory, check string, change func(*Coverage)) {
	memory.Exclusively(func() {
		coverage := LoadCoverage(memory, check)
		change(&coverage)
		store.SaveMemo(memory, "coverage/"+check, coverage)
	})
}

// Note records the nodes and links that a round tested.
// A job whose nodes have no results of their own counts for its one pair or set, or else, if it passed, for all of them.
func (c *Coverage) Note(verdict results.Result, targets []results.Result) {
	nodes := results.InScope(results.ScopeNode, targets)
	links := results.InScope(results.ScopeLink, targets)
	c.noteLinks(nodes, links)
	if len(nodes) == 0 && len(links) == 1 {
		a, b := results.LinkEnds(links[0].Target)
		groupA, groupB := results.LinkEnds(groupOf(links[0]))
		c.visit(a, groupA, links[0])
		c.visit(b, groupB, links[0])
	}
	for _, set := range results.InScope(results.ScopeNodeSet, targets) {
		for _, node := range commonOf(set) {
			c.visit(node, "", set)
		}
	}
	for _, node := range health.SilentNodes(health.State{Verdict: verdict, Targets: targets}) {
		c.visit(node, "", verdict)
	}
	for _, result := range nodes {
		c.visit(result.Target, groupOf(result), result)
		hasHung := result.Reason == results.ReasonHung && result.Status == results.Fail
		if hasHung && !slices.Contains(c.Hung, result.Target) {
			c.Hung = append(c.Hung, result.Target)
		}
	}
	if slices.ContainsFunc(nodes, func(result results.Result) bool { return result.Status.Up() }) {
		c.Hung = nil
	}
	c.forgetDeparted(verdict.Start)
}

// visit records a node's test, unless it showed nothing or a later one is known.
func (c *Coverage) visit(node, group string, result results.Result) {
	at := result.Start.Unix()
	if result.Status != results.Unknown && at >= c.Visits[node].Tested {
		group = cmp.Or(group, c.Visits[node].Group)
		c.Visits[node] = NodeVisit{Tried: at, Tested: at, Status: result.Status, Reason: result.Reason, Group: group}
	}
}

// notePick records that a job is about to be sent to the nodes. If the first has been missed before, the others are only
// there to try it with, and keep their turns.
func (c *Coverage) notePick(picked []string) {
	if len(picked) > 0 && c.Visits[picked[0]].Misses > 0 {
		picked = picked[:1]
	}
	for _, node := range picked {
		visit := c.Visits[node]
		visit.Tried = time.Now().Unix()
		visit.Misses++
		c.Visits[node] = visit
	}
}

// forgetDeparted keeps the memo from growing for ever in a cloud, whose nodes have new names each time.
func (c *Coverage) forgetDeparted(now time.Time) {
	const kept = 30 * 24 * time.Hour
	listed := hostlist.Set(c.Nodes)
	oldest := now.Add(-kept).Unix()
	maps.DeleteFunc(c.Visits, func(node string, visit NodeVisit) bool { return !listed[node] && visit.Tried < oldest })
}

// LongestAgoFirst sorts nodes by when they were last tried, and keeps the order of those that tie.
func (c *Coverage) LongestAgoFirst(nodes []string) {
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(c.Visits[a].Tried, c.Visits[b].Tried) })
}

// CoverageSummary is how far a check has covered its nodes.
type CoverageSummary struct {
	Check  string `json:"check"`
	Total  int    `json:"nodes"`
	Tested int    `json:"tested"`
	// Oldest is the earliest of the tested nodes' last tests.
	Oldest time.Time `json:"oldest,omitzero"`
	// Never and Failing are host lists of the nodes that were never tested, and of those that failed their last test.
	Never   string `json:"never"`
	Failing string `json:"failing"`
	// Hung is set once the check is tried only on the nodes that have hung, and lists those.
	Hung string `json:"retrying_only,omitempty"`
	// Cover is set by the caller, for a check that has a cover time.
	Cover *results.Cover `json:"cover,omitempty"`
}

// Summarise returns false if the check's nodes have never been listed.
func (c *Coverage) Summarise(check string) (CoverageSummary, bool) {
	nodes, _ := hostlist.Expand(c.Nodes) // it was folded here
	summary := CoverageSummary{Check: check, Total: len(nodes)}
	var never, failing []string
	for _, node := range nodes {
		visit := c.Visits[node]
		if visit.Tested == 0 {
			never = append(never, node)
			continue
		}
		at := time.Unix(visit.Tested, 0).UTC()
		if summary.Tested == 0 || at.Before(summary.Oldest) {
			summary.Oldest = at
		}
		summary.Tested++
		if visit.Status == results.Fail {
			failing = append(failing, node)
		}
	}
	summary.Never = hostlist.Fold(never)
	summary.Failing = hostlist.Fold(failing)
	if len(c.Hung) >= MostHung {
		summary.Hung = hostlist.Fold(c.Hung)
	}
	return summary, len(nodes) > 0
}
