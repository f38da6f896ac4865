package canary

import (
	"maps"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Aim says where a check's next job would show the most.
type Aim struct {
	// Suspects are the nodes, and the pairs or sets of nodes, that failed at their last test.
	Suspects [][]string
	// Sets, if the Suspects are sets of nodes, say more of each. A job then takes nodes of only one.
	Sets []SuspectSet
	At   AimKind
	// IsExtra means that the job is out of turn. It is booked in the budget, and left out if it could show nothing.
	IsExtra bool
	// IsDown means that the check is not up, so that even a job which only waits is news.
	IsDown bool
}

// AimKind is which nodes a job is aimed at.
type AimKind int

const (
	// AtAny leaves the nodes to rotation, or to the batch system.
	AtAny AimKind = iota
	// AtSuspects shows whether a fault is over.
	AtSuspects
	// AtOthers shows whether a fault reaches beyond the suspects.
	AtOthers
)

// pick returns count nodes, or none to leave the choice to the batch system.
// It prefers the earlier of the idle nodes, which come in the order of their last tests.
func (a Aim) pick(nodes queueNodes, coverage *Coverage, count int, rotates bool) ([]string, error) {
	allSuspects := slices.Concat(a.Suspects...)
	isSuspect := hostlist.SetOf(allSuspects)
	others := slices.DeleteFunc(slices.Clone(nodes.idle), func(node string) bool { return isSuspect[node] })
	suspects := a.idleSuspects(nodes.idle)
	leastSuspected := a.leastSuspected(nodes.idle)
	hasOthers := len(others) > 0 || len(leastSuspected) > 0

	var preferred []string
	switch {
	case a.At == AtOthers && hasOthers:
		preferred = slices.Concat(farthestFirst(others, nodes.all, coverage.Streak), leastSuspected)
	case a.At != AtAny && len(suspects) > 0:
		preferred = slices.Concat(suspects, others, leastSuspected)
	case a.At != AtAny && a.IsExtra && !slices.ContainsFunc(allSuspects, nodes.hasLeft): // the suspects are only busy
		return nil, errSkipped
	case !rotates:
		return nil, nil
	default:
		preferred = failedFirst(others, coverage)
	}

	preferred = append(preferred, nodes.idle...)
	if groups := coverage.groupsByNode(); a.keepsToOneGroup(groups, suspects, preferred) {
		preferred = groups.oneFirst(preferred, count)
	}
	picked := firstThatFits(nodes.placer, count, preferred)
	if len(picked) > 1 && a.At == AtAny && coverage.Visits[picked[0]].Misses > 0 {
		candidates := neighboursOf(picked[0], others, coverage.Visits[picked[0]].Misses)
		if again := nodes.placer.Choose(count, picked[:1], batch.InOrder(candidates)); again != nil {
			picked = again
		}
	}
	switch {
	case len(picked) == count:
		return picked, nil
	case nodes.someAsleep && rotates:
		const message = "not tried: too few nodes are idle and awake; set rotate: false to let it wake some"
		return nil, fault.Unknown(results.ReasonUntested, "", message)
	}
	return nil, nil
}

// keepsToOneGroup is true while a fault may lie between groups, except of the job that tests the suspects across them.
func (a Aim) keepsToOneGroup(groups nodeGroups, suspects, preferred []string) bool {
	isAcross := func(nodes []string) bool { return len(groups.of(nodes)) > 1 }
	mayLieBetween := slices.ContainsFunc(a.Sets, func(set SuspectSet) bool { return len(set.Across) > 0 })
	if len(a.Sets) == 0 {
		mayLieBetween = slices.ContainsFunc(a.Suspects, isAcross)
	}
	isAtSuspects := len(preferred) >= len(suspects) && slices.Equal(preferred[:len(suspects)], suspects)
	return mayLieBetween && (!isAtSuspects || !isAcross(suspects))
}

// idleSuspects lists the suspects that are idle, in the order of the idle nodes. A pair stays together, and counts only if both are idle.
func (a Aim) idleSuspects(idle []string) []string {
	places := make(map[string]int, len(idle))
	for i, node := range idle {
		places[node] = i + 1
	}
	wanted := slices.Clone(a.Suspects)
	if len(a.Sets) > 0 {
		wanted = nil
		for _, set := range a.Sets {
			wanted = append(wanted, set.nextJob(idle))
		}
	}
	ready := slices.DeleteFunc(wanted, func(nodes []string) bool {
		return len(nodes) == 0 || slices.ContainsFunc(nodes, func(node string) bool { return places[node] == 0 })
	})
	turnOf := func(nodes []string) int { return min(places[nodes[0]], places[nodes[len(nodes)-1]]) }
	slices.SortStableFunc(ready, func(a, b []string) int { return turnOf(a) - turnOf(b) })
	if len(a.Sets) > 0 {
		ready = ready[:min(len(ready), 1)]
	}
	return slices.Concat(ready...)
}

// leastSuspected lists the idle nodes that are common to no set's failures. A wide job fills up with those first.
func (a Aim) leastSuspected(idle []string) []string {
	if len(a.Sets) == 0 {
		return nil
	}
	isCommon := map[string]bool{}
	for _, set := range a.Sets {
		maps.Copy(isCommon, hostlist.SetOf(set.Common))
	}
	return slices.DeleteFunc(slices.Clone(idle), func(node string) bool { return isCommon[node] })
}

// farthestFirst sorts candidates by their distance from the failed nodes in the order of names.
// Neighbours often share a rack, and so its faults.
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

// failedFirst brings forward a node that failed, left service and has come back, unless a job has been sent to it since.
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
