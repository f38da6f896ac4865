package canary

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// This file remembers, for each check that runs in jobs, when it last tested each node.

// MostHung is how many nodes may hang, with none passing, before no other is tried.
// A process that cannot be killed can make the batch system drain its node.
const MostHung = 3

// Coverage is one check's record.
type Coverage struct {
	// Nodes is a host list of all that the check could run on, when that was last seen.
	Nodes  string               `json:"nodes,omitempty"`
	Visits map[string]NodeVisit `json:"visits"`
	// Hung are the nodes that have hung since any node last passed.
	Hung []string `json:"hung,omitempty"`
	// Absent is a host list of those Nodes that were out of service.
	Absent string `json:"absent,omitempty"`
	// Listed is the Unix time at which Nodes and Absent were so.
	Listed int64 `json:"listed,omitempty"`
	// Streak are the nodes that have begun to fail since any node last passed.
	Streak []string `json:"streak,omitempty"`
	// Links are by the names of two groups, as in roomA~roomB.
	Links map[string]LinkVisit `json:"links,omitempty"`
}

// NodeVisit holds Unix times.
type NodeVisit struct {
	// Tried is later than Tested if a job for the node did not get to run.
	Tried  int64          `json:"tried,omitempty"`
	Tested int64          `json:"tested,omitempty"`
	Status results.Status `json:"status,omitempty"`
	Reason results.Reason `json:"reason,omitempty"`
	Group  string         `json:"group,omitempty"`
}

// LoadCoverage gives an empty ledger if there is none that can be read.
func LoadCoverage(memory store.Memory, check string) Coverage {
	if ledger, _ := store.LoadMemo[Coverage](memory, "coverage/"+check); ledger.Visits != nil {
		return ledger
	}
	return Coverage{Visits: map[string]NodeVisit{}}
}

// updating keeps the jobs of one check, as in a trial, from undoing each other's changes.
var updating sync.Mutex

// UpdateCoverage changes a check's ledger.
func UpdateCoverage(memory store.Memory, check string, change func(*Coverage)) {
	updating.Lock()
	defer updating.Unlock()
	ledger := LoadCoverage(memory, check)
	change(&ledger)
	store.SaveMemo(memory, "coverage/"+check, ledger)
}

// Note takes in a round.
func (l *Coverage) Note(verdict results.Result, targets []results.Result) {
	visit := func(node, group string, result results.Result) {
		if result.Status != results.Unknown && result.Start.Unix() >= l.Visits[node].Tested {
			l.Visits[node] = NodeVisit{Tried: result.Start.Unix(), Tested: result.Start.Unix(), Status: result.Status, Reason: result.Reason, Group: group}
		}
	}
	nodes := results.InScope(results.ScopeNode, targets)
	links := results.InScope(results.ScopeLink, targets)
	l.noteLinks(nodes, links)
	if len(nodes) == 0 && len(links) == 1 {
		a, b := results.LinkEnds(links[0].Target)
		groupA, groupB := results.LinkEnds(groupOf(links[0]))
		visit(a, groupA, links[0])
		visit(b, groupB, links[0])
	} else if node, ran := verdict.Notes.Get(results.NoteNode); ran && len(nodes) == 0 {
		visit(node, "", verdict)
	}
	for _, result := range nodes {
		visit(result.Target, groupOf(result), result)
		if result.Reason == results.ReasonHung && result.Status == results.Fail && !slices.Contains(l.Hung, result.Target) {
			l.Hung = append(l.Hung, result.Target)
		}
	}
	if slices.ContainsFunc(nodes, func(result results.Result) bool { return result.Status.Up() }) {
		l.Hung = nil
	}
	l.forgetDeparted(verdict.Start)
}

// forgetDeparted bounds the ledger of a cloud whose nodes have new names each time.
func (l *Coverage) forgetDeparted(now time.Time) {
	const kept = 30 * 24 * time.Hour
	listed := hostlist.Set(l.Nodes)
	oldest := now.Add(-kept).Unix()
	maps.DeleteFunc(l.Visits, func(node string, visit NodeVisit) bool { return !listed[node] && visit.Tried < oldest })
}

// LongestAgoFirst sorts nodes, and keeps the order of those that tie.
func (l *Coverage) LongestAgoFirst(nodes []string) {
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(l.Visits[a].Tried, l.Visits[b].Tried) })
}

// CoverageSummary is how far a check has covered its nodes.
type CoverageSummary struct {
	Check  string `json:"check"`
	Total  int    `json:"nodes"`
	Tested int    `json:"tested"`
	// Oldest is the earliest of the tested nodes' last tests.
	Oldest time.Time `json:"oldest,omitzero"`
	// These are host lists: never tested, failed at their last test, and the only ones being retried.
	Never   string `json:"never"`
	Failing string `json:"failing"`
	Hung    string `json:"retrying_only,omitempty"`
}

// Summarise is false if the check's nodes have never been listed.
func (l *Coverage) Summarise(check string) (CoverageSummary, bool) {
	nodes, _ := hostlist.Expand(l.Nodes) // it was folded here
	summary := CoverageSummary{Check: check, Total: len(nodes)}
	var never, failing []string
	for _, node := range nodes {
		visit := l.Visits[node]
		if visit.Tested == 0 {
			never = append(never, node)
			continue
		}
		if at := time.Unix(visit.Tested, 0).UTC(); summary.Tested == 0 || at.Before(summary.Oldest) {
			summary.Oldest = at
		}
		summary.Tested++
		if visit.Status == results.Fail {
			failing = append(failing, node)
		}
	}
	summary.Never = hostlist.Fold(never)
	summary.Failing = hostlist.Fold(failing)
	if len(l.Hung) >= MostHung {
		summary.Hung = hostlist.Fold(l.Hung)
	}
	return summary, len(nodes) > 0
}
