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

// place picks the nodes of a job: those that it is aimed at, or else the idle ones that were tested longest ago.
// If too few are idle, or an earlier pick of this round did not get to run, it picks none and leaves the choice to the batch system.
func (r *Runner) place(ctx context.Context, order Order, pickFailed bool) ([]string, error) {
	coverage := LoadCoverage(r.store, order.configuredCheck())
	onlyHung := order.isScheduled() && len(coverage.Hung) >= MostHung
	rotates := order.isScheduled() && order.Rotate
	hasSuspects := order.MayPin && len(order.Aim.Suspects) > 0
	wantsPick := (rotates || hasSuspects) && !pickFailed
	if !onlyHung && !wantsPick {
		return nil, nil
	}
	machine, seenAt, err := r.machineFor(ctx, order)
	if err != nil {
		isFailureOutOfTurn := order.Aim.IsExtra && fault.From(err).Status == results.Fail
		if onlyHung || isFailureOutOfTurn {
			return nil, err
		}
		return nil, nil // the submit will say what is wrong with the controller
	}

	nodes := nodesOfQueue(machine, order.Job)
	coverage.LongestAgoFirst(nodes.idle)
	var picked []string
	if onlyHung {
		picked, err = pickHung(order, nodes.idle, coverage.Hung, pickFailed)
	} else {
		picked, err = order.Aim.pick(nodes, &coverage, order.Job.Nodes, rotates)
	}
	UpdateCoverage(r.store, order.configuredCheck(), func(coverage *Coverage) {
		coverage.Nodes = hostlist.Fold(nodes.all)
		coverage.Absent = hostlist.Fold(nodes.absent)
		coverage.Listed = seenAt.Unix()
		for _, node := range picked {
			visit := coverage.Visits[node]
			visit.Tried = time.Now().Unix()
			coverage.Visits[node] = visit
		}
	})
	return picked, err
}

// pickHung picks only nodes that have hung already, so that a hung mount does not leave a stuck process on one node after another.
func pickHung(order Order, idle, hung []string, pickFailed bool) ([]string, error) {
	idle = slices.DeleteFunc(idle, func(node string) bool { return !slices.Contains(hung, node) })
	if len(idle) == 0 || pickFailed {
		return nil, notTriedAfterHangs(order, hung)
	}
	return idle[:min(len(idle), order.Job.Nodes)], nil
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
	return nodesOfQueue(machine, job).all, nil
}

// queueNodes are the nodes that a job may get.
type queueNodes struct {
	all, idle []string
	// absent are out of service. Those in a maintenance reservation do not count, since they return as they were.
	absent     []string
	someAsleep bool
}

func nodesOfQueue(machine *batch.Machine, request agent.Job) (nodes queueNodes) {
	named := strings.FieldsFunc(request.Queue, func(c rune) bool { return c == ',' })
	queues := machine.QueuesFor(named)
	for _, node := range machine.NodesFor(request.Reservation, request.Walltime) {
		if !node.Set.In(queues...) || node.Outside {
			continue
		}
		nodes.all = append(nodes.all, node.Name)
		switch node.Set.StateIn(node.State, queues...) {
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
