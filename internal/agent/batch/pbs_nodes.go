package batch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/hostlist"
)

// Machine counts hosts, each of which may be several vnodes. It leaves out the queues of reservations, which come and go.
func (p pbs) Machine(ctx context.Context) (Machine, error) {
	table, err := askQueues(ctx, p.client)
	if err != nil {
		return Machine{}, err
	}
	vnodes, err := askStanzas(ctx, p.client, "", "pbsnodes", "-a", "-v")
	if err != nil {
		return Machine{}, err
	}
	var hosts []string
	byHost := map[string][]stanza{}
	tied := map[string]bool{}
	booked := map[string]bool{}
	for _, vnode := range vnodes {
		host := hostOfVnode(vnode)
		if byHost[host] == nil {
			hosts = append(hosts, host)
		}
		byHost[host] = append(byHost[host], vnode)
		tied[vnode.get("queue")] = true
		for _, id := range vnode.list("resv") {
			booked[sequenceOf(id)] = true
		}
	}
	table.executing = slices.DeleteFunc(table.executing, func(queue stanza) bool {
		unconfirmed := reservationQueue.MatchString(queue.name) && queue.holds("acl_user_enable") && !queue.holds("enabled")
		return booked[queue.name] || unconfirmed
	})
	nodes := make([]NodeSet, len(hosts))
	for i, host := range hosts {
		nodes[i] = pbsHost(host, byHost[host])
		nodes[i].Queues = pbsQueuesOf(byHost[host], table, tied)
	}
	return Machine{Queues: table.queues(), NodeSets: mergeAlike(nodes)}, nil
}

func hostOfVnode(vnode stanza) string {
	name, _, _ := strings.Cut(vnode.name, "[")
	return cmp.Or(vnode.get("resources_available.host"), name)
}

// pbsHost gives a host the state of its worst vnode.
func pbsHost(name string, vnodes []stanza) NodeSet {
	node := NodeSet{Names: name}
	var states, reservations []string
	for _, vnode := range vnodes {
		cpus := leadingNumber(vnode.get("resources_available.ncpus"))
		assigned := leadingNumber(vnode.get("resources_assigned.ncpus"))
		own := vnode.list("state")
		switch {
		case len(own) == 0:
			own = []string{"no state"}
		case vnode.get("jobs") == "" && vnode.get("resv") != "": // what a reservation holds counts as assigned
			assigned = 0
		case slices.Contains(own, "job-exclusive"):
			assigned = cpus
		}
		node.CPUs = node.CPUs + cpus
		node.AllocatedCPUs = node.AllocatedCPUs + min(assigned, cpus)
		node.MemoryMiB += pbsMebibytes(vnode.get("resources_available.mem"))
		node.Devices = node.Devices || leadingNumber(vnode.get("resources_available.ngpus")) > 0
		states = append(states, own...)
		reservations = append(reservations, vnode.list("resv")...)
	}
	states = slices.Compact(slices.Sorted(slices.Values(states)))
	node.State = worstState(states, pbsNodeState)
	node.Native = strings.Join(states, ",")
	switch {
	case node.State == NodeReserved && len(reservations) > 0 && !slices.ContainsFunc(reservations, func(id string) bool { return id[0] != 'M' }):
		node.State = NodeMaintenance
	case node.State == NodeIdle && node.AllocatedCPUs > 0:
		node.State = NodeBusy
	}
	return node
}

func pbsNodeState(word string) NodeState {
	switch word {
	case "free":
		return NodeIdle
	case "job-busy", "job-exclusive", "job-sharing", "busy", "provisioning", "wait-provisioning":
		return NodeBusy
	case "resv-exclusive":
		return NodeReserved
	case "sleep":
		return NodeSleeping
	case "offline", "offline_by_mom":
		return NodeDrained
	case "maintenance":
		return NodeMaintenance
	case "down", "Stale", "unresolvable":
		return NodeDown
	case "state-unknown":
		return NodeSilent
	}
	return NodeUnknown
}

// pbsQueuesOf follows the three ways to tie a vnode to a queue: its queue attribute, its partition,
// and a resource that the queue adds to each chunk. A job can override the last, so that never leaves a host without a queue.
func pbsQueuesOf(vnodes []stanza, table queueTable, tied map[string]bool) []string {
	if working := slices.DeleteFunc(slices.Clone(vnodes), func(vnode stanza) bool { return leadingNumber(vnode.get("resources_available.ncpus")) == 0 }); len(working) > 0 {
		vnodes = working
	}
	serving := func(byDefault bool) []string {
		return table.serving(func(queue stanza) bool {
			return slices.ContainsFunc(vnodes, func(vnode stanza) bool {
				if own := vnode.get("queue"); own != "" || tied[queue.name] {
					return own == queue.name
				}
				return pbsPartition(vnode) == pbsPartition(queue) && (!byDefault || offersDefaults(vnode, queue))
			})
		})
	}
	if queues := serving(true); len(queues) > 0 {
		return queues
	}
	return serving(false)
}

// pbsPartition allows for the name that a vnode of the default scheduler gets with its first reservation.
func pbsPartition(object stanza) string { return cmp.Or(object.get("partition"), "pbs-default") }

func offersDefaults(vnode, queue stanza) bool {
	return !slices.ContainsFunc(queue.under("default_chunk."), func(wanted attribute) bool {
		offered := vnode.list("resources_available." + wanted.name)
		isAmount := pbsSize.MatchString(strings.ToLower(wanted.value))
		return !isAmount && !slices.Contains(offered, wanted.value) && (wanted.value != "False" || len(offered) > 0)
	})
}

var (
	reservedVnode = regexp.MustCompile(`[(+]([^():+]+)`)
	vnodeIndex    = regexp.MustCompile(`\[.*`)
)

// Reservations gives the next occurrence of a standing one. A vnode is taken to be named after its host, as in c1[0].
func (p pbs) Reservations(ctx context.Context) (reservations []Reservation, err error) {
	text, _, err := askPBSFamily(ctx, p.client, 1, "pbs_rstat", "-f")
	for _, listed := range readStanzas(text, "Resv ID: ") {
		var hosts []string
		for _, match := range reservedVnode.FindAllStringSubmatch(listed.get("resv_nodes"), -1) {
			hosts = append(hosts, vnodeIndex.ReplaceAllString(match[1], ""))
		}
		start, startErr := time.ParseInLocation(time.ANSIC, listed.get("reserve_start"), time.Local)
		end, endErr := time.ParseInLocation(time.ANSIC, listed.get("reserve_end"), time.Local)
		if len(hosts) > 0 && startErr == nil && endErr == nil {
			reservations = append(reservations, Reservation{
				Name: sequenceOf(listed.name), Nodes: hostlist.Fold(slices.Compact(slices.Sorted(slices.Values(hosts)))),
				StartsIn: time.Until(start), EndsIn: time.Until(end),
				Maintenance: listed.name[0] == 'M' || strings.Contains(strings.ToLower(listed.get("Reserve_Name")), "maint"),
			})
		}
	}
	return reservations, err
}
