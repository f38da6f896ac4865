package lab

import (
	"fmt"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const (
	withMPI  = inRooms + ", setup: 'export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=eth0'"
	sweptMPI = "mpi: {kind: fabric, transport: mpi, launcher: srun --mpi=pmix --ntasks-per-node=1, size: 2MiB, timeout: 40s, limits: {bandwidth: {fail_below: 20Mbit/s}}, suites: [s]}"
)

// eachWay runs a fault by TCP in a sweep and in one job, and by MPI in a sweep.
func eachWay(t *testing.T, cause func(*harness.Lab) harness.Fault, expect func(report harness.ProbeOutput, check string) results.Result) {
	t.Parallel()
	for _, way := range []string{"tcp", "mpi"} {
		t.Run(way, func(t *testing.T) {
			l := harness.NewLab(t)
			fault := cause(l)
			if way == "mpi" {
				l.ConfigureCluster(withMPI, sweptMPI)
				fault.Case("a sweep by MPI").Record(expect(l.Sweep("--deadline=8m"), "mpi"))
			} else {
				l.ConfigureCluster(inRooms, sweptFabric, "wide: {kind: fabric, nodes: 4, size: 4MiB, limits: {bandwidth: {fail_below: 20Mbit/s}}}")
				fault.Case("a sweep by TCP").Record(expect(l.Sweep(), "fabric"))
				expect(l.Probe("wide"), "wide")
			}
			l.ExpectNothingLeft()
		})
	}
}

func TestLabF1TheLinkBetweenRoomsIsSlow(t *testing.T) {
	eachWay(t, func(l *harness.Lab) harness.Fault { l.Throttle("trunkA trunkB"); return l.BeginFault("F1") }, func(report harness.ProbeOutput, check string) results.Result {
		report.Expect(check, "fail slow", "roomA~roomB")
		return report.ExpectOnly(check, "roomA~roomB", "fail slow")
	})
}

func TestSlowLabASlowLinkIsNeitherHiddenNorHeldAgainstANode(t *testing.T) {
	l := harness.NewLab(t)
	l.Throttle("trunkA trunkB")
	l.ConfigureCluster(inRooms, sweptFabric+"\nsuites: {s: {quorum: 50%}}")
	if alone := l.Probe("--suite=s", "--nodes=c[1-3]"); alone.Decision.Go || len(alone.Decision.Drain) > 0 {
		t.Errorf("got %+v", alone.Decision)
	}
	l.ConfigureCluster(inRooms, "fabric: {kind: fabric, size: 1MiB, suites: [s]}")
	l.Sweep().ExpectOnly("fabric", "roomA~roomB", "warn outlier")
}

func TestLabF2OneCableIsBad(t *testing.T) {
	eachWay(t, func(l *harness.Lab) harness.Fault { l.Throttle("port-c2"); return l.BeginFault("F2") }, func(report harness.ProbeOutput, check string) results.Result {
		return report.ExpectOnly(check, "c2", "fail slow", "are fine with others")
	})
}

func TestLabF3TwoNodesCannotReachEachOther(t *testing.T) {
	eachWay(t, func(l *harness.Lab) harness.Fault {
		l.DropPackets("c4", "ip saddr 10.77.0.22")
		return l.BeginFault("F3")
	}, func(report harness.ProbeOutput, check string) results.Result {
		return report.ExpectOnly(check, "c2~c4", "fail unreachable")
	})
}

func TestLabMPI(t *testing.T) {
	l := harness.NewLab(t)
	const mpi = ": {kind: fabric, transport: mpi, size: 1MiB, "
	l.ConfigureCluster(withMPI, "srun"+mpi+"launcher: srun --mpi=pmix, args: [-w, 'c1,c3']}", "mpirun"+mpi+"nodes: 3, launcher: 'mpirun --map-by ppr:1:node --bind-to none'}",
		"apart"+mpi+"launcher: env}", "broken"+mpi+"launcher: 'false'}", "unbuilt"+mpi+"compiler: no-mpicc}")
	report := l.Probe()
	if link := report.Expect("srun c1~c3", "pass", "over MPI"); harness.Note(link, "transport") != "mpi" || harness.Value(link, "latency") <= 0 || harness.Value(link, "bandwidth") <= 0 {
		t.Errorf("got %+v", link)
	}
	report.Expect("mpirun", "pass")
	report.Expect("apart", "unknown agent", "one rank on each")
	report.Expect("broken", "fail exit", "MPI did not run")
	report.Expect("unbuilt", "unknown agent", "no-mpicc", "setup")
	if nowhere := l.Probe("broken", "--nodes=all"); len(nowhere.Results) != 5 || nowhere.Decision.Untested[0].Count != 4 {
		t.Errorf("want the launcher's fault said once, got %s", nowhere.Raw)
	}
	l.ExpectNothingLeft()
}

func TestSlowLabANodeWithBrokenMPIIsNamed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(withMPI, sweptMPI)
	l.On("c2", "mount --bind /dev/null $(readlink -f /usr/lib/*/libmpi.so.40)")
	l.Sweep("--deadline=8m").ExpectOnly("mpi", "c2", "fail")
}

func TestLabTCPOnAChosenNetwork(t *testing.T) {
	l := harness.NewLab(t)
	for i := 1; i <= 3; i++ {
		l.On(fmt.Sprint("c", i), fmt.Sprintf("ip addr add 10.88.0.%d/24 dev eth0", i))
	}
	l.DropPackets("c3", "ip daddr 10.88.0.3 ip saddr 10.88.0.2")
	l.ConfigureCluster(inRooms, "fast: {kind: fabric, nodes: 4, size: 1MiB, timeout: 30s, subnet: 10.88.0.0/24}", "usual: {kind: fabric, nodes: 4, size: 1MiB, interface: eth0}")
	report := l.Probe()
	report.Expect("usual", "pass")
	report.Expect("fast c4", "fail unreachable", "no address")
	report.Expect("fast c2~c3", "fail unreachable")
	report.Expect("fast c1", "pass")
}

// The tree is made up, after the kernel's sysfs-class-infiniband. Each node has a second port without a cable.
func TestLabF4InfiniBandPorts(t *testing.T) {
	l := harness.NewLab(t)
	const port = "/sys/class/infiniband/mlx5_0/ports/1"
	l.On(harness.ComputeNodes, `mkdir /run/class; cp -a /sys/class/net /run/class/; mount --bind /run/class /sys/class
		for p in /sys/class/infiniband/mlx5_{0,1}/ports/1; do mkdir -p $p/counters; echo InfiniBand >$p/link_layer; echo '1: DOWN' >$p/state
			echo '10 Gb/sec (4X SDR)' >$p/rate; echo 7 >$p/counters/symbol_error; echo MT_1 >$p/../../board_id; done
		echo '4: ACTIVE' >`+port+`/state; echo '200 Gb/sec (4X HDR)' >`+port+`/rate`)
	l.ConfigureCluster(inRooms, sweptFabric)
	if node := l.Sweep().Expect("fabric c1", "pass"); harness.Value(node, "port_rate") != 25e9 {
		t.Errorf("got %+v", node)
	}
	expectPort := func(how, want string, patterns ...string) {
		t.Helper()
		fault := l.BeginFault("F4").Case(how).WithStandIn("made-up data: sysfs")
		fault.Record(l.Sweep().ExpectOnly("fabric", "c3", want), patterns...)
	}
	l.On("c3", "echo '100 Gb/sec (2X HDR)' >"+port+"/rate")
	expectPort("slow", "fail slow port", "mlx5_0:1 runs at 100 Gb/s, and at 200")
	l.On("c3", "echo '1: DOWN' >"+port+"/state")
	expectPort("down", "fail unreachable port", "mlx5_0:1 is DOWN")
	// Each reader of this pipe gets a higher count.
	l.On("c3", "echo '4: ACTIVE' >"+port+"/state; echo '200 Gb/sec (4X HDR)' >"+port+"/rate; cd "+port+`/counters; rm symbol_error; mkfifo symbol_error
		setsid sh -c 'for count in $(seq 1000); do echo $count >symbol_error; mkfifo next; mv next symbol_error; done' </dev/null &>/dev/null &`)
	expectPort("counting errors", "fail io_error port", "mlx5_0:1", `symbol_error \+1\d*`)
}

func TestLabAJobOfTwoNodesNamesItsPair(t *testing.T) {
	l := harness.NewLab(t)
	fabric := func(name, nodes string) string {
		return name + ": {kind: fabric, size: 4MiB, timeout: 30s, args: [-w, '" + nodes + "'], limits: {bandwidth: {fail_below: 20Mbit/s}}}"
	}
	l.ConfigureChecks(fabric("within", "c1,c2"), fabric("across", "c2,c3"))
	l.Throttle("trunkA trunkB")
	report := l.Probe()
	report.Expect("within c1~c2", "pass")
	report.Expect("across c2~c3", "fail slow", "bandwidth is", "limit of 2.5MB/s", "over TCP")
}
