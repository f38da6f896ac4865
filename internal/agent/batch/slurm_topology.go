package batch

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// addPlacementRules gives each queue what its partition says of the nodes of a job.
func addPlacementRules(queues []Queue, partitions []record) {
	for _, partition := range partitions {
		at := slices.IndexFunc(queues, func(queue Queue) bool { return queue.Name == partition.name })
		if at >= 0 {
			queues[at].Topology = partition.get("Topology")
			queues[at].LeastNodes = leadingNumber(partition.get("MinNodes"))
			queues[at].MostNodes = leadingNumber(partition.get("MaxNodes"))
		}
	}
}

// Topology asks for each topology that a partition uses. The one without a name is the cluster's default.
func (s slurm) Topology(ctx context.Context, machine Machine) (Topology, error) {
	queuesOf := map[string][]string{}
	for _, queue := range machine.Queues {
		queuesOf[queue.Topology] = append(queuesOf[queue.Topology], queue.Name)
	}
	all := Topology{QueuesApart: true}
	for _, name := range slices.Sorted(maps.Keys(queuesOf)) {
		one, err := s.readTopology(ctx, name)
		if err != nil {
			return all, err
		}
		one.addLeftovers(machine, queuesOf[name])
		all.merge(one, name, queuesOf[name])
	}
	return all, nil
}

// readTopology returns an empty topology for a flat one, of which Slurm prints no unit.
func (s slurm) readTopology(ctx context.Context, name string) (Topology, error) {
	args := []string{"show", "topology"}
	if name != "" {
		args = append(args, name)
	}
	listing, err := s.query(ctx, scontrolCalls, "scontrol", args...)
	if err != nil {
		return Topology{}, err
	}
	units := parseTopologyUnits(listing)
	if len(units) == 0 {
		return Topology{}, nil
	}
	var topology Topology
	for _, unit := range units {
		if unit.isLeaf {
			topology.Groups = append(topology.Groups, Group{Name: unit.name, Nodes: unit.nodes})
		}
	}
	switch units[0].kind {
	case "SwitchName":
		topology.Domains = treeDomains(units)
	case "BlockName":
		topology.Domains = blockDomains(units)
	case "RingName":
		topology.Domains = ringDomains(units)
	case "TorusName":
		topology.Domains = s.torusDomains(ctx, name, units)
	}
	return topology, nil
}

// topologyUnit is a switch, a block, a run of blocks, a ring or a torus.
type topologyUnit struct {
	// kind is the first word of its line.
	kind, name, nodes string
	isLeaf            bool
	// blockSize is what Slurm plans with, which may be less than a block's nodes. Slurm 24.05 does not print it.
	blockSize int
}

var topologyRow = regexp.MustCompile(
	`(?m)^(SwitchName|BlockName|AggregatedBlock|RingName|TorusName)=(\S+)(?: Level=(\d+))?.*? Nodes=(\S+)(?: BlockSize=(\d+))?`)

func parseTopologyUnits(listing string) (units []topologyUnit) {
	for _, match := range topologyRow.FindAllStringSubmatch(listing, -1) {
		units = append(units, topologyUnit{
			kind:      match[1],
			name:      match[2],
			isLeaf:    leadingNumber(match[3]) == 0 && match[1] != "AggregatedBlock",
			nodes:     match[4],
			blockSize: leadingNumber(match[5]),
		})
	}
	return units
}

// within lists the host lists of those units whose nodes are all the outer one's.
func within(outer string, units []topologyUnit) (lists []string) {
	has := hostlist.Set(outer)
	for _, unit := range units {
		nodes, _ := hostlist.Expand(unit.nodes) // a garbled list has no nodes
		if len(nodes) > 0 && !slices.ContainsFunc(nodes, func(node string) bool { return !has[node] }) {
			lists = append(lists, unit.nodes)
		}
	}
	return lists
}

func unitsWhere(units []topologyUnit, isWanted func(topologyUnit) bool) []topologyUnit {
	return slices.DeleteFunc(slices.Clone(units), func(unit topologyUnit) bool { return !isWanted(unit) })
}

// treeDomains gives one for each switch that lies within no other, since a job must lie under one switch.
func treeDomains(switches []topologyUnit) (domains []Domain) {
	leaves := unitsWhere(switches, func(unit topologyUnit) bool { return unit.isLeaf })
	sizes := map[string]int{}
	for _, unit := range switches {
		sizes[unit.nodes] = len(hostlist.Set(unit.nodes))
	}
	slices.SortStableFunc(switches, func(a, b topologyUnit) int { return sizes[b.nodes] - sizes[a.nodes] })
	isCovered := map[string]bool{}
	for _, top := range switches {
		if isCovered[top.nodes] {
			continue
		}
		for _, nodes := range within(top.nodes, switches) {
			isCovered[nodes] = true
		}
		domains = append(domains, Domain{Nodes: top.nodes, Parts: within(top.nodes, leaves)})
	}
	return domains
}

// blockDomains follows Slurm's rule: a job lies in one block of the smallest size that can hold it, or anywhere if none can.
// Within that, it reaches into as few blocks of the next smaller size as it could.
func blockDomains(blocks []topologyUnit) (domains []Domain) {
	// Where Slurm prints no sizes, it is not known which blocks make up a larger one. The first block's size is Slurm's default.
	isUnsure := blocks[0].blockSize == 0
	bySize := map[int][]topologyUnit{}
	var everyNode []string
	for _, block := range blocks {
		size := cmp.Or(block.blockSize, len(hostlist.Set(blocks[0].nodes)))
		bySize[size] = append(bySize[size], block)
		everyNode = slices.AppendSeq(everyNode, maps.Keys(hostlist.Set(block.nodes)))
	}
	var smaller []topologyUnit
	var smallerSize int
	for _, size := range slices.Sorted(maps.Keys(bySize)) {
		level := bySize[size]
		// Slurm lists no larger block where the last few blocks fit a smaller one.
		isListed := map[string]bool{}
		for _, block := range level {
			parts := within(block.nodes, smaller)
			domains = append(domains, Domain{Nodes: block.nodes, Least: smallerSize + 1, Most: size, Parts: parts, PartSize: smallerSize})
			maps.Copy(isListed, hostlist.SetOf(parts))
		}
		smaller = slices.Concat(level, unitsWhere(smaller, func(block topologyUnit) bool { return !isListed[block.nodes] }))
		smallerSize = size
	}
	all := hostlist.Fold(slices.Compact(slices.Sorted(slices.Values(everyNode))))
	widest := Domain{Nodes: all, Least: smallerSize + 1, Parts: within(all, smaller), PartSize: smallerSize, Unsure: isUnsure}
	domains = append(domains, widest)
	if isUnsure { // within larger blocks, a job may be spread more thinly
		domains = append(domains, Domain{Nodes: all, Least: widest.Least, Unsure: true})
	}
	return domains
}

// ringDomains lets a job take any run of neighbours in a ring.
func ringDomains(rings []topologyUnit) (domains []Domain) {
	for _, ring := range rings {
		size := Point{len(hostlist.Set(ring.nodes)), 1, 1}
		grid := &Grid{Size: size, Regions: []Region{{Size: size, Nodes: ring.nodes}}}
		for length := range size[0] {
			grid.Boxes = append(grid.Boxes, Box{Size: Point{length + 1, 1, 1}, Step: Point{1, 1, 1}})
		}
		domains = append(domains, Domain{Grid: grid})
	}
	return domains
}

// addLeftovers gives the nodes that are in no unit a domain of their own. Whether they get jobs depends on the plugin,
// and on the partition's settings.
func (t *Topology) addLeftovers(machine Machine, queues []string) {
	if len(t.Domains) == 0 {
		return
	}
	isInGroup := map[string]bool{}
	for _, group := range t.Groups {
		maps.Copy(isInGroup, hostlist.Set(group.Nodes))
	}
	for _, queue := range queues {
		var left []string
		hasUnits := false
		for _, node := range machine.NodesFor("", 0) {
			if node.Set.In(queue) && !isInGroup[node.Name] {
				left = append(left, node.Name)
			}
			hasUnits = hasUnits || (node.Set.In(queue) && isInGroup[node.Name])
		}
		if len(left) > 0 {
			t.Domains = append(t.Domains, Domain{Queues: []string{queue}, Nodes: hostlist.Fold(left), Unsure: hasUnits})
		}
	}
}

// merge adds one of the cluster's topologies. A group whose name another topology has used for other nodes gets a prefix.
func (t *Topology) merge(one Topology, name string, queues []string) {
	earlier := t.Groups
	for _, group := range one.Groups {
		clashes := func(other Group) bool { return other.Name == group.Name && other.Nodes != group.Nodes }
		if slices.ContainsFunc(earlier, clashes) {
			group.Name = name + "." + group.Name
		}
		group.Queues = queues
		t.Groups = append(t.Groups, group)
	}
	for _, domain := range one.Domains {
		if domain.Queues == nil {
			domain.Queues = queues
		}
		t.Domains = append(t.Domains, domain)
	}
}
