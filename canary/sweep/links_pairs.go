package sweep

import (
	"maps"
	"slices"

	"hpcanary/results"
)

const (
	// mostLinks covers every two of 32 groups. With more, each group is tested with those next to it in name order.
	mostLinks = 512
	// fewNodes are tested in every pair.
	fewNodes = 5
)

// NodePair is two nodes to measure.
type NodePair [2]string

// wishes are the pairs of one wave.
type wishes struct {
	inference
	isFree func(node string) bool
	pairs  []NodePair
	listed map[string]bool
	// turns spreads the work over each group's cleared nodes.
	turns map[string]int
}

// Wanted returns the pairs, among free nodes, whose measurement would settle
// something. Each doubted node or link gets one more pair. In the end it returns none.
func (b *LinkMap) Wanted(isFree func(node string) bool, doubted []string) []NodePair {
	w := &wishes{inference: b.infer(), isFree: isFree, listed: map[string]bool{}, turns: map[string]int{}}
	nodes := slices.DeleteFunc(slices.Sorted(maps.Keys(b.own)), func(node string) bool {
		_, isFaulty := w.faulty[node]
		return isFaulty || !isFree(node)
	})
	for i, node := range nodes {
		switch {
		case len(nodes) <= fewNodes:
			for _, other := range nodes[:i] {
				w.addNew(other, node)
			}
		case len(w.cleared) == 0 && len(b.partners[node]) == 0:
			w.addNew(node, nodes[(i+1)%len(nodes)])
		}
		if group := b.siteOf(node).Group; len(w.members[group]) == 0 && len(b.partners[node]) > 0 {
			w.meetAtHome(node, w.unproven[group])
		}
		switch {
		case len(b.partners[node]) == 0, w.cleared[node] && slices.Contains(doubted, node):
			w.findPartners(node, 1)
		case w.cleared[node]:
		case w.isAlone(node):
			w.findPartners(node, confirmations-len(b.partners[node]))
		default:
			w.findPartners(node, confirmations-len(w.accusers(node)))
		}
	}
	w.confirmPairs()
	w.coverLinks(doubted)
	return w.pairs
}

func (w *wishes) add(x, y string) bool {
	name := results.LinkName(x, y)
	if _, together := w.siteOf(x).SharedQueue(w.siteOf(y)); x == y || w.listed[name] || !w.isFree(x) || !w.isFree(y) || !together {
		return false
	}
	w.listed[name], w.pairs = true, append(w.pairs, NodePair{x, y})
	return true
}

func (w *wishes) addNew(x, y string) bool {
	return w.trials[results.LinkName(x, y)] == nil && w.add(x, y)
}

// inTurn offers each cleared node of the group once, until one is taken.
func (w *wishes) inTurn(group string, take func(node string) bool) bool {
	for range w.members[group] {
		w.turns[group]++
		if take(w.members[group][w.turns[group]%len(w.members[group])]) {
			return true
		}
	}
	return false
}

// findPartners looks in the node's own group first.
func (w *wishes) findPartners(node string, count int) {
	anyWillDo := len(w.partners[node]) == 0 || w.isAlone(node)
	for _, group := range append([]string{w.siteOf(node).Group}, slices.Sorted(maps.Keys(w.members))...) {
		for count > 0 && w.inTurn(group, func(partner string) bool {
			return (anyWillDo || w.canTestify(partner, node)) && w.addNew(node, partner)
		}) {
			count--
		}
	}
}

func (w *wishes) meetAtHome(node string, mates []string) {
	at := slices.Index(mates, node)
	count := w.untriedAtHome(node)
	for step := 1; step < len(mates) && count > 0; step++ {
		if w.addNew(node, mates[(at+step)%len(mates)]) {
			count--
		}
	}
}

func (w *wishes) confirmPairs() {
	for _, name := range slices.Sorted(maps.Keys(w.trials)) {
		x, y := results.LinkEnds(name)
		settled := w.isGuilty(x) || w.isGuilty(y) || w.links[w.between(x, y)].isSettled()
		ambiguous := len(w.trials) > fewNodes*fewNodes && (!w.cleared[x] || !w.cleared[y]) // new partners will say more
		pair := w.trials[name]
		if !pair.isGood() && max(pair.bad, 1+pair.retests) < confirmations && !settled && !ambiguous && w.add(x, y) {
			pair.retests++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.owed)) {
		if x, y := results.LinkEnds(name); w.cleared[x] && w.cleared[y] {
			w.addNew(x, y)
		}
	}
}

func (l *link) isSettled() bool { return l.isBad() && len(l.bad) >= confirmations }

func (w *wishes) coverLinks(doubted []string) {
	groups := slices.DeleteFunc(slices.Sorted(maps.Keys(w.members)), func(group string) bool { return group == "" })
	lanes := map[string]map[string]bool{}
	for _, group := range groups {
		lanes[group] = map[string]bool{}
		for _, node := range w.members[group] {
			for _, queue := range w.siteOf(node).Queues {
				lanes[group][queue] = true
			}
		}
	}
	for i, a := range groups {
		for distance := 1; distance <= min(len(groups)/2, max(mostLinks/len(groups), 1)); distance++ {
			b := groups[(i+distance)%len(groups)]
			if slices.ContainsFunc(slices.Collect(maps.Keys(lanes[a])), func(lane string) bool { return lanes[b][lane] }) {
				w.owed[results.LinkName(a, b)] = true
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(w.owed)), slices.Collect(maps.Keys(w.links)))))) {
		a, b := results.LinkEnds(name)
		count := w.missingOver(name)
		if slices.Contains(doubted, name) {
			count++
		}
		for range count {
			w.inTurn(a, func(x string) bool { return w.isFree(x) && w.inTurn(b, func(y string) bool { return w.addNew(x, y) }) })
		}
	}
}

// missingOver is how many new pairs a link needs.
func (w *wishes) missingOver(name string) int {
	link := w.links[name]
	switch {
	case link == nil && !w.vouched[name].Status.Up():
		return 1
	case link == nil, link.isSettled(), len(link.good) > len(link.bad), len(link.good) >= confirmations:
		return 0
	}
	return max(confirmations-len(link.bad), 1)
}
