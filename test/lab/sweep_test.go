package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/results"
	"hpcanary/test/harness"
)

const (
	inRooms      = "login: {" + harness.LabLogin + "}, batch: slurm, calls_per_minute: 600, groups: {roomA: 'c[1-2]', roomB: 'c[3-4]'}"
	sweptBatch   = "batch: {kind: job, suites: [s]}"
	sweptScratch = "scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 15s, suites: [s]}"
	sweptFabric  = "fabric: {kind: fabric, size: 4MiB, timeout: 30s, limits: {bandwidth: {fail_below: 20Mbit/s}}, suites: [s]}"
)

func TestLabSweepAfterMaintenance(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, "login: {kind: ssh, suites: [s]}", sweptBatch, sweptScratch, sweptFabric)
	before := l.Sweep("--save=before")
	before.ExpectGo(4)
	before.Expect("fabric roomA~roomB", "pass", "over TCP")
	before.ExpectOnly("scratch", "", "")
	harness.Contains(t, l.On("ctl", "squeue -h -t all -o %N"), "c[1-3]")

	l.ReserveForMaintenance("root")
	l.Sweep().Expect("scratch c1", "unknown maintenance", "--reservation maint")
	l.Sweep("--reservation=maint").Expect("scratch", "fail rejected", "scontrol update ReservationName=maint Users+=canary")
	l.Sweep("--reservation=mant").Expect("scratch", "fail rejected", "no reservation mant")
	l.On("ctl", "scontrol update ReservationName=maint Users+=canary; scontrol update NodeName=c4 State=DRAIN Reason=test")
	l.On("c2", "umount /mnt/scratch")
	screen := l.Run("probe", "--suite=s", "--nodes=all", "--reservation=maint", "--compare=before")
	harness.Contains(t, strings.Join(strings.Fields(screen.Stdout), " "), "NO-GO s", "2 of 4 nodes pass", "1 failed c2 (scratch): /mnt/scratch is not mounted",
		"1 untested c4: already drained", "c2: scratch status was pass, now fail", "scontrol update NodeName='c2' State=DRAIN", "probe --rerun")
	if written, drained := l.On("c2", "ls -A /mnt/scratch"), l.On("ctl", "sinfo -h -t drain -p standard -o %N"); screen.Code != 2 || written != "" || drained != "c4" {
		t.Fatalf("c2 holds %q, %s are drained, and it said: %s", written, drained, screen)
	}

	l.StartService("c2", "scratch")
	l.Probe("login").ExpectAllPass()
	l.Probe("batch", "--nodes=c1", "--reservation=maint").ExpectGo(1)
	half := l.Probe("--rerun")
	half.Expect("scratch c2", "pass")
	if half.Decision.Go || half.Decision.Untested[0].Nodes != "c4" {
		t.Fatalf("a go hid an untested node: %+v", half.Decision)
	}
	l.On("ctl", "scontrol update NodeName=c4 State=RESUME")
	harness.Eventually(t, "c4 to be back", func() bool { return l.On("ctl", "sinfo -h -n c4 -p standard -o %t") == "maint" })
	l.Probe("--rerun").ExpectGo(4)
	jobs := l.JobsEverSubmitted()
	stored := len(l.JSON("history", "scratch", "--target=c1").Results)
	l.Probe("--rerun").ExpectGo(4)
	if l.JobsEverSubmitted() != jobs || len(l.JSON("history", "scratch", "--target=c1").Results) != stored {
		t.Error("what had passed was run or recorded again")
	}
	l.On("ctl", "scontrol update NodeName=c1 State=DRAIN Reason=test")
	l.Probe("--rerun").ExpectOnly("scratch", "c1", "unknown untested", "drained")
	l.ExpectNothingLeft()
}

func TestLabAMendedNodeIsRetestedInEveryCheck(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptScratch, "gpu: {kind: command, from: compute, args: [--exclusive], command: 'test ! -e /run/broken || exit 2', suites: [s]}")
	l.On("c4", "umount /mnt/scratch")
	l.Sweep().Expect("gpu c4", "pass")
	l.On("c4", "lab _start scratch; touch /run/broken")
	l.Probe("--rerun").ExpectOnly("gpu", "c4", "fail exit")
}

func TestLabSweepQuorumChoiceAndDryRun(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptScratch, sweptFabric+"\nsuites: {s: {quorum: 75%}}")
	var plan struct {
		Jobs []struct {
			NodeList string `json:"node_list"`
		}
		NodeHours float64 `json:"node_hours"`
	}
	if dry := l.Run("probe", "--suite=s", "--nodes=all", "--dry-run", "--format=json"); json.Unmarshal([]byte(dry.Stdout), &plan) != nil ||
		plan.Jobs[0].NodeList != "c[1-3]" || plan.NodeHours <= 0 || l.JobsEverSubmitted() != 0 {
		t.Fatal(dry)
	}
	l.Probe("batch", "--nodes=2").ExpectOnly("batch", "c1", "pass")
	l.Probe("batch", "--nodes=2").ExpectOnly("batch", "c2", "pass")
	l.Probe("fabric", "--nodes=c4").ExpectGo(1)
	l.Probe("batch", "--nodes=c[4-5]").ExpectOnly("batch", "c5", "unknown untested", "no such node")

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
	if both := l.Sweep(); both.Decision.Go || *both.Decision.Nodes != (sweep.NodeTally{Total: 4, Passed: 2, Failed: 2, Needed: 3}) {
		t.Fatalf("two checks that each lose one node lose two: %+v", both.Decision)
	}
}

func TestSlowLabASweepLearnsHowWideJobsMayBe(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptFabric)
	l.On("ctl", "scontrol update PartitionName=standard MaxNodes=2")
	l.Sweep().ExpectGo(4)
	l.WrapCommand("sbatch", `[[ "$*" = *nodelist=c3* ]] && mkdir ~/once && { echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }; exec /usr/bin/sbatch "$@"`)
	l.ConfigureCluster(inRooms+", sweep: {nodes_per_job: 1}", sweptBatch)
	l.Sweep().ExpectGo(4)
	l.AsCanary("rmdir once")
	l.ConfigureCluster(inRooms, "batch: {kind: job, args: [--mem=9T], suites: [s]}")
	l.Sweep().Expect("batch", "fail rejected", "Memory")
	l.ExpectNothingLeft()
}

func TestLabCtrlCInASweepPrintsWhatIsKnown(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms+", sweep: {nodes_per_job: 2}", "site: {kind: command, from: compute, suites: [s], command: '[ $(uname -n) != c3 ] || sleep 50'}")
	running := l.Start("probe", "--suite=s", "--nodes=all", "--format=json")
	l.AwaitSleepOn("c3")
	harness.ParseProbe(t, running.Stop("INT")).ExpectOnly("site", "c3 c4", "unknown untested", "stopped")
	l.ExpectNothingLeft()
}

func TestLabSweepOfManyNodes(t *testing.T) {
	nodes := harness.Scale(8, 32)
	l := harness.NewLabOf(t, nodes)
	l.ConfigureCluster(fmt.Sprintf("login: {%s}, batch: slurm, sweep: {nodes_per_job: %d}", harness.LabLogin, nodes/2), sweptBatch, sweptScratch, sweptFabric)
	l.On("ctl", fmt.Sprintf(`printf '%%s\n' 'SwitchName=left Nodes=c[1-%d]' 'SwitchName=right Nodes=c[%d-%d]' 'SwitchName=top Switches=left,right' >conf/topology.conf`, nodes/2, nodes/2+1, nodes))
	l.On("sw", `for etc in $LAB/h/{c*,login?}/pid; do nsenter -t $(cat $etc) -m ln -s $LAB/conf/topology.conf /etc/slurm/; done`)
	l.On("ctl", "echo TopologyPlugin=topology/tree >>conf/slurm.conf")
	l.StopService("ctl", "slurmctld")
	l.StartService("ctl", "slurmctld")
	l.AwaitIdle(nodes)
	healthy := l.Sweep()
	healthy.ExpectGo(nodes)
	healthy.Expect("fabric left~right", "pass")

	l.On("c6", "umount /mnt/scratch")
	l.Throttle("port-c3")
	jobs := l.JobsEverSubmitted()
	calls := l.ControllerCalls()
	report := l.Sweep()
	report.ExpectOnly("scratch", "c6", "fail not_mounted")
	report.ExpectOnly("fabric", "c3", "fail slow")
	t.Logf("%d nodes took %d jobs and %d calls to the controller", nodes, l.JobsEverSubmitted()-jobs, l.ControllerCalls()-calls)
	l.ExpectNothingLeft()
}

func TestLabASweepReachesEveryQueue(t *testing.T) {
	l := harness.NewLab(t)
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
