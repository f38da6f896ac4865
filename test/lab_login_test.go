package test

import (
	"strings"
	"testing"

	"hpcanary/results"
)

const quickLogin = "login: {kind: ssh, timeout: 6s}"

// expectOnlySecond requires a finding on login2, a pass beside it, and a check that warns.
func expectOnlySecond(report probeOutput, want string, words ...string) results.Result {
	report.t.Helper()
	second := report.expect("login "+login2, want, words...)
	report.expect("login "+login1, "pass")
	report.expect("login "+login3, "pass")
	report.expect("login", "warn", login2)
	return second
}

func TestLabL1SshdDown(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin, "strict: {kind: ssh, quorum: all}", "batch: {kind: job, needs: [login]}", "behind: {kind: job, needs: [strict]}")
	l.stopService("login2", "sshd")
	fault := l.cause("L1")
	fault.gave(expectOnlySecond(l.probe("login"), "fail refused connect"))
	report := l.probe()
	report.expect("strict", "fail refused")
	report.expect("batch", "pass")
	report.expect("behind", "unknown blocked", "strict")
}

func TestLabL2NodeCutOff(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin)
	l.drop("login2", "tcp dport 22")
	fault := l.cause("L2")
	fault.gave(expectOnlySecond(l.probe(), "fail timeout connect"))
}

func TestLabL3SshdSaysNothing(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin)
	l.signal("login2", "sshd", "STOP")
	fault := l.cause("L3")
	fault.gave(expectOnlySecond(l.probe(), "fail timeout handshake"))
}

func TestLabL4HostKeyChanged(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin)
	const fingerprint = "ssh-keygen -lf /etc/ssh/lab_host_ed25519 | cut -d' ' -f2"
	const countLogins = "grep -c 'Accepted publickey' /var/log/sshd.log || true"
	old := l.on("login2", fingerprint)
	known := l.on("outside", "cat conf/known_hosts")
	before := l.on("login2", countLogins)
	l.on("login2", "rm /etc/ssh/lab_host_ed25519; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/lab_host_ed25519")
	l.sshd("login2", "")
	changed := l.on("login2", fingerprint)
	fault := l.cause("L4")
	fault.gave(expectOnlySecond(l.probe(), "fail hostkey handshake", old, changed))
	expectOnlySecond(l.probe("--retry-login"), "fail hostkey handshake", old, changed)
	if accepted := l.on("login2", countLogins); accepted != before {
		t.Errorf("the logins to login2 went from %s to %s", before, accepted)
	}
	if l.on("outside", "cat conf/known_hosts") != known {
		t.Error("known_hosts was changed")
	}
}

func TestLabL5KeyRefusedThenBackOff(t *testing.T) {
	l := newLab(t)
	l.checks("login: {kind: ssh, every: 1s, timeout: 10s}", "home: {kind: storage, path: ~/, every: 1s, timeout: 10s}", "batch: {kind: job, every: 1s}")
	l.on(logins, "mv /etc/ssh/authorized_keys.canary /etc/ssh/away")
	fault := l.cause("L5")
	daemon := l.daemon()
	fault.gave(l.await("login", "fail auth auth"))
	history := l.awaitRounds("login", 6)
	daemon.stop("TERM")
	l.daemon()
	fault.as("nine rounds and a restart later").gave(l.awaitRounds("login", 3).expect("login", "fail auth"), "backing off")
	if refusals := l.countInSSHLog("Failed publickey"); refusals != 3 {
		t.Errorf("three checks and a restart made %d attempts on three nodes", refusals)
	}
	if recorded := history.of("login", login1); len(recorded) != 1 || recorded[0].ValidUntil.Sub(recorded[0].Start).Minutes() < 4 {
		t.Errorf("want one result that holds through the back-off, got %+v", recorded)
	}

	for range 4 { // a script in a loop gets one more try at each node, and no more
		l.probe("login").expect("login", "fail auth")
	}
	if refusals := l.countInSSHLog("Failed publickey"); refusals != 6 {
		t.Errorf("the ad-hoc runs brought the attempts to %d", refusals)
	}
	l.on(logins, "mv /etc/ssh/away /etc/ssh/authorized_keys.canary")
	l.probe("login", "--retry-login").expectAllPass()
	l.await("batch", "pass")
}

func TestLabL5OneNodeRefusesAndTheOthersGoOn(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+labLogin+", backoff: 4s}", "login: {kind: ssh, every: 1s, timeout: 10s}")
	l.on("login2", "mv /etc/ssh/authorized_keys.canary /etc/ssh/away")
	l.daemon()
	expectOnlySecond(l.awaitRounds("login", 3), "fail auth auth")
	l.on("login2", "mv /etc/ssh/away /etc/ssh/authorized_keys.canary")
	l.await("login", "pass")
}

func TestLabL6SecondFactor(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin)
	const secondFactor = "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive"
	l.sshd("login2", secondFactor)
	fault := l.cause("L6")
	fault.gave(expectOnlySecond(l.probe(), "unknown mfa auth", "keyboard-interactive"), "took the key")
	l.sshd("login1 login3", secondFactor)
	l.probe().expect("login", "unknown mfa")
}

func TestLabL7LoginsClosed(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin, "bare: {kind: ssh, proof: exit}")
	l.on("login2", `printf '\033[31mDown for maintenance\033[0m\nuntil 17:00\n' >/etc/nologin`)
	for _, settings := range []string{"UsePAM yes", "UsePAM no"} {
		l.sshd("login2", settings)
		fault := l.cause("L7").as(settings)
		fault.gave(expectOnlySecond(l.probe("login"), "fail nologin", `"Down for maintenance until 17:00"`), "Down for.*17:00")
		l.probe("bare").expect("bare "+login2, "fail nologin", "until 17:00")
	}
	l.on("login2", "rm /etc/nologin")
	l.probe().expectAllPass()
}

func TestLabL9OurKeyFileVanishes(t *testing.T) {
	l := newLab(t)
	l.checks("login: {kind: ssh, every: 1s, timeout: 20s}")
	daemon := l.daemon()
	l.await("login", "pass")
	fault := l.cause("L9")
	l.on("outside", "rm keys/id conf/known_hosts")
	daemon.signal("HUP")
	daemon.awaitLog("old config is still running")
	history := l.awaitRounds("login", 3)
	history.expectAllPass()
	fault.as("three rounds later").gave(history.expect("login", "pass"))
	if once := l.run("probe"); once.code != 3 || !strings.Contains(once.stderr, "clusters.lab.login.key: ") {
		t.Error(once)
	}
}

func TestLabFailedLookupFailsTheCheck(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+strings.Replace(labLogin, "login.lab", "gone.lab", 1)+"}, batch: slurm", quickLogin, "batch: {kind: job}")
	report := l.probe()
	report.expect("login", "fail resolve resolve", "gone.lab.test")
	report.expect("batch", "fail resolve")
}

func TestLabLogsInOverIPv4AndIPv6(t *testing.T) {
	l := newLab(t)
	l.cluster("login: {"+strings.Replace(labLogin, "login.lab.test", "DUAL.lab.test.", 1)+"}", quickLogin)
	report := l.probe()
	report.expect("login "+login1, "pass", "login1")
	report.expect("login fd77::12", "pass", "login2")
	l.on("outside", "ip addr del fd77::2/64 dev eth0")
	l.probe().expect("login fd77::12", "unknown prober")
}

func TestLabForcedCommandNeedsProofExit(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin, "bare: {kind: ssh, proof: exit}")
	l.sshd("login1", "ForceCommand true")
	l.sshd("login2", `ForceCommand echo "$SSH_ORIGINAL_COMMAND" | tr ';' '\n'`)
	l.sshd("login3", "ForceCommand echo go away; exit 7")
	report := l.probe()
	report.expect("login "+login1, "fail mismatch session", "proof: exit")
	report.expect("login "+login2, "fail mismatch session")
	if bare := report.expect("bare "+login1, "pass"); note(bare, "proof") != "exit" {
		t.Errorf("the result does not say what its proof was: %+v", bare)
	}
	report.expect("bare "+login3, "fail exit session", "status 7", "go away")
}

func TestLabEndlessOutputAndABackgroundChild(t *testing.T) {
	l := newLab(t)
	l.checks(quickLogin, "bare: {kind: ssh, proof: exit, timeout: 6s}")
	l.asCanary(`echo 'case $(uname -n) in login1) (sleep 600 &) ;; login2) while :; do seq 9999; sleep .01; done ;; esac' >.bashrc`)
	report := l.probe()
	expectOnlySecond(report, "fail timeout session")
	report.expect("bare "+login1, "pass")
}

func TestLabAnImpatientCheckHoldsNoOtherBack(t *testing.T) {
	l := newLab(t)
	l.asCanary("echo sleep 2 >.bashrc")
	l.checks("quick: {kind: ssh, every: 1s, timeout: 1500ms}", "login: {kind: ssh, every: 4s, timeout: 30s}")
	l.daemon()
	l.await("quick", "fail timeout")
	l.awaitRounds("login", 3).expectAllPass()
}
