package sweep

import (
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// retests is how often something slow is measured again. The sweep's own load may have been the cause.
const retests = 2

// followUp adds the jobs that would confirm or clear what the last ones found. Waves count from 0.
func (r *run) followUp(wave int) {
	mayRetest := wave < retests
	for check := range r.Checks {
		var found []results.Result
		var slow []string
		if mayRetest {
			found = r.resultsOf(check)
			slow = sortedKeys(r.findSlow(check, found))
		}
		if fabric := r.fabrics[check]; fabric != nil {
			if !fabric.isHopeless() {
				r.packPairs(check, fabric.Wanted(r.isFree, slow))
			}
			continue
		}
		if mayRetest {
			r.retest(check, slow, hasUncoveredTargets(found))
		}
		if wave == 0 {
			r.retestSharing(check)
		}
	}
}

func (r *run) isFree(name string) bool {
	node := r.byName[name]
	return node != nil && node.isFree()
}

// isHopeless reports whether MPI has never launched, and more tries would not help: the fault is ours, or it has failed often.
func (f *fabricState) isHopeless() bool {
	const mostLaunchFailures = 4
	return f.neverLaunched() && (f.launchFailure.Status == results.Unknown || f.launchFailures >= mostLaunchFailures)
}

// hasUncoveredTargets reports whether some storage targets have been reached by no node.
func hasUncoveredTargets(found []results.Result) bool {
	return slices.ContainsFunc(health.JudgeStorageTargets(found), func(result results.Result) bool {
		return result.Target == results.OtherStorageTargets && result.Reason == results.ReasonUntested
	})
}

// retest runs a check again on the nodes that broke a limit on speed, or were slower than their peers.
// If storage targets are still uncovered, a few nodes that are up run it again too.
func (r *run) retest(check int, slowerThanPeers []string, hasUncovered bool) {
	forCoverage := 0
	if hasUncovered {
		forCoverage = fewestForBlame
	}
	var chunks []*chunk
	for _, node := range r.nodes {
		result := node.found[check]
		if !node.chosen || !node.isFree() || result == nil {
			continue
		}
		isSlow := isOnlySlow(*result) || slices.Contains(slowerThanPeers, node.Name)
		if forCoverage > 0 && result.Status.Up() {
			forCoverage--
		} else if !isSlow || isFromEarlierRun(*result) {
			continue
		}
		hasRoom := func(c *chunk) bool { return c.queue == node.queue && len(c.nodes) < r.queues[c.queue].width }
		at := slices.IndexFunc(chunks, hasRoom)
		if at < 0 {
			at = len(chunks)
			chunks = append(chunks, &chunk{checks: []int{check}, queue: node.queue})
		}
		chunks[at].nodes = append(chunks[at].nodes, node)
	}
	r.pending = append(r.pending, chunks...)
}

// retestSharing gives other partners to a few of the nodes that did not see the same files as the rest of their job.
// It may have been the rest that were wrong.
func (r *run) retestSharing(check int) {
	const (
		mostSuspects = 4
		fewestPassed = 4
	)
	var suspects, passed []*node
	for _, node := range acrossBlocks(r.nodes) {
		result := node.found[check]
		switch {
		case !node.isFree() || result == nil:
		case result.Phase == health.PhaseShare:
			suspects = append(suspects, node)
		case result.Status.Up():
			passed = append(passed, node)
		}
	}
	for _, suspect := range suspects[:min(len(suspects), mostSuspects)] {
		inQueue := filter(passed, func(other *node) bool { return other.queue == suspect.queue })
		if len(inQueue) < fewestPassed || r.queues[suspect.queue].width < fewestForBlame {
			continue
		}
		partners := inQueue[len(inQueue)-2:] // the last are far from the nodes of the first jobs
		r.pending = append(r.pending, &chunk{nodes: append(partners, suspect), checks: []int{check}, queue: suspect.queue})
	}
}

// pairChunk is a chunk that pairs are being added to.
type pairChunk struct {
	*chunk
	width int
	// partners counts the pairs that each of its nodes is in.
	partners map[*node]int
}

// packPairs puts each pair in the first chunk that has room for it.
func (r *run) packPairs(check int, pairs []NodePair) {
	var chunks []pairChunk
	for _, pair := range pairs {
		ends := []*node{r.byName[pair[0]], r.byName[pair[1]]}
		queue, _ := ends[0].place.SharedQueue(ends[1].place) // Wanted returns only pairs that have one
		width := r.queues[queue].width
		for _, end := range ends {
			if end.widestPairJob > 0 {
				width = min(width, end.widestPairJob)
			}
		}
		if width < len(ends) {
			continue
		}
		at := slices.IndexFunc(chunks, func(c pairChunk) bool { return c.width == width && c.queue == queue && c.hasRoomFor(ends) })
		if at < 0 {
			fresh := &chunk{checks: []int{check}, queue: queue}
			r.pending = append(r.pending, fresh)
			at = len(chunks)
			chunks = append(chunks, pairChunk{chunk: fresh, width: width, partners: map[*node]int{}})
		}
		chunks[at].add(pair, ends)
	}
}

func (c pairChunk) hasRoomFor(ends []*node) bool {
	const mostPartners = 3 // so that the pairs never take more than payload.MostRounds
	nodes := len(c.nodes)
	for _, end := range ends {
		if c.partners[end] >= mostPartners {
			return false
		}
		if c.partners[end] == 0 {
			nodes++
		}
	}
	return nodes <= c.width
}

func (c pairChunk) add(pair NodePair, ends []*node) {
	c.pairs = append(c.pairs, pair)
	for _, end := range ends {
		if c.partners[end] == 0 {
			c.nodes = append(c.nodes, end)
		}
		c.partners[end]++
	}
}
