package lab

import (
	"slices"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestLabT12T13NamesMeanNothingAndAMountIsLearned(t *testing.T) {
	l := harness.NewLab(t)
	l.Configure(initConfig(l) + `
  seats: {kind: command, every: 1s, timeout: 10s, command: "echo 'OK | total=100 available=10'"}
  bare: {kind: storage, path: /mnt/data/scratch/canary}
availability: {targets: {seats: 99%}}`)

	// A command's values are not taken for a count of nodes, whatever their names.
	fault := l.BeginFault("T12")
	daemon := l.StartDaemon()
	l.AwaitRounds("seats", 3)
	daemon.Stop("TERM")
	figures := l.MustRun("report", "seats")
	harness.Lacks(t, figures, "NODE-HOURS")
	fault.RecordOutput("report", figures, "seats 100%", "seats 99% met")

	// A check that names no mount learns it from its first pass. The folder under this mount is writable.
	l.On(harness.LoginNodes, `mkdir -p $LAB/local/scratch /mnt/data
		chmod 1777 $LAB/local/scratch
		mount --bind $LAB/local /mnt/data
		mount --bind /mnt/scratch /mnt/data/scratch`)
	l.Probe("bare").ExpectAllPass()
	fault = l.BeginFault("T13")
	l.On(harness.LoginNodes, "umount /mnt/data/scratch")
	unmounted := l.Probe("bare").Expect("bare "+harness.Login1, "fail not_mounted")
	fault.Record(unmounted, "/mnt/data/scratch is not mounted")
	written := l.On("sw", "find $LAB/local/scratch -mindepth 1")
	if written != "" {
		t.Errorf("the bare folder was written to: %s", written)
	}
}

func TestLabCommands(t *testing.T) {
	l := harness.NewLab(t)
	l.Write("check_site", `#!/bin/sh
case $(uname -n) in
login2 | c2) echo "CRITICAL: no licence | seats=0"; exit 2 ;;
*) echo "OK on $(uname -n) | seats=7 delay=3ms" ;;
esac`)
	l.On("sw", "chmod +x $LAB/check_site")
	l.ConfigureChecks(
		"outside: {kind: command, command: ./check_site, limits: {seats: {warn_below: 10}}}",
		"login: {kind: command, from: login, command: "+l.Dir+"/check_site}",
		"each: {kind: command, from: compute, nodes: 2, each_node: true, args: [-w, 'c1,c2'], command: "+l.Dir+"/check_site}",
		`once: {kind: command, from: compute, nodes: 2, command: 'srun hostname | wc -l', values: {ranks: '^(\d+)$'}}`,
		`empty: {kind: command, from: compute, command: 'true', values: {gflops: 'Gflops (\S+)'}}`,
		"slow: {kind: command, from: login, command: 'sleep 600 & sleep 600', timeout: 5s}")

	report := l.Probe()
	outside := report.Expect("outside", "warn limit", "OK on outside")
	harness.ExpectValues(t, outside, harness.Values{"seats": 7, "delay": 0.003})
	report.Expect("login "+harness.Login1, "pass", "OK on login1")
	report.Expect("login "+harness.Login2, "fail exit", "no licence")
	report.Expect("each c1", "pass")
	report.Expect("each c2", "fail exit", "no licence")
	report.Expect("once", "pass")
	hasTwoRanks := func(result results.Result) bool { return harness.Value(result, "ranks") == 2 }
	if !slices.ContainsFunc(report.Results, hasTwoRanks) {
		t.Error("the command that ran once could not launch on both of its nodes")
	}
	report.Expect("empty", "fail mismatch", "gflops")
	report.Expect("slow", "fail timeout")
	l.ExpectNothingLeft()
}
