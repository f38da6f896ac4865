package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// probeWhileWaiting probes checks whose jobs never start, and allows no failure. On a slow machine a deadline may pass
// too soon, so it tries longer ones until each job has been judged busy after waiting for at least so many seconds.
func probeWhileWaiting(l *harness.Lab, seconds float64, checks ...string) harness.ProbeOutput {
	l.T.Helper()
	for deadline := seconds + 6; ; deadline *= 2 {
		args := append([]string{"probe", fmt.Sprintf("--deadline=%.0fs", deadline)}, checks...)
		report := l.JSON(args...)
		report.ExpectNoFailure()
		tooSoon := slices.ContainsFunc(report.Results, func(result results.Result) bool {
			waited, _ := result.Phases.Get("queue")
			return result.Reason != results.ReasonBusy || waited < seconds
		})
		if !tooSoon || deadline > 60 {
			return report
		}
	}
}

// awaitPassOf waits for the pass of the job with that token, whatever has followed it.
func awaitPassOf(l *harness.Lab, check, token string) (pass results.Result) {
	l.T.Helper()
	harness.Eventually(l.T, "the job that waited to pass", func() bool {
		for _, result := range l.JSON("history", check).Results {
			if result.Status == results.Pass && harness.Note(result, "token") == token {
				pass = result
				return true
			}
		}
		return false
	})
	return pass
}

func TestLabJ1AFullClusterIsBusy(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 3s}") // a Slurm that has just started may take 2 s over its first job
	l.Probe().ExpectAllPass()
	l.ConfigureEagerChecks("batch: {kind: job, every: 3s, max_wait: 2s}")
	l.FillCluster()
	l.AddToConfig(deadReceiver)

	fault := l.BeginFault("J1")
	daemon := l.StartDaemon()
	busy := l.Await("batch", "warn busy queue", "100% of cores allocated", "execution last proven")
	fault.Record(busy, "busy, not down")
	waiting := l.AwaitCanaries(1)[0]
	l.AwaitRounds("batch", 3).ExpectNoFailure()
	harness.Eventually(t, "the queue to be OK and to alert nobody", func() bool {
		isPageCalm := strings.Contains(l.Get(daemon, "/"), "Yes, after a wait")
		plugin := l.Run("status", "--format=nagios")
		isPluginOK := plugin.Code == 0 && strings.Contains(plugin.Stdout, "busy, not down")
		return isPageCalm && isPluginOK && alertsWaiting(l, daemon) == "0"
	})
	times := l.TimesOf("batch", busy.Start)
	if times.Up == 0 || times.Down > 0 {
		t.Errorf("want the wait to count as up, got %+v", times)
	}

	fault = l.BeginFault("J1").Case("an ad-hoc run reaches its deadline")
	adhoc := probeWhileWaiting(l, 0).Expect("batch", "unknown busy")
	fault.Record(adhoc)
	watched := harness.Note(adhoc, "job")
	left := l.Canaries()
	if watched != waiting || len(left) != 1 || l.JobsEverSubmitted() != 2 { // the first probe had a job too
		t.Fatalf("want the ad-hoc run to watch job %s and leave it; it watched %s, and the queue holds %v", waiting, watched, left)
	}

	l.EmptyCluster()
	awaitPassOf(l, "batch", harness.Note(busy, "token"))
	l.JSON("history", "batch").ExpectNoFailure()
}

func TestLabJ1IdleNodesThatTheJobCannotUseAreNoStall(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks(
		"room: {kind: job, max_wait: 2s, args: [--constraint=roomA]}",
		"node: {kind: job, max_wait: 2s, args: [-w, c1]}",
		"others: {kind: job, max_wait: 2s, args: ['--exclude=c[3-4]']}",
		"wide: {kind: job, max_wait: 2s, nodes: 3}")
	l.Occupy("-w c1,c2 -N2 --exclusive")
	report := probeWhileWaiting(l, 6)
	for _, check := range []string{"room", "node", "others", "wide"} {
		report.Expect(check, "unknown busy")
	}
	l.ExpectNothingLeft()
}

func TestLabJ1SmallNodesAndNodesKeptForAWideJobAreNoStall(t *testing.T) {
	l := harness.NewLab(t)
	// c1 and c2 become small, and stay idle.
	l.On("ctl", `sed -i '/^NodeName=c.1-2/s/CPUs=4 RealMemory=1000/CPUs=2 RealMemory=500/' conf/slurm.conf
		sed -i '/^NodeName=c.3-4/s/$/ TmpDisk=1000/' conf/slurm.conf
		echo SchedulerType=sched/builtin >>conf/slurm.conf`)
	l.SetSlurmConf("SelectTypeParameters=CR_CPU_Memory")
	l.Occupy("-w c3,c4 -N2 --exclusive")
	expectBusy := func(args string) {
		t.Helper()
		l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s, args: [" + args + "]}")
		probeWhileWaiting(l, 5).Expect("batch", "unknown busy")
	}
	expectBusy("--ntasks=4")
	expectBusy("--cpus-per-task=2, --mem-per-cpu=400")
	expectBusy("--tmp=500")

	l.On("ctl", "sbatch -N4 -o /dev/null --wrap true")
	expectBusy("--comment=behind-a-wide-job")
}

// neverSchedule is a line for slurm.conf that leaves the controller answering, and starting no job.
const neverSchedule = "SchedulerParameters=sched_interval=-1,bf_interval=-1"

func TestLabJ2NothingStartsBesideFreeCores(t *testing.T) {
	l := harness.NewLab(t)
	l.Occupy("-N4 -n4")
	l.On("ctl", "sed -i 's/^SchedulerParameters=.*/"+neverSchedule+"/' conf/slurm.conf; scontrol reconfigure")
	l.ConfigureChecks("batch: {kind: job, max_wait: 6s}")
	l.Probe().Expect("batch", "fail stalled")
}

func TestLabJ3AQueueThatDrainsUnderAWaitingJob(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 2s, max_wait: 4s}", "nodes: {kind: nodes, every: 2s, timeout: 20s}")
	l.FillCluster()
	l.StartDaemon()
	l.Await("batch", "warn busy")
	l.On("ctl", "scontrol update PartitionName=standard State=DRAIN")
	l.Await("batch", "fail closed")
	l.Await("nodes standard", "fail closed")
}

func TestLabJ2NothingStarts(t *testing.T) {
	l := harness.NewLab(t)
	l.SetSlurmConf(neverSchedule)
	l.ConfigureChecks("batch: {kind: job, max_wait: 6s}")
	fault := l.BeginFault("J2")
	stalled := l.Probe().Expect("batch", "fail stalled queue")
	fault.Record(stalled, `beside idle c\[1-4]`)
	waited, _ := stalled.Phases.Get("queue")
	if waited < 6 {
		t.Errorf("it was called a stall after %vs, before max_wait", waited)
	}
	l.ExpectNothingLeft()
}

func TestLabJ3Closed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job, max_wait: 4s}", "other: {kind: job, queue: debug}")
	for _, state := range []string{"DOWN", "DRAIN", "INACTIVE"} {
		l.On("ctl", "scontrol update PartitionName=standard State="+state)
		fault := l.BeginFault("J3").Case("partition " + state)
		report := l.Probe()
		fault.Record(report.Expect("batch", "fail closed"))
		report.Expect("other", "pass")
	}

	l.On("ctl", "scontrol update PartitionName=standard State=UP")
	l.FillCluster() // work that is still running on drained nodes does not make them busy
	l.On("ctl", "scontrol update NodeName=c[1-4] State=DRAIN Reason=test")
	fault := l.BeginFault("J3").Case("every node drained")
	fault.Record(l.Probe("batch").Expect("batch", "fail closed"), `c\[1-4] drained`)
	l.ExpectNothingLeft()
}

func TestLabJ4Maintenance(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job, max_wait: 4s}")
	l.ReserveForMaintenance("canary")
	fault := l.BeginFault("J4")
	fault.Record(l.Probe().Expect("batch", "fail maintenance queue", "maint"))

	fault = l.BeginFault("J4").Case("with --reservation")
	fault.Record(l.Probe("--reservation=maint").Expect("batch", "pass"))
	l.ExpectNothingLeft()
}

func TestLabJ9CancelledBySomeoneElse(t *testing.T) {
	l := harness.NewLab(t)
	cancelAndExpectLost := func(when string, probe *harness.Process) {
		t.Helper()
		job := l.AwaitCanaries(1)[0]
		fault := l.BeginFault("J9").Case(when)
		l.On("ctl", "scancel "+job)
		lost := probe.Results().Expect("batch", "unknown lost")
		fault.Record(lost, "cancelled by someone else")
	}
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s}")
	l.FillCluster()
	probe := l.Start("probe", "--format=json")
	cancelAndExpectLost("while it waits", probe)

	l.EmptyCluster()
	l.ConfigureEagerChecks("batch: {kind: command, from: compute, command: sleep 300, timeout: 5m, args: [-w, c2]}")
	probe = l.Start("probe", "--format=json")
	l.AwaitSleepOn("c2")
	cancelAndExpectLost("while it runs", probe)
	l.ExpectNothingLeft()
}

func TestLabWaitingChecksShareOneLookAndOneCancel(t *testing.T) {
	l := harness.NewLab(t)
	var checks []string
	for i := range 10 {
		checks = append(checks, fmt.Sprintf("job%d: {kind: job, every: 2s, max_wait: 4s}", i))
	}
	l.ConfigureChecks(checks...)
	l.WrapCommand("squeue", `echo squeue >>~/commands; exec /usr/bin/squeue "$@"`)
	l.WrapCommand("scancel", `echo scancel >>~/commands; exec /usr/bin/scancel "$@"`)
	l.FillCluster()
	daemon := l.StartDaemon()
	l.AwaitCanaries(10)
	for i := range checks {
		l.Await(fmt.Sprint("job", i), "warn busy")
	}

	// Neither scrapes nor more rounds add many calls.
	for range 20 {
		l.Get(daemon, "/metrics")
	}
	l.AwaitRounds("job0", 3)
	harness.Eventually(t, "the metric to agree with the controller's count", func() bool {
		metrics := l.Get(daemon, "/metrics")
		line := fmt.Sprintf(`hpcanary_controller_calls_total{cluster="lab"} %d`, l.ControllerCalls())
		return slices.Contains(strings.Split(metrics, "\n"), line)
	})
	runsOf := func(command string) int { return strings.Count(l.Read("home/canary/commands"), command) }
	looks := runsOf("squeue")
	if looks == 0 || looks >= 10 {
		t.Errorf("ten waiting checks ran squeue %d times", looks)
	}

	daemon.Stop("INT")
	cancels := runsOf("scancel")
	if cancels != 1 {
		t.Errorf("ten jobs took %d runs of scancel", cancels)
	}
	l.ExpectNothingLeft()
}
