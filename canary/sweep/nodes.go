package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// Choice is "all", a number, or a host list.
type Choice string

// All is every node of the checks' queue, or of the machine if they name none.
const All Choice = "all"

var number = regexp.MustCompile(`^[+-]?\d+$`)

// ParseChoice reads --nodes.
func ParseChoice(text string) (Choice, error) {
	if strings.EqualFold(text, string(All)) {
		return All, nil
	}
	if number.MatchString(text) {
		_, err := yamlfile.Int(1, hostlist.MaxHosts)(text)
		return Choice(text), err
	}
	names, err := hostlist.Expand(text)
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%q names no node; write all, a number, or a host list such as n[01-04]", text)
	}
	return Choice(text), err
}

// Count is 0 unless the choice is by number.
func (c Choice) Count() int {
	count, _ := strconv.Atoi(string(c))
	return count
}

type node struct {
	// Set is nil for a name that the batch system does not list.
	batch.Node
	site NodePlace
	// lane is the queue to reach it through, and block the nodes around it, which likely share its way to storage.
	lane, block string
	chosen      bool
	// barred is why it cannot have a job, if it cannot.
	barred *fault.Error
	inJob  bool

	// found holds its result for each check, or nil.
	found []*results.Result
	facts results.Notes
	// suspicion is the failure of a wider job that may have been its doing.
	suspicion *fault.Error
	// narrow, if set, is the widest job in which to pair it again.
	narrow int
}

func (n *node) isFree() bool { return n.barred == nil && !n.inJob }

func byName(a, b *node) int { return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name)) }

// lane is what has been learned of one queue.
type lane struct {
	// queue is what to submit with.
	queue                               string
	width, widestAccepted, refusedAlone int
}

func (r *run) choose(machine *batch.Machine) error {
	groups := map[string]string{}
	for _, group := range machine.Groups {
		for name := range hostlist.Set(group.Nodes) {
			groups[name] = cmp.Or(groups[name], group.Name)
		}
	}
	for _, group := range r.Settings.Groups {
		for _, name := range group.Nodes {
			groups[name] = group.Name
		}
	}
	if err := r.checkRequest(machine); err != nil {
		return err
	}
	for _, seen := range machine.NodesFor(r.request.Reservation, r.walltime(r.everyCheck(), 2)) {
		if r.request.Queue == "" || seen.Set.In(r.queues()...) {
			node := r.add(seen.Name)
			node.site = NodePlace{Group: groups[seen.Name], Class: classOf(seen.Set)}
			r.update(node, seen, machine)
		}
	}
	slices.SortStableFunc(r.nodes, func(a, b *node) int {
		return cmp.Or(strings.Compare(a.site.Group, b.site.Group), byName(a, b))
	})
	const blockSize = 128
	counts := map[string]int{}
	for _, node := range r.nodes {
		node.block = fmt.Sprint(node.site.Group, "/", counts[node.site.Group]/blockSize)
		counts[node.site.Group]++
	}
	r.pick()
	r.recallEarlier()
	return nil
}

func (r *run) queues() []string {
	return strings.FieldsFunc(r.request.Queue, func(c rune) bool { return c == ',' })
}

func (r *run) checkRequest(machine *batch.Machine) error {
	names := batch.QueueNames(machine.Queues)
	for _, name := range r.queues() {
		if !slices.Contains(names, name) {
			return fault.Fail(results.ReasonRejected, results.PhaseSubmit, fmt.Sprintf("the batch system has no queue %s; %s", name, yamlfile.Suggest(name, names)))
		}
	}
	for _, reservation := range machine.Reservations {
		if reservation.Name == r.request.Reservation && reservation.StartsIn > r.timeout {
			return fault.Unknown(results.ReasonUntested, "", fmt.Sprintf("the reservation %s starts only in %s", reservation.Name, units.FormatDuration(reservation.StartsIn)))
		}
	}
	return nil
}

func (r *run) add(name string) *node {
	added := &node{Node: batch.Node{Name: name}, found: make([]*results.Result, len(r.Checks))}
	r.nodes = append(r.nodes, added)
	r.byName[name] = added
	return added
}

// classOf goes by what the batch system is told of a node, with memory only to the nearest half doubling.
func classOf(set *batch.NodeSet) string {
	return fmt.Sprint(set.CPUs, set.Devices, math.Round(2*math.Log2(float64(max(set.MemoryMiB, 1)))))
}

func (r *run) update(node *node, seen batch.Node, machine *batch.Machine) {
	node.site.Queues = nil
	for _, queue := range machine.OpenQueues(seen.Set, r.queues()...) {
		node.site.Queues = append(node.site.Queues, queue.Name)
		if r.lanes[queue.Name] == nil {
			r.lanes[queue.Name] = &lane{queue: queue.Name, width: min(r.Settings.SweepWidth, cmp.Or(r.bounds.Nodes, math.MaxInt), r.dialect.Widest(r.request))}
		}
		if r.request.Queue != "" || queue.Default { // as the config has it, which is what a policy allows
			r.lanes[queue.Name].queue = r.request.Queue
		}
	}
	node.Node, node.barred, node.lane = seen, r.obstacle(seen, len(node.site.Queues) > 0), cmp.Or(node.site.Queues...)
}

func (r *run) obstacle(node batch.Node, queueIsOpen bool) *fault.Error {
	untested := func(reason results.Reason, why string) *fault.Error { return fault.Unknown(reason, "", why) }
	switch {
	case node.State == batch.NodeMaintenance && r.request.Reservation == "":
		return untested(results.ReasonMaintenance, "under maintenance; to test it there, add --reservation "+cmp.Or(node.KeptBy, "NAME"))
	case !node.State.Available() && node.State != batch.NodeMaintenance:
		return untested(results.ReasonUntested, "already "+string(node.State))
	case node.Outside:
		return untested(results.ReasonUntested, "outside the reservation "+r.request.Reservation)
	case !queueIsOpen:
		return untested(results.ReasonClosed, "its queue is closed")
	case r.request.Reservation != "" && node.State == batch.NodeMaintenance:
		return nil // the reservation is hidden or misspelt, and a submit will tell which
	case node.State == batch.NodeReserved:
		return untested(results.ReasonBusy, "kept for other work")
	case node.State == batch.NodeBusy && node.Set.AllocatedCPUs >= node.Set.CPUs:
		return untested(results.ReasonBusy, "busy with other work")
	}
	return nil
}

func (r *run) pick() {
	var names []string
	switch count := r.Choice.Count(); {
	case r.Choice == All:
		names = namesOf(r.nodes)
	case count > 0:
		names = namesOf(acrossGroups(r.nodes))
		r.Prefer(names)
		slices.SortStableFunc(names, func(a, b string) int { return r.byName[a].readiness() - r.byName[b].readiness() })
		names = names[:min(count, len(names))]
	default:
		names, _ = hostlist.Expand(string(r.Choice)) // the flag has been checked
	}
	for _, name := range names {
		r.include(name)
	}
}

func (r *run) include(name string) *node {
	if r.byName[name] == nil {
		r.add(name).barred = fault.Unknown(results.ReasonUntested, "", "the batch system lists no such node in "+cmp.Or(r.request.Queue, "any queue"))
	}
	r.byName[name].chosen = true
	return r.byName[name]
}

// readiness is lower for a node that a job would get sooner.
func (n *node) readiness() int {
	switch {
	case n.barred != nil:
		return 3
	case n.State == batch.NodeSleeping:
		return 2
	case n.Set.AllocatedCPUs > 0:
		return 1
	}
	return 0
}

// acrossGroups lists the first node of every block, then the second, and so on.
func acrossGroups(nodes []*node) []*node {
	ranks := map[*node]int{}
	counts := map[string]int{}
	for _, node := range nodes {
		ranks[node] = counts[node.block]
		counts[node.block]++
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *node) int { return ranks[a] - ranks[b] })
}

func namesOf(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}

// recallEarlier keeps a node's results only if all were up and it still is: one that was mended has probably been rebooted.
func (r *run) recallEarlier() {
	for i, check := range r.Checks {
		for _, result := range r.Earlier[check.Name] {
			switch {
			case results.ScopeOf(result) == results.ScopeNode:
				if node := r.include(result.Target); result.Status.Up() {
					node.found[i] = &result
				}
			case r.boards[i] != nil:
				r.boards[i].Recall(result)
			case result.Status.Up():
				r.targets[i] = append(r.targets[i], result)
			}
		}
	}
	for _, node := range r.nodes {
		if isDown := !node.State.Available() && node.State != batch.NodeMaintenance; isDown || slices.Contains(node.found, nil) {
			clear(node.found)
			continue
		}
		for i, board := range r.boards {
			board.Recall(*node.found[i])
		}
	}
}

// lookAgain gives a second chance to the nodes that were busy at the start.
func (r *run) lookAgain(ctx context.Context) {
	wasBusy := func(node *node) bool {
		return node != nil && node.chosen && node.barred != nil && node.barred.Reason == results.ReasonBusy && node.suspicion == nil && slices.Contains(node.found, nil)
	}
	if !slices.ContainsFunc(r.nodes, wasBusy) {
		return
	}
	if machine, _, err := r.Cluster.Layout(ctx, r.timeout); err == nil {
		for _, seen := range machine.NodesFor(r.request.Reservation, r.walltime(r.everyCheck(), 2)) {
			if wasBusy(r.byName[seen.Name]) {
				r.update(r.byName[seen.Name], seen, machine)
			}
		}
	}
}

// excuse says why a node has no result. It never blames the node.
func (r *run) excuse(node *node) *fault.Error {
	excuse := *cmp.Or(node.barred, r.halted, fault.Unknown(results.ReasonUntested, "", "no job reached it"))
	excuse.Status = results.Unknown
	return &excuse
}
