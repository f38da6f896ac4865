package test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"hpcanary/results"
)

var buildFaultFS = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-o", filepath.Join(builds, "faultfs"), "./faultfs").CombinedOutput()
})

// spoil replaces the hosts' scratch with one that has a fault.
func (l *lab) spoil(hosts, fault string) {
	l.t.Helper()
	if said, err := buildFaultFS(); err != nil {
		l.t.Fatal(err, string(said))
	}
	execute(l.t, exec.Command("cp", "-n", filepath.Join(builds, "faultfs"), filepath.Join(l.dir, "bin")))
	l.on(hosts, "umount /mnt/scratch; setsid faultfs "+fault+" $LAB/back /mnt/scratch </dev/null &>/dev/null & timeout 60 sh -c 'until mountpoint -q /mnt/scratch; do sleep .05; done'")
}

func TestLabS4S5EachFaultHasItsOwnVerdict(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, strings.Replace(sweptScratch, "15s", "30s", 1), "near: {kind: storage, path: /mnt/scratch/canary, mount: /mnt/scratch}")
	l.spoil("login2 c1", "flip")
	fault := l.cause("S5")
	fault.gave(l.probe("near").expectOnly("near", login2, "fail corrupt compare"))
	l.spoil("c2", "quota")
	l.spoil("c3", "slow-metadata")
	l.on("c4", "mount -i -o remount,bind,ro /mnt/scratch")
	report := l.sweep()
	report.expect("scratch c1", "fail corrupt compare")
	report.expect("scratch c2", "unknown quota write")
	report.expect("scratch c3", "warn slow", "metadata")
	report.expect("scratch c4", "fail read_only")
	l.expectNothingLeft()
}

func TestLabS4AFullFileSystemDrainsNoNode(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptScratch)
	l.on("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	report := l.sweep()
	report.expect("scratch c4", "fail no_space")
	if len(report.Decision.Drain) > 0 {
		t.Errorf("it suggests %v", report.Decision.Drain)
	}
}

func TestLabWhatOneNodeWritesAnotherReads(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptScratch, "wide: {kind: storage, from: compute, nodes: 4, path: /mnt/scratch/canary, mount: /mnt/scratch}",
		"local: {kind: storage, from: compute, path: /tmp, mount: /tmp}")
	l.probe("wide").expect("wide c1", "pass", "read by another node")
	l.probe("local", "--nodes=all").expectGo(4)
	l.on("c4", "mount -t tmpfs tmpfs /mnt/scratch")
	l.probe("wide").expectOnly("wide", "c4", "fail mismatch share", "do not see each other's files")
	l.sweep().expectOnly("scratch", "c4", "fail mismatch share")
	l.expectNothingLeft()
}

func TestLabS2OneHungNodeSpoilsNoOther(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, sweptScratch, sweptFabric)
	l.signal("c2", "scratch", "STOP")
	report := l.sweep()
	report.expectOnly("scratch", "c2", "fail hung")
	report.expectOnly("fabric", "", "")
	l.expectNothingLeft()
}

func TestLabS2AfterThreeHangOnlyThoseAreRetried(t *testing.T) {
	l := newLab(t)
	l.cluster(inRooms, "scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 6s, every: 2s, suites: [s]}",
		"load: {kind: storage, from: compute, nodes: 4, scaling: true, path: /mnt/scratch/canary, mount: /mnt/scratch, cron: 0 0 29 2 *, suites: [s]}")
	l.signal(computeNodes, "scratch", "STOP")
	report := l.sweep()
	report.expect("scratch", "fail hung")
	report.expect("scratch c4", "unknown hung", "not tried")
	report.expect("load", "unknown blocked")
	l.daemon()
	if history := l.awaitRounds("scratch", 2); len(history.of("scratch", "c4")) != 1 {
		t.Errorf("c4 was tried: %+v", history.of("scratch", "c4"))
	}
	contains(t, strings.Join(strings.Fields(l.run("status").stdout), " "), "tries only c[1-3]")
	l.signal(computeNodes, "scratch", "CONT")
	l.await("scratch c4", "pass")
}

func TestLabS3AtMostOneProcessIsStuck(t *testing.T) {
	l := newLab(t)
	const upper = "kind: storage, path: /mnt/upper/canary, mount: /mnt/upper, timeout: 6s"
	l.checks("near: {"+upper+"}", "far: {"+upper+", from: compute, args: [-w, c2]}")
	l.on(logins+" c2", "mkdir /mnt/upper; bindfs -o allow_other,attr_timeout=0,entry_timeout=0 /mnt/scratch /mnt/upper")
	l.probe().expectAllPass()
	l.signal("login2 c2", "scratch", "STOP")
	t.Cleanup(func() { l.signal("login2 c2", "scratch", "CONT") })
	expectHung := func(words string) results.Result {
		t.Helper()
		report := l.probe()
		report.expectOnly("near", login2, "fail hung", words)
		return report.expect("far c2", "fail hung", words)
	}
	fault := l.cause("S3")
	fault.gave(expectHung("had not returned"))
	expectHung("still stuck")
	fault = l.cause("S3").as("a third run")
	fault.gave(expectHung("still stuck"), "still stuck")
	for _, host := range []string{"login2", "c2"} {
		eventually(t, "one process to be left on "+host, func() bool { return l.try(host, "pgrep -c -u canary").stdout == "1\n" })
	}
}

// fakeLFS prints in the forms of lfs 2.12 to 2.17. The files in ~/lustre say what is wrong with each target.
const fakeLFS = `state() { cat ~/lustre/$1 ~/lustre/$1-on-$(uname -n) 2>/dev/null; }
case $1 in
osts) echo OBDS:; for i in {0..5}; do printf '%d: work-OST%04x_UUID %s\n' $i $i $([ "$(state $i)" = inactive ] && echo INACTIVE || echo ACTIVE); done ;;
mdts) printf 'MDTS:\n0: work-MDT0000_UUID ACTIVE\n' ;;
df) echo 'UUID                   1K-blocks        Used   Available Use% Mounted on'
	echo 'work-MDT0000_UUID         125368        1724      112408   2% /mnt/scratch[MDT:0]'
	for i in {0..5}; do
		case $(state $i) in dead | inactive) continue ;; R) flags=' R' ;; *) flags= ;; esac
		printf 'work-OST%04x_UUID         313104        1240      284704   1%% /mnt/scratch[OST:%d]%s\n' $i $i "$flags"
	done ;;
setstripe) i=${3#*=}; echo $i >>~/lustre/written; [ "$(state $i)" = hung ] && exec sleep 600; touch "$4" ;;
getstripe) i=$((16#${3##*OST})); [ "$(state $i)" = avoided ] && echo 0 || echo $i ;;
esac`

func TestLabS7OneStorageTargetIsDead(t *testing.T) {
	l := newLab(t)
	l.on(logins+" "+computeNodes, "umount /mnt/scratch; bindfs -o nonempty,allow_other,attr_timeout=0,entry_timeout=0,subtype=lustre $LAB/back /mnt/scratch")
	const lustre = "kind: storage, path: /mnt/scratch/canary, fstype: lustre, size: 64KiB, timeout: 20s"
	l.cluster(inRooms, "near: {"+lustre+"}", "far: {"+lustre+", from: compute, suites: [s]}", "retired: {"+lustre+", retired_targets: [OST0002]}\nsuites: {s: {quorum: 50%}}")
	l.probe("near").expect("near", "unknown agent", "lfs")
	l.wrap("lfs", fakeLFS)
	l.asCanary("mkdir lustre")
	l.on(computeNodes, "mount -t tmpfs tmpfs /sys/fs; mkdir /sys/fs/lustre; echo 2.15.6 >/sys/fs/lustre/version")
	l.on("c3", "echo 2.15.5 >/sys/fs/lustre/version")
	first := l.sweep()
	first.expect("far OST0005", "pass")
	first.expect("far c3", "warn outlier", "client_version is 2.15.5, and 2.15.6 on 3 peers")
	l.on("c3", "echo 2.15.6 >/sys/fs/lustre/version")
	if written := l.asCanary("sort -u lustre/written | xargs"); written != "0 1 2 3 4 5" {
		t.Errorf("the sweep wrote to the targets %s", written)
	}
	for state, want := range map[string]string{"dead": "fail unreachable", "inactive": "fail unreachable", "R": "fail read_only", "avoided": "fail closed", "hung": "fail hung"} {
		l.asCanary("echo " + state + " >lustre/2")
		fault := l.cause("S7").using("made-up data: lfs")
		near := l.probe("near")
		near.expect("near", want, "OST0002")
		near.expect("near "+login1, "pass")
		if target := near.expect("near OST0002", want); state == "dead" {
			fault.gave(target)
		}
		if state == "dead" || state == "hung" {
			far := l.sweep()
			far.expectOnly("far", "OST0002", want)
			if far.Decision.Go || len(far.Decision.Drain) > 0 {
				t.Errorf("%s: got %+v", state, far.Decision)
			}
		}
	}
	l.probe("retired").expectAllPass()
	l.asCanary("rm lustre/2; echo dead >lustre/3-on-c1; echo dead >lustre/3-on-c4")
	l.sweep().expectOnly("far", "c1 c4", "fail unreachable", "OST0003")
}

func TestLabS8ThroughputCollapsesAsClientsAreAdded(t *testing.T) {
	l := newLab(t)
	l.checks("load: {kind: storage, from: compute, nodes: 4, scaling: true, size: 64KiB, path: /mnt/scratch/canary, mount: /mnt/scratch}")
	l.spoil(computeNodes, "thrash")
	fault := l.cause("S8")
	report := l.probe()
	report.expect("load c4", "pass")
	verdict := fault.gave(report.expect("load", "warn limit"), `scaling_share is [\d.%]+`)
	if one, four := value(verdict, "1_client_write_rate"), value(verdict, "4_client_write_rate"); four <= 0 || one < 2*four {
		t.Errorf("got %v", verdict.Values)
	}
	fault.as("rate against clients").printed("status", l.run("status").stdout, "CLIENTS TOTAL RATE", `\b1 [\d.]+\w+/s`, `\b2 [\d.]+\w+/s`, `\b4 [\d.]+\w+/s`)
	l.expectNothingLeft()
}
