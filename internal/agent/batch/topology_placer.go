package batch

import (
	"cmp"
	"math"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// Placer finds nodes that may share a job. It knows nothing of their states.
type Placer struct {
	segment int
	// least and widest bound the nodes of a job.
	least, widest int
	spaces        []space
	// spacesOf lists the spaces that have each node.
	spacesOf map[string][]space
}

// space is a Domain that is ready to be searched.
type space interface {
	// choose is Placer.Choose within the space, without segments.
	choose(count int, needed []string, spare Spare) []string
}

// Spare says whether a node may be added to a job. Those of a lower rank are taken first.
type Spare func(node string) (rank int, isSpare bool)

// InOrder makes the nodes spare, and prefers the earlier.
func InOrder(nodes []string) Spare {
	ranks := make(map[string]int, len(nodes))
	for i, node := range slices.Backward(nodes) {
		ranks[node] = i
	}
	return func(node string) (int, bool) {
		rank, has := ranks[node]
		return rank, has
	}
}

// among lists the spare ones of the nodes, the best first, and leaves out those that a job has already.
func (s Spare) among(nodes, taken []string) (spare []string) {
	ranks := map[string]int{}
	for _, node := range nodes {
		rank, isSpare := s(node)
		if isSpare && !slices.Contains(taken, node) {
			ranks[node] = rank
			spare = append(spare, node)
		}
	}
	slices.SortStableFunc(spare, func(a, b string) int { return cmp.Compare(ranks[a], ranks[b]) })
	return spare
}

// PlacerFor returns the placer for a job that may go to any of the queues. It takes only their nodes.
func (m *Machine) PlacerFor(packing Packing, queues ...string) *Placer {
	placer := &Placer{least: math.MaxInt, spacesOf: map[string][]space{}}
	sets := [][]string{queues}
	if m.QueuesApart {
		sets = slices.Collect(slices.Chunk(queues, 1))
	}
	for _, together := range sets {
		var all []string
		for _, node := range m.NodesFor("", 0) {
			if node.Set.In(together...) {
				all = append(all, node.Name)
			}
		}
		for _, queue := range m.Queues {
			if slices.Contains(together, queue.Name) {
				placer.least = min(placer.least, queue.LeastNodes)
				placer.widest = max(placer.widest, min(len(all), cmp.Or(queue.MostNodes, len(all))))
			}
		}
		placer.addQueues(m.Domains, together, all, packing)
	}
	return placer
}

// addQueues adds the domains of queues that a job may span, and which have these nodes.
func (p *Placer) addQueues(domains []Domain, queues, nodes []string, packing Packing) {
	inQueues := hostlist.SetOf(nodes)
	isLimited := false
	for _, domain := range domains {
		if !slices.ContainsFunc(domain.Queues, func(queue string) bool { return slices.Contains(queues, queue) }) {
			continue
		}
		isLimited = true
		p.segment = packing.Segment
		if domain.Grid != nil {
			p.add(newGridSpace(*domain.Grid, inQueues))
		} else {
			p.add(newPool(domain, inQueues, packing.Switches))
		}
	}
	if !isLimited {
		p.add(&pool{nodes: nodes, has: inQueues}, nodes)
	}
}

func (p *Placer) add(added space, nodes []string) {
	p.spaces = append(p.spaces, added)
	for _, node := range nodes {
		p.spacesOf[node] = append(p.spacesOf[node], added)
	}
}

// Choose returns exactly count nodes that may share a job, or nil. They are all the needed ones, and then spare ones.
func (p *Placer) Choose(count int, needed []string, spare Spare) []string {
	switch {
	case count < max(len(needed), p.least), count > p.widest:
		return nil
	case p.segment <= 0 || count <= p.segment:
		return p.chooseWhole(count, needed, spare)
	case count%p.segment != 0:
		return nil
	}
	return p.chooseSegments(count, needed, spare)
}

// Widest is a number of nodes that no job can exceed.
func (p *Placer) Widest() int { return p.widest }

// Fewest returns the smallest job of at most so many nodes that has the needed ones, or nil.
func (p *Placer) Fewest(most int, needed []string, spare Spare) []string {
	for count := max(len(needed), 1); count <= min(most, p.widest); count++ {
		if chosen := p.Choose(count, needed, spare); chosen != nil {
			return chosen
		}
	}
	return nil
}

func (p *Placer) chooseWhole(count int, needed []string, spare Spare) []string {
	spaces := p.spaces
	if len(needed) > 0 {
		spaces = p.spacesOf[needed[0]]
	}
	for _, space := range spaces {
		if chosen := space.choose(count, needed, spare); chosen != nil {
			return chosen
		}
	}
	return nil
}

// chooseSegments builds each segment round a needed node that is still left, and prefers other needed ones for it.
func (p *Placer) chooseSegments(count int, needed []string, spare Spare) []string {
	left := slices.Clone(needed)
	var added []string
	isTaken := map[string]bool{}
	stillSpare := func(node string) (int, bool) {
		if slices.Contains(left, node) {
			return math.MinInt, true
		}
		rank, isSpare := spare(node)
		return rank, isSpare && !isTaken[node]
	}
	for range count / p.segment {
		segment := p.chooseWhole(p.segment, left[:min(len(left), 1)], stillSpare)
		if segment == nil {
			return nil
		}
		for _, node := range segment {
			isTaken[node] = true
			if !slices.Contains(needed, node) {
				added = append(added, node)
			}
		}
		left = slices.DeleteFunc(left, func(node string) bool { return isTaken[node] })
	}
	if len(left) > 0 {
		return nil
	}
	return slices.Concat(needed, added)
}

// pool is a domain in which a job may have any shape.
type pool struct {
	domain Domain
	nodes  []string
	has    map[string]bool
	// parts is empty unless a job may reach into only some of them.
	parts    [][]string
	partOf   map[string]int
	switches int
}

func newPool(domain Domain, inQueue map[string]bool, switches int) (*pool, []string) {
	own := func(list string) []string {
		nodes, _ := hostlist.Expand(list) // a garbled list holds no job
		return slices.DeleteFunc(nodes, func(node string) bool { return !inQueue[node] })
	}
	made := &pool{domain: domain, nodes: own(domain.Nodes), partOf: map[string]int{}, switches: switches}
	made.has = hostlist.SetOf(made.nodes)
	if domain.PartSize <= 0 && switches <= 0 {
		return made, made.nodes
	}
	for i, part := range domain.Parts {
		made.parts = append(made.parts, own(part))
		for _, node := range made.parts[i] {
			made.partOf[node] = i
		}
	}
	return made, made.nodes
}

func (p *pool) choose(count int, needed []string, spare Spare) []string {
	isOutside := func(node string) bool { return !p.has[node] }
	if count < p.domain.Least || count > cmp.Or(p.domain.Most, len(p.nodes)) || slices.ContainsFunc(needed, isOutside) {
		return nil
	}
	var touched []int
	for _, node := range needed {
		if part := p.partOf[node]; !slices.Contains(touched, part) {
			touched = append(touched, part)
		}
	}
	if len(p.parts) > 0 && len(touched) > p.mostParts(count) {
		return nil
	}
	missing := count - len(needed)
	if missing == 0 {
		return slices.Clone(needed)
	}
	nodes := p.nodes
	if len(p.parts) > 0 {
		nodes = p.nodesOfParts(touched, p.mostParts(count), spare)
	}
	others := spare.among(nodes, needed)
	if len(others) < missing {
		return nil
	}
	return slices.Concat(needed, others[:missing])
}

func (p *pool) mostParts(count int) int {
	if size := p.domain.PartSize; size > 0 {
		return (count + size - 1) / size
	}
	return p.switches
}

// nodesOfParts lists the nodes of the touched parts, and of as many more as may be. Those are the ones with the most spare nodes.
func (p *pool) nodesOfParts(touched []int, most int, spare Spare) (nodes []string) {
	var others [][]string
	for i, part := range p.parts {
		switch {
		case slices.Contains(touched, i):
			nodes = append(nodes, part...)
		case len(touched) < most:
			others = append(others, spare.among(part, nil))
		}
	}
	slices.SortStableFunc(others, func(a, b []string) int {
		if len(a) != len(b) || len(a) == 0 {
			return len(b) - len(a)
		}
		rankA, _ := spare(a[0])
		rankB, _ := spare(b[0])
		return cmp.Compare(rankA, rankB)
	})
	for _, part := range others[:min(len(others), most-len(touched))] {
		nodes = append(nodes, part...)
	}
	return slices.Compact(slices.Sorted(slices.Values(nodes))) // a node may hang on two switches
}
