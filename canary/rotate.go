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
// It gives none, to leave the choice to the batch system, if too few are idle or if
// an earlier pick of this round did not get to run.
func (r *Runner) place(ctx context.Context, order Order, pickFailed bool) ([]string, error) {
	coverage := LoadCoverage(r.store, order.configuredCheck())
	onlyHung := order.isScheduled() && len(coverage.Hung) >= MostHung
	rotates := order.isScheduled() && order.Rotate
	hasSuspects := order.MayPin && len(order.Aim.Suspects) > 0
	if !onlyHung && (pickFailed || (!rotates && !hasSuspects)) {
		return nil, nil
	}
	machine, seenAt, err := r.machineFor(ctx, order)
	if err != nil && (onlyHung || (order.Aim.IsExtra && fault.From(err).Status == results.Fail)) {
		return nil, err
	}
	if err != nil {
		return nil, nil //nolint:nilerr // the submit will say what is wrong with the controller
	}

	nodes := nodesOfQueue(machine, order)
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

// pickHung keeps a hung mount from leaving a stuck process on one node after another.
func pickHung(order Order, idle, hung []string, pickFailed bool) ([]string, error) {
	idle = slices.DeleteFunc(idle, func(node string) bool { return !slices.Contains(hung, node) })
	if len(idle) == 0 || pickFailed {
		return nil, notTriedAfterHangs(order, hung)
	}
	return idle[:min(len(idle), order.Job.Nodes)], nil
}

func notTriedAfterHangs(order Order, hung []string) error {
	return fault.Unknown(results.ReasonHung, "", fmt.Sprintf(
		"not tried: it hung on %s, and none of those can be tried again now; once it is mended, run hpcanary probe %s", hostlist.Fold(hung), order.configuredCheck()))
}

// NodesOf lists all that the job's queue has, whatever their state.
func (r *Runner) NodesOf(ctx context.Context, job agent.Job, timeout time.Duration) ([]string, error) {
	order := Order{Job: job, Timeout: timeout, Origin: results.Trial, Interval: time.Minute}
	machine, _, err := r.machineFor(ctx, order)
	if err != nil {
		return nil, err
	}
	return nodesOfQueue(machine, order).all, nil
}

// queueNodes are the nodes that a job may get.
type queueNodes struct {
	// absent are out of service. Those in a maintenance reservation are not, since they return as they were.
	all, idle, absent []string
	someAsleep        bool
}

func nodesOfQueue(machine *batch.Machine, order Order) (nodes queueNodes) {
	queues := machine.QueuesFor(strings.FieldsFunc(order.Job.Queue, func(c rune) bool { return c == ',' }))
	for _, node := range machine.NodesFor(order.Job.Reservation, order.Job.Walltime) {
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
