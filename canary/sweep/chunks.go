package sweep

import (
	"math"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// fewestForBlame is the narrowest job that can tell a bad node from its partner.
const fewestForBlame = 3

// chunk is the work of one job.
type chunk struct {
	nodes  []*node
	checks []int
	lane   string
	// pairs, if any, are what its one fabric check measures, in place of a ring.
	pairs    []NodePair
	attempts int
	// pause comes before its submit.
	pause time.Duration
}

// of returns the same work for some of its nodes.
func (c *chunk) of(nodes []*node) *chunk {
	has := func(name string) bool {
		return slices.ContainsFunc(nodes, func(node *node) bool { return node.Name == name })
	}
	pairs := slices.DeleteFunc(slices.Clone(c.pairs), func(pair NodePair) bool { return !has(pair[0]) || !has(pair[1]) })
	return &chunk{nodes: nodes, checks: c.checks, lane: c.lane, pairs: pairs, attempts: c.attempts, pause: c.pause}
}

func (r *run) everyCheck() (checks []int) {
	for i := range r.Checks {
		checks = append(checks, i)
	}
	return checks
}

// next returns a chunk that can start now, or nil. No node is ever in two jobs, which would spoil both.
func (r *run) next() *chunk {
	for at := 0; at < len(r.queued); at++ {
		queued := r.queued[at]
		if slices.ContainsFunc(queued.nodes, func(node *node) bool { return node.inJob }) {
			continue
		}
		r.queued = slices.Delete(r.queued, at, at+1)
		at--
		queued = queued.of(slices.DeleteFunc(slices.Clone(queued.nodes), func(node *node) bool { return node.barred != nil }))
		queued.checks = slices.DeleteFunc(slices.Clone(queued.checks), func(check int) bool { return r.guard.stops(check, wholeMachine) != nil })
		if len(queued.nodes) > 0 && len(queued.checks) > 0 {
			return queued
		}
	}
	return r.fresh()
}

// owed lists the checks that a node still lacks, after settling those that the guard has stopped.
func (r *run) owed(node *node) (checks []int) {
	for i, result := range node.found {
		if result != nil {
			continue
		}
		if why := r.guard.stops(i, node.block); why != nil {
			node.found[i] = new(fault.Result(why))
		} else {
			checks = append(checks, i)
		}
	}
	return checks
}

// candidates are free nodes that lack the same checks and would get a job equally soon.
func (r *run) candidates() (alike [][]*node) {
	waiting := map[*node]bool{}
	for _, queued := range r.queued {
		for _, node := range queued.nodes {
			waiting[node] = true
		}
	}
	var owed [][]int
	for _, node := range r.nodes {
		if !node.chosen || !node.isFree() || waiting[node] || !slices.Contains(node.found, nil) {
			continue
		}
		checks, at := r.owed(node), 0
		if len(checks) == 0 {
			continue
		}
		for at < len(alike) && (alike[at][0].lane != node.lane || alike[at][0].readiness() != node.readiness() || !slices.Equal(owed[at], checks)) {
			at++
		}
		if at == len(alike) {
			alike = append(alike, nil)
			owed = append(owed, checks)
		}
		alike[at] = append(alike[at], node)
	}
	return alike
}

func (r *run) fresh() *chunk {
	inFlight := map[string]int{}
	for _, node := range r.nodes {
		if node.inJob {
			inFlight[node.block]++
			inFlight[wholeMachine]++
		}
	}
	for _, nodes := range r.candidates() {
		checks := r.owed(nodes[0])
		width := r.lanes[nodes[0].lane].width
		nodes = r.cautiously(nodes, checks, inFlight)
		if len(nodes) == 0 {
			continue
		}
		jobs := (len(nodes) + width - 1) / width
		wanted := (len(nodes) + jobs - 1) / jobs
		room, _ := r.room(checks, wholeMachine)
		room -= inFlight[wholeMachine]
		if room >= wanted || r.flying == 0 { // or it would be many small jobs
			fresh := &chunk{nodes: slices.Clone(nodes[:min(wanted, room)]), checks: checks, lane: nodes[0].lane}
			r.addCompany(fresh, width)
			return fresh
		}
	}
	return nil
}

func (r *run) room(checks []int, group string) (nodes int, proven bool) {
	nodes, proven = math.MaxInt, true
	for _, check := range checks {
		if r.Checks[check].isStorage() {
			own, isProven := r.guard.room(check, group)
			nodes = min(nodes, own)
			proven = proven && isProven
		}
	}
	return nodes, proven
}

// cautiously returns scouts for the blocks in which storage has not yet worked, or else the nodes of the others.
func (r *run) cautiously(nodes []*node, checks []int, inFlight map[string]int) []*node {
	var scouts, safe []*node
	sent := map[string]int{}
	for _, node := range nodes {
		group := node.block
		if room, proven := r.room(checks, group); proven {
			safe = append(safe, node)
		} else if inFlight[group] == 0 && sent[group] < room {
			scouts = append(scouts, node)
			sent[group]++
		}
	}
	if len(scouts) > 0 {
		return acrossGroups(scouts)[:min(len(scouts), max(len(sent), fewestForBlame))]
	}
	return safe
}

// addCompany gives a node or two some others to be measured with: nodes that have
// passed or, for the fabric of a very small sweep, nodes that were not chosen.
func (r *run) addCompany(c *chunk, width int) {
	hasFabric := slices.ContainsFunc(c.checks, func(check int) bool { return r.Checks[check].isFabric() })
	if len(c.nodes) >= fewestForBlame || (!hasFabric && !slices.ContainsFunc(c.checks, func(check int) bool { return r.Checks[check].isStorage() })) {
		return
	}
	home := c.nodes[0].site.Group
	nearFirst := slices.Clone(r.nodes)
	slices.SortStableFunc(nearFirst, func(a, b *node) int { return oneIf(a.site.Group != home) - oneIf(b.site.Group != home) })
	for _, strangers := range []bool{false, true} {
		for _, other := range nearFirst {
			if len(c.nodes) >= min(fewestForBlame, width) {
				return
			}
			passed := !slices.ContainsFunc(other.found, func(result *results.Result) bool { return result == nil || !result.Status.Up() })
			suits := passed || (strangers && hasFabric && !other.chosen && len(r.jobs) == 0)
			if suits && other.isFree() && other.State == batch.NodeIdle && other.lane == c.lane && !slices.Contains(c.nodes, other) {
				c.nodes = append(c.nodes, other)
			}
		}
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
