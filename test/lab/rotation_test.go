package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestLabScheduledChecksRotateOverIdleNodes(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("scratch: {kind: storage, from: compute, " + onScratch + ", every: 2s}")
	l.Occupy("-w c2 --exclusive")
	l.StartDaemon()
	l.AwaitRounds("scratch", 3).ExpectAllPass()
	harness.Contains(t, l.Run("status", "scratch").Stdout, "tested 3 of 4 nodes", "never", "tested: c2")

	l.EmptyCluster()
	harness.Eventually(t, "every node to be covered", func() bool {
		return strings.Contains(l.Run("status").Stdout, "tested 4 of 4 nodes")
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
