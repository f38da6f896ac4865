package sweep

import (
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

const (
	// refusalsForSingles is how many jobs of two nodes are refused, with none accepted, before nodes go one to a job.
	refusalsForSingles = 3
	// mostRefusedPairs is how many are refused before the sweep stops trying pairs that nothing speaks for.
	mostRefusedPairs = 16
	// nearby is how far apart two nodes may be in the sweep's order, and still be likely to share a rack.
	nearby = 3
)

// batchQueue is what has been learned of one of the batch system's queues. A site can have rules on which nodes may share
// a job that only show in the jobs that it refuses, or takes and never starts.
type batchQueue struct {
	// submitAs is what a job names as its queue.
	submitAs string
	// allowedWidth is the most nodes that the config and the policy allow in a job, and width the most to put in one.
	allowedWidth, width int
	// widestAccepted is the most nodes that a job which started has had.
	widestAccepted int
	// refusals counts the jobs that were refused, with no narrower one left to try, before any had started.
	refusals int

	// keepsToBlocks means that a job across the sweep's blocks was refused, so that only pairs are tried across them.
	keepsToBlocks bool
	// joinedTo leads from each node that has shared a job towards the node that stands for its island.
	// An island is the nodes that jobs have joined, directly or through others.
	joinedTo map[*node]*node
	// apart are the jobs of two nodes that were refused.
	apart [][2]*node
	// awaitsProof means that no job has started that was submitted after the last of those, so the queue may be refusing all.
	// jobsBeforeProof is how many the sweep had submitted by then.
	awaitsProof     bool
	jobsBeforeProof int
}

// widestWhole is the most nodes for a job that cannot be cut. Pairs are still tried after the width has come down to one.
func (q *batchQueue) widestWhole() int { return max(q.width, q.widestAccepted, min(q.allowedWidth, 2)) }

func (q *batchQueue) islandOf(node *node) *node {
	for q.joinedTo[node] != nil {
		node = q.joinedTo[node]
	}
	return node
}

func (q *batchQueue) noteStarted(c *chunk) {
	q.widestAccepted = max(q.widestAccepted, len(c.nodes))
	q.width = max(q.width, min(q.widestAccepted, q.allowedWidth))
	q.awaitsProof = q.awaitsProof && c.number <= q.jobsBeforeProof
	island := q.islandOf(c.nodes[0])
	for _, node := range c.nodes {
		if other := q.islandOf(node); other != island {
			q.joinedTo[other] = island
		}
	}
}

// forget drops what was learned from a node that is refused even alone.
func (q *batchQueue) forget(refused *node) {
	q.apart = slices.DeleteFunc(q.apart, func(pair [2]*node) bool { return slices.Contains(pair[:], refused) })
}

// mayPack reports whether nothing speaks against a job of these nodes.
func (q *batchQueue) mayPack(nodes []*node) bool {
	isElsewhere := func(node *node) bool { return q.islandOf(node) != q.islandOf(nodes[0]) }
	return len(q.apart) == 0 || !slices.ContainsFunc(nodes, isElsewhere)
}

// mayTake reports whether a job of these nodes is worth a submit. Once a pair has been refused, islands are joined only by
// jobs of two nodes, so that each refusal teaches something. Those are neighbours, or else the ends of a link.
func (q *batchQueue) mayTake(nodes []*node) bool {
	if q.mayPack(nodes) {
		return true
	}
	if len(nodes) > 2 || (q.widestAccepted < 2 && len(q.apart) >= mostRefusedPairs) {
		return false
	}
	x, y := nodes[0], nodes[1]
	if x.isInGroupOf(y) && max(x.index-y.index, y.index-x.index) > nearby {
		return false
	}
	refusedLinks := 0
	for _, pair := range q.apart {
		if q.isLike(x, y, pair[0], pair[1]) || q.isLike(y, x, pair[0], pair[1]) {
			return false
		}
		if !pair[0].isInGroupOf(pair[1]) {
			refusedLinks++
		}
	}
	return x.isInGroupOf(y) || refusedLinks < mostRefusedPairs
}

// isLike reports whether x and y would join the same two islands, or the same two groups, as a and b.
func (q *batchQueue) isLike(x, y, a, b *node) bool {
	sameGroups := !x.isInGroupOf(y) && x.isInGroupOf(a) && y.isInGroupOf(b)
	return sameGroups || (q.islandOf(x) == q.islandOf(a) && q.islandOf(y) == q.islandOf(b))
}

// retryApart learns from a job of several nodes that the batch system would not run, and tries its work in smaller ones.
func (r *run) retryApart(c *chunk, hadFillers bool) {
	queue := r.queues[c.queue]
	if len(c.nodes) == 2 {
		queue.apart = append(queue.apart, [2]*node(c.nodes))
		queue.awaitsProof = true
		queue.jobsBeforeProof = len(r.jobs)
	}
	spansBlocks := slices.ContainsFunc(c.nodes, func(node *node) bool { return !node.isInBlockOf(c.nodes[0]) })
	var first, second *chunk
	switch {
	case len(c.pairs) == 1, c.staysWhole:
		return
	case len(c.pairs) > 1:
		half := len(c.pairs) / 2
		first, second = r.withPairs(c, c.pairs[:half]), r.withPairs(c, c.pairs[half:])
	case spansBlocks:
		queue.keepsToBlocks = true
		r.retryFirst(c)
		return
	default:
		half := len(c.nodes) / 2
		first, second = c.on(c.nodes[:half]), c.on(c.nodes[half:])
	}
	if !hadFillers {
		queue.narrow(len(c.nodes))
	}
	r.retryFirst(second)
	r.retryFirst(first)
}

// narrow makes later jobs narrower than a refused one, unless a job as wide has been accepted.
func (q *batchQueue) narrow(refused int) {
	least := 2
	if len(q.apart) >= refusalsForSingles {
		least = 1
	}
	if refused > q.widestAccepted {
		q.width = min(q.width, max(refused/2, q.widestAccepted, least))
	}
}

// proveQueues adds a small job for each queue that has not taken one since it refused a pair.
// Only if that starts was the refusal about the pair.
func (r *run) proveQueues(check int) {
	for _, name := range sortedKeys(r.queues) {
		serves := func(node *node) bool {
			return node.isFree() && node.hasReported && slices.Contains(node.place.Queues, name)
		}
		at := slices.IndexFunc(r.nodes, serves)
		if r.queues[name].awaitsProof && at >= 0 {
			r.pending = append(r.pending, &chunk{nodes: []*node{r.nodes[at]}, checks: []int{check}, queue: name})
		}
	}
}

// patienceFor is how long a job may wait beside its idle nodes. One of several nodes may be waiting for ever only because
// they may not share it, so it gets a few times the longest wait so far. Whether the scheduler has stalled is left to a job of one.
func (r *run) patienceFor(c *chunk, maxWait time.Duration) time.Duration {
	if !c.mayBeMisplaced() {
		return maxWait
	}
	return min(maxWait, max(2*time.Minute, 5*r.longestWait))
}

// noteRefusal keeps the batch system's words, for whatever goes untested.
func (r *run) noteRefusal(c *chunk, failure *fault.Error) {
	r.refusal = "a job on " + hostlist.Fold(namesOf(c.nodes)) + " did not run: " + failure.Message
	for _, node := range c.nodes {
		node.refusal = r.refusal
	}
}

// withRefusal adds those words to a result that says only that something went untested.
func withRefusal(result results.Result, refusal string) results.Result {
	if result.Reason == results.ReasonUntested && refusal != "" {
		result.Message += "; " + refusal
	}
	return result
}
