package lab

import (
	"slices"
	"strings"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// installSiteTest gives the account ~/test, which fails on a node that has /run/bad, and ~/launch, which hides an srun of it.
func installSiteTest(l *harness.Lab) {
	l.T.Helper()
	l.AsCanary(`printf '#!/bin/sh\ntest ! -e /run/bad\n' >test
		printf '#!/bin/sh\nsrun --version; /usr/bin/srun "$@" ~/test\n' >launch
		chmod +x test launch; ln -s /usr/bin/srun link`)
}

func TestLabAProgramThatCallsSrunSaysNothingOfItsNodes(t *testing.T) {
	l := harness.NewLab(t)
	installSiteTest(l)
	l.On("c3", "touch /run/bad")
	const command = "kind: command, from: compute, every: 1h, "
	l.ConfigureEagerChecks("waits: {"+command+"cover: 1m, command: ~/launch}",
		"steps: {kind: journey, from: compute, every: 1h, cover: off, steps: [{name: a, run: ~/launch}]}",
		"quits: {"+command+"cover: off, command: ~/launch --immediate}",
		"strays: {"+command+"cover: off, command: ~/launch --overlap -N1 -n1}",
		"linked: {"+command+"cover: off, command: ~/link --overlap -N1 -n1 ~/test}",
		"stays: {"+command+"cover: off, command: '~/launch --overlap -N1 -n1 -w $(hostname)'}",
		"plain: {kind: job, every: 1h}",
		"named: {"+command+"command: '~/launch # srun'}")
	swept := l.Probe("--nodes=all")
	for _, check := range []string{"waits", "steps", "quits", "strays", "linked"} {
		for _, node := range strings.Fields(harness.ComputeNodes) {
			swept.Expect(check+" "+node, "unknown untested", "it calls srun")
		}
	}
	swept.ExpectOnly("stays", "c3", "fail exit")
	retest := l.Probe("plain", "named", "--nodes=c3")
	retest.Expect("named c3", "fail exit")
	if tally := retest.Decision.Nodes; tally.Passed != 0 || tally.Failed != 1 {
		t.Errorf("it counted %+v", tally)
	}

	l.On("c3", "rm /run/bad")
	l.StartDaemon()
	awaitStatus(l, "paused, since it calls srun")
	l.Await("waits", "pass")
}

func TestLabGridEngineAProgramThatCallsALauncherSaysNothingOfItsNodes(t *testing.T) {
	l := newGridEngineLab(t)
	installSiteTest(l)
	l.AsCanary(`printf '#!/bin/sh\nmpirun --version; mpirun "$@" ~/test\n' >launch
		printf '#!/bin/sh\nqrsh -inherit c3 ~/test\n' >remote; chmod +x remote`)
	l.On("c3", "touch /run/bad")
	const command = "kind: command, from: compute, "
	l.ConfigureCluster(withParallel,
		"strays: {"+command+"command: ~/launch --map-by ppr:1:node}",
		"remote: {"+command+"command: ~/remote}",
		"stays: {"+command+"command: ~/launch --host localhost -np 1}")
	swept := l.Probe("--nodes=all")
	for _, node := range []string{"c1", "c2", "c4"} {
		swept.Expect("strays "+node, "unknown untested", "it calls mpirun")
		swept.Expect("remote "+node, "unknown untested", "it calls qrsh")
	}
	swept.ExpectOnly("stays", "c3", "fail exit")
}

func TestLabAJobThatRunsOnceForSeveralNodesBlamesNoneAlone(t *testing.T) {
	l := harness.NewLab(t)
	installSiteTest(l)
	const launches = "kind: command, from: compute, command: srun ~/test, every: 3s, baseline: off, "
	l.ConfigureEagerChecks("two: {"+launches+"nodes: 2}", "four: {"+launches+"nodes: 4}")
	l.On("c4", "touch /run/bad")
	l.Probe("four").Expect("four", "fail exit", "c[1-4]: ", "c4: task 3")

	l.ConfigureEagerChecks("two: {" + launches + "nodes: 2}")
	l.StartDaemon()
	l.Await("two", "warn exit", "~c4")
	l.On("c4", "rm /run/bad")
	l.Await("two", "pass")
	l.On(harness.ComputeNodes, "touch /run/bad")
	l.Await("two", "fail exit")
	l.Occupy("-w c[1-3] --exclusive")
	l.Await("two", "unknown waiting") // a job that only waits is no recovery
	l.On(harness.ComputeNodes, "rm /run/bad")
	l.EmptyCluster()
	l.Await("two", "pass")

	harness.Contains(t, l.Run("report", "--by=target", "c4").Stdout, "~c4 (exit), which may be another node's fault")
	blamesOne := func(result results.Result) bool {
		return result.Status == results.Fail && result.Target != "" && results.ScopeOf(result) == results.ScopeNode
	}
	history := l.JSON("history", "two").Results
	if at := slices.IndexFunc(history, blamesOne); at >= 0 {
		t.Errorf("one node was blamed: %+v", history[at])
	}
}
