package lab

import (
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// One check of scratch runs on the login nodes, and one in a job on c1 and c2.
const (
	nearScratch = "near: {kind: storage, " + onScratch + ", timeout: 8s}"
	farScratch  = "far: {kind: storage, from: compute, nodes: 2, args: ['--nodelist=c[1-2]'], " + onScratch + ", timeout: 8s}"
)

// expectOnlyLogin2AndC2 requires the finding on those two nodes and no other, and returns c2's result.
func expectOnlyLogin2AndC2(report harness.ProbeOutput, want string) results.Result {
	report.T.Helper()
	report.ExpectOnly("near", harness.Login2, want)
	report.Expect("far c1", "pass")
	report.Expect("far", want, "c2")
	return report.Expect("far c2", want)
}

func TestLabS1StorageNeverPassesOnABareMountPoint(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"type: {kind: storage, path: /home/canary, fstype: lustre}",
		"loose: {kind: storage, path: /mnt/scratch/canary}",
		nearScratch,
		farScratch)
	l.On("login2 c2", `umount /mnt/scratch
		install -d -o canary /mnt/scratch/canary
		touch -d @0 /mnt/scratch{,/canary}`)
	fault := l.BeginFault("S1")
	report := l.Probe()
	fault.Record(expectOnlyLogin2AndC2(report, "fail not_mounted mount"))
	report.Expect("loose "+harness.Login1, "pass")
	report.Expect("loose "+harness.Login2, "fail not_mounted", "tmpfs")
	report.Expect("type", "fail not_mounted", "not lustre")

	// A file that came and went would have changed its folder's time.
	written := l.On("login2 c2", "find /mnt/scratch -newermt @1")
	if written != "" {
		t.Errorf("these were written under the bare mount point: %s", written)
	}
}

func TestLabS4StorageReadOnlyAndFull(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(nearScratch, farScratch)
	l.On("login2 c2", "mount -i -o remount,bind,ro /mnt/scratch")
	fault := l.BeginFault("S4").Case("read-only")
	fault.Record(expectOnlyLogin2AndC2(l.Probe(), "fail read_only create"))

	l.On("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	fault = l.BeginFault("S4").Case("full")
	fault.Record(l.Probe("near").Expect("near "+harness.Login1, "fail no_space"))
	l.ExpectNothingLeft()
}

func TestLabS2StorageHangs(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(nearScratch, farScratch)
	l.Signal("login2 c2", "scratch", "STOP")
	fault := l.BeginFault("S2")
	fault.Record(expectOnlyLogin2AndC2(l.Probe(), "fail hung"))
	l.ExpectNothingLeft()
}
