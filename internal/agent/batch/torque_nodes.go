package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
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
	known := map[string]bool{}
	for i, listed := range listing {
		nodes[i] = torqueNode(listed)
		known[listed.name] = true
	}
	confined := map[string]map[string]bool{}
	for _, queue := range table.executing {
		// Maui and Moab take a list of hosts that is not enforced on submitters as the queue's nodes.
		if hosts := queue.list("acl_hosts"); !queue.holds("acl_host_enable") && slices.ContainsFunc(hosts, func(host string) bool { return known[host] }) {
			confined[queue.name] = hostlist.SetOf(hosts)
		}
	}
	for i, node := range nodes {
		nodes[i].Queues = table.serving(func(queue stanza) bool {
			return (confined[queue.name] == nil || confined[queue.name][node.Names]) && hasNeededProperties(node, queue)
		})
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
	node.AllocatedCPUs = min(node.AllocatedCPUs, node.CPUs)
	if strings.Contains(node.Native, "job-exclusive") {
		node.AllocatedCPUs = node.CPUs
	}
	switch power := listed.get("power_state"); {
	case node.State == NodeDrained:
	case slices.Contains([]string{"Standby", "Suspend", "Sleep", "Hibernate"}, power):
		node.State = NodeSleeping
		node.Native = power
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

// hasNeededProperties holds of every node unless the account is a manager, as no other is shown neednodes.
func hasNeededProperties(node NodeSet, queue stanza) bool {
	_, traits := splitCount(queue.get("resources_default.neednodes"))
	return !slices.ContainsFunc(traits, func(trait string) bool {
		return !strings.Contains(trait, "=") && trait != node.Names && !slices.Contains(node.Features, trait)
	})
}
