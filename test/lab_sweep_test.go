package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/results"
)

const (
	inRooms      = "login: {" + labLogin + "}, batch: slurm, calls_per_minute: 600, groups: {roomA: 'c[1-2]', roomB: 'c[3-4]'}"
	sweptBatch   = "batch: {kind: job, suites: [s]}"
	sweptScratch = "scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 15s, suites: [s]}"
	sweptFabric  = "fabric: {kind: fabric, size: 4MiB, timeout: 30s, limits: {bandwidth: {fail_below: 20Mbit/s}}, suites: [s]}"
)

func (l *lab) sweep(args ...string) probeOutput {
	l.t.Helper()
	return l.probe(append([]string{"--suite=s", "--nodes=all"}, args...)...)
}

// expectOnly requires the finding of those targets, and that all others of the check are up. It returns the last target's result.
// A node may well be an outlier in speed, on a machine that runs several labs.
func (r probeOutput) expectOnly(check, targets, want string, words ...string) (last results.Result) {
	r.t.Helper()
	for target := range strings.FieldsSeq(targets) {
		last = r.expect(check+" "+target, want, words...)
	}
	others := 0
	for _, result := range r.Results {
		if result.Check == check && !result.IsVerdict() && !slices.Contains(strings.Fields(targets), result.Target) {
			others++
			if result.Status != results.Pass && !strings.Contains(result.Message, "on its peers") || !result.Status.Up() {
				r.t.Fatalf("%s %s is healthy, and got %+v", check, result.Target, result.Finding)
			}
		}
	}
	if others == 0 {
		r.t.Fatalf("%s has no other target: %s", check, r.raw)
	}
	return last
}

func (r probeOutput) expectGo(nodes int) {
	r.t.Helper()
	if !r.Decision.Go || r.Decision.Nodes.Passed != nodes || r.Decision.Nodes.Total != nodes {
		r.t.Fatalf("want a go on %d nodes, got %+v and %+v", nodes, r.Decision, r.Checks)
	}
}

func TestLabSweepAfterMaintenance(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, "login: {kind: ssh, suites: [s]}", sweptBatch, sweptScratch, sweptFabric)
	before := l.sweep("--save=before")
	before.expectGo(4)
	before.expect("fabric roomA~roomB", "pass", "over TCP")
	before.expectOnly("scratch", "", "")
	contains(t, l.on("ctl", "squeue -h -t all -o %N"), "c[1-3]")

	l.reserveForMaintenance("root")
	l.sweep().expect("scratch c1", "unknown maintenance", "--reservation maint")
	l.sweep("--reservation=maint").expect("scratch", "fail rejected", "scontrol update ReservationName=maint Users+=canary")
	l.sweep("--reservation=mant").expect("scratch", "fail rejected", "no reservation mant")
	l.on("ctl", "scontrol update ReservationName=maint Users+=canary; scontrol update NodeName=c4 State=DRAIN Reason=test")
	l.on("c2", "umount /mnt/scratch")
	screen := l.run("probe", "--suite=s", "--nodes=all", "--reservation=maint", "--compare=before")
	contains(t, strings.Join(strings.Fields(screen.stdout), " "), "NO-GO s", "2 of 4 nodes pass", "1 failed c2 (scratch): /mnt/scratch is not mounted",
		"1 untested c4: already drained", "c2: scratch status was pass, now fail", "scontrol update NodeName='c2' State=DRAIN", "probe --rerun")
	if written, drained := l.on("c2", "ls -A /mnt/scratch"), l.on("ctl", "sinfo -h -t drain -p standard -o %N"); screen.code != 2 || written != "" || drained != "c4" {
		t.Fatalf("c2 holds %q, %s are drained, and it said: %s", written, drained, screen)
	}

	l.startService("c2", "scratch")
	l.probe("login").expectAllPass()
	l.probe("batch", "--nodes=c1", "--reservation=maint").expectGo(1)
	half := l.probe("--rerun")
	half.expect("scratch c2", "pass")
	if half.Decision.Go || half.Decision.Untested[0].Nodes != "c4" {
		t.Fatalf("a go hid an untested node: %+v", half.Decision)
	}
	l.on("ctl", "scontrol update NodeName=c4 State=RESUME")
	eventually(t, "c4 to be back", func() bool { return l.on("ctl", "sinfo -h -n c4 -p standard -o %t") == "maint" })
	l.probe("--rerun").expectGo(4)
	jobs := l.jobsEverSubmitted()
	stored := len(l.json("history", "scratch", "--target=c1").Results)
	l.probe("--rerun").expectGo(4)
	if l.jobsEverSubmitted() != jobs || len(l.json("history", "scratch", "--target=c1").Results) != stored {
		t.Error("what had passed was run or recorded again")
	}
	l.on("ctl", "scontrol update NodeName=c1 State=DRAIN Reason=test")
	l.probe("--rerun").expectOnly("scratch", "c1", "unknown untested", "drained")
	l.expectNothingLeft()
}

func TestLabAMendedNodeIsRetestedInEveryCheck(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptScratch, "gpu: {kind: command, from: compute, args: [--exclusive], command: 'test ! -e /run/broken || exit 2', suites: [s]}")
	l.on("c4", "umount /mnt/scratch")
	l.sweep().expect("gpu c4", "pass")
	l.on("c4", "lab _start scratch; touch /run/broken")
	l.probe("--rerun").expectOnly("gpu", "c4", "fail exit")
}

func TestLabSweepQuorumChoiceAndDryRun(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptBatch, sweptScratch, sweptFabric+"\nsuites: {s: {quorum: 75%}}")
	var plan struct {
		Jobs []struct {
			NodeList string `json:"node_list"`
		}
		NodeHours float64 `json:"node_hours"`
	}
	if dry := l.run("probe", "--suite=s", "--nodes=all", "--dry-run", "--format=json"); json.Unmarshal([]byte(dry.stdout), &plan) != nil ||
		plan.Jobs[0].NodeList != "c[1-3]" || plan.NodeHours <= 0 || l.jobsEverSubmitted() != 0 {
		t.Fatal(dry)
	}
	l.probe("batch", "--nodes=2").expectOnly("batch", "c1", "pass")
	l.probe("batch", "--nodes=2").expectOnly("batch", "c2", "pass")
	l.probe("fabric", "--nodes=c4").expectGo(1)
	l.probe("batch", "--nodes=c[4-5]").expectOnly("batch", "c5", "unknown untested", "no such node")

	l.occupy("-w c1 --exclusive")
	enough := l.sweep()
	enough.expectOnly("scratch", "c1", "unknown busy")
	if !enough.Decision.Go || enough.Status != results.Warn || enough.Decision.Untested[0].Nodes != "c1" {
		t.Fatalf("got %+v", enough.Decision)
	}
	l.on("c2", "umount /mnt/scratch")
	l.empty()
	l.awaitIdle(4)
	l.throttle("port-c4")
	if both := l.sweep(); both.Decision.Go || *both.Decision.Nodes != (sweep.NodeTally{Total: 4, Passed: 2, Failed: 2, Needed: 3}) {
		t.Fatalf("two checks that each lose one node lose two: %+v", both.Decision)
	}
}

func TestLabADeadNodeSpoilsNoOther(t *testing.T) {
	t.Parallel()
	for _, dead := range []string{"c1", "c2"} {
		t.Run(dead, func(t *testing.T) {
			l := newLab(t)
			l.cluster(inRooms, sweptBatch, sweptScratch, sweptFabric)
			l.signal(dead, "slurmd", "KILL")
			report := l.sweep()
			for _, check := range []string{"batch", "scratch", "fabric"} {
				report.expectOnly(check, dead, "fail node_fail")
			}
		})
	}
}

func TestLabAFrozenNodeSpoilsNoOther(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, "site: {kind: command, from: compute, timeout: 6s, suites: [s], command: '[ $(uname -n) != c2 ] || kill -STOP $PPID'}")
	l.sweep().expectOnly("site", "c2", "fail timeout")
	l.awaitCanaries(0)
}

func TestSlowLabANodeWithoutTheWorkdirSpoilsNoOther(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptBatch, sweptScratch)
	l.on("c1 c3", "umount /home")
	l.sweep().expectOnly("scratch", "c1 c3", "fail")
}

func TestLabANodeThatTurnsBusySpoilsNoOther(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptBatch)
	l.wrap("sbatch", `[ "$1" != --version ] && mkdir ~/once && /usr/bin/sbatch -w c2 --exclusive -o /dev/null --wrap 'sleep 600' >/dev/null; exec /usr/bin/sbatch "$@"`)
	l.sweep().expectOnly("batch", "c2", "unknown busy")
	l.awaitCanaries(1)
}

func TestSlowLabASweepLearnsHowWideJobsMayBe(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptBatch, sweptFabric)
	l.on("ctl", "scontrol update PartitionName=standard MaxNodes=2")
	l.sweep().expectGo(4)
	l.wrap("sbatch", `[[ "$*" = *nodelist=c3* ]] && mkdir ~/once && { echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1; }; exec /usr/bin/sbatch "$@"`)
	l.cluster(inRooms+", sweep: {nodes_per_job: 1}", sweptBatch)
	l.sweep().expectGo(4)
	l.asCanary("rmdir once")
	l.cluster(inRooms, "batch: {kind: job, args: [--mem=9T], suites: [s]}")
	l.sweep().expect("batch", "fail rejected", "Memory")
	l.expectNothingLeft()
}

func TestLabCtrlCInASweepPrintsWhatIsKnown(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms+", sweep: {nodes_per_job: 2}", "site: {kind: command, from: compute, suites: [s], command: '[ $(uname -n) != c3 ] || sleep 50'}")
	running := l.start("probe", "--suite=s", "--nodes=all", "--format=json")
	l.awaitSleepOn("c3")
	parse(t, running.stop("INT")).expectOnly("site", "c3 c4", "unknown untested", "stopped")
	l.expectNothingLeft()
}

// Each fact is changed where the node's own programs would read it.
func TestLabAHalfAppliedUpdateStandsOut(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptBatch, sweptScratch)
	l.sweep("--save=before").expectGo(4)
	l.on("c1", `rm /etc/os-release; echo 'PRETTY_NAME="Old Linux 11"' >/etc/os-release`)
	l.on("c2", "sed 's/^MemTotal:.*/MemTotal: 1000000 kB/' /proc/meminfo >/run/meminfo; mount --bind /run/meminfo /proc/meminfo")
	l.on("c3", "echo 0-63 >/run/online; mount --bind /run/online /sys/devices/system/cpu/online; mount -i -o remount,bind,noexec /mnt/scratch")
	l.stopService("c4", "slurmd")
	l.on("c4", "setarch --uname-2.6 slurmd")
	l.awaitIdle(4)
	report := l.sweep("--compare=before")
	report.expect("batch c1", "warn outlier", "os is Old Linux 11", "on 3 peers")
	report.expect("batch c2", "warn outlier", "memory is 1.02GB")
	report.expect("batch c3", "warn outlier", "cpus is 64")
	report.expect("batch c4", "warn outlier", "kernel is 2.6")
	report.expectOnly("scratch", "c3", "warn outlier", "noexec")
	if !slices.ContainsFunc(report.Comparison.Changes, func(change sweep.Change) bool { return change.Target == "c1" && change.Now == "Old Linux 11" }) {
		t.Errorf("the comparison holds %+v", report.Comparison.Changes)
	}
}

func TestLabASlowNodeStandsOutWithoutALimit(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, `hpl: {kind: command, from: compute, suites: [s], command: '[ $(uname -n) = c3 ] && echo 10 || echo 90', values: {gflops: '(\d+)'}, limits: {gflops: {fail_below: 1}}}`)
	l.sweep().expectOnly("hpl", "c3", "warn outlier", "gflops is 10, and 90 on its peers")
}

func TestLabScheduledChecksRotateOverIdleNodes(t *testing.T) {
	l := newLab(t)
	l.eager("scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 2s}")
	l.occupy("-w c2 --exclusive")
	l.daemon()
	l.awaitRounds("scratch", 3).expectAllPass()
	contains(t, l.run("status", "scratch").stdout, "tested 3 of 4 nodes", "never", "tested: c2")
	l.empty()
	eventually(t, "every node to be covered", func() bool { return strings.Contains(l.run("status").stdout, "tested 4 of 4 nodes") })
}

func TestLabRotationWakesNoNode(t *testing.T) {
	l := newLab(t)
	l.addSleepingNodes()
	l.eager("scratch: {kind: storage, from: compute, queue: cloud, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 2s}")
	l.daemon()
	l.await("scratch", "unknown untested", "awake")
	if l.jobsEverSubmitted() != 0 {
		t.Error("a job was submitted")
	}
}

func TestLabSweepOfManyNodes(t *testing.T) {
	nodes := scale(8, 32)
	l := newLabOf(t, nodes)
	l.cluster(fmt.Sprintf("login: {%s}, batch: slurm, sweep: {nodes_per_job: %d}", labLogin, nodes/2), sweptBatch, sweptScratch, sweptFabric)
	l.on("ctl", fmt.Sprintf(`printf '%%s\n' 'SwitchName=left Nodes=c[1-%d]' 'SwitchName=right Nodes=c[%d-%d]' 'SwitchName=top Switches=left,right' >conf/topology.conf`, nodes/2, nodes/2+1, nodes))
	l.on("sw", `for etc in $LAB/h/{c*,login?}/pid; do nsenter -t $(cat $etc) -m ln -s $LAB/conf/topology.conf /etc/slurm/; done`)
	l.on("ctl", "echo TopologyPlugin=topology/tree >>conf/slurm.conf")
	l.stopService("ctl", "slurmctld")
	l.startService("ctl", "slurmctld")
	l.awaitIdle(nodes)
	healthy := l.sweep()
	healthy.expectGo(nodes)
	healthy.expect("fabric left~right", "pass")

	l.on("c6", "umount /mnt/scratch")
	l.throttle("port-c3")
	jobs := l.jobsEverSubmitted()
	calls := l.calls()
	report := l.sweep()
	report.expectOnly("scratch", "c6", "fail not_mounted")
	report.expectOnly("fabric", "c3", "fail slow")
	t.Logf("%d nodes took %d jobs and %d calls to the controller", nodes, l.jobsEverSubmitted()-jobs, l.calls()-calls)
	l.expectNothingLeft()
}

func TestLabASweepReachesEveryQueue(t *testing.T) {
	l := newLab(t)
	l.on("ctl", "scontrol update PartitionName=standard Nodes=c[1-2]")
	l.cluster(inRooms, sweptBatch, sweptScratch, sweptFabric)
	apart := l.sweep()
	apart.expectGo(4)
	contains(t, fmt.Sprint(apart.Decision.NotCovered), "the link roomA~roomB")
	l.on("ctl", "scontrol create PartitionName=whole Nodes=c[1-4]")
	l.sweep().expect("fabric roomA~roomB", "pass")
	l.on("ctl", "scontrol update PartitionName=whole State=DOWN; scontrol update PartitionName=debug State=DOWN")
	l.sweep().expectOnly("scratch", "c3 c4", "unknown closed")
}
