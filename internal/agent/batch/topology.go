package batch

import (
	"maps"
	"slices"

	"hpcanary/internal/lib/hostlist"
)

// Topology says where the nodes lie on the network, and which of them may share a job.
// It is the batch system's own account. A site's submit plugin may add rules that it does not show.
type Topology struct {
	Groups []Group `json:"groups,omitempty"`
	// Domains limit the jobs of the queues that they name: such a job must fit one of them.
	// In a queue that no domain names, any nodes may share a job.
	Domains []Domain `json:"domains,omitempty"`
	// QueuesApart means that a job which names several queues has all its nodes in one of them.
	QueuesApart bool `json:"queues_apart,omitempty"`
}

// Group is nodes that lie together on the network.
type Group struct {
	Name string `json:"name"`
	// Nodes is a host list.
	Nodes string `json:"nodes"`
	// Queues are those whose jobs are placed by it. Another queue may group the same nodes in another way.
	Queues []string `json:"queues,omitempty"`
}

// Domain is nodes that can hold a job, such as those under one top switch, a block, a ring or a placement set.
type Domain struct {
	Queues []string `json:"queues,omitempty"`
	// Nodes is a host list. It is empty if there is a Grid.
	Nodes string `json:"nodes,omitempty"`
	// Least and Most bound the nodes of a job that lies in it. Zero is no bound.
	Least int `json:"least,omitempty"`
	Most  int `json:"most,omitempty"`
	// Parts, if any, are host lists that divide its nodes.
	Parts []string `json:"parts,omitempty"`
	// PartSize, if set, lets a job reach into only one part for every so many nodes that it has, rounded up.
	// Otherwise the parts are switches, which only Packing.Switches limits.
	PartSize int   `json:"part_size,omitempty"`
	Grid     *Grid `json:"grid,omitempty"`
	// Unsure means that the batch system may refuse jobs that fit it.
	Unsure bool `json:"unsure,omitempty"`
}

// Point is a place or a size in a Grid.
type Point [3]int

func (p Point) volume() int { return p[0] * p[1] * p[2] }

// Grid is a ring or a torus. A job takes all the nodes of one box, which may wrap round the edges.
type Grid struct {
	Size    Point    `json:"size,omitzero"`
	Regions []Region `json:"regions,omitempty"`
	Boxes   []Box    `json:"boxes,omitempty"`
}

// Region lays nodes into a part of a Grid.
type Region struct {
	Corner Point `json:"corner,omitzero"`
	Size   Point `json:"size,omitzero"`
	// Nodes is a host list, in the order in which the first axis changes fastest.
	Nodes string `json:"nodes,omitempty"`
}

// Box is a shape that a job may have. Its corner lies at First, or at any multiple of Step from there.
type Box struct {
	Size  Point `json:"size,omitzero"`
	First Point `json:"first,omitzero"`
	Step  Point `json:"step,omitzero"`
}

// Packing is what a job's own arguments ask of the topology. Zero asks nothing.
type Packing struct {
	// Segment cuts a wider job into pieces of so many nodes, each of which must fit a domain.
	Segment int `json:"segment,omitempty"`
	// Switches is the most switches that the job wants to lie under. It takes more after a wait.
	Switches int `json:"switches,omitempty"`
}

// GroupsByNode names each node's group. It prefers the groups that place the jobs of one of the queues.
func (t Topology) GroupsByNode(queues ...string) map[string]string {
	own := map[string]string{}
	all := map[string]string{}
	for _, group := range slices.Backward(t.Groups) {
		isOwn := slices.ContainsFunc(group.Queues, func(queue string) bool { return slices.Contains(queues, queue) })
		for node := range hostlist.Set(group.Nodes) {
			all[node] = group.Name
			if isOwn {
				own[node] = group.Name
			}
		}
	}
	maps.Copy(all, own)
	return all
}

// OnlySure returns a copy of the machine in which no job fits an unsure domain.
func (m *Machine) OnlySure() *Machine {
	sure := *m
	sure.Domains = slices.Clone(m.Domains)
	for i, domain := range sure.Domains {
		if domain.Unsure {
			sure.Domains[i] = Domain{Queues: domain.Queues}
		}
	}
	return &sure
}
