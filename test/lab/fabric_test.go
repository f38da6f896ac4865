package lab

import (
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// fabricFault is a fault of the network, which must be found in each way that the fabric can be tested.
type fabricFault struct {
	// cause breaks the network, and begins the fault's row.
	cause func(*harness.Lab) harness.Fault
	// expect requires the right results of a check, and returns the one to record.
	expect func(report harness.ProbeOutput, check string) results.Result
	// isSlowByMPI leaves that way to the slow run, since MPI must wait out several timeouts.
	isSlowByMPI bool
}

// findEachWay looks for the fault by TCP in a sweep and in one job, and in a second lab by MPI in a sweep.
func findEachWay(t *testing.T, f fabricFault) {
	t.Parallel()
	t.Run("tcp", func(t *testing.T) {
		l := harness.NewLab(t)
		fault := f.cause(l)
		l.ConfigureCluster(inRooms, sweptFabric, "wide: {kind: fabric, nodes: 4, size: 4MiB, "+bandwidthLimit+"}")
		found := f.expect(l.Sweep(), "fabric")
		fault.Case("a sweep by TCP").Record(found)
		f.expect(l.Probe("wide"), "wide")
		l.ExpectNothingLeft()
	})
	if f.isSlowByMPI && !harness.IsSlowRun() {
		return
	}
	t.Run("mpi", func(t *testing.T) {
		l := harness.NewLab(t)
		fault := f.cause(l)
		l.ConfigureCluster(withMPI, sweptMPI)
		found := f.expect(l.Sweep("--deadline=8m"), "mpi")
		fault.Case("a sweep by MPI").Record(found)
		l.ExpectNothingLeft()
	})
}

func TestLabF1TheLinkBetweenRoomsIsSlow(t *testing.T) {
	findEachWay(t, fabricFault{
		cause: func(l *harness.Lab) harness.Fault {
			l.Throttle("trunkA trunkB")
			return l.BeginFault("F1")
		},
		expect: func(report harness.ProbeOutput, check string) results.Result {
			report.Expect(check, "fail slow", "roomA~roomB")
			return report.ExpectOnly(check, "roomA~roomB", "fail slow")
		},
	})
}

func TestSlowLabASlowLinkIsNeitherHiddenNorHeldAgainstANode(t *testing.T) {
	l := harness.NewLab(t)
	l.Throttle("trunkA trunkB")
	l.ConfigureCluster(inRooms, sweptFabric)
	l.AddToConfig("suites: {s: {quorum: 50%}}\n")
	// Of these nodes c3 is alone in its room, so its only links are slow ones.
	decision := l.Probe("--suite=s", "--nodes=c[1-3]").Decision
	if decision.Go || len(decision.Drain) > 0 {
		t.Errorf("got %+v", decision)
	}

	l.ConfigureCluster(inRooms, "fabric: {kind: fabric, size: 1MiB, suites: [s]}")
	l.Sweep().ExpectOnly("fabric", "roomA~roomB", "warn outlier")
}

func TestLabF2OneCableIsBad(t *testing.T) {
	findEachWay(t, fabricFault{
		cause: func(l *harness.Lab) harness.Fault {
			l.Throttle("port-c2")
			return l.BeginFault("F2")
		},
		expect: func(report harness.ProbeOutput, check string) results.Result {
			return report.ExpectOnly(check, "c2", "fail slow", "are fine with others")
		},
	})
}

func TestLabF3TwoNodesCannotReachEachOther(t *testing.T) {
	findEachWay(t, fabricFault{
		cause: func(l *harness.Lab) harness.Fault {
			l.DropPackets("c4", "ip saddr 10.77.0.22")
			return l.BeginFault("F3")
		},
		expect: func(report harness.ProbeOutput, check string) results.Result {
			return report.ExpectOnly(check, "c2~c4", "fail unreachable")
		},
		isSlowByMPI: true,
	})
}

func TestLabMPI(t *testing.T) {
	l := harness.NewLab(t)
	const mpi = "kind: fabric, transport: mpi, size: 1MiB"
	l.ConfigureCluster(withMPI,
		"srun: {"+mpi+", launcher: srun --mpi=pmix, args: [-w, 'c1,c3']}",
		"mpirun: {"+mpi+", nodes: 3, launcher: 'mpirun --map-by ppr:1:node --bind-to none'}",
		"apart: {"+mpi+", launcher: env}",
		"broken: {"+mpi+", launcher: 'false'}",
		"unbuilt: {"+mpi+", compiler: no-mpicc}")
	report := l.Probe()
	link := report.Expect("srun c1~c3", "pass", "over MPI")
	harness.ExpectNote(t, link, "transport", "mpi")
	if harness.Value(link, "latency") <= 0 || harness.Value(link, "bandwidth") <= 0 {
		t.Errorf("got %+v", link)
	}
	report.Expect("mpirun", "pass")
	report.Expect("apart", "unknown agent", "one rank on each")
	report.Expect("broken", "fail exit", "MPI did not run")
	report.Expect("unbuilt", "unknown agent", "no-mpicc", "setup")

	swept := l.Probe("broken", "--nodes=all")
	if len(swept.Results) != 5 || swept.Decision.Untested[0].Count != 4 {
		t.Errorf("want the launcher's fault said once, got %s", swept.Raw)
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
	l.On("c1", "ip addr add 10.88.0.1/24 dev eth0")
	l.On("c2", "ip addr add 10.88.0.2/24 dev eth0")
	l.On("c3", "ip addr add 10.88.0.3/24 dev eth0")
	l.DropPackets("c3", "ip daddr 10.88.0.3 ip saddr 10.88.0.2")
	l.ConfigureCluster(inRooms,
		"fast: {kind: fabric, nodes: 4, size: 1MiB, timeout: 30s, subnet: 10.88.0.0/24}",
		"usual: {kind: fabric, nodes: 4, size: 1MiB, interface: eth0}")
	report := l.Probe()
	report.Expect("usual", "pass")
	report.Expect("fast c4", "fail unreachable", "no address")
	report.Expect("fast c2~c3", "fail unreachable")
	report.Expect("fast c1", "pass")
}

// fakeInfiniBand makes up a tree after the kernel's sysfs-class-infiniband, with two ports that have no cable.
const fakeInfiniBand = `mkdir /run/class
	cp -a /sys/class/net /run/class/
	mount --bind /run/class /sys/class
	for p in /sys/class/infiniband/mlx5_{0,1}/ports/1; do
		mkdir -p $p/counters
		echo InfiniBand >$p/link_layer
		echo '1: DOWN' >$p/state
		echo '10 Gb/sec (4X SDR)' >$p/rate
		echo 7 >$p/counters/symbol_error
		echo MT_1 >$p/../../board_id
	done`

func TestLabF4InfiniBandPorts(t *testing.T) {
	l := harness.NewLab(t)
	const port = "/sys/class/infiniband/mlx5_0/ports/1"
	const plugIn = "echo '4: ACTIVE' >" + port + "/state; echo '200 Gb/sec (4X HDR)' >" + port + "/rate"
	l.On(harness.ComputeNodes, fakeInfiniBand)
	l.On(harness.ComputeNodes, plugIn)
	l.ConfigureCluster(inRooms, sweptFabric)
	node := l.Sweep().Expect("fabric c1", "pass")
	harness.ExpectValues(t, node, harness.Values{"port_rate": 25e9})

	expectPort := func(how, want string, patterns ...string) {
		t.Helper()
		fault := l.BeginFault("F4").Case(how).WithStandIn("made-up data: sysfs")
		fault.Record(l.Sweep().ExpectOnly("fabric", "c3", want), patterns...)
	}
	l.On("c3", "echo '100 Gb/sec (2X HDR)' >"+port+"/rate")
	expectPort("slow", "fail slow port", "mlx5_0:1 runs at 100 Gb/s, and at 200")
	l.On("c3", "echo '1: DOWN' >"+port+"/state")
	expectPort("down", "fail unreachable port", "mlx5_0:1 is DOWN")

	// The counter becomes a pipe, of which each reader gets a higher count.
	l.On("c3", plugIn)
	l.On("c3", `cd `+port+`/counters
		rm symbol_error
		mkfifo symbol_error
		setsid sh -c 'for count in $(seq 1000); do
			echo $count >symbol_error
			mkfifo next
			mv next symbol_error
		done' </dev/null &>/dev/null &`)
	expectPort("counting errors", "fail io_error port", "mlx5_0:1", `symbol_error \+1\d*`)
}

func TestLabAJobOfTwoNodesNamesItsPair(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"within: {kind: fabric, size: 4MiB, timeout: 30s, args: [-w, 'c1,c2'], "+bandwidthLimit+"}",
		"across: {kind: fabric, size: 4MiB, timeout: 30s, args: [-w, 'c2,c3'], "+bandwidthLimit+"}")
	l.Throttle("trunkA trunkB")
	report := l.Probe()
	report.Expect("within c1~c2", "pass")
	report.Expect("across c2~c3", "fail slow", "bandwidth is", "limit of 2.5MB/s", "over TCP")
}
