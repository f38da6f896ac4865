package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabJ10Rejected(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", "scontrol create PartitionName=paid Nodes=c4 AllowAccounts=physics")
	l.On("ctl", "scontrol create PartitionName=staff Nodes=c4 AllowGroups=root")
	l.ConfigureChecks(
		"queue: {kind: job, queue: nope}",
		"option: {kind: job, args: [--no-such-option]}",
		"memory: {kind: job, args: [--mem=9T]}",
		"time: {kind: job, queue: debug, walltime: 2h}",
		"width: {kind: job, nodes: 9}",
		"group: {kind: job, queue: staff}",
		"account: {kind: job, queue: paid, args: [--account=ops]}",
		"good: {kind: job}")

	fault := l.BeginFault("J10")
	report := l.Probe()
	noQueue := report.Expect("queue", "fail rejected submit")
	fault.Case("no such queue").Record(noQueue, "Invalid partition name specified")
	tooLong := report.Expect("time", "fail rejected queue")
	fault.Case("a limit that never clears").Record(tooLong, "PartitionTimeLimit")
	if harness.SlurmRelease(t) < "24.05" {
		wrongAccount := report.Expect("account", "fail rejected")
		fault.Case("the wrong account").Record(wrongAccount, "account not known, so it can't use this partition")
	} else { // it heeds AllowAccounts only with slurmdbd
		report.Expect("account", "pass")
	}
	report.Expect("option", "fail rejected submit", "no-such-option")
	report.Expect("memory", "fail rejected submit", "Memory specification")
	report.Expect("width", "fail rejected queue", "PartitionNodeLimit")
	report.Expect("group", "fail rejected", "group")
	report.Expect("good", "pass")
	l.ExpectNothingLeft()
}

func TestLabCtrlCLeavesNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"one: {kind: job}",
		"two: {kind: fabric}",
		"three: {kind: storage, from: compute, path: /mnt/scratch/canary}")
	l.FillCluster()
	interrupt := func(args ...string) harness.Output {
		t.Helper()
		running := l.Start(args...)
		l.AwaitCanaries(3)
		stopped := running.Stop("INT")
		left := l.Canaries()
		if len(left) > 0 {
			t.Errorf("%s left the jobs %v", args[0], left)
		}
		l.ExpectNothingLeft()
		return stopped
	}
	probe := interrupt("probe", "--format=json")
	harness.ParseProbe(t, probe).Expect("one", "unknown")
	interrupt("run")
}

// The wrapper drops the canary's script, and runs a job that succeeds under the canary's name.
// It also writes a proof, with another token.
func TestLabAJobWithoutItsTokenNeverPasses(t *testing.T) {
	l := harness.NewLab(t)
	l.WrapCommand("sbatch", `proof=$(echo ~/.hpcanary/hpcanary-*/proof)
		printf 'hpcanary 0123456789abcdef start c1 1\nhpcanary 0123456789abcdef end 0 2\n' >>"$proof"
		exec /usr/bin/sbatch "$@" --wrap true`)
	l.ConfigureChecks("batch: {kind: job}")
	l.Probe().Expect("batch", "fail lost", "COMPLETED", "no proof")
	l.ExpectNothingLeft()
}
