package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

func (r probeOutput) expectNoFailure() {
	r.t.Helper()
	for _, result := range r.Results {
		if result.Status == results.Fail {
			r.t.Fatalf("a false alarm: %s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
}

// probeWhileWaiting gives a job that never starts ever longer deadlines, until every check has been judged after so long a wait.
func (l *lab) probeWhileWaiting(seconds float64, checks ...string) probeOutput {
	l.t.Helper()
	for deadline := seconds + 6; ; deadline *= 2 {
		report := l.json(append([]string{"probe", fmt.Sprintf("--deadline=%.0fs", deadline)}, checks...)...)
		report.expectNoFailure()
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
func (l *lab) awaitPassOf(check, token string) (pass results.Result) {
	l.t.Helper()
	eventually(l.t, "the job that waited to pass", func() bool {
		return slices.ContainsFunc(l.json("history", check).Results, func(result results.Result) bool {
			pass = result
			return result.Status == results.Pass && note(result, "token") == token
		})
	})
	return pass
}

func TestLabJ1AFullClusterIsBusy(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, every: 3s, max_wait: 2s}")
	l.probe().expectAllPass()
	l.fill()
	l.write("hpcanary.yaml", l.read("hpcanary.yaml")+deadReceiver)
	fault := l.cause("J1")
	daemon := l.daemon()
	busy := fault.gave(l.await("batch", "warn busy queue", "100% of cores allocated", "execution last proven"), "busy, not down")
	waiting := l.awaitCanaries(1)[0]
	l.awaitRounds("batch", 3).expectNoFailure()
	eventually(t, "the queue to be OK and to alert nobody", func() bool {
		page := l.get(daemon, "/")
		plugin := l.run("status", "--format=nagios")
		return l.alertsMade(daemon) == "0" && plugin.code == 0 && strings.Contains(plugin.stdout, "busy, not down") && strings.Contains(page, "Yes, after a wait")
	})
	if times := l.figures("report", "batch", "--from="+busy.Start.Format(time.RFC3339Nano)).Checks[0]; times.Up == 0 || times.Down > 0 {
		t.Errorf("want the wait to count as up, got %+v", times)
	}

	fault = l.cause("J1").as("an ad-hoc run reaches its deadline")
	adhoc := fault.gave(l.probeWhileWaiting(0).expect("batch", "unknown busy"))
	if left := l.canaries(); note(adhoc, "job") != waiting || len(left) != 1 || l.jobsEverSubmitted() != 2 {
		t.Fatalf("want the ad-hoc run to watch job %s and leave it; it watched %s, and the queue holds %v", waiting, note(adhoc, "job"), left)
	}
	l.empty()
	l.awaitPassOf("batch", note(busy, "token"))
	l.json("history", "batch").expectNoFailure()
}

func TestLabJ1IdleNodesThatTheJobCannotUseAreNoStall(t *testing.T) {
	l := newLab(t)
	l.eager("room: {kind: job, max_wait: 2s, args: [--constraint=roomA]}", "node: {kind: job, max_wait: 2s, args: [-w, c1]}",
		"others: {kind: job, max_wait: 2s, args: ['--exclude=c[3-4]']}", "wide: {kind: job, max_wait: 2s, nodes: 3}")
	l.occupy("-w c1,c2 -N2 --exclusive")
	report := l.probeWhileWaiting(6)
	for _, check := range []string{"room", "node", "others", "wide"} {
		report.expect(check, "unknown busy")
	}
	l.expectNothingLeft()
}

func TestLabJ1SmallNodesAndNodesKeptForAWideJobAreNoStall(t *testing.T) {
	l := newLab(t)
	l.on("ctl", `sed -i '/^NodeName=c.1-2/s/CPUs=4 RealMemory=1000/CPUs=2 RealMemory=500/; /^NodeName=c.3-4/s/$/ TmpDisk=1000/' conf/slurm.conf; echo SchedulerType=sched/builtin >>conf/slurm.conf`)
	l.slurmConf("SelectTypeParameters=CR_CPU_Memory")
	l.occupy("-w c3,c4 -N2 --exclusive")
	for _, args := range []string{"--ntasks=4", "--cpus-per-task=2, --mem-per-cpu=400", "--tmp=500", "--comment=behind-a-wide-job"} {
		if strings.Contains(args, "wide") {
			l.on("ctl", "sbatch -N4 -o /dev/null --wrap true")
		}
		l.eager("batch: {kind: job, max_wait: 4s, args: [" + args + "]}")
		l.probeWhileWaiting(5).expect("batch", "unknown busy")
	}
}

func TestLabAJobThatEndedUnwatchedIsNoPass(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job, every: 6h}")
	l.fill()
	daemon := l.daemon()
	l.awaitCanaries(1)
	daemon.stop("TERM")
	l.empty()
	l.awaitCanaries(0)
	l.on("ctl", "scontrol update PartitionName=standard State=INACTIVE")
	l.probe().expect("batch", "fail closed")
	l.expectNothingLeft()
}

func TestLabJ11KilledDuringASlowSubmit(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, every: 2s, max_wait: 4s}")
	l.wrap("sbatch", `[ "$1" != --version ] && mkdir ~/slow && sleep 15; exec /usr/bin/sbatch "$@"`)
	l.fill()
	daemon := l.daemon()
	eventually(t, "the submit to begin", func() bool { return l.try("login1", "test -d /home/canary/slow").code == 0 })
	daemon.stop("KILL")
	if early := l.run("cleanup"); early.code != 3 {
		t.Fatalf("a job that may still arrive was forgotten: %s", early)
	}
	l.awaitCanaries(1)
	l.run("cleanup")
	l.awaitCanaries(0)
}

func TestLabJ2NothingStartsBesideFreeCores(t *testing.T) {
	l := newLab(t)
	l.occupy("-N4 -n4")
	l.on("ctl", "sed -i 's/^SchedulerParameters=.*/SchedulerParameters=sched_interval=-1,bf_interval=-1/' conf/slurm.conf; scontrol reconfigure")
	l.checks("batch: {kind: job, max_wait: 6s}")
	l.probe().expect("batch", "fail stalled")
}

func TestLabJ3AQueueThatDrainsUnderAWaitingJob(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, every: 2s, max_wait: 4s}", "nodes: {kind: nodes, every: 2s, timeout: 20s}")
	l.fill()
	l.daemon()
	l.await("batch", "warn busy")
	l.on("ctl", "scontrol update PartitionName=standard State=DRAIN")
	l.await("batch", "fail closed")
	l.await("nodes standard", "fail closed")
}

func TestLabJ2NothingStarts(t *testing.T) {
	l := newLab(t)
	l.slurmConf("SchedulerParameters=sched_interval=-1,bf_interval=-1")
	l.checks("batch: {kind: job, max_wait: 6s}")
	fault := l.cause("J2")
	stalled := fault.gave(l.probe().expect("batch", "fail stalled queue"), `beside idle c\[1-4]`)
	if waited, _ := stalled.Phases.Get("queue"); waited < 6 {
		t.Errorf("it was called a stall after %vs, before max_wait", waited)
	}
	l.expectNothingLeft()
}

func TestLabJ3Closed(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job, max_wait: 4s}", "other: {kind: job, queue: debug}")
	for _, state := range []string{"DOWN", "DRAIN", "INACTIVE"} {
		l.on("ctl", "scontrol update PartitionName=standard State="+state)
		fault := l.cause("J3").as("partition " + state)
		report := l.probe()
		fault.gave(report.expect("batch", "fail closed"))
		report.expect("other", "pass")
	}
	l.on("ctl", "scontrol update PartitionName=standard State=UP")
	l.fill() // work that is still running on drained nodes does not make them busy
	l.on("ctl", "scontrol update NodeName=c[1-4] State=DRAIN Reason=test")
	fault := l.cause("J3").as("every node drained")
	fault.gave(l.probe("batch").expect("batch", "fail closed"), `c\[1-4] drained`)
	l.expectNothingLeft()
}

func (l *lab) reserveForMaintenance(users string) {
	l.t.Helper()
	l.on("ctl", "scontrol create reservation ReservationName=maint StartTime=now Duration=60 Flags=maint,ignore_jobs Nodes=ALL Users="+users)
}

func TestLabJ4Maintenance(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job, max_wait: 4s}")
	l.reserveForMaintenance("canary")
	fault := l.cause("J4")
	fault.gave(l.probe().expect("batch", "fail maintenance queue", "maint"))
	fault = l.cause("J4").as("with --reservation")
	fault.gave(l.probe("--reservation=maint").expect("batch", "pass"))
	l.expectNothingLeft()
}

func TestLabJ9CancelledBySomeoneElse(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, max_wait: 4s}")
	l.fill()
	running := l.start("probe", "--format=json")
	expectLost := func(when string) {
		t.Helper()
		job := l.awaitCanaries(1)[0]
		fault := l.cause("J9").as(when)
		l.on("ctl", "scancel "+job)
		fault.gave(parse(t, running.wait()).expect("batch", "unknown lost"), "cancelled by someone else")
	}
	expectLost("while it waits")

	l.empty()
	l.eager("batch: {kind: command, from: compute, command: sleep 300, timeout: 5m, args: [-w, c2]}")
	running = l.start("probe", "--format=json")
	l.awaitSleepOn("c2")
	expectLost("while it runs")
	l.expectNothingLeft()
}

func TestLabJ11AWaitingJobIsAdopted(t *testing.T) {
	l := newLab(t)
	const batch = "batch: {kind: job, every: 2s, max_wait: 2s"
	l.eager(batch + "}")
	l.fill()
	daemon := l.daemon()
	waiting := l.awaitCanaries(1)[0]
	expectAdopted := func(after string) results.Result {
		t.Helper()
		busy := l.awaitRounds("batch", 2).expect("batch", "warn busy")
		if got := note(busy, "job"); got != waiting || l.jobsEverSubmitted() != 1 {
			t.Fatalf("after %s, want job %s alone; it follows %s among %v", after, waiting, got, l.canaries())
		}
		return busy
	}
	for _, signal := range []string{"KILL", "TERM"} {
		fault := l.cause("J11").as("SIG" + signal + ", and two rounds on the same job")
		daemon.stop(signal)
		daemon = l.daemon()
		fault.gave(expectAdopted(signal))
	}
	l.eager(batch + ", limits: {submit: {warn_above: 1m}}}")
	daemon.signal("HUP")
	daemon.awaitLog("msg=reloaded")
	expectAdopted("a reload")

	l.eager(batch + ", queue: debug}")
	daemon.signal("HUP")
	eventually(t, "a changed check to replace its job", func() bool { left := l.canaries(); return len(left) == 1 && left[0] != waiting })
	l.cluster("login: {"+strings.Replace(labLogin, "login.lab.test", login1+", host_key_alias: login.lab.test", 1)+"}, batch: slurm, calls_per_minute: 600", batch+", queue: debug}")
	daemon.signal("HUP")
	daemon.awaitLog("submitted through another login.* login=canary@login.lab.test")
	l.empty()
	l.await("batch", "pass")
	daemon.stop("INT")
	l.expectNothingLeft()
}

func TestLabCleanupRemovesOnlyWhatTheJournalHolds(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}")
	l.fill()
	stranger := l.asCanary("sbatch --parsable -J hpcanary-0123456789abcdef -o /dev/null --wrap true")
	running := l.start("probe")
	l.awaitCanaries(2)
	contains(t, l.run("cleanup").stdout, "in_use")
	running.stop("KILL")
	contains(t, l.run("cleanup", "--dry-run").stdout, "would_remove")
	if left := l.canaries(); len(left) != 2 {
		t.Fatalf("nothing should have been cancelled yet, and the queue holds %v", left)
	}

	l.wrap("scancel", "echo 'scancel: error: Problem talking to database' >&2; exit 1")
	if refused := l.run("cleanup"); refused.code != 3 {
		t.Fatalf("a cancel that failed was counted as done: %s", refused)
	}
	l.asCanary("rm bin/scancel")
	contains(t, l.run("cleanup").stdout, "removed")
	if left := l.awaitCanaries(1); left[0] != stranger {
		t.Fatalf("want the account's other job %s to remain, got %v", stranger, left)
	}
	l.on("ctl", "scancel "+stranger)
	l.expectNothingLeft()
}

func TestLabWaitingChecksShareOneLookAndOneCancel(t *testing.T) {
	l := newLab(t)
	var checks []string
	for i := range 10 {
		checks = append(checks, fmt.Sprintf("job%d: {kind: job, every: 2s, max_wait: 4s}", i))
	}
	l.checks(checks...)
	l.wrap("squeue", `echo squeue >>~/commands; exec /usr/bin/squeue "$@"`)
	l.wrap("scancel", `echo scancel >>~/commands; exec /usr/bin/scancel "$@"`)
	l.fill()
	daemon := l.daemon()
	address := daemon.awaitLog(`listen=(\S+)`)
	l.awaitCanaries(10)
	for i := range checks {
		l.await(fmt.Sprint("job", i), "warn busy")
	}
	l.on("outside", "for i in $(seq 20); do curl -fsS http://"+address+"/metrics; done")
	l.awaitRounds("job0", 3)
	eventually(t, "the metric to agree with the controller's count", func() bool {
		return l.on("outside", "curl -fsS http://"+address+`/metrics | sed -n 's/^hpcanary_controller_calls_total{cluster="lab"} //p'`) == fmt.Sprint(l.calls())
	})
	if looks := l.asCanary("grep -c squeue commands"); len(looks) > 1 {
		t.Errorf("ten waiting checks ran squeue %s times", looks)
	}
	daemon.stop("INT")
	if cancels := l.asCanary("grep -c scancel commands"); cancels != "1" {
		t.Errorf("ten jobs took %s runs of scancel", cancels)
	}
	l.expectNothingLeft()
}
