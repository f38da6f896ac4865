package test

import (
	"fmt"
	"testing"

	"hpcanary/results"
)

const (
	withMPI  = inRooms + ", setup: 'export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=eth0'"
	sweptMPI = "mpi: {kind: fabric, transport: mpi, launcher: srun --mpi=pmix --ntasks-per-node=1, size: 2MiB, timeout: 40s, limits: {bandwidth: {fail_below: 20Mbit/s}}, suites: [s]}"
)

func (l *lab) throttle(devices string) {
	l.t.Helper()
	l.on("sw", "for device in "+devices+"; do tc qdisc add dev $device root tbf rate 10mbit burst 32k latency 100ms; done")
}

// eachWay runs a fault by TCP in a sweep and in one job, and by MPI in a sweep.
func eachWay(t *testing.T, cause func(*lab) caused, expect func(report probeOutput, check string) results.Result) {
	t.Parallel()
	for _, way := range []string{"tcp", "mpi"} {
		t.Run(way, func(t *testing.T) {
			l := newLab(t)
			fault := cause(l)
			if way == "mpi" {
				l.cluster(withMPI, sweptMPI)
				fault.as("a sweep by MPI").gave(expect(l.sweep("--deadline=8m"), "mpi"))
			} else {
				l.cluster(inRooms, sweptFabric, "wide: {kind: fabric, nodes: 4, size: 4MiB, limits: {bandwidth: {fail_below: 20Mbit/s}}}")
				fault.as("a sweep by TCP").gave(expect(l.sweep(), "fabric"))
				expect(l.probe("wide"), "wide")
			}
			l.expectNothingLeft()
		})
	}
}

func TestLabF1TheLinkBetweenRoomsIsSlow(t *testing.T) {
	eachWay(t, func(l *lab) caused { l.throttle("trunkA trunkB"); return l.cause("F1") }, func(report probeOutput, check string) results.Result {
		report.expect(check, "fail slow", "roomA~roomB")
		return report.expectOnly(check, "roomA~roomB", "fail slow")
	})
}

func TestSlowLabASlowLinkIsNeitherHiddenNorHeldAgainstANode(t *testing.T) {
	l := newLab(t)
	l.throttle("trunkA trunkB")
	l.cluster(inRooms, sweptFabric+"\nsuites: {s: {quorum: 50%}}")
	if alone := l.probe("--suite=s", "--nodes=c[1-3]"); alone.Decision.Go || len(alone.Decision.Drain) > 0 {
		t.Errorf("got %+v", alone.Decision)
	}
	l.cluster(inRooms, "fabric: {kind: fabric, size: 1MiB, suites: [s]}")
	l.sweep().expectOnly("fabric", "roomA~roomB", "warn outlier")
}

func TestLabF2OneCableIsBad(t *testing.T) {
	eachWay(t, func(l *lab) caused { l.throttle("port-c2"); return l.cause("F2") }, func(report probeOutput, check string) results.Result {
		return report.expectOnly(check, "c2", "fail slow", "are fine with others")
	})
}

func TestLabF3TwoNodesCannotReachEachOther(t *testing.T) {
	eachWay(t, func(l *lab) caused { l.drop("c4", "ip saddr 10.77.0.22"); return l.cause("F3") }, func(report probeOutput, check string) results.Result {
		return report.expectOnly(check, "c2~c4", "fail unreachable")
	})
}

func TestLabMPI(t *testing.T) {
	l := newLab(t)
	const mpi = ": {kind: fabric, transport: mpi, size: 1MiB, "
	l.cluster(withMPI, "srun"+mpi+"launcher: srun --mpi=pmix, args: [-w, 'c1,c3']}", "mpirun"+mpi+"nodes: 3, launcher: 'mpirun --map-by ppr:1:node --bind-to none'}",
		"apart"+mpi+"launcher: env}", "broken"+mpi+"launcher: 'false'}", "unbuilt"+mpi+"compiler: no-mpicc}")
	report := l.probe()
	if link := report.expect("srun c1~c3", "pass", "over MPI"); note(link, "transport") != "mpi" || value(link, "latency") <= 0 || value(link, "bandwidth") <= 0 {
		t.Errorf("got %+v", link)
	}
	report.expect("mpirun", "pass")
	report.expect("apart", "unknown agent", "one rank on each")
	report.expect("broken", "fail exit", "MPI did not run")
	report.expect("unbuilt", "unknown agent", "no-mpicc", "setup")
	if nowhere := l.probe("broken", "--nodes=all"); len(nowhere.Results) != 5 || nowhere.Decision.Untested[0].Count != 4 {
		t.Errorf("want the launcher's fault said once, got %s", nowhere.raw)
	}
	l.expectNothingLeft()
}

func TestSlowLabANodeWithBrokenMPIIsNamed(t *testing.T) {
	l := newLab(t)
	l.cluster(withMPI, sweptMPI)
	l.on("c2", "mount --bind /dev/null $(readlink -f /usr/lib/*/libmpi.so.40)")
	l.sweep("--deadline=8m").expectOnly("mpi", "c2", "fail")
}

func TestLabTCPOnAChosenNetwork(t *testing.T) {
	l := newLab(t)
	for i := 1; i <= 3; i++ {
		l.on(fmt.Sprint("c", i), fmt.Sprintf("ip addr add 10.88.0.%d/24 dev eth0", i))
	}
	l.drop("c3", "ip daddr 10.88.0.3 ip saddr 10.88.0.2")
	l.cluster(inRooms, "fast: {kind: fabric, nodes: 4, size: 1MiB, timeout: 30s, subnet: 10.88.0.0/24}", "usual: {kind: fabric, nodes: 4, size: 1MiB, interface: eth0}")
	report := l.probe()
	report.expect("usual", "pass")
	report.expect("fast c4", "fail unreachable", "no address")
	report.expect("fast c2~c3", "fail unreachable")
	report.expect("fast c1", "pass")
}

// The tree is made up, after the kernel's sysfs-class-infiniband. Each node has a second port without a cable.
func TestLabF4InfiniBandPorts(t *testing.T) {
	l := newLab(t)
	const port = "/sys/class/infiniband/mlx5_0/ports/1"
	l.on(computeNodes, `mkdir /run/class; cp -a /sys/class/net /run/class/; mount --bind /run/class /sys/class
		for p in /sys/class/infiniband/mlx5_{0,1}/ports/1; do mkdir -p $p/counters; echo InfiniBand >$p/link_layer; echo '1: DOWN' >$p/state
			echo '10 Gb/sec (4X SDR)' >$p/rate; echo 7 >$p/counters/symbol_error; echo MT_1 >$p/../../board_id; done
		echo '4: ACTIVE' >`+port+`/state; echo '200 Gb/sec (4X HDR)' >`+port+`/rate`)
	l.cluster(inRooms, sweptFabric)
	if node := l.sweep().expect("fabric c1", "pass"); value(node, "port_rate") != 25e9 {
		t.Errorf("got %+v", node)
	}
	expectPort := func(how, want string, patterns ...string) {
		t.Helper()
		fault := l.cause("F4").as(how).using("made-up data: sysfs")
		fault.gave(l.sweep().expectOnly("fabric", "c3", want), patterns...)
	}
	l.on("c3", "echo '100 Gb/sec (2X HDR)' >"+port+"/rate")
	expectPort("slow", "fail slow port", "mlx5_0:1 runs at 100 Gb/s, and at 200")
	l.on("c3", "echo '1: DOWN' >"+port+"/state")
	expectPort("down", "fail unreachable port", "mlx5_0:1 is DOWN")
	// Each reader of this pipe gets a higher count.
	l.on("c3", "echo '4: ACTIVE' >"+port+"/state; echo '200 Gb/sec (4X HDR)' >"+port+"/rate; cd "+port+`/counters; rm symbol_error; mkfifo symbol_error
		setsid sh -c 'for count in $(seq 1000); do echo $count >symbol_error; mkfifo next; mv next symbol_error; done' </dev/null &>/dev/null &`)
	expectPort("counting errors", "fail io_error port", "mlx5_0:1", `symbol_error \+1\d*`)
}

func TestLabAJobOfTwoNodesNamesItsPair(t *testing.T) {
	l := newLab(t)
	fabric := func(name, nodes string) string {
		return name + ": {kind: fabric, size: 4MiB, timeout: 30s, args: [-w, '" + nodes + "'], limits: {bandwidth: {fail_below: 20Mbit/s}}}"
	}
	l.checks(fabric("within", "c1,c2"), fabric("across", "c2,c3"))
	l.throttle("trunkA trunkB")
	report := l.probe()
	report.expect("within c1~c2", "pass")
	report.expect("across c2~c3", "fail slow", "bandwidth is", "limit of 2.5MB/s", "over TCP")
}
