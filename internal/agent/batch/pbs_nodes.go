package batch

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// Machine counts hosts, each of which may be several vnodes. It leaves out the queues of reservations, which come and go.
func (p pbs) Machine(ctx context.Context) (Machine, error) {
	table, err := queryQueues(ctx, p.client)
	if err != nil {
		return Machine{}, err
	}
	vnodes, err := queryRecords(ctx, p.client, "", "pbsnodes", "-a", "-v")
	if err != nil {
		return Machine{}, err
	}
	table.executing = withoutReservationQueues(table.executing, vnodes)

	var hosts []string
	vnodesOf := map[string][]record{}
	hasOwnVnodes := map[string]bool{} // by queue
	for _, vnode := range vnodes {
		host := hostOfVnode(vnode)
		if vnodesOf[host] == nil {
			hosts = append(hosts, host)
		}
		vnodesOf[host] = append(vnodesOf[host], vnode)
		hasOwnVnodes[vnode.get("queue")] = true
	}
	nodes := make([]NodeSet, len(hosts))
	for i, host := range hosts {
		nodes[i] = pbsHost(host, vnodesOf[host])
		nodes[i].Queues = pbsQueuesOf(vnodesOf[host], table, hasOwnVnodes)
	}
	return Machine{Queues: table.queues(), NodeSets: mergeAlike(nodes)}, nil
}

// withoutReservationQueues drops the queue of each reservation that holds a vnode, or that is not confirmed yet.
func withoutReservationQueues(queues, vnodes []record) []record {
	holdsVnode := map[string]bool{}
	for _, vnode := range vnodes {
		for _, id := range vnode.list("resv") {
			holdsVnode[sequenceOf(id)] = true
		}
	}
	return slices.DeleteFunc(queues, func(queue record) bool {
		isUnconfirmed := reservationQueue.MatchString(queue.name) && queue.isTrue("acl_user_enable") && !queue.isTrue("enabled")
		return holdsVnode[queue.name] || isUnconfirmed
	})
}

// withoutVnodeIndex gives the c1 of c1[0]. A vnode is usually named after its host in that way.
func withoutVnodeIndex(vnode string) string {
	host, _, _ := strings.Cut(vnode, "[")
	return host
}

func hostOfVnode(vnode record) string {
	return cmp.Or(vnode.get("resources_available.host"), withoutVnodeIndex(vnode.name))
}

// pbsHost adds up a host's vnodes, and gives it the state of the worst one.
func pbsHost(name string, vnodes []record) NodeSet {
	node := NodeSet{Names: name}
	var states, reservations []string
	gpus := 0
	for _, vnode := range vnodes {
		cpus := vnode.number("resources_available.ncpus")
		assigned := vnode.number("resources_assigned.ncpus")
		ownStates := vnode.list("state")
		switch {
		case len(ownStates) == 0:
			ownStates = []string{"no state"}
		case slices.Contains(ownStates, "job-exclusive"):
			assigned = cpus
		case vnode.get("resv") != "":
			// PBS counts what a reservation holds as assigned, though no job runs there. A job is listed once for each CPU.
			assigned = min(assigned, len(vnode.list("jobs")))
		}
		node.CPUs += cpus
		node.AllocatedCPUs += min(assigned, cpus)
		node.MemoryMiB += pbsMebibytes(vnode.get("resources_available.mem"))
		node.Reason = cmp.Or(node.Reason, vnode.get("comment"))
		gpus += vnode.number("resources_available.ngpus")
		states = append(states, ownStates...)
		reservations = append(reservations, vnode.list("resv")...)
	}
	node.Devices = gpus > 0
	node.DeviceList = gpusCounted(gpus)
	slices.Sort(states)
	states = slices.Compact(states)
	node.State = worstState(states, pbsNodeStates)
	node.Native = strings.Join(states, ",")
	switch {
	case node.State == NodeReserved && areAllMaintenance(reservations):
		node.State = NodeMaintenance
	case node.State == NodeIdle && node.AllocatedCPUs > 0:
		node.State = NodeBusy
	}
	return node
}

// areAllMaintenance is false if there are no reservations.
func areAllMaintenance(reservations []string) bool {
	for _, id := range reservations {
		if !isMaintenanceID(id) {
			return false
		}
	}
	return len(reservations) > 0
}

// pbsQueuesOf lists the queues of one host. There are three ways to tie a vnode to a queue: the vnode's
// queue attribute, its partition, and a resource that the queue adds to each chunk by default.
// A job can override such a default, so the defaults are ignored if they would leave the host without a queue.
func pbsQueuesOf(vnodes []record, table queueTable, hasOwnVnodes map[string]bool) []string {
	vnodes = preferThoseWithCPUs(vnodes)
	serving := func(heedsDefaults bool) []string {
		runsOn := func(queue, vnode record) bool {
			tiedTo := vnode.get("queue")
			if tiedTo != "" || hasOwnVnodes[queue.name] {
				return tiedTo == queue.name
			}
			if pbsPartition(vnode) != pbsPartition(queue) {
				return false
			}
			return !heedsDefaults || offersDefaults(vnode, queue)
		}
		return table.serving(func(queue record) bool {
			return slices.ContainsFunc(vnodes, func(vnode record) bool { return runsOn(queue, vnode) })
		})
	}
	if queues := serving(true); len(queues) > 0 {
		return queues
	}
	return serving(false)
}

// preferThoseWithCPUs returns the vnodes that have CPUs, or all of them if none has.
func preferThoseWithCPUs(vnodes []record) []record {
	var withCPUs []record
	for _, vnode := range vnodes {
		if vnode.number("resources_available.ncpus") > 0 {
			withCPUs = append(withCPUs, vnode)
		}
	}
	if len(withCPUs) == 0 {
		return vnodes
	}
	return withCPUs
}

// pbsPartition takes no partition as "pbs-default", which is the name that
// a vnode of the default scheduler gets with its first reservation.
func pbsPartition(object record) string { return cmp.Or(object.get("partition"), "pbs-default") }

// offersDefaults reports whether a vnode has each resource that the queue adds to a chunk. Amounts are not compared.
func offersDefaults(vnode, queue record) bool {
	for _, wanted := range queue.withPrefix("default_chunk.") {
		offered := vnode.list("resources_available." + wanted.name)
		isAmount := pbsSize.MatchString(strings.ToLower(wanted.value))
		isUnsetFlag := wanted.value == "False" && len(offered) == 0
		if !isAmount && !isUnsetFlag && !slices.Contains(offered, wanted.value) {
			return false
		}
	}
	return true
}
