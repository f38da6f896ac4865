package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

func (t torque) Machine(ctx context.Context) (Machine, error) {
	table, err := queryQueues(ctx, t.client)
	if err != nil {
		return Machine{}, err
	}
	listing, err := queryRecords(ctx, t.client, "", "pbsnodes", "-a")
	if err != nil {
		return Machine{}, err
	}
	hostsByQueue := torqueQueueHosts(table.executing, listing)
	nodes := make([]NodeSet, len(listing))
	for i, listed := range listing {
		node := torqueNode(listed)
		node.Queues = table.serving(func(queue record) bool {
			hosts, isConfined := hostsByQueue[queue.name]
			if isConfined && !hosts[node.Names] {
				return false
			}
			return hasNeededProperties(node, queue)
		})
		nodes[i] = node
	}
	return Machine{Queues: table.queues(), NodeSets: mergeAlike(nodes)}, nil
}

// torqueQueueHosts gives the hosts of each queue that is confined to some.
// Maui and Moab take a queue's acl_hosts as its nodes, if that list is not enforced on submitters.
func torqueQueueHosts(queues, nodes []record) map[string]map[string]bool {
	known := map[string]bool{}
	for _, node := range nodes {
		known[node.name] = true
	}
	hostsByQueue := map[string]map[string]bool{}
	for _, queue := range queues {
		hosts := queue.list("acl_hosts")
		namesNode := slices.ContainsFunc(hosts, func(host string) bool { return known[host] })
		if namesNode && !queue.isTrue("acl_host_enable") {
			hostsByQueue[queue.name] = hostlist.SetOf(hosts)
		}
	}
	return hostsByQueue
}

var (
	physicalMemory = regexp.MustCompile(`\bphysmem=(\w+)`)
	// coreRange matches the cores in a node's list of jobs, which reads as 0/7.head, 1/7.head or as 0-1,3/7.head.
	coreRange = regexp.MustCompile(`^(\d+)(?:-(\d+))?(?:/|$)`)
)

func torqueNode(listed record) NodeSet {
	node := NodeSet{
		Names:      listed.name,
		State:      worstState(listed.list("state"), torqueNodeStates),
		Native:     listed.get("state"),
		Reason:     listed.get("note"),
		CPUs:       listed.number("np"),
		Features:   listed.list("properties"),
		Devices:    listed.number("gpus") > 0,
		DeviceList: gpusCounted(listed.number("gpus")),
	}
	if match := physicalMemory.FindStringSubmatch(listed.get("status")); match != nil {
		node.MemoryMiB = pbsMebibytes(match[1])
	}
	node.AllocatedCPUs = min(coresInUse(listed), node.CPUs)
	if strings.Contains(node.Native, "job-exclusive") {
		node.AllocatedCPUs = node.CPUs
	}
	power := listed.get("power_state")
	switch {
	case node.State == NodeDrained: // it stays so, whatever its power state
	case hasWord("Standby Suspend Sleep Hibernate", power):
		node.State = NodeSleeping
		node.Native = power
	case power != "" && power != "Running":
		node.State = NodeDown
		node.Native = power
	case node.State == NodeIdle && node.AllocatedCPUs > 0:
		node.State = NodeBusy
	}
	return node
}

func coresInUse(node record) int {
	cores := 0
	for _, item := range node.list("jobs") {
		if match := coreRange.FindStringSubmatch(item); match != nil {
			first := leadingNumber(match[1])
			last := max(leadingNumber(match[2]), first)
			cores += last - first + 1
		}
	}
	return cores
}

var torqueNodeStates = map[string]NodeState{
	"free":              NodeIdle,
	"job-exclusive":     NodeBusy,
	"job-sharing":       NodeBusy,
	"busy":              NodeBusy,
	"reserve":           NodeReserved,
	"offline":           NodeDrained,
	"down":              NodeDown,
	"state-unknown":     NodeSilent,
	"MOM-list-not-sent": NodeSilent,
}

// hasNeededProperties reports whether the node has what the queue's neednodes asks for.
// Only a manager is shown neednodes, so for any other account this is true of every node.
func hasNeededProperties(node NodeSet, queue record) bool {
	_, properties := splitCount(queue.get("resources_default.neednodes"))
	for _, property := range properties {
		isSetting := strings.Contains(property, "=")
		if !isSetting && property != node.Names && !slices.Contains(node.Features, property) {
			return false
		}
	}
	return true
}
