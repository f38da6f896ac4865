package batch

import (
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/hostlist"
)

func TestGarbledOutputNamesNoMoreNodesThanAMachineCanHave(t *testing.T) {
	const huge = "n[1-150000]"
	machine := Machine{NodeSets: []NodeSet{{Names: huge}, {Names: huge}, {Names: huge}, {Names: huge}}}
	exited, _ := slurmDialect.Blame(strings.Repeat("srun: error: "+huge+": task 0: Exited with exit code 1\n", 4))
	nodes := machine.NodesFor("", time.Minute)
	if max(len(nodes), len(exited)) > 2*hostlist.MaxHosts {
		t.Errorf("got %d and %d nodes", len(nodes), len(exited))
	}
}

func TestALongWrappedValueIsJoinedOnce(t *testing.T) {
	const lines = 5000
	text := "c1\n    jobs = 0" + strings.Repeat("\n\t,1", lines) + "\n"
	var records []record
	allocations := testing.AllocsPerRun(1, func() { records = readRecords(text, "") })
	if allocations > lines/10 || len(records[0].list("jobs")) != lines+1 {
		t.Errorf("%v allocations gave %.100v", allocations, records)
	}
}
