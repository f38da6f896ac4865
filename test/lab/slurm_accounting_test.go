package lab

import (
	"testing"

	"hpcanary/test/harness"
)

// newAccountingLab has slurmdbd enforce associations, QOS and limits. The canary's account is ops, and root's is root.
func newAccountingLab(t *testing.T) *harness.Lab {
	t.Helper()
	l := harness.NewLab(t, withDatabase)
	changeSlurm(l, "echo AccountingStorageEnforce=associations,qos,limits >>conf/slurm.conf")
	l.On("ctl", "sacctmgr -i add account ops; sacctmgr -i add user canary account=ops")
	l.AwaitIdle(4)
	harness.Eventually(t, "the controller to know the account", func() bool {
		return l.Try("ctl", "sbatch --test-only --uid=canary --wrap true").Code == 0
	})
	return l
}

func TestSlowLabLimitsOfAssociationsAndQOS(t *testing.T) {
	l := newAccountingLab(t)
	modify := func(what string) { l.On("ctl", "sacctmgr -i modify "+what) }
	harness.Contains(t, initConfig(l), "ops")
	l.ConfigureEagerChecks("batch: {kind: job, max_wait: 4s}")
	l.Probe().ExpectAllPass()

	// Limits that can never clear, on a machine that is busy enough to hide them.
	l.Occupy("-w c1 --exclusive")
	for _, limit := range []struct{ set, unset, says string }{
		{"qos normal set MaxJobsPerUser=0", "qos normal set MaxJobsPerUser=-1", "QOSMaxJobsPerUserLimit"},
		{"user canary set MaxJobs=0", "user canary set MaxJobs=-1", "AssocMaxJobsLimit"},
		{"user canary set MaxSubmitJobs=0", "user canary set MaxSubmitJobs=-1", "AssocMaxSubmitJobLimit"},
		{"user canary set MaxWall=0:00:00", "user canary set MaxWall=-1", "AssocMaxWallDurationPerJobLimit"},
		{"account ops set GrpTRESMins=cpu=0", "account ops set GrpTRESMins=cpu=-1", "AssocGrpCPUMinutesLimit"},
		{"account ops set GrpJobs=0", "account ops set GrpJobs=-1", "AssocGrpJobsLimit"},
		{"account ops set GrpTRES=cpu=0", "account ops set GrpTRES=cpu=-1", "AssocGrpCpuLimit"},
		{"qos normal set GrpTRES=node=0", "qos normal set GrpTRES=node=-1", "QOSGrpNodeLimit"},
		{"account ops set GrpSubmitJobs=0", "account ops set GrpSubmitJobs=-1", "AssocGrpSubmitJobsLimit"},
	} {
		modify(limit.set)
		l.Probe().Expect("batch", "fail rejected", limit.says)
		modify(limit.unset)
	}

	// Limits that another user's running job fills.
	modify("qos normal set GrpJobs=1")
	probeWhileWaiting(l, 6).Expect("batch", "unknown busy queue", "QOSGrpJobsLimit")
	modify("qos normal set GrpJobs=-1 GrpSubmitJobs=1")
	l.Probe().Expect("batch", "unknown busy submit", "QOSGrpSubmitJobsLimit")
	l.EmptyCluster()

	// A limit that our own checks fill.
	modify("qos normal set GrpSubmitJobs=-1 MaxSubmitJobsPerUser=1")
	l.ConfigureEagerChecks("a: {kind: job, suites: s}", "b: {kind: job, suites: s}", "c: {kind: job, nodes: 2}")
	l.Probe().ExpectAllPass()
	l.Sweep().ExpectGo(4)

	l.StopService("ctl", "slurmdbd") // the controller goes on with what it knows
	l.Probe("a").ExpectAllPass()
	l.ExpectNothingLeft()
}

func TestSlowLabASecondClusterBehindTheSameLoginNodes(t *testing.T) {
	l := newAccountingLab(t)
	l.StopService("c3 c4", "slurmd")
	l.On("ctl", `install -d -o slurm otherstate
		sed 's/^ClusterName=.*/ClusterName=other/; s/^SlurmctldHost=.*/SlurmctldHost=dns/; s/ctlstate/otherstate/
			/^NodeName=c.1/d; /^PartitionName=/d' conf/slurm.conf >conf/other.conf
		echo PartitionName=far Nodes=c[3-4] Default=YES >>conf/other.conf
		sacctmgr -i add cluster other; sacctmgr -i add account ops cluster=other; sacctmgr -i add user canary account=ops cluster=other`)
	l.On("dns c3 c4", "ln -sf $LAB/conf/other.conf /etc/slurm/slurm.conf")
	l.StartService("dns", "munged slurmctld")
	l.StartService("c3 c4", "slurmd")
	harness.Eventually(t, "the second cluster", func() bool {
		return l.Try("ctl", "sinfo -M other -h -t idle -o %D | grep -x 2").Code == 0
	})

	l.ConfigureCluster(harness.EagerSlurmCluster+", batch_cluster: other",
		"batch: {kind: job, max_wait: 4s, suites: s}", "fabric: {kind: fabric, suites: s}",
		"nodes: {kind: nodes}", "load: {kind: controller}")
	report := l.Probe()
	report.ExpectAllPass()
	report.Expect("nodes far", "pass", "2 of 2")
	l.Sweep().ExpectGo(2)

	l.On("dns", "sbatch -N2 --exclusive -o /dev/null --wrap 'sleep 600'")
	probeWhileWaiting(l, 0, "batch").Expect("batch", "unknown busy")
	if left := l.On("dns", "squeue -h -u canary"); left != "" {
		t.Errorf("the second cluster still has %s", left)
	}

	// Users cannot reach the second cluster without the database either.
	l.StopService("ctl", "slurmdbd")
	l.Probe("batch", "nodes").Expect("batch", "fail controller")
}

func TestSlowLabABackupControllerTakesOver(t *testing.T) {
	l := harness.NewLab(t)
	changeSlurm(l, `sed -i 's/^SlurmctldHost=.*/&\nSlurmctldHost=dns\nSlurmctldTimeout=10/' conf/slurm.conf`)
	l.StartService("dns", "munged slurmctld")
	l.AwaitIdle(4)
	l.ConfigureEagerChecks("batch: {kind: job}", "nodes: {kind: nodes}", "load: {kind: controller}", "waits: {kind: job, args: [-w, c1]}")
	l.Occupy("-w c1 --exclusive")
	waiting := l.Start("probe", "waits", "--format=json")
	l.AwaitCanaries(1)
	harness.Eventually(t, "the job to be saved", func() bool {
		return l.Try("ctl", `grep -q "$(squeue -h -u canary -o %j)" ctlstate/job_state`).Code == 0
	})

	l.Signal("ctl", "slurmctld", "KILL")
	harness.Eventually(t, "the backup to take over", func() bool { return l.Try("login1", "sinfo -h -t idle | grep idle").Code == 0 })
	l.Probe("batch", "nodes", "load").ExpectAllPass()

	l.EmptyCluster()
	waiting.Results().ExpectAllPass()
	l.ExpectNothingLeft()
}
