package batch

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
)

type qhostListing struct {
	Hosts []qhostHost `xml:"host"`
}

type qhostHost struct {
	Name   string       `xml:"name,attr"`
	Values []namedValue `xml:"hostvalue"`
	// Resources are what is left of each.
	Resources []namedValue `xml:"resourcevalue"`
	Queues    []struct {
		Name   string       `xml:"name,attr"`
		Values []namedValue `xml:"queuevalue"`
	} `xml:"queue"`
}

// queueInstance is one queue on one host. In Grid Engine it is these that have a state, and not hosts.
type queueInstance struct {
	queue, native string
	state         NodeState
}

// isOverloaded reports a load alarm. The scheduler then passes over the free slots,
// though qalter says that a job would fit there.
func (q queueInstance) isOverloaded() bool {
	return q.state.Available() && strings.Contains(q.native, "a")
}

// gridEngineGPUResources are the names that sites give the consumable which counts a host's GPUs.
var gridEngineGPUResources = []string{"gpu", "gpus", "ngpus", "gpu_card"}

// gpus counts only those that are free, and so all of them on an idle host. It counts one where none is free.
func (h qhostHost) gpus() []Device {
	for _, name := range gridEngineGPUResources {
		if left := valueOf(h.Resources, name); left != "" {
			return []Device{{Kind: kindGPU, Resource: name, Count: max(leadingNumber(left), 1)}}
		}
	}
	return nil
}

func (g gridEngine) Machine(ctx context.Context) (Machine, error) {
	listing, err := queryXML[qhostListing](ctx, g, "qhost", "qhost", "-xml", "-q", "-F")
	if err != nil {
		return Machine{}, err
	}
	var queues []Queue
	var nodes []NodeSet
	for _, host := range listing.Hosts {
		instances := host.instances()
		if len(instances) > 0 {
			nodes = append(nodes, host.node(instances))
			queues = addInstances(queues, instances)
		}
	}
	if len(nodes) == 0 {
		return Machine{}, UnreadableError("qhost", "no host has a queue")
	}
	return Machine{Queues: queues, NodeSets: mergeAlike(nodes)}, nil
}

// instances lists the host's queues that have slots.
func (h qhostHost) instances() []queueInstance {
	var instances []queueInstance
	for _, queue := range h.Queues {
		slots := leadingNumber(valueOf(queue.Values, "slots"))
		native := valueOf(queue.Values, "state_string")
		if slots > 0 {
			instances = append(instances, queueInstance{queue: queue.Name, native: native, state: gridEngineState(native)})
		}
	}
	return instances
}

// slots counts the host's largest queue as its size, because its queues share its CPUs.
func (h qhostHost) slots() (total, used, reserved int) {
	for _, queue := range h.Queues {
		total = max(total, leadingNumber(valueOf(queue.Values, "slots")))
		used += leadingNumber(valueOf(queue.Values, "slots_used"))
		reserved += leadingNumber(valueOf(queue.Values, "slots_resv"))
	}
	return total, min(used, total), reserved
}

// node gives the host the state of its best queue instance. Its instances that are out of service are listed as shut.
func (h qhostHost) node(instances []queueInstance) NodeSet {
	best := slices.MinFunc(instances, func(a, b queueInstance) int {
		return slices.Index(gridEngineBestFirst, a.state) - slices.Index(gridEngineBestFirst, b.state)
	})
	total, used, reserved := h.slots()
	node := NodeSet{
		Names:         h.Name,
		State:         best.state,
		Native:        cmp.Or(best.native, "ok"),
		CPUs:          total,
		AllocatedCPUs: used,
		MemoryMiB:     mebibytes(valueOf(h.Values, "mem_total")),
		Devices:       h.gpus() != nil,
		DeviceList:    h.gpus(),
	}
	for _, instance := range instances {
		node.Queues = append(node.Queues, instance.queue)
		if best.state.Available() && !instance.state.Available() {
			node.Shut = append(node.Shut, instance.queue)
		}
	}
	switch {
	case slices.ContainsFunc(instances, queueInstance.isOverloaded):
		node.State = NodeBusy
		if used > 0 {
			node.AllocatedCPUs = total
		}
	case best.state == NodeIdle && used > 0:
		node.State = NodeBusy
	case best.state == NodeIdle && reserved > 0 && reserved >= total:
		node.State = NodeReserved
	}
	return node
}

// addInstances adds one host's instances to the queues. A queue is closed only if it is disabled on all of its hosts.
// Every queue is a default one, because a job that names none may go to any.
func addInstances(queues []Queue, instances []queueInstance) []Queue {
	for _, instance := range instances {
		i := slices.IndexFunc(queues, func(queue Queue) bool { return queue.Name == instance.queue })
		if i < 0 {
			i = len(queues)
			queues = append(queues, Queue{Name: instance.queue, Default: true, Native: "disabled"})
		}
		if instance.state != NodeDrained {
			queues[i].Open = true
			queues[i].Native = "enabled"
		}
	}
	return queues
}

var gridEngineBestFirst = []NodeState{
	NodeIdle, NodeBusy, NodeReserved, NodeUnknown, NodeMaintenance, NodeDrained, NodeDown, NodeSilent,
}

// gridEngineState reads the letters of qstat(1). One that it does not know never leaves a node available.
func gridEngineState(letters string) NodeState {
	switch {
	case strings.Contains(letters, "u"):
		return NodeSilent
	case strings.ContainsAny(letters, "Eco"):
		return NodeDown
	case strings.ContainsAny(letters, "ds"):
		return NodeDrained
	case strings.ContainsAny(letters, "CD"):
		return NodeMaintenance
	case strings.Trim(letters, "aASP") != "":
		return NodeUnknown
	case letters != "":
		return NodeBusy // it has a load alarm, or has given way to another queue
	}
	return NodeIdle
}

type qrstatListing struct {
	Reservations []qrstatReservation `xml:"ar_summary"`
}

type qrstatReservation struct {
	ID      string `xml:"id"`
	Name    string `xml:"name"`
	Start   string `xml:"start_time"`
	End     string `xml:"end_time"`
	Granted []struct {
		Instance string `xml:"queue_instance,attr"`
		Slots    string `xml:"slots,attr"`
	} `xml:"granted_slots_list>granted_slots"`
	// Instances takes the place of Granted from Open Cluster Scheduler 9.1.
	Instances []string `xml:"exec_queue_list>exec_queue>queue_instance"`
}

func (r qrstatReservation) hosts() []string {
	instances := slices.Clone(r.Instances)
	for _, granted := range r.Granted {
		instances = append(instances, granted.Instance)
	}
	var hosts []string
	for _, instance := range instances {
		_, host, _ := strings.Cut(instance, "@")
		hosts = append(hosts, host)
	}
	return hosts
}

// shares gives none, and so the whole nodes, for a maintenance and where the slots are not listed in the form that we know.
func (r qrstatReservation) shares() []Share {
	slotsOn := map[string]int{}
	for _, granted := range r.Granted {
		_, host, _ := strings.Cut(granted.Instance, "@")
		slotsOn[host] += leadingNumber(granted.Slots)
	}
	if r.isMaintenance() {
		return nil
	}
	return sharesOf(slotsOn)
}

func (r qrstatReservation) isMaintenance() bool {
	return strings.Contains(strings.ToLower(r.Name), "maint")
}

// Reservations takes two calls, because only the details of a reservation have its hosts. Each is named by its number.
// Grid Engine has no flag for maintenance, so the name that the site gave it must say so.
func (g gridEngine) Reservations(ctx context.Context) ([]Reservation, error) {
	const timeLayout = "2006-01-02T15:04:05"
	summary, err := queryXML[qrstatListing](ctx, g, "qrstat", "qrstat", "-xml", "-u", "*")
	if err != nil || len(summary.Reservations) == 0 {
		return nil, err
	}
	var ids []string
	for _, listed := range summary.Reservations {
		ids = append(ids, listed.ID)
	}
	details, err := queryXML[qrstatListing](ctx, gridEngine{client: g.inUTC()}, "qrstat", "qrstat", "-xml", "-ar", strings.Join(ids, ","))
	var reservations []Reservation
	for _, listed := range details.Reservations {
		start, startErr := time.Parse(timeLayout, listed.Start)
		end, endErr := time.Parse(timeLayout, listed.End)
		if startErr != nil || endErr != nil {
			continue
		}
		reservations = append(reservations, Reservation{
			Name:        listed.ID,
			Alias:       listed.Name,
			Nodes:       hostlist.Fold(listed.hosts()),
			StartsIn:    time.Until(start),
			EndsIn:      time.Until(end),
			Maintenance: listed.isMaintenance(),
			Shares:      listed.shares(),
		})
	}
	return reservations, err
}
