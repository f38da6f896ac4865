package lab

import (
	"testing"

	"hpcanary/test/harness"
)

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
	l := harness.NewLab(t)
	l.On(harness.LoginNodes+" "+harness.ComputeNodes, "umount /mnt/scratch; bindfs -o nonempty,allow_other,attr_timeout=0,entry_timeout=0,subtype=lustre $LAB/back /mnt/scratch")
	const lustre = "kind: storage, path: /mnt/scratch/canary, fstype: lustre, size: 64KiB, timeout: 20s"
	l.ConfigureCluster(inRooms, "near: {"+lustre+"}", "far: {"+lustre+", from: compute, suites: [s]}", "retired: {"+lustre+", retired_targets: [OST0002]}\nsuites: {s: {quorum: 50%}}")
	l.Probe("near").Expect("near", "unknown agent", "lfs")
	l.WrapCommand("lfs", fakeLFS)
	l.AsCanary("mkdir lustre")
	l.On(harness.ComputeNodes, "mount -t tmpfs tmpfs /sys/fs; mkdir /sys/fs/lustre; echo 2.15.6 >/sys/fs/lustre/version")
	l.On("c3", "echo 2.15.5 >/sys/fs/lustre/version")
	first := l.Sweep()
	first.Expect("far OST0005", "pass")
	first.Expect("far c3", "warn outlier", "client_version is 2.15.5, and 2.15.6 on 3 peers")
	l.On("c3", "echo 2.15.6 >/sys/fs/lustre/version")
	if written := l.AsCanary("sort -u lustre/written | xargs"); written != "0 1 2 3 4 5" {
		t.Errorf("the sweep wrote to the targets %s", written)
	}
	for state, want := range map[string]string{"dead": "fail unreachable", "inactive": "fail unreachable", "R": "fail read_only", "avoided": "fail closed", "hung": "fail hung"} {
		l.AsCanary("echo " + state + " >lustre/2")
		fault := l.BeginFault("S7").WithStandIn("made-up data: lfs")
		near := l.Probe("near")
		near.Expect("near", want, "OST0002")
		near.Expect("near "+harness.Login1, "pass")
		if target := near.Expect("near OST0002", want); state == "dead" {
			fault.Record(target)
		}
		if state == "dead" || state == "hung" {
			far := l.Sweep()
			far.ExpectOnly("far", "OST0002", want)
			if far.Decision.Go || len(far.Decision.Drain) > 0 {
				t.Errorf("%s: got %+v", state, far.Decision)
			}
		}
	}
	l.Probe("retired").ExpectAllPass()
	l.AsCanary("rm lustre/2; echo dead >lustre/3-on-c1; echo dead >lustre/3-on-c4")
	l.Sweep().ExpectOnly("far", "c1 c4", "fail unreachable", "OST0003")
}
