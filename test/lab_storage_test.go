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

func TestLabFabricIsHeldToItsLimits(t *testing.T) {
	l := newLab(t)
	fabric := func(name, nodes string) string {
		return name + ": {kind: fabric, size: 8MiB, timeout: 15s, args: [-w, '" + nodes + "'], limits: {bandwidth: {fail_below: 20Mbit/s}}}"
	}
	l.checks(fabric("within", "c1,c2"), fabric("across", "c2,c3"), fabric("cut", "c3,c4"), "odd: {kind: fabric, nodes: 3, size: 128KiB, args: [-x, c4]}")
	l.on("sw", "for end in trunkA trunkB; do tc qdisc add dev $end root tbf rate 10mbit burst 32k latency 100ms; done")
	l.drop("c3", "ip saddr 10.77.0.24 tcp dport 32768-60999 tcp flags syn / syn,ack")
	report := l.probe()
	report.expect("within c1~c2", "pass")
	report.expect("across c2~c3", "fail slow", "bandwidth is", "limit of 2.5MB/s", "over TCP")
	report.expect("cut c3~c4", "fail unreachable connect")
	report.expect("odd c1~c2", "pass")
	report.expect("odd c1~c3", "pass")
}
