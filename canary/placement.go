package canary

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// placement is one way to submit a job. It leaves the nodes to the batch system if it has none.
type placement struct {
	nodes []string
	gpus  batch.Device
}

// place returns the ways to submit a job, each to be tried if the one before is refused. The first picks the nodes that
// the job is aimed at, or else the idle ones that were tested longest ago. There is no such pick if too few are idle,
// or an earlier pick of this round did not get to run.
func (r *Runner) place(ctx context.Context, order Order, pickFailed bool) ([]placement, error) {
	anywhere := []placement{{}}
	coverage := LoadCoverage(r.store, order.configuredCheck())
	wish := order.Job.GPUWish(r.dialect)
	onlyHung := order.isScheduled() && len(coverage.Hung) >= MostHung
	rotates := order.Rotate && (order.isScheduled() || wish.IsOpen()) // only a picked node is asked for all of its GPUs
	hasSuspects := order.MayPin && len(order.Aim.Suspects) > 0
	wantsPick := (rotates || hasSuspects) && !pickFailed && order.Job.NodeList == ""
	if !onlyHung && !wantsPick && !wish.IsOpen() {
		return anywhere, nil
	}
	machine, seenAt, err := r.machineFor(ctx, order)
	if err != nil {
		isFailureOutOfTurn := order.Aim.IsExtra && fault.From(err).Status == results.Fail
		if onlyHung || isFailureOutOfTurn || wish.IsOpen() { // a job that asked for no GPU might use those of others
			return nil, err
		}
		return anywhere, nil // the submit will say what is wrong with the controller
	}

	nodes := r.nodesOfQueue(machine, order.Job)
	nodes.placer = r.placerFor(ctx, order, *machine)
	var groups map[string]string
	if order.Job.RunsOnceForAll() {
		groups = groupsThatHold(order.Job.Nodes, nodes.all, r.GroupsByNode(ctx, order))
	}
	coverage.LongestAgoFirst(nodes.idle)
	isTaken := r.NodesInJobs()
	taken := slices.DeleteFunc(slices.Clone(nodes.idle), func(node string) bool { return !isTaken[node] })
	nodes.idle = append(slices.DeleteFunc(nodes.idle, func(node string) bool { return isTaken[node] }), taken...)
	var picked []string
	if onlyHung {
		picked, err = pickHung(order, nodes, coverage.Hung, pickFailed)
	} else if wantsPick {
		picked, err = order.Aim.pick(nodes, &coverage, order.Job.Nodes, rotates)
	}
	UpdateCoverage(r.store, order.configuredCheck(), func(coverage *Coverage) {
		coverage.noteListing(nodes, seenAt)
		coverage.Groups = groups
		coverage.notePick(picked)
	})
	switch {
	case err != nil:
		return nil, err
	case len(picked) > 0:
		return []placement{{nodes: picked, gpus: wish.On(nodes.setsOf(picked))}}, nil
	}
	placements := nodes.anywhere(wish)
	if !order.Rotate && wish.Count == 0 && len(nodes.idle) > 0 { // it never gets to pick a whole node
		slices.Reverse(placements)
	}
	return placements, nil
}

// anywhere asks for as few GPUs as the check allows, so that the job holds up nobody while it waits.
// If the site refuses that, it asks for as many as each node has.
func (n queueNodes) anywhere(wish batch.GPUWish) []placement {
	whole := wish.On(n.setsOf(n.all))
	least := whole
	least.Count = max(wish.Count, 1)
	switch {
	case whole.Count == 0: // the batch system does not count them
		return []placement{{}}
	case least.Count == whole.Count:
		return []placement{{gpus: least}}
	}
	return []placement{{gpus: least}, {gpus: whole}}
}

func (n queueNodes) setsOf(nodes []string) (sets []*batch.NodeSet) {
	for _, node := range nodes {
		sets = append(sets, n.sets[node])
	}
	return sets
}

// placerFor adds the topology to the machine only for a job of several nodes, since asking for it takes more calls.
func (r *Runner) placerFor(ctx context.Context, order Order, machine batch.Machine) *batch.Placer {
	if order.Job.Nodes > 1 {
		machine.Topology = r.recentLayout(ctx, order.Timeout).Topology
	}
	parsed, _ := r.dialect.ReadArgs(order.Job.Request) // the config was checked when it was read
	return machine.PlacerFor(parsed.Packing, queuesOf(&machine, order.Job)...)
}

func queuesOf(machine *batch.Machine, request agent.Job) []string {
	return machine.QueuesFor(strings.FieldsFunc(request.Queue, func(c rune) bool { return c == ',' }))
}

// pickHung picks only nodes that have hung already, so that a hung mount does not leave a stuck process on one node after another.
func pickHung(order Order, nodes queueNodes, hung []string, pickFailed bool) ([]string, error) {
	idle := slices.DeleteFunc(nodes.idle, func(node string) bool { return !slices.Contains(hung, node) })
	for count := min(len(idle), order.Job.Nodes); count > 0 && !pickFailed; count-- {
		if picked := firstThatFits(nodes.placer, count, idle); picked != nil {
			return picked, nil
		}
	}
	return nil, notTriedAfterHangs(order, hung)
}

func notTriedAfterHangs(order Order, hung []string) error {
	const format = "not tried: it hung on %s, and none of those can be tried again now; once it is mended, run hpcanary probe %s"
	return fault.Unknown(results.ReasonHung, "", fmt.Sprintf(format, hostlist.Fold(hung), order.configuredCheck()))
}

// NodesOf lists all the nodes of the job's queue, whatever their state.
func (r *Runner) NodesOf(ctx context.Context, job agent.Job, timeout time.Duration) ([]string, error) {
	order := Order{Job: job, Timeout: timeout, Origin: results.Trial, Interval: time.Minute}
	machine, _, err := r.machineFor(ctx, order)
	if err != nil {
		return nil, err
	}
	return r.nodesOfQueue(machine, job).all, nil
}

// queueNodes are the nodes that a job may get.
type queueNodes struct {
	all, idle []string
	// seen has the same nodes as all, each in the state in which the job finds it.
	seen []batch.Node
	sets map[string]*batch.NodeSet
	// absent are out of service. Those in a maintenance reservation do not count, since they return as they were.
	absent     []string
	someAsleep bool
	// placer says which of them may share the job.
	placer *batch.Placer
}

func (r *Runner) nodesOfQueue(machine *batch.Machine, request agent.Job) (nodes queueNodes) {
	queues := queuesOf(machine, request)
	machine = request.GPUWish(r.dialect).Narrow(machine, queues)
	nodes.sets = map[string]*batch.NodeSet{}
	for _, node := range machine.NodesFor(request.Reservation, request.Walltime) {
		if !node.Set.In(queues...) || node.Outside {
			continue
		}
		nodes.all = append(nodes.all, node.Name)
		nodes.sets[node.Name] = node.Set
		node.State = node.Set.StateIn(node.State, queues...)
		nodes.seen = append(nodes.seen, node)
		switch node.State {
		case batch.NodeIdle:
			nodes.idle = append(nodes.idle, node.Name)
		case batch.NodeDrained, batch.NodeDown, batch.NodeSilent:
			nodes.absent = append(nodes.absent, node.Name)
		case batch.NodeSleeping:
			nodes.someAsleep = true
		default:
		}
	}
	return nodes
}

// hasLeft reports whether the node is out of service, or no longer in the queue.
func (n queueNodes) hasLeft(node string) bool {
	return slices.Contains(n.absent, node) || !slices.Contains(n.all, node)
}
