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
	Hosts []struct {
		Name   string       `xml:"name,attr"`
		Values []namedValue `xml:"hostvalue"`
		Queues []struct {
			Name   string       `xml:"name,attr"`
			Values []namedValue `xml:"queuevalue"`
		} `xml:"queue"`
	} `xml:"host"`
}

func valueOf(values []namedValue, name string) string {
	if at := slices.IndexFunc(values, func(value namedValue) bool { return value.Name == name }); at >= 0 {
		return strings.TrimSpace(values[at].Value)
	}
	return ""
}

// queueInstance is one queue on one host, which is what has a state in Grid Engine.
type queueInstance struct {
	queue, native string
	state         NodeState
}

// isOverloaded means that the scheduler passes over its free slots, though qalter says that a job would fit there.
func (q queueInstance) isOverloaded() bool {
	return q.state.Available() && strings.Contains(q.native, "a")
}

func (g gridEngine) Machine(ctx context.Context) (machine Machine, err error) {
	listing, err := askXML[qhostListing](ctx, g, "qhost", "qhost", "-xml", "-q")
	if err != nil {
		return machine, err
	}
	var nodes []NodeSet
	for _, host := range listing.Hosts {
		node := NodeSet{Names: host.Name, MemoryMiB: mebibytes(valueOf(host.Values, "mem_total"))}
		var instances []queueInstance
		reserved := 0
		for _, queue := range host.Queues {
			slots := leadingNumber(valueOf(queue.Values, "slots"))
			native := valueOf(queue.Values, "state_string")
			if slots > 0 {
				instances = append(instances, queueInstance{queue.Name, native, gridEngineState(native)})
			}
			node.CPUs = max(node.CPUs, slots)
			node.AllocatedCPUs = node.AllocatedCPUs + leadingNumber(valueOf(queue.Values, "slots_used"))
			reserved += leadingNumber(valueOf(queue.Values, "slots_resv"))
		}
		if len(instances) > 0 {
			node.AllocatedCPUs = min(node.AllocatedCPUs, node.CPUs)
			node.settle(instances, reserved > 0)
			nodes = append(nodes, node)
			machine.noteInstances(instances)
		}
	}
	if len(nodes) == 0 {
		return machine, UnreadableError("qhost", "no host has a queue")
	}
	machine.NodeSets = mergeAlike(nodes)
	return machine, nil
}

// settle gives the host the state of its best queue, and sets apart the queues in which it is worse off.
func (s *NodeSet) settle(instances []queueInstance, reserved bool) {
	best := slices.MinFunc(instances, func(a, b queueInstance) int {
		return slices.Index(gridEngineRanking, a.state) - slices.Index(gridEngineRanking, b.state)
	})
	s.State = best.state
	s.Native = cmp.Or(best.native, "ok")
	for _, instance := range instances {
		s.Queues = append(s.Queues, instance.queue)
		if best.state.Available() && !instance.state.Available() {
			s.Shut = append(s.Shut, instance.queue)
		}
	}
	if slices.ContainsFunc(instances, queueInstance.isOverloaded) {
		s.State = NodeBusy
		if s.AllocatedCPUs > 0 {
			s.AllocatedCPUs = s.CPUs
		}
	}
	if s.State == NodeIdle && s.AllocatedCPUs > 0 {
		s.State = NodeBusy
	} else if s.State == NodeIdle && reserved {
		s.State = NodeReserved
	}
}

// noteInstances takes a queue as closed only if it is disabled on all of its hosts. A job that names none may go to any.
func (m *Machine) noteInstances(instances []queueInstance) {
	for _, instance := range instances {
		at := slices.IndexFunc(m.Queues, func(queue Queue) bool { return queue.Name == instance.queue })
		if at < 0 {
			at = len(m.Queues)
			m.Queues = append(m.Queues, Queue{Name: instance.queue, Default: true, Native: "disabled"})
		}
		if instance.state != NodeDrained {
			m.Queues[at].Open = true
			m.Queues[at].Native = "enabled"
		}
	}
}

var gridEngineRanking = []NodeState{NodeIdle, NodeBusy, NodeReserved, NodeUnknown, NodeMaintenance, NodeDrained, NodeDown, NodeSilent}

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
		return NodeBusy // a load alarm, or it has given way to another queue
	}
	return NodeIdle
}

type qrstatListing struct {
	Reservations []struct {
		ID      string `xml:"id"`
		Name    string `xml:"name"`
		Start   string `xml:"start_time"`
		End     string `xml:"end_time"`
		Granted []struct {
			Instance string `xml:"queue_instance,attr"`
		} `xml:"granted_slots_list>granted_slots"`
		// Instances takes the place of Granted from Open Cluster Scheduler 9.1.
		Instances []string `xml:"exec_queue_list>exec_queue>queue_instance"`
	} `xml:"ar_summary"`
}

// Reservations are named by their numbers. Grid Engine has no flag for maintenance, so the name must say it.
func (g gridEngine) Reservations(ctx context.Context) (reservations []Reservation, err error) {
	listing, err := askXML[qrstatListing](ctx, g, "qrstat", "qrstat", "-xml", "-u", "*")
	if err != nil || len(listing.Reservations) == 0 {
		return nil, err
	}
	var ids []string
	for _, listed := range listing.Reservations {
		ids = append(ids, listed.ID)
	}
	listing, err = askXML[qrstatListing](ctx, g, "qrstat", "qrstat", "-xml", "-ar", strings.Join(ids, ","))
	for _, listed := range listing.Reservations {
		for _, granted := range listed.Granted {
			listed.Instances = append(listed.Instances, granted.Instance)
		}
		var hosts []string
		for _, instance := range listed.Instances {
			_, host, _ := strings.Cut(instance, "@")
			hosts = append(hosts, host)
		}
		start, startErr := time.ParseInLocation("2006-01-02T15:04:05", listed.Start, time.Local)
		end, endErr := time.ParseInLocation("2006-01-02T15:04:05", listed.End, time.Local)
		if startErr == nil && endErr == nil {
			reservations = append(reservations, Reservation{
				Name: listed.ID, Nodes: hostlist.Fold(hosts), StartsIn: time.Until(start), EndsIn: time.Until(end),
				Maintenance: strings.Contains(strings.ToLower(listed.Name), "maint"),
			})
		}
	}
	return reservations, err
}
