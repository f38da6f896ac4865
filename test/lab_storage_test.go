package test

import (
	"testing"

	"hpcanary/results"
)

var scratchChecks = []string{
	"near: {kind: storage, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
	"far: {kind: storage, from: compute, nodes: 2, args: ['--nodelist=c[1-2]'], path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
}

// expectOnSecondNodes returns the compute node's result.
func expectOnSecondNodes(report probeOutput, want string) results.Result {
	report.t.Helper()
	report.expectOnly("near", login2, want)
	report.expect("far c1", "pass")
	report.expect("far", want, "c2")
	return report.expect("far c2", want)
}

func TestLabS1StorageNeverPassesOnABareMountPoint(t *testing.T) {
	l := newLab(t)
	l.checks(append([]string{"type: {kind: storage, path: /home/canary, fstype: lustre}", "loose: {kind: storage, path: /mnt/scratch/canary}"}, scratchChecks...)...)
	l.on("login2 c2", "umount /mnt/scratch; install -d -o canary /mnt/scratch/canary; touch -d @0 /mnt/scratch{,/canary}")
	fault := l.cause("S1")
	report := l.probe()
	fault.gave(expectOnSecondNodes(report, "fail not_mounted mount"))
	report.expect("loose "+login1, "pass")
	report.expect("loose "+login2, "fail not_mounted", "tmpfs")
	report.expect("type", "fail not_mounted", "not lustre")
	// A file that came and went would have changed its folder's time.
	if written := l.on("login2 c2", "find /mnt/scratch -newermt @1"); written != "" {
		t.Errorf("these were written under the bare mount point: %s", written)
	}
}

func TestLabS4StorageReadOnlyAndFull(t *testing.T) {
	l := newLab(t)
	l.checks(scratchChecks...)
	l.on("login2 c2", "mount -i -o remount,bind,ro /mnt/scratch")
	fault := l.cause("S4").as("read-only")
	fault.gave(expectOnSecondNodes(l.probe(), "fail read_only create"))
	l.on("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	fault = l.cause("S4").as("full")
	fault.gave(l.probe("near").expect("near "+login1, "fail no_space"))
	l.expectNothingLeft()
}

func TestLabS2StorageHangs(t *testing.T) {
	l := newLab(t)
	l.checks(scratchChecks...)
	l.signal("login2 c2", "scratch", "STOP")
	fault := l.cause("S2")
	fault.gave(expectOnSecondNodes(l.probe(), "fail hung"))
	l.expectNothingLeft()
}
