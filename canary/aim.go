package canary

import (
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Aim says where a check's next job would show the most.
type Aim struct {
	// Suspects are the nodes, and the pairs of nodes, against which a fault stands.
	Suspects [][]string
	At       Mark
	// IsExtra means that the job is out of turn. It is booked in the budget, and left out if it could show nothing.
	IsExtra bool
	// IsDown means that the check is not up, so that even a job which only waits is news.
	IsDown bool
}

// Mark is which nodes a job is aimed at.
type Mark int

// AtOthers shows whether a fault is its nodes' own, and AtSuspects whether it is over.
const (
	AtAny Mark = iota
	AtSuspects
	AtOthers
)

// pick takes idle nodes that were tested longest ago first.
func (a Aim) pick(nodes queueNodes, coverage *Coverage, count int, rotates bool) ([]string, error) {
	isSuspect := hostlist.SetOf(slices.Concat(a.Suspects...))
	others := slices.DeleteFunc(slices.Clone(nodes.idle), func(node string) bool { return isSuspect[node] })
	suspects := a.idleSuspects(nodes.idle)

	var preferred []string
	switch {
	case a.At == AtOthers && len(others) > 0:
		preferred = farthestFirst(others, nodes.all, coverage.Streak)
	case a.At != AtAny && len(suspects) > 0:
		preferred = slices.Concat(suspects, others)
	case a.At != AtAny && a.IsExtra && !slices.ContainsFunc(slices.Concat(a.Suspects...), nodes.hasLeft):
		return nil, errSkipped
	case !rotates:
		return nil, nil
	default:
		preferred = failedFirst(others, coverage)
	}

	var picked []string
	for _, node := range append(preferred, nodes.idle...) {
		if len(picked) < count && !slices.Contains(picked, node) {
			picked = append(picked, node)
		}
	}
	switch {
	case len(picked) == count:
		return picked, nil
	case nodes.someAsleep && rotates:
		return nil, fault.Unknown(
			results.ReasonUntested,
			"",
			"not tried: too few nodes are idle and awake; set rotate: false to let it wake some",
		)
	}
	return nil, nil
}

func (n queueNodes) hasLeft(node string) bool {
	return slices.Contains(n.absent, node) || !slices.Contains(n.all, node)
}

// idleSuspects keeps each pair together, in the order of the idle nodes.
func (a Aim) idleSuspects(idle []string) []string {
	places := make(map[string]int, len(idle))
	for i, node := range idle {
		places[node] = i + 1
	}
	ready := slices.DeleteFunc(slices.Clone(a.Suspects), func(nodes []string) bool {
		return slices.ContainsFunc(nodes, func(node string) bool { return places[node] == 0 })
	})
	turnOf := func(nodes []string) int { return min(places[nodes[0]], places[nodes[len(nodes)-1]]) }
	slices.SortStableFunc(ready, func(a, b []string) int { return turnOf(a) - turnOf(b) })
	return slices.Concat(ready...)
}

// farthestFirst goes by the nodes' names, since neighbours often share a rack and its faults.
func farthestFirst(candidates, all, failed []string) []string {
	sorted := slices.Sorted(slices.Values(all))
	distances := make(map[string]int, len(candidates))
	for _, node := range candidates {
		place, _ := slices.BinarySearch(sorted, node)
		distances[node] = len(sorted)
		for _, other := range failed {
			otherPlace, _ := slices.BinarySearch(sorted, other)
			distances[node] = min(distances[node], max(place-otherPlace, otherPlace-place))
		}
	}
	slices.SortStableFunc(candidates, func(a, b string) int { return distances[b] - distances[a] })
	return candidates
}

// failedFirst brings forward a node that failed, left service and has come back.
func failedFirst(nodes []string, coverage *Coverage) []string {
	rank := func(node string) int {
		visit := coverage.Visits[node]
		if visit.Status == results.Fail && visit.Tried == visit.Tested {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(nodes, func(a, b string) int { return rank(a) - rank(b) })
	return nodes
}
