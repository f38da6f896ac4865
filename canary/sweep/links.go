package sweep

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// This file turns measurements of pairs into verdicts on nodes and links.
// A node is cleared by one good pair, and blamed only by partners that are cleared.

const (
	// witnesses is how many bad pairs it takes to blame a node or a link, and
	// confirmations how many are sought where more can be measured.
	witnesses     = 2
	confirmations = 3
)

// NodePlace says where a node lies. Nodes of one class should be alike.
type NodePlace struct {
	Group, Class string
	// Queues are those through which it can be given a job, the best first.
	Queues []string
}

// SharedQueue returns one through which both nodes can be in one job.
func (s NodePlace) SharedQueue(other NodePlace) (string, bool) {
	for _, queue := range s.Queues {
		if slices.Contains(other.Queues, queue) {
			return queue, true
		}
	}
	return "", false
}

// LinkMap holds what is known of one fabric check's nodes.
type LinkMap struct {
	siteOf                func(node string) NodePlace
	pairLimits, ownLimits []health.Limit

	own      map[string]results.Result
	trials   map[string]*trial
	partners map[string][]string
	// vouched are nodes and links that passed in an earlier run, and owed those links that must have a result.
	vouched map[string]results.Result
	owed    map[string]bool
}

// trial is a pair's measurements. One good one makes up for earlier bad ones, which others' traffic can cause.
type trial struct {
	last results.Result
	bad  int
	// retests counts those that were asked for. Two nodes that cannot reach each other cannot run one.
	retests int
}

func (t *trial) isGood() bool { return t.last.Status == results.Pass }

// NewLinkMap holds each pair against the limits.
func NewLinkMap(siteOf func(node string) NodePlace, limits []health.Limit) *LinkMap {
	b := &LinkMap{
		siteOf: siteOf, own: map[string]results.Result{}, trials: map[string]*trial{}, partners: map[string][]string{},
		vouched: map[string]results.Result{}, owed: map[string]bool{},
	}
	for _, limit := range limits {
		if limit.Measure == results.ValuePortRate {
			b.ownLimits = append(b.ownLimits, limit)
		} else {
			b.pairLimits = append(b.pairLimits, limit)
		}
	}
	return b
}

// Add takes a pair's result or a node's own.
func (b *LinkMap) Add(result results.Result) {
	if results.ScopeOf(result) != results.ScopeLink {
		health.Apply(b.ownLimits, &result)
		if earlier, seen := b.own[result.Target]; !seen || earlier.Status == results.Unknown || result.Status.WorseThan(earlier.Status) {
			b.own[result.Target] = result
		}
		return
	}
	health.Apply(b.pairLimits, &result)
	if result.Status == results.Unknown {
		return
	}
	pair := b.trials[result.Target]
	if pair == nil {
		x, y := results.LinkEnds(result.Target)
		pair = &trial{}
		b.trials[result.Target], b.partners[x], b.partners[y] = pair, append(b.partners[x], y), append(b.partners[y], x)
	}
	pair.last = result
	if !pair.isGood() {
		pair.bad++
	}
}

// Recall takes a result of an earlier run. What was up stands, and a link that was not must be measured again.
func (b *LinkMap) Recall(result results.Result) {
	if result.Status.Up() {
		b.vouched[result.Target] = result
	} else if results.ScopeOf(result) == results.ScopeLink {
		b.owed[result.Target] = true
	}
}

// Forget drops a node that has failed for another reason, with the pairs that it spoiled.
func (b *LinkMap) Forget(node string) {
	delete(b.own, node)
	delete(b.vouched, node)
	for _, partner := range slices.Clone(b.partners[node]) {
		if name := results.LinkName(node, partner); !b.trials[name].isGood() {
			delete(b.trials, name)
			b.partners[partner] = slices.DeleteFunc(b.partners[partner], func(other string) bool { return other == node })
			b.partners[node] = slices.DeleteFunc(b.partners[node], func(other string) bool { return other == partner })
		}
	}
}

// Measured reports whether any pair has been good.
func (b *LinkMap) Measured() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b.trials)), (*trial).isGood)
}

// inference is what follows from the board as it stands.
type inference struct {
	*LinkMap
	cleared map[string]bool
	// members are each group's cleared nodes, in order, and unproven the others that have no fault of their own.
	members, unproven map[string][]string
	// links holds, for two groups, the pairs of cleared nodes between them.
	links map[string]*link
	// faulty are the nodes' own results that are not up.
	faulty map[string]results.Finding
}

type link struct{ good, bad []*trial }

func (l *link) isBad() bool  { return l != nil && len(l.bad) >= witnesses && len(l.bad) > len(l.good) }
func (l *link) isGood() bool { return l != nil && len(l.good) > 0 && !l.isBad() }

func (b *LinkMap) infer() inference {
	found := inference{LinkMap: b, cleared: map[string]bool{}, members: map[string][]string{}, unproven: map[string][]string{}, links: map[string]*link{}, faulty: b.portFaults()}
	for name, pair := range b.trials {
		if x, y := results.LinkEnds(name); pair.isGood() {
			found.cleared[x], found.cleared[y] = true, true
		}
	}
	for name, result := range b.vouched {
		found.cleared[name] = results.ScopeOf(result) == results.ScopeNode
	}
	for _, node := range slices.Sorted(maps.Keys(found.cleared)) {
		if _, isFaulty := found.faulty[node]; isFaulty || !found.cleared[node] {
			delete(found.cleared, node)
		} else {
			found.members[b.siteOf(node).Group] = append(found.members[b.siteOf(node).Group], node)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(b.own)) {
		if _, isFaulty := found.faulty[node]; !isFaulty && !found.cleared[node] {
			found.unproven[b.siteOf(node).Group] = append(found.unproven[b.siteOf(node).Group], node)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.trials)) {
		x, y := results.LinkEnds(name)
		between := found.between(x, y)
		if between == "" || !found.cleared[x] || !found.cleared[y] {
			continue
		}
		if found.links[between] == nil {
			found.links[between] = &link{}
		}
		if link, pair := found.links[between], b.trials[name]; pair.isGood() {
			link.good = append(link.good, pair)
		} else {
			link.bad = append(link.bad, pair)
		}
	}
	return found
}

// between names the link of the two nodes' groups, or is empty if they are not in two.
func (i inference) between(x, y string) string {
	if a, b := i.siteOf(x).Group, i.siteOf(y).Group; a != b && a != "" && b != "" {
		return results.LinkName(a, b)
	}
	return ""
}

// canTestify reports whether a bad pair with the partner would point at the node, and not at the way between them.
func (i inference) canTestify(partner, node string) bool {
	between := i.between(node, partner)
	_, vouched := i.vouched[between]
	return i.cleared[partner] && (between == "" || vouched || i.links[between].isGood() || (len(i.members[i.siteOf(node).Group]) == 0 && i.untriedAtHome(node) == 0 && !i.isAlone(node)))
}

// isAlone is true of the only node of its group, which cannot be told from the group's links.
func (i inference) isAlone(node string) bool {
	group := i.siteOf(node).Group
	return len(i.members[group])+len(i.unproven[group]) == 1
}

// untriedAtHome is how many more of its own group a node must meet, where none is cleared, before the fault can be its own and not the group's link's.
func (i inference) untriedAtHome(node string) int {
	group := i.siteOf(node).Group
	untried := min(len(i.unproven[group])-1, confirmations)
	for _, partner := range i.partners[node] {
		if i.siteOf(partner).Group == group {
			untried--
		}
	}
	return max(untried, 0)
}

// accusers are the partners that point at a node. One that is cleared has none.
func (i inference) accusers(node string) []string {
	return slices.DeleteFunc(slices.Clone(i.partners[node]), func(partner string) bool { return i.cleared[node] || !i.canTestify(partner, node) })
}

func (i inference) isGuilty(node string) bool {
	_, isFaulty := i.faulty[node]
	return isFaulty || len(i.accusers(node)) >= witnesses
}
