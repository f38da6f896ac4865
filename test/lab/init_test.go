package lab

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
	"hpcanary/test/harness"
)

// newUser has a home of its own on the lab's host "outside", and works in it.
func newUser(l *harness.Lab) *harness.Prober {
	l.T.Helper()
	user := &harness.Prober{T: l.T, Dir: filepath.Join(l.Dir, "user")}
	user.Shell = func(script string) *exec.Cmd { return l.Shell("export HOME=$LAB/user; cd; " + script) }
	if err := os.MkdirAll(filepath.Join(user.Dir, ".ssh"), 0o700); err != nil {
		l.T.Fatal(err)
	}
	return user
}

func expectInitRefused(p *harness.Prober, script string, words ...string) {
	p.T.Helper()
	before, _ := filepath.Glob(filepath.Join(p.Dir, "*hpcanary*"))
	got := harness.Execute(p.T, p.Shell(script))
	if after, _ := filepath.Glob(filepath.Join(p.Dir, "*hpcanary*")); got.Code != 3 || !slices.Equal(before, after) {
		p.T.Fatalf("%s: want a refusal and the files %v, got %v and %s", script, before, after, got)
	}
	harness.Contains(p.T, got.Stdout+got.Stderr, words...)
}

func mustInit(p *harness.Prober, script string) (outcome initconfig.Outcome) {
	p.T.Helper()
	got := harness.Execute(p.T, p.Shell(script+" --format json"))
	if err := json.Unmarshal([]byte(got.Stdout), &outcome); err != nil || got.Code != 0 || outcome.Status != results.Pass {
		p.T.Fatalf("%s: %s", script, got)
	}
	return outcome
}

func TestLabInitDoctorAndProbeInARow(t *testing.T) {
	l := harness.NewLab(t)
	user := newUser(l)
	l.On("outside", "cd user/.ssh; ssh-keygen -q -t ed25519 -N '' -f other; cp $LAB/keys/id lab")
	user.Write(".ssh/config", "Host hawk\n  HostName login.lab.test\n  User canary\n  IdentityFile ~/.ssh/other\n  IdentityFile ~/.ssh/lab\n")
	fingerprint := strings.Fields(l.On("outside", "ssh-keygen -lf keys/host_ed25519.pub"))[1]

	before := l.CountInSSHLog("publickey for")
	expectInitRefused(user, "hpcanary init hawk", "not in known_hosts", "--host-key "+fingerprint)
	expectInitRefused(user, "hpcanary init hawk --host-key SHA256:"+strings.Repeat("A", 43), "--host-key "+fingerprint)
	expectInitRefused(user, "echo no | script -qec 'hpcanary init hawk' /dev/null", fingerprint, "was not confirmed")
	if offers := l.CountInSSHLog("publickey for") - before; offers != 0 {
		t.Fatalf("a key was offered %d times to a host that was not confirmed", offers)
	}

	// The default queue refuses this user, slurmdbd is a stand-in, and a mount has a name that is YAML.
	l.On("ctl", "scontrol update PartitionName=standard AllowGroups=root")
	l.WrapCommand("sacctmgr", "echo 'Welcome'; echo 'canary|ops|physics'; echo 'canary|ops|ops'")
	const odd = `/mnt/a", b: {c} #d`
	l.On(harness.LoginNodes, `mkdir '`+odd+`'; mount --bind /mnt/scratch/canary '`+odd+`'`)
	outcome := mustInit(user, "hpcanary init hawk --wait 3m --host-key "+fingerprint)
	facts := outcome.Facts
	if !slices.Equal(facts.Addresses, []string{harness.Login1, harness.Login2, harness.Login3}) || facts.Batch != "slurm" || facts.Queue != "debug" || facts.Account != "ops" || len(facts.Mounts) != 3 {
		t.Fatalf("it found %+v", facts)
	}
	written := user.Read("hpcanary.yaml")
	harness.Contains(t, written, "key: ~/.ssh/lab\n", "hpcanary.known_hosts]", "queue: debug, args: [--account=ops]", "Other accounts: physics", "\n  fabric: {", "\n  scratch-job: {")

	user.Doctor("--wait=3m").ExpectAllPass("name", "address", "key", "agent", "clock", "commands", "controller", "queue", "workdir")
	probed := user.Probe()
	for _, result := range probed.Results {
		if result.Status != results.Pass && !harness.Matches(result, "warn slow") { // the lab's file systems are slow when it is starved
			t.Errorf("%s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
	if mount := probed.ResultsOf("a-b-c-d", harness.Login1); len(mount) != 1 || harness.Note(mount[0], "mount") != odd {
		t.Errorf("the odd mount gave %+v", mount)
	}
	if len(probed.Checks) != len(outcome.Checks) {
		t.Errorf("init tried %+v, and probe ran %+v", outcome.Checks, probed.Checks)
	}
	expectInitRefused(user, "hpcanary init hawk", "overwrites nothing")
	if user.Read("hpcanary.yaml") != written {
		t.Error("the config has changed")
	}
	l.AwaitCanaries(0)
	harness.Contains(t, user.Run("cleanup", "--dry-run").Stdout, "no jobs")

	initBehindAJumpHost(l, user)
	initStopsAtOneRefusal(l, user)
}

// The key is only in an ssh-agent, and the host keys are confirmed on a terminal.
func initBehindAJumpHost(l *harness.Lab, user *harness.Prober) {
	l.On("login1", "sed -i 's/^restrict /restrict,port-forwarding /' /etc/ssh/authorized_keys.canary")
	user.Write(".ssh/config", "Host inner\n  HostName 10.77.0.12\n  ProxyJump gate\nHost gate\n  HostName login1.lab.test\nHost *\n  User canary\n")
	withAgent := func(script string) harness.Output {
		return harness.Execute(l.T, user.Shell(`ssh-agent sh -c "ssh-add -q .ssh/other .ssh/lab && `+script+`"`))
	}
	if got := withAgent("echo yes | script -qec 'hpcanary init inner --no-jobs -c jump.yaml' /dev/null"); got.Code != 0 || !strings.Contains(got.Stdout, "in your ssh-agent") {
		l.T.Fatal(got)
	}
	harness.Contains(l.T, user.Read("jump.yaml"), "host: 10.77.0.12", "jump: [{host: login1.lab.test, user: canary, key: jump.pub}]")
	harness.ParseProbe(l.T, withAgent("hpcanary probe login -c jump.yaml --format json")).ExpectAllPass()
}

func initStopsAtOneRefusal(l *harness.Lab, user *harness.Prober) {
	const line = "hpcanary init canary@login.lab.test --ssh-config $LAB/conf/ssh_config --key .ssh/other -c refused-hpcanary.yaml"
	before := l.CountInSSHLog("Failed publickey")
	expectInitRefused(user, line, "refused the key for canary", "ssh-copy-id")
	expectInitRefused(user, line, "refused the key for canary")
	expectInitRefused(user, line, "backing off", "--retry-login")
	if refusals := l.CountInSSHLog("Failed publickey") - before; refusals != 2 {
		l.T.Errorf("three runs were refused %d times", refusals)
	}
	l.On("login2 login3", ": >/etc/ssh/authorized_keys.canary")
	expectInitRefused(user, strings.Replace(line, ".ssh/other", ".ssh/lab", 1), "which another address took")
	if refusals := l.CountInSSHLog("Failed publickey") - before; refusals != 3 {
		l.T.Errorf("two nodes without the key brought the refusals to %d", refusals)
	}
}

func TestSlowLabInitOnGridEngineThroughAProxyCommand(t *testing.T) {
	l := harness.NewLabWith(t, "LAB_BATCH=gridengine")
	user := newUser(l)
	l.On("ctl", "qconf -ah login1")
	l.On("outside", `printf 'Host grid\n  HostName login1.lab.test\n  ProxyCommand bash -c "exec 3<>/dev/tcp/%%h/%%p; cat <&3 & cat >&3"\n' >>/etc/ssh/ssh_config`)
	if facts := mustInit(user, "hpcanary init grid --wait 3m").Facts; facts.Batch != "gridengine" || facts.Parallel != "mpi" {
		t.Fatalf("it found %+v", facts)
	}
	harness.Contains(t, user.Read("hpcanary.yaml"), "system_ssh: true", "\n  fabric: {")
	user.Doctor("--wait=3m").ExpectAllPass("key", "clock", "workdir")
	user.Probe().ExpectAllPass()
}

func TestSlowLabInitWhereNodesLackTheHomeAndSlurmIsOffThePath(t *testing.T) {
	l := harness.NewLab(t)
	user := newUser(l)
	l.On(harness.ComputeNodes, "umount /home")
	l.On(harness.LoginNodes, `mount -t tmpfs tmpfs /opt; mkdir -p /opt/slurm/bin /run/upper /run/work; cp /usr/bin/{sbatch,squeue,sinfo,scontrol,scancel} /opt/slurm/bin
		mount -t overlay overlay -o lowerdir=/usr/bin,upperdir=/run/upper,workdir=/run/work /usr/bin; rm /usr/bin/{sbatch,pbsnodes,qhost} -f
		mkdir /mnt/projects; mount --bind /mnt/scratch/canary /mnt/projects`)
	l.On(harness.ComputeNodes, "mkdir /mnt/projects")
	outcome := mustInit(user, "hpcanary init login.lab.test --wait 3m")
	if facts := outcome.Facts; facts.Workdir != "/mnt/scratch/canary/.hpcanary" || !strings.Contains(facts.Setup, "/opt/slurm/bin") {
		t.Fatalf("it found %+v", outcome)
	}
	user.Probe().ExpectAllPass()
}

func TestSlowLabInitKeepsACheckThatFindsOneSickNode(t *testing.T) {
	l := harness.NewLab(t)
	user := newUser(l)
	for _, mount := range []string{"/mnt/scratch", "/home"} {
		l.On("c1 c2 c3", "umount "+mount)
		got := harness.Execute(t, user.Shell("rm -f hpcanary.yaml; hpcanary init login.lab.test --wait 3m"))
		harness.Contains(t, harness.OneLine(got.Stdout), "passes on c4")
		if got.Code != 1 {
			t.Fatal(got)
		}
		harness.Contains(t, user.Read("hpcanary.yaml"), "\n  scratch-job: {")
		harness.Lacks(t, user.Read("hpcanary.yaml"), "workdir:")
	}
}

// initConfig is what init writes for a new user.
func initConfig(l *harness.Lab) string {
	l.T.Helper()
	user := newUser(l)
	mustInit(user, "hpcanary init canary@login.lab.test --wait 3m")
	return user.Read("hpcanary.yaml")
}
