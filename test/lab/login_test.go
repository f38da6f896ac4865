package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const quickLogin = "login: {kind: ssh, timeout: 6s}"

// expectOnlyLogin2 requires a finding on login2, passes on the other two, and a check that warns. It returns login2's result.
func expectOnlyLogin2(report harness.ProbeOutput, want string, words ...string) results.Result {
	report.T.Helper()
	result := report.Expect("login "+harness.Login2, want, words...)
	report.Expect("login "+harness.Login1, "pass")
	report.Expect("login "+harness.Login3, "pass")
	report.Expect("login", "warn", harness.Login2)
	return result
}

func TestLabL1SshdDown(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		quickLogin,
		"strict: {kind: ssh, quorum: all}",
		"batch: {kind: job, needs: [login]}",
		"behind: {kind: job, needs: [strict]}")
	l.StopService("login2", "sshd")
	fault := l.BeginFault("L1")
	fault.Record(expectOnlyLogin2(l.Probe("login"), "fail refused connect"))

	report := l.Probe()
	report.Expect("strict", "fail refused")
	report.Expect("batch", "pass")
	report.Expect("behind", "unknown blocked", "strict")
}

func TestLabL2NodeCutOff(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin)
	l.DropPackets("login2", "tcp dport 22")
	fault := l.BeginFault("L2")
	fault.Record(expectOnlyLogin2(l.Probe(), "fail timeout connect"))
}

func TestLabL3SshdSaysNothing(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin)
	l.Signal("login2", "sshd", "STOP")
	fault := l.BeginFault("L3")
	fault.Record(expectOnlyLogin2(l.Probe(), "fail timeout handshake"))
}

func TestLabL4HostKeyChanged(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin)
	const fingerprint = "ssh-keygen -lf /etc/ssh/lab_host_ed25519 | cut -d' ' -f2"
	const countLogins = "grep -c 'Accepted publickey' /var/log/sshd.log || true"
	old := l.On("login2", fingerprint)
	known := l.Read("conf/known_hosts")
	loginsBefore := l.On("login2", countLogins)

	l.On("login2", "rm /etc/ssh/lab_host_ed25519; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/lab_host_ed25519")
	l.RestartService("login2", "sshd")
	changed := l.On("login2", fingerprint)
	fault := l.BeginFault("L4")
	fault.Record(expectOnlyLogin2(l.Probe(), "fail hostkey handshake", old, changed))
	expectOnlyLogin2(l.Probe("--retry-login"), "fail hostkey handshake", old, changed)

	loginsAfter := l.On("login2", countLogins)
	if loginsAfter != loginsBefore {
		t.Errorf("the logins to login2 went from %s to %s", loginsBefore, loginsAfter)
	}
	if l.Read("conf/known_hosts") != known {
		t.Error("known_hosts was changed")
	}
}

func TestLabL5KeyRefusedThenBackOff(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"login: {kind: ssh, every: 1s, timeout: 10s}",
		"home: {kind: storage, path: ~/, every: 1s, timeout: 10s}",
		"batch: {kind: job, every: 1s}")
	l.On(harness.LoginNodes, "mv /etc/ssh/authorized_keys.canary /etc/ssh/away")
	fault := l.BeginFault("L5")
	daemon := l.StartDaemon()
	fault.Record(l.Await("login", "fail auth auth"))
	history := l.AwaitRounds("login", 6)

	daemon.Stop("TERM")
	l.StartDaemon()
	later := l.AwaitRounds("login", 3).Expect("login", "fail auth")
	fault.Case("nine rounds and a restart later").Record(later, "backing off")
	refusals := l.CountInSSHLog("Failed publickey")
	if refusals != 3 {
		t.Errorf("three checks and a restart made %d attempts on three nodes", refusals)
	}
	recorded := history.ResultsOf("login", harness.Login1)
	if len(recorded) != 1 || recorded[0].ValidUntil.Sub(recorded[0].Start) < 4*time.Minute {
		t.Errorf("want one result that holds through the back-off, got %+v", recorded)
	}

	for range 4 { // a script in a loop gets one more try at each node, and no more
		l.Probe("login").Expect("login", "fail auth")
	}
	refusals = l.CountInSSHLog("Failed publickey")
	if refusals != 6 {
		t.Errorf("the ad-hoc runs brought the attempts to %d", refusals)
	}

	l.On(harness.LoginNodes, "mv /etc/ssh/away /etc/ssh/authorized_keys.canary")
	l.Probe("login", "--retry-login").ExpectAllPass()
	l.Await("batch", "pass")
}

func TestLabL5OneNodeRefusesAndTheOthersGoOn(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+harness.LabLogin+", backoff: 4s}", "login: {kind: ssh, every: 1s, timeout: 10s}")
	l.On("login2", "mv /etc/ssh/authorized_keys.canary /etc/ssh/away")
	l.StartDaemon()
	expectOnlyLogin2(l.AwaitRounds("login", 3), "fail auth auth")
	l.On("login2", "mv /etc/ssh/away /etc/ssh/authorized_keys.canary")
	l.Await("login", "pass")
}

func TestLabL6SecondFactor(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin)
	const secondFactor = "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive"
	l.RestartSSHD("login2", secondFactor)
	fault := l.BeginFault("L6")
	asked := expectOnlyLogin2(l.Probe(), "unknown mfa auth", "keyboard-interactive")
	fault.Record(asked, "took the key")

	l.RestartSSHD("login1 login3", secondFactor)
	l.Probe().Expect("login", "unknown mfa")
}

func TestLabL7LoginsClosed(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin, "bare: {kind: ssh, proof: exit}")
	l.On("login2", `printf '\033[31mDown for maintenance\033[0m\nuntil 17:00\n' >/etc/nologin`)
	for _, settings := range []string{"UsePAM yes", "UsePAM no"} {
		l.RestartSSHD("login2", settings)
		fault := l.BeginFault("L7").Case(settings)
		closed := expectOnlyLogin2(l.Probe("login"), "fail nologin", `"Down for maintenance until 17:00"`)
		fault.Record(closed, "Down for.*17:00")
		l.Probe("bare").Expect("bare "+harness.Login2, "fail nologin", "until 17:00")
	}
	l.On("login2", "rm /etc/nologin")
	l.Probe().ExpectAllPass()
}

// StrictModes has sshd look at the home folder while it checks the key, so a login hangs in a start-up slot.
func TestLabL8HomeHangs(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("login: {kind: ssh, every: 1s, timeout: 5s}", "batch: {kind: job, every: 2s, timeout: 5s}")
	l.RestartSSHD("login3", "StrictModes no")
	l.Probe().ExpectAllPass()

	l.Signal("login2 login3", "home", "STOP")
	fault := l.BeginFault("L8")
	l.StartDaemon()
	fault.Case("with StrictModes").Record(l.Await("login "+harness.Login2, "fail timeout auth"))
	fault.Case("without").Record(l.Await("login "+harness.Login3, "fail timeout session"))
	l.Await("batch", "pass")

	// Our logins must not pile up: sshd begins to drop those of users when ten slots are taken.
	l.AwaitRounds("login", 25).Expect("login "+harness.Login1, "pass")
	sshdTitle := l.On("login2", "ps -o args= $(cat /run/sshd.pid)")
	fault.Case("25 rounds later").RecordOutput("sshd's own count", sshdTitle, `\b[1-6] of 10-100 startups`)
	stuck := strings.Count(l.On("login3", "ps -eo args"), "sshd: canary [priv]")
	if stuck > 6 {
		t.Errorf("%d logins are stuck in sshd", stuck)
	}

	l.Signal("login2 login3", "home", "CONT")
	l.Await("login", "pass")
}

func TestLabL9OurKeyFileVanishes(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("login: {kind: ssh, every: 1s, timeout: 20s}")
	daemon := l.StartDaemon()
	l.Await("login", "pass")
	fault := l.BeginFault("L9")
	l.On("outside", "rm keys/id conf/known_hosts")
	daemon.Signal("HUP")
	daemon.AwaitLog("old config is still running")
	history := l.AwaitRounds("login", 3)
	history.ExpectAllPass()
	fault.Case("three rounds later").Record(history.Expect("login", "pass"))
	harness.ExpectError(t, l.Run("probe"), "clusters.lab.login.key: ")
}

// The node's /proc/meminfo is replaced by copies of its own text, each with less memory.
func TestLabL11MemoryDrainsAway(t *testing.T) {
	l := harness.NewLab(t)
	const limits = "limits: {free_memory: {warn_below: 200MB}, clock_offset: {warn_above: 1m, warn_below: -1m}}"
	l.ConfigureChecks("login: {kind: ssh, vitals: true, " + limits + "}")
	l.On("login2", `touch /run/meminfo
		cat /proc/meminfo >/run/original
		mount --bind /run/meminfo /proc/meminfo`)
	leaveFree := func(kilobytes int) {
		l.On("login2", fmt.Sprintf("sed 's/^MemAvailable:.*/MemAvailable: %d kB/' /run/original >/run/meminfo", kilobytes))
	}
	leaveFree(4_000_000)
	l.Probe().ExpectAllPass()
	leaveFree(1_000_000)
	l.Probe().ExpectAllPass()
	leaveFree(100_000)
	fault := l.BeginFault("L11").WithStandIn("made-up data: /proc/meminfo")
	fault.Record(expectOnlyLogin2(l.Probe(), "warn limit"), "free_memory is 102MB")

	var trend []float64
	for _, result := range l.JSON("history", "login").ResultsOf("login", harness.Login2) {
		trend = append(trend, harness.Value(result, "free_memory"))
	}
	if !slices.Equal(trend, []float64{4096e6, 1024e6, 102.4e6}) {
		t.Errorf("the history holds %v", trend)
	}
	screen := l.Run("history", "login", "--target", harness.Login2).Stdout
	fault.Case("its trend").RecordOutput("history", screen, `free_memory [\w. ]+█ ?[▁-▃]+`)
}

func TestLabFailedLookupFailsTheCheck(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+loginAt("gone.lab.test")+"}, batch: slurm", quickLogin, "batch: {kind: job}")
	report := l.Probe()
	report.Expect("login", "fail resolve resolve", "gone.lab.test")
	report.Expect("batch", "fail resolve")
}

func TestLabLogsInOverIPv4AndIPv6(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster("login: {"+loginAt("DUAL.lab.test.")+"}", quickLogin)
	report := l.Probe()
	report.Expect("login "+harness.Login1, "pass", "login1")
	report.Expect("login fd77::12", "pass", "login2")
	l.On("outside", "ip addr del fd77::2/64 dev eth0")
	l.Probe().Expect("login fd77::12", "unknown prober")
}

func TestLabForcedCommandNeedsProofExit(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin, "bare: {kind: ssh, proof: exit}")
	l.RestartSSHD("login1", "ForceCommand true")
	l.RestartSSHD("login2", `ForceCommand echo "$SSH_ORIGINAL_COMMAND" | tr ';' '\n'`)
	l.RestartSSHD("login3", "ForceCommand echo go away; exit 7")
	report := l.Probe()
	report.Expect("login "+harness.Login1, "fail mismatch session", "proof: exit")
	report.Expect("login "+harness.Login2, "fail mismatch session")
	bare := report.Expect("bare "+harness.Login1, "pass")
	harness.ExpectNote(t, bare, "proof", "exit")
	report.Expect("bare "+harness.Login3, "fail exit session", "status 7", "go away")
}

func TestLabEndlessOutputAndABackgroundChild(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(quickLogin, "bare: {kind: ssh, proof: exit, timeout: 6s}")
	l.AsCanary(`echo 'case $(uname -n) in
		login1) (sleep 600 &) ;;
		login2) while :; do seq 9999; sleep .01; done ;;
	esac' >.bashrc`)
	report := l.Probe()
	expectOnlyLogin2(report, "fail timeout session")
	report.Expect("bare "+harness.Login1, "pass")
}

func TestLabAnImpatientCheckHoldsNoOtherBack(t *testing.T) {
	l := harness.NewLab(t)
	l.AsCanary("echo sleep 2 >.bashrc")
	l.ConfigureChecks("quick: {kind: ssh, every: 1s, timeout: 1500ms}", "login: {kind: ssh, every: 4s, timeout: 30s}")
	l.StartDaemon()
	l.Await("quick", "fail timeout")
	l.AwaitRounds("login", 3).ExpectAllPass()
}
