package report

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

func (h *failureHistory) eventsBesides(focus *event) []*event {
	return slices.DeleteFunc(slices.Clone(h.events), func(other *event) bool { return other == focus })
}

// sameSet looks for other events in which much the same nodes failed as in the focus, while the rest passed.
// It also returns all those events, or nil if there is no clue.
func (h *failureHistory) sameSet(focus *event) (_ Clue, alike []*event) {
	isSuspect := hostlist.SetOf(failedIn(focus.contrast))
	alike = []*event{focus}
	repeats := map[string]int{} // by node, the other events in which it failed again
	var chances []float64
	for _, other := range h.eventsBesides(focus) {
		var counts draw
		var common []string
		for _, one := range other.contrast {
			counts.add(isSuspect[one.node], one.hasFailed)
			if isSuspect[one.node] && one.hasFailed {
				common = append(common, one.node)
			}
		}
		// The two sets are much the same if three fifths of the nodes that are in either are in both.
		inEither := counts.marked + counts.failed - counts.hits
		if counts.hits >= 2 && 5*counts.hits >= 3*inEither {
			alike = append(alike, other)
			chances = append(chances, counts.chance())
			for _, node := range common {
				repeats[node]++
			}
		}
	}

	// Only the nodes that failed in most of those events are named.
	maps.DeleteFunc(repeats, func(_ string, count int) bool { return 2*count <= len(chances) })
	chance := chanceOfMatches(chances, len(h.events))
	if chance > mostChance || len(repeats) == 0 {
		return Clue{}, nil
	}
	nodes := hostlist.Fold(slices.Collect(maps.Keys(repeats)))
	text := fmt.Sprintf("The same %d nodes, %s, failed %d times while others passed.", len(repeats), nodes, len(alike))
	return Clue{Kind: sameNodes, Subject: nodes, Text: text, Chance: chance}, alike
}

// chanceOfMatches bounds the chance that some events would match the focus so well, given each one's own chance.
// It tries the best one, the best two and so on, and allows for each such try and for each event being the focus.
func chanceOfMatches(chances []float64, events int) float64 {
	slices.Sort(chances)
	tries := float64(len(chances) * events)
	least := math.Inf(1)
	for i, worst := range chances {
		matches := i + 1
		ways := math.Exp(logChoose(events-1, matches))
		least = min(least, ways*math.Pow(worst, float64(matches))*tries)
	}
	return least
}

// sameNode looks for one node of the focus that fails far more often than its share of the tests would explain.
// It also returns that node's events, or nil if there is no clue.
func (h *failureHistory) sameNode(focus *event) (best Clue, alike []*event) {
	const mostNodes = 16
	if len(focus.nodes) > mostNodes {
		return Clue{}, nil
	}
	others := h.eventsBesides(focus)
	tries := float64(len(focus.nodes) * len(h.events))
	for _, node := range slices.Sorted(maps.Keys(focus.nodes)) {
		again := eventsWith(node, others)
		if node == "" || len(again) < 2 {
			continue
		}
		isThatNode := func(name string, _ facts) bool { return name == node }
		expected := 0.0
		for _, other := range others {
			expected += min(1, float64(len(other.nodes))*h.shareOfTests(other, isThatNode))
		}
		chance := chanceOfHits(len(again), len(others), expected/float64(len(others))) * tries
		if chance <= mostChance && (alike == nil || chance < best.Chance) {
			alike = append([]*event{focus}, again...)
			text := fmt.Sprintf("The same node, %s, was in %d of the %d times that this check failed so.", node, len(alike), len(h.events))
			best = Clue{Kind: sameNodes, Subject: node, Text: text, Chance: chance}
		}
	}
	return best, alike
}

func eventsWith(node string, events []*event) (found []*event) {
	for _, one := range events {
		if _, hasNode := one.nodes[node]; hasNode {
			found = append(found, one)
		}
	}
	return found
}
