package test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/setup/initconfig"
	"hpcanary/results"
)

// newUser has a home of its own on the lab's host "outside", and works in it.
func (l *lab) newUser() *prober {
	l.t.Helper()
	user := &prober{t: l.t, dir: filepath.Join(l.dir, "user")}
	user.shell = func(script string) *exec.Cmd { return l.shell("export HOME=$LAB/user; cd; " + script) }
	if err := os.MkdirAll(filepath.Join(user.dir, ".ssh"), 0o700); err != nil {
		l.t.Fatal(err)
	}
	return user
}

func (p *prober) initFails(script string, words ...string) {
	p.t.Helper()
	before, _ := filepath.Glob(filepath.Join(p.dir, "*hpcanary*"))
	got := execute(p.t, p.shell(script))
	if after, _ := filepath.Glob(filepath.Join(p.dir, "*hpcanary*")); got.code != 3 || !slices.Equal(before, after) {
		p.t.Fatalf("%s: want a refusal and the files %v, got %v and %s", script, before, after, got)
	}
	contains(p.t, got.stdout+got.stderr, words...)
}

func (p *prober) inits(script string) (outcome initconfig.Outcome) {
	p.t.Helper()
	got := execute(p.t, p.shell(script+" --format json"))
	if err := json.Unmarshal([]byte(got.stdout), &outcome); err != nil || got.code != 0 || outcome.Status != results.Pass {
		p.t.Fatalf("%s: %s", script, got)
	}
	return outcome
}

func TestLabInitDoctorAndProbeInARow(t *testing.T) {
	l := newLab(t)
	user := l.newUser()
	l.on("outside", "cd user/.ssh; ssh-keygen -q -t ed25519 -N '' -f other; cp $LAB/keys/id lab")
	user.write(".ssh/config", "Host hawk\n  HostName login.lab.test\n  User canary\n  IdentityFile ~/.ssh/other\n  IdentityFile ~/.ssh/lab\n")
	fingerprint := strings.Fields(l.on("outside", "ssh-keygen -lf keys/host_ed25519.pub"))[1]

	before := l.countInSSHLog("publickey for")
	user.initFails("hpcanary init hawk", "not in known_hosts", "--host-key "+fingerprint)
	user.initFails("hpcanary init hawk --host-key SHA256:"+strings.Repeat("A", 43), "--host-key "+fingerprint)
	user.initFails("echo no | script -qec 'hpcanary init hawk' /dev/null", fingerprint, "was not confirmed")
	if offers := l.countInSSHLog("publickey for") - before; offers != 0 {
		t.Fatalf("a key was offered %d times to a host that was not confirmed", offers)
	}

	// The default queue refuses this user, slurmdbd is a stand-in, and a mount has a name that is YAML.
	l.on("ctl", "scontrol update PartitionName=standard AllowGroups=root")
	l.wrap("sacctmgr", "echo 'Welcome'; echo 'canary|ops|physics'; echo 'canary|ops|ops'")
	const odd = `/mnt/a", b: {c} #d`
	l.on(logins, `mkdir '`+odd+`'; mount --bind /mnt/scratch/canary '`+odd+`'`)
	outcome := user.inits("hpcanary init hawk --wait 3m --host-key " + fingerprint)
	facts := outcome.Facts
	if !slices.Equal(facts.Addresses, []string{login1, login2, login3}) || facts.Batch != "slurm" || facts.Queue != "debug" || facts.Account != "ops" || len(facts.Mounts) != 3 {
		t.Fatalf("it found %+v", facts)
	}
	written := user.read("hpcanary.yaml")
	contains(t, written, "key: ~/.ssh/lab\n", "hpcanary.known_hosts]", "queue: debug, args: [--account=ops]", "Other accounts: physics", "\n  fabric: {", "\n  scratch-job: {")

	user.doctor("--wait=3m").expectAllPass("name", "address", "key", "agent", "clock", "commands", "controller", "queue", "workdir")
	probed := user.probe()
	for _, result := range probed.Results {
		if result.Status != results.Pass && !matches(result, "warn slow") { // the lab's file systems are slow when it is starved
			t.Errorf("%s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
	if mount := probed.of("a-b-c-d", login1); len(mount) != 1 || note(mount[0], "mount") != odd {
		t.Errorf("the odd mount gave %+v", mount)
	}
	if len(probed.Checks) != len(outcome.Checks) {
		t.Errorf("init tried %+v, and probe ran %+v", outcome.Checks, probed.Checks)
	}
	user.initFails("hpcanary init hawk", "overwrites nothing")
	if user.read("hpcanary.yaml") != written {
		t.Error("the config has changed")
	}
	l.awaitCanaries(0)
	contains(t, user.run("cleanup", "--dry-run").stdout, "no jobs")

	initBehindAJumpHost(l, user)
	initStopsAtOneRefusal(l, user)
}

// The key is only in an ssh-agent, and the host keys are confirmed on a terminal.
func initBehindAJumpHost(l *lab, user *prober) {
	l.on("login1", "sed -i 's/^restrict /restrict,port-forwarding /' /etc/ssh/authorized_keys.canary")
	user.write(".ssh/config", "Host inner\n  HostName 10.77.0.12\n  ProxyJump gate\nHost gate\n  HostName login1.lab.test\nHost *\n  User canary\n")
	withAgent := func(script string) ran {
		return execute(l.t, user.shell(`ssh-agent sh -c "ssh-add -q .ssh/other .ssh/lab && `+script+`"`))
	}
	if got := withAgent("echo yes | script -qec 'hpcanary init inner --no-jobs -c jump.yaml' /dev/null"); got.code != 0 || !strings.Contains(got.stdout, "in your ssh-agent") {
		l.t.Fatal(got)
	}
	contains(l.t, user.read("jump.yaml"), "host: 10.77.0.12", "jump: [{host: login1.lab.test, user: canary, key: jump.pub}]")
	parse(l.t, withAgent("hpcanary probe login -c jump.yaml --format json")).expectAllPass()
}

func initStopsAtOneRefusal(l *lab, user *prober) {
	const line = "hpcanary init canary@login.lab.test --ssh-config $LAB/conf/ssh_config --key .ssh/other -c refused-hpcanary.yaml"
	before := l.countInSSHLog("Failed publickey")
	user.initFails(line, "refused the key for canary", "ssh-copy-id")
	user.initFails(line, "refused the key for canary")
	user.initFails(line, "backing off", "--retry-login")
	if refusals := l.countInSSHLog("Failed publickey") - before; refusals != 2 {
		l.t.Errorf("three runs were refused %d times", refusals)
	}
	l.on("login2 login3", ": >/etc/ssh/authorized_keys.canary")
	user.initFails(strings.Replace(line, ".ssh/other", ".ssh/lab", 1), "which another address took")
	if refusals := l.countInSSHLog("Failed publickey") - before; refusals != 3 {
		l.t.Errorf("two nodes without the key brought the refusals to %d", refusals)
	}
}

func TestSlowLabInitOnGridEngineThroughAProxyCommand(t *testing.T) {
	l := newLabWith(t, "LAB_BATCH=gridengine")
	user := l.newUser()
	l.on("ctl", "qconf -ah login1")
	l.on("outside", `printf 'Host grid\n  HostName login1.lab.test\n  ProxyCommand bash -c "exec 3<>/dev/tcp/%%h/%%p; cat <&3 & cat >&3"\n' >>/etc/ssh/ssh_config`)
	if facts := user.inits("hpcanary init grid --wait 3m").Facts; facts.Batch != "gridengine" || facts.Parallel != "mpi" {
		t.Fatalf("it found %+v", facts)
	}
	contains(t, user.read("hpcanary.yaml"), "system_ssh: true", "\n  fabric: {")
	user.doctor("--wait=3m").expectAllPass("key", "clock", "workdir")
	user.probe().expectAllPass()
}

func TestSlowLabInitWhereNodesLackTheHomeAndSlurmIsOffThePath(t *testing.T) {
	l := newLab(t)
	user := l.newUser()
	l.on(computeNodes, "umount /home")
	l.on(logins, `mount -t tmpfs tmpfs /opt; mkdir -p /opt/slurm/bin /run/upper /run/work; cp /usr/bin/{sbatch,squeue,sinfo,scontrol,scancel} /opt/slurm/bin
		mount -t overlay overlay -o lowerdir=/usr/bin,upperdir=/run/upper,workdir=/run/work /usr/bin; rm /usr/bin/{sbatch,pbsnodes,qhost} -f
		mkdir /mnt/projects; mount --bind /mnt/scratch/canary /mnt/projects`)
	l.on(computeNodes, "mkdir /mnt/projects")
	outcome := user.inits("hpcanary init login.lab.test --wait 3m")
	if facts := outcome.Facts; facts.Workdir != "/mnt/scratch/canary/.hpcanary" || !strings.Contains(facts.Setup, "/opt/slurm/bin") {
		t.Fatalf("it found %+v", outcome)
	}
	user.probe().expectAllPass()
}

func TestSlowLabInitKeepsACheckThatFindsOneSickNode(t *testing.T) {
	l := newLab(t)
	user := l.newUser()
	for _, mount := range []string{"/mnt/scratch", "/home"} {
		l.on("c1 c2 c3", "umount "+mount)
		got := execute(t, user.shell("rm -f hpcanary.yaml; hpcanary init login.lab.test --wait 3m"))
		contains(t, oneLine(got.stdout), "passes on c4")
		if got.code != 1 {
			t.Fatal(got)
		}
		contains(t, user.read("hpcanary.yaml"), "\n  scratch-job: {")
		lacks(t, user.read("hpcanary.yaml"), "workdir:")
	}
}
