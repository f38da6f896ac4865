package lab

import (
	"fmt"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestLabSweepAfterMaintenance(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, "login: {kind: ssh, suites: [s]}", sweptBatch, sweptScratch, sweptFabric)
	// The fabric is not saved, since the lab's is as fast as its CPUs happen to be.
	before := l.Probe("login", "batch", "scratch", "--nodes=all", "--save=before")
	before.ExpectGo(4)
	before.ExpectHealthyTargets("scratch")
	harness.Contains(t, l.On("ctl", "squeue -h -t all -o %N"), "c[1-3]")

	// The account is not yet in the reservation.
	l.ReserveForMaintenance("root")
	l.Sweep().Expect("scratch c1", "unknown maintenance", "--reservation maint")
	l.Sweep("--reservation=maint").Expect("scratch", "fail rejected", "scontrol update ReservationName=maint Users+=canary")
	l.Sweep("--reservation=mant").Expect("scratch", "fail rejected", "no reservation mant")

	// It is let in. One node is drained, and one has lost scratch.
	l.On("ctl", "scontrol update ReservationName=maint Users+=canary")
	l.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	l.On("c2", "umount /mnt/scratch")
	screen := l.Run("probe", "--suite=s", "--nodes=all", "--reservation=maint", "--compare=before")
	harness.Contains(t, harness.OneLine(screen.Stdout),
		"NO-GO s",
		"2 of 4 nodes pass",
		"1 failed c2 (scratch): /mnt/scratch is not mounted",
		"1 untested c4: already drained",
		"c2: scratch status was pass, now fail",
		"scontrol update NodeName='c2' State=DRAIN",
		"probe --rerun")
	written := l.On("c2", "ls -A /mnt/scratch")
	drained := l.On("ctl", "sinfo -h -t drain -p standard -o %N")
	if screen.Code != 2 || written != "" || drained != "c4" {
		t.Fatalf("c2 holds %q, %s are drained, and it said: %s", written, drained, screen)
	}

	// The nodes come back one by one. Other probes in between do not change what --rerun takes up.
	l.StartService("c2", "scratch")
	l.Probe("login").ExpectAllPass()
	l.Probe("batch", "--nodes=c1", "--reservation=maint").ExpectGo(1)
	half := l.Probe("--rerun")
	half.Expect("scratch c2", "pass")
	half.Expect("fabric roomA~roomB", "pass", "over TCP")
	if half.Decision.Go || half.Decision.Untested[0].Nodes != "c4" {
		t.Fatalf("a go hid an untested node: %+v", half.Decision)
	}

	// The page has this run's nodes, and not c4's older pass.
	page := l.Run("probe", "--rerun", "--format=html")
	harness.ExpectExit(t, page, half.Raw.Code)
	harness.Contains(t, page.Stdout, "<title>NO-GO: s on lab", "c4: already drained", "<title>c2: pass", "<title>c4: unknown",
		`title="roomA~roomB: pass`, "Before and after")

	l.On("ctl", "scontrol update NodeName=c4 State=RESUME")
	harness.Eventually(t, "c4 to be back", func() bool { return l.On("ctl", "sinfo -h -n c4 -p standard -o %t") == "maint" })
	l.Probe("--rerun").ExpectGo(4)

	resultsOfC1 := func() int { return len(l.JSON("history", "scratch", "--target=c1").Results) }
	jobsBefore := l.JobsEverSubmitted()
	resultsBefore := resultsOfC1()
	l.Probe("--rerun").ExpectGo(4)
	if l.JobsEverSubmitted() != jobsBefore || resultsOfC1() != resultsBefore {
		t.Error("what had passed was run or recorded again")
	}

	l.On("ctl", "scontrol update NodeName=c1 State=DRAIN Reason=test")
	l.Probe("--rerun").ExpectOnly("scratch", "c1", "unknown untested", "drained")
	l.ExpectNothingLeft()
}

func TestLabAMendedNodeIsRetestedInEveryCheck(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms,
		sweptScratch,
		"gpu: {kind: command, from: compute, args: [--exclusive], command: 'test ! -e /run/broken || exit 2', suites: [s]}")
	l.On("c4", "umount /mnt/scratch")
	l.Sweep().Expect("gpu c4", "pass")

	l.StartService("c4", "scratch")
	l.On("c4", "touch /run/broken")
	l.Probe("--rerun").ExpectOnly("gpu", "c4", "fail exit")
}

func TestLabSweepQuorumChoiceAndDryRun(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptScratch, sweptFabric)
	l.AddToConfig("suites: {s: {quorum: 75%}}\n")
	type dryRun struct {
		Jobs []struct {
			NodeList string `json:"node_list"`
		}
		NodeHours float64 `json:"node_hours"`
	}
	dry := l.Run("probe", "--suite=s", "--nodes=all", "--dry-run", "--format=json")
	plan := harness.Decode[dryRun](t, dry.Stdout)
	if plan.Jobs[0].NodeList != "c[1-3]" || plan.NodeHours <= 0 || l.JobsEverSubmitted() != 0 {
		t.Fatal(dry)
	}

	// Two samples of two nodes differ. Nodes can also be named.
	l.Probe("batch", "--nodes=2").ExpectOnly("batch", "c1", "pass")
	l.Probe("batch", "--nodes=2").ExpectOnly("batch", "c2", "pass")
	l.Probe("fabric", "--nodes=c4").ExpectGo(1)
	l.Probe("batch", "--nodes=c[4-5]").ExpectOnly("batch", "c5", "unknown untested", "no such node")

	// Three nodes of four meet the quorum.
	l.Occupy("-w c1 --exclusive")
	enough := l.Sweep()
	enough.ExpectOnly("scratch", "c1", "unknown busy")
	if !enough.Decision.Go || enough.Status != results.Warn || enough.Decision.Untested[0].Nodes != "c1" {
		t.Fatalf("got %+v", enough.Decision)
	}

	l.On("c2", "umount /mnt/scratch")
	l.EmptyCluster()
	l.AwaitIdle(4)
	l.Throttle("port-c4")
	decision := l.Sweep().Decision
	want := sweep.NodeTally{Total: 4, Passed: 2, Failed: 2, Needed: 3}
	if decision.Go || *decision.Nodes != want {
		t.Fatalf("two checks that each lose one node lose two: %+v", decision)
	}
}

func TestSlowLabASweepLearnsHowWideJobsMayBe(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptFabric)
	l.On("ctl", "scontrol update PartitionName=standard MaxNodes=2")
	l.Sweep().ExpectGo(4)

	// One submit meets a limit on the number of jobs. The rmdir below shows that it did.
	l.WrapCommand("sbatch", `if [[ "$*" = *nodelist=c3* ]] && mkdir ~/once; then
			echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2
			exit 1
		fi
		exec /usr/bin/sbatch "$@"`)
	l.ConfigureCluster(inRooms+", sweep: {nodes_per_job: 1}", sweptBatch)
	l.Sweep().ExpectGo(4)
	l.AsCanary("rmdir once")

	l.ConfigureCluster(inRooms, "batch: {kind: job, args: [--mem=9T], suites: [s]}")
	l.Sweep().Expect("batch", "fail rejected", "Memory")
	l.ExpectNothingLeft()
}

func TestLabCtrlCInASweepPrintsWhatIsKnown(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms+", sweep: {nodes_per_job: 2}",
		"site: {kind: command, from: compute, suites: [s], command: '[ $(uname -n) != c3 ] || sleep 50'}")
	running := l.Start("probe", "--suite=s", "--nodes=all", "--format=json")
	l.AwaitSleepOn("c3")
	running.Signal("INT")
	running.Results().ExpectOnly("site", "c3 c4", "unknown untested", "stopped")
	l.ExpectNothingLeft()
}

func TestLabSweepOfManyNodes(t *testing.T) {
	nodes := harness.Scale(8, 32)
	half := nodes / 2
	l := harness.NewLab(t, fmt.Sprint("LAB_NODES=", nodes))
	cluster := fmt.Sprintf("%s, sweep: {nodes_per_job: %d}", harness.SlurmCluster, half)
	l.ConfigureCluster(cluster, sweptBatch, sweptScratch, sweptFabric)

	// The config names no groups, so they must come from Slurm's topology.
	l.Write("conf/topology.conf", fmt.Sprintf(`SwitchName=left Nodes=c[1-%d]
SwitchName=right Nodes=c[%d-%d]
SwitchName=top Switches=left,right
`, half, half+1, nodes))
	l.On("sw", `for pid_file in $LAB/h/{c*,login?}/pid; do
		nsenter -t $(cat $pid_file) -m ln -s $LAB/conf/topology.conf /etc/slurm/
	done`)
	l.On("ctl", "echo TopologyPlugin=topology/tree >>conf/slurm.conf")
	l.RestartService("ctl", "slurmctld")
	l.AwaitIdle(nodes)
	healthy := l.Sweep()
	healthy.ExpectGo(nodes)
	healthy.Expect("fabric left~right", "pass")

	l.On("c6", "umount /mnt/scratch")
	l.Throttle("port-c3")
	jobsBefore := l.JobsEverSubmitted()
	callsBefore := l.ControllerCalls()
	report := l.Sweep()
	report.ExpectOnly("scratch", "c6", "fail not_mounted")
	report.ExpectOnly("fabric", "c3", "fail slow")
	jobs := l.JobsEverSubmitted() - jobsBefore
	calls := l.ControllerCalls() - callsBefore
	t.Logf("%d nodes took %d jobs and %d calls to the controller", nodes, jobs, calls)
	l.ExpectNothingLeft()
}

func TestLabASweepReachesEveryQueue(t *testing.T) {
	l := harness.NewLab(t)
	// No queue has nodes of both rooms, so no job can test the link between them.
	l.On("ctl", "scontrol update PartitionName=standard Nodes=c[1-2]")
	l.ConfigureCluster(inRooms, sweptBatch, sweptScratch, sweptFabric)
	apart := l.Sweep()
	apart.ExpectGo(4)
	harness.Contains(t, fmt.Sprint(apart.Decision.NotCovered), "the link roomA~roomB")

	l.On("ctl", "scontrol create PartitionName=whole Nodes=c[1-4]")
	l.Sweep().Expect("fabric roomA~roomB", "pass")

	l.On("ctl", "scontrol update PartitionName=whole State=DOWN; scontrol update PartitionName=debug State=DOWN")
	l.Sweep().ExpectOnly("scratch", "c3 c4", "unknown closed")
}
