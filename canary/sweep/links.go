package sweep

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// NodePlace says where a node lies. Nodes of one class should be alike.
type NodePlace struct {
	Group, Class string
	// Queues are those through which it can be given a job, the best first.
	Queues []string
}

// LinkMap turns one fabric check's measurements of pairs into verdicts on nodes, and on the links between groups.
// A node is cleared by one good pair, and is blamed only by bad pairs with partners that are cleared.
//
// Pairs and links are both named by results.LinkName: a pair by its two nodes, and a link by its two groups.
type LinkMap struct {
	placeOf func(node string) NodePlace
	// ownLimits apply to a node's own result, and pairLimits to that of a pair.
	ownLimits, pairLimits []health.Limit

	// isSparing means that only what is in doubt is measured again, and that one bad pair is not told.
	isSparing bool

	// own holds what each node found on itself, such as the state of its ports.
	own   map[string]results.Result
	pairs map[string]*measuredPair
	// partners lists, for each node, those that it has been measured with.
	partners map[string][]string
	// upEarlier holds the nodes and links that were up in an earlier run.
	upEarlier map[string]results.Result
	// required are the links and pairs that must have a result, if only that they went untested.
	required map[string]bool
	// notUpEarlier holds those of them that an earlier run left to measure again.
	notUpEarlier map[string]bool
}

// measuredPair is a pair's measurements. One good one makes up for earlier bad ones, which others' traffic can cause.
type measuredPair struct {
	last results.Result
	bad  int
	// retests counts those that were asked for. Two nodes that cannot reach each other cannot run one, so bad may never grow.
	retests int
}

func (p *measuredPair) isGood() bool { return p.last.Status == results.Pass }

// NewLinkMap makes an empty map, which holds each result that it is given to the limits.
func NewLinkMap(placeOf func(node string) NodePlace, limits []health.Limit) *LinkMap {
	m := &LinkMap{
		placeOf:   placeOf,
		own:       map[string]results.Result{},
		pairs:     map[string]*measuredPair{},
		partners:  map[string][]string{},
		upEarlier: map[string]results.Result{},
		required:  map[string]bool{},

		notUpEarlier: map[string]bool{},
	}
	for _, limit := range limits {
		if limit.Measure == results.ValuePortRate {
			m.ownLimits = append(m.ownLimits, limit)
		} else {
			m.pairLimits = append(m.pairLimits, limit)
		}
	}
	return m
}

// Add takes a pair's result or a node's own.
func (m *LinkMap) Add(result results.Result) {
	if results.ScopeOf(result) == results.ScopeLink {
		m.addPair(result)
	} else {
		m.addOwn(result)
	}
}

// addOwn keeps a node's worst result, except that any later one replaces an unknown.
func (m *LinkMap) addOwn(result results.Result) {
	health.ApplyLimits(m.ownLimits, &result)
	earlier, seen := m.own[result.Target]
	if !seen || earlier.Status == results.Unknown || result.Status.WorseThan(earlier.Status) {
		m.own[result.Target] = result
	}
}

func (m *LinkMap) addPair(result results.Result) {
	health.ApplyLimits(m.pairLimits, &result)
	if result.Status == results.Unknown {
		return
	}
	result.Target = results.LinkName(results.LinkEnds(result.Target)) // an agent may have put its ends the other way round
	pair := m.pairs[result.Target]
	if pair == nil {
		pair = &measuredPair{}
		m.pairs[result.Target] = pair
		x, y := results.LinkEnds(result.Target)
		m.partners[x] = append(m.partners[x], y)
		m.partners[y] = append(m.partners[y], x)
	}
	if pair.last.Reason != results.ReasonCorrupt { // no traffic excuses wrong data
		pair.last = result
	}
	if !pair.isGood() {
		pair.bad++
	}
}

// AddEarlier takes a result of an earlier run. What passed stands, and a link that did not must be measured again.
func (m *LinkMap) AddEarlier(result results.Result) {
	if stands(result) {
		m.upEarlier[result.Target] = result
	} else if results.ScopeOf(result) == results.ScopeLink {
		m.required[result.Target] = true
		m.notUpEarlier[result.Target] = true
	}
}

// Forget drops a node that has failed for another reason, with the pairs that it spoiled.
func (m *LinkMap) Forget(node string) {
	delete(m.own, node)
	delete(m.upEarlier, node)
	for _, partner := range slices.Clone(m.partners[node]) {
		name := results.LinkName(node, partner)
		if m.pairs[name].isGood() {
			continue
		}
		delete(m.pairs, name)
		m.partners[partner] = slices.DeleteFunc(m.partners[partner], func(other string) bool { return other == node })
		m.partners[node] = slices.DeleteFunc(m.partners[node], func(other string) bool { return other == partner })
	}
}

// HasGoodPair reports whether any pair has been measured and found good.
func (m *LinkMap) HasGoodPair() bool {
	for _, pair := range m.pairs {
		if pair.isGood() {
			return true
		}
	}
	return false
}

func (m *LinkMap) groupOf(node string) string { return m.placeOf(node).Group }

// linkBetween names the link between two nodes' groups. It returns "" unless they are in two different ones.
func (m *LinkMap) linkBetween(x, y string) string {
	a, b := m.groupOf(x), m.groupOf(y)
	if a == b || a == "" || b == "" {
		return ""
	}
	return results.LinkName(a, b)
}

func sortedKeys[V any](byName map[string]V) []string { return slices.Sorted(maps.Keys(byName)) }
