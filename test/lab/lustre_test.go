package lab

import (
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// fakeLFS prints in the forms of lfs 2.12 to 2.17, for six storage targets. The file ~/lustre/N says what is wrong
// with target N, and ~/lustre/N-on-HOST what is wrong with it on that host alone.
const fakeLFS = `state() { cat ~/lustre/$1 ~/lustre/$1-on-$(uname -n) 2>/dev/null; }
case $1 in
osts)
	echo OBDS:
	for i in {0..5}; do
		[ "$(state $i)" = inactive ] && activity=INACTIVE || activity=ACTIVE
		printf '%d: work-OST%04x_UUID %s\n' $i $i $activity
	done ;;
mdts)
	printf 'MDTS:\n0: work-MDT0000_UUID ACTIVE\n' ;;
df)
	echo 'UUID                   1K-blocks        Used   Available Use% Mounted on'
	echo 'work-MDT0000_UUID         125368        1724      112408   2% /mnt/scratch[MDT:0]'
	for i in {0..5}; do
		case $(state $i) in
			dead | inactive) continue ;;
			R) flags=' R' ;;
			*) flags= ;;
		esac
		printf 'work-OST%04x_UUID         313104        1240      284704   1%% /mnt/scratch[OST:%d]%s\n' $i $i "$flags"
	done ;;
setstripe)
	i=${3#*=}
	echo $i >>~/lustre/written
	[ "$(state $i)" = hung ] && exec sleep 600
	touch "$4" ;;
getstripe)
	i=$((16#${3##*OST}))
	[ "$(state $i)" = avoided ] && echo 0 || echo $i ;;
esac`

func TestLabS7OneStorageTargetIsDead(t *testing.T) {
	l := harness.NewLab(t)
	l.On(harness.LoginNodes+" "+harness.ComputeNodes, `umount /mnt/scratch
		bindfs -o nonempty,allow_other,attr_timeout=0,entry_timeout=0,subtype=lustre $LAB/back /mnt/scratch`)
	const lustre = "kind: storage, path: /mnt/scratch/canary, fstype: lustre, size: 64KiB, timeout: 20s"
	l.ConfigureCluster(inRooms,
		"near: {"+lustre+"}",
		"far: {"+lustre+", from: compute, suites: [s]}",
		"retired: {"+lustre+", retired_targets: [OST0002]}")
	l.AddToConfig("suites: {s: {quorum: 50%}}\n")
	l.Probe("near").Expect("near", "unknown agent", "lfs")

	// With lfs there, a sweep writes to every target, and finds the node with another client.
	l.WrapCommand("lfs", fakeLFS)
	l.AsCanary("mkdir lustre")
	l.On(harness.ComputeNodes, `mount -t tmpfs tmpfs /sys/fs
		mkdir /sys/fs/lustre
		echo 2.15.6 >/sys/fs/lustre/version`)
	l.On("c3", "echo 2.15.5 >/sys/fs/lustre/version")
	first := l.Sweep()
	first.Expect("far OST0005", "pass")
	first.Expect("far c3", "warn outlier", "client_version is 2.15.5, and 2.15.6 on 3 peers")
	l.On("c3", "echo 2.15.6 >/sys/fs/lustre/version")
	written := l.AsCanary("sort -u lustre/written | xargs")
	if written != "0 1 2 3 4 5" {
		t.Errorf("the sweep wrote to the targets %s", written)
	}

	// Whatever is wrong with a target is held against it, and against no node.
	expectFromLogin := func(want string) results.Result {
		t.Helper()
		near := l.Probe("near")
		near.Expect("near", want, "OST0002")
		near.Expect("near "+harness.Login1, "pass")
		return near.Expect("near OST0002", want)
	}
	expectInSweep := func(want string) {
		t.Helper()
		far := l.Sweep()
		far.ExpectOnly("far", "OST0002", want)
		if far.Decision.Go || len(far.Decision.Drain) > 0 {
			t.Errorf("got %+v", far.Decision)
		}
	}
	l.AsCanary("echo dead >lustre/2")
	fault := l.BeginFault("S7").WithStandIn("made-up data: lfs")
	fault.Record(expectFromLogin("fail unreachable"))
	expectInSweep("fail unreachable")
	l.AsCanary("echo inactive >lustre/2")
	expectFromLogin("fail unreachable")
	l.AsCanary("echo R >lustre/2")
	expectFromLogin("fail read_only")
	l.AsCanary("echo avoided >lustre/2")
	expectFromLogin("fail closed")
	l.AsCanary("echo hung >lustre/2")
	expectFromLogin("fail hung")
	expectInSweep("fail hung")
	l.Probe("retired").ExpectAllPass()

	// A target that only some nodes cannot reach is held against those nodes.
	l.AsCanary("rm lustre/2; echo dead >lustre/3-on-c1; echo dead >lustre/3-on-c4")
	l.Sweep().ExpectOnly("far", "c1 c4", "fail unreachable", "OST0003")
}
