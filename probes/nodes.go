package probes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// nodeClosed is a healthy node whose every queue is down.
const nodeClosed batch.NodeState = "closed"

var nodeStates = []batch.NodeState{
	batch.NodeIdle, batch.NodeBusy, batch.NodeReserved, batch.NodeSleeping,
	batch.NodeDrained, batch.NodeDown, batch.NodeSilent, batch.NodeMaintenance, nodeClosed, batch.NodeUnknown,
}

func readNodes(check *config.Check) probe {
	queues := yamlfile.NonEmptyList(check.Section, "queues", config.ParseBatchName)
	dialect, _ := requireBatch(check)
	if check.Section.Has("quorum") {
		check.Section.Reject("quorum", "nodes is judged on the whole machine; set a limit instead, as in limits: {available: {fail_below: 90%}}")
	}
	nodes := probe{
		subject: "the batch system's nodes", every: 5 * time.Minute, timeout: 30 * time.Second, onCluster: true,
		judgedOn: health.Everything, usage: Usage{Calls: dialect.Costs.Machine},
		tests: partOf(check, results.PartQueues), matters: isLossOfNodes,
		values: []value{{"total", results.Nodes}, {"available", results.Nodes}, {"available" + shareSuffix, units.Ratio}},
	}
	for _, state := range nodeStates {
		nodes.values = append(nodes.values, value{string(state), results.Nodes})
	}
	limits := check.Section.Section("limits")
	hasOwnLimit := limits.Has("available") || limits.Has("available"+shareSuffix)
	nodes.tasks = askController(check, func(ctx context.Context, runner *canary.Runner, inquiry canary.Inquiry) Observation {
		started := time.Now()
		machine, at, err := runner.Machine(ctx, inquiry)
		if err != nil {
			return observed(results.Result{}, err)
		}
		parts, err := countNodes(machine, queues, inquiry.Reservation)
		if err == nil {
			parts[0].Seconds = units.Elapsed(time.Since(started))
		}
		if !hasOwnLimit {
			warnOfLoss(parts)
		}
		seen := observed(results.Result{Finding: fault.Pass(""), Notes: noteAge(at)}, err)
		seen.Parts = parts
		return seen
	})
	return nodes
}

func askController(check *config.Check, ask func(context.Context, *canary.Runner, canary.Inquiry) Observation) func(context.Context, Round) ([]Task, error) {
	return func(_ context.Context, round Round) ([]Task, error) {
		inquiry := canary.Inquiry{Origin: round.Origin, Timeout: check.Timeout, Interval: round.Interval, Reservation: round.Reservation}
		return []Task{{SelfTimed: true, Run: func(ctx context.Context) Observation { return ask(ctx, round.Canaries, inquiry) }}}, nil
	}
}

// noteAge says so when the budget has made a round reuse an answer.
func noteAge(at time.Time) (notes results.Notes) {
	if time.Since(at) > 15*time.Second {
		notes.Set(results.NoteAsOf, at.UTC().Format(time.RFC3339))
	}
	return notes
}

// countNodes gives a result for the chosen queues together, and one for each.
// They are as a job in the reservation, if one is named, finds them.
func countNodes(machine *batch.Machine, chosen []string, reservation string) ([]results.Result, error) {
	names := batch.QueueNames(machine.Queues)
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, fault.Fail(results.ReasonMismatch, "", fmt.Sprintf("the batch system has no queue %s; %s", name, yamlfile.Suggest(name, names)))
		}
	}
	queues := slices.DeleteFunc(slices.Clone(machine.Queues), func(queue batch.Queue) bool { return chosen != nil && !slices.Contains(chosen, queue.Name) })
	slices.SortFunc(queues, func(a, b batch.Queue) int { return strings.Compare(a.Name, b.Name) })
	sets := machine.NodeSets
	if reservation != "" {
		sets = setsWithin(machine, reservation)
	}
	parts := []results.Result{tally(health.Everything, queues, sets)}
	for _, queue := range queues {
		target := queue.Name
		if target == health.Everything {
			target = "queue:" + target
		}
		part := tally(target, []batch.Queue{queue}, sets)
		if queue.Default {
			part.Notes.Set(results.NoteDefaultQueue, "yes")
		}
		if !queue.Open {
			part.Notes.Set(results.NoteShutQueue, queue.Native)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func tally(target string, queues []batch.Queue, sets []batch.NodeSet) results.Result {
	byState := map[batch.NodeState][]string{}
	total, available := 0, 0
	for _, set := range sets {
		own := slices.DeleteFunc(slices.Clone(queues), func(queue batch.Queue) bool { return !slices.Contains(set.Queues, queue.Name) })
		if len(own) == 0 {
			continue
		}
		state := set.State
		if state.Available() && !slices.ContainsFunc(own, func(queue batch.Queue) bool { return queue.Open }) {
			state = nodeClosed
		} else if state = set.StateIn(state, batch.QueueNames(own)...); !slices.Contains(nodeStates, state) {
			state = batch.NodeUnknown
		}
		names, _ := hostlist.Expand(set.Names) // the agent folded them
		byState[state] = append(byState[state], names...)
		total = total + len(names)
		if state.Available() {
			available += len(names)
		}
	}
	result := results.Result{Target: target, Finding: fault.Pass(fmt.Sprintf("%d of %d nodes available", available, total))}
	result.Values.Set("total", float64(total))
	result.Values.Set("available", float64(available))
	result.Values.Set("available"+shareSuffix, float64(available)/float64(max(total, 1)))
	for _, state := range nodeStates {
		result.Values.Set(string(state), float64(len(byState[state])))
		if !state.Available() && len(byState[state]) > 0 {
			result.Message += fmt.Sprintf("; %s %s", hostlist.Fold(byState[state]), state)
		}
	}
	switch {
	case available > 0:
	case len(byState[batch.NodeUnknown]) > 0:
		result.Status = results.Unknown
		result.Reason = results.ReasonProtocol
	case len(byState[batch.NodeMaintenance]) > 0:
		result.Status = results.Fail
		result.Reason = results.ReasonMaintenance
	default:
		result.Status = results.Fail
		result.Reason = results.ReasonClosed
	}
	return result
}

// setsWithin frees the nodes that only the reservation keeps from other jobs.
func setsWithin(machine *batch.Machine, reservation string) (sets []batch.NodeSet) {
	for _, node := range machine.NodesFor(reservation, 0) {
		set := *node.Set
		set.Names, set.State = node.Name, node.State
		sets = append(sets, set)
	}
	return sets
}

// warnOfLoss marks a machine or queue that has lost most of its nodes. One whose nodes are in an unknown state may have them still.
func warnOfLoss(parts []results.Result) {
	for i, part := range parts {
		total, _ := part.Values.Get("total")
		available, _ := part.Values.Get("available")
		unknown, _ := part.Values.Get(string(batch.NodeUnknown))
		if part.Status == results.Pass && 2*(available+unknown) < total {
			parts[i].Status = results.Warn
			parts[i].Reason = results.ReasonClosed
		}
	}
}

// isLossOfNodes is false for a queue that has no nodes of its own or was shut on purpose, as most sites have some.
func isLossOfNodes(result results.Result) bool {
	total, _ := result.Values.Get("total")
	_, isShut := result.Notes.Get(results.NoteShutQueue)
	_, isDefault := result.Notes.Get(results.NoteDefaultQueue)
	return result.Target == health.Everything || (total > 0 && (!isShut || isDefault))
}

func isQueueOf(queue results.Result, job agent.Job) bool {
	_, isDefault := queue.Notes.Get(results.NoteDefaultQueue)
	return slices.Contains(strings.Split(job.Queue, ","), queue.Target) || (job.Queue == "" && isDefault)
}
