package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// changeSlurm runs a script on the controller's host, which edits conf/slurm.conf, and restarts all of Slurm.
func changeSlurm(l *harness.Lab, script string) {
	l.T.Helper()
	l.On("ctl", script)
	l.RestartService("ctl", "slurmctld")
	l.RestartService(harness.ComputeNodes, "slurmd")
}

func TestLabALaunchThatFailsIsAnOutage(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s, args: [-w, c2]}")
	l.SetSlurmConf("PrologSlurmctld=/bin/false")
	l.Probe().Expect("batch", "fail rejected run", "c2", "prolog")

	changeSlurm(l, "sed -i 's/^PrologSlurmctld=/Prolog=/' conf/slurm.conf")
	l.Probe().Expect("batch", "fail", "c2")
	l.ExpectNothingLeft()
}

func TestLabACanaryWhoseReservationEndsIsReplaced(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, every: 2s, max_wait: 4s, reservation: brief}")
	l.On("ctl", "scontrol create reservation ReservationName=brief StartTime=now Duration=60 Nodes=ALL Users=canary,root")
	l.Occupy("-N4 --exclusive --reservation=brief")
	l.StartDaemon()
	l.Await("batch", "warn busy")

	l.On("ctl", "scontrol update ReservationName=brief EndTime=now+2")
	l.Await("batch", "fail rejected", "there is no reservation brief")
	l.AwaitCanaries(0)
}

func TestLabOneSightOfAReasonProvesNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl "+harness.ComputeNodes, `printf '%s\n' 'NodeName=c[1-3] Name=localdisk Count=100 Flags=CountOnly' \
		'NodeName=c4 Name=gpu File=/dev/null' >/etc/slurm/gres.conf`)
	changeSlurm(l, `sed -i '/^NodeName=/d' conf/slurm.conf
		printf '%s\n' GresTypes=gpu,localdisk 'NodeName=c[1-3] CPUs=4 Gres=localdisk:100' 'NodeName=c4 CPUs=4 Gres=gpu:1' \
			'PartitionName=tiny Nodes=c[1-2] MaxTime=1' 'PartitionName=last Nodes=c4' >>conf/slurm.conf`)
	l.Try("ctl", "scontrol update NodeName=c[1-4] State=RESUME") // a node may have been drained for its changed devices
	l.AwaitIdle(4)
	l.Occupy("-w c4 --exclusive --gres=gpu:1")

	checks := map[string]string{
		"short-last":  "queue: 'last,tiny', walltime: 5m",
		"short-first": "queue: 'tiny,last', walltime: 5m",
		"gres":        "args: ['--gres=gpu:1']",
		"gpus":        "args: [--gpus=1]",
		"per-task":    "args: [--gpus-per-task=1, --ntasks=1]",
		"per-socket":  "args: [--gpus-per-socket=1, --sockets-per-node=1]",
	}
	var lines []string
	for name, keys := range checks {
		lines = append(lines, name+": {kind: job, max_wait: 2s, "+keys+"}")
	}
	l.ConfigureEagerChecks(lines...)
	report := probeWhileWaiting(l, 6)
	for name := range checks {
		report.Expect(name, "unknown busy")
	}

	// The reason is false for the first looks, and then the job runs.
	l.WrapCommand("squeue", `echo >>~/looks; /usr/bin/squeue "$@" | sed 's/|PENDING|[^|]*|/|PENDING|InvalidAccount|/'`)
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 2m, queue: last}")
	probe := l.Start("probe", "--format=json")
	harness.Eventually(t, "three looks", func() bool { return len(l.Try("login1", "cat /home/canary/looks").Stdout) >= 3 })
	l.EmptyCluster()
	probe.Results().Expect("batch", "pass")

	l.Occupy("-w c4 --exclusive")
	l.WrapCommand("squeue", `/usr/bin/squeue "$@" | sed 's/|PENDING|[^|]*|/|PENDING|InvalidQOS|/'`)
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s, queue: last}")
	l.Probe().Expect("batch", "fail rejected", "InvalidQOS")
	l.ExpectNothingLeft()
}

// cloudNodes adds a partition of three nodes that are asleep, and one that does not exist yet.
const cloudNodes = `printf '%s\n' 'NodeName=k[1-3] CPUs=4 State=CLOUD' 'NodeName=f1 CPUs=4 State=FUTURE' \
	'PartitionName=cloud Nodes=k[1-3],f1' 'PartitionName=mixed Nodes=c1,k[1-3]' SuspendProgram=/bin/true ResumeProgram=/bin/true \
	SuspendTime=600 'SuspendExcNodes=c[1-4]' >>conf/slurm.conf`

func TestLabCloudNodesThatAreHiddenOrWillNotWake(t *testing.T) {
	l := harness.NewLab(t)
	changeSlurm(l, cloudNodes)
	l.AwaitIdle(4)
	l.On("ctl", "scontrol update NodeName=c1 State=DRAIN Reason=test")
	l.ConfigureChecks("cloud: {kind: nodes, queues: [cloud]}", "mixed: {kind: nodes, queues: [mixed]}")
	if harness.SlurmRelease(t) < "23.02" {
		report := l.Probe()
		report.Expect("cloud", "unknown untested", "0 of 3", "PrivateData=cloud")
		report.Expect("mixed", "unknown untested", "0 of 4", "c1 drained", "k[1-3] unknown")
		l.On("ctl", "echo PrivateData=cloud >>conf/slurm.conf")
		l.RestartService("ctl", "slurmctld")
	}
	l.Probe("cloud").Expect("cloud", "pass", "3 of 3")

	// All three now show the same words, whether or not the scheduler would wake them.
	l.On("ctl", "scontrol update NodeName=k[1-3] State=NoResp")
	l.Probe("cloud").Expect("cloud", "fail closed", "0 of 3", "k[1-3] silent")
	l.On("ctl", "scontrol update NodeName=k[1-3] State=DOWN Reason=test; scontrol update NodeName=k[1-3] State=RESUME")
	canWake := l.Try("ctl", "sbatch --test-only -p cloud --wrap true").Code == 0
	if canWake {
		l.Probe("cloud").Expect("cloud", "pass", "3 of 3")
	} else {
		l.Probe("cloud").Expect("cloud", "fail closed")
	}
	if l.JobsEverSubmitted() > 0 {
		t.Error("asking about the nodes left a job")
	}
}

func TestLabSitesThatWrapTheBatchCommands(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 2s}")
	const refuseAll = `[[ "$*" != *--all* ]] || { echo "that option is not allowed here" >&2; exit 2; }; `
	l.WrapCommand("sbatch", `[[ "$*" != *--parsable* && -f "${!#}" ]] || { echo "usage: sbatch [options] FILE" >&2; exit 2; }
		exec /usr/bin/sbatch "$@"`)
	l.WrapCommand("sinfo", refuseAll+`exec /usr/bin/sinfo "$@"`)
	l.Probe().ExpectAllPass()

	l.FillCluster()
	for _, squeue := range []string{
		refuseAll + `exec /usr/bin/squeue "$@"`,
		"echo JOBID PARTITION NAME USER ST", // a cache from before the job
	} {
		l.WrapCommand("squeue", squeue)
		probeWhileWaiting(l, 0).Expect("batch", "unknown busy")
		l.ExpectNothingLeft()
	}

	l.WrapCommand("squeue", `exec /usr/bin/squeue "$@"`)
	l.WrapCommand("sbatch", `exec /usr/bin/sbatch "${@/#--job-name=/--job-name=project_}"`)
	probeWhileWaiting(l, 0).Expect("batch", "unknown busy")
	l.ExpectNothingLeft()

	l.WrapCommand("sbatch", `exec /usr/bin/sbatch "$@"`)
	l.WrapCommand("squeue", "exit 1")
	l.WrapCommand("scontrol", "exit 1")
	l.JSON("probe", "--deadline=5s").Expect("batch", "unknown")
	l.ExpectNothingLeft()
}

func TestSlowLabNodeNamesWithTextAfterTheNumber(t *testing.T) {
	l := harness.NewLab(t)
	l.StopService(harness.ComputeNodes, "slurmd")
	l.StopService("ctl", "slurmctld")
	l.On("ctl", `sed -i '/^NodeName=/d; /^PartitionName=/d' conf/slurm.conf; rm -rf ctlstate/*
		for i in 1 2 3 4; do echo NodeName=n0$i-ib NodeHostname=c$i CPUs=4; done >>conf/slurm.conf
		echo PartitionName=standard Nodes=ALL Default=YES >>conf/slurm.conf`)
	l.StartService("ctl", "slurmctld")
	l.StartService(harness.ComputeNodes, "slurmd")
	l.AwaitIdle(4)
	l.ConfigureChecks("scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, suites: s}")
	l.Sweep().ExpectGo(4)

	l.On("c2 c3", "umount /mnt/scratch")
	_, drain, _ := strings.Cut(l.Run("probe", "--suite=s", "--nodes=all").Stdout, "scontrol update")
	drain, _, _ = strings.Cut(drain, "\n")
	l.On("ctl", "scontrol update"+drain)
	harness.Contains(t, l.On("ctl", "sinfo -h -t drain -o %D"), "2")
}

func TestSlowLabAFullJobTableIsBusyOnlyWhileJobsRun(t *testing.T) {
	l := harness.NewLab(t)
	l.SetSlurmConf("MaxJobCount=4")
	l.FillCluster()
	l.On("ctl", "for i in 1 2 3; do timeout 3 sbatch -H -o /dev/null --wrap true || break; done")
	l.ConfigureEagerChecks("batch: {kind: job, timeout: 5s}")
	l.Probe().Expect("batch", "unknown busy submit")
	l.EmptyCluster()
	l.AwaitIdle(4)
	l.Probe().Expect("batch", "fail rejected submit", "none of them is running")
	l.ExpectNothingLeft()
}

func TestSlowLabAnExternalNodeIsNoNode(t *testing.T) {
	harness.NeedsSlurm(t, "25.05")
	l := harness.NewLab(t)
	l.On("ctl", "sed -i '/^PartitionName=standard/s/Nodes=[^ ]*/Nodes=ALL/' conf/slurm.conf")
	l.SetSlurmConf("MaxNodeCount=10")
	l.On("ctl", "scontrol create NodeName=x1 CPUs=4 State=EXTERNAL")
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 2s, suites: s}", "nodes: {kind: nodes}")
	l.Sweep().ExpectGo(4)
	l.Occupy("-w c[1-4] --exclusive")
	probeWhileWaiting(l, 5, "batch").Expect("batch", "unknown busy")
	l.On("ctl", "scontrol update NodeName=c[1-4] State=DRAIN Reason=test")
	l.Probe("nodes").Expect("nodes", "fail closed", "0 of 4")
}

func TestSlowLabOurOwnRateLimitIsNoOutage(t *testing.T) {
	harness.NeedsSlurm(t, "23.02")
	l := harness.NewLab(t)
	l.SetSlurmConf("SlurmctldParameters=rl_enable,rl_bucket_size=4,rl_refill_rate=1,rl_refill_period=3600")
	l.AsCanary("for i in 1 2 3; do timeout 1 sinfo || true; done")
	l.ConfigureChecks("nodes: {kind: nodes, timeout: 5s}", "batch: {kind: job, timeout: 5s}")
	report := l.JSON("probe", "--deadline=40s")
	report.Expect("nodes", "unknown overloaded", "rl_enable")
	report.Expect("batch", "unknown")
	report.ExpectNoFailure()
}

func TestSlowLabInitPassesOverAQueueThatIsNotForOurGroup(t *testing.T) {
	l := harness.NewLab(t)
	l.On("ctl", "scontrol update PartitionName=standard AllowGroups=root")
	harness.Contains(t, initConfig(l), "queue: debug")
}

func TestSlowLabADeadSackdIsNamed(t *testing.T) {
	harness.NeedsSlurm(t, "23.11")
	l := harness.NewLab(t)
	const hosts = "ctl " + harness.LoginNodes + " " + harness.ComputeNodes
	l.On(hosts, "install -m 600 -o slurm keys/munge /etc/slurm/slurm.key")
	l.On("ctl "+harness.LoginNodes, "install -d -o slurm /run/slurm /run/slurmctld")
	l.StopService(hosts, "munged")
	changeSlurm(l, "sed -i 's|^AuthType=.*|AuthType=auth/slurm\\nCredType=cred/slurm|' conf/slurm.conf")
	l.StartService(harness.LoginNodes, "sackd")
	l.AwaitIdle(4)
	l.ConfigureChecks("batch: {kind: job}")
	l.Doctor().ExpectAllPass("commands")

	l.Signal("login2", "sackd", "KILL")
	l.Doctor().Expect("lab", "commands fail", harness.Login2, "sackd is down")

	// With munged running too, only a real call shows the fault.
	l.StartService("login2", "munged")
	l.On("login2", "rm /run/slurm/sack.socket")
	l.Doctor().Expect("lab", "commands fail", harness.Login2)
}
