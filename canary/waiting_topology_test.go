package canary

import (
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

func TestAWaitIsWeighedByTheNodesThatMayShareTheJob(t *testing.T) {
	// expect takes the idle and the busy nodes of four racks. The rest are drained.
	expect := func(domains []batch.Domain, needs batch.Needs, idle, busy string, blockedBy results.Reason, mayStall bool) {
		t.Helper()
		machine := &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true, Default: true}}, Topology: batch.Topology{Domains: domains}}
		for node := range hostlist.Set("n[01-16]") {
			set := batch.NodeSet{Names: node, Queues: []string{"q"}, State: batch.NodeDrained, CPUs: 4}
			if hostlist.Set(idle)[node] {
				set.State = batch.NodeIdle
			} else if hostlist.Set(busy)[node] {
				set.State = batch.NodeBusy
				set.AllocatedCPUs = 4
			}
			machine.NodeSets = append(machine.NodeSets, set)
		}
		found := assessWait(batch.Job{Obstacle: batch.ForNodes, Needs: needs}, machine, time.Minute)
		if found.blockedBy != blockedBy || (len(found.idle) > 0) != mayStall || found.isBusy() != (busy != "") {
			t.Errorf("with %s idle and %s busy: got %+v", idle, busy, found)
		}
	}
	const oneInEach = "n[01,05,09,13]"
	pair := batch.Needs{Nodes: 2}
	expect(racksAsDomains(), pair, oneInEach, "", results.ReasonClosed, false)
	expect(racksAsDomains(), pair, oneInEach, "n02", "", false)
	expect(racksAsDomains(), pair, "n[01-02]", "", "", true)
	expect(racksAsDomains(), batch.Needs{Nodes: 2, Segment: 1}, oneInEach, "", "", true)
	expect(nil, pair, oneInEach, "", "", true)

	// Nodes in no switch may not get the job, and may yet.
	lastInNoSwitch := racksAsDomains()
	lastInNoSwitch[3].Unsure = true
	expect(lastInNoSwitch, batch.Needs{Nodes: 1}, "n[13-16]", "n[01-12]", "", false)
	expect(lastInNoSwitch, pair, "n[13-16]", "", "", false)
}
