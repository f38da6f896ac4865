package batch

import (
	"iter"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// gridSpace is a domain in which a job must be a whole box.
type gridSpace struct {
	Grid
	nodes   []string
	nodeAt  map[Point]string
	placeOf map[string]Point
}

func newGridSpace(grid Grid, inQueue map[string]bool) (*gridSpace, []string) {
	made := &gridSpace{Grid: grid, nodeAt: map[Point]string{}, placeOf: map[string]Point{}}
	if slices.Min(grid.Size[:]) < 1 {
		return made, nil
	}
	for _, region := range grid.Regions {
		nodes, _ := hostlist.Expand(region.Nodes) // a garbled list holds no job
		for offset := range region.Size.points() {
			if len(nodes) == 0 {
				break
			}
			node := nodes[0]
			nodes = nodes[1:]
			if inQueue[node] {
				place := made.move(region.Corner, offset, 1)
				made.nodes = append(made.nodes, node)
				made.nodeAt[place] = node
				made.placeOf[node] = place
			}
		}
	}
	return made, made.nodes
}

// points yields every place within the size, with the first axis changing fastest.
func (p Point) points() iter.Seq[Point] {
	return func(yield func(Point) bool) {
		for i := range p.volume() {
			if !yield(Point{i % p[0], i / p[0] % p[1], i / p[0] / p[1]}) {
				return
			}
		}
	}
}

// move goes from a place by an offset, forwards for a direction of 1 and backwards for -1, and wraps round the edges.
func (g *gridSpace) move(from, offset Point, direction int) (to Point) {
	for axis, size := range g.Size {
		to[axis] = ((from[axis]+direction*offset[axis])%size + size) % size
	}
	return to
}

func (g *gridSpace) choose(count int, needed []string, spare Spare) []string {
	if len(needed) > 0 {
		return g.bestBox(count, needed, spare)
	}
	for _, node := range spare.among(g.nodes, nil) {
		if chosen := g.bestBox(count, []string{node}, spare); chosen != nil {
			return chosen
		}
	}
	return nil
}

// bestBox tries each box of that many nodes that lies over the first needed one, and returns the one with the best spare nodes.
func (g *gridSpace) bestBox(count int, needed []string, spare Spare) []string {
	var best []string
	var bestRanks []int
	for _, box := range g.Boxes {
		if box.Size.volume() != count {
			continue
		}
		for offset := range box.Size.points() {
			corner := g.move(g.placeOf[needed[0]], offset, -1)
			if !g.mayStartAt(box, corner) {
				continue
			}
			nodes := g.nodesOf(box, corner)
			if slices.ContainsFunc(needed, func(node string) bool { return !slices.Contains(nodes, node) }) {
				continue
			}
			others := spare.among(nodes, needed)
			if len(needed)+len(others) != count {
				continue
			}
			ranks := make([]int, len(others))
			for i, node := range others {
				ranks[i], _ = spare(node)
			}
			if best == nil || slices.Compare(ranks, bestRanks) < 0 {
				best = slices.Concat(needed, others)
				bestRanks = ranks
			}
		}
	}
	return best
}

// mayStartAt allows for steps that wrap round the edge, and so reach every multiple of what they have in common with the size.
func (g *gridSpace) mayStartAt(box Box, corner Point) bool {
	for axis, size := range g.Size {
		if (corner[axis]-box.First[axis])%greatestCommonDivisor(size, box.Step[axis]) != 0 {
			return false
		}
	}
	return true
}

func greatestCommonDivisor(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

func (g *gridSpace) nodesOf(box Box, corner Point) (nodes []string) {
	for offset := range box.Size.points() {
		if node, has := g.nodeAt[g.move(corner, offset, 1)]; has {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
