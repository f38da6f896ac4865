package lab

import (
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

// newUser is a prober with no config yet, in a home of its own on the lab's host "outside".
func newUser(l *harness.Lab) *harness.Prober {
	l.T.Helper()
	user := &harness.Prober{T: l.T, Dir: filepath.Join(l.Dir, "user")}
	user.Shell = func(script string) *exec.Cmd { return l.Shell("export HOME=$LAB/user; cd; " + script) }
	err := os.MkdirAll(filepath.Join(user.Dir, ".ssh"), 0o700)
	if err != nil {
		l.T.Fatal(err)
	}
	return user
}

// initConfig returns the config that init writes for a new user.
func initConfig(l *harness.Lab) string {
	l.T.Helper()
	user := newUser(l)
	mustInit(user, "hpcanary init canary@login.lab.test --wait 3m")
	return user.Read("hpcanary.yaml")
}

// expectInitRefused requires that a run of init ends with these words, and writes no file.
func expectInitRefused(user *harness.Prober, script string, words ...string) {
	user.T.Helper()
	files := filepath.Join(user.Dir, "*hpcanary*")
	before, _ := filepath.Glob(files)
	got := user.Script(script)
	after, _ := filepath.Glob(files)
	if got.Code != 3 || !slices.Equal(before, after) {
		user.T.Fatalf("%s: want a refusal and the files %v, got %v and %s", script, before, after, got)
	}
	harness.Contains(user.T, got.Stdout+got.Stderr, words...)
}

// mustInit requires that a run of init passes.
func mustInit(user *harness.Prober, script string) initconfig.Outcome {
	user.T.Helper()
	got := user.Script(script + " --format json")
	harness.ExpectExit(user.T, got, 0)
	outcome := harness.Decode[initconfig.Outcome](user.T, got.Stdout)
	if outcome.Status != results.Pass {
		user.T.Fatalf("%s: %s", script, got)
	}
	return outcome
}

func TestLabInitDoctorAndProbeInARow(t *testing.T) {
	l := harness.NewLab(t)
	user := newUser(l)
	l.On("outside", `cd user/.ssh
		ssh-keygen -q -t ed25519 -N '' -f other
		cp $LAB/keys/id lab`)
	user.Write(".ssh/config", `Host hawk
  HostName login.lab.test
  User canary
  IdentityFile ~/.ssh/other
  IdentityFile ~/.ssh/lab
`)
	fingerprint := l.On("outside", "ssh-keygen -lf keys/host_ed25519.pub | cut -d' ' -f2")
	initWantsTheHostKeyConfirmed(l, user, fingerprint)
	initWritesAConfigThatWorks(l, user, fingerprint)
	initBehindAJumpHost(l, user)
	initStopsAtOneRefusal(l, user)
}

func initWantsTheHostKeyConfirmed(l *harness.Lab, user *harness.Prober, fingerprint string) {
	wrongFingerprint := "SHA256:" + strings.Repeat("A", 43)
	before := l.CountInSSHLog("publickey for")
	expectInitRefused(user, "hpcanary init hawk", "not in known_hosts", "--host-key "+fingerprint)
	expectInitRefused(user, "hpcanary init hawk --host-key "+wrongFingerprint, "--host-key "+fingerprint)
	expectInitRefused(user, "echo no | script -qec 'hpcanary init hawk' /dev/null", fingerprint, "was not confirmed")
	offers := l.CountInSSHLog("publickey for") - before
	if offers != 0 {
		l.T.Fatalf("a key was offered %d times to a host that was not confirmed", offers)
	}
}

func initWritesAConfigThatWorks(l *harness.Lab, user *harness.Prober, fingerprint string) {
	t := l.T
	// The default queue refuses this user, slurmdbd is a stand-in, and a mount has a name that is YAML.
	l.On("ctl", "scontrol update PartitionName=standard AllowGroups=root")
	l.WrapCommand("sacctmgr", "echo 'Welcome'; echo 'canary|ops|physics'; echo 'canary|ops|ops'")
	const odd = `/mnt/a", b: {c} #d`
	l.On(harness.LoginNodes, `mkdir '`+odd+`'; mount --bind /mnt/scratch/canary '`+odd+`'`)

	outcome := mustInit(user, "hpcanary init hawk --wait 3m --host-key "+fingerprint)
	facts := outcome.Facts
	foundEveryLogin := slices.Equal(facts.Addresses, []string{harness.Login1, harness.Login2, harness.Login3})
	foundAWayToSubmit := facts.Batch == "slurm" && facts.Queue == "debug" && facts.Account == "ops"
	if !foundEveryLogin || !foundAWayToSubmit || len(facts.Mounts) != 3 {
		t.Fatalf("it found %+v", facts)
	}
	written := user.Read("hpcanary.yaml")
	harness.Contains(t, written,
		"key: ~/.ssh/lab\n",
		"hpcanary.known_hosts]",
		"queue: debug, args: [--account=ops]",
		"Other accounts: physics",
		"\n  fabric: {",
		"\n  scratch-job: {")

	diagnosis := user.Doctor("--wait=3m")
	diagnosis.ExpectAllPass("name", "address", "key", "agent", "clock", "commands", "controller", "queue", "workdir")
	probed := user.Probe()
	for _, result := range probed.Results {
		isOnlySlow := harness.Matches(result, "warn slow") // the lab's file systems are slow when it is starved
		if result.Status != results.Pass && !isOnlySlow {
			t.Errorf("%s %s: %+v", result.Check, result.Target, result.Finding)
		}
	}
	ofOddMount := probed.ResultsOf("a-b-c-d", harness.Login1)
	if len(ofOddMount) != 1 || harness.Note(ofOddMount[0], "mount") != odd {
		t.Errorf("the odd mount gave %+v", ofOddMount)
	}
	if len(probed.Checks) != len(outcome.Checks)-strings.Count(written, "# Left out: ") {
		t.Errorf("init tried %+v, and probe ran %+v", outcome.Checks, probed.Checks)
	}

	expectInitRefused(user, "hpcanary init hawk", "overwrites nothing")
	if user.Read("hpcanary.yaml") != written {
		t.Error("the config has changed")
	}
	l.AwaitCanaries(0)
	user.ExpectEmptyJournal()
}

// The key is only in an ssh-agent, and the host keys are confirmed on a terminal.
func initBehindAJumpHost(l *harness.Lab, user *harness.Prober) {
	l.On("login1", "sed -i 's/^restrict /restrict,port-forwarding /' /etc/ssh/authorized_keys.canary")
	user.Write(".ssh/config", `Host inner
  HostName 10.77.0.12
  ProxyJump gate
Host gate
  HostName login1.lab.test
Host *
  User canary
`)
	withAgent := func(script string) harness.Output {
		return user.Script(`ssh-agent sh -c "ssh-add -q .ssh/other .ssh/lab && ` + script + `"`)
	}
	got := withAgent("echo yes | script -qec 'hpcanary init inner --no-jobs -c jump.yaml' /dev/null")
	harness.ExpectExit(l.T, got, 0)
	harness.Contains(l.T, got.Stdout, "in your ssh-agent")
	harness.Contains(l.T, user.Read("jump.yaml"), "host: 10.77.0.12", "jump: [{host: login1.lab.test, user: canary, key: jump.pub}]")
	probed := withAgent("hpcanary probe login -c jump.yaml --format json")
	harness.ParseProbe(l.T, probed).ExpectAllPass()
}

func initStopsAtOneRefusal(l *harness.Lab, user *harness.Prober) {
	const initWithKey = "hpcanary init canary@login.lab.test --ssh-config $LAB/conf/ssh_config -c refused-hpcanary.yaml --key "
	before := l.CountInSSHLog("Failed publickey")
	expectInitRefused(user, initWithKey+".ssh/other", "refused the key for canary", "ssh-copy-id")
	expectInitRefused(user, initWithKey+".ssh/other", "refused the key for canary")
	expectInitRefused(user, initWithKey+".ssh/other", "backing off", "--retry-login")
	refusals := l.CountInSSHLog("Failed publickey") - before
	if refusals != 2 {
		l.T.Errorf("three runs were refused %d times", refusals)
	}

	l.On("login2 login3", ": >/etc/ssh/authorized_keys.canary")
	expectInitRefused(user, initWithKey+".ssh/lab", "which another address took")
	refusals = l.CountInSSHLog("Failed publickey") - before
	if refusals != 3 {
		l.T.Errorf("two nodes without the key brought the refusals to %d", refusals)
	}
}

func TestSlowLabInitOnGridEngineThroughAProxyCommand(t *testing.T) {
	l := newGridEngineLab(t)
	user := newUser(l)
	l.On("ctl", "qconf -ah login1")
	l.On("outside", `cat >>/etc/ssh/ssh_config <<'END'
Host grid
  HostName login1.lab.test
  ProxyCommand bash -c "exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3"
END`)
	facts := mustInit(user, "hpcanary init grid --wait 3m").Facts
	if facts.Batch != "gridengine" || facts.Parallel != "mpi" {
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
	l.On(harness.LoginNodes, `mount -t tmpfs tmpfs /opt
		mkdir -p /opt/slurm/bin /run/upper /run/work
		cp /usr/bin/{sbatch,squeue,sinfo,scontrol,scancel} /opt/slurm/bin
		mount -t overlay overlay -o lowerdir=/usr/bin,upperdir=/run/upper,workdir=/run/work /usr/bin
		rm /usr/bin/{sbatch,pbsnodes,qhost} -f
		mkdir /mnt/projects
		mount --bind /mnt/scratch/canary /mnt/projects`)
	l.On(harness.ComputeNodes, "mkdir /mnt/projects")

	outcome := mustInit(user, "hpcanary init login.lab.test --wait 3m")
	facts := outcome.Facts
	if facts.Workdir != "/mnt/scratch/canary/.hpcanary" || !strings.Contains(facts.Setup, "/opt/slurm/bin") {
		t.Fatalf("it found %+v", outcome)
	}
	user.Probe().ExpectAllPass()
}

func TestSlowLabInitKeepsACheckThatFindsOneSickNode(t *testing.T) {
	l := harness.NewLab(t)
	user := newUser(l)
	for _, mount := range []string{"/mnt/scratch", "/home"} {
		l.On("c1 c2 c3", "umount "+mount)
		got := user.Script("rm -f hpcanary.yaml; hpcanary init login.lab.test --wait 3m")
		harness.Contains(t, harness.OneLine(got.Stdout), "passes on c4")
		harness.ExpectExit(t, got, 1)
		harness.Contains(t, user.Read("hpcanary.yaml"), "\n  scratch-job: {")
		harness.Lacks(t, user.Read("hpcanary.yaml"), "workdir:")
	}
}
