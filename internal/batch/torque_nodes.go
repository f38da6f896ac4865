package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

func (t torque) Machine(ctx context.Context) (Machine, error) {
	table, err := askQueues(ctx, t.client)
	if err != nil {
		return Machine{}, err
	}
	listing, err := askStanzas(ctx, t.client, "", "pbsnodes", "-a")
	if err != nil {
		return Machine{}, err
	}
	nodes := make([]NodeSet, len(listing))
	for i, listed := range listing {
		nodes[i] = torqueNode(listed)
		nodes[i].Queues = table.serving(func(queue stanza) bool { return torqueRunsOn(queue, nodes[i]) })
	}
	return Machine{Queues: table.queues(), NodeSets: mergeAlike(nodes)}, nil
}

var (
	physicalMemory = regexp.MustCompile(`\bphysmem=(\w+)`)
	// A node's jobs are listed by core, as 0/7.head, 1/7.head or as 0-1,3/7.head.
	coreRange = regexp.MustCompile(`^(\d+)(?:-(\d+))?(?:/|$)`)
)

func torqueNode(listed stanza) NodeSet {
	node := NodeSet{
		Names: listed.name, State: worstState(listed.list("state"), torqueNodeState), Native: listed.get("state"),
		CPUs: leadingNumber(listed.get("np")), Features: listed.list("properties"), Devices: leadingNumber(listed.get("gpus")) > 0,
	}
	if match := physicalMemory.FindStringSubmatch(listed.get("status")); match != nil {
		node.MemoryMiB = pbsMebibytes(match[1])
	}
	for _, cores := range listed.list("jobs") {
		if match := coreRange.FindStringSubmatch(cores); match != nil {
			node.AllocatedCPUs += max(leadingNumber(match[2])-leadingNumber(match[1]), 0) + 1
		}
	}
	if node.AllocatedCPUs = min(node.AllocatedCPUs, node.CPUs); strings.Contains(node.Native, "job-exclusive") {
		node.AllocatedCPUs = node.CPUs
	}
	switch power := listed.get("power_state"); {
	case node.State == NodeDrained:
	case slices.Contains([]string{"Standby", "Suspend", "Sleep", "Hibernate"}, power):
		node.State, node.Native = NodeSleeping, power
	case power != "" && power != "Running":
		node.State, node.Native = NodeDown, power
	case node.State == NodeIdle && node.AllocatedCPUs > 0:
		node.State = NodeBusy
	}
	return node
}

func torqueNodeState(word string) NodeState {
	switch word {
	case "free":
		return NodeIdle
	case "job-exclusive", "job-sharing", "busy":
		return NodeBusy
	case "reserve":
		return NodeReserved
	case "offline":
		return NodeDrained
	case "down":
		return NodeDown
	case "state-unknown", "MOM-list-not-sent":
		return NodeSilent
	}
	return NodeUnknown
}

// torqueRunsOn follows the two ways to tie a queue to nodes: a property that they must have,
// and a list of hosts that is not enforced on submitters, which Maui and Moab read as its nodes.
func torqueRunsOn(queue stanza, node NodeSet) bool {
	if hosts := queue.list("acl_hosts"); len(hosts) > 0 && !queue.holds("acl_host_enable") && !slices.Contains(hosts, node.Names) {
		return false
	}
	_, traits := splitCount(queue.get("resources_default.neednodes"))
	return !slices.ContainsFunc(traits, func(trait string) bool {
		return !strings.Contains(trait, "=") && trait != node.Names && !slices.Contains(node.Features, trait)
	})
}
