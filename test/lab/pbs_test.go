package lab

import (
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
	"hpcanary/test/harness"
)

// These tests need a build of OpenPBS, which HPCANARY_PBS names.

const onPBS = "login: {" + harness.LabLogin + "}, batch: pbs, calls_per_minute: 600"

func newPBSLab(t *testing.T) *harness.Lab {
	t.Helper()
	return harness.NewLab(t, "LAB_BATCH=pbs")
}

// setSubmitHook has the server run these lines of Python on each job, which they know as "job".
func setSubmitHook(l *harness.Lab, lines string) {
	l.T.Helper()
	script := "import pbs\nevent = pbs.event()\njob = event.job\n" + lines
	l.On("ctl", "echo "+process.Quote(script)+" >/tmp/hook.py; qmgr -c 'create hook site event=queuejob' || true")
	l.Qmgr("import hook site application/x-python default /tmp/hook.py")
}

// reserveOnPBS makes a reservation that begins at once, and returns its id when it has begun.
func reserveOnPBS(l *harness.Lab, options string) (id string) {
	l.T.Helper()
	l.AwaitCanaries(0) // PBS refuses a reservation that a job is in the way of
	receipt := l.On("ctl", "PBS_TZID=UTC pbs_rsub -R $(date -u -d +6sec +%Y%m%d%H%M.%S) -D 1800 "+options)
	id, _, _ = strings.Cut(receipt, ".")
	harness.Eventually(l.T, "the reservation to begin", func() bool {
		listing := l.On("ctl", "pbs_rstat -f "+id)
		harness.Contains(l.T, listing, "reserve_state") // one that was refused is gone
		return strings.Contains(listing, "RESV_RUNNING")
	})
	return id
}

func deleteReservation(l *harness.Lab, id string) {
	l.T.Helper()
	l.On("ctl", "pbs_rdel "+id)
	harness.Eventually(l.T, "the reservation to go", func() bool { return !strings.Contains(l.On("ctl", "pbs_rstat -B"), id) })
}

// The lab's login nodes also have Debian's clients of Slurm and Grid Engine, which nobody has set up.
func TestSlowPBSFromInitThroughTheDaemonToASweep(t *testing.T) {
	l := newPBSLab(t)
	user := newUser(l)
	mustInit(user, "hpcanary init canary@login.lab.test --key $LAB/keys/id --wait 3m")
	harness.Contains(t, user.Read("hpcanary.yaml"), "batch: pbs")
	harness.Lacks(t, user.Read("hpcanary.yaml"), "setup:")
	user.Doctor().ExpectAllPass()
	user.Probe("--nodes=all").ExpectGo(4)

	// PBS's own profile script puts it last on PATH, behind Grid Engine's qsub.
	l.On(harness.LoginNodes, `sed -i -E 's/=(.*):\$PATH/=$PATH:\1/' /etc/profile.d/pbs.sh`)
	mustInit(user, "hpcanary init canary@login.lab.test --key $LAB/keys/id --batch pbs --config second.yaml --wait 3m")
	harness.Contains(t, user.Read("second.yaml"), "batch: pbs", "export PATH=")
	l.On(harness.LoginNodes, `sed -i -E 's/=\$PATH:(.*)/=\1:$PATH/' /etc/profile.d/pbs.sh`)

	l.ConfigureCluster(onPBS,
		"batch: {kind: job, every: 5s, suites: [s]}",
		"alone: {kind: job, args: [-l, place=excl], suites: [s]}",
		"wide: {kind: job, nodes: 3}",
		"nodes: {kind: nodes}",
		"controller: {kind: controller}",
		"scratch: {kind: storage, from: compute, "+onScratch+", suites: [s]}",
		"tcp: {kind: fabric, size: 1MiB}",
		"mpi: {kind: fabric, transport: mpi, size: 1MiB, nodes: 3}",
		"inside: {kind: command, from: compute, queue: debug, nodes: 2, command: 'echo in', expect: in}")
	healthy := l.Probe()
	healthy.ExpectAllPass()
	healthy.ExpectHealthyTargets("mpi")
	daemon := l.StartDaemon()
	l.AwaitRounds("batch", 3).ExpectAllPass()
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	// A job that has left its proof keeps its nodes until the epilogue ends.
	l.On(harness.ComputeNodes, `printf '#!/bin/sh\nsleep 3\n' | install /dev/stdin /var/spool/pbs/mom_priv/epilogue`)
	l.Sweep().ExpectGo(4)
	l.Sweep().ExpectGo(4)
	l.On("c2", "umount /mnt/scratch")
	l.Sweep().ExpectOnly("scratch", "c2", "fail not_mounted")
	l.ExpectNothingLeft()
}

func TestSlowPBSQueuesThatAreFullClosedOrStalled(t *testing.T) {
	l := newPBSLab(t)
	l.FillCluster()
	l.ConfigureCluster(onPBS, "batch: {kind: job, every: 3s, max_wait: 4s}", "nodes: {kind: nodes, limits: {available: {fail_below: 3}}}")
	probeWhileWaiting(l, 5, "batch").Expect("batch", "unknown busy")

	// The job is adopted after the prober is killed, and then someone else cancels it.
	daemon := l.StartDaemon()
	job := harness.Note(l.Await("batch", "warn busy", "100% of cores allocated"), "job")
	daemon.Stop("KILL")
	daemon = l.StartDaemon()
	l.AwaitRounds("batch", 2)
	if left := l.Canaries(); len(left) != 1 || left[0] != job {
		t.Fatalf("want the job %s alone, got %v", job, left)
	}
	l.On("ctl", "qdel "+job)
	l.Await("batch", "unknown lost", "left the queue")
	daemon.Stop("INT")
	l.EmptyCluster()
	l.AwaitIdle(4)

	l.Qmgr("set server scheduling=false")
	l.Probe("batch").Expect("batch", "fail stalled queue", "beside idle c[1-4]")
	l.Qmgr("set server scheduling=true", "set queue standard started=false")
	l.Probe("batch").Expect("batch", "fail closed queue", "standard is stopped")
	l.Qmgr("set queue standard started=true,enabled=false")
	l.Probe("batch").Expect("batch", "fail closed submit")
	l.Qmgr("set queue standard enabled=true")
	l.On("ctl", "pbsnodes -o c1 c2 c3 c4")
	l.Probe("batch").Expect("batch", "fail closed queue", "c[1-4] drained")
	l.On("ctl", "pbsnodes -r c1 c2 c3")
	l.Signal("c3", "mom", "KILL")
	l.AwaitIdle(2)
	l.Probe("nodes").Expect("nodes all", "fail", "2 of 4", "c3 down", "c4 drained")
	l.ExpectNothingLeft()
}

func TestSlowPBSLimitsAndHooks(t *testing.T) {
	l := newPBSLab(t)
	l.ConfigureCluster(onPBS,
		"batch: {kind: job, args: [-l, 'select=ncpus=2'], every: 3s, max_wait: 20s}",
		"huge: {kind: job, args: [-l, 'select=ncpus=99'], max_wait: 4s}",
		"queue: {kind: job, queue: nope}")
	refused := l.Probe("huge", "queue")
	refused.Expect("huge", "fail rejected queue", "Can Never Run")
	refused.Expect("queue", "fail rejected submit", "Unknown queue")

	l.OccupyPBS("-l select=1")
	for limit, want := range map[string]string{
		`max_run="[u:canary=0]"`:                "fail rejected queue",
		`max_run_res.ncpus="[u:PBS_GENERIC=1]"`: "fail rejected queue",
		`max_queued="[u:canary=0]"`:             "fail rejected submit",
		`max_queued="[o:PBS_ALL=1]"`:            "unknown busy submit",
	} {
		l.Qmgr("set server " + limit)
		l.Probe("batch").Expect("batch", want)
		name, _, _ := strings.Cut(limit, "=")
		l.Qmgr("unset server " + name)
	}
	l.Qmgr(`set server max_run="[o:PBS_ALL=1]"`)
	probeWhileWaiting(l, 12, "batch").Expect("batch", "unknown busy", "a limit on running jobs")
	l.Qmgr("unset server max_run")
	l.EmptyCluster()

	// A cloud adds a node for a job that the scheduler has said can never run.
	l.ConfigureCluster(onPBS, "cloud: {kind: job, args: [-l, 'select=ncpus=99']}")
	daemon := l.StartDaemon()
	id := l.AwaitCanaries(1)[0]
	harness.Eventually(t, "the job to wait for 25 s", func() bool {
		return l.Try("ctl", `[ $(date -d "$(qstat -f `+id+` | sed -n 's/ *qtime = //p') +25sec" +%s) -lt $(date +%s) ]`).Code == 0
	})
	l.Qmgr("set node c4 resources_available.ncpus=99", "set server scheduling=true")
	l.Await("cloud", "pass")
	daemon.Stop("INT")
	l.JSON("history", "cloud").ExpectNoFailure()

	setSubmitHook(l, `event.reject("ask for one socket; cannot connect to the licence server: Connection refused, timed out")`)
	l.Probe().Expect("cloud", "fail rejected submit", "one socket")

	setSubmitHook(l, `asked = job.Resource_List
if asked["select"] or not asked["ncpus"] or not asked["mem"]:
    event.reject("select is forbidden; give ncpus and mem")`)
	const sized = "args: [-l, ncpus=2, -l, mem=100mb], suites: [s]"
	l.ConfigureCluster(onPBS, "batch: {kind: job, "+sized+"}", "tcp: {kind: fabric, size: 1MiB, "+sized+"}")
	l.Probe().ExpectAllPass()
	l.Sweep().ExpectGo(4)
	l.Probe("batch", "--nodes=c3").ExpectGo(1)
	l.ExpectNothingLeft()
}

func TestSlowPBSReservations(t *testing.T) {
	l := newPBSLab(t)
	l.AsCanary("echo 'export TZ=Asia/Tokyo' >>.profile")
	l.ConfigureCluster(onPBS, "batch: {kind: job, max_wait: 20s, suites: [s]}")
	oneCore := reserveOnPBS(l, "-U other -l select=1:ncpus=1:host=c1")
	l.Sweep().ExpectGo(4)
	deleteReservation(l, oneCore)

	standing := reserveOnPBS(l, "-N weekly -U canary -r 'FREQ=WEEKLY;COUNT=3' -l select=4:ncpus=4")
	l.Sweep("--reservation=" + standing).ExpectGo(4)
	l.Probe("--reservation=weekly").ExpectAllPass()
	deleteReservation(l, standing)

	// Dedicated time has begun, and there is a reservation next week.
	l.On("ctl", `pbs_rsub -R $(date -d +7days +%Y%m%d%H%M) -D 600 -N maint -U canary --hosts c1
		echo $(date -d -1hour '+%m/%d/%Y %H:%M') $(date -d +1hour '+%m/%d/%Y %H:%M') >/var/spool/pbs/sched_priv/dedicated_time`)
	l.Signal("ctl", "sched", "HUP")
	l.Probe("--deadline=20s").Expect("batch", "fail maintenance queue", "dedicated time")
	l.On("ctl", ": >/var/spool/pbs/sched_priv/dedicated_time")
	l.Signal("ctl", "sched", "HUP")

	l.ConfigureCluster(onPBS+", "+kitAgent, "batch: {kind: job, max_wait: 20s, suites: [s]}")
	installKit(l, "--reservation=maint")
	reserveOnPBS(l, "-N maint -U canary --hosts c1 c2 c3 c4")
	l.Probe("--deadline=20s").Expect("batch", "fail maintenance queue", "reservation maint")
	l.Qmgr("set queue standard,debug started=false")
	l.Sweep("--reservation=maint").ExpectGo(4)
	l.Qmgr("set server scheduling=false")
	l.Probe("--reservation=maint").Expect("batch", "fail stalled queue")
	expectNoPolicyRefusal(l)
	l.ExpectNothingLeft()
}

func TestSlowPBSServerAndLoginNodesFail(t *testing.T) {
	l := newPBSLab(t)
	l.ConfigureCluster(onPBS, "batch: {kind: job, every: 3s, timeout: 8s, suites: [s]}", "nodes: {kind: nodes, timeout: 8s}")
	l.On("login1", "mount --bind -o nosuid $(dirname $(command -v pbs_iff)){,}")
	l.Probe("--suite=s").Expect("batch", "warn submit_host", harness.Login1)
	l.On("login1", "umount $(dirname $(command -v pbs_iff))")
	l.Probe("--suite=s").ExpectAllPass()

	l.Signal("ctl", "server", "STOP")
	frozen := l.Probe("--deadline=30s")
	frozen.Expect("batch", "fail controller")
	frozen.Expect("nodes", "fail controller")
	l.Signal("ctl", "server", "CONT")

	// The job is accepted, and qsub hangs before it prints the id.
	l.FillCluster()
	l.WrapCommand("qsub", `PATH=${PATH#*:} qsub "$@" >~/id && mkdir ~/once && exec sleep 600
		cat ~/id`)
	l.AsCanary(`echo 'PATH=$HOME/bin:$PATH' >.profile`)
	daemon := l.StartDaemon()
	waiting := l.AwaitCanaries(1)[0]
	found := l.Await("batch", "warn busy")
	if harness.Note(found, "job") != waiting || len(l.Canaries()) != 1 {
		t.Fatalf("want job %s found again, alone; got %v among %v", waiting, found.Notes, l.Canaries())
	}
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	l.Signal("ctl", "server", "KILL")
	dead := l.Probe()
	dead.Expect("batch", "fail controller")
	dead.Expect("nodes", "fail controller")
}
