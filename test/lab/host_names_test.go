package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestLabNodesThatCannotResolveEachOther(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", `for n in 1 2 3 4; do echo "NodeName=c$n NodeAddr=10.77.0.2$n CPUs=4 RealMemory=1000"; done >/run/nodes
		sed -e '/^NodeName=/d' -e '/^SrunPortRange/r /run/nodes' $LAB/conf/slurm.conf >/run/slurm.conf
		cat /run/slurm.conf >$LAB/conf/slurm.conf`)
	l.RestartService("ctl", "slurmctld")
	l.RestartService(harness.ComputeNodes, "slurmd")
	l.AwaitIdle(4)
	l.ConfigureEagerChecks("fabric: {kind: fabric, nodes: 4, size: 1MiB, timeout: 30s}", "soak: {kind: soak, nodes: 4, for: 2s}")
	resolveAs := func(hosts string) {
		l.On(harness.ComputeNodes, `printf '127.0.0.1 localhost\n10.77.0.10 ctl\n`+hosts+`\n' >/etc/hosts`)
	}
	expectPass := func() {
		t.Helper()
		report := l.Probe()
		report.ExpectAllPass()
		report.Expect("fabric c4", "pass")
	}
	l.On(harness.ComputeNodes, "echo 'nameserver 127.0.0.1' >/etc/resolv.conf")
	resolveAs("")
	expectPass()
	resolveAs(`127.0.1.1 c1\n192.0.2.2 c2\n10.77.0.22 c3\nfd77::24 c4`) // loopback, another network, stale, and IPv6 only
	expectPass()

	// The nodes could still talk over IPv6, but jobs use the other network.
	resolveAs("")
	l.DropPackets("c4", "ip saddr 10.77.0.22")
	l.Probe("fabric").ExpectOnly("fabric", "c2~c4", "fail unreachable")
}

func TestLabAHomeThatIsALinkOnTheLoginNodesAlone(t *testing.T) {
	l := harness.NewLab(t)
	l.On(harness.LoginNodes, `mkdir /mnt/users
		mount --move /home /mnt/users
		ln -s /mnt/users/canary /home/canary`)
	checks := []string{
		"batch: {kind: job, nodes: 2}",
		"scratch: {kind: storage, from: compute, nodes: 2, " + onScratch + "}",
		"mpi: {kind: fabric, transport: mpi, size: 1MiB, launcher: srun --mpi=pmix}",
	}
	l.ConfigureCluster(withMPI, checks...)
	l.Probe().ExpectAllPass()

	// Now the compute nodes have only the place that the link leads to.
	l.On(harness.ComputeNodes, "mkdir /mnt/users; mount --move /home /mnt/users")
	l.Probe().ExpectAllPass()
}
