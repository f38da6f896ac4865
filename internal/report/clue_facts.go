package report

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// commonValue is the one that two thirds of the event's nodes have, if any.
func (e *event) commonValue(fact int) string {
	counts := map[string]int{}
	for _, facts := range e.nodes {
		counts[facts[fact]]++
		if 3*counts[facts[fact]] >= 2*len(e.nodes) {
			return facts[fact]
		}
	}
	return ""
}

// sharedFact looks for a group or a version that the failing nodes have, and most others lack.
func (h *clueHistory) sharedFact(focus *event, fact int) (Clue, bool) {
	value := focus.commonValue(fact)
	counts := map[string]int{}
	for _, seen := range h.days[dayOf(focus.onset)] {
		if seen.facts[fact] != "" {
			counts[seen.facts[fact]]++
		}
	}
	if value == "" || len(counts) < 2 {
		return Clue{}, false
	}
	tries := float64(2 * len(counts) * len(factNames))
	trait := describe(fact, value, counts)
	var all, marked, drawn, hits int
	for _, sample := range focus.witness {
		if has := howMany(sample.facts[fact] == value); sample.facts[fact] != "" {
			all = all + 1
			marked = marked + has
			drawn = drawn + howMany(sample.failed)
			hits = hits + has*howMany(sample.failed)
		}
	}
	if chance := drawsAtLeast(hits, drawn, marked, all) * tries * float64(len(h.events)); hits >= 3 && 3*hits >= 2*drawn && chance <= strong {
		which := fmt.Sprintf("%d of the %d", hits, drawn)
		if hits == drawn {
			which = fmt.Sprint("All ", hits)
		}
		return Clue{ClueKind(factNames[fact]), value, fmt.Sprintf("%s nodes that failed %s, against %d of the %d that passed.", which, trait, marked-hits, all-drawn), chance}, true
	}
	times, share, chance := h.overTime(fact, value)
	chance = max(chance, h.overNodes(fact, value)) * tries
	if chance > strong {
		return Clue{}, false
	}
	return Clue{ClueKind(factNames[fact]), value, fmt.Sprintf("In %d of the %d times that this check failed so, the nodes %s; such nodes get %.0f%% of the tests.",
		times, len(h.events), trait, 100*share), chance}, true
}

func howMany(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// overTime counts each event once, however many nodes it had: those of one job are seldom a fair draw.
func (h *clueHistory) overTime(fact int, value string) (hits int, meanShare, chance float64) {
	tries, expected := 0, 0.0
	for _, one := range h.events {
		if !slices.ContainsFunc(slices.Collect(maps.Values(one.nodes)), func(facts facts) bool { return facts[fact] != "" }) {
			continue
		}
		share := h.share(one, func(_ string, facts facts) bool { return facts[fact] == value }) /
			max(h.share(one, func(_ string, facts facts) bool { return facts[fact] != "" }), 1e-9)
		tries = tries + 1
		hits = hits + howMany(one.commonValue(fact) == value)
		meanShare = meanShare + share
		if len(one.nodes) > 1 {
			share *= 1.5 // Markov's bound on two thirds of them
		}
		expected += min(share, 1)
	}
	if 2*hits < tries {
		return hits, 0, 1
	}
	return hits, meanShare / float64(tries), atLeast(hits, tries, expected/float64(tries))
}

// overNodes counts each node once, however often it failed: one bad node says nothing of its room.
func (h *clueHistory) overNodes(fact int, value string) float64 {
	failures := map[string]int{}
	has := map[string]bool{}
	for node, state := range h.nodes {
		if state.facts[fact] != "" {
			has[node] = state.facts[fact] == value
		}
	}
	for _, one := range h.events {
		for node, facts := range one.nodes {
			if facts[fact] != "" { // it may have been given a new image since
				failures[node] = failures[node] + 1
				has[node] = facts[fact] == value
			}
		}
	}
	best, tried := 1.0, 0
	for least := 1; least <= len(h.events); least *= 2 {
		var marked, drawn, hits int
		for node, isMarked := range has {
			marked = marked + howMany(isMarked)
			drawn = drawn + howMany(failures[node] >= least)
			hits = hits + howMany(isMarked && failures[node] >= least)
		}
		best = min(best, drawsAtLeast(hits, drawn, marked, len(has)))
		tried = tried + howMany(drawn > 0)
	}
	return best * float64(max(tried, 1))
}

// describe words the value, against the commonest other.
func describe(fact int, value string, counts map[string]int) string {
	if factNames[fact] == "group" {
		return "lie in " + value
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(counts)), func(other string) bool { return other == value })
	usual := slices.MaxFunc(others, func(a, b string) int { return counts[a] - counts[b] })
	age := map[int]string{-1: "older ", 1: "newer "}[compareVersions(value, usual)]
	return fmt.Sprintf("have the %s%s %s (not %s)", age, strings.TrimSuffix(factNames[fact], "_version"), value, usual)
}

// compareVersions gives 0 unless the two differ first in a number.
func compareVersions(a, b string) int {
	parts := regexp.MustCompile(`\d+|\D+`)
	others := parts.FindAllString(b, -1)
	for i, part := range parts.FindAllString(a, len(others)) {
		if other := others[i]; part != other {
			if strings.Trim(part+other, "0123456789") != "" {
				return 0
			}
			return cmp.Or(cmp.Compare(len(part), len(other)), strings.Compare(part, other))
		}
	}
	return 0
}
