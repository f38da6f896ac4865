package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"hpcanary/internal/agent/batch"
)

// Not every set of nodes may share a job. This file fits chunks to the topology that the batch system describes,
// and refusals.go adds what its refusals have shown.

// Reach says whether two nodes can be measured with each other. A lower one is better.
type Reach int

const (
	// Direct means that the two can join a job with other pairs.
	Direct Reach = iota
	// Costly means that their job needs more nodes, or must be one of their own.
	Costly
	// Refused means that the batch system would not have them together, and has not shown since that it takes any job.
	Refused
	// Barred means that no job of the sweep can have both.
	Barred
)

// placerOf returns the placer for the sweep's jobs in a queue.
func (r *run) placerOf(queue string) *batch.Placer {
	if r.placers[queue] == nil {
		parsed, _ := r.dialect.ReadArgs(r.request) // the config was checked when it was read
		r.placers[queue] = r.machine.PlacerFor(parsed.Packing, queue)
	}
	return r.placers[queue]
}

func (r *run) nodesNamed(names []string) []*node {
	nodes := make([]*node, len(names))
	for i, name := range names {
		nodes[i] = r.byName[name]
	}
	return nodes
}

// fillersFor gives the nodes that may fill up a chunk's job, with those first that lack a result anyway.
// Unless the job is to start now, they include the nodes that are in other jobs of the sweep.
func (r *run) fillersFor(c *chunk, startsNow bool) batch.Spare {
	mayHang := slices.ContainsFunc(c.checks, func(check int) bool { return r.Checks[check].mayHang() })
	return func(name string) (int, bool) {
		node := r.byName[name]
		switch {
		case node == nil, node.isExcluded(), node.inJob && startsNow:
			return 0, false
		case mayHang && node.hasFailed(): // it may have hung, and must not again
			return 0, false
		case node.chosen && node.lacksResult():
			return 0, true
		case node.chosen:
			return 1, true
		}
		return 2, node.State == batch.NodeIdle
	}
}

// filledUp returns the chunk with the fewest fillers that make it a job of at most so many nodes, or nil.
func (r *run) filledUp(c *chunk, most int, startsNow bool) *chunk {
	names := r.placerOf(c.queue).Fewest(most, namesOf(c.nodes), r.fillersFor(c, startsNow))
	if names == nil {
		return nil
	}
	filled := *c
	filled.nodes = r.nodesNamed(names)
	filled.fillers = len(names) - len(c.nodes)
	return &filled
}

// cut returns the widest job of at most so many of a chunk's nodes that has the first of them. If the topology allows none,
// it returns the smallest job that has that node. It returns nil if that must wait, and excludes a node that can have no job.
func (r *run) cut(c *chunk, most int) *chunk {
	// widestForOneNode is far above the smallest job of any topology.
	const widestForOneNode = 1024
	first := c.nodes[0]
	others := c.nodes
	if r.queues[c.queue].keepsToBlocks {
		others = filter(others, first.isInBlockOf)
	}
	spare := batch.InOrder(namesOf(others))
	for count := min(most, len(others)); count > 0; count-- {
		if names := r.placerOf(c.queue).Choose(count, []string{first.Name}, spare); names != nil {
			return c.on(r.nodesNamed(names))
		}
	}

	alone := c.on([]*node{first})
	widest := cmp.Or(r.bounds.Nodes, widestForOneNode)
	filled := r.filledUp(alone, widest, true)
	if filled == nil && r.filledUp(alone, widest, false) == nil {
		const format = "a job in %s can have it only with other nodes, and too few of those can be used"
		first.excluded = untested(fmt.Sprintf(format, c.queue))
	}
	return filled
}

// fit makes a job of a pending chunk. It returns nil for the job if there is none yet, and the work that is left over.
func (r *run) fit(c *chunk) (job *chunk, rest []*chunk) {
	if len(c.pairs) > 0 || c.staysWhole {
		return r.fitWhole(c)
	}
	if job = r.withWitness(c); job != nil {
		return job, nil
	}
	job = r.cut(c, len(c.nodes))
	isLeft := func(node *node) bool { return !node.isExcluded() && (job == nil || !slices.Contains(job.nodes, node)) }
	if left := filter(c.nodes, isLeft); len(left) > 0 {
		rest = append(rest, c.on(left))
	}
	return job, rest
}

// withWitness gives a node that the launcher could not reach a job with one that has passed, or returns nil. The witness
// comes before it by name, and so runs the script. A job on a dead node alone would show nothing until the batch system noticed.
func (r *run) withWitness(c *chunk) *chunk {
	if !c.wantsWitness {
		return nil
	}
	suspect := c.nodes[0]
	queue := r.queues[c.queue]
	witnesses := filter(r.nodes, func(other *node) bool {
		isReady := other.isFree() && other.hasReported && other.isUpInEveryCheck() && other.readiness() == 0
		isAlike := other.queue == c.queue && r.gpusFor(other) == r.gpusFor(suspect)
		return isReady && isAlike && compareNames(other, suspect) < 0 && queue.mayPack([]*node{other, suspect})
	})
	slices.Reverse(witnesses) // the nearest first
	names := r.placerOf(c.queue).Choose(2, []string{suspect.Name}, batch.InOrder(namesOf(witnesses)))
	if names == nil || queue.width < 2 {
		return nil
	}
	job := c.on(r.nodesNamed(names))
	job.fillers = 1
	return job
}

// fitWhole is fit for a chunk that must not be cut. Pairs that no longer go together are packed afresh.
func (r *run) fitWhole(c *chunk) (job *chunk, rest []*chunk) {
	width := r.queues[c.queue].widestWhole()
	if !r.fitsWhole(c, width) {
		return nil, r.packPairs(c.checks[0], c.pairs)
	}
	job = r.filledUp(c, width, true)
	if job == nil {
		rest = append(rest, c)
	}
	return job, rest
}

// fitsWhole reports whether all of a chunk's nodes may share a job of at most that width, once the sweep's other jobs have ended.
func (r *run) fitsWhole(c *chunk, width int) bool {
	return r.queues[c.queue].mayTake(c.nodes) && r.filledUp(c, width, false) != nil
}

// reach says whether two nodes can be measured, and returns their smallest job if they can.
func (r *run) reach(check int, pair NodePair) (Reach, *chunk) {
	ends := r.nodesNamed(pair[:])
	if slices.Contains(ends, nil) {
		return Barred, nil
	}
	reach := Barred
	for _, name := range ends[0].place.Queues {
		if !slices.Contains(ends[1].place.Queues, name) {
			continue
		}
		queue := r.queues[name]
		job := r.filledUp(&chunk{nodes: ends, checks: []int{check}, queue: name, pairs: []NodePair{pair}}, queue.widestWhole(), false)
		switch {
		case job == nil:
		case !queue.mayTake(ends) && queue.awaitsProof:
			reach = Refused
		case !queue.mayTake(ends):
		case job.fillers > 0 || !queue.mayPack(ends):
			return Costly, job
		default:
			return Direct, job
		}
	}
	return reach, nil
}

// isAloneByDesign is true of a node that no user's job could have with another, even if every node were free.
// Where the batch system's account leaves that open, it takes a refusal to settle it.
func (r *run) isAloneByDesign(node *node) bool {
	everyNode := func(string) (int, bool) { return 0, true }
	for _, name := range node.Set.Queues {
		queue := r.queues[name]
		wasRefused := queue != nil && !queue.awaitsProof && node.refusal != ""
		placer := r.usersPlacerOf(usersJob{queue: name, isSure: wasRefused})
		for count := 2; count <= placer.Widest(); count++ {
			if placer.Choose(count, []string{node.Name}, everyNode) != nil {
				return false
			}
		}
	}
	return true
}

// usersJob is a job without arguments. If it is sure, it fits only the domains that surely take jobs.
type usersJob struct {
	queue  string
	isSure bool
}

func (r *run) usersPlacerOf(job usersJob) *batch.Placer {
	if r.usersPlacers[job] == nil {
		machine := r.machine
		if job.isSure {
			machine = machine.OnlySure()
		}
		r.usersPlacers[job] = machine.PlacerFor(batch.Packing{}, job.queue)
	}
	return r.usersPlacers[job]
}
