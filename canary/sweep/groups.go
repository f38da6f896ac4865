package sweep

import (
	"regexp"
	"slices"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// NodeGroup is nodes with a like finding. Its message is that of the first.
type NodeGroup struct {
	Checks []string `json:"checks"`
	// Nodes is a host list.
	Nodes string `json:"nodes"`
	Count int    `json:"count"`
	results.Finding
}

// GroupFindings folds the results of one status into few lines, and joins the lines of checks that say the same of the same nodes.
// It is only for display: the go, the tallies and the drain commands never rest on it.
func GroupFindings(all []results.Result, status results.Status) []NodeGroup {
	ofStatus := filter(all, func(result results.Result) bool { return result.Status == status })
	groups := []NodeGroup{}
	for _, alike := range groupBy(ofStatus, likenessOf) {
		var targets []string
		for _, result := range alike {
			targets = append(targets, result.Target)
		}
		first := alike[0]
		nodes := hostlist.Fold(targets)
		at := slices.IndexFunc(groups, func(other NodeGroup) bool { return other.Nodes == nodes && other.Finding == first.Finding })
		if at < 0 {
			at = len(groups)
			groups = append(groups, NodeGroup{Nodes: nodes, Count: len(targets), Finding: first.Finding})
		}
		groups[at].Checks = append(groups[at].Checks, first.Check)
	}
	return groups
}

// likeness is equal for results that can share a line.
type likeness struct {
	check   string
	reason  results.Reason
	phase   string
	message string
}

// figures matches a number with its unit, and the ranges of a host list.
var figures = regexp.MustCompile(`[\d.]+\S*|\[[\d,-]+\]`)

// likenessOf looks for no particular words. A line shows one message for all its nodes, though, so theirs must read the same
// but for their figures. The reason alone would hide a second cause: a site's command fails with one reason, whatever it
// printed. The whole message would give a line to each node that has its own measurement.
func likenessOf(result results.Result) likeness {
	like := likeness{check: result.Check, reason: result.Reason, phase: result.Phase, message: result.Message}
	_, isSlow := result.Notes.Get(results.NoteSlowIn)
	differsInFacts := result.Reason == results.ReasonOutlier && !isSlow
	if !differsInFacts { // the figures of a fact are a version or a size, and are what matters
		like.message = figures.ReplaceAllString(result.Message, "")
	}
	return like
}

// groupBy gathers the items that have the same key. The groups are in the order of their first items.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	places := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		at, known := places[key]
		if !known {
			at = len(groups)
			places[key] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], item)
	}
	return groups
}
