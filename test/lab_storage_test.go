package test

import "testing"

var scratchChecks = []string{
	"near: {kind: storage, path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
	"far: {kind: storage, from: compute, nodes: 2, args: ['--nodelist=c[1-2]'], path: /mnt/scratch/canary, mount: /mnt/scratch, timeout: 8s}",
}

func expectOnSecondNodes(report report, want string) {
	report.t.Helper()
	report.expect("near "+login1, "pass")
	report.expect("near "+login2, want)
	report.expect("far c1", "pass")
	report.expect("far c2", want)
	report.expect("far", want, "c2")
}

func TestLabStorageNeverPassesOnABareMountPoint(t *testing.T) {
	l := newLab(t)
	l.checks(append([]string{"type: {kind: storage, path: /home/canary, fstype: lustre}", "loose: {kind: storage, path: /mnt/scratch/canary}"}, scratchChecks...)...)
	l.on("login2 c2", "umount /mnt/scratch")
	report := l.probe()
	expectOnSecondNodes(report, "fail not_mounted mount")
	report.expect("loose "+login1, "pass")
	report.expect("loose "+login2, "fail not_mounted", "tmpfs")
	report.expect("type", "fail not_mounted", "not lustre")
	if written := l.on("login2 c2", "ls -A /mnt/scratch"); written != "" {
		t.Errorf("the bare mount point holds %s", written)
	}
}

func TestLabStorageReadOnlyAndFull(t *testing.T) {
	l := newLab(t)
	l.checks(scratchChecks...)
	l.on("login2 c2", "mount -i -o remount,bind,ro /mnt/scratch")
	expectOnSecondNodes(l.probe(), "fail read_only create")
	l.on("login1", "! cat /dev/zero >/mnt/scratch/ballast")
	l.probe("near").expect("near "+login1, "fail no_space")
	l.expectNothingLeft()
}

func TestLabStorageHangs(t *testing.T) {
	l := newLab(t)
	l.checks(scratchChecks...)
	l.signal("login2 c2", "scratch", "STOP")
	expectOnSecondNodes(l.probe(), "fail hung")
	l.expectNothingLeft()
}
