package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestLabScheduledChecksRotateOverIdleNodes(t *testing.T) {
	l := harness.NewLab(t)
	l.Eager("scratch: {kind: storage, from: compute, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 2s}")
	l.Occupy("-w c2 --exclusive")
	l.Daemon()
	l.AwaitRounds("scratch", 3).ExpectAllPass()
	harness.Contains(t, l.Run("status", "scratch").Stdout, "tested 3 of 4 nodes", "never", "tested: c2")
	l.Empty()
	harness.Eventually(t, "every node to be covered", func() bool { return strings.Contains(l.Run("status").Stdout, "tested 4 of 4 nodes") })
}

func TestLabRotationWakesNoNode(t *testing.T) {
	l := harness.NewLab(t)
	addSleepingNodes(l)
	l.Eager("scratch: {kind: storage, from: compute, queue: cloud, path: /mnt/scratch/canary, mount: /mnt/scratch, every: 2s}")
	l.Daemon()
	l.Await("scratch", "unknown untested", "awake")
	if l.JobsEverSubmitted() != 0 {
		t.Error("a job was submitted")
	}
}
