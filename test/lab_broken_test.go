package test

import (
	"slices"
	"strings"
	"testing"
)

func TestLabJ5ControllerDead(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}", "nodes: {kind: nodes}", "controller: {kind: controller}", "login: {kind: ssh}")
	l.signal("ctl", "slurmctld", "KILL")
	fault := l.cause("J5").as("killed")
	report := l.probe()
	fault.gave(report.expect("batch", "fail controller submit"), "Unable to contact slurm controller")
	report.expect("nodes", "fail controller")
	report.expect("controller", "fail controller")
	report.expect("login", "pass")
	l.startService("ctl", "slurmctld")
	l.expectNothingLeft()
}

func TestLabJ5J6ASubmitToAFrozenControllerRunsOnce(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, every: 3s, timeout: 5s, max_wait: 4s}")
	l.probe().expectAllPass()
	l.fill()
	l.signal("ctl", "slurmctld", "STOP")
	frozen := l.cause("J5").as("frozen")
	lost := l.cause("J6")
	daemon := l.daemon()
	token := note(frozen.gave(l.await("batch", "fail controller")), "token")
	l.awaitRounds("batch", 1).expect("batch", "fail controller")
	l.signal("ctl", "slurmctld", "CONT")
	if found := lost.as("found again, once the controller answers").gave(l.await("batch", "warn busy")); note(found, "token") != token || note(found, "job") == "" || l.jobsEverSubmitted() != 2 {
		t.Fatalf("want the job with the token %s found again, alone; got %v among %v", token, found.Notes, l.canaries())
	}
	l.empty()
	lost.as("the same job, once there is room").gave(l.awaitPassOf("batch", token))
	daemon.stop("INT")
	l.expectNothingLeft()
}

func TestLabJ7MungeIsDownOnOneLoginNode(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}", "nodes: {kind: nodes}")
	l.stopService("login1", "munged")
	fault := l.cause("J7")
	report := l.probe()
	if result := fault.gave(report.expect("batch", "warn submit_host", "munged"), login1+" cannot submit"); !slices.Contains([]string{login2, login3}, note(result, "submit_host")) {
		t.Errorf("want the canary to go through another node, got %v", result.Notes)
	}
	report.expect("nodes", "pass")
	l.stopService("login2 login3", "munged")
	l.probe("batch").expect("batch", "fail submit_host", "munged")
}

func TestLabALoginNodeWhoseSubmitHangsIsNamed(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, timeout: 6s}")
	l.wrap("sbatch", `[ "$1" != --version ] && [ $(uname -n) = login1 ] && sleep 600; exec /usr/bin/sbatch "$@"`)
	l.probe().expect("batch", "warn submit_host", login1+" cannot submit")
	l.expectNothingLeft()
}

func TestLabALoginNodeWithoutTheWorkdirIsNamed(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+"}, batch: slurm, workdir: /mnt/scratch/canary/w", "batch: {kind: job, timeout: 2m}")
	l.on("login1", "umount /mnt/scratch")
	l.probe().expect("batch", "warn submit_host", login1, "/mnt/scratch, which holds the workdir, is not mounted")
}

func TestLabALoginNodeCutOffFromTheControllerIsNotADeadController(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}")
	l.filter("ctl", "ip saddr "+login1+" tcp dport 6817 reject with tcp reset")
	l.probe().expect("batch", "warn submit_host", login1)
	l.expectNothingLeft()
}

func TestLabAJobIsFollowedThroughAnotherLoginNode(t *testing.T) {
	l := newLab(t)
	l.eager("batch: {kind: job, max_wait: 4s}")
	l.fill()
	running := l.start("probe", "--format=json")
	l.awaitCanaries(1)
	l.stopService("login1", "sshd")
	l.try("login1", "pkill -KILL -u canary")
	l.empty()
	parse(t, running.wait()).expectAllPass()
	if jobs := l.jobsEverSubmitted(); jobs != 1 {
		t.Errorf("want one job, got %d", jobs)
	}
	l.expectNothingLeft()
}

func TestLabJ8NodeDiesUnderTheJob(t *testing.T) {
	l := newLab(t)
	l.slurmConf("SlurmdTimeout=10")
	l.eager("batch: {kind: command, from: compute, command: sleep 300, timeout: 5m, args: [-w, c2]}")
	running := l.start("probe", "--format=json")
	l.awaitSleepOn("c2")
	fault := l.cause("J8")
	l.on("c2", "pkill -KILL slurmd; pkill -KILL slurmstepd; pkill -KILL -u canary")
	fault.gave(parse(t, running.wait()).expect("batch", "fail node_fail run"), "c2")
	contains(t, l.run("cleanup", "--dry-run").stdout, "no jobs")
}

func TestLabJ14WorkdirMissingOnANode(t *testing.T) {
	l := newLab(t)
	l.eager("bare: {kind: job, max_wait: 4s, args: [-w, c2]}", "good: {kind: job, args: [-w, c1]}", "partly: {kind: job, nodes: 2, args: [-w, 'c1,c2']}")
	l.on("c2", "umount /home")
	fault := l.cause("J14")
	report := l.probe()
	fault.gave(report.expect("bare", "fail not_mounted run"), "c2")
	report.expect("partly", "fail", "c2")
	report.expect("good", "pass")
	l.expectNothingLeft()
}

// StrictModes has sshd look at the home folder while it checks the key, so a login hangs in a start-up slot.
func TestLabL8HomeHangs(t *testing.T) {
	l := newLab(t)
	l.checks("login: {kind: ssh, every: 1s, timeout: 5s}", "batch: {kind: job, every: 2s, timeout: 5s}")
	l.sshd("login3", "StrictModes no")
	l.probe().expectAllPass()
	l.signal("login2 login3", "home", "STOP")
	fault := l.cause("L8")
	l.daemon()
	fault.as("with StrictModes").gave(l.await("login "+login2, "fail timeout auth"))
	fault.as("without").gave(l.await("login "+login3, "fail timeout session"))
	l.await("batch", "pass")
	l.awaitRounds("login", 25).expect("login "+login1, "pass")
	// sshd begins to drop logins when ten slots are taken.
	fault.as("25 rounds later").printed("sshd's own count", l.on("login2", "ps -o args= $(cat /run/sshd.pid)"), `\b[1-6] of 10-100 startups`)
	if stuck := strings.Count(l.on("login3", "ps -eo args"), "sshd: canary [priv]"); stuck > 6 {
		t.Errorf("%d logins are stuck in sshd", stuck)
	}
	l.signal("login2 login3", "home", "CONT")
	l.await("login", "pass")
}
