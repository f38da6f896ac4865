package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/rotation"
	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestLabScheduledChecksRotateOverIdleNodes(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("scratch: {kind: storage, from: compute, " + onScratch + ", every: 2s}")
	l.Occupy("-w c2 --exclusive")
	l.StartDaemon()
	l.AwaitRounds("scratch", 3).ExpectAllPass()
	awaitStatus(l, "proven 3 of 4 nodes")
	harness.Contains(t, l.Run("status", "scratch").Stdout, "c2")

	l.EmptyCluster()
	harness.Eventually(t, "every node to be covered", func() bool {
		return strings.Contains(l.Run("status").Stdout, "proven 4 of 4 nodes")
	})
}

func TestLabRotationWakesNoNode(t *testing.T) {
	l := harness.NewLab(t)
	addSleepingNodes(l)
	l.ConfigureEagerChecks("scratch: {kind: storage, from: compute, queue: cloud, " + onScratch + ", every: 2s}")
	l.StartDaemon()
	l.Await("scratch", "unknown untested", "awake")
	if l.JobsEverSubmitted() != 0 {
		t.Error("a job was submitted")
	}
}

// These have jobs of their own only once, so that it is the rotation which gets round the nodes.
const (
	coveredScratch = "scratch: {kind: storage, from: compute, " + onScratch +
		", timeout: 15s, every: 1h, cover: 1m, incident: {settle: 2s}}"
	coveredFabric = "fabric: {kind: fabric, size: 1MiB, timeout: 30s, every: 1h, cover: 1m}"
)

func awaitStatus(l *harness.Lab, words string) {
	l.T.Helper()
	var shown string
	defer func() {
		if l.T.Failed() {
			l.T.Log(shown)
		}
	}()
	harness.Eventually(l.T, "status to say "+words, func() bool {
		shown = l.Run("status").Stdout
		return strings.Contains(harness.OneLine(shown), words)
	})
}

func TestLabB4RotationTakesNodesAsTheyComeFree(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t)}
	l.ConfigureEagerChecks(coveredScratch, coveredFabric)
	l.addReceiver()
	l.Occupy("-w c2 --exclusive")
	l.On("ctl", "sbatch -J half -w c3 -n 1 -t 30 -o /dev/null --wrap 'sleep 1800'")
	l.On("c2", "umount /mnt/scratch")
	l.daemon = l.StartDaemon()
	awaitStatus(l.Lab, "scratch has proven 3 of 4 nodes (75%) within 1m 1 held by other work: c2 Coverage fabric has proven 3 of 4")
	harness.Contains(t, l.Get(l.daemon, "/metrics"), `hpcanary_cover_nodes{check="scratch",state="busy"} 1`)
	harness.Contains(t, l.Get(l.daemon, "/nodes"), "scratch has proven", "1 held by other work: c2")
	if len(l.alerts()) > 0 || l.JSON("status").Status != results.Pass {
		t.Errorf("a node that is only unseen was held against the cluster: %v", l.alerts())
	}

	fault := l.BeginFault("B4").Case("from when it comes free").WithStandIn("4 nodes and a cover of 1m; Figures has the large machine")
	l.EmptyCluster()
	l.recordAlert(fault, l.nextAlert("opened degraded scratch c2"), "not mounted")
	awaitStatus(l.Lab, "1 failed: c2")
	l.StartService("c2", "scratch")
	l.nextAlert("recovered degraded scratch c2")
	awaitStatus(l.Lab, "scratch has proven 4 of 4")
	harness.Contains(t, l.Run("report").Stdout, "NODES PROVEN", "of 4 nodes")
	harness.Contains(t, l.On("ctl", "squeue -h -t all -u canary -o %y"), "1000000000")
	l.daemon.Stop("TERM")
	l.MustRun("cleanup")
	l.ExpectNothingLeft()
}

func TestLabRotationBackfillsNodesThatAreKeptForAWideJob(t *testing.T) {
	l := harness.NewLab(t)
	l.SetSlurmConf("SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0")
	l.ConfigureCluster(harness.EagerSlurmCluster+", "+kitAgent, coveredScratch, coveredFabric)
	installKit(l)
	l.Occupy("-w c1 --exclusive")
	l.On("ctl", "sbatch -J wide -N4 --exclusive -t 30 -o /dev/null --wrap 'sleep 1800'")
	harness.Eventually(t, "the idle nodes to be planned", func() bool { return strings.Contains(l.On("ctl", "sinfo -h -o %T"), "planned") })
	daemon := l.StartDaemon()
	awaitStatus(l, "scratch has proven 3 of 4 nodes (75%) within 1m 1 held by other work: c1 Coverage fabric has proven 3 of 4")
	expectNoPolicyRefusal(l)

	l.EmptyCluster()
	harness.Eventually(t, "the wide job to start", func() bool { return l.On("ctl", "squeue -h -n wide -o %T") == "RUNNING" })
	l.On(harness.LoginNodes, "sed -i /^rotation_/d /etc/hpcanary/policy.yaml")
	awaitStatus(l, "paused, since the agent's policy has no room for it")
	daemon.Stop("TERM")
}

func TestLabRotationOverManyNodesSparesThemAHang(t *testing.T) {
	nodes := harness.Scale(10, 32)
	l := harness.NewLab(t, fmt.Sprint("LAB_NODES=", nodes))
	l.ConfigureEagerChecks(coveredScratch, coveredFabric)
	l.StartDaemon()
	began := time.Now()
	awaitStatus(l, fmt.Sprintf("scratch has proven %d of %[1]d nodes (100%%) within 1m Coverage fabric has proven %[1]d of", nodes))
	laps := 1 + int(time.Since(began)/(30*time.Second)) // on a busy machine, the next has begun
	// Each check has had one job of its own. The nodes of those come free at different times, and each pass begins with a narrow job.
	const ownJobs, mostInALap = 2, 8
	if jobs := l.JobsEverSubmitted(); jobs > ownJobs+mostInALap*laps {
		t.Errorf("it took %d jobs", jobs)
	}

	var all []string
	for node := range nodes {
		all = append(all, fmt.Sprint("c", node+1))
	}
	l.Signal(strings.Join(all, " "), "scratch", "STOP")
	t.Cleanup(func() { l.Signal(strings.Join(all, " "), "scratch", "CONT") })
	awaitStatus(l, "paused, since")
	hung := map[string]bool{}
	for _, result := range l.JSON("history", "scratch").Results {
		if result.Target != "" && result.Status == results.Fail {
			hung[result.Target] = true
		}
	}
	if len(hung) == 0 || len(hung) > canary.MostHung*rotation.MostPasses {
		t.Errorf("it hung on %v", hung)
	}
}

// rotationOnAnotherBatchSystem gives the checks that init writes a short cover time.
func rotationOnAnotherBatchSystem(l *harness.Lab) {
	l.T.Helper()
	l.Configure(strings.NewReplacer("every: 1h", "every: 1h, cover: 2m", "every: 6h", "every: 6h, cover: 2m",
		"\n    batch: ", "\n    calls_per_minute: 100\n    batch: ").Replace(initConfig(l)))
	l.StartDaemon()
	awaitStatus(l, "scratch-job has proven 4 of 4")
}

func TestSlowLabRotationOnGridEngine(t *testing.T) {
	rotationOnAnotherBatchSystem(harness.NewLab(t, "LAB_BATCH=gridengine"))
}

func TestSlowPBSRotation(t *testing.T) {
	rotationOnAnotherBatchSystem(harness.NewLab(t, "LAB_BATCH=pbs"))
}
