package canary

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// prospect is what the state of the machine says about a waiting job.
type prospect struct {
	// blockedBy is why the job cannot start however long it waits, if that is so.
	blockedBy results.Reason
	// othersRun means that other jobs are running on healthy nodes of its queues.
	othersRun bool
	// idle are nodes on which it could start now.
	idle     []string
	evidence string
}

// assessWait weighs the pending reason together with the queues, the nodes and the reservations.
func assessWait(job batch.Job, machine *batch.Machine, walltime time.Duration) prospect {
	queues := strings.Join(job.Needs.Queues, ",")
	switch {
	case job.Obstacle == batch.ForQueue && machine == nil:
		return prospect{blockedBy: results.ReasonClosed, evidence: "the queue " + queues + " is closed"}
	case job.Obstacle == batch.ForMaintenance && (machine == nil || len(machine.Reservations) == 0):
		return prospect{blockedBy: results.ReasonMaintenance, evidence: "its nodes are reserved for maintenance"}
	case machine == nil:
		return prospect{evidence: "the nodes cannot be seen"}
	}
	var open, shut []string
	own := machine.QueuesFor(job.Needs.Queues)
	for _, queue := range machine.Queues {
		if slices.Contains(own, queue.Name) && queue.Open {
			open = append(open, queue.Name)
		} else if slices.Contains(own, queue.Name) {
			shut = append(shut, queue.Name+" is "+queue.Native)
		}
	}
	if len(open) == 0 && len(shut) > 0 {
		return prospect{blockedBy: results.ReasonClosed, evidence: "the queue " + strings.Join(shut, " and ")}
	}
	census := takeCensus(job.Needs, open, machine, walltime)
	if job.Obstacle != batch.ForScheduler { // a scheduler that passed over free cores knows of memory and sharing, which we do not
		census.roomy = nil
	}
	found := census.prospect(job.Needs)
	mayStall := job.Obstacle == batch.ForNodes || job.Obstacle == batch.ForScheduler || (job.Obstacle == batch.ForOthers && !found.othersRun)
	if !mayStall || job.Needs.Opaque || job.Needs.Partial {
		found.idle = nil
	}
	return found
}

// census is the nodes that fit a job, by what they can do for it.
type census struct {
	nodes map[batch.NodeState][]string
	// roomy are busy nodes with enough free cores.
	roomy               []string
	cpus, allocatedCPUs int
	maintenance         string
}

func takeCensus(needs batch.Needs, queues []string, machine *batch.Machine, walltime time.Duration) census {
	found := census{nodes: map[batch.NodeState][]string{}}
	excluded := hostlist.Set(needs.Excluded)
	for _, node := range machine.NodesFor(needs.Reservation, walltime) {
		set := node.Set
		if !set.In(queues...) {
			continue
		}
		node.State = set.StateIn(node.State, queues...)
		if node.State.Available() {
			found.cpus = found.cpus + set.CPUs
			found.allocatedCPUs = found.allocatedCPUs + set.AllocatedCPUs
		} else if node.KeptBy != "" {
			found.maintenance = " " + node.KeptBy
		}
		if fits(*set, needs) && !excluded[node.Name] && !node.Outside {
			found.nodes[node.State] = append(found.nodes[node.State], node.Name)
			if node.State == batch.NodeBusy && set.AllocatedCPUs > 0 && set.CPUs-set.AllocatedCPUs >= max(needs.CPUsPerNode, 1) {
				found.roomy = append(found.roomy, node.Name)
			}
		}
	}
	return found
}

func fits(set batch.NodeSet, needs batch.Needs) bool {
	hasAll := func(features []string) bool {
		return !slices.ContainsFunc(features, func(feature string) bool { return !slices.Contains(set.Features, feature) })
	}
	return set.CPUs >= needs.CPUsPerNode && set.MemoryMiB >= needs.MemoryMiB && (set.Devices || !needs.Devices) &&
		(len(needs.Features) == 0 || slices.ContainsFunc(needs.Features, hasAll))
}

func (c census) in(states ...batch.NodeState) (nodes []string) {
	for _, state := range states {
		nodes = append(nodes, c.nodes[state]...)
	}
	return nodes
}

func (c census) prospect(needs batch.Needs) prospect {
	required := hostlist.Set(needs.Required)
	suffice := func(nodes []string) bool {
		have := hostlist.SetOf(nodes)
		for node := range required {
			if !have[node] {
				return false
			}
		}
		return len(nodes) >= max(needs.Nodes, 1)
	}
	up := c.in(batch.NodeIdle, batch.NodeSleeping, batch.NodeBusy, batch.NodeReserved)
	switch {
	case suffice(up):
	case suffice(slices.Concat(up, c.in(batch.NodeMaintenance))):
		return prospect{blockedBy: results.ReasonMaintenance, evidence: "its nodes are under the maintenance reservation" + c.maintenance}
	case suffice(slices.Concat(up, c.in(batch.NodeUnknown, batch.NodeMaintenance))), !suffice(c.in(slices.Collect(maps.Keys(c.nodes))...)):
		return prospect{evidence: "it is not clear which nodes it could use"}
	default:
		return prospect{blockedBy: results.ReasonClosed, evidence: "too few of its nodes are up: " + c.outages()}
	}
	found := prospect{othersRun: c.allocatedCPUs > 0, evidence: "no other work is running"}
	if idle := append(c.in(batch.NodeIdle, batch.NodeSleeping), c.roomy...); suffice(idle) {
		found.idle = idle
		if len(required) >= needs.Nodes && len(required) > 0 {
			found.idle = slices.Collect(maps.Keys(required))
		}
		found.evidence = "nodes that it could use are idle"
		if needs.Opaque {
			found.evidence = "some nodes are idle, and may lack what it asks for"
		}
	}
	if found.othersRun {
		found.evidence = units.Format(float64(c.allocatedCPUs)/float64(max(c.cpus, 1)), units.Ratio) + " of cores allocated"
	}
	return found
}

func (c census) outages() string {
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(c.nodes)) {
		if !state.Available() {
			parts = append(parts, fmt.Sprintf("%s %s", hostlist.Fold(c.nodes[state]), state))
		}
	}
	return strings.Join(parts, ", ")
}
