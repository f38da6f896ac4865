package test

import (
	"path/filepath"
	"runtime"
	"testing"
)

// hideSlurm moves the clients off the default PATH, to where a module would find them.
func (l *lab) hideSlurm() {
	l.t.Helper()
	l.on(logins, `mkdir -p /mnt/slurm/{bin,upper,work}; cp /usr/bin/{sbatch,squeue,sinfo,scontrol,scancel,sdiag} /mnt/slurm/bin
		mount -t overlay overlay -o lowerdir=/usr/bin,upperdir=/mnt/slurm/upper,workdir=/mnt/slurm/work /usr/bin
		cd /usr/bin; rm sbatch squeue sinfo scontrol scancel sdiag`)
}

func TestLabSchedulerCommandsOffThePath(t *testing.T) {
	l := newLab(t)
	l.hideSlurm()
	checks := []string{"batch: {kind: job}", "nodes: {kind: nodes}"}
	l.checks(checks...)
	l.probe().expect("batch", "unknown agent", "sbatch is not on PATH", "setup")

	l.on(logins, `echo 'module() { [ "$2" = slurm ] && PATH=$PATH:/mnt/slurm/bin; }' >/etc/profile.d/modules.sh`)
	l.cluster("login: {"+labLogin+"}, batch: slurm, setup: module load slurm", checks...)
	l.probe().expectAllPass()
	l.cluster("login: {"+labLogin+"}, batch: slurm, setup: module load nothing", checks...)
	l.probe().expect("batch", "unknown agent", "setup line failed")

	l.on(logins, `echo 'PATH=$PATH:/mnt/slurm/bin' >/etc/profile.d/slurm.sh`)
	l.checks(checks...)
	l.probe().expectAllPass()
	l.expectNothingLeft()
}

func TestLabArgumentsPassThroughAndInheritedOnesDoNot(t *testing.T) {
	l := newLab(t)
	l.asCanary(`echo 'export SBATCH_ARRAY_INX=1-3 SBATCH_WAIT=1 SQUEUE_STATES=R SINFO_PARTITION=debug' >.bashrc`)
	l.checks(`batch: {kind: job, queue: debug, args: [--account=ops, --qos=normal, "--comment=it's $(date) | x"]}`, "nodes: {kind: nodes}")
	report := l.probe()
	report.expectAllPass()
	expectValues(t, report.expect("nodes all", "pass"), map[string]float64{"total": 4})
	if got := l.on("ctl", "squeue -h -t all -o '%P %a %k'"); got != "debug ops it's $(date) | x" {
		t.Errorf("the controller has %q", got)
	}
}

// Slurm's -M needs slurmdbd, so wrappers stand in for the routing and its headings.
func TestSlowLabTwoClustersAndMultiCluster(t *testing.T) {
	l := newLab(t)
	for command, heading := range map[string]string{"sbatch": "", "scancel": "", "scontrol": "", "squeue": "CLUSTER: alpha", "sinfo": "CLUSTER: alpha"} {
		l.wrap(command, `set -o pipefail; [[ "$*" = *"-M alpha"* ]] || exec /usr/bin/`+command+` "$@"
for word; do shift; [ "$word" = -M ] || [ "$word" = alpha ] || set -- "$@" "$word"; done
echo `+command+` >>~/routed; echo "`+heading+`"; /usr/bin/`+command+` "$@" | sed 's/^[0-9]*$/&;alpha/'`)
	}
	l.configure(`clusters:
  home: {login: {` + labLogin + `}, batch: slurm}
  alpha: {login: {` + labLogin + `}, batch: slurm, batch_cluster: alpha, workdir: /mnt/scratch/canary/.hpcanary}
checks:
  near: {kind: job, cluster: home}
  far: {kind: job, cluster: alpha, max_wait: 2s}
  by-argument: {kind: job, cluster: home, args: [-M, alpha], max_wait: 2s}`)
	l.probe().expectAllPass()
	l.fill()
	for _, check := range []string{"far", "by-argument"} {
		l.asCanary("rm routed")
		l.probeWhileWaiting(2, check).expect(check, "unknown busy")
		contains(t, l.asCanary("cat routed"), "sbatch", "squeue", "sinfo", "scancel")
	}
	l.expectNothingLeft()
}

func TestLabStagedAgents(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}")
	l.wrap("uname", `[ "$1" = -sm ] && echo Linux riscv64 || exec /usr/bin/uname "$@"`)
	l.probe().expect("batch", "unknown agent", "linux/riscv64", "GOARCH=riscv64", runtime.GOARCH)

	// The node only says that it is of another kind, so our own build serves as its agent.
	l.on("outside", "cp bin/hpcanary bin/hpcanary-linux-riscv64; echo other >>bin/hpcanary-linux-riscv64")
	l.asCanary(`mkdir -p .hpcanary; cd .hpcanary; touch hpcanary-agent-1111111111111111
		touch -d '3 days ago' hpcanary-agent-0000000000000000 notes`)
	l.probe().expectAllPass()
	if kept := l.asCanary("ls .hpcanary | grep -c -e 1111111111111111 -e notes; ls .hpcanary | wc -l; grep -l 'other$' .hpcanary/* | wc -l"); kept != "2\n3\n1" {
		t.Errorf("want the other build staged, the old copy gone and the rest kept; got %s", l.asCanary("ls -l .hpcanary"))
	}
}

func TestLabAnAgentOfAnotherProtocolIsNamed(t *testing.T) {
	l := newLab(t)
	l.wrap("future", `sed -u 's/"protocol":1/"protocol":99/;q' | `+filepath.Join(l.dir, "bin/hpcanary")+` agent | sed 's/"protocol":1/"protocol":99/'`)
	l.cluster("login: {"+labLogin+"}, batch: slurm, agent: ~/bin/future", "batch: {kind: job}")
	l.probe().expect("batch", "unknown agent", "protocol 99", "same version")
	l.cluster("login: {"+labLogin+"}, batch: slurm, agent: /opt/nothing", "batch: {kind: job}")
	l.probe().expect("batch", "unknown agent", "check the path")
}

func TestLabSystemSSH(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+", system_ssh: true, addresses: ["+login1+", "+login2+"]}, batch: slurm", "login: {kind: ssh}", "batch: {kind: job}")
	l.probe().expectAllPass()
	l.stopService("login2", "sshd")
	report := l.probe()
	report.expect("login "+login2, "fail refused")
	report.expect("batch", "pass")
	l.expectNothingLeft()
}

func TestLabControlSocket(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {host: login.lab.test, user: canary, control_socket: master}, batch: slurm", "batch: {kind: job}", "home: {kind: storage, path: /home/canary}")
	l.on("outside", "ssh -fNM -S $LAB/master login.lab.test >/dev/null 2>&1")
	l.sshd(logins, "AuthenticationMethods publickey,password\nPasswordAuthentication yes")
	l.probe().expectAllPass()

	l.on("outside", "ssh -S $LAB/master -O exit login.lab.test")
	before := l.countInSSHLog("Connection from")
	l.probe().expect("batch", "unknown prober", "control socket", "log in again")
	if tried := l.countInSSHLog("Connection from") - before; tried > 0 {
		t.Errorf("without its socket it tried %d logins", tried)
	}
	l.expectNothingLeft()
}
