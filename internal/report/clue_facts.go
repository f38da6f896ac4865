package report

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"hpcanary/results"
)

// factNames are the notes that tell kinds of nodes apart. A fact is an index in it.
var factNames = [...]string{results.NoteGroup, results.NoteKernel, results.NoteClientVersion, results.NoteOS}

const groupFact = 0

// facts holds a node's value of each fact. One that is not known is empty.
type facts [len(factNames)]string

// sharedFact looks for a value of one fact, such as a group or a version, that the failing nodes have and most others lack.
// It first looks for that contrast within one round, and then over the whole history.
func (h *failureHistory) sharedFact(focus *event, fact int) (Clue, bool) {
	value := focus.commonValue(fact)
	nodesByValue := map[string]int{} // of the nodes that were tested on that day
	for _, tested := range h.days[dayOf(focus.onset)] {
		if tested.facts[fact] != "" {
			nodesByValue[tested.facts[fact]]++
		}
	}
	if value == "" || len(nodesByValue) < 2 {
		return Clue{}, false
	}
	tries := float64(2 * len(nodesByValue) * len(factNames)) // in two ways, for each value of each fact
	trait := describeTrait(fact, value, nodesByValue)
	clue := Clue{Kind: ClueKind(factNames[fact]), Subject: value}

	var round draw
	for _, one := range focus.contrast {
		if one.facts[fact] != "" {
			round.add(one.facts[fact] == value, one.hasFailed)
		}
	}
	clue.Chance = round.chance() * tries * float64(len(h.events))
	if round.hits >= 3 && 3*round.hits >= 2*round.failed && clue.Chance <= mostChance {
		clue.Text = describeContrast(round, trait)
		return clue, true
	}

	hits, shareOfTests, chanceByEvents := h.factByEvents(fact, value)
	clue.Chance = max(chanceByEvents, h.factByNodes(fact, value)) * tries
	if clue.Chance > mostChance {
		return Clue{}, false
	}
	const overTime = "In %d of the %d times that this check failed so, the nodes %s; such nodes get %.0f%% of the tests."
	clue.Text = fmt.Sprintf(overTime, hits, len(h.events), trait, 100*shareOfTests)
	return clue, true
}

// commonValue returns the value of a fact that two thirds of the event's nodes have, or "".
func (e *event) commonValue(fact int) string {
	counts := map[string]int{}
	for _, node := range e.nodes {
		value := node[fact]
		counts[value]++
		if 3*counts[value] >= 2*len(e.nodes) {
			return value
		}
	}
	return ""
}

// knows reports whether the fact is known of any of the event's nodes.
func (e *event) knows(fact int) bool {
	for _, node := range e.nodes {
		if node[fact] != "" {
			return true
		}
	}
	return false
}

// factByEvents counts the events whose nodes had the value, against the share of the tests that such nodes get.
// Each event counts once, however many nodes it had, since those of one job are seldom a fair draw.
func (h *failureHistory) factByEvents(fact int, value string) (hits int, meanShare, chance float64) {
	hasValue := func(_ string, node facts) bool { return node[fact] == value }
	isKnown := func(_ string, node facts) bool { return node[fact] != "" }
	var tries int
	var sumOfShares, expected float64
	for _, one := range h.events {
		if !one.knows(fact) {
			continue
		}
		tries++
		if one.commonValue(fact) == value {
			hits++
		}
		share := h.shareOfTests(one, hasValue) / max(h.shareOfTests(one, isKnown), 1e-9)
		sumOfShares += share
		if len(one.nodes) > 1 {
			share *= 1.5 // by Markov's inequality, this bounds the chance that two thirds of them have the value
		}
		expected += min(share, 1)
	}
	if 2*hits < tries {
		return hits, 0, 1
	}
	return hits, sumOfShares / float64(tries), chanceOfHits(hits, tries, expected/float64(tries))
}

// factByNodes returns the chance that so many of the nodes that failed would have the value.
// Each node counts once, however often it failed, since one bad node says nothing of its room.
// It tries the nodes that failed at least once, twice, four times and so on.
func (h *failureHistory) factByNodes(fact int, value string) float64 {
	failures := map[string]int{}
	hasValue := map[string]bool{}
	for node, state := range h.nodes {
		if state.facts[fact] != "" {
			hasValue[node] = state.facts[fact] == value
		}
	}
	for _, one := range h.events {
		for node, then := range one.nodes {
			if then[fact] != "" {
				failures[node]++
				hasValue[node] = then[fact] == value // it may have been given a new image since
			}
		}
	}
	least := 1.0
	tries := 0
	for threshold := 1; threshold <= len(h.events); threshold *= 2 {
		var nodes draw
		for node, isMarked := range hasValue {
			nodes.add(isMarked, failures[node] >= threshold)
		}
		least = min(least, nodes.chance())
		if nodes.failed > 0 {
			tries++
		}
	}
	return least * float64(max(tries, 1))
}

func describeContrast(round draw, trait string) string {
	which := fmt.Sprintf("%d of the %d", round.hits, round.failed)
	if round.hits == round.failed {
		which = fmt.Sprint("All ", round.hits)
	}
	passed := round.all - round.failed
	passedWithTrait := round.marked - round.hits
	return fmt.Sprintf("%s nodes that failed %s, against %d of the %d that passed.", which, trait, passedWithTrait, passed)
}

// describeTrait completes the sentence "the nodes ...". It sets a version against the commonest other.
func describeTrait(fact int, value string, nodesByValue map[string]int) string {
	if fact == groupFact {
		return "lie in " + value
	}
	others := slices.Sorted(maps.Keys(nodesByValue))
	others = slices.DeleteFunc(others, func(other string) bool { return other == value })
	usual := slices.MaxFunc(others, func(a, b string) int { return nodesByValue[a] - nodesByValue[b] })
	what := strings.TrimSuffix(factNames[fact], "_version")
	switch compareVersions(value, usual) {
	case -1:
		what = "older " + what
	case 1:
		what = "newer " + what
	}
	return fmt.Sprintf("have the %s %s (not %s)", what, value, usual)
}

// compareVersions returns -1 if a is the older and 1 if it is the newer. It returns 0 unless the two differ first in a number.
func compareVersions(a, b string) int {
	numberOrText := regexp.MustCompile(`\d+|\D+`)
	partsOfB := numberOrText.FindAllString(b, -1)
	for i, ofA := range numberOrText.FindAllString(a, len(partsOfB)) {
		ofB := partsOfB[i]
		if ofA == ofB {
			continue
		}
		areNumbers := strings.Trim(ofA+ofB, "0123456789") == ""
		if !areNumbers {
			return 0
		}
		return cmp.Or(cmp.Compare(len(ofA), len(ofB)), strings.Compare(ofA, ofB))
	}
	return 0
}
