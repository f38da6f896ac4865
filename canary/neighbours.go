package canary

import (
	"cmp"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
)

// firstThatFits builds a job round the first of the nodes that can have one, and prefers the earlier of the others.
func firstThatFits(placer *batch.Placer, count int, nodes []string) []string {
	spare := batch.InOrder(nodes)
	if placer.Choose(count, nil, spare) == nil {
		return nil
	}
	for _, node := range nodes {
		if chosen := placer.Choose(count, []string{node}, spare); chosen != nil {
			return chosen
		}
	}
	return nil
}

// neighboursOf orders the partners for a node after so many picks that did not test it. A site may have rules of its own on
// which nodes may share a job, and those keep racks together. So it tries the next nodes by name, and then ever earlier ones.
func neighboursOf(node string, idle []string, misses int) []string {
	others := slices.DeleteFunc(slices.Clone(idle), func(other string) bool { return other == node })
	if len(others) == 0 {
		return nil
	}
	slices.SortFunc(others, compareNames)
	next, _ := slices.BinarySearchFunc(others, node, compareNames)
	start := (next + len(others) - (misses-1)%len(others)) % len(others)
	return slices.Concat(others[start:], others[:start])
}

// compareNames puts n9 before n10.
func compareNames(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
