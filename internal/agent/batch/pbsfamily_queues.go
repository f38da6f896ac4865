package batch

import (
	"context"
	"slices"
	"strings"
)

// queueTable is the queues of a server, those that run jobs before those that route them.
type queueTable struct {
	executing, routing []stanza
	defaultName        string
}

func askQueues(ctx context.Context, c client) (table queueTable, err error) {
	servers, err := askStanzas(ctx, c, "Server: ", "qstat", "-B", "-f")
	if err != nil {
		return table, err
	}
	table.defaultName = servers[0].get("default_queue")
	queues, err := askStanzas(ctx, c, "Queue: ", "qstat", "-Q", "-f")
	for _, queue := range queues {
		if strings.HasPrefix(strings.ToLower(queue.get("queue_type")), "r") {
			table.routing = append(table.routing, queue)
		} else {
			table.executing = append(table.executing, queue)
		}
	}
	return table, err
}

// withRoutes adds to some queues each routing queue that is wanted and leads to one of them, by however many steps.
func (t queueTable) withRoutes(names []string, wanted func(stanza) bool) []string {
	for before := -1; before < len(names); {
		before = len(names)
		for _, route := range t.routing {
			if wanted(route) && !slices.Contains(names, route.name) && slices.ContainsFunc(route.list("route_destinations"), func(to string) bool { return slices.Contains(names, to) }) {
				names = append(names, route.name)
			}
		}
	}
	return names
}

// serving lists the queues through which a job reaches a node.
func (t queueTable) serving(runsThere func(queue stanza) bool) (names []string) {
	for _, queue := range t.executing {
		if runsThere(queue) {
			names = append(names, queue.name)
		}
	}
	return t.withRoutes(names, func(stanza) bool { return true })
}

func queueWorks(queue stanza) bool { return queue.holds("enabled") && queue.holds("started") }

// queues counts a routing queue as open only if it leads to an open one, or to another server.
func (t queueTable) queues() (queues []Queue) {
	all := slices.Concat(t.executing, t.routing)
	var open []string
	for i, queue := range all {
		if queueWorks(queue) && (i < len(t.executing) || strings.Contains(queue.get("route_destinations"), "@")) {
			open = append(open, queue.name)
		}
	}
	open = t.withRoutes(open, queueWorks)
	for _, listed := range all {
		queue := Queue{Name: listed.name, Open: slices.Contains(open, listed.name), Default: listed.name == t.defaultName, Native: "enabled and started"}
		switch {
		case !listed.holds("enabled"):
			queue.Native = "disabled"
		case !listed.holds("started"):
			queue.Native = "stopped"
		case !queue.Open:
			queue.Native = "a route to no open queue"
		}
		queues = append(queues, queue)
	}
	return queues
}

// worstState reads a node's list of states. A word that stateOf does not know never leaves it available.
func worstState(words []string, stateOf func(word string) NodeState) NodeState {
	if len(words) == 0 {
		return NodeUnknown
	}
	ranking := []NodeState{NodeIdle, NodeSleeping, NodeReserved, NodeBusy, NodeUnknown, NodeMaintenance, NodeSilent, NodeDown, NodeDrained}
	worst := 0
	for _, word := range words {
		worst = max(worst, slices.Index(ranking, stateOf(word)))
	}
	return ranking[worst]
}
