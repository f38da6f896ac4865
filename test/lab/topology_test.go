package lab

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
	"hpcanary/test/harness"
)

// topologyLab is a lab whose Slurm can be given one topology after another.
type topologyLab struct {
	*harness.Lab
	nodes int
}

func newTopologyLab(t *testing.T, nodes int) topologyLab {
	l := topologyLab{Lab: harness.NewLab(t, fmt.Sprint("LAB_NODES=", nodes)), nodes: nodes}
	l.On("ctl", "cp conf/slurm.conf conf/slurm.conf.plain")
	return l
}

// restartWith restarts Slurm with a file beside slurm.conf, and with a script of sed applied to the lab's own slurm.conf.
func (l topologyLab) restartWith(file, text, edit string) {
	l.T.Helper()
	var nodes []string
	for i := range l.nodes {
		nodes = append(nodes, fmt.Sprint("c", i+1))
	}
	computeNodes := strings.Join(nodes, " ")
	l.Write("conf/"+file, text)
	l.On("ctl "+harness.LoginNodes+" "+computeNodes, "rm -f /etc/slurm/topology.*; ln -sf $PWD/conf/"+file+" /etc/slurm/")
	l.On("ctl", "sed "+process.Quote(edit)+" conf/slurm.conf.plain >conf/slurm.conf")
	l.RestartService("ctl", "slurmctld")
	l.RestartService(computeNodes, "slurmd")
	l.AwaitIdle(l.nodes)
	l.ConfigureEagerChecks(sweptBatch, sweptScratch, sweptFabric)
}

func (l topologyLab) usePlugin(plugin, topology string) {
	l.T.Helper()
	l.restartWith("topology.conf", topology, "$a TopologyPlugin=topology/"+plugin)
}

// useForStandard gives the partition standard the topology named racks, while the cluster's default is flat.
func (l topologyLab) useForStandard(topology string) {
	l.T.Helper()
	const flat = "- {topology: plain, cluster_default: true, flat: true}\n"
	l.restartWith("topology.yaml", flat+"- {topology: racks, "+topology+"}\n", "/^PartitionName=standard/s/$/ Topology=racks/")
}

// countRefusals has sbatch note each job that it refuses. It returns a function that counts them.
func (l topologyLab) countRefusals() func() int {
	l.WrapCommand("sbatch", `/usr/bin/sbatch "$@" || { echo refused >>~/refusals; exit 1; }`)
	return func() int { return len(strings.Fields(l.AsCanary("cat refusals 2>/dev/null || true"))) }
}

func (l topologyLab) expectNoRefusal(refusals func() int) {
	l.T.Helper()
	if count := refusals(); count > 0 {
		l.T.Errorf("Slurm refused %d jobs", count)
	}
}

// awaitRotation runs a scheduled fabric check until it has tested so many nodes. It allows no failure.
func (l topologyLab) awaitRotation(tested int) {
	l.T.Helper()
	l.ConfigureEagerChecks("rotating: {kind: fabric, size: 1MiB, every: 1s}")
	daemon := l.StartDaemon()
	harness.Eventually(l.T, "every node that is up to be tested", func() bool {
		return strings.Contains(l.Run("status").Stdout, fmt.Sprintf("tested %d of %d nodes", tested, l.nodes))
	})
	daemon.Stop("TERM")
	l.JSON("history", "rotating").ExpectNoFailure()
	l.Run("cleanup")
}

// expectClosedWithout drains the nodes, after which no job of two nodes can start.
func (l topologyLab) expectClosedWithout(nodes string) {
	l.T.Helper()
	l.On("ctl", "scontrol update State=DRAIN Reason=test NodeName="+nodes)
	l.ConfigureEagerChecks("pair: {kind: job, nodes: 2, max_wait: 2s}")
	l.Probe("--deadline=60s").Expect("pair", "fail closed", "may share a job")
	l.On("ctl", "scontrol update State=RESUME NodeName="+nodes)
	l.AwaitIdle(l.nodes)
}

func TestLabTwoSwitchesThatNothingJoins(t *testing.T) {
	l := newTopologyLab(t, 4)
	l.usePlugin("tree", "SwitchName=s1 Nodes=c[1,3]\nSwitchName=s2 Nodes=c[2,4]\n")
	refusals := l.countRefusals()
	healthy := l.Sweep()
	healthy.ExpectGo(4)
	harness.Contains(t, strings.Join(healthy.Decision.NotCovered, "; "), "the link s1~s2")
	l.awaitRotation(4)
	l.expectNoRefusal(refusals)
	l.expectClosedWithout("c[3-4]")

	// One node is idle under each switch, and the others are busy.
	l.Occupy("-w c3 --exclusive")
	l.On("ctl", "sbatch -w c4 --exclusive -t 30 -o /dev/null --wrap 'sleep 1800'")
	l.AwaitIdle(2)
	probeWhileWaiting(l.Lab, 3).Expect("pair", "unknown busy")
}

// refuseAcrossRooms is a submit plugin. Nothing that Slurm prints shows its rule.
const refuseAcrossRooms = `function slurm_job_submit(job)
	local rooms = {}
	for first, last in string.gmatch(job.req_nodes or "", "(%d)%-?(%d?)") do
		rooms[tonumber(first) > 2] = true
		rooms[tonumber(last ~= "" and last or first) > 2] = true
	end
	if rooms[true] and rooms[false] then
		slurm.log_user("a job must stay in one room")
		return slurm.ERROR
	end
	return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
`

func TestSlowLabASubmitPluginKeepsJobsInOneRoom(t *testing.T) {
	l := newTopologyLab(t, 4)
	l.restartWith("job_submit.lua", refuseAcrossRooms, "$a JobSubmitPlugins=lua")
	l.Sweep().ExpectGo(4)

	l.ConfigureCluster(inRooms, sweptFabric)
	inRooms := l.Sweep()
	inRooms.ExpectGo(4)
	harness.Contains(t, strings.Join(inRooms.Decision.NotCovered, "; "), "the link roomA~roomB")

	l.On("ctl", "scontrol update State=DRAIN Reason=test NodeName=c1")
	l.Sweep().Expect("fabric c2", "unknown untested", "a job must stay in one room")
	l.ExpectNothingLeft()
}

func TestSlowLabNodesInNoSwitch(t *testing.T) {
	harness.NeedsSlurm(t, "26.05") // 22.05 runs no job on them
	l := newTopologyLab(t, 4)
	l.usePlugin("tree", "SwitchName=s1 Nodes=c[3-4]\n")
	report := l.Sweep()
	report.ExpectGo(4)
	harness.Contains(t, strings.Join(report.Decision.NotCovered, "; "), "the links of c[1-2]")
}

func TestSlowLabPartitionsThatBoundTheNodesOfAJob(t *testing.T) {
	l := newTopologyLab(t, 6)
	l.On("ctl", "scontrol update PartitionName=standard Nodes=c[1-4] MinNodes=4")
	l.On("ctl", "scontrol update PartitionName=debug Nodes=c[5-6] MaxNodes=1")
	l.ConfigureEagerChecks(sweptBatch, sweptScratch, sweptFabric)
	healthy := l.Sweep()
	healthy.ExpectGo(6)
	harness.Contains(t, strings.Join(healthy.Decision.NotCovered, "; "), "the links of c[5-6]")

	l.Throttle("port-c2")
	l.ConfigureCluster(withMPI, sweptMPI)
	l.Sweep("--deadline=8m").ExpectOnly("mpi", "c2", "fail slow")
	l.ExpectNothingLeft()
}

const twoBlocks = "BlockName=b1 Nodes=c[1-4]\nBlockName=b2 Nodes=c[5-8]\nBlockSizes=4\n"

func TestSlowLabBlocks(t *testing.T) {
	harness.NeedsSlurm(t, "24.05")
	l := newTopologyLab(t, 8)
	l.usePlugin("block", twoBlocks)
	refusals := l.countRefusals()
	healthy := l.Sweep()
	healthy.ExpectGo(8)
	healthy.Expect("fabric b1~b2", "pass")
	l.expectClosedWithout("c[2-4,6-8]")

	l.Throttle("trunkA trunkB")
	l.ConfigureEagerChecks(sweptFabric)
	l.Sweep().ExpectOnly("fabric", "b1~b2", "fail slow")
	if harness.SlurmRelease(t) >= "26.05" {
		l.ConfigureEagerChecks("fabric: {kind: fabric, size: 4MiB, args: [--segment=2], " + bandwidthLimit + ", suites: [s]}")
		l.Sweep().ExpectOnly("fabric", "b1~b2", "fail slow")
	}
	l.expectNoRefusal(refusals)
}

func TestSlowLabRotationOverFourBlocksWithADrainedNode(t *testing.T) {
	harness.NeedsSlurm(t, "26.05") // without slurmdbd, 24.05 takes 30 s to start each job
	l := newTopologyLab(t, 16)
	l.usePlugin("block", twoBlocks+"BlockName=b3 Nodes=c[9-12]\nBlockName=b4 Nodes=c[13-16]\n")
	refusals := l.countRefusals()
	l.On("ctl", "scontrol update State=DRAIN Reason=test NodeName=c2")
	l.awaitRotation(15)
	l.expectNoRefusal(refusals)
}

func TestSlowLabRings(t *testing.T) {
	harness.NeedsSlurm(t, "26.05")
	l := newTopologyLab(t, 8)
	l.usePlugin("ring", "RingName=r1 Nodes=c[1,3,2,4-5]\nRingName=r2 Nodes=c[6-8]\n")
	refusals := l.countRefusals()
	healthy := l.Sweep()
	healthy.ExpectGo(8)
	harness.ExpectNote(t, healthy.Expect("fabric c5", "pass"), "group", "r1")
	l.awaitRotation(8)
	l.expectClosedWithout("c[3-5,7-8]")

	l.Throttle("port-c2")
	l.ConfigureEagerChecks(sweptFabric)
	l.Sweep().ExpectOnly("fabric", "c2", "fail slow")
	l.expectNoRefusal(refusals)
}

func TestSlowLabATorus(t *testing.T) {
	harness.NeedsSlurm(t, "26.05")
	l := newTopologyLab(t, 8)
	l.useForStandard(`torus3d: {toruses: [{name: t1, dims: {x: 4, y: 2, z: 1}, nodes: "c[1-8]",
      placements: [{dims: {x: 1, y: 2, z: 1}}, {dims: {x: 2, y: 2, z: 1}}]}]}`)
	refusals := l.countRefusals()
	healthy := l.Sweep()
	healthy.ExpectGo(8)
	harness.ExpectNote(t, healthy.Expect("fabric c1", "pass"), "group", "t1")
	l.Probe("batch", "--nodes=c2").ExpectGo(1)
	l.awaitRotation(8)
	l.expectClosedWithout("c[1-4]")

	l.Throttle("port-c2")
	l.ConfigureEagerChecks(sweptFabric)
	l.Sweep().ExpectOnly("fabric", "c2", "fail slow")
	l.expectNoRefusal(refusals)
}

func TestSlowLabAPartitionsOwnTopologyNamesASlowTrunk(t *testing.T) {
	harness.NeedsSlurm(t, "26.05")
	l := newTopologyLab(t, 8)
	l.useForStandard(`tree: {switches: [{switch: top, children: "s[1-2]"}, {switch: s1, nodes: "c[1-4]"}, {switch: s2, nodes: "c[5-8]"}]}`)
	l.Throttle("trunkA trunkB")
	l.ConfigureEagerChecks(sweptFabric, "wide: {kind: fabric, nodes: 8, size: 2MiB, "+bandwidthLimit+"}")
	l.Sweep().ExpectOnly("fabric", "s1~s2", "fail slow")
	l.Probe("wide").ExpectOnly("wide", "s1~s2", "fail slow")

	// A job that wants one switch would wait for it, so the sweep sends none across.
	l.ConfigureEagerChecks("fabric: {kind: fabric, size: 1MiB, args: [--switches=1], suites: [s]}")
	withinSwitches := l.Sweep()
	withinSwitches.ExpectGo(8)
	harness.Contains(t, strings.Join(withinSwitches.Decision.NotCovered, "; "), "the link s1~s2")
}
