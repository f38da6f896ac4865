package sweep

import (
	"fmt"
	"maps"
	"slices"

	"hpcanary/results"
)

const (
	// mostLinks covers every two of 32 groups. With more, each group is tested with those next to it in name order.
	mostLinks = 512
	// fewNodes is up to how many nodes are tested in every pair.
	fewNodes = 5
	// mostCostlyLinks is how many of a group's links are tested, of those that need a job each.
	mostCostlyLinks = 4
)

// NodePair is two nodes to measure.
type NodePair [2]string

// pairPicker gathers the pairs of one wave.
type pairPicker struct {
	inference
	isFree   func(node string) bool
	reach    func(x, y string) Reach
	picked   []NodePair
	isPicked map[string]bool
	// turns spreads the work over each group's cleared nodes.
	turns map[string]int
}

// Wanted returns the pairs of free nodes whose measurement would settle something, and none once all is settled.
// Each of the slow nodes and links gets one more pair.
func (m *LinkMap) Wanted(isFree func(node string) bool, reach func(x, y string) Reach, slow []string) []NodePair {
	p := &pairPicker{inference: m.infer(), isFree: isFree, reach: reach, isPicked: map[string]bool{}, turns: map[string]int{}}
	nodes := filter(sortedKeys(m.own), func(node string) bool { return !p.hasOwnFault(node) && isFree(node) })
	for i, node := range nodes {
		switch {
		case len(nodes) <= fewNodes && !m.isSparing:
			for _, other := range nodes[:i] {
				p.pickNew(other, node)
			}
		case len(p.cleared) == 0 && len(m.partners[node]) == 0: // there is no cleared partner to give it
			p.pickFirstOf(node, nodes[(i+1)%len(nodes)], nodes[(i+2)%len(nodes)])
		}
		if len(p.clearedIn[m.groupOf(node)]) == 0 && len(m.partners[node]) > 0 {
			p.pickWithinGroup(node)
		}
		p.pickClearedPartners(node, p.partnersNeeded(node, slices.Contains(slow, node)))
	}
	p.pickBadPairsAgain()
	p.pickRequiredPairs()
	if !m.isSparing {
		p.requireLinks()
	}
	p.pickAcrossLinks(slow)
	return p.picked
}

// pick adds a pair if it can be measured in this wave, and reports whether it did.
func (p *pairPicker) pick(x, y string) bool {
	name := results.LinkName(x, y)
	if x == y || p.isPicked[name] || !p.isFree(x) || !p.isFree(y) || p.reach(x, y) > Costly {
		return false
	}
	p.isPicked[name] = true
	p.picked = append(p.picked, NodePair{x, y})
	return true
}

// pickNew is pick for a pair that has never been measured.
func (p *pairPicker) pickNew(x, y string) bool {
	return p.pairs[results.LinkName(x, y)] == nil && p.pick(x, y)
}

// pickFirstOf pairs the node with the first of the partners that it can be measured with.
func (p *pairPicker) pickFirstOf(node string, partners ...string) {
	for _, partner := range partners {
		picked := p.pickNew(node, partner)
		if picked {
			return
		}
	}
}

// offerInTurn offers each cleared node of the group once, until one is taken. The next call goes on from there.
func (p *pairPicker) offerInTurn(group string, take func(node string) bool) (taken bool) {
	nodes := p.clearedIn[group]
	for range nodes {
		p.turns[group]++
		if take(nodes[p.turns[group]%len(nodes)]) {
			return true
		}
	}
	return false
}

// partnersNeeded is how many more cleared partners would settle a node.
func (p *pairPicker) partnersNeeded(node string, isSlow bool) int {
	switch {
	case len(p.partners[node]) == 0, p.cleared[node] && isSlow:
		return 1
	case p.cleared[node]:
		return 0
	case p.isAlone(node):
		return confirmations - len(p.partners[node])
	}
	return confirmations - len(p.partnersAgainst(node))
}

// pickClearedPartners looks in the node's own group first.
func (p *pairPicker) pickClearedPartners(node string, count int) {
	if count <= 0 {
		return
	}
	anyWillDo := len(p.partners[node]) == 0 || p.isAlone(node)
	take := func(partner string) bool {
		return (anyWillDo || p.canPointAt(node, partner)) && p.pickNew(node, partner)
	}
	groups := append([]string{p.groupOf(node)}, sortedKeys(p.clearedIn)...)
	for _, group := range groups {
		for count > 0 {
			taken := p.offerInTurn(group, take)
			if !taken {
				break
			}
			count--
		}
	}
}

// pickWithinGroup pairs a node with the next ones of its group, in which none is cleared.
func (p *pairPicker) pickWithinGroup(node string) {
	group := p.unprovenIn[p.groupOf(node)]
	at := slices.Index(group, node)
	count := p.untriedInGroup(node)
	for step := 1; step < len(group) && count > 0; step++ {
		picked := p.pickNew(node, group[(at+step)%len(group)])
		if picked {
			count--
		}
	}
}

// pickBadPairsAgain seeks to confirm each bad pair that no node or link explains.
func (p *pairPicker) pickBadPairsAgain() {
	hasManyPairs := len(p.pairs) > fewNodes*fewNodes
	for _, name := range sortedKeys(p.pairs) {
		pair := p.pairs[name]
		tries := max(pair.bad, 1+pair.retests)
		if pair.isGood() || tries >= confirmations {
			continue
		}
		x, y := results.LinkEnds(name)
		isExplained := p.isBlamed(x) || p.isBlamed(y) || p.links[p.linkBetween(x, y)].isConfirmedBad()
		newPartnersSayMore := hasManyPairs && (!p.cleared[x] || !p.cleared[y])
		if isExplained || newPartnersSayMore {
			continue
		}
		picked := p.pick(x, y)
		if picked {
			pair.retests++
		}
	}
}

// pickRequiredPairs measures again the pairs that were bad in the earlier run.
func (p *pairPicker) pickRequiredPairs() {
	for _, name := range sortedKeys(p.required) {
		x, y := results.LinkEnds(name)
		if p.cleared[x] && p.cleared[y] {
			p.pickNew(x, y)
		}
	}
}

// requireLinks marks the links to cover: those between groups whose cleared nodes may share a job, up to about mostLinks.
// Groups that are near each other in name order come first.
func (p *pairPicker) requireLinks() {
	groups := filter(sortedKeys(p.clearedIn), func(group string) bool { return group != "" })
	if len(groups) == 0 {
		return
	}
	samples := map[string][]string{}
	for _, group := range groups {
		for _, alike := range groupBy(p.clearedIn[group], func(node string) string { return fmt.Sprint(p.placeOf(node).Queues) }) {
			samples[group] = append(samples[group], alike[0])
		}
	}
	costlyLinks := map[string]int{}
	farthest := min(len(groups)/2, max(mostLinks/len(groups), 1))
	for distance := 1; distance <= farthest; distance++ {
		for i, a := range groups {
			b := groups[(i+distance)%len(groups)]
			name := results.LinkName(a, b)
			reach := p.bestReach(samples[a], samples[b])
			switch {
			case reach == Barred && !p.notUpEarlier[name]:
				delete(p.required, name)
			case reach != Costly:
				p.required[name] = true
			case max(costlyLinks[a], costlyLinks[b]) < mostCostlyLinks:
				p.required[name] = true
				costlyLinks[a]++
				costlyLinks[b]++
			}
		}
	}
}

func (p *pairPicker) bestReach(these, those []string) Reach {
	best := Barred
	for _, x := range these {
		for _, y := range those {
			best = min(best, p.reach(x, y))
		}
	}
	return best
}

// pickAcrossLinks gives each link that is required, or has been measured, the pairs that it still needs.
func (p *pairPicker) pickAcrossLinks(slow []string) {
	names := maps.Clone(p.required)
	for name := range p.links {
		names[name] = true
	}
	for _, name := range sortedKeys(names) {
		count := p.pairsNeededAcross(name)
		if slices.Contains(slow, name) {
			count++
		}
		a, b := results.LinkEnds(name)
		takeWithPartner := func(x string) bool {
			return p.isFree(x) && p.offerInTurn(b, func(y string) bool { return p.pickNew(x, y) })
		}
		for range count {
			p.offerInTurn(a, takeWithPartner)
		}
	}
}

// pairsNeededAcross is how many new pairs would settle a link.
func (p *pairPicker) pairsNeededAcross(name string) int {
	link := p.links[name]
	switch {
	case link == nil && !p.upEarlier[name].Status.Up():
		return 1
	case link == nil, link.isConfirmedBad(), len(link.good) > len(link.bad), len(link.good) >= confirmations:
		return 0
	}
	return max(confirmations-len(link.bad), 1)
}
