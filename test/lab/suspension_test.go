package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// Each suspension outlasts the timeout of the steps that it interrupts.
func TestLabASuspendedJobIsNeitherCreditedNorBlamed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks(
		"soak: {kind: soak, nodes: 2, for: 10s, timeout: 8s, args: [-w, 'c[1-2]'], "+onScratch+"}",
		"command: {kind: command, from: compute, timeout: 8s, args: [-w, c3], command: 'until test -e /tmp/go; do sleep 1; done'}",
		"scratch: {kind: storage, from: compute, timeout: 8s, args: [-w, c4], "+onScratch+"}")
	l.Probe("scratch").ExpectAllPass() // the agent is in place, so that the jobs start together
	l.Signal("c4", "scratch", "STOP")
	probe := l.Start("probe", "--format=json")
	l.On("c4", "timeout 120 sh -c 'until pgrep -f \"agent [s]torage\"; do sleep 0.1; done'")
	l.AwaitSleepOn("c3")
	harness.Eventually(t, "the soak to beat", func() bool { return latestBeat(l, 1) > 0 })

	jobs := strings.Join(l.Canaries(), ",")
	l.On("ctl", "scontrol suspend "+jobs)
	l.Signal("c4", "scratch", "CONT")
	l.On("c3", "sleep 12; touch /tmp/go") // the suspension's length, and no wait for anything
	l.On("ctl", "scontrol resume "+jobs)

	report := probe.Results()
	report.ExpectNoFailure()
	report.Expect("soak c1", "pass", "sound for 10s, not counting 1")
	report.Expect("command c3", "pass")
	report.Expect("scratch c4", "unknown untested", "suspended")
	l.ExpectNothingLeft()
}

func TestLabASuspendedTestMakesNoOtherLookHung(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks(
		"long: {kind: storage, from: compute, timeout: 60s, args: [-w, c1], "+onScratch+"}",
		"short: {kind: storage, from: compute, timeout: 3s, args: [-w, c1], "+onScratch+"}")
	mountFaultyScratch(l, "c1", "slow-metadata")
	probe := l.Start("probe", "long", "--format=json")
	l.On("c1", "timeout 120 sh -c 'until grep -q @hpcanary /proc/net/unix; do sleep 0.1; done'")
	child := l.On("c1", "pgrep -f 'agent [s]torage'")
	l.On("c1", "kill -STOP "+child+"; timeout 60 sh -c 'until grep -q stopped /proc/"+child+"/status; do sleep 0.1; done'")
	l.Probe("short").Expect("short c1", "unknown untested", "is suspended")
	l.On("c1", "kill -CONT "+child)
	probe.Results().ExpectNoFailure()
}

func TestSlowLabNoRoundPassesAndNoSweepGivesUpWhileItsJobIsSuspended(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureEagerChecks("soak: {kind: soak, nodes: 2, for: 1m, every: 1s, max_wait: 5s}")
	daemon := l.StartDaemon()
	l.Await("soak", "pass", "has been sound")
	job := l.AwaitCanaries(1)[0]
	l.On("ctl", "scontrol suspend "+job)
	l.Await("soak", "unknown waiting", "is suspended")
	l.On("ctl", "sleep 20; scontrol resume "+job)
	l.Await("soak", "pass", "has been sound")
	l.JSON("history", "soak").ExpectNoFailure()
	daemon.Stop("INT")

	l.ConfigureChecks("slow: {kind: command, from: compute, timeout: 10s, command: sleep 5, suites: [s]}")
	sweep := l.Start("probe", "--suite=s", "--nodes=c1", "--deadline=8m", "--format=json")
	l.AwaitSleepOn("c1")
	job = l.AwaitCanaries(1)[0]
	l.On("ctl", "scontrol suspend "+job+"; sleep 50")
	l.On("ctl", "sleep 50; scontrol resume "+job)
	sweep.Results().ExpectGo(1)
}
