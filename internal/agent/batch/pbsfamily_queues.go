package batch

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// queueTable is the queues of a server. An executing queue runs jobs, and a routing queue passes them on.
type queueTable struct {
	server             record
	executing, routing []record
	defaultName        string
}

func queryQueues(ctx context.Context, c client) (queueTable, error) {
	server, err := queryServer(ctx, c)
	if err != nil {
		return queueTable{}, err
	}
	queues, err := queryRecords(ctx, c, "Queue: ", "qstat", "-Q", "-f")
	if err != nil {
		return queueTable{}, err
	}
	table := queueTable{server: server, defaultName: server.get("default_queue")}
	for _, queue := range queues {
		queueType := strings.ToLower(queue.get("queue_type"))
		if strings.HasPrefix(queueType, "r") {
			table.routing = append(table.routing, queue)
		} else {
			table.executing = append(table.executing, queue)
		}
	}
	return table, nil
}

// withRoutes adds to the named queues each wanted routing queue that leads to one of them, by however many steps.
func (t queueTable) withRoutes(names []string, wanted func(route record) bool) []string {
	isNamed := func(queue string) bool { return slices.Contains(names, queue) }
	for {
		before := len(names)
		for _, route := range t.routing {
			if !wanted(route) || isNamed(route.name) {
				continue
			}
			if slices.ContainsFunc(route.list("route_destinations"), isNamed) {
				names = append(names, route.name)
			}
		}
		if len(names) == before {
			return names
		}
	}
}

// serving lists the queues through which a job reaches a node: those that run jobs there, and the routes to them.
func (t queueTable) serving(runsThere func(queue record) bool) []string {
	var names []string
	for _, queue := range t.executing {
		if runsThere(queue) {
			names = append(names, queue.name)
		}
	}
	return t.withRoutes(names, func(record) bool { return true })
}

func queueWorks(queue record) bool { return queue.isTrue("enabled") && queue.isTrue("started") }

// openNames counts a routing queue as open only if it leads to an open queue, or to another server.
func (t queueTable) openNames() []string {
	var open []string
	for _, queue := range t.executing {
		if queueWorks(queue) {
			open = append(open, queue.name)
		}
	}
	for _, route := range t.routing {
		leavesServer := strings.Contains(route.get("route_destinations"), "@")
		if leavesServer && queueWorks(route) {
			open = append(open, route.name)
		}
	}
	return t.withRoutes(open, queueWorks)
}

func (t queueTable) queues() []Queue {
	open := t.openNames()
	var queues []Queue
	for _, listed := range slices.Concat(t.executing, t.routing) {
		queue := Queue{
			Name:    listed.name,
			Open:    slices.Contains(open, listed.name),
			Default: listed.name == t.defaultName,
		}
		switch {
		case !listed.isTrue("enabled"):
			queue.Native = "disabled"
		case !listed.isTrue("started"):
			queue.Native = "stopped"
		case !queue.Open:
			queue.Native = "a route to no open queue"
		default:
			queue.Native = "enabled and started"
		}
		queues = append(queues, queue)
	}
	return queues
}

var pbsFamilyBestFirst = []NodeState{
	NodeIdle, NodeSleeping, NodeReserved, NodeBusy, NodeUnknown, NodeMaintenance, NodeSilent, NodeDown, NodeDrained,
}

// worstState reads a node's list of states. A word that is not in the table never leaves the node available.
func worstState(words []string, table map[string]NodeState) NodeState {
	if len(words) == 0 {
		return NodeUnknown
	}
	worst := 0
	for _, word := range words {
		rank := slices.Index(pbsFamilyBestFirst, cmp.Or(table[word], NodeUnknown))
		worst = max(worst, rank)
	}
	return pbsFamilyBestFirst[worst]
}
