package batch

import (
	"path"
	"slices"
	"time"

	"hpcanary/internal/lib/hostlist"
)

// Node is one node as a certain job finds it.
type Node struct {
	Name string
	Set  *NodeSet
	// State takes the place of the set's.
	State NodeState
	// KeptBy names the reservation, not the job's own, that keeps the node from it.
	KeptBy string
	// Outside means that the job's reservation does not hold the node.
	Outside bool
}

// NodesFor lists the nodes as a job of that reservation and length finds them.
// Reservations are believed over a node's own state, which lags them by seconds.
func (m *Machine) NodesFor(reservation string, walltime time.Duration) (nodes []Node) {
	var own map[string]bool
	keepers := map[string]Reservation{}
	for _, other := range m.Reservations {
		switch {
		case len(keepers) >= hostlist.MaxHosts:
		case other.Name == reservation:
			own = hostlist.Set(other.Nodes)
		case other.StartsIn < walltime && other.EndsIn > 0:
			for name := range hostlist.Set(other.Nodes) {
				if !keepers[name].Maintenance {
					keepers[name] = other
				}
			}
		}
	}
	for i, set := range m.NodeSets {
		if len(nodes) >= hostlist.MaxHosts { // no machine is that large, but rubbish can be
			break
		}
		names, _ := hostlist.Expand(set.Names) // the agent folded them
		for _, name := range names {
			node := Node{Name: name, Set: &m.NodeSets[i], State: set.State, Outside: len(own) > 0 && !own[name]}
			switch keeper, kept := keepers[name]; {
			case !set.State.Available() && set.State != NodeMaintenance:
			case own[name] && set.AllocatedCPUs > 0:
				node.State = NodeBusy
			case own[name]:
				node.State = NodeIdle
			case keeper.Maintenance:
				node.State = NodeMaintenance
				node.KeptBy = keeper.Name
			case kept:
				node.State = NodeReserved
				node.KeptBy = keeper.Name
			}
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// In reports whether the nodes belong to one of the queues.
func (s *NodeSet) In(queues ...string) bool {
	return slices.ContainsFunc(s.Queues, func(queue string) bool { return slices.Contains(queues, queue) })
}

// OpenQueues returns the open queues that hold the nodes, among those wanted if any are. The default one comes first.
func (m *Machine) OpenQueues(set *NodeSet, wanted ...string) (open []Queue) {
	for _, queue := range m.Queues {
		switch {
		case !queue.Open || !set.In(queue.Name) || slices.Contains(set.Shut, queue.Name) || (len(wanted) > 0 && !slices.Contains(wanted, queue.Name)):
		case queue.Default:
			open = slices.Insert(open, 0, queue)
		default:
			open = append(open, queue)
		}
	}
	return open
}

// StateIn is the state of nodes as a job of those queues finds it.
func (s *NodeSet) StateIn(state NodeState, queues ...string) NodeState {
	if state.Available() && len(s.Shut) > 0 && !slices.ContainsFunc(queues, func(queue string) bool { return s.In(queue) && !slices.Contains(s.Shut, queue) }) {
		return NodeDrained
	}
	return state
}

// QueuesFor resolves the patterns among a job's queues. A job that names none goes to a default one.
func (m *Machine) QueuesFor(patterns []string) (names []string) {
	for _, queue := range m.Queues {
		if (len(patterns) == 0 && queue.Default) || slices.ContainsFunc(patterns, func(pattern string) bool {
			fits, _ := path.Match(pattern, queue.Name) // a bad pattern matches nothing
			return fits
		}) {
			names = append(names, queue.Name)
		}
	}
	return names
}
