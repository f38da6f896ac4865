package lab

import (
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestLabAJobThatEndedUnwatchedIsNoPass(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job, every: 6h}")
	l.FillCluster()
	daemon := l.StartDaemon()
	l.AwaitCanaries(1)
	daemon.Stop("TERM")
	l.EmptyCluster()
	l.AwaitCanaries(0)

	// The job has succeeded, but it says nothing of the present.
	l.On("ctl", "scontrol update PartitionName=standard State=INACTIVE")
	l.Probe().Expect("batch", "fail closed")
	l.ExpectNothingLeft()
}

func TestLabJ11KilledDuringASlowSubmit(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 2s, max_wait: 4s}")
	l.WrapCommand("sbatch", `[ "$1" != --version ] && mkdir ~/slow && sleep 15
		exec /usr/bin/sbatch "$@"`)
	l.FillCluster()
	daemon := l.StartDaemon()
	harness.Eventually(t, "the submit to begin", func() bool { return l.Try("login1", "test -d /home/canary/slow").Code == 0 })
	daemon.Stop("KILL")

	early := l.Run("cleanup")
	if early.Code != 3 {
		t.Fatalf("a job that may still arrive was forgotten: %s", early)
	}
	l.AwaitCanaries(1)
	l.Run("cleanup")
	l.AwaitCanaries(0)
}

func TestLabJ11AWaitingJobIsAdopted(t *testing.T) {
	l := harness.NewLab(t)
	const batch = "kind: job, every: 2s, max_wait: 2s"
	l.ConfigureEagerChecks("batch: {" + batch + "}")
	l.FillCluster()
	daemon := l.StartDaemon()
	waiting := l.AwaitCanaries(1)[0]
	expectAdopted := func(after string) results.Result {
		t.Helper()
		busy := l.AwaitRounds("batch", 2).Expect("batch", "warn busy")
		followed := harness.Note(busy, "job")
		if followed != waiting || l.JobsEverSubmitted() != 1 {
			t.Fatalf("after %s, want job %s alone; it follows %s among %v", after, waiting, followed, l.Canaries())
		}
		return busy
	}
	for _, signal := range []string{"KILL", "TERM"} {
		fault := l.BeginFault("J11").Case("SIG" + signal + ", and two rounds on the same job")
		daemon.Stop(signal)
		daemon = l.StartDaemon()
		fault.Record(expectAdopted(signal))
	}

	// A new limit does not change the job, so the job is kept.
	l.ConfigureEagerChecks("batch: {" + batch + ", limits: {submit: {warn_above: 1m}}}")
	daemon.Signal("HUP")
	daemon.AwaitLog("msg=reloaded")
	expectAdopted("a reload")

	const inAnotherQueue = "batch: {" + batch + ", queue: debug}"
	l.ConfigureEagerChecks(inAnotherQueue)
	daemon.Signal("HUP")
	harness.Eventually(t, "a changed check to replace its job", func() bool {
		queued := l.Canaries()
		return len(queued) == 1 && queued[0] != waiting
	})

	anotherLogin := loginAt(harness.Login1) + ", host_key_alias: login.lab.test"
	l.ConfigureCluster("login: {"+anotherLogin+"}, batch: slurm, calls_per_minute: 600", inAnotherQueue)
	daemon.Signal("HUP")
	daemon.AwaitLog("submitted through another login.* login=canary@login.lab.test")
	l.EmptyCluster()
	l.Await("batch", "pass")
	daemon.Stop("INT")
	l.ExpectNothingLeft()
}

func TestLabCleanupRemovesOnlyWhatTheJournalHolds(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}")
	l.FillCluster()
	// This job of the same account has a canary's name, and is not in the journal.
	stranger := l.AsCanary("sbatch --parsable -J hpcanary-0123456789abcdef -o /dev/null --wrap true")
	running := l.Start("probe")
	l.AwaitCanaries(2)
	harness.Contains(t, l.Run("cleanup").Stdout, "in_use")
	running.Stop("KILL")
	harness.Contains(t, l.Run("cleanup", "--dry-run").Stdout, "would_remove")
	left := l.Canaries()
	if len(left) != 2 {
		t.Fatalf("nothing should have been cancelled yet, and the queue holds %v", left)
	}

	l.WrapCommand("scancel", "echo 'scancel: error: Problem talking to database' >&2; exit 1")
	refused := l.Run("cleanup")
	if refused.Code != 3 {
		t.Fatalf("a cancel that failed was counted as done: %s", refused)
	}

	l.AsCanary("rm bin/scancel")
	harness.Contains(t, l.Run("cleanup").Stdout, "removed")
	left = l.AwaitCanaries(1)
	if left[0] != stranger {
		t.Fatalf("want the account's other job %s to remain, got %v", stranger, left)
	}
	l.On("ctl", "scancel "+stranger)
	l.ExpectNothingLeft()
}
