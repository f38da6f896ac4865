package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// node is a compute node, with what the sweep knows of it.
type node struct {
	// Node.Set is nil for a name that the batch system does not list.
	batch.Node
	place NodePlace
	// index is its place in the sweep's order.
	index int
	// queue is the one to reach it through.
	queue string
	// block names the nodes around it, which probably share its way to storage.
	block  string
	chosen bool
	// excluded is why it cannot have a job, if it cannot.
	excluded *fault.Error
	inJob    bool
	// hasReported means that it has done its whole part of some job.
	hasReported bool
	// refusal describes the last job with it that the batch system would not run.
	refusal string

	// found holds its result for each check, or nil where it has none yet.
	found []*results.Result
	// facts describe it: its kernel, its memory and the like.
	facts results.Notes
	// suspicion is the failure of a wider job that may have been its doing.
	suspicion *fault.Error
	// widestPairJob, if set, is the widest job in which to measure its pairs again.
	widestPairJob int
}

func (n *node) isFree() bool { return n.excluded == nil && !n.inJob }

func (n *node) isExcluded() bool { return n.excluded != nil }

func (n *node) isInGroupOf(other *node) bool { return n.place.Group == other.place.Group }

func (n *node) isInBlockOf(other *node) bool { return n.block == other.block }

func (n *node) lacksResult() bool { return slices.Contains(n.found, nil) }

func (n *node) hasFailed() bool {
	return slices.ContainsFunc(n.found, func(result *results.Result) bool { return result != nil && result.Status == results.Fail })
}

func (n *node) isUpInEveryCheck() bool {
	return !slices.ContainsFunc(n.found, func(result *results.Result) bool { return result == nil || !result.Status.Up() })
}

// readiness is lower for a node that a job would get sooner.
func (n *node) readiness() int {
	switch {
	case n.excluded != nil:
		return 3
	case n.State == batch.NodeSleeping:
		return 2
	case n.Set.AllocatedCPUs > 0:
		return 1
	}
	return 0
}

// isDown is true of a node that is out of service, other than for a maintenance reservation.
func isDown(state batch.NodeState) bool { return !state.Available() && state != batch.NodeMaintenance }

// compareNames puts n9 before n10.
func compareNames(a, b *node) int {
	return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name))
}

func namesOf(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// filter returns a copy of the list, with only the items that are wanted.
func filter[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

// acrossBlocks lists the first node of every block, then the second, and so on.
func acrossBlocks(nodes []*node) []*node {
	ranks := map[*node]int{}
	counts := map[string]int{}
	for _, node := range nodes {
		ranks[node] = counts[node.block]
		counts[node.block]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *node) int { return ranks[a] - ranks[b] })
}

// namedQueues lists the queues that the checks name.
func (r *run) namedQueues() []string {
	return strings.FieldsFunc(r.request.Queue, func(c rune) bool { return c == ',' })
}

// checkRequest finds, without a job, that a queue does not exist or that the reservation has not begun.
func (r *run) checkRequest(machine *batch.Machine) error {
	existing := batch.QueueNames(machine.Queues)
	for _, name := range r.namedQueues() {
		if !slices.Contains(existing, name) {
			message := fmt.Sprintf("the batch system has no queue %s; %s", name, yamlfile.Suggest(name, existing))
			return fault.Fail(results.ReasonRejected, results.PhaseSubmit, message)
		}
	}
	reservation, _ := batch.FindReservation(machine.Reservations, r.request.Reservation)
	if reservation.StartsIn > r.timeout {
		return untested("the reservation " + reservation.Name + " starts only in " + units.FormatDuration(reservation.StartsIn))
	}
	return nil
}

// listNodes takes in the nodes of the checks' queues, sorts them by group, and cuts each group into blocks.
// Nodes in no group come last, since the batch system may refuse them all, and the first jobs show whether any can work.
func (r *run) listNodes(machine *batch.Machine) {
	const blockSize = 128
	groupsIn := map[string]map[string]string{}
	for _, seen := range r.nodesIn(machine) {
		if r.request.Queue != "" && !seen.Set.In(r.namedQueues()...) {
			continue
		}
		node := r.addNode(seen.Name)
		r.updateNode(node, seen, machine)
		if groupsIn[node.queue] == nil {
			groupsIn[node.queue] = r.groupsByNode(machine, node.queue)
		}
		node.place.Group = groupsIn[node.queue][seen.Name]
		node.place.Class = seen.Set.Class()
	}
	slices.SortStableFunc(r.nodes, func(a, b *node) int {
		return cmp.Or(compareGroups(a.place.Group, b.place.Group), compareNames(a, b))
	})
	counts := map[string]int{}
	for i, node := range r.nodes {
		node.index = i
		group := node.place.Group
		node.block = fmt.Sprint(group, "/", counts[group]/blockSize)
		counts[group]++
	}
}

// compareGroups sorts by name, with no name last.
func compareGroups(a, b string) int {
	if a == "" || b == "" {
		return len(b) - len(a)
	}
	return strings.Compare(a, b)
}

// nodesIn lists the machine's nodes as a small job of all the checks finds them.
func (r *run) nodesIn(machine *batch.Machine) []batch.Node {
	return r.gpus.Narrow(machine, r.namedQueues()).NodesFor(r.request.Reservation, r.walltime(r.everyCheck(), 2))
}

// groupsByNode prefers the config's groups to the batch system's.
func (r *run) groupsByNode(machine *batch.Machine, queue string) map[string]string {
	groups := machine.GroupsByNode(queue)
	for _, group := range r.Settings.Groups {
		for _, name := range group.Nodes {
			groups[name] = group.Name
		}
	}
	return groups
}

// gpusFor is what a job asks for on each of the nodes.
func (r *run) gpusFor(nodes ...*node) batch.Device {
	var sets []*batch.NodeSet
	for _, node := range nodes {
		sets = append(sets, node.Set)
	}
	gpus := r.gpus.On(sets)
	isInUse := slices.ContainsFunc(sets, func(set *batch.NodeSet) bool { return set.AllocatedCPUs > 0 })
	if r.IsRotation && isInUse && r.gpus.Count == 0 {
		gpus.Count = min(gpus.Count, 1)
	}
	return gpus
}

func (r *run) addNode(name string) *node {
	added := &node{Node: batch.Node{Name: name}, found: make([]*results.Result, len(r.Checks))}
	r.nodes = append(r.nodes, added)
	r.byName[name] = added
	return added
}

func (r *run) placeOf(name string) NodePlace {
	if node := r.byName[name]; node != nil {
		return node.place
	}
	return NodePlace{}
}

// updateNode takes in the batch system's latest view of a node.
func (r *run) updateNode(node *node, seen batch.Node, machine *batch.Machine) {
	var open []string
	for _, queue := range machine.AsSeenFrom(r.request.Reservation).OpenQueues(seen.Set, r.namedQueues()...) {
		open = append(open, queue.Name)
		r.noteQueue(queue)
	}
	node.Node = seen
	node.place.Queues = open
	node.queue = cmp.Or(open...)
	node.excluded = r.obstacle(seen, len(open) > 0)
}

func (r *run) noteQueue(queue batch.Queue) {
	if r.queues[queue.Name] == nil {
		width := min(r.Settings.SweepWidth, cmp.Or(r.bounds.Nodes, math.MaxInt), r.dialect.Widest(r.request))
		r.queues[queue.Name] = &batchQueue{submitAs: queue.Name, allowedWidth: width, width: width, joinedTo: map[*node]*node{}}
	}
	// Where it can, a job names its queue as the config does, since that is what a policy allows.
	if r.request.Queue != "" || queue.Default {
		r.queues[queue.Name].submitAs = r.request.Queue
	}
}

// obstacle says why a node cannot have a job now, or returns nil if it can.
func (r *run) obstacle(node batch.Node, queueIsOpen bool) *fault.Error {
	switch {
	case node.State == batch.NodeMaintenance && r.request.Reservation == "":
		advice := "to test it there, add --reservation " + cmp.Or(node.KeptBy, "NAME")
		return fault.Unknown(results.ReasonMaintenance, "", "under maintenance; "+advice)
	case isDown(node.State):
		return untested("already " + string(node.State))
	case node.Outside:
		return untested("outside the reservation " + r.request.Reservation)
	case !queueIsOpen:
		return fault.Unknown(results.ReasonClosed, "", "its queue is closed")
	case node.State == batch.NodeMaintenance:
		return nil // our reservation is hidden or misspelt, and a submit will tell which
	case node.State == batch.NodeReserved:
		return fault.Unknown(results.ReasonBusy, "", "kept for other work")
	case node.State == batch.NodeBusy && node.Set.AllocatedCPUs >= node.Set.CPUs:
		return fault.Unknown(results.ReasonBusy, "", "busy with other work")
	}
	return nil
}

// lookAgainAtBusyNodes gives a second chance to the nodes that were busy at the start.
func (r *run) lookAgainAtBusyNodes(ctx context.Context) {
	if !slices.ContainsFunc(r.nodes, (*node).wasOnlyBusy) {
		return
	}
	machine, _, err := r.Cluster.Layout(ctx, r.timeout)
	if err != nil {
		return // they stay untested
	}
	for _, seen := range r.nodesIn(machine) {
		node := r.byName[seen.Name]
		if node != nil && node.wasOnlyBusy() {
			r.updateNode(node, seen, machine)
		}
	}
}

// wasOnlyBusy is true of a chosen node that lacks a result for no other reason than other work on it.
func (n *node) wasOnlyBusy() bool {
	wasBusy := n.excluded != nil && n.excluded.Reason == results.ReasonBusy
	return n.chosen && wasBusy && n.suspicion == nil && n.lacksResult()
}
