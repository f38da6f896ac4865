package lab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const eightNodes = "c1 c2 c3 c4 c5 c6 c7 c8"

// newWideLab has the check "wide", whose command runs once for so many nodes, on a lab of all those.
func newWideLab(t *testing.T, all, width int, command string, clusterKeys ...string) *alertingLab {
	t.Helper()
	l := &alertingLab{Lab: harness.NewLab(t, fmt.Sprint("LAB_NODES=", all))}
	installSiteTest(l.Lab)
	const check = "wide: {kind: command, from: compute, command: %s, nodes: %d, every: 2s, baseline: off, incident: {settle: 2s}}"
	l.ConfigureCluster(strings.Join(append(clusterKeys, harness.EagerSlurmCluster), ", "), fmt.Sprintf(check, command, width))
	l.addReceiver()
	return l
}

// findBadNode runs the daemon until it has narrowed a fault down to c3.
func findBadNode(t *testing.T, all, width int) *alertingLab {
	t.Helper()
	l := newWideLab(t, all, width, "srun ~/test")
	l.On("c3", "touch /run/bad")
	l.StartDaemon()
	awaitStatus(l.Lab, "suspect c3, ")
	return l
}

func isDown(result results.Result) bool { return result.IsVerdict() && result.Status == results.Fail }

func expectNeverDown(l *alertingLab) {
	l.T.Helper()
	if slices.ContainsFunc(l.JSON("history", "wide").Results, isDown) {
		l.T.Error("it was down, though some nodes work")
	}
}

func TestLabAWideCommandNarrowsItsFaultDownToOneNode(t *testing.T) {
	l := newWideLab(t, 8, 4, "srun ~/test")
	l.On("c3", "touch /run/bad")
	l.daemon = l.StartDaemon()
	l.nextAlert(`opened degraded wide c\[1-4]`)
	l.daemon.Stop("TERM")
	l.daemon = l.StartDaemon()
	awaitStatus(l.Lab, "suspect c3, ")
	l.On("ctl", "scontrol update nodename=c4 state=drain reason=innocent")
	l.AwaitRounds("wide", 4)
	l.On("c3", "rm /run/bad")
	l.nextAlert(`recovered degraded wide c\[1-4]`)
	harness.Contains(t, l.Run("report", "--by=target", "c3").Stdout, "failure of c[1-4] (exit), which may be another node's fault")
	expectNeverDown(l)
}

func TestSlowLabAWideCommandOnASmallQueueIsDownOnlyIfNoNodesWork(t *testing.T) {
	l := findBadNode(t, 4, 3)
	expectNeverDown(l)
	l.On(harness.ComputeNodes, "touch /run/bad")
	l.Await("wide", "fail exit")
	l.On(harness.ComputeNodes, "rm /run/bad")
	l.Await("wide", "pass")
}

func TestSlowLabAWideCommandWhoseSetsFillTheQueueGoesDownAndRecovers(t *testing.T) {
	l := findBadNode(t, 8, 4)
	l.AwaitRounds("wide", 8)
	expectNeverDown(l)
	l.On(eightNodes, "touch /run/bad")
	outage := len(l.JSON("history", "wide").Verdicts("wide"))
	l.Await("wide", "fail exit")
	if jobs := slices.IndexFunc(l.JSON("history", "wide").Verdicts("wide")[outage:], isDown); jobs > 8 {
		t.Errorf("it took %d jobs", jobs)
	}
	l.On(eightNodes, "rm /run/bad")
	l.Await("wide", "pass")
}

func TestSlowLabAWideCommandFindsTwoBadNodesAndLetsOneLeave(t *testing.T) {
	l := newWideLab(t, 8, 3, "srun ~/test")
	l.On("c2 c7", "touch /run/bad")
	l.StartDaemon()
	awaitStatus(l.Lab, "suspect c2, ")
	awaitStatus(l.Lab, "suspect c7, ")
	expectNeverDown(l)
	l.On("c2", "rm /run/bad")
	l.On("ctl", "scontrol update nodename=c7 state=drain reason=bad")
	l.Await("wide", "pass")

	l.On(eightNodes, "touch /run/bad")
	l.Await("wide", "fail exit")
	l.On(eightNodes, "rm /run/bad")
	l.Await("wide", "pass")
}

func TestSlowLabAWideCommandThatFailsBetweenTwoNodesDoesNotRecoverWhenTheyPassApart(t *testing.T) {
	l := newWideLab(t, 8, 4, "~/between")
	l.AsCanary(`printf '#!/bin/sh\ntest -e ~/mended || test $(scontrol show hostnames | grep -c "c[34]") -lt 2\n' >between
		chmod +x between`)
	l.StartDaemon()
	l.nextAlert(`opened degraded wide c\[1-4]`)
	l.AwaitRounds("wide", 30)
	if len(l.alerts()) != 1 {
		t.Errorf("the alerts are %v", l.alerts())
	}
	l.AsCanary("touch mended")
	l.nextAlert(`recovered degraded wide c\[1-4]`)
	expectNeverDown(l)
}

// newSplitLab has two rooms, and its command fails across them until the account has the file ~/mended.
func newSplitLab(t *testing.T, width int) *alertingLab {
	t.Helper()
	l := newWideLab(t, 8, width, "~/between", "groups: {roomA: 'c[1-5]', roomB: 'c[6-8]'}")
	l.AsCanary(`printf '#!/bin/sh\ntest -e ~/mended || test $(scontrol show hostnames | tr 1-8 AAAAABBB | uniq | wc -l) = 1\n' >between
		chmod +x between`)
	return l
}

func TestSlowLabAPairThatFailsBetweenTwoRoomsIsNoOutage(t *testing.T) {
	l := newSplitLab(t, 2)
	l.StartDaemon()
	l.nextAlert(`opened degraded wide c.~c.`)
	l.AwaitRounds("wide", 24)
	expectNeverDown(l)
	l.AsCanary("touch mended")
	l.nextAlert(`recovered degraded wide c.~c.`)
}

func TestSlowLabAfterAnOutageABusySuspectStaysOpenAndNoGoodNodeIsAccused(t *testing.T) {
	l := findBadNode(t, 8, 3)
	l.Occupy("-w c3 --exclusive")
	others := strings.Replace(eightNodes, "c3 ", "", 1)
	l.On(others, "touch /run/bad")
	l.Await("wide", "fail exit")
	l.On(others, "rm /run/bad")
	harness.Eventually(t, "only c3's set to be left", func() bool {
		shown := l.Run("status", "wide").Stdout
		return strings.Count(shown, "FAIL wide") == 1 && strings.Contains(shown, "degraded on c[1-3] ")
	})
	l.AwaitRounds("wide", 2)
	verdicts := l.JSON("history", "wide").Verdicts("wide")
	harness.Contains(t, verdicts[len(verdicts)-1].Message, "c[1-3]: suspect c3, ")
	harness.Lacks(t, l.Run("report", "--by=target", "wide").Stdout, "never")
}

func TestSlowLabAWideCommandThatFailsBetweenTwoRoomsAccusesNoNodeAlone(t *testing.T) {
	l := newWideLab(t, 8, 3, "~/between", "groups: {roomA: 'c[1-4]', roomB: 'c[5-8]'}")
	l.AsCanary(`printf '#!/bin/sh\ntest -e ~/mended || test $(($(scontrol show hostnames | grep -c "c[1-4]") %% 3)) = 0\n' >between
		chmod +x between`)
	l.StartDaemon()
	l.nextAlert(`opened degraded wide c\[.*`)
	awaitStatus(l.Lab, "suspect the network between roomA and roomB, ")
	l.AwaitRounds("wide", 24)
	for _, result := range l.JSON("history", "wide").Results {
		if regexp.MustCompile(`suspect c\d,`).MatchString(result.Message) {
			t.Errorf("it says %q", result.Message)
		}
	}
	if len(l.alerts()) != 1 {
		t.Errorf("the alerts are %v", l.alerts())
	}
	expectNeverDown(l)
	l.AsCanary("touch mended")
	l.nextAlert(`recovered degraded wide c\[.*`)
}

func TestSlowLabAWideCommandFindsABadNodeInASetAcrossTwoRooms(t *testing.T) {
	l := newWideLab(t, 8, 3, "srun ~/test", "groups: {roomA: 'c[1-4]', roomB: 'c[5-8]'}")
	l.On("c5", "touch /run/bad")
	l.StartDaemon()
	awaitStatus(l.Lab, "suspect c5, ")
	expectNeverDown(l)
	l.On("c5", "rm /run/bad")
	l.Await("wide", "pass")
}
