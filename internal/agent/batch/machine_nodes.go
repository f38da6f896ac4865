package batch

import (
	"path"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
)

// Node is one node, as a certain job finds it.
type Node struct {
	Name string
	Set  *NodeSet
	// State is the set's state, corrected by the reservations.
	State NodeState
	// KeptBy names another reservation that keeps the node from the job.
	KeptBy string
	// Outside means that the job has a reservation, and the node is not in it.
	Outside bool
}

// NodesFor lists the nodes as a job of that reservation and walltime finds them.
// Reservations are believed over a node's own state, which lags them by seconds.
func (m *Machine) NodesFor(reservation string, walltime time.Duration) []Node {
	own, holds := m.reservedNodes(reservation, walltime)
	var nodes []Node
	for i := range m.NodeSets {
		if len(nodes) >= hostlist.MaxHosts { // no machine is that large, but a garbled reply can be
			break
		}
		set := &m.NodeSets[i]
		names, _ := hostlist.Expand(set.Names) // the agent folded them
		isOutOfService := !set.State.Available() && set.State != NodeMaintenance
		for _, name := range names {
			node := Node{Name: name, Set: set, State: set.State, Outside: len(own) > 0 && !own[name]}
			other, isKept := holds[name]
			switch {
			case isOutOfService: // no reservation changes that
			case own[name] && set.AllocatedCPUs > 0:
				node.State = NodeBusy
			case own[name]:
				node.State = NodeIdle
			case isKept && other.cpus < set.CPUs && (set.State == NodeIdle || set.State == NodeBusy):
				node.State = NodeBusy
			case other.Maintenance:
				node.State = NodeMaintenance
				node.KeptBy = other.label()
			case isKept:
				node.State = NodeReserved
				node.KeptBy = other.label()
			}
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// hold is what reservations keep of one node.
type hold struct {
	Reservation
	// cpus counts those of all the reservations. It is more than any node has if one of them takes the whole node.
	cpus int
}

// reservedNodes returns the nodes of the job's own reservation, and those that others hold during the walltime.
// Where several hold a node, a maintenance counts before the others.
func (m *Machine) reservedNodes(ownName string, walltime time.Duration) (own map[string]bool, holds map[string]hold) {
	const wholeNode = 1 << 30
	holds = map[string]hold{}
	ownReservation, _ := FindReservation(m.Reservations, ownName)
	for _, reservation := range m.Reservations {
		overlapsJob := reservation.StartsIn < walltime && reservation.EndsIn > 0
		if !overlapsJob || reservation.Name == ownReservation.Name {
			continue
		}
		shares := reservation.Shares
		if len(shares) == 0 {
			shares = []Share{{Nodes: reservation.Nodes, CPUs: wholeNode}}
		}
		for _, share := range shares {
			if len(holds) >= hostlist.MaxHosts {
				break
			}
			for name := range hostlist.Set(share.Nodes) {
				held := holds[name]
				held.cpus += share.CPUs
				if !held.Maintenance {
					held.Reservation = reservation
				}
				holds[name] = held
			}
		}
	}
	return hostlist.Set(ownReservation.Nodes), holds
}

// In reports whether the nodes belong to one of the queues.
func (s *NodeSet) In(queues ...string) bool {
	return slices.ContainsFunc(s.Queues, func(queue string) bool { return slices.Contains(queues, queue) })
}

// serves reports whether the nodes belong to the queue, and it is not shut on them.
func (s *NodeSet) serves(queue string) bool {
	return slices.Contains(s.Queues, queue) && !slices.Contains(s.Shut, queue)
}

// OpenQueues returns the open queues that the nodes serve, with the default one first.
// If any queues are wanted, it returns only those.
func (m *Machine) OpenQueues(set *NodeSet, wanted ...string) []Queue {
	var open []Queue
	for _, queue := range m.Queues {
		isWanted := len(wanted) == 0 || slices.Contains(wanted, queue.Name)
		if !isWanted || !queue.Open || !set.serves(queue.Name) {
			continue
		}
		if queue.Default {
			open = slices.Insert(open, 0, queue)
		} else {
			open = append(open, queue)
		}
	}
	return open
}

// StateIn corrects a state for a job of those queues. To that job, nodes on which all of them are shut are drained.
func (s *NodeSet) StateIn(state NodeState, queues ...string) NodeState {
	if state.Available() && len(s.Shut) > 0 && !slices.ContainsFunc(queues, s.serves) {
		return NodeDrained
	}
	return state
}

// QueuesFor resolves the patterns among a job's queues. A job that names none goes to a default one.
func (m *Machine) QueuesFor(patterns []string) []string {
	var names []string
	for _, queue := range m.Queues {
		byDefault := len(patterns) == 0 && queue.Default
		if byDefault || matchesAny(patterns, queue.Name) {
			names = append(names, queue.Name)
		}
	}
	return names
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matches
	})
}

// IsWorking reports whether any job is running on a node that is in service.
func (m *Machine) IsWorking() bool {
	return slices.ContainsFunc(m.NodeSets, func(set NodeSet) bool { return set.AllocatedCPUs > 0 && set.State.Available() })
}
