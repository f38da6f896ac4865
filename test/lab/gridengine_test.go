package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

const (
	onGridEngine = "login: {" + harness.LabLogin + "}, batch: gridengine, calls_per_minute: 600"
	withParallel = onGridEngine + ", parallel_environment: mpi"
)

func newGridEngineLab(t *testing.T) *harness.Lab {
	t.Helper()
	return harness.NewLab(t, "LAB_BATCH=gridengine")
}

// fillSlots takes every slot with the other account's jobs.
func fillSlots(l *harness.Lab) {
	l.T.Helper()
	l.On("login1", `for slot in 1 2 3 4; do
		setpriv --reuid other --regid other --clear-groups qsub -pe mpi 4 -wd /tmp -o /dev/null -j y -b y sleep 1800
	done`)
	harness.Eventually(l.T, "the cluster to be full", func() bool {
		running := l.On("ctl", "qstat -u other -s r")
		return strings.Count(running, " r ") == 4
	})
}

func TestLabGridEngineRunsEveryKindAndSweeps(t *testing.T) {
	l := newGridEngineLab(t)
	const underTheKit = ", " + kitAgent + ", setup: 'export SITE=lab'"
	const batch = "batch: {kind: job, args: [-A, ops], suites: [s]}"
	l.ConfigureCluster(withParallel+underTheKit,
		batch,
		"wide: {kind: job, nodes: 3}",
		"nodes: {kind: nodes}",
		"controller: {kind: controller}",
		"scratch: {kind: storage, from: compute, args: [-A, ops], "+onScratch+", suites: [s]}",
		"tcp: {kind: fabric, size: 1MiB}",
		"mpi: {kind: fabric, transport: mpi, size: 1MiB}",
		"inside: {kind: command, from: compute, queue: debug, nodes: 2, "+
			"command: 'echo in $SITE $HPCANARY_JOB_NODES', expect: 'lab c[34] c[34]'}")
	installKit(l)
	healthy := l.Probe()
	healthy.ExpectAllPass()
	healthy.Expect("mpi", "pass", "over MPI")
	healthy.Expect("nodes all", "pass", "4 of 4")

	l.On("c2", "umount /mnt/scratch")
	swept := l.Sweep()
	swept.ExpectOnly("scratch", "c2", "fail not_mounted")
	swept.ExpectHealthyTargets("batch")

	// The parallel environment now puts all of a job's slots on one node.
	l.On("ctl", `qconf -mattr pe allocation_rule '$pe_slots' mpi`)
	misplaced := l.Probe("wide", "inside")
	misplaced.Expect("wide", "unknown agent", "was not spread", "parallel_environment")
	misplaced.Expect("inside", "unknown agent", "was not spread")

	// A sweep needs no parallel environment, and tests a node of which someone has reserved one slot.
	l.On("ctl", "qrsub -N course -l h=c1 -d 3000 -u other")
	l.ConfigureCluster(onGridEngine+underTheKit, batch)
	l.Sweep().ExpectGo(4)
	expectNoPolicyRefusal(l)
	l.ExpectNothingLeft()
}

func TestLabGridEngineQ1JobsThatCannotStart(t *testing.T) {
	l := newGridEngineLab(t)
	l.WrapCommand("qsub", `[[ "$*" = *"-A unwritable"* ]] && set -- "$@" -o /nonexistent/out
		exec /usr/bin/qsub "$@"`)
	l.On("c3", "umount /home")
	l.ConfigureCluster(withParallel,
		"output: {kind: job, args: [-A, unwritable, -l, h=c1]}",
		"workdir: {kind: job, args: [-l, h=c3]}",
		"good: {kind: job, args: [-l, h=c2]}",
		"queue: {kind: job, queue: nope}",
		"arch: {kind: job, args: [-l, arch=sparc]}",
		"width: {kind: job, nodes: 9}")
	fault := l.BeginFault("Q1")
	report := l.Probe()
	fault.Record(report.Expect("output", "fail rejected"), "Eqw", "can't open output file")
	report.Expect("workdir", "fail rejected", "on c3", "can't chdir")
	report.Expect("queue", "fail rejected submit", "unknown queue")
	report.Expect("arch", "fail rejected queue", "can never start", "arch=sparc")
	report.Expect("width", "fail rejected queue", "only offers 4 slots")
	report.Expect("good", "pass")
	l.StartService("c3", "home")
	l.ExpectNothingLeft()

	// Reservations take every slot.
	l.ConfigureCluster(onGridEngine, "batch: {kind: job, max_wait: 4s}", "patient: {kind: job}")
	l.On("ctl", "for slot in 1 2 3 4; do qrsub -N maint -pe mpi 4 -d 3000 -u canary; done")
	l.Probe("batch").Expect("batch", "fail maintenance queue", "reservation maint")
	l.Probe("patient", "--reservation=1").ExpectAllPass()
	l.AsCanary("echo 'export TZ=Asia/Tokyo' >.bashrc")
	l.Probe("patient", "--reservation=maint").ExpectAllPass()
	l.On("ctl", "qrdel 1,2,3,4")
	harness.Eventually(t, "the reservations to end", func() bool { return l.On("ctl", "qrstat -u '*'") == "" })

	// The queues are disabled. Then they are enabled, and the scheduler's thread is killed.
	l.On("ctl", "qmod -d '*'")
	l.Probe("batch").Expect("batch", "fail closed queue", "standard is disabled")
	l.On("ctl", "qconf -kt scheduler; qmod -e '*'")
	l.Probe("batch").Expect("batch", "fail stalled queue", "the scheduler is not running", "beside idle c[1-4]")
	l.ExpectNothingLeft()
}

func TestSlowLabGridEngineAFullClusterIsBusy(t *testing.T) {
	l := newGridEngineLab(t)
	fillSlots(l)
	l.Signal("c2", "execd", "KILL") // qmaster takes half a minute to miss it
	l.ConfigureCluster(onGridEngine, "batch: {kind: job, every: 3s, max_wait: 2s}", "nodes: {kind: nodes}")
	probeWhileWaiting(l, 0, "batch").Expect("batch", "unknown busy")

	running := l.Start("probe", "batch", "--format=json")
	l.AwaitCanaries(1)
	running.Signal("INT")
	running.Results().Expect("batch", "unknown")
	left := l.Canaries()
	if len(left) > 0 {
		t.Fatalf("Ctrl-C left the jobs %v", left)
	}

	daemon := l.StartDaemon()
	busy := l.Await("batch", "warn busy", "100% of cores allocated")
	l.On("ctl", "qdel "+harness.Note(busy, "job"))
	l.Await("batch", "unknown lost", "left the queue")
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	harness.Eventually(t, "qmaster to miss c2", func() bool { return l.Try("ctl", "qselect -qs u").Stdout == "standard@c2\n" })
	l.Probe("nodes").Expect("nodes all", "pass", "3 of 4", "c2 silent")
}

func TestLabGridEngineQ2QmasterFreezesAndDies(t *testing.T) {
	l := newGridEngineLab(t)
	fillSlots(l)
	// The first job is accepted, and qsub hangs before it prints the job's number.
	l.WrapCommand("qsub", `/usr/bin/qsub "$@" >~/number && mkdir ~/once && exec sleep 600
		cat ~/number`)
	l.ConfigureCluster(onGridEngine, "batch: {kind: job, every: 3s, timeout: 5s, max_wait: 4s}")
	daemon := l.StartDaemon()
	waiting := l.AwaitCanaries(1)[0]

	fault := l.BeginFault("Q2").Case("frozen")
	l.Signal("ctl", "qmaster", "STOP")
	fault.Record(l.Await("batch", "fail controller"))
	l.Signal("ctl", "qmaster", "CONT")
	found := l.Await("batch", "warn busy")
	if harness.Note(found, "job") != waiting || len(l.Canaries()) != 1 {
		t.Fatalf("want job %s found again, alone; got %v among %v", waiting, found.Notes, l.Canaries())
	}
	daemon.Stop("INT")
	l.ExpectNothingLeft()

	l.ConfigureCluster(onGridEngine,
		"batch: {kind: job}",
		"nodes: {kind: nodes}",
		"controller: {kind: controller}",
		"login: {kind: ssh}")
	l.Signal("ctl", "qmaster", "KILL")
	fault = l.BeginFault("Q2").Case("killed")
	report := l.Probe()
	fault.Record(report.Expect("batch", "fail controller"))
	report.Expect("nodes", "fail controller")
	report.Expect("controller", "fail controller")
	report.Expect("login", "pass")
}
