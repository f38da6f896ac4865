package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabJ5ControllerDead(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}", "nodes: {kind: nodes}", "controller: {kind: controller}", "login: {kind: ssh}")
	l.Signal("ctl", "slurmctld", "KILL")
	fault := l.BeginFault("J5").Case("killed")
	report := l.Probe()
	fault.Record(report.Expect("batch", "fail controller submit"), "Unable to contact slurm controller")
	report.Expect("nodes", "fail controller")
	report.Expect("controller", "fail controller")
	report.Expect("login", "pass")
	l.StartService("ctl", "slurmctld")
	l.ExpectNothingLeft()
}

func TestLabJ5J6ASubmitToAFrozenControllerRunsOnce(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 3s, timeout: 5s, max_wait: 4s}")
	l.Probe().ExpectAllPass()
	l.FillCluster()
	l.Signal("ctl", "slurmctld", "STOP")
	frozen := l.BeginFault("J5").Case("frozen")
	lost := l.BeginFault("J6")
	daemon := l.StartDaemon()
	failed := frozen.Record(l.Await("batch", "fail controller"))
	token := harness.Note(failed, "token")
	l.AwaitRounds("batch", 1).Expect("batch", "fail controller")

	// The controller wakes, and takes the submit that hpcanary gave up on.
	l.Signal("ctl", "slurmctld", "CONT")
	found := l.Await("batch", "warn busy")
	lost.Case("found again, once the controller answers").Record(found)
	isSameJob := harness.Note(found, "token") == token && harness.Note(found, "job") != ""
	if !isSameJob || l.JobsEverSubmitted() != 2 { // the first probe had a job too
		t.Fatalf("want the job with the token %s found again, alone; got %v among %v", token, found.Notes, l.Canaries())
	}

	l.EmptyCluster()
	passed := awaitPassOf(l, "batch", token)
	lost.Case("the same job, once there is room").Record(passed)
	daemon.Stop("INT")
	l.ExpectNothingLeft()
}

func TestLabJ7MungeIsDownOnOneLoginNode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}", "nodes: {kind: nodes}")
	l.StopService("login1", "munged")
	fault := l.BeginFault("J7")
	report := l.Probe()
	result := report.Expect("batch", "warn submit_host", "munged")
	fault.Record(result, harness.Login1+" cannot submit")
	submitHost := harness.Note(result, "submit_host")
	if submitHost != harness.Login2 && submitHost != harness.Login3 {
		t.Errorf("want the canary to go through another node, got %v", result.Notes)
	}
	report.Expect("nodes", "pass")

	l.StopService("login2 login3", "munged")
	l.Probe("batch").Expect("batch", "fail submit_host", "munged")
}

func TestLabALoginNodeWhoseSubmitHangsIsNamed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, timeout: 6s}")
	l.WrapCommand("sbatch", `[ "$1" != --version ] && [ $(uname -n) = login1 ] && sleep 600
		exec /usr/bin/sbatch "$@"`)
	l.Probe().Expect("batch", "warn submit_host", harness.Login1+" cannot submit")
	l.ExpectNothingLeft()
}

func TestLabALoginNodeWithoutTheWorkdirIsNamed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(harness.SlurmCluster+", workdir: /mnt/scratch/canary/w", "batch: {kind: job, timeout: 2m}")
	l.On("login1", "umount /mnt/scratch")
	l.Probe().Expect("batch", "warn submit_host", harness.Login1, "/mnt/scratch, which holds the workdir, is not mounted")
}

func TestLabALoginNodeCutOffFromTheControllerIsNotADeadController(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}")
	l.FilterPackets("ctl", "ip saddr "+harness.Login1+" tcp dport 6817 reject with tcp reset")
	l.Probe().Expect("batch", "warn submit_host", harness.Login1)
	l.ExpectNothingLeft()
}

func TestLabAJobIsFollowedThroughAnotherLoginNode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s}")
	l.FillCluster()
	running := l.Start("probe", "--format=json")
	l.AwaitCanaries(1)
	l.StopService("login1", "sshd")
	l.Try("login1", "pkill -KILL -u canary")
	l.EmptyCluster()
	running.Results().ExpectAllPass()
	jobs := l.JobsEverSubmitted()
	if jobs != 1 {
		t.Errorf("want one job, got %d", jobs)
	}
	l.ExpectNothingLeft()
}

func TestLabJ8NodeDiesUnderTheJob(t *testing.T) {
	l := harness.NewLab(t)
	l.SetSlurmConf("SlurmdTimeout=10")
	l.ConfigureEagerChecks("batch: {kind: command, from: compute, command: sleep 300, timeout: 5m, args: [-w, c2]}")
	running := l.Start("probe", "--format=json")
	l.AwaitSleepOn("c2")
	fault := l.BeginFault("J8")
	l.On("c2", "pkill -KILL slurmd; pkill -KILL slurmstepd; pkill -KILL -u canary")
	died := running.Results().Expect("batch", "fail node_fail run")
	fault.Record(died, "c2")
	l.ExpectEmptyJournal()
}

func TestLabJ14WorkdirMissingOnANode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks(
		"bare: {kind: job, max_wait: 4s, args: [-w, c2]}",
		"good: {kind: job, args: [-w, c1]}",
		"partly: {kind: job, nodes: 2, args: [-w, 'c1,c2']}")
	l.On("c2", "umount /home")
	fault := l.BeginFault("J14")
	report := l.Probe()
	fault.Record(report.Expect("bare", "fail not_mounted run"), "c2")
	report.Expect("partly", "fail", "c2")
	report.Expect("good", "pass")
	l.ExpectNothingLeft()
}
