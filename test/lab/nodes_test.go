package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabJ13NodesAreCountedOnce(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", "sed -i /^ReturnToService/d conf/slurm.conf") // or a node that is set down comes back when it next registers
	l.SetSlurmConf("SlurmdTimeout=10")
	l.ConfigureChecks("nodes: {kind: nodes, limits: {available: {warn_below: 100%, fail_below: 50%}}}")
	all := l.Probe().Expect("nodes all", "pass")
	harness.ExpectValues(t, all, harness.Values{"total": 4, "available": 4, "idle": 4})

	l.On("ctl", "scontrol update NodeName=c3 State=DRAIN Reason=test")
	fault := l.BeginFault("J13").Case("one drained")
	report := l.Probe()
	fault.Record(report.Expect("nodes all", "warn limit"), "3 of 4 nodes available", "c3 drained")
	report.Expect("nodes", "warn limit", "c3 drained")
	debug := report.Expect("nodes debug", "warn limit")
	harness.ExpectValues(t, debug, harness.Values{"total": 2, "available": 1, "drained": 1})

	l.Signal("c1", "slurmd", "KILL")
	harness.Eventually(t, "c1 to fall silent", func() bool { return l.On("ctl", "sinfo -h -d -o %N") == "c1" })
	l.On("ctl", "scontrol update NodeName=c4 State=DOWN Reason=test")
	fault = l.BeginFault("J13").Case("one more silent, and a third down")
	report = l.Probe()
	fault.Record(report.Expect("nodes", "fail limit"), "1 of 4 nodes available")
	report.Expect("nodes debug", "fail")
	all = report.Expect("nodes all", "fail limit")
	harness.ExpectValues(t, all, harness.Values{"total": 4, "available": 1, "drained": 1, "down": 1, "silent": 1})
}

// addSleepingNodes adds the queue cloud, with three nodes that are powered down.
func addSleepingNodes(l *harness.Lab) {
	l.T.Helper()
	l.On("ctl", `cat >>conf/slurm.conf <<END
PrivateData=cloud
SuspendProgram=/bin/true
ResumeProgram=/bin/true
NodeName=cloud[1-3] CPUs=4 State=CLOUD
PartitionName=cloud Nodes=cloud[1-3]
SuspendExcNodes=c[1-4]
END`)
	l.SetSlurmConf("SuspendTime=600")
}

func TestLabSleepingCloudNodesAreAvailable(t *testing.T) {
	l := harness.NewLab(t)
	addSleepingNodes(l)
	l.ConfigureChecks("nodes: {kind: nodes, limits: {available: {fail_below: 100%}}}")
	all := l.Probe().Expect("nodes all", "pass")
	harness.ExpectValues(t, all, harness.Values{"total": 7, "available": 7, "sleeping": 3})
}
