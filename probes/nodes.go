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

const valueAvailableShare = results.ValueAvailable + shareSuffix

func readNodes(check *config.Check) Probe {
	section := check.Section
	queues := yamlfile.NonEmptyList(section, "queues", config.ParseBatchName)
	dialect, _ := requireBatch(check)
	if section.Has("quorum") {
		section.Reject("quorum", "nodes is judged on the whole machine; set a limit instead, as in limits: {available: {fail_below: 90%}}")
	}
	values := []value{
		{results.ValueTotal, results.Nodes},
		{results.ValueAvailable, results.Nodes},
		{valueAvailableShare, units.Ratio},
	}
	for _, state := range nodeStates {
		values = append(values, value{string(state), results.Nodes})
	}
	limits := section.Section("limits")
	hasOwnLimit := limits.Has(results.ValueAvailable) || limits.Has(valueAvailableShare)

	ask := func(ctx context.Context, round Round, inquiry canary.Inquiry) Observation {
		started := time.Now()
		if onWait := inquiry.OnWait; onWait != nil { // a wait for the budget is not the controller's time
			inquiry.OnWait = func(waited time.Duration) {
				started = time.Now()
				onWait(waited)
			}
		}
		machine, at, err := round.Canaries.Machine(ctx, inquiry)
		if err != nil {
			return observed(results.Result{}, err)
		}
		started = results.Later(started, at)
		parts, err := countNodes(machine, queues, inquiry.Reservation)
		if err == nil {
			parts[0].Seconds = units.Elapsed(time.Since(started))
		}
		keepWatch(round, check.Name, machine, at)
		if !hasOwnLimit {
			warnOfLoss(parts)
		}
		seen := observed(results.Result{Finding: fault.Pass(""), Notes: noteAge(at)}, err)
		seen.Parts = parts
		return seen
	}
	return Probe{
		Subject:   "the batch system's nodes",
		Tasks:     askController(check, ask),
		defaults:  defaults{every: 5 * time.Minute, timeout: 30 * time.Second},
		measures:  measures{values: values},
		JudgedOn:  health.WholeMachine,
		tests:     partOf(check, results.PartQueues),
		matters:   isLossOfNodes,
		OnCluster: true,
		Usage:     Usage{Calls: dialect.Costs.Machine},
	}
}

// countNodes gives a result for the chosen queues together, and one for each.
// If a reservation is named, the nodes are counted as a job in it would find them.
func countNodes(machine *batch.Machine, chosen []string, reservation string) ([]results.Result, error) {
	names := batch.QueueNames(machine.Queues)
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			message := fmt.Sprintf("the batch system has no queue %s; %s", name, yamlfile.Suggest(name, names))
			return nil, fault.Fail(results.ReasonMismatch, "", message)
		}
	}
	isLeftOut := func(queue batch.Queue) bool { return chosen != nil && !slices.Contains(chosen, queue.Name) }
	queues := slices.DeleteFunc(slices.Clone(machine.Queues), isLeftOut)
	slices.SortFunc(queues, func(a, b batch.Queue) int { return strings.Compare(a.Name, b.Name) })
	sets := machine.NodeSets
	if reservation != "" {
		sets = setsWithin(machine, reservation)
	}
	parts := []results.Result{tally(health.WholeMachine, queues, sets)}
	for _, queue := range queues {
		target := queue.Name
		if target == health.WholeMachine {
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

// stateIn gives the state of a set's nodes, as jobs in those of its queues find them.
func stateIn(set batch.NodeSet, queues []batch.Queue) batch.NodeState {
	hasOpenQueue := slices.ContainsFunc(queues, func(queue batch.Queue) bool { return queue.Open })
	if set.State.Available() && !hasOpenQueue {
		return nodeClosed
	}
	state := set.StateIn(set.State, batch.QueueNames(queues)...)
	if !slices.Contains(nodeStates, state) {
		return batch.NodeUnknown
	}
	return state
}

// tally counts the nodes of the queues by their state. Its result is up if any node is available.
func tally(target string, queues []batch.Queue, sets []batch.NodeSet) results.Result {
	byState := map[batch.NodeState][]string{}
	total, available := 0, 0
	unknownState := ""
	for _, set := range sets {
		lacksSet := func(queue batch.Queue) bool { return !slices.Contains(set.Queues, queue.Name) }
		own := slices.DeleteFunc(slices.Clone(queues), lacksSet)
		if len(own) == 0 {
			continue
		}
		state := stateIn(set, own)
		names, _ := hostlist.Expand(set.Names) // the agent folded them
		byState[state] = append(byState[state], names...)
		total += len(names)
		if state == batch.NodeUnknown && set.Native != string(batch.NodeUnknown) {
			unknownState = set.Native
		}
		if state.Available() {
			available += len(names)
		}
	}
	result := results.Result{Target: target, Finding: fault.Pass(fmt.Sprintf("%d of %d nodes available", available, total))}
	result.Values.Set(results.ValueTotal, float64(total))
	result.Values.Set(results.ValueAvailable, float64(available))
	result.Values.Set(valueAvailableShare, float64(available)/float64(max(total, 1)))
	for _, state := range nodeStates {
		result.Values.Set(string(state), float64(len(byState[state])))
		if !state.Available() && len(byState[state]) > 0 {
			result.Message += fmt.Sprintf("; %s %s", hostlist.Fold(byState[state]), state)
		}
	}
	if unknownState != "" {
		result.Message += " (" + unknownState + ")"
	}
	switch {
	case available > 0:
	case len(byState[batch.NodeUnknown]) > 0:
		result.Status = results.Unknown
		result.Reason = results.ReasonUntested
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
		set.Names = node.Name
		set.State = node.State
		sets = append(sets, set)
	}
	return sets
}

// warnOfLoss marks a machine or queue that has lost most of its nodes. Nodes in an unknown state do not count as lost.
func warnOfLoss(parts []results.Result) {
	for i, part := range parts {
		total, _ := part.Values.Get(results.ValueTotal)
		available, _ := part.Values.Get(results.ValueAvailable)
		unknown, _ := part.Values.Get(string(batch.NodeUnknown))
		if part.Status == results.Pass && 2*(available+unknown) < total {
			parts[i].Status = results.Warn
			parts[i].Reason = results.ReasonClosed
		}
	}
}

// isLossOfNodes is false for a queue that has no nodes of its own or was shut on purpose, as most sites have some.
func isLossOfNodes(result results.Result) bool {
	total, _ := result.Values.Get(results.ValueTotal)
	_, isShut := result.Notes.Get(results.NoteShutQueue)
	_, isDefault := result.Notes.Get(results.NoteDefaultQueue)
	return result.Target == health.WholeMachine || (total > 0 && (!isShut || isDefault))
}

// isQueueOf reports whether the job may run in the queue that the result is about.
func isQueueOf(queue results.Result, job agent.Job) bool {
	_, isDefault := queue.Notes.Get(results.NoteDefaultQueue)
	return slices.Contains(strings.Split(job.Queue, ","), queue.Target) || (job.Queue == "" && isDefault)
}
