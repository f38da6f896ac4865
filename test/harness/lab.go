package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
)

func (l *Lab) Throttle(devices string) {
	l.T.Helper()
	l.On("sw", "for device in "+devices+"; do tc qdisc add dev $device root tbf rate 10mbit burst 32k latency 100ms; done")
}

func (l *Lab) Sweep(args ...string) ProbeOutput {
	l.T.Helper()
	return l.Probe(append([]string{"--suite=s", "--nodes=all"}, args...)...)
}

const (
	Login1, Login2, Login3 = "10.77.0.11", "10.77.0.12", "10.77.0.13"
	LabLogin               = "host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts"
)

// Lab is a cluster of a test's own, with a prober on its host "outside".
type Lab struct {
	*Prober
	script     string
	gridEngine bool
}

func NewLab(t testing.TB) *Lab {
	t.Helper()
	return NewLabWith(t)
}

func NewLabOf(t testing.TB, nodes int) *Lab {
	t.Helper()
	return NewLabWith(t, fmt.Sprint("LAB_NODES=", nodes))
}

// NewLabWith takes the lab script's settings, such as LAB_BATCH=gridengine.
func NewLabWith(t testing.TB, settings ...string) *Lab {
	t.Helper()
	_, err := os.Stat("/usr/sbin/slurmctld")
	Needs(t, "root and the lab's packages", err == nil && os.Geteuid() == 0)
	if test, isTest := t.(*testing.T); isTest {
		test.Parallel()
	}
	parent, err := os.MkdirTemp("/var/tmp", "hpcanary-test-") //nolint:usetesting // the lab's accounts must reach it
	if err != nil || os.Chmod(parent, 0o755) != nil {
		t.Fatal("cannot make the lab's folder: ", err)
	}
	l := &Lab{Prober: &Prober{T: t, Dir: filepath.Join(parent, "lab")}, script: "../../testdata/lab/lab"}
	l.gridEngine = slices.Contains(settings, "LAB_BATCH=gridengine")
	l.Shell = func(script string) *exec.Cmd { return l.command("exec", "outside", "sh", "-c", script) }
	t.Cleanup(func() {
		if down := Execute(t, l.command("down")); down.Code != 0 {
			t.Error(down)
		}
		_ = os.RemoveAll(parent)
	})
	start := l.command("up")
	start.Env = append(start.Env, settings...)
	if up := Execute(t, start); up.Code != 0 {
		t.Fatal(up)
	}
	return l
}

func (l *Lab) command(args ...string) *exec.Cmd {
	cmd := exec.Command(l.script, args...)
	cmd.Env = append(os.Environ(), "LAB="+l.Dir, "HPCANARY="+Binary)
	return cmd
}

// ConfigureChecks writes a config for the usual cluster.
func (l *Lab) ConfigureChecks(checks ...string) {
	l.T.Helper()
	l.ConfigureCluster("login: {"+LabLogin+"}, batch: slurm", checks...)
}

// ConfigureEagerChecks is checks with a budget that lets a waiting job be looked at every two seconds.
func (l *Lab) ConfigureEagerChecks(checks ...string) {
	l.T.Helper()
	l.ConfigureCluster("login: {"+LabLogin+"}, batch: slurm, calls_per_minute: 600", checks...)
}

func (l *Lab) ConfigureCluster(keys string, checks ...string) {
	l.T.Helper()
	l.Configure(fmt.Sprintf("clusters:\n  lab: {%s}\nchecks:\n  %s", keys, strings.Join(checks, "\n  ")))
}

func (l *Lab) Try(host, script string) Output {
	l.T.Helper()
	return Execute(l.T, l.command("exec", host, "bash", "-ec", script))
}

// On runs a script as root on each of the hosts, and returns what it printed.
func (l *Lab) On(hosts, script string) string {
	l.T.Helper()
	var printed string
	for host := range strings.FieldsSeq(hosts) {
		result := l.Try(host, script)
		if result.Code != 0 {
			l.T.Fatalf("on %s, %s: %s", host, script, result)
		}
		printed += result.Stdout
	}
	return strings.TrimSpace(printed)
}

const LoginNodes, ComputeNodes = "login1 login2 login3", "c1 c2 c3 c4"

// AsCanary runs a script as the test account.
func (l *Lab) AsCanary(script string) string {
	l.T.Helper()
	return l.On("login1", "cd /home/canary; HOME=/home/canary setpriv --reuid canary --regid canary --clear-groups bash -ec "+process.Quote(script))
}

func (l *Lab) Signal(hosts, service, signal string) {
	l.T.Helper()
	l.On(hosts, fmt.Sprintf("kill -%s $(cat /run/%s.pid)", signal, service))
}

func (l *Lab) StopService(hosts, service string) {
	l.T.Helper()
	l.On(hosts, fmt.Sprintf("pid=$(cat /run/%s.pid); kill $pid; timeout 60 tail --pid=$pid -s .05 -f /dev/null", service))
}

func (l *Lab) StartService(hosts, service string) {
	l.T.Helper()
	l.On(hosts, "lab _start "+service)
}

// RestartSSHD restarts the hosts' sshd with these settings over the lab's own.
func (l *Lab) RestartSSHD(hosts, settings string) {
	l.T.Helper()
	l.On(hosts, "echo "+process.Quote(settings)+" >/etc/ssh/lab.d/test.conf")
	l.StopService(hosts, "sshd")
	l.StartService(hosts, "sshd")
}

func (l *Lab) CountInSSHLog(pattern string) int {
	l.T.Helper()
	return strings.Count(l.On(LoginNodes, "cat /var/log/sshd.log"), pattern)
}

// DropPackets makes a host ignore the packets that an nftables rule matches.
func (l *Lab) DropPackets(host, match string) {
	l.T.Helper()
	l.FilterPackets(host, match+" drop")
}

func (l *Lab) FilterPackets(host, rule string) {
	l.T.Helper()
	l.On(host, "nft add table inet test; nft add chain inet test in '{ type filter hook input priority 0; }'; nft add rule inet test in "+rule)
}

// WrapCommand puts a script in front of a command on the account's PATH.
func (l *Lab) WrapCommand(command, script string) {
	l.T.Helper()
	l.AsCanary(fmt.Sprintf(`mkdir -p bin; echo 'PATH=$HOME/bin:$PATH' >.bashrc; echo %s >bin/%s; chmod +x bin/%[2]s`, process.Quote("#!/bin/bash\n"+script), command))
}

func (l *Lab) Get(daemon *Process, route string) string {
	l.T.Helper()
	return l.On("outside", "curl -sf http://"+daemon.Address()+route)
}
