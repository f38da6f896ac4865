package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabJ10Rejected(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", "scontrol create PartitionName=paid Nodes=c4 AllowAccounts=physics; scontrol create PartitionName=staff Nodes=c4 AllowGroups=root")
	l.ConfigureChecks("queue: {kind: job, queue: nope}", "option: {kind: job, args: [--no-such-option]}", "memory: {kind: job, args: [--mem=9T]}",
		"time: {kind: job, queue: debug, walltime: 2h}", "width: {kind: job, nodes: 9}", "group: {kind: job, queue: staff}",
		"account: {kind: job, queue: paid, args: [--account=ops]}", "good: {kind: job}")
	fault := l.BeginFault("J10")
	report := l.Probe()
	fault.Case("no such queue").Record(report.Expect("queue", "fail rejected submit"), "Invalid partition name specified")
	report.Expect("option", "fail rejected submit", "no-such-option")
	report.Expect("memory", "fail rejected submit", "Memory specification")
	fault.Case("a limit that never clears").Record(report.Expect("time", "fail rejected queue"), "PartitionTimeLimit")
	report.Expect("width", "fail rejected queue", "PartitionNodeLimit")
	report.Expect("group", "fail rejected", "group")
	fault.Case("the wrong account").Record(report.Expect("account", "fail rejected"), "account not known, so it can't use this partition")
	report.Expect("good", "pass")
	l.ExpectNothingLeft()
}

func TestLabCtrlCLeavesNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("one: {kind: job}", "two: {kind: fabric}", "three: {kind: storage, from: compute, path: /mnt/scratch/canary}")
	l.FillCluster()
	for _, args := range [][]string{{"probe", "--format=json"}, {"run"}} {
		running := l.Start(args...)
		l.AwaitCanaries(3)
		if stopped := running.Stop("INT"); args[0] == "probe" {
			harness.ParseProbe(t, stopped).Expect("one", "unknown")
		}
		if left := l.Canaries(); len(left) > 0 {
			t.Errorf("%s left the jobs %v", args[0], left)
		}
		l.ExpectNothingLeft()
	}
}

// The wrapper runs a job that succeeds, under the canary's name, and drops the canary's script.
func TestLabAJobWithoutItsTokenNeverPasses(t *testing.T) {
	l := harness.NewLab(t)
	l.WrapCommand("sbatch", `proof=$(echo ~/.hpcanary/hpcanary-*/proof)
printf 'hpcanary 0123456789abcdef start c1 1\nhpcanary 0123456789abcdef end 0 2\n' >>"$proof"
exec /usr/bin/sbatch "$@" --wrap true`)
	l.ConfigureChecks("batch: {kind: job}")
	l.Probe().Expect("batch", "fail lost", "COMPLETED", "no proof")
	l.ExpectNothingLeft()
}
