package lab

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

var buildFaultFS = sync.OnceValues(func() (string, error) { return harness.Build("test/faultfs") })

// mountFaultyScratch replaces the hosts' scratch with one that has a fault. test/faultfs lists the faults.
func mountFaultyScratch(l *harness.Lab, hosts, fault string) {
	l.T.Helper()
	program, err := buildFaultFS()
	if err != nil {
		l.T.Fatal(err)
	}
	harness.Execute(l.T, exec.Command("cp", "-n", program, filepath.Join(l.Dir, "bin")))
	l.On(hosts, `umount /mnt/scratch
		setsid faultfs `+fault+` $LAB/back /mnt/scratch </dev/null &>/dev/null &
		timeout 60 sh -c 'until mountpoint -q /mnt/scratch; do sleep .05; done'`)
}

func TestLabS4S5EachFaultHasItsOwnVerdict(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms,
		"scratch: {kind: storage, from: compute, "+onScratch+", timeout: 30s, suites: [s]}",
		"near: {kind: storage, "+onScratch+"}")
	mountFaultyScratch(l, "login2 c1", "flip")
	fault := l.BeginFault("S5")
	fault.Record(l.Probe("near").ExpectOnly("near", harness.Login2, "fail corrupt compare"))

	mountFaultyScratch(l, "c2", "quota")
	mountFaultyScratch(l, "c3", "slow-metadata")
	l.On("c4", "mount -i -o remount,bind,ro /mnt/scratch")
	report := l.Sweep()
	report.Expect("scratch c1", "fail corrupt compare")
	report.Expect("scratch c2", "fail no_space write", "a quota that other users share")
	report.Expect("scratch c3", "warn slow", "metadata")
	report.Expect("scratch c4", "fail read_only")
	l.ExpectNothingLeft()
}

func TestLabS4AFullFileSystemDrainsNoNode(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptScratch)
	l.On("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	report := l.Sweep()
	report.Expect("scratch c4", "fail no_space")
	if len(report.Decision.Drain) > 0 {
		t.Errorf("it suggests %v", report.Decision.Drain)
	}
}

func TestLabWhatOneNodeWritesAnotherReads(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms,
		sweptScratch,
		"wide: {kind: storage, from: compute, nodes: 4, "+onScratch+"}",
		"local: {kind: storage, from: compute, path: /tmp, mount: /tmp}")
	l.Probe("wide").Expect("wide c1", "pass", "read by another node")
	l.Probe("local", "--nodes=all").ExpectGo(4)

	l.On("c4", "mount -t tmpfs tmpfs /mnt/scratch")
	l.Probe("wide").ExpectOnly("wide", "c4", "fail mismatch share", "do not see each other's files")
	l.Sweep().ExpectOnly("scratch", "c4", "fail mismatch share")
	l.ExpectNothingLeft()
}

func TestLabS2OneHungNodeSpoilsNoOther(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptScratch, sweptFabric)
	l.Signal("c2", "scratch", "STOP")
	report := l.Sweep()
	report.ExpectOnly("scratch", "c2", "fail hung")
	report.ExpectHealthyTargets("fabric")
	l.ExpectNothingLeft()
}

func TestLabS2AfterThreeHangOnlyThoseAreRetried(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms,
		"scratch: {kind: storage, from: compute, "+onScratch+", timeout: 6s, every: 2s, suites: [s]}",
		"load: {kind: storage, from: compute, nodes: 4, scaling: true, "+onScratch+", cron: 0 0 29 2 *, suites: [s]}")
	l.Signal(harness.ComputeNodes, "scratch", "STOP")
	report := l.Sweep()
	report.Expect("scratch", "fail hung")
	report.Expect("scratch c4", "unknown hung", "not tried")
	report.Expect("load", "unknown blocked")

	l.StartDaemon()
	ofC4 := l.AwaitRounds("scratch", 2).ResultsOf("scratch", "c4")
	if len(ofC4) != 1 { // the one is the sweep's
		t.Errorf("c4 was tried: %+v", ofC4)
	}
	harness.Contains(t, harness.OneLine(l.Run("status").Stdout), "tries only c[1-3]")

	l.Signal(harness.ComputeNodes, "scratch", "CONT")
	l.Await("scratch c4", "pass")
}

// A second FUSE mount lies over scratch. It has taken the request when scratch freezes, so the process cannot be killed.
func TestLabS3AtMostOneProcessIsStuck(t *testing.T) {
	l := harness.NewLab(t)
	const upper = "kind: storage, path: /mnt/upper/canary, mount: /mnt/upper, timeout: 6s"
	l.ConfigureChecks("near: {"+upper+"}", "far: {"+upper+", from: compute, args: [-w, c2]}")
	l.On(harness.LoginNodes+" c2", "mkdir /mnt/upper; bindfs -o allow_other,attr_timeout=0,entry_timeout=0 /mnt/scratch /mnt/upper")
	l.Probe().ExpectAllPass()

	l.Signal("login2 c2", "scratch", "STOP")
	t.Cleanup(func() { l.Signal("login2 c2", "scratch", "CONT") })
	expectHung := func(words string) results.Result {
		t.Helper()
		report := l.Probe()
		report.ExpectOnly("near", harness.Login2, "fail hung", words)
		return report.Expect("far c2", "fail hung", words)
	}
	fault := l.BeginFault("S3")
	fault.Record(expectHung("had not returned"))
	expectHung("still stuck")
	fault = l.BeginFault("S3").Case("a third run")
	fault.Record(expectHung("still stuck"), "still stuck")
	for _, host := range []string{"login2", "c2"} {
		harness.Eventually(t, "one process to be left on "+host, func() bool {
			return l.Try(host, "pgrep -c -u canary").Stdout == "1\n"
		})
	}
}

func TestLabS8ThroughputCollapsesAsClientsAreAdded(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("load: {kind: storage, from: compute, nodes: 4, scaling: true, size: 64KiB, " + onScratch + "}")
	mountFaultyScratch(l, harness.ComputeNodes, "thrash")
	fault := l.BeginFault("S8")
	report := l.Probe()
	report.Expect("load c4", "pass")
	verdict := report.Expect("load", "warn limit")
	fault.Record(verdict, `scaling_share is [\d.%]+`)
	rateOfOne := harness.Value(verdict, "1_client_write_rate")
	rateOfFour := harness.Value(verdict, "4_client_write_rate")
	if rateOfFour <= 0 || rateOfOne < 2*rateOfFour {
		t.Errorf("got %v", verdict.Values)
	}

	const rate = `[\d.]+\w+/s`
	screen := l.Run("status").Stdout
	fault.Case("rate against clients").RecordOutput("status", screen, "CLIENTS TOTAL RATE", `\b1 `+rate, `\b2 `+rate, `\b4 `+rate)
	l.ExpectNothingLeft()
}
