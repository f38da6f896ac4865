package lab

import (
	"testing"

	"hpcanary/test/harness"
)

func TestSlowPBSANodeDiesUnderAJob(t *testing.T) {
	l := newPBSLab(t)
	l.Qmgr("set server node_fail_requeue=0")
	l.ConfigureCluster(onPBS,
		"pair: {kind: command, from: compute, nodes: 2, each_node: true, command: sleep 50, timeout: 1m}",
		"one: {kind: command, from: compute, command: sleep 50, timeout: 1m}",
		"batch: {kind: job}")
	running := l.Start("probe", "pair", "--format=json")
	l.AwaitSleepOn("c2")
	l.On("c2", "kill -KILL $(cat /run/mom.pid) $(pgrep -u canary)")
	running.Results().Expect("pair", "fail node_fail", "lost c2,")
	l.AwaitCanaries(0)

	// A plain qdel fails for a job whose first node is down.
	running = l.Start("probe", "one", "--format=json")
	l.AwaitSleepOn("c1")
	l.On("c1", "kill -KILL $(cat /run/mom.pid) $(pgrep -u canary)")
	running.Results().Expect("one", "fail node_fail", "lost c1,")
	l.Probe("batch").ExpectAllPass()
	l.ExpectNothingLeft()
}

func TestSlowPBSAFrozenMoMIsNamed(t *testing.T) {
	l := newPBSLab(t)
	l.ConfigureCluster(onPBS, "batch: {kind: job, max_wait: 30s, suites: [s]}")
	l.Signal("c3", "mom", "STOP")
	l.Sweep("--deadline=6m").ExpectOnly("batch", "c3", "fail node_fail", "has not been started")

	// PBS lets no user remove the job that is stuck on c3, and canaries go on beside it.
	l.ConfigureCluster(onPBS, "batch: {kind: job, args: [-l, host=c1]}")
	l.Probe().Expect("batch", "pass")
	l.Signal("c3", "mom", "CONT")
	l.AwaitCanaries(0)
	l.MustRun("cleanup")
	l.ExpectNothingLeft()
}

func TestSlowPBSAJobThatCannotStartOnItsNode(t *testing.T) {
	l := newPBSLab(t)
	l.On("c1", `printf '#!/bin/sh\nexit 1\n' | install /dev/stdin /var/spool/pbs/mom_priv/prologue`)
	l.On("c2", "umount /home; install -d -o canary /home/canary")
	l.On("c3", `printf '#!/bin/sh\nexit 2\n' | install /dev/stdin /var/spool/pbs/mom_priv/prologue`)
	l.ConfigureCluster(onPBS,
		"prologue: {kind: job, args: [-l, host=c1]}",
		"workdir: {kind: job, args: [-l, host=c2]}",
		"again: {kind: job, args: [-l, host=c3]}")
	withoutHistory := l.Probe()
	withoutHistory.Expect("prologue", "fail")
	withoutHistory.Expect("workdir", "fail")
	withoutHistory.Expect("again", "fail rejected run", "too many failed attempts")

	l.Qmgr("set server job_history_enable=true")
	withHistory := l.Probe("prologue", "workdir")
	withHistory.Expect("prologue", "fail node_fail", "c1", "exit status -2")
	withHistory.Expect("workdir", "fail not_mounted", "on c2")
	l.StartService("c2", "home")
	l.ExpectNothingLeft()
	harness.Lacks(t, withHistory.Raw.Stderr, "could not be cleaned up")
}
