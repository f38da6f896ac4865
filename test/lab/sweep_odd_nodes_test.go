package lab

import (
	"slices"
	"testing"

	"hpcanary/canary/sweep"
	"hpcanary/test/harness"
)

func TestLabADeadNodeSpoilsNoOther(t *testing.T) {
	t.Parallel()
	for _, dead := range []string{"c1", "c2"} {
		t.Run(dead, func(t *testing.T) {
			l := harness.NewLab(t)
			l.ConfigureCluster(inRooms, sweptBatch, sweptScratch, sweptFabric)
			l.Signal(dead, "slurmd", "KILL")
			report := l.Sweep()
			for _, check := range []string{"batch", "scratch", "fabric"} {
				report.ExpectOnly(check, dead, "fail node_fail")
			}
		})
	}
}

func TestLabAFrozenNodeSpoilsNoOther(t *testing.T) {
	l := harness.NewLab(t)
	const freezeAgentOnC2 = "[ $(uname -n) != c2 ] || kill -STOP $PPID"
	l.ConfigureCluster(inRooms, "site: {kind: command, from: compute, timeout: 6s, suites: [s], command: '"+freezeAgentOnC2+"'}")
	l.Sweep().ExpectOnly("site", "c2", "fail timeout")
	l.AwaitCanaries(0)
}

func TestSlowLabANodeWithoutTheWorkdirSpoilsNoOther(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptScratch)
	l.On("c1 c3", "umount /home")
	l.Sweep().ExpectOnly("scratch", "c1 c3", "fail")
}

func TestLabANodeThatTurnsBusySpoilsNoOther(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch)
	// Another job takes c2 after the sweep has been planned, just before its first submit.
	l.WrapCommand("sbatch", `if [ "$1" != --version ] && mkdir ~/once; then
			/usr/bin/sbatch -w c2 --exclusive -o /dev/null --wrap 'sleep 600' >/dev/null
		fi
		exec /usr/bin/sbatch "$@"`)
	l.Sweep().ExpectOnly("batch", "c2", "unknown busy")
	l.AwaitCanaries(1)
}

// Each fact is changed where the node's own programs would read it.
func TestLabAHalfAppliedUpdateStandsOut(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(inRooms, sweptBatch, sweptScratch)
	l.Sweep("--save=before").ExpectGo(4)

	l.On("c1", `rm /etc/os-release
		echo 'PRETTY_NAME="Old Linux 11"' >/etc/os-release`)
	l.On("c2", `sed 's/^MemTotal:.*/MemTotal: 1000000 kB/' /proc/meminfo >/run/meminfo
		mount --bind /run/meminfo /proc/meminfo`)
	l.On("c3", `echo 0-63 >/run/online
		mount --bind /run/online /sys/devices/system/cpu/online
		mount -i -o remount,bind,noexec /mnt/scratch`)
	l.StopService("c4", "slurmd")
	l.On("c4", "setarch --uname-2.6 slurmd")
	l.AwaitIdle(4)

	report := l.Sweep("--compare=before")
	report.Expect("batch c1", "warn outlier", "os is Old Linux 11", "on 3 peers")
	report.Expect("batch c2", "warn outlier", "memory is 1.02GB")
	report.Expect("batch c3", "warn outlier", "cpus is 64")
	report.Expect("batch c4", "warn outlier", "kernel is 2.6")
	report.ExpectOnly("scratch", "c3", "warn outlier", "noexec")
	isTheOldOS := func(change sweep.Change) bool { return change.Target == "c1" && change.Now == "Old Linux 11" }
	if !slices.ContainsFunc(report.Comparison.Changes, isTheOldOS) {
		t.Errorf("the comparison holds %+v", report.Comparison.Changes)
	}
}

func TestLabASlowNodeStandsOutWithoutALimit(t *testing.T) {
	l := harness.NewLab(t)
	const command = "command: '[ $(uname -n) = c3 ] && echo 10 || echo 90'"
	const valueWithALowLimit = `values: {gflops: '(\d+)'}, limits: {gflops: {fail_below: 1}}`
	l.ConfigureCluster(inRooms, "hpl: {kind: command, from: compute, suites: [s], "+command+", "+valueWithALowLimit+"}")
	l.Sweep().ExpectOnly("hpl", "c3", "warn outlier", "gflops is 10, and 90 on its peers")
}
