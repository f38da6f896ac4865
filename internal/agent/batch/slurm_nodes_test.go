package batch

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// The words are those of sinfo's manual and source, from 20.11 to 26.05.
func TestSlurmNodeStates(t *testing.T) {
	for want, natives := range map[NodeState]string{
		NodeIdle: "idle idle+cloud idle+dynamic_norm idle+power_down idle! idle@ idle+reboot_requested",
		NodeBusy: "allocated alloc allocated+ mixed mix- mixed- mixed+planned " +
			"completing idle+completing mixed@ allocated+powering_up",
		NodeReserved:    "reserved idle+reserved planned plnd idle+planned blocked idle+blocked perfctrs npc",
		NodeSleeping:    "idle~ idle% idle# idle+cloud+powered_down idle+powering_down idle+cloud+not_responding+powering_up",
		NodeDrained:     "drained drain draining drng idle+drain mixed+drain drained~ idle+drain+powered_down reboot",
		NodeDown:        "down down~ fail failing inval idle+drain+invalid_reg down+cloud+powered_down reboot^ down+reboot_issued",
		NodeSilent:      "idle* down* allocated* unknown* idle+not_responding mixed+maintenance+not_responding",
		NodeMaintenance: "maint mixed$ idle+maintenance+reserved",
		NodeUnknown:     "unknown unk hibernating idle+quarantined idle? mixed&",
	} {
		for native := range strings.FieldsSeq(natives) {
			if got := slurmNodeState(native); got != want {
				t.Errorf("%s is %s, not %s", native, want, got)
			}
		}
	}
	if got := slurmNodeState(""); got != NodeUnknown {
		t.Errorf("no state at all is %s", got)
	}
}

func TestSinfoCountsEachNodeOnce(t *testing.T) {
	machine, err := machineFrom(t, `CLUSTER: alpha
n1|standard*|up|0/8/0/8|1000|a,b|(null)|1:00:00|idle|idle
n1|debug|down|0/8/0/8|1000|a,b|(null)|1:00:00|idle|idle
n2|standard*|up|4/4/0/8|1000+|a|gpu:2|1:00:00|mixed|
n3|standard*|up|4/4/0/8|1000+|a|gpu:2|1:00:00|mixed|
x1|standard*|up|0/8/0/8|1000|a|(null)|1:00:00|idle|idle+external
n4|standard*|up|0/0/8/8|1000|a|(null)|1:00:00|future|future
`)
	if err != nil || len(machine.NodeSets) != 2 || len(machine.Queues) != 2 || machine.Queues[1].Open {
		t.Fatalf("got %+v, %v", machine, err)
	}
	if both := machine.NodeSets[0]; both.Names != "n1" || len(both.Queues) != 2 || both.Devices {
		t.Errorf("got %+v", both)
	}
	if old := machine.NodeSets[1]; old.Names != "n[2-3]" || old.State != NodeBusy || old.AllocatedCPUs != 4 || !old.Devices {
		t.Errorf("rows without StateComplete gave %+v", old)
	}
}

func TestSinfoRowsThatCannotBeReadAreNoNodes(t *testing.T) {
	for _, listing := range []string{"", "compute-highmem-rack0      0/8/0/8   idle\n", "n1|standard|up|0/8/0/8|1000|idle\n"} {
		if machine, err := machineFrom(t, listing); finding(err) != "unknown protocol" {
			t.Errorf("%q gave %+v, %v", listing, machine, err)
		}
	}
}

func TestSlurmReservations(t *testing.T) {
	const listing = "ReservationName=maint StartTime=1060 EndTime=4600 Duration=00:59:00 " +
		"Nodes=c[1-4] NodeCnt=4 Flags=MAINT,SPEC_NODES Users=root\n"
	got := parseReservations(listing, time.Unix(1000, 0))
	want := Reservation{Name: "maint", Nodes: "c[1-4]", Maintenance: true, StartsIn: time.Minute, EndsIn: time.Hour}
	if len(got) != 1 || !reflect.DeepEqual(got[0], want) {
		t.Errorf("got %+v", got)
	}
}

func machineFrom(t *testing.T, listing string) (Machine, error) {
	t.Helper()
	return openAnswering("slurm", process.Output{Stdout: listing}).Machine(t.Context())
}
