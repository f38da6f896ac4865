package sweep

import (
	"hpcanary/results"
)

const (
	// pairsToBlame is how many bad pairs it takes to blame a node or a link.
	pairsToBlame = 2
	// confirmations is how many bad pairs are sought, where more can be measured.
	confirmations = 3
)

// inference is what follows from a LinkMap as it stands.
type inference struct {
	*LinkMap
	// ownFaults holds what is wrong with nodes by their own results, whatever their pairs say.
	ownFaults map[string]results.Finding
	// cleared are the nodes that have no fault of their own, and have had a good pair or were up in the earlier run.
	cleared map[string]bool
	// clearedIn lists each group's cleared nodes in order. unprovenIn lists its other nodes that have no fault of their own.
	clearedIn, unprovenIn map[string][]string
	links                 map[string]*link
}

// link holds the pairs of cleared nodes between two groups. A nil link has none.
type link struct{ good, bad []*measuredPair }

func (l *link) isBad() bool {
	return l != nil && len(l.bad) >= pairsToBlame && len(l.bad) > len(l.good)
}

func (l *link) isGood() bool { return l != nil && len(l.good) > 0 && !l.isBad() }

func (l *link) isConfirmedBad() bool { return l.isBad() && len(l.bad) >= confirmations }

func (m *LinkMap) infer() inference {
	known := inference{
		LinkMap:    m,
		ownFaults:  m.findOwnFaults(),
		cleared:    map[string]bool{},
		clearedIn:  map[string][]string{},
		unprovenIn: map[string][]string{},
		links:      map[string]*link{},
	}
	known.clearNodes()
	known.sortIntoGroups()
	known.gatherLinks()
	return known
}

func (i inference) clearNodes() {
	for name, pair := range i.pairs {
		if pair.isGood() {
			x, y := results.LinkEnds(name)
			i.cleared[x] = true
			i.cleared[y] = true
		}
	}
	for name, result := range i.upEarlier {
		if results.ScopeOf(result) == results.ScopeNode {
			i.cleared[name] = true
		}
	}
	for node := range i.ownFaults {
		delete(i.cleared, node)
	}
}

func (i inference) sortIntoGroups() {
	for _, node := range sortedKeys(i.cleared) {
		group := i.groupOf(node)
		i.clearedIn[group] = append(i.clearedIn[group], node)
	}
	for _, node := range sortedKeys(i.own) {
		if !i.hasOwnFault(node) && !i.cleared[node] {
			group := i.groupOf(node)
			i.unprovenIn[group] = append(i.unprovenIn[group], node)
		}
	}
}

func (i inference) gatherLinks() {
	for _, pairName := range sortedKeys(i.pairs) {
		x, y := results.LinkEnds(pairName)
		name := i.linkBetween(x, y)
		if name == "" || !i.cleared[x] || !i.cleared[y] {
			continue
		}
		if i.links[name] == nil {
			i.links[name] = &link{}
		}
		crossed := i.links[name]
		pair := i.pairs[pairName]
		if pair.isGood() {
			crossed.good = append(crossed.good, pair)
		} else {
			crossed.bad = append(crossed.bad, pair)
		}
	}
}

func (i inference) hasOwnFault(node string) bool {
	_, has := i.ownFaults[node]
	return has
}

// isBlamed is true of a node that has a fault of its own, or that enough of its partners point at.
func (i inference) isBlamed(node string) bool {
	return i.hasOwnFault(node) || len(i.partnersAgainst(node)) >= pairsToBlame
}

// partnersAgainst lists the partners whose bad pairs point at the node. A cleared node has none.
func (i inference) partnersAgainst(node string) []string {
	if i.cleared[node] {
		return nil
	}
	return filter(i.partners[node], func(partner string) bool { return i.canPointAt(node, partner) })
}

// canPointAt reports whether a bad pair with the partner would point at the node, and not at the partner or the link between them.
func (i inference) canPointAt(node, partner string) bool {
	if !i.cleared[partner] {
		return false
	}
	name := i.linkBetween(node, partner)
	_, linkWasUp := i.upEarlier[name]
	if name == "" || linkWasUp || i.links[name].isGood() {
		return true
	}
	// The link is unproven. But it cannot explain a node that has had only bad pairs within its own group too.
	groupHasNoCleared := len(i.clearedIn[i.groupOf(node)]) == 0
	return groupHasNoCleared && i.untriedInGroup(node) == 0 && !i.isAlone(node)
}

// isAlone is true of the only node of its group, which cannot be told from the group's links.
func (i inference) isAlone(node string) bool {
	group := i.groupOf(node)
	return len(i.clearedIn[group])+len(i.unprovenIn[group]) == 1
}

// untriedInGroup is for a node whose group has no cleared node. It is how many more of that group the node must be
// measured with, before the fault can be its own and not that of the group's links.
func (i inference) untriedInGroup(node string) int {
	group := i.groupOf(node)
	untried := min(len(i.unprovenIn[group])-1, confirmations)
	for _, partner := range i.partners[node] {
		if i.groupOf(partner) == group {
			untried--
		}
	}
	return max(untried, 0)
}
