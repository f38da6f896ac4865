package trial

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// NodeFailure is a node, link or storage target that failed during the trial. Last and Message are of its latest failure.
type NodeFailure struct {
	Node     string           `json:"node"`
	Failures int              `json:"failures"`
	Passes   int              `json:"passes"`
	Reasons  []results.Reason `json:"reasons"`
	Last     time.Time        `json:"last"`
	Message  string           `json:"message"`
}

// with returns it with one more failure.
func (f NodeFailure) with(result results.Result) NodeFailure {
	f.Node = result.Target
	f.Failures++
	f.Reasons = sortedOnce(append(f.Reasons, result.Reason))
	if !result.Start.Before(f.Last) {
		f.Last = result.Start
		f.Message = result.Message
	}
	return f
}

// judgeNodes lists the failures by node, and adds the clause on coverage.
func (j *judging) judgeNodes(byCheck map[string]evidence) {
	passes := map[string]int{}
	coveringPasses := map[string]int{}
	failures := map[string]NodeFailure{}
	for _, check := range slices.Sorted(maps.Keys(byCheck)) {
		covers := j.Coverage != nil && slices.Contains(j.Coverage.Checks, check)
		for _, run := range byCheck[check].runs {
			passed, failed := run.nodes()
			for _, node := range passed {
				passes[node]++
				if covers {
					coveringPasses[node]++
				}
			}
			for _, result := range failed {
				failures[result.Target] = failures[result.Target].with(result)
			}
		}
	}
	for _, node := range slices.Sorted(maps.Keys(failures)) {
		failure := failures[node]
		failure.Passes = passes[node]
		j.Nodes = append(j.Nodes, failure)
	}
	slices.SortStableFunc(j.Nodes, func(a, b NodeFailure) int { return b.Failures - a.Failures })
	if j.Coverage != nil {
		j.Clauses = append(j.Clauses, j.coverageClause(coveringPasses, failures))
	}
}

// coverageClause fails only on nodes that were tried and never passed. Nodes that were tried too seldom are a lack of evidence.
func (j *judging) coverageClause(passes map[string]int, failures map[string]NodeFailure) Clause {
	nodes := j.Coverage.Nodes
	if nodes == nil {
		nodes, _ = hostlist.Expand(j.Trial.Nodes) // without any, there is no evidence
	}
	nodes = sortedOnce(nodes)
	clause := newClause(coverageKind, "nodes", j.Coverage.AtLeast, units.Ratio, false)
	if len(nodes) == 0 {
		clause.Message = "the batch system has not said which nodes there are"
		return clause
	}
	var broken, untested []string
	for _, node := range nodes {
		if passes[node] == 0 && failures[node].Failures > 0 {
			broken = append(broken, node)
		} else if passes[node] < j.Coverage.MinRuns {
			untested = append(untested, node)
		}
	}
	covered := ratio(len(nodes)-len(broken)-len(untested), len(nodes))
	atBest := ratio(len(nodes)-len(broken), len(nodes))
	clause.setFigure(covered.Float())
	times := plaintext.Plural(j.Coverage.MinRuns, "time")
	clause.Message = fmt.Sprintf("%d of %d nodes passed at least %s", covered.Part, len(nodes), times)
	if broken != nil {
		clause.Message += "; only failed: " + listNodes(broken)
	}
	if untested != nil {
		clause.Message += "; tested too seldom: " + listNodes(untested)
	}
	clause.decide(covered.Reaches(clause.Target), !atBest.Reaches(clause.Target))
	if j.left > 0 {
		clause.withdrawFailure()
	}
	return clause
}

// listNodes gives a host list that is short enough for a message.
func listNodes(nodes []string) string { return plaintext.Cut(hostlist.Fold(nodes), 300) }
