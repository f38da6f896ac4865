package lab

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const (
	withGPUs = "LAB_GPUS=2"
	gpuNodes = "c2 c3 c4"
	// sweptGPUs names no queue, so it must find the nodes that have GPUs. Its burn is shorter than the usual load.
	sweptGPUs = "gpu: {kind: gpu, burn: 1s, timeout: 20s, suites: [s]}"
	// secondGPU is the one that the tests break.
	secondGPU    = `GPU 0000:2a:00.0 \(GPU-[0-]+1\)`
	gpuStandIn   = "the GPUs, their driver and nvidia-smi"
	secondGPUBus = "0000:2a:00.0"
)

// breakGPUs mends all GPUs, and then runs a script in each named node's folder of stand-ins. testdata/gpus lists the files.
func breakGPUs(l *harness.Lab, scripts map[string]string) {
	l.T.Helper()
	for node := range strings.FieldsSeq(gpuNodes) {
		l.On(node, "cd /run/gpus; find . -type f -delete; mkdir -m 777 -p 1; "+scripts[node])
	}
}

func beginGPUFault(l *harness.Lab, row, name string) harness.Fault {
	l.T.Helper()
	return l.BeginFault(row).Case(name).WithStandIn(gpuStandIn)
}

func TestLabU1U2U3U4U6U7U8ASweepNamesEachBadGPU(t *testing.T) {
	l := harness.NewLab(t, withGPUs)
	l.ConfigureEagerChecks(sweptGPUs, sweptBatch)
	healthy := l.Sweep()
	healthy.ExpectGo(4)
	harness.ExpectValues(t, healthy.Expect("gpu c4", "pass", "2 GPUs computed"), harness.Values{results.ValueGPUsExpected: 2})
	if len(healthy.ResultsOf("gpu", "c1")) > 0 {
		t.Error("c1 has no GPU, and was tested")
	}
	l.Probe("--suite=s", "--nodes=c1").ExpectGo(1)

	type scene struct{ row, name, node, script, want, words string }
	// Each sweep leaves one node healthy, to be a peer.
	for _, scenes := range [][2]scene{{
		{"U1", "off the bus", "c2", "touch 1/lost", "fail missing", secondGPU + ": it has fallen off the bus"},
		{"U1", "not listed", "c3", "rmdir 1", "fail missing", secondGPU + " cannot be found: the driver lists 1 of 2"},
	}, {
		{"U2", "ECC", "c3", "echo 2 >1/ecc.errors.uncorrected.volatile.total", "fail ecc", secondGPU + ": 2 uncorrected .* reset the GPU"},
		{"U2", "a failed remap", "c4", "echo Yes >1/remapped_rows.failure", "fail ecc", secondGPU + ": the remapping .* replaced"},
	}, {
		{"U3", "heat", "c2", "echo 0x40 >1/clocks_throttle_reasons.active.loaded", "fail throttled", secondGPU + ": .* by heat"},
		{"U4", "NVLink", "c4", `printf 'Link 0: 26.562 GB/s\nLink 5: <inactive>\n' >1/nvlink`, "fail link", secondGPU + `: .*\(link 5\)`},
	}, {
		{"U4", "PCIe", "c2", "echo 8 >1/pcie.link.width.current", "fail link", secondGPU + ": its PCIe link is x8, and x16 on its peers"},
		{"U6", "", "c3", "echo 'echo NVML: Driver/library version mismatch; exit 18' >smi", "fail driver", "do not match"},
	}, {
		{"U7", "", "c4", "touch 1/wrong-answer", "fail corrupt", secondGPU + `: 1 of \d+ threads computed a wrong answer`},
		{"U3", "capped, and slowed only when idle", "c3", "echo 0x9 >1/clocks_throttle_reasons.active; " +
			"echo 0x4 >1/clocks_throttle_reasons.active.loaded", "pass", "computed rightly"},
	}, {
		{"U8", "computes", "c2", "echo 0.85 >1/speed", "warn outlier", secondGPU + `: compute_rate is 340Mop/s, and 400Mop/s on its peers`},
		{"U8", "copies", "c3", "echo 0.85 >1/copy-speed", "warn outlier", secondGPU + `: to_gpu_rate is 42.5GB/s, and 50GB/s on its peers`},
	}} {
		a, b := scenes[0], scenes[1]
		breakGPUs(l, map[string]string{a.node: a.script, b.node: b.script})
		faults := []harness.Fault{beginGPUFault(l, a.row, a.name), beginGPUFault(l, b.row, b.name)}
		report := l.Probe("gpu", "--nodes=all")
		for i, one := range scenes {
			faults[i].Record(report.Expect("gpu "+one.node, one.want), one.words)
		}
		healthyNode := strings.TrimSpace(strings.NewReplacer(a.node, "", b.node, "").Replace(gpuNodes))
		report.Expect("gpu "+healthyNode, "pass")
		report.ExpectDecision(a.row == "U8")
	}
	l.ExpectNothingLeft()
}

// The tool reads from a FUSE mount that lies over a frozen one, so it cannot be killed.
func TestLabU5U9AHungDriverAndAShareOfANode(t *testing.T) {
	l := harness.NewLab(t, withGPUs)
	l.ConfigureEagerChecks(
		"gpu: {kind: gpu, queue: gpu, burn: 1s}",
		"pinned: {kind: gpu, burn: 1s, timeout: 6s, args: [-w, c2]}")

	l.Occupy("-p gpu -N3 --gres=gpu:1")
	breakGPUs(l, map[string]string{"c2": "touch 0/wrong-answer", "c3": "touch 0/wrong-answer", "c4": "touch 0/wrong-answer"})
	fault := beginGPUFault(l, "U9", "other jobs have a GPU of each node")
	fault.Record(l.Probe("gpu").Expect("gpu", "pass"), "1 GPU computed", "not covered: 1 other GPU of the node")
	l.EmptyCluster()
	l.AwaitIdle(4)

	breakGPUs(l, map[string]string{"c2": "for gpu in 0 1; do echo Enabled >$gpu/mig.mode.current; echo 3 >$gpu/instances; " +
		"echo [N/A] >$gpu/remapped_rows.pending; done; echo fabric.state >unknown-fields"})
	fault = beginGPUFault(l, "U9", "MIG, and fields that are not supported")
	fault.Record(l.Probe("pinned").Expect("pinned c2", "pass"), "MIG is on", "row remapping.*fabric state")

	breakGPUs(l, map[string]string{"c2": "touch init-hang"})
	fault = beginGPUFault(l, "U5", "the driver")
	fault.Record(l.Probe("pinned").Expect("pinned c2", "fail hung gpu_open"), "had not returned")

	l.On("c2", "mkdir /mnt/upper; bindfs -o allow_other,attr_timeout=0,entry_timeout=0 /mnt/scratch /mnt/upper")
	breakGPUs(l, map[string]string{"c2": "echo 'exec stat /mnt/upper/canary' >smi"})
	l.Signal("c2", "scratch", "STOP")
	t.Cleanup(func() { l.Signal("c2", "scratch", "CONT") })
	fault = beginGPUFault(l, "U5", "nvidia-smi, unkillable")
	fault.Record(l.Probe("pinned").Expect("pinned c2", "fail hung gpu_health"), "nvidia-smi had not returned")
	fault = beginGPUFault(l, "U5", "the next run")
	fault.Record(l.Probe("pinned").Expect("pinned c2", "fail hung"), "still stuck")
	harness.Eventually(t, "one process to be left on c2", func() bool { return l.Try("c2", "pgrep -c -u canary").Stdout == "1\n" })
}

func TestLabInitFindsGPUsAndTheDaemonTellsOfABadOne(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t, withGPUs)}
	config := initConfig(l.Lab)
	harness.Contains(t, config, "gpu: {kind: gpu, queue: gpu, every: 1h, needs: [login]}")
	l.Configure(config)
	harness.Contains(t, l.MustRun("validate"), "gpu takes at most 0.8 GPU-hours a day, on nodes of 8 GPUs")
	faster := strings.NewReplacer(
		"gpu, every: 1h", "gpu, every: 5s, incident: {settle: 1s}",
		"batch: slurm", "batch: slurm\n    calls_per_minute: 300")
	l.Configure(faster.Replace(config))
	l.addReceiver()
	began := time.Now()
	breakGPUs(l.Lab, map[string]string{"c3": "touch 1/wrong-answer"})
	l.daemon = l.StartDaemon()

	alert := l.nextAlert("opened degraded gpu c3")
	harness.Contains(t, alert.Text, secondGPUBus, "have the GPU replaced")
	harness.Contains(t, l.Get(l.daemon, "/checks/gpu"), secondGPUBus)
	harness.Contains(t, l.Get(l.daemon, "/nodes"), "c3")
	breakGPUs(l.Lab, nil)
	l.nextAlert("recovered degraded gpu c3")
	l.expectNoDowntime(began)
}

func TestLabGPUsUnderTheKitAndInATrial(t *testing.T) {
	l := harness.NewLab(t, withGPUs)
	l.ConfigureCluster(harness.EagerSlurmCluster+", "+kitAgent, "gpu: {kind: gpu, queue: gpu, burn: 1s, cron: '0 0 1 1 *'}")
	installKit(l, "--max-time=5m")
	l.Probe().Expect("gpu", "unknown agent", "hpcanary-gpu is not beside the agent")
	l.On(gpuNodes, "install bin/hpcanary-gpu /mnt/site/")
	l.Probe().Expect("gpu", "pass", "2 GPUs computed")

	burn := startTrial(l, "burn", "workload: [{check: gpu, nodes: 1, for: 3s, max_unknown: 60%}]")
	burn.awaitVerdict("a burn to pass", everyClausePasses)
	burn.finish(results.Pass)
	expectNoPolicyRefusal(l)
	harness.Contains(t, harness.OneLine(l.Run("doctor").Stdout), "pass gpus")

	const job = `"submit": {"token": "0123456789abcdef", "queue": "gpu", "nodes": 1, "walltime_ns": 60000000000, `
	if !isRefusedByPolicy(sendToAgent(l, job+`"tasks": [{"limit_ns": 1000000000, "gpu": {"all_reduce": "id"}}]}`)) {
		t.Error("a command that the policy does not list was taken")
	}
	if reply := sendToAgent(l, job+`"gpus": {"count": 2}}`); reply.Fault == nil {
		t.Error("a job that tests no GPU could ask for some")
	}
	l.ExpectNothingLeft()
}

// sweepPastAHang sweeps once more after a timeout. Under the lab's srun, a bare MPI program hangs in about one launch of 2,000.
func sweepPastAHang(l *harness.Lab) harness.ProbeOutput {
	report := l.Sweep()
	if slices.ContainsFunc(report.Results, func(result results.Result) bool { return result.Reason == results.ReasonTimeout }) {
		return l.Sweep()
	}
	return report
}

func TestLabAnAllReduceNamesTheSlowNodeAndWrongValues(t *testing.T) {
	l := harness.NewLab(t, withGPUs, "LAB_NODES=5")
	nccl := "kind: fabric, transport: nccl, size: 2MiB, timeout: 40s, launcher: 'srun --mpi=pmix -N2 -n2 -w $HPCANARY_PAIR'"
	program := ", program: " + l.Dir + "/gpus/all_reduce_perf"
	l.ConfigureCluster(strings.Replace(withMPI, rooms+", ", "", 1),
		"nccl: {"+nccl+program+", "+bandwidthLimit+", suites: [s]}",
		"absent: {kind: fabric, transport: nccl}",
		"alone: {kind: fabric, transport: nccl, launcher: 'srun -N2 -n2 env -i PATH=$PATH'"+program+"}")
	l.Throttle("port-c3")
	report := sweepPastAHang(l)
	report.ExpectOnly("nccl", "c3", "fail slow", "are fine with others")
	report.Expect("nccl c5", "pass", "over NCCL")

	l.Probe("absent").Expect("absent", "unknown agent", "all_reduce_perf does not start")
	l.Probe("alone").Expect("alone", "unknown agent", "ran on each node by itself")
	l.On("sw", "tc qdisc del dev port-c3 root")
	breakGPUs(l, map[string]string{"c4": "touch wrong-sum"})
	sweepPastAHang(l).ExpectOnly("nccl", "c4", "fail corrupt", "wrong value")
	l.ExpectNothingLeft()
}

// gpusOnAnotherBatchSystem has init write the check, and then breaks a GPU.
func gpusOnAnotherBatchSystem(l *harness.Lab) {
	l.T.Helper()
	config := initConfig(l)
	harness.Contains(l.T, config, "\n  gpu: {kind: gpu, queue: gpu,")
	l.Configure(strings.Replace(config, "kind: gpu,", "kind: gpu, burn: 1s,", 1))
	breakGPUs(l, map[string]string{"c3": "rmdir 1"})
	report := l.Probe("gpu", "--nodes=all")
	report.ExpectOnly("gpu", "c3", "fail missing", secondGPUBus, "lists 1 of 2")
	if report.Decision.Nodes.Total != 3 {
		l.T.Errorf("got %+v", report.Decision.Nodes)
	}
	l.ExpectNothingLeft()
}

func TestLabGridEngineHandsOutGPUs(t *testing.T) {
	gpusOnAnotherBatchSystem(harness.NewLab(t, withGPUs, "LAB_BATCH=gridengine"))
}

func TestSlowPBSHandsOutGPUs(t *testing.T) {
	gpusOnAnotherBatchSystem(harness.NewLab(t, withGPUs, "LAB_BATCH=pbs"))
}

func TestSlowLabAJobThroughARCBringsItsGPUProgram(t *testing.T) {
	l := harness.NewLab(t, withGPUs, "LAB_CE=arc")
	l.On("ctl", "scontrol update NodeName=c[1,3-4] State=DRAIN Reason=test")
	configureElements(l, []string{arcElement("arc", "cert: pki/user.pem, key: pki/user.key")}, "gpu: {kind: gpu, via: arc, count: 2}")
	l.Probe().Expect("gpu c2", "pass", "2 GPUs computed")
	expectNothingLeftAtTheCE(l)
}
