package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hpcanary/internal/lib/process"
)

// The addresses of the lab's login nodes.
const (
	Login1 = "10.77.0.11"
	Login2 = "10.77.0.12"
	Login3 = "10.77.0.13"
)

// Lists of the lab's hosts, as On takes them. The others are outside, dns, ctl, and sw, which holds the network's bridges.
const (
	LoginNodes   = "login1 login2 login3"
	ComputeNodes = "c1 c2 c3 c4"
)

// Parts of a config for the lab.
const (
	// LabLogin has the keys of a login.
	LabLogin = "host: login.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts"
	// SlurmCluster has the keys of the usual cluster.
	SlurmCluster = "login: {" + LabLogin + "}, batch: slurm"
	// EagerSlurmCluster may call the controller often enough to look at a waiting job every two seconds.
	EagerSlurmCluster = SlurmCluster + ", calls_per_minute: 600"
)

// Lab is a cluster of a test's own, which testdata/lab/lab builds. Its Prober runs on the host "outside".
// Every host sees Dir, and scripts start there; they also have it as $LAB.
type Lab struct {
	*Prober
	// batchSystem is the lab script's LAB_BATCH.
	batchSystem string
}

// NewLab starts a lab, with Slurm and four compute nodes unless it is given settings of the lab script, such as
// LAB_BATCH=gridengine. It makes the test parallel, and takes the lab down when the test ends.
func NewLab(t testing.TB, settings ...string) *Lab {
	t.Helper()
	_, err := os.Stat("/usr/sbin/slurmctld")
	Needs(t, "root and the lab's packages", err == nil && os.Geteuid() == 0)
	batchSystem := batchSystemOf(settings)
	prefix := ownBuildOf(batchSystem)
	if batchSystem == "pbs" && prefix == "" {
		t.Skip("HPCANARY_PBS names no build of OpenPBS")
	}
	test, isTest := t.(*testing.T)
	if isTest {
		test.Parallel()
	}

	parent := makePublicFolder(t)
	l := &Lab{
		Prober:      &Prober{T: t, Dir: filepath.Join(parent, "lab")},
		batchSystem: batchSystem,
	}
	l.Shell = func(script string) *exec.Cmd { return l.command("exec", "outside", "sh", "-c", script) }
	t.Cleanup(func() {
		down := Execute(t, l.command("down"))
		if down.Code != 0 {
			t.Error(down)
		}
		_ = os.RemoveAll(parent)
	})

	up := l.command("up")
	up.Env = append(up.Env, "LAB_PREFIX="+prefix)
	up.Env = append(up.Env, settings...)
	ExpectExit(t, Execute(t, up), 0)
	return l
}

func makePublicFolder(t testing.TB) string {
	t.Helper()
	folder, err := os.MkdirTemp("/var/tmp", "hpcanary-test-") //nolint:usetesting // the lab's accounts must reach it
	if err == nil {
		err = os.Chmod(folder, 0o755)
	}
	if err != nil {
		t.Fatal("cannot make the lab's folder: ", err)
	}
	return folder
}

// command prepares a run of the lab script.
func (l *Lab) command(args ...string) *exec.Cmd {
	cmd := exec.Command(InCheckout("testdata/lab/lab"), args...)
	cmd.Env = append(os.Environ(), "LAB="+l.Dir, "HPCANARY="+Binary)
	return cmd
}

// SecondProber runs on the host outside2 of a lab with LAB_SECOND=1. It gets the first one's config, and links to its files.
func (l *Lab) SecondProber(linked ...string) *Prober {
	l.T.Helper()
	l.On("outside2", "mkdir second; cd second; ln -s ../{keys,conf,"+strings.Join(linked, ",")+"} .; cp ../hpcanary.yaml .")
	second := &Prober{T: l.T, Dir: filepath.Join(l.Dir, "second")}
	second.Shell = func(script string) *exec.Cmd { return l.command("exec", "outside2", "sh", "-c", "cd second; "+script) }
	return second
}

// ConfigureCluster writes a config with one cluster, named lab, that has these keys.
func (l *Lab) ConfigureCluster(keys string, checks ...string) {
	l.T.Helper()
	l.Configure("clusters:\n  lab: {" + keys + "}\nchecks:\n  " + strings.Join(checks, "\n  "))
}

// ConfigureChecks writes a config for SlurmCluster.
func (l *Lab) ConfigureChecks(checks ...string) {
	l.T.Helper()
	l.ConfigureCluster(SlurmCluster, checks...)
}

// ConfigureEagerChecks writes a config for EagerSlurmCluster.
func (l *Lab) ConfigureEagerChecks(checks ...string) {
	l.T.Helper()
	l.ConfigureCluster(EagerSlurmCluster, checks...)
}

// Sweep probes the suite s on every node.
func (l *Lab) Sweep(args ...string) ProbeOutput {
	l.T.Helper()
	args = append([]string{"--suite=s", "--nodes=all"}, args...)
	return l.Probe(args...)
}

// Get fetches a route from a daemon that runs in the lab.
func (l *Lab) Get(daemon *Process, route string) string {
	l.T.Helper()
	return l.On("outside", "curl -sf http://"+daemon.Address()+route)
}

// Try runs a script with bash -e as root on a host, whatever its exit code.
func (l *Lab) Try(host, script string) Output {
	l.T.Helper()
	return Execute(l.T, l.command("exec", host, "bash", "-ec", script))
}

// On runs a script that must succeed, as root, on each of the hosts. It returns what they printed, trimmed.
// The hosts have spaces between them, here and in the other methods.
func (l *Lab) On(hosts, script string) string {
	l.T.Helper()
	var printed string
	for host := range strings.FieldsSeq(hosts) {
		done := l.Try(host, script)
		if done.Code != 0 {
			l.T.Fatalf("on %s, %s: %s", host, script, done)
		}
		printed += done.Stdout
	}
	return strings.TrimSpace(printed)
}

// AsCanary runs a script as the account that hpcanary logs in to, in its home on login1.
func (l *Lab) AsCanary(script string) string {
	l.T.Helper()
	const asCanary = "cd /home/canary; HOME=/home/canary setpriv --reuid canary --regid canary --clear-groups "
	return l.On("login1", asCanary+"bash -ec "+process.Quote(script))
}

// WrapCommand puts a bash script on the account's PATH under a command's name, in front of the real command.
func (l *Lab) WrapCommand(command, script string) {
	l.T.Helper()
	path := "bin/" + command
	l.AsCanary(`mkdir -p bin
		echo 'PATH=$HOME/bin:$PATH' >.bashrc
		echo ` + process.Quote("#!/bin/bash\n"+script) + ` >` + path + `
		chmod +x ` + path)
}

// Signal sends a signal, such as STOP, to a service. The lab script lists the services.
func (l *Lab) Signal(hosts, service, signal string) {
	l.T.Helper()
	l.On(hosts, fmt.Sprintf("kill -%s $(cat /run/%s.pid)", signal, service))
}

// StopService ends a service, and waits until it has gone.
func (l *Lab) StopService(hosts, service string) {
	l.T.Helper()
	l.On(hosts, `pid=$(cat /run/`+service+`.pid)
		kill $pid
		timeout 60 tail --pid=$pid -s .05 -f /dev/null`)
}

// StartService starts a service. The mounts scratch and home are services too.
func (l *Lab) StartService(hosts, service string) {
	l.T.Helper()
	l.On(hosts, "lab _start "+service)
}

// RestartService stops a service on all of the hosts, and then starts it on them.
func (l *Lab) RestartService(hosts, service string) {
	l.T.Helper()
	l.StopService(hosts, service)
	l.StartService(hosts, service)
}

// RestartSSHD restarts sshd with these settings, which override the lab's own.
func (l *Lab) RestartSSHD(hosts, settings string) {
	l.T.Helper()
	l.On(hosts, "echo "+process.Quote(settings)+" >/etc/ssh/lab.d/test.conf")
	l.RestartService(hosts, "sshd")
}

// CountInSSHLog counts a text in the sshd logs of all login nodes.
func (l *Lab) CountInSSHLog(text string) int {
	l.T.Helper()
	logs := l.On(LoginNodes, "cat /var/log/sshd.log")
	return strings.Count(logs, text)
}

// FilterPackets adds an nftables rule for a host's incoming packets, in the table "inet test".
func (l *Lab) FilterPackets(host, rule string) {
	l.T.Helper()
	l.On(host, `nft add table inet test
		nft add chain inet test in '{ type filter hook input priority 0; }'
		nft add rule inet test in `+rule)
}

// DropPackets makes a host ignore the incoming packets that an nftables expression matches.
func (l *Lab) DropPackets(host, match string) {
	l.T.Helper()
	l.FilterPackets(host, match+" drop")
}

// Throttle slows devices of the switch to 10 Mbit/s. A node's is port-NODE, and the rooms are joined by trunkA and trunkB.
func (l *Lab) Throttle(devices string) {
	l.T.Helper()
	l.On("sw", `for device in `+devices+`; do
		tc qdisc add dev $device root tbf rate 10mbit burst 32k latency 100ms
	done`)
}
