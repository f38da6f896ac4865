package lab

import (
	"runtime"
	"testing"

	"hpcanary/test/harness"
)

// hideSlurm moves the clients off the default PATH, to where a module would find them.
func hideSlurm(l *harness.Lab) {
	l.T.Helper()
	l.On(harness.LoginNodes, `mkdir -p /mnt/slurm/{bin,upper,work}
		cp /usr/bin/{sbatch,squeue,sinfo,scontrol,scancel,sdiag} /mnt/slurm/bin
		mount -t overlay overlay -o lowerdir=/usr/bin,upperdir=/mnt/slurm/upper,workdir=/mnt/slurm/work /usr/bin
		cd /usr/bin
		rm sbatch squeue sinfo scontrol scancel sdiag`)
}

func TestLabSchedulerCommandsOffThePath(t *testing.T) {
	l := harness.NewLab(t)
	hideSlurm(l)
	checks := []string{"batch: {kind: job}", "nodes: {kind: nodes}"}
	l.ConfigureChecks(checks...)
	l.Probe().Expect("batch", "unknown agent", "sbatch is not on PATH", "setup")

	l.On(harness.LoginNodes, `echo 'module() { [ "$2" = slurm ] && PATH=$PATH:/mnt/slurm/bin; }' >/etc/profile.d/modules.sh`)
	l.ConfigureCluster(harness.SlurmCluster+", setup: module load slurm", checks...)
	l.Probe().ExpectAllPass()
	l.ConfigureCluster(harness.SlurmCluster+", setup: module load nothing", checks...)
	l.Probe().Expect("batch", "unknown agent", "setup line failed")

	l.On(harness.LoginNodes, `echo 'PATH=$PATH:/mnt/slurm/bin' >/etc/profile.d/slurm.sh`)
	l.ConfigureChecks(checks...)
	l.Probe().ExpectAllPass()
	l.ExpectNothingLeft()
}

func TestLabArgumentsPassThroughAndInheritedOnesDoNot(t *testing.T) {
	l := harness.NewLab(t)
	l.AsCanary(`echo 'export SBATCH_ARRAY_INX=1-3 SBATCH_WAIT=1 SQUEUE_STATES=R SINFO_PARTITION=debug' >.bashrc`)
	l.ConfigureChecks(
		`batch: {kind: job, queue: debug, args: [--account=ops, --qos=normal, "--comment=it's $(date) | x"]}`,
		"nodes: {kind: nodes}")
	report := l.Probe()
	report.ExpectAllPass()
	harness.ExpectValues(t, report.Expect("nodes all", "pass"), harness.Values{"total": 4})
	job := l.On("ctl", "squeue -h -t all -o '%P %a %k'")
	if job != "debug ops it's $(date) | x" {
		t.Errorf("the controller has %q", job)
	}
}

// routeToAlpha stands in for a command's -M alpha, which would need slurmdbd. It logs such a call, drops the option,
// and adds the heading and the suffix of a job's id that Slurm would.
func routeToAlpha(l *harness.Lab, command, heading string) {
	l.T.Helper()
	l.WrapCommand(command, `set -o pipefail
		[[ "$*" = *"-M alpha"* ]] || exec /usr/bin/`+command+` "$@"
		for word; do
			shift
			[ "$word" = -M ] || [ "$word" = alpha ] || set -- "$@" "$word"
		done
		echo `+command+` >>~/routed
		echo "`+heading+`"
		/usr/bin/`+command+` "$@" | sed 's/^[0-9]*$/&;alpha/'`)
}

func TestSlowLabTwoClustersAndMultiCluster(t *testing.T) {
	l := harness.NewLab(t)
	routeToAlpha(l, "sbatch", "")
	routeToAlpha(l, "scancel", "")
	routeToAlpha(l, "scontrol", "")
	routeToAlpha(l, "squeue", "CLUSTER: alpha")
	routeToAlpha(l, "sinfo", "CLUSTER: alpha")
	l.Configure(`clusters:
  home: {` + harness.SlurmCluster + `}
  alpha: {` + harness.SlurmCluster + `, batch_cluster: alpha, workdir: /mnt/scratch/canary/.hpcanary}
checks:
  near: {kind: job, cluster: home}
  far: {kind: job, cluster: alpha, max_wait: 2s}
  by-argument: {kind: job, cluster: home, args: [-M, alpha], max_wait: 2s}`)
	l.Probe().ExpectAllPass()

	l.FillCluster()
	for _, check := range []string{"far", "by-argument"} {
		l.AsCanary("rm routed")
		probeWhileWaiting(l, 2, check).Expect(check, "unknown busy")
		harness.Contains(t, l.AsCanary("cat routed"), "sbatch", "squeue", "sinfo", "scancel")
	}
	l.ExpectNothingLeft()
}

func TestLabStagedAgents(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("batch: {kind: job}")
	l.WrapCommand("uname", `[ "$1" = -sm ] && echo Linux riscv64 || exec /usr/bin/uname "$@"`)
	l.Probe().Expect("batch", "unknown agent", "linux/riscv64", "GOARCH=riscv64", runtime.GOARCH)

	// The node only says that it is of another kind, so our own build serves as its agent.
	l.On("outside", "cp bin/hpcanary bin/hpcanary-linux-riscv64; echo other >>bin/hpcanary-linux-riscv64")
	l.AsCanary(`mkdir -p .hpcanary
		cd .hpcanary
		touch hpcanary-agent-1111111111111111
		touch -d '3 days ago' hpcanary-agent-0000000000000000 notes`)
	l.Probe().ExpectAllPass()
	files := l.AsCanary("ls .hpcanary | wc -l")
	kept := l.AsCanary("ls .hpcanary | grep -c -e 1111111111111111 -e notes")
	staged := l.AsCanary("grep -l 'other$' .hpcanary/* | wc -l")
	if files != "3" || kept != "2" || staged != "1" {
		t.Errorf("want the other build staged, the old copy gone and the rest kept; got %s", l.AsCanary("ls -l .hpcanary"))
	}
}

func TestLabAnAgentOfAnotherProtocolIsNamed(t *testing.T) {
	l := harness.NewLab(t)
	// This agent gets the request as if it were of another protocol, and its reply is rewritten to say that it speaks that one.
	l.WrapCommand("future", `sed -u 's/"protocol":1/"protocol":99/;q' |
		`+l.Dir+`/bin/hpcanary agent |
		sed 's/"protocol":1/"protocol":99/'`)
	l.ConfigureCluster(harness.SlurmCluster+", agent: ~/bin/future", "batch: {kind: job}")
	l.Probe().Expect("batch", "unknown agent", "protocol 99", "same version")

	l.ConfigureCluster(harness.SlurmCluster+", agent: /opt/nothing", "batch: {kind: job}")
	l.Probe().Expect("batch", "unknown agent", "check the path")
}

func TestLabSystemSSH(t *testing.T) {
	l := harness.NewLab(t)
	login := harness.LabLogin + ", system_ssh: true, addresses: [" + harness.Login1 + ", " + harness.Login2 + "]"
	l.ConfigureCluster("login: {"+login+"}, batch: slurm", "login: {kind: ssh}", "batch: {kind: job}")
	l.Probe().ExpectAllPass()

	l.StopService("login2", "sshd")
	report := l.Probe()
	report.Expect("login "+harness.Login2, "fail refused")
	report.Expect("batch", "pass")
	l.ExpectNothingLeft()
}

func TestLabControlSocket(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {host: login.lab.test, user: canary, control_socket: master}, batch: slurm",
		"batch: {kind: job}",
		"home: {kind: storage, path: /home/canary}")
	// Once the socket is open, a new login needs a password too.
	l.On("outside", "ssh -fNM -S $LAB/master login.lab.test >/dev/null 2>&1")
	l.RestartSSHD(harness.LoginNodes, "AuthenticationMethods publickey,password\nPasswordAuthentication yes")
	l.Probe().ExpectAllPass()

	l.On("outside", "ssh -S $LAB/master -O exit login.lab.test")
	before := l.CountInSSHLog("Connection from")
	l.Probe().Expect("batch", "unknown prober", "control socket", "log in again")
	tried := l.CountInSSHLog("Connection from") - before
	if tried > 0 {
		t.Errorf("without its socket it tried %d logins", tried)
	}
	l.ExpectNothingLeft()
}
