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

// assessment is what the state of the machine says about a waiting job.
type assessment struct {
	// obstacle is the batch system's word, as far as the machine bears it out.
	obstacle batch.Obstacle
	// blockedBy is why the job cannot start however long it waits, if that is so.
	blockedBy results.Reason
	// othersRun means that other jobs are running on healthy nodes of its queues.
	othersRun bool
	// idle are nodes on which it could start now.
	idle     []string
	evidence string
}

// isBusy reports whether the job waits only for other work to end.
func (a assessment) isBusy() bool {
	waitsForNoWork := a.obstacle.IsRefusal() || a.obstacle == batch.ForRelease || a.obstacle == batch.ForUnknown
	return a.othersRun && !waitsForNoWork
}

// assessWait weighs the batch system's reason for the wait together with the queues, the nodes and the reservations.
// The machine is nil where the site hides it.
func assessWait(job batch.Job, machine *batch.Machine, walltime time.Duration) assessment {
	if machine != nil && len(job.Needs.Queues) > 1 {
		job = asItsBestQueueSeesIt(job, machine, walltime)
	}
	found := assessNodes(job, machine, walltime)
	found.obstacle = job.Obstacle
	if job.Obstacle == batch.ForLimit && machine != nil { // a limit counts the jobs of other queues too
		found.othersRun = machine.IsWorking()
		if !found.othersRun {
			found.obstacle = batch.ForChange
		} else if found.blockedBy == "" {
			found.evidence = "a limit on running jobs holds it back"
		}
	}
	return found
}

// asItsBestQueueSeesIt is for a job that may run in any of several queues. The batch system shows only the reason of the queue
// that it tried last, and idle nodes may belong to a queue that does not take the job. So if one queue is full of other work,
// the job is taken to be waiting there.
func asItsBestQueueSeesIt(job batch.Job, machine *batch.Machine, walltime time.Duration) batch.Job {
	isOfOneQueue := job.Obstacle.IsRefusal() || job.Obstacle == batch.ForQueue
	if !isOfOneQueue && job.Obstacle != batch.ForNodes && job.Obstacle != batch.ForScheduler {
		return job
	}
	own := machine.QueuesFor(job.Needs.Queues)
	for _, queue := range machine.Queues {
		isTooShort := queue.MaxTime > 0 && queue.MaxTime < walltime
		if !slices.Contains(own, queue.Name) || !queue.Open || isTooShort {
			continue
		}
		inQueue := job
		if isOfOneQueue {
			inQueue.Obstacle = batch.ForNodes
		}
		inQueue.Needs.Queues = []string{queue.Name}
		found := assessNodes(inQueue, machine, walltime)
		if found.othersRun && len(found.idle) == 0 {
			return inQueue
		}
	}
	return job
}

func assessNodes(job batch.Job, machine *batch.Machine, walltime time.Duration) assessment {
	switch {
	case job.Obstacle == batch.ForQueue && machine == nil:
		return assessment{blockedBy: results.ReasonClosed, evidence: "the queue " + strings.Join(job.Needs.Queues, ",") + " is closed"}
	case job.Obstacle == batch.ForDedicatedTime:
		return assessment{blockedBy: results.ReasonMaintenance, evidence: "the machine is kept for dedicated time"}
	case job.Obstacle == batch.ForMaintenance && (machine == nil || len(machine.Reservations) == 0):
		return assessment{blockedBy: results.ReasonMaintenance, evidence: "its nodes are reserved for maintenance"}
	case machine == nil:
		return assessment{evidence: "the nodes cannot be seen"}
	}
	machine = machine.AsSeenFrom(job.Needs.Reservation)
	var open, shut []string
	own := machine.QueuesFor(job.Needs.Queues)
	for _, queue := range machine.Queues {
		switch {
		case !slices.Contains(own, queue.Name):
		case queue.Open:
			open = append(open, queue.Name)
		default:
			shut = append(shut, queue.Name+" is "+queue.Native)
		}
	}
	if len(open) == 0 && len(shut) > 0 {
		return assessment{blockedBy: results.ReasonClosed, evidence: "the queue " + strings.Join(shut, " and ")}
	}

	fitting := findFittingNodes(job.Needs, open, machine, walltime)
	// A scheduler that has weighed the job, and passed over free cores, knows of memory, devices and sharing, which we do not.
	if job.Obstacle != batch.ForScheduler || len(job.Needs.DeviceList) > 0 {
		fitting.withFreeCores = nil
	}
	found := fitting.assess()
	waitsForNobody := (job.Obstacle == batch.ForOthers || job.Obstacle == batch.ForUnknown) && !found.othersRun
	mayStall := job.Obstacle == batch.ForNodes || job.Obstacle == batch.ForScheduler || waitsForNobody
	if !mayStall || job.Needs.Opaque || job.Needs.Partial {
		found.idle = nil
	}
	return found
}

// fittingNodes are the nodes that meet a job's needs.
type fittingNodes struct {
	needs   batch.Needs
	byState map[batch.NodeState][]string
	// placer allows every set of nodes that might share the job, and surePlacer only those that surely may.
	placer, surePlacer *batch.Placer
	// withFreeCores are busy nodes that have enough free cores for the job.
	withFreeCores []string
	// cpus and allocatedCPUs count all available nodes of the job's queues, whether they fit or not.
	cpus, allocatedCPUs int
	// maintenance names the reservation that keeps some nodes out of service, if one does.
	maintenance string
}

func findFittingNodes(needs batch.Needs, queues []string, machine *batch.Machine, walltime time.Duration) fittingNodes {
	found := fittingNodes{needs: needs, byState: map[batch.NodeState][]string{}}
	packing := batch.Packing{Segment: needs.Segment}
	found.placer = machine.PlacerFor(packing, queues...)
	found.surePlacer = found.placer
	if needs.Required == "" { // otherwise the batch system has taken the job on these very nodes
		found.surePlacer = machine.OnlySure().PlacerFor(packing, queues...)
	}
	excluded := hostlist.Set(needs.Excluded)
	for _, node := range machine.NodesFor(needs.Reservation, walltime) {
		set := node.Set
		if !set.In(queues...) {
			continue
		}
		state := set.StateIn(node.State, queues...)
		if state.Available() {
			found.cpus += set.CPUs
			found.allocatedCPUs += set.AllocatedCPUs
		} else if node.KeptBy != "" {
			found.maintenance = node.KeptBy
		}
		if !fits(*set, needs) || excluded[node.Name] || node.Outside {
			continue
		}
		found.byState[state] = append(found.byState[state], node.Name)
		hasFreeCores := set.AllocatedCPUs > 0 && set.CPUs-set.AllocatedCPUs >= max(needs.CPUsPerNode, 1)
		if state == batch.NodeBusy && hasFreeCores {
			found.withFreeCores = append(found.withFreeCores, node.Name)
		}
	}
	return found
}

// fits is true of a node of which nothing is known, since it might.
func fits(set batch.NodeSet, needs batch.Needs) bool {
	if set.State == batch.NodeUnknown && set.CPUs == 0 {
		return true
	}
	lacksDevice := func(device batch.Device) bool { return !set.Has(device) }
	lacks := func(feature string) bool { return !slices.Contains(set.Features, feature) }
	hasAll := func(features []string) bool { return !slices.ContainsFunc(features, lacks) }
	hasFeatures := len(needs.Features) == 0 || slices.ContainsFunc(needs.Features, hasAll)
	hasDevices := (set.Devices || !needs.Devices) && !slices.ContainsFunc(needs.DeviceList, lacksDevice)
	return set.CPUs >= needs.CPUsPerNode && set.MemoryMiB >= needs.MemoryMiB && hasDevices && hasFeatures
}

func (f fittingNodes) in(states ...batch.NodeState) (nodes []string) {
	for _, state := range states {
		nodes = append(nodes, f.byState[state]...)
	}
	return nodes
}

// suffice reports whether enough of the nodes may share the job, and include all that it asks for by name.
func (f fittingNodes) suffice(nodes []string) bool { return f.sufficeFor(f.placer, nodes) }

func (f fittingNodes) sufficeFor(placer *batch.Placer, nodes []string) bool {
	have := hostlist.SetOf(nodes)
	required := slices.Sorted(maps.Keys(hostlist.Set(f.needs.Required)))
	if slices.ContainsFunc(required, func(node string) bool { return !have[node] }) {
		return false
	}
	return placer.Choose(max(f.needs.Nodes, len(required), 1), required, batch.InOrder(nodes)) != nil
}

func (f fittingNodes) assess() assessment {
	up := f.in(batch.NodeIdle, batch.NodeSleeping, batch.NodeBusy, batch.NodeReserved)
	if !f.suffice(up) {
		return f.assessShortage(up)
	}
	found := assessment{othersRun: f.allocatedCPUs > 0, evidence: "no other work is running"}
	idle := append(f.in(batch.NodeIdle, batch.NodeSleeping), f.withFreeCores...)
	if f.sufficeFor(f.surePlacer, idle) {
		found.idle = idle
		required := hostlist.Set(f.needs.Required)
		if len(required) > 0 && len(required) >= f.needs.Nodes { // no other node is of use to it
			found.idle = slices.Collect(maps.Keys(required))
		}
		found.evidence = "nodes that it could use are idle"
		if f.needs.Opaque {
			found.evidence = "some nodes are idle, and may lack what it asks for"
		}
	}
	if found.othersRun {
		allocated := float64(f.allocatedCPUs) / float64(max(f.cpus, 1))
		found.evidence = units.Format(allocated, units.Ratio) + " of cores allocated"
	}
	return found
}

// assessShortage is for a job that the nodes which are up cannot serve.
func (f fittingNodes) assessShortage(up []string) assessment {
	withMaintenance := slices.Concat(up, f.in(batch.NodeMaintenance))
	withUnknown := slices.Concat(withMaintenance, f.in(batch.NodeUnknown))
	allStates := slices.Collect(maps.Keys(f.byState))
	switch {
	case f.suffice(withMaintenance):
		evidence := strings.TrimSpace("its nodes are under the maintenance reservation " + f.maintenance)
		return assessment{blockedBy: results.ReasonMaintenance, evidence: evidence}
	case f.suffice(withUnknown), !f.suffice(f.in(allStates...)):
		return assessment{evidence: "it is not clear which nodes it could use"}
	}
	evidence := "too few of its nodes are up: "
	if f.needs.Required == "" && len(up) >= f.needs.Nodes && len(up) > 0 {
		evidence = "too few of the nodes that may share a job are up: "
	}
	return assessment{blockedBy: results.ReasonClosed, evidence: evidence + f.describeOutages()}
}

func (f fittingNodes) describeOutages() string {
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(f.byState)) {
		if !state.Available() {
			parts = append(parts, fmt.Sprintf("%s %s", hostlist.Fold(f.byState[state]), state))
		}
	}
	return strings.Join(parts, ", ")
}
