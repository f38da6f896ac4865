package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
)

const (
	login1, login2, login3 = "10.77.0.11", "10.77.0.12", "10.77.0.13"
	labLogin               = "host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts"
)

// needs skips a test whose program is missing, unless the lab is required.
func needs(t testing.TB, what string, present bool) {
	t.Helper()
	switch mode := os.Getenv("HPCANARY_LAB"); {
	case mode == "require" && !present:
		t.Fatal("this test needs " + what)
	case mode == "off" || !present:
		t.Skip("this test needs " + what + "; as root on Debian, scripts/test installs the lab")
	}
}

// lab is a cluster of a test's own, with a prober on its host "outside".
type lab struct {
	*prober
	script     string
	gridEngine bool
}

func newLab(t testing.TB) *lab {
	t.Helper()
	return newLabWith(t)
}

func newLabOf(t testing.TB, nodes int) *lab {
	t.Helper()
	return newLabWith(t, fmt.Sprint("LAB_NODES=", nodes))
}

// newLabWith takes the lab script's settings, such as LAB_BATCH=gridengine.
func newLabWith(t testing.TB, settings ...string) *lab {
	t.Helper()
	_, err := os.Stat("/usr/sbin/slurmctld")
	needs(t, "root and the lab's packages", err == nil && os.Geteuid() == 0)
	if test, isTest := t.(*testing.T); isTest {
		test.Parallel()
	}
	parent, err := os.MkdirTemp("/var/tmp", "hpcanary-test-") //nolint:usetesting // the lab's accounts must reach it
	if err != nil || os.Chmod(parent, 0o755) != nil {
		t.Fatal("cannot make the lab's folder: ", err)
	}
	l := &lab{prober: &prober{t: t, dir: filepath.Join(parent, "lab")}, script: "../testdata/lab/lab"}
	l.gridEngine = slices.Contains(settings, "LAB_BATCH=gridengine")
	l.shell = func(script string) *exec.Cmd { return l.command("exec", "outside", "sh", "-c", script) }
	t.Cleanup(func() {
		if down := execute(t, l.command("down")); down.code != 0 {
			t.Error(down)
		}
		_ = os.RemoveAll(parent)
	})
	start := l.command("up")
	start.Env = append(start.Env, settings...)
	if up := execute(t, start); up.code != 0 {
		t.Fatal(up)
	}
	return l
}

func (l *lab) command(args ...string) *exec.Cmd {
	cmd := exec.Command(l.script, args...)
	cmd.Env = append(os.Environ(), "LAB="+l.dir, "HPCANARY="+binary)
	return cmd
}

// checks writes a config for the usual cluster.
func (l *lab) checks(checks ...string) {
	l.t.Helper()
	l.cluster("login: {"+labLogin+"}, batch: slurm", checks...)
}

// eager is checks with a budget that lets a waiting job be looked at every two seconds.
func (l *lab) eager(checks ...string) {
	l.t.Helper()
	l.cluster("login: {"+labLogin+"}, batch: slurm, calls_per_minute: 600", checks...)
}

func (l *lab) cluster(keys string, checks ...string) {
	l.t.Helper()
	l.configure(fmt.Sprintf("clusters:\n  lab: {%s}\nchecks:\n  %s", keys, strings.Join(checks, "\n  ")))
}

func (l *lab) try(host, script string) ran {
	l.t.Helper()
	return execute(l.t, l.command("exec", host, "bash", "-ec", script))
}

// on runs a script as root on each of the hosts, and returns what it printed.
func (l *lab) on(hosts, script string) string {
	l.t.Helper()
	var printed string
	for host := range strings.FieldsSeq(hosts) {
		result := l.try(host, script)
		if result.code != 0 {
			l.t.Fatalf("on %s, %s: %s", host, script, result)
		}
		printed += result.stdout
	}
	return strings.TrimSpace(printed)
}

const logins, computeNodes = "login1 login2 login3", "c1 c2 c3 c4"

// asCanary runs a script as the test account.
func (l *lab) asCanary(script string) string {
	l.t.Helper()
	return l.on("login1", "cd /home/canary; HOME=/home/canary setpriv --reuid canary --regid canary --clear-groups bash -ec "+process.Quote(script))
}

func (l *lab) signal(hosts, service, signal string) {
	l.t.Helper()
	l.on(hosts, fmt.Sprintf("kill -%s $(cat /run/%s.pid)", signal, service))
}

func (l *lab) stopService(hosts, service string) {
	l.t.Helper()
	l.on(hosts, fmt.Sprintf("pid=$(cat /run/%s.pid); kill $pid; timeout 60 tail --pid=$pid -s .05 -f /dev/null", service))
}

func (l *lab) startService(hosts, service string) {
	l.t.Helper()
	l.on(hosts, "lab _start "+service)
}

// sshd restarts the hosts' sshd with these settings over the lab's own.
func (l *lab) sshd(hosts, settings string) {
	l.t.Helper()
	l.on(hosts, "echo "+process.Quote(settings)+" >/etc/ssh/lab.d/test.conf")
	l.stopService(hosts, "sshd")
	l.startService(hosts, "sshd")
}

func (l *lab) countInSSHLog(pattern string) int {
	l.t.Helper()
	return strings.Count(l.on(logins, "cat /var/log/sshd.log"), pattern)
}

// drop makes a host ignore the packets that an nftables rule matches.
func (l *lab) drop(host, match string) {
	l.t.Helper()
	l.filter(host, match+" drop")
}

func (l *lab) filter(host, rule string) {
	l.t.Helper()
	l.on(host, "nft add table inet test; nft add chain inet test in '{ type filter hook input priority 0; }'; nft add rule inet test in "+rule)
}

// canaries lists the ids of the account's jobs that have not ended.
func (l *lab) canaries() []string {
	l.t.Helper()
	if l.gridEngine {
		return strings.Fields(l.on("ctl", "set -o pipefail; qstat -u canary | awk 'NR > 2 { print $1 }'"))
	}
	return strings.Fields(l.on("ctl", "squeue -h -u canary -o %i"))
}

func (l *lab) awaitCanaries(count int) (ids []string) {
	l.t.Helper()
	eventually(l.t, fmt.Sprint(count, " canaries in the queue"), func() bool { ids = l.canaries(); return len(ids) == count })
	return ids
}

// awaitSleepOn waits until a job's sleep command runs on the node.
func (l *lab) awaitSleepOn(node string) {
	l.t.Helper()
	eventually(l.t, "the job to run on "+node, func() bool { return l.try(node, "pgrep -u canary sleep").code == 0 })
}

// expectNothingLeft allows only the staged agent and a policy's counters to remain.
func (l *lab) expectNothingLeft() {
	l.t.Helper()
	l.awaitCanaries(0)
	if files := l.on("sw", "cd $LAB; find home back -path '*/.hpcanary*' ! -name .hpcanary ! -name '.*_per_*' ! -regex '.*/hpcanary-agent-[0-9a-f]*'"); files != "" {
		l.t.Fatalf("files were left behind:\n%s", files)
	}
	eventually(l.t, "the account's processes to end", func() bool { return l.try("sw", "pgrep -u 47001").stdout == "" })
	contains(l.t, l.run("cleanup", "--dry-run").stdout, "no jobs")
}

// fill takes every core with another user's job.
func (l *lab) fill() {
	l.t.Helper()
	l.occupy("-N4 --exclusive")
}

// occupy runs another user's job with these options of sbatch, until empty is called.
func (l *lab) occupy(options string) {
	l.t.Helper()
	l.on("ctl", "sbatch -J filler "+options+" -t 30 -o /dev/null --wrap 'sleep 1800'")
	eventually(l.t, "another user's job to run", func() bool { return l.on("ctl", "squeue -h -n filler -o %T") == "RUNNING" })
}

// slurmConf restarts the controller with a line in place of the one that sets the same key.
func (l *lab) slurmConf(line string) {
	l.t.Helper()
	key, _, _ := strings.Cut(line, "=")
	l.on("ctl", fmt.Sprintf("sed -i '/^%s=/d' conf/slurm.conf; echo %s >>conf/slurm.conf", key, process.Quote(line)))
	l.stopService("ctl", "slurmctld")
	l.startService("ctl", "slurmctld")
	l.awaitIdle(4)
}

func (l *lab) awaitIdle(nodes int) {
	l.t.Helper()
	eventually(l.t, "the nodes to be idle", func() bool {
		return l.try("ctl", "sinfo -h -p standard -t idle -o '%D %t'").stdout == fmt.Sprint(nodes, " idle\n")
	})
}

// calls is the account's calls to the controller, by the controller's own count.
func (l *lab) calls() int {
	l.t.Helper()
	count, _ := strconv.Atoi(l.on("ctl", `sdiag | sed -n 's/^\s*canary .*count:\([0-9]*\).*/\1/p'`)) // an account without calls has no row
	return count
}

// jobsEverSubmitted counts the account's jobs, with those that have ended.
func (l *lab) jobsEverSubmitted() int {
	l.t.Helper()
	return len(strings.Fields(l.on("ctl", "squeue -h -t all -u canary -o %i")))
}

// wrap puts a script in front of a command on the account's PATH.
func (l *lab) wrap(command, script string) {
	l.t.Helper()
	l.asCanary(fmt.Sprintf(`mkdir -p bin; echo 'PATH=$HOME/bin:$PATH' >.bashrc; echo %s >bin/%s; chmod +x bin/%[2]s`, process.Quote("#!/bin/bash\n"+script), command))
}

// scale is the size of a run that has a long form, for scripts/test --slow.
func scale(short, long int) int {
	if os.Getenv("HPCANARY_SLOW") != "" {
		return long
	}
	return short
}

func (l *lab) empty() {
	l.t.Helper()
	l.on("ctl", "scancel -n filler")
}

// deadReceiver keeps every alert in its outbox, where alertsMade can count them.
const deadReceiver = "alerts: {dead: {kind: webhook, url: 'http://127.0.0.1:1/'}}\n"

func (l *lab) get(daemon *background, route string) string {
	l.t.Helper()
	return l.on("outside", "curl -sf http://"+daemon.address()+route)
}

// alertsMade is "" until the daemon has looked for any.
func (l *lab) alertsMade(daemon *background) string {
	l.t.Helper()
	_, rest, _ := strings.Cut(l.get(daemon, "/metrics"), `hpcanary_output_waiting{output="alerts: dead to 127.0.0.1:1"} `)
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
