package lab

import (
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

var scratchChecks = []string{
	"near: {kind: storage, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
	"far: {kind: storage, from: compute, nodes: 2, args: ['--nodelist=c[1-2]'], path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
}

// expectOnSecondNodes returns the compute node's result.
func expectOnSecondNodes(report harness.ProbeOutput, want string) results.Result {
	report.T.Helper()
	report.ExpectOnly("near", harness.Login2, want)
	report.Expect("far c1", "pass")
	report.Expect("far", want, "c2")
	return report.Expect("far c2", want)
}

func TestLabS1StorageNeverPassesOnABareMountPoint(t *testing.T) {
	l := harness.NewLab(t)
	l.Checks(append([]string{"type: {kind: storage, path: /home/canary, fstype: lustre}", "loose: {kind: storage, path: /mnt/scratch/canary}"}, scratchChecks...)...)
	l.On("login2 c2", "umount /mnt/scratch; install -d -o canary /mnt/scratch/canary; touch -d @0 /mnt/scratch{,/canary}")
	fault := l.Cause("S1")
	report := l.Probe()
	fault.Gave(expectOnSecondNodes(report, "fail not_mounted mount"))
	report.Expect("loose "+harness.Login1, "pass")
	report.Expect("loose "+harness.Login2, "fail not_mounted", "tmpfs")
	report.Expect("type", "fail not_mounted", "not lustre")
	// A file that came and went would have changed its folder's time.
	if written := l.On("login2 c2", "find /mnt/scratch -newermt @1"); written != "" {
		t.Errorf("these were written under the bare mount point: %s", written)
	}
}

func TestLabS4StorageReadOnlyAndFull(t *testing.T) {
	l := harness.NewLab(t)
	l.Checks(scratchChecks...)
	l.On("login2 c2", "mount -i -o remount,bind,ro /mnt/scratch")
	fault := l.Cause("S4").As("read-only")
	fault.Gave(expectOnSecondNodes(l.Probe(), "fail read_only create"))
	l.On("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	fault = l.Cause("S4").As("full")
	fault.Gave(l.Probe("near").Expect("near "+harness.Login1, "fail no_space"))
	l.ExpectNothingLeft()
}

func TestLabS2StorageHangs(t *testing.T) {
	l := harness.NewLab(t)
	l.Checks(scratchChecks...)
	l.Signal("login2 c2", "scratch", "STOP")
	fault := l.Cause("S2")
	fault.Gave(expectOnSecondNodes(l.Probe(), "fail hung"))
	l.ExpectNothingLeft()
}
