package canary

import (
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/store"
	"hpcanary/results"
)

func nodes(names string, state batch.NodeState, allocated int) batch.NodeSet {
	return batch.NodeSet{Names: names, Queues: []string{"q"}, State: state, CPUs: 8, AllocatedCPUs: allocated, MemoryMiB: 1000}
}

func machineOf(sets ...batch.NodeSet) *batch.Machine {
	return &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true}}, NodeSets: sets}
}

func TestAWaitIsAssessedByTheNodesThatFit(t *testing.T) {
	expect := func(needs batch.Needs, machine *batch.Machine, blockedBy results.Reason, othersRun bool, idle string) {
		t.Helper()
		needs.Queues = []string{"q"}
		got := assessWait(batch.Job{Obstacle: batch.ForNodes, Needs: needs}, machine, 2*time.Minute)
		if got.blockedBy != blockedBy || got.othersRun != othersRun || hostlist.Fold(got.idle) != idle {
			t.Errorf("got %+v", got)
		}
	}
	full := nodes("n[1-2]", batch.NodeBusy, 8)
	free := nodes("n3", batch.NodeIdle, 0)
	expect(batch.Needs{}, machineOf(full), "", true, "")
	expect(batch.Needs{}, machineOf(full, free), "", true, "n3")
	expect(batch.Needs{}, machineOf(free), "", false, "n3")
	expect(batch.Needs{}, nil, "", false, "")
	for _, needs := range []batch.Needs{{Nodes: 2}, {Required: "n1"}, {Excluded: "n3"}, {Opaque: true}} {
		expect(needs, machineOf(full, free), "", true, "")
	}
	expect(batch.Needs{MemoryMiB: 2000}, machineOf(full, free), "", false, "")
	allOut := machineOf(nodes("n1", batch.NodeSilent, 8), nodes("n2", batch.NodeDrained, 8))
	expect(batch.Needs{}, allOut, results.ReasonClosed, false, "")
	expect(batch.Needs{Required: "n3"}, machineOf(full, nodes("n3", batch.NodeDown, 0)), results.ReasonClosed, false, "")
	expect(batch.Needs{}, machineOf(nodes("n1", batch.NodeUnknown, 0)), "", false, "")
	expect(batch.Needs{}, machineOf(full, nodes("n3", batch.NodeReserved, 0)), "", true, "")

	reserved := machineOf(free)
	reserved.Reservations = []batch.Reservation{{Name: "m", Nodes: "n3", Maintenance: true, StartsIn: time.Minute, EndsIn: time.Hour}}
	expect(batch.Needs{}, reserved, results.ReasonMaintenance, false, "")
	expect(batch.Needs{Reservation: "m"}, reserved, "", false, "n3")
	reserved.Reservations[0].StartsIn = 10 * time.Minute
	expect(batch.Needs{}, reserved, "", false, "n3")
}

func TestAStallNeedsTheSameNodesIdleThroughout(t *testing.T) {
	start := time.Now()
	tracked := trackedJob{order: Order{MaxWait: time.Hour}, entry: store.Job{Submitted: start}}
	followed := &directJob{trackedJob: tracked, lastPoll: start}
	expect := func(minute time.Duration, idle []string, since time.Duration) {
		t.Helper()
		followed.trackIdle(idle, 1, start.Add(minute*time.Minute))
		if !followed.entry.IdleSince.Equal(start.Add(since * time.Minute)) {
			t.Errorf("idle since %v", followed.entry.IdleSince.Sub(start))
		}
	}
	expect(1, []string{"n1", "n2"}, 1)
	expect(2, []string{"n2", "n3"}, 1)
	expect(3, []string{"n1", "n3"}, 3)
}

func TestDedicatedTimeIsMaintenanceWhateverTheReservations(t *testing.T) {
	machine := machineOf(nodes("n1", batch.NodeIdle, 0))
	machine.Reservations = []batch.Reservation{{Name: "R1", Nodes: "n1", StartsIn: 168 * time.Hour, EndsIn: 169 * time.Hour}}
	job := batch.Job{Obstacle: batch.ForDedicatedTime, Needs: batch.Needs{Queues: []string{"q"}}}
	if got := assessWait(job, machine, time.Minute); got.blockedBy != results.ReasonMaintenance {
		t.Errorf("got %+v", got)
	}
}

func TestALimitOrAnUnknownReasonIsBusyOnlyIfItCanClear(t *testing.T) {
	elsewhere := nodes("m1", batch.NodeBusy, 8)
	elsewhere.Queues = []string{"other"}
	full := nodes("n1", batch.NodeBusy, 8)
	free := nodes("n2", batch.NodeIdle, 0)
	assess := func(obstacle batch.Obstacle, sets ...batch.NodeSet) assessment {
		return assessWait(batch.Job{Obstacle: obstacle, Needs: batch.Needs{Queues: []string{"q"}}}, machineOf(sets...), time.Minute)
	}
	if got := assess(batch.ForLimit, free, elsewhere); !got.isBusy() || got.idle != nil {
		t.Errorf("beside work in another queue, a limit gave %+v", got)
	}
	if got := assess(batch.ForLimit, free); got.isBusy() || !got.obstacle.IsRefusal() {
		t.Errorf("on an empty machine, a limit gave %+v", got)
	}
	if got := assess(batch.ForUnknown, full); got.isBusy() {
		t.Errorf("on a full machine, an unknown reason gave %+v", got)
	}
	if got := assess(batch.ForUnknown, free); len(got.idle) == 0 {
		t.Errorf("on an empty machine, an unknown reason gave %+v", got)
	}
}

func TestARefusalIsBelievedOnlyIfItLasts(t *testing.T) {
	start := time.Now()
	followed := &directJob{trackedJob: trackedJob{order: Order{MaxWait: 5 * time.Minute}}}
	expect := func(second time.Duration, obstacle batch.Obstacle, want bool) {
		t.Helper()
		at := start.Add(second * time.Second)
		followed.trackRefusal(obstacle, at)
		if followed.refusal.hasLasted(at) != want {
			t.Errorf("at %d s, %s: want %t", second, obstacle, want)
		}
	}
	expect(0, batch.ForChange, false)
	expect(200, batch.ForChange, false)
	expect(260, batch.ForNodes, false)
	expect(320, batch.ForChange, false)
	expect(620, batch.ForChange, true)
	expect(680, batch.ForOthers, false)
	expect(740, batch.ForNothing, false)
	expect(750, batch.ForNothing, true)
}
