package sweep

import (
	"context"
	"math/bits"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health"
	"hpcanary/results"
)

// mostRetests is how often something slow is measured again. The sweep's own load may have been the cause.
const mostRetests = 2

// followUps is what a run keeps about the jobs that confirm or clear what earlier ones found. They come in waves.
type followUps struct {
	started time.Time
	// hasNews means that a job has ended since the last wave.
	hasNews        bool
	hasLookedAgain bool
	// waves counts those that began with no job in flight.
	waves   int
	retests map[checkOnTarget]int
}

type checkOnTarget struct {
	check  int
	target string
}

// mayFollowUp is true once every node has had its job, and any that are still in flight are late.
func (r *run) mayFollowUp() bool {
	mostWaves := bits.Len(uint(len(r.nodes))) + 4
	if !r.hasNews || r.waves >= mostWaves || !r.mayStartAnother() || r.untilAllAreLate() > 0 {
		return false
	}
	return len(r.inFlight) == 0 || len(r.pending)+len(r.candidates()) == 0
}

// followUp adds a wave of jobs. Before the first, the nodes that were busy get a second chance.
func (r *run) followUp(ctx context.Context) {
	if !r.hasLookedAgain {
		r.hasLookedAgain = true
		if time.Since(r.started) > 10*time.Second && !r.IsRotation {
			r.lookAgainAtBusyNodes(ctx)
		}
		return
	}
	r.hasNews = false
	if len(r.inFlight) == 0 {
		r.waves++
	}
	for check := range r.Checks {
		found := r.resultsOf(check)
		slow := nodesWithSlowGPUs(found)
		if !r.IsRotation {
			slow = append(slow, sortedKeys(r.findSlow(check, found))...)
		}
		if fabric := r.fabrics[check]; fabric != nil {
			r.measurePairs(check, filter(slow, func(target string) bool { return r.takeRetest(check, target, mostRetests) }))
			continue
		}
		r.retest(check, slow, !r.IsRotation && hasUncoveredTargets(found) && r.takeRetest(check, results.OtherStorageTargets, mostRetests))
		r.retestSharing(check)
	}
}

// takeRetest counts one more retest of a target, unless it has had the most or is in a job.
func (r *run) takeRetest(check int, target string, most int) bool {
	key := checkOnTarget{check: check, target: target}
	if node := r.byName[target]; r.retests[key] >= most || (node != nil && node.inJob) {
		return false
	}
	r.retests[key]++
	return true
}

// measurePairs adds the jobs for the pairs that a fabric check still wants.
func (r *run) measurePairs(check int, slow []string) {
	fabric := r.fabrics[check]
	if fabric.isHopeless() {
		return
	}
	reach := func(x, y string) Reach {
		reach, _ := r.reach(check, NodePair{x, y})
		return reach
	}
	r.pending = append(r.pending, r.packPairs(check, fabric.Wanted(r.isFree, reach, slow))...)
	r.proveQueues(check)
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
		} else if !isSlow || isFromEarlierRun(*result) || !r.takeRetest(check, node.Name, mostRetests) {
			continue
		}
		hasRoom := func(c *chunk) bool {
			return c.queue == node.queue && r.gpusFor(c.nodes[0]) == r.gpusFor(node) && len(c.nodes) < r.queues[c.queue].width
		}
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
	for _, suspect := range suspects {
		if !r.takeRetest(check, suspect.Name, 1) || !r.takeRetest(check, health.PhaseShare, mostSuspects) {
			continue
		}
		queue := r.queues[suspect.queue]
		inQueue := filter(passed, func(other *node) bool { return other.queue == suspect.queue })
		if len(inQueue) < fewestPassed || queue.width < fewestForBlame {
			continue
		}
		partners := filter(inQueue, func(other *node) bool { return queue.mayPack([]*node{suspect, other}) })
		slices.Reverse(partners) // the last are far from the nodes of the first jobs
		spare := batch.InOrder(namesOf(partners))
		for count := fewestForBlame; count <= queue.widestWhole(); count++ {
			if names := r.placerOf(suspect.queue).Choose(count, []string{suspect.Name}, spare); names != nil {
				together := &chunk{nodes: r.nodesNamed(names), checks: []int{check}, queue: suspect.queue, staysWhole: true}
				r.pending = append(r.pending, together)
				break
			}
		}
	}
}

// packPairs puts each pair that can be measured in the first chunk that has room for it.
func (r *run) packPairs(check int, pairs []NodePair) (chunks []*chunk) {
	widths := map[*chunk]int{}
	for _, pair := range pairs {
		_, smallest := r.reach(check, pair)
		if smallest == nil {
			continue
		}
		width := r.queues[smallest.queue].widestWhole()
		for _, end := range smallest.ownNodes() {
			if end.widestPairJob > 0 {
				width = min(width, max(end.widestPairJob, len(smallest.nodes)))
			}
		}
		at := slices.IndexFunc(chunks, func(c *chunk) bool {
			return widths[c] == width && c.queue == smallest.queue && r.hasRoomFor(c, pair, width)
		})
		if at < 0 {
			at = len(chunks)
			chunks = append(chunks, &chunk{checks: []int{check}, queue: smallest.queue})
			widths[chunks[at]] = width
		}
		*chunks[at] = *r.withPairs(chunks[at], append(chunks[at].pairs, pair))
	}
	return chunks
}

func (r *run) hasRoomFor(c *chunk, pair NodePair, width int) bool {
	const mostPartners = 3 // so that the pairs never take more than payload.MostRounds
	nodes := len(c.nodes)
	for _, end := range pair {
		partners := 0
		for _, other := range c.pairs {
			if other[0] == end || other[1] == end {
				partners++
			}
		}
		if partners >= mostPartners {
			return false
		}
		if partners == 0 {
			nodes++
		}
	}
	return nodes <= width && r.fitsWhole(r.withPairs(c, slices.Concat(c.pairs, []NodePair{pair})), width)
}

// withPairs returns a chunk like c that measures these pairs, on their nodes alone.
func (r *run) withPairs(c *chunk, pairs []NodePair) *chunk {
	made := c.on(nil)
	made.pairs = pairs
	for _, pair := range pairs {
		for _, end := range r.nodesNamed(pair[:]) {
			if !slices.Contains(made.nodes, end) {
				made.nodes = append(made.nodes, end)
			}
		}
	}
	return made
}
