package sweep

import (
	"math"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
)

// fewestForBlame is the narrowest job that can tell a bad node from its partner.
const fewestForBlame = 3

// chunk is the work of one job.
type chunk struct {
	nodes []*node
	// fillers counts the last of the nodes, which are there only because the batch system allows no job without them.
	fillers int
	checks  []int
	queue   string
	// staysWhole means that its nodes would show nothing in separate jobs.
	staysWhole bool
	// number counts the sweep's jobs up to its own.
	number int
	// pairs, if any, are what its one fabric check measures, in place of a ring.
	pairs []NodePair
	// attempts counts the earlier jobs that did not get this work done.
	attempts int
	// pause comes before its submit.
	pause time.Duration
	// wantsWitness means that its one node should be launched from another, which is known to work.
	wantsWitness bool

	// began is when its job was started. IsFresh means that some node lacked a result then.
	began   time.Time
	isFresh bool
	// recorded holds the nodes whose reports have been taken in.
	recorded map[*node]bool
}

// on returns the same work for only some of its nodes.
func (c *chunk) on(nodes []*node) *chunk {
	has := func(name string) bool {
		return slices.ContainsFunc(nodes, func(node *node) bool { return node.Name == name })
	}
	part := *c
	part.nodes = nodes
	part.fillers = 0
	part.pairs = filter(c.pairs, func(pair NodePair) bool { return has(pair[0]) && has(pair[1]) })
	return &part
}

// ownNodes leaves out the fillers.
func (c *chunk) ownNodes() []*node { return c.nodes[:len(c.nodes)-c.fillers] }

// mayBeMisplaced is true of a job whose nodes were all idle, so that if it does not start, they may not be allowed to share it.
func (c *chunk) mayBeMisplaced() bool {
	return len(c.ownNodes()) > 1 && !slices.ContainsFunc(c.nodes, func(node *node) bool { return node.State != batch.NodeIdle })
}

func (r *run) hasStorage(c *chunk) bool {
	return slices.ContainsFunc(c.checks, func(check int) bool { return r.Checks[check].isStorage() })
}

func (r *run) everyCheck() (checks []int) {
	for i := range r.Checks {
		checks = append(checks, i)
	}
	return checks
}

// nextChunk returns a chunk that can start now, or nil. No node is ever in two jobs, which would spoil both.
func (r *run) nextChunk() *chunk {
	for at := 0; at < len(r.pending); {
		next := r.pending[at]
		if slices.ContainsFunc(next.nodes, func(node *node) bool { return node.inJob }) {
			at++
			continue
		}
		// While it was pending, some of its nodes may have been excluded, and some of its checks stopped.
		next = next.on(filter(next.nodes, (*node).isFree))
		next.checks = filter(next.checks, func(check int) bool { return r.guard.stops(check, wholeMachine) == nil })
		var job *chunk
		var rest []*chunk
		if len(next.nodes) > 0 && len(next.checks) > 0 {
			job, rest = r.fit(next)
		}
		r.pending = slices.Replace(r.pending, at, at+1, rest...)
		if job != nil {
			return job
		}
		isUnchanged := len(rest) == 1 && len(rest[0].nodes) == len(next.nodes) && len(r.inFlight) > 0
		if isUnchanged { // it waits for its fillers
			at++
		}
	}
	return r.freshChunk()
}

// freshChunk cuts a chunk from the nodes that no job has been made for yet, or returns nil.
func (r *run) freshChunk() *chunk {
	nodesInJobs := map[string]int{}
	for _, node := range r.nodes {
		if node.inJob {
			nodesInJobs[node.block]++
			nodesInJobs[wholeMachine]++
		}
	}
	for _, alike := range r.candidates() {
		nodes, wanted := r.allowedByGuard(alike.nodes, alike.checks, nodesInJobs)
		if len(nodes) == 0 {
			continue
		}
		width := r.queues[alike.queue].width
		jobs := divideRoundingUp(wanted, width)
		evenWidth := divideRoundingUp(wanted, jobs)
		room, _ := r.room(alike.checks, wholeMachine)
		room -= nodesInJobs[wholeMachine]
		if room < evenWidth && len(r.inFlight) > 0 {
			continue // waiting for room is better than many small jobs
		}
		fresh := r.cut(&chunk{nodes: nodes, checks: alike.checks, queue: alike.queue}, min(evenWidth, room))
		if fresh != nil {
			r.addPartners(fresh, width)
			return fresh
		}
		if nodes[0].isExcluded() {
			return r.freshChunk()
		}
	}
	return nil
}

func divideRoundingUp(a, b int) int { return (a + b - 1) / b }

// alikeNodes can share a job: they are in one queue, lack the same checks, are asked for the same GPUs,
// and would get a job equally soon.
type alikeNodes struct {
	queue     string
	checks    []int
	readiness int
	gpus      batch.Device
	nodes     []*node
}

// candidates groups the chosen nodes that are free, lack a result, and are in no pending chunk.
func (r *run) candidates() (groups []alikeNodes) {
	isPending := map[*node]bool{}
	for _, pending := range r.pending {
		for _, node := range pending.nodes {
			isPending[node] = true
		}
	}
	for _, node := range r.nodes {
		if !node.chosen || !node.isFree() || isPending[node] {
			continue
		}
		checks := r.checksToRun(node)
		if len(checks) == 0 {
			continue
		}
		readiness := node.readiness()
		gpus := r.gpusFor(node)
		at := slices.IndexFunc(groups, func(group alikeNodes) bool {
			return group.queue == node.queue && group.readiness == readiness && group.gpus == gpus && slices.Equal(group.checks, checks)
		})
		if at < 0 {
			at = len(groups)
			groups = append(groups, alikeNodes{queue: node.queue, checks: checks, readiness: readiness, gpus: gpus})
		}
		groups[at].nodes = append(groups[at].nodes, node)
	}
	return groups
}

// checksToRun lists the checks that a node still lacks. For a check that the guard has stopped, it gives the node its result instead.
func (r *run) checksToRun(node *node) (checks []int) {
	for check, result := range node.found {
		if result != nil {
			continue
		}
		if why := r.guard.stops(check, node.block); why != nil {
			node.found[check] = new(fault.Result(why))
		} else {
			checks = append(checks, check)
		}
	}
	return checks
}

// room is the least that the guard allows in the block, over those of the checks that may hang.
func (r *run) room(checks []int, block string) (nodes int, proven bool) {
	nodes = math.MaxInt
	proven = true
	for _, check := range checks {
		if r.Checks[check].mayHang() && !r.IsRotation { // its storage test is staggered, and its jobs on GPUs start narrow
			allowed, isProven := r.guard.room(check, block)
			nodes = min(nodes, allowed)
			proven = proven && isProven
		}
	}
	return nodes, proven
}

// allowedByGuard returns the nodes that may be tested next, and how many of them to test. While there are blocks in which
// storage has not yet worked, those are a first few from such blocks. Otherwise they are all the nodes of the blocks in which it has.
func (r *run) allowedByGuard(nodes []*node, checks []int, nodesInJobs map[string]int) (allowed []*node, wanted int) {
	var firstFew, safe []*node
	takenFrom := map[string]int{}
	for _, node := range nodes {
		room, proven := r.room(checks, node.block)
		if proven {
			safe = append(safe, node)
		} else if nodesInJobs[node.block] == 0 && takenFrom[node.block] < room {
			firstFew = append(firstFew, node)
			takenFrom[node.block]++
		}
	}
	if len(firstFew) == 0 {
		return safe, len(safe)
	}
	wanted = max(len(takenFrom), fewestForBlame) // one of each block
	return acrossBlocks(firstFew), min(len(firstFew), wanted)
}

// addPartners gives a chunk of one or two nodes some others to be measured with, from its own group first.
// It takes nodes that have passed. For the fabric of a very small sweep, it then takes nodes that were not chosen.
func (r *run) addPartners(c *chunk, width int) {
	hasFabric := slices.ContainsFunc(c.checks, func(check int) bool { return r.Checks[check].isFabric() })
	if len(c.nodes) >= fewestForBlame || c.fillers > 0 || (!hasFabric && !r.hasStorage(c)) {
		return
	}
	queue := r.queues[c.queue]
	home := c.nodes[0]
	far := filter(r.nodes, func(other *node) bool { return !other.isInGroupOf(home) })
	nearFirst := slices.Concat(filter(r.nodes, home.isInGroupOf), far)
	if queue.keepsToBlocks {
		nearFirst = filter(nearFirst, home.isInBlockOf)
	}

	candidates := filter(nearFirst, (*node).isUpInEveryCheck)
	if hasFabric && len(r.jobs) == 0 {
		notChosen := filter(nearFirst, func(other *node) bool { return !other.chosen })
		candidates = append(candidates, notChosen...)
	}
	canJoin := func(other *node) bool {
		return other.isFree() && other.State == batch.NodeIdle && other.queue == c.queue && queue.mayPack([]*node{home, other})
	}
	spare := batch.InOrder(namesOf(filter(candidates, canJoin)))
	for count := min(fewestForBlame, width); count > len(c.nodes); count-- {
		if names := r.placerOf(c.queue).Choose(count, namesOf(c.nodes), spare); names != nil {
			c.nodes = r.nodesNamed(names)
		}
	}
}
