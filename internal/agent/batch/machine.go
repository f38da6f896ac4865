package batch

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// NodeState is what a node can do for users, in terms that all batch systems share.
type NodeState string

// Each node is in exactly one state.
const (
	NodeIdle        NodeState = "idle"
	NodeBusy        NodeState = "busy"
	NodeReserved    NodeState = "reserved" // healthy, and kept for someone
	NodeSleeping    NodeState = "sleeping" // powered down until a job needs it
	NodeDrained     NodeState = "drained"
	NodeDown        NodeState = "down"
	NodeSilent      NodeState = "silent" // it does not answer the controller
	NodeMaintenance NodeState = "maintenance"
	NodeUnknown     NodeState = "unknown"
)

// Available reports whether the node is there for users' jobs.
func (s NodeState) Available() bool {
	return s == NodeIdle || s == NodeBusy || s == NodeReserved || s == NodeSleeping
}

// IsOut reports whether the node is known to be out of service.
func (s NodeState) IsOut() bool {
	return s == NodeDrained || s == NodeDown || s == NodeSilent || s == NodeMaintenance
}

// Free reports whether a job could have the whole node now.
func (s NodeState) Free() bool { return s == NodeIdle || s == NodeSleeping }

// Machine is the batch system's view of its nodes.
type Machine struct {
	Queues   []Queue   `json:"queues"`
	NodeSets []NodeSet `json:"node_sets"`
	// Partial means that nodes may be missing which would change a verdict. See Scheduler.CompleteMachine.
	Partial      bool          `json:"partial,omitempty"`
	Reservations []Reservation `json:"reservations,omitempty"`
	Topology
}

// Queue is a queue or partition.
type Queue struct {
	Name string `json:"name"`
	// Open means that it both takes jobs and starts them.
	Open bool `json:"open"`
	// Default means that a job without a queue goes here, or to another default queue.
	Default bool `json:"default,omitempty"`
	// Native is the queue's state in the batch system's own words.
	Native string `json:"native"`
	// MaxTime is the longest walltime that it takes. It is zero if there is no such limit, or it is not known.
	MaxTime time.Duration `json:"max_time_ns,omitempty"`
	// LeastNodes and MostNodes bound the nodes of its jobs. Zero is no bound, or one that is not known.
	LeastNodes int `json:"least_nodes,omitempty"`
	MostNodes  int `json:"most_nodes,omitempty"`
	// Topology names the one that places its jobs, where the batch system has several. It is empty for the default.
	Topology string `json:"topology,omitempty"`
}

// QueueNames lists the names of the queues, in their order.
func QueueNames(queues []Queue) (names []string) {
	for _, queue := range queues {
		names = append(names, queue.Name)
	}
	return names
}

// NodeSet is nodes that are alike in every respect. A node is in one set only.
type NodeSet struct {
	// Names is a host list.
	Names  string   `json:"names"`
	Queues []string `json:"queues"`
	// Shut are those of its queues that are out of service on these nodes alone.
	Shut   []string  `json:"shut,omitempty"`
	State  NodeState `json:"state"`
	Native string    `json:"native"`
	// Reason says why they are out of service, in the words of whoever took them out.
	Reason string `json:"reason,omitempty"`
	// Planned means that they are idle, and kept for a job that has yet to start. A short job may backfill them.
	Planned bool `json:"planned,omitempty"`
	// CPUs, AllocatedCPUs and MemoryMiB are those of each node.
	CPUs          int      `json:"cpus"`
	AllocatedCPUs int      `json:"allocated_cpus"`
	MemoryMiB     int      `json:"memory_mib"`
	Features      []string `json:"features,omitempty"`
	Devices       bool     `json:"devices,omitempty"`
	// DeviceList is set where the batch system names them.
	DeviceList []Device `json:"device_list,omitempty"`
}

// Class is the same for nodes that are peers: those with the same CPUs, about the same memory, and the same model of GPU or none.
// It rounds memory to the nearest half of a doubling.
func (s *NodeSet) Class() string {
	halfDoublings := math.Round(2 * math.Log2(float64(max(s.MemoryMiB, 1))))
	class := fmt.Sprintf("%d CPUs", s.CPUs)
	if s.MemoryMiB > 1 { // Slurm says 1 where its config gives none
		class += " and about " + units.Format(math.Exp2(halfDoublings/2+20), units.Bytes)
	}
	if s.Devices {
		class += ", with " + cmp.Or(s.GPUs().Model, "GPUs")
	}
	return class
}

// Device is an amount of something that the batch system hands out beside CPUs and memory, such as GPUs or local disk.
type Device struct {
	Kind string `json:"kind,omitempty"`
	// Model is empty if it is not known, or if any will do.
	Model string `json:"model,omitempty"`
	Count int    `json:"count,omitempty"`
	// Resource is the name under which a job asks for it, where each site chooses that.
	Resource string `json:"resource,omitempty"`
}

// IsGPU is also true of a share of one.
func (d Device) IsGPU() bool { return d.Kind == kindGPU || d.Kind == "shard" || d.Kind == "mps" }

// Has reports whether each of the nodes has that much of a device, in use or not.
func (s *NodeSet) Has(wanted Device) bool {
	count := 0
	for _, device := range s.DeviceList {
		if device.Kind == wanted.Kind && (wanted.Model == "" || device.Model == wanted.Model) {
			count += device.Count
		}
	}
	return count >= wanted.Count
}

// Load is how hard the controller is working.
type Load struct {
	// ResponseSeconds is how long it took to say so.
	ResponseSeconds float64 `json:"response_seconds"`
	// Gauges have the names that they get among a result's values.
	Gauges results.Measures `json:"gauges"`
	// Callers and Queries count from the controller's last reset. Queries are the calls that change nothing.
	Callers []Caller `json:"callers"`
	Queries int      `json:"queries"`
}

// Caller is one user's calls to the controller.
type Caller struct {
	User  string `json:"user"`
	Calls int    `json:"calls"`
	// System marks an account under which the batch system's own daemons call.
	System bool `json:"system,omitempty"`
}

// mergeAlike takes a set for each node, and joins those that differ only in name.
// That keeps a large machine's reply small.
func mergeAlike(nodes []NodeSet) []NodeSet {
	var sets []NodeSet
	var members [][]string
	indexOf := map[string]int{}
	for _, node := range nodes {
		name := node.Names
		node.Names = ""
		if !node.State.IsOut() {
			node.Reason = ""
		}
		key := fmt.Sprint(node)
		i, seen := indexOf[key]
		if !seen {
			i = len(sets)
			indexOf[key] = i
			sets = append(sets, node)
			members = append(members, nil)
		}
		members[i] = append(members[i], name)
	}
	for i := range sets {
		sets[i].Names = hostlist.Fold(members[i])
	}
	return sets
}
