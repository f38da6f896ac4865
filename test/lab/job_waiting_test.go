package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// probeWhileWaiting gives a job that never starts ever longer deadlines, until every check has been judged after so long a wait.
func probeWhileWaiting(l *harness.Lab, seconds float64, checks ...string) harness.ProbeOutput {
	l.T.Helper()
	for deadline := seconds + 6; ; deadline *= 2 {
		report := l.JSON(append([]string{"probe", fmt.Sprintf("--deadline=%.0fs", deadline)}, checks...)...)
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

// awaitPassOf finds the pass of one job, whatever has followed it.
func awaitPassOf(l *harness.Lab, check, token string) (pass results.Result) {
	l.T.Helper()
	harness.Eventually(l.T, "the job that waited to pass", func() bool {
		return slices.ContainsFunc(l.JSON("history", check).Results, func(result results.Result) bool {
			pass = result
			return result.Status == results.Pass && harness.Note(result, "token") == token
		})
	})
	return pass
}

func TestLabJ1AFullClusterIsBusy(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 3s, max_wait: 2s}")
	l.Probe().ExpectAllPass()
	l.FillCluster()
	l.Write("hpcanary.yaml", l.Read("hpcanary.yaml")+deadReceiver)
	fault := l.BeginFault("J1")
	daemon := l.StartDaemon()
	busy := fault.Record(l.Await("batch", "warn busy queue", "100% of cores allocated", "execution last proven"), "busy, not down")
	waiting := l.AwaitCanaries(1)[0]
	l.AwaitRounds("batch", 3).ExpectNoFailure()
	harness.Eventually(t, "the queue to be OK and to alert nobody", func() bool {
		page := l.Get(daemon, "/")
		plugin := l.Run("status", "--format=nagios")
		return alertsWaiting(l, daemon) == "0" && plugin.Code == 0 && strings.Contains(plugin.Stdout, "busy, not down") && strings.Contains(page, "Yes, after a wait")
	})
	if times := l.Figures("report", "batch", "--from="+busy.Start.Format(time.RFC3339Nano)).Checks[0]; times.Up == 0 || times.Down > 0 {
		t.Errorf("want the wait to count as up, got %+v", times)
	}

	fault = l.BeginFault("J1").Case("an ad-hoc run reaches its deadline")
	adhoc := fault.Record(probeWhileWaiting(l, 0).Expect("batch", "unknown busy"))
	if left := l.Canaries(); harness.Note(adhoc, "job") != waiting || len(left) != 1 || l.JobsEverSubmitted() != 2 {
		t.Fatalf("want the ad-hoc run to watch job %s and leave it; it watched %s, and the queue holds %v", waiting, harness.Note(adhoc, "job"), left)
	}
	l.EmptyCluster()
	awaitPassOf(l, "batch", harness.Note(busy, "token"))
	l.JSON("history", "batch").ExpectNoFailure()
}

func TestLabJ1IdleNodesThatTheJobCannotUseAreNoStall(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("room: {kind: job, max_wait: 2s, args: [--constraint=roomA]}", "node: {kind: job, max_wait: 2s, args: [-w, c1]}",
		"others: {kind: job, max_wait: 2s, args: ['--exclude=c[3-4]']}", "wide: {kind: job, max_wait: 2s, nodes: 3}")
	l.Occupy("-w c1,c2 -N2 --exclusive")
	report := probeWhileWaiting(l, 6)
	for _, check := range []string{"room", "node", "others", "wide"} {
		report.Expect(check, "unknown busy")
	}
	l.ExpectNothingLeft()
}

func TestLabJ1SmallNodesAndNodesKeptForAWideJobAreNoStall(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", `sed -i '/^NodeName=c.1-2/s/CPUs=4 RealMemory=1000/CPUs=2 RealMemory=500/; /^NodeName=c.3-4/s/$/ TmpDisk=1000/' conf/slurm.conf; echo SchedulerType=sched/builtin >>conf/slurm.conf`)
	l.SetSlurmConf("SelectTypeParameters=CR_CPU_Memory")
	l.Occupy("-w c3,c4 -N2 --exclusive")
	for _, args := range []string{"--ntasks=4", "--cpus-per-task=2, --mem-per-cpu=400", "--tmp=500", "--comment=behind-a-wide-job"} {
		if strings.Contains(args, "wide") {
			l.On("ctl", "sbatch -N4 -o /dev/null --wrap true")
		}
		l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s, args: [" + args + "]}")
		probeWhileWaiting(l, 5).Expect("batch", "unknown busy")
	}
}

func TestLabJ2NothingStartsBesideFreeCores(t *testing.T) {
	l := harness.NewLab(t)
	l.Occupy("-N4 -n4")
	l.On("ctl", "sed -i 's/^SchedulerParameters=.*/SchedulerParameters=sched_interval=-1,bf_interval=-1/' conf/slurm.conf; scontrol reconfigure")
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
	l.SetSlurmConf("SchedulerParameters=sched_interval=-1,bf_interval=-1")
	l.ConfigureChecks("batch: {kind: job, max_wait: 6s}")
	fault := l.BeginFault("J2")
	stalled := fault.Record(l.Probe().Expect("batch", "fail stalled queue"), `beside idle c\[1-4]`)
	if waited, _ := stalled.Phases.Get("queue"); waited < 6 {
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
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s}")
	l.FillCluster()
	running := l.Start("probe", "--format=json")
	expectLost := func(when string) {
		t.Helper()
		job := l.AwaitCanaries(1)[0]
		fault := l.BeginFault("J9").Case(when)
		l.On("ctl", "scancel "+job)
		fault.Record(harness.ParseProbe(t, running.Wait()).Expect("batch", "unknown lost"), "cancelled by someone else")
	}
	expectLost("while it waits")

	l.EmptyCluster()
	l.ConfigureEagerChecks("batch: {kind: command, from: compute, command: sleep 300, timeout: 5m, args: [-w, c2]}")
	running = l.Start("probe", "--format=json")
	l.AwaitSleepOn("c2")
	expectLost("while it runs")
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
	address := daemon.AwaitLog(`listen=(\S+)`)
	l.AwaitCanaries(10)
	for i := range checks {
		l.Await(fmt.Sprint("job", i), "warn busy")
	}
	l.On("outside", "for i in $(seq 20); do curl -fsS http://"+address+"/metrics; done")
	l.AwaitRounds("job0", 3)
	harness.Eventually(t, "the metric to agree with the controller's count", func() bool {
		return l.On("outside", "curl -fsS http://"+address+`/metrics | sed -n 's/^hpcanary_controller_calls_total{cluster="lab"} //p'`) == fmt.Sprint(l.ControllerCalls())
	})
	if looks := l.AsCanary("grep -c squeue commands"); len(looks) > 1 {
		t.Errorf("ten waiting checks ran squeue %s times", looks)
	}
	daemon.Stop("INT")
	if cancels := l.AsCanary("grep -c scancel commands"); cancels != "1" {
		t.Errorf("ten jobs took %s runs of scancel", cancels)
	}
	l.ExpectNothingLeft()
}
