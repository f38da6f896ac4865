package lab

import (
	"testing"

	"hpcanary/test/harness"
)

// loginWith writes a config with one login check, whose credentials and known hosts are in these keys.
func loginWith(l *harness.Lab, keys string) {
	l.T.Helper()
	l.ConfigureCluster("login: {host: login.lab.test, user: canary, "+keys+"}, batch: slurm", "login: {kind: ssh}")
}

func expectConfigError(l *harness.Lab, words ...string) {
	l.T.Helper()
	refused := l.Run("probe")
	if refused.Code != 3 || refused.Stdout != "" {
		l.T.Fatal(refused)
	}
	harness.Contains(l.T, refused.Stderr, words...)
}

func TestLabKeyWithAPassphrase(t *testing.T) {
	l := harness.NewLab(t)
	for _, kind := range []string{"-t ecdsa", "-t rsa -b 2048 -m PEM"} {
		l.On("outside", `rm -f keys/locked*
			ssh-keygen -q `+kind+` -N 'open sesame' -f keys/locked
			echo 'open sesame' >right
			echo wrong >wrong`)
		l.On(harness.LoginNodes, "cp keys/locked.pub /etc/ssh/authorized_keys.canary")
		before := l.CountInSSHLog("Connection from")
		loginWith(l, "known_hosts: conf/known_hosts, key: keys/locked")
		expectConfigError(l, "hpcanary.yaml:4:", "has a passphrase", "passphrase_file")
		loginWith(l, "known_hosts: conf/known_hosts, key: keys/locked, passphrase_file: wrong")
		expectConfigError(l, "does not unlock")
		if l.CountInSSHLog("Connection from") != before {
			t.Error("a login was tried without a key")
		}
		loginWith(l, "known_hosts: conf/known_hosts, key: keys/locked, passphrase_file: right")
		l.Probe().ExpectAllPass()
	}
}

func TestLabUserCertificate(t *testing.T) {
	l := harness.NewLab(t)
	l.On("outside", `ssh-keygen -q -t ed25519 -N '' -f keys/ca
		ssh-keygen -q -t rsa -b 2048 -N '' -f keys/user
		ssh-keygen -q -s keys/ca -I elsewhere -n canary keys/id.pub`)
	l.ConfigureChecks("login: {kind: ssh}")
	l.Probe().ExpectAllPass() // on the plain key, since that authority is not trusted yet

	before := l.CountInSSHLog("Failed publickey")
	l.On(harness.LoginNodes, "cp keys/ca.pub /etc/ssh/ca.pub")
	l.RestartSSHD(harness.LoginNodes, "TrustedUserCAKeys /etc/ssh/ca.pub")
	loginWith(l, "known_hosts: conf/known_hosts, key: keys/user")
	issue := func(validity string) {
		l.On("outside", "ssh-keygen -q -s keys/ca -I test -n canary -V "+validity+" keys/user.pub")
	}
	issue("-5m:+30d")
	l.Probe().ExpectAllPass()
	issue("-300d:+2d")
	l.Probe().Expect("login", "warn prober", "expires in")
	issue("-2d:-1d")
	l.Probe().Expect("login", "unknown prober", "expired")
	refusals := l.CountInSSHLog("Failed publickey") - before
	if refusals != 0 {
		t.Errorf("an expired certificate was offered %d times", refusals)
	}
}

func TestLabSSHAgent(t *testing.T) {
	l := harness.NewLab(t)
	l.On("outside", `ssh-keygen -q -t ed25519 -N '' -f keys/other
		eval $(ssh-agent -a /run/agent) >/dev/null
		echo $SSH_AGENT_PID >/run/agent.pid
		ssh-add -q keys/other keys/id`)
	loginWith(l, "known_hosts: conf/known_hosts, ssh_agent: /run/agent, key: keys/id.pub")
	l.Probe().ExpectAllPass()
	offered := l.CountInSSHLog("Failed publickey")
	if offered != 0 {
		t.Errorf("another key was offered %d times", offered)
	}

	// Without a key in the config, the agent comes from the environment.
	loginWith(l, "known_hosts: conf/known_hosts")
	probeWithAgent := func() harness.ProbeOutput {
		t.Helper()
		return harness.ParseProbe(t, l.Script("SSH_AUTH_SOCK=/run/agent hpcanary probe --format json"))
	}
	probeWithAgent().ExpectAllPass()
	l.StopService("outside", "agent")
	probeWithAgent().Expect("login", "unknown prober", "ssh-agent")
}

func TestLabKnownHostsAsOpenSSHReadsIt(t *testing.T) {
	l := harness.NewLab(t)
	l.On("outside", `ssh-keygen -q -t ed25519 -N '' -f keys/ca
		ssh-keygen -q -s keys/ca -I test -h -n login.lab.test keys/host_ed25519.pub`)
	l.On("login1", "cp keys/host_ed25519-cert.pub /etc/ssh/host-cert.pub")
	l.RestartSSHD("login1", "HostCertificate /etc/ssh/host-cert.pub")
	loginWith(l, "key: keys/id, known_hosts: known")

	// The script prints the known_hosts file. The findings are for login1, which has a certificate, and login2, which has none.
	knowing := func(script, certified, plain string) {
		t.Helper()
		l.On("outside", `exec >known
			ed=$(cat keys/host_ed25519.pub)
			ec=$(cat keys/host_ecdsa.pub)
			ca=$(cat keys/ca.pub)
			`+script)
		report := l.Probe()
		for address, want := range map[string]string{harness.Login1: certified, harness.Login2: plain} {
			report.Expect("login "+address, want)
			openssh := l.Try("outside", "ssh -o UserKnownHostsFile=known -o HostKeyAlias=login.lab.test "+address+" true")
			opensshPassed := openssh.Code == 0
			if opensshPassed != (want == "pass") {
				t.Errorf("%s: OpenSSH disagrees on %s: %s", script, address, openssh)
			}
		}
	}
	knowing(`echo login.lab.test $ed`, "pass", "pass")
	knowing(`echo login.lab.test $ec`, "pass", "pass")
	knowing(`echo login.lab.test $ed >plain; ssh-keygen -q -H -f plain &>/dev/null; cat plain`, "pass", "pass")
	knowing(`echo 'not a line'; echo login.lab.test $ca; echo login.lab.test $ed`, "pass", "pass")
	knowing(`echo "Login.Lab.Test $ed"`, "pass", "pass")
	knowing(`echo "@cert-authority *.lab.test $ca"`, "pass", "fail hostkey")
	knowing(`echo "@cert-authority *.lab.test $ed"`, "fail hostkey", "fail hostkey")
	knowing(`echo "@cert-authority *.lab.test $ca"; echo "@revoked * $ca"`, "fail hostkey", "fail hostkey")
	knowing(`echo login.lab.test $ed; echo "@revoked * $ed"`, "fail hostkey", "fail hostkey")
	knowing(`echo login.lab.test $ca; echo "10.77.0.* $ed"`, "fail hostkey", "fail hostkey")
	knowing(`echo "*.lab.test,!login.lab.test $ed"`, "unknown hostkey", "unknown hostkey")

	l.On("outside", `echo "10.77.0.1? $(cat keys/host_ed25519.pub)" >known`)
	l.Probe().ExpectAllPass()
	l.On("outside", `echo "@revoked * ssh-ed25519 AAAAdamaged" >>known`)
	expectConfigError(l, "known:2 is damaged")
}

func TestLabJumpHost(t *testing.T) {
	l := harness.NewLab(t)
	l.DropPackets("login2", "ip saddr 10.77.0.2")
	l.DropPackets("login3", "ip saddr 10.77.0.2")
	l.ConfigureCluster("login: {"+harness.LabLogin+", jump: canary@login1.lab.test}, batch: slurm",
		"login: {kind: ssh}",
		"batch: {kind: job}")
	l.Probe("login").Expect("login", "unknown prober jump", "port-forwarding")

	l.On("login1", "sed -i 's/^restrict/restrict,port-forwarding/' /etc/ssh/authorized_keys.canary")
	report := l.Probe()
	report.ExpectAllPass()
	harness.ExpectPhases(t, report.Expect("login "+harness.Login3, "pass", "login3"), "jump connect handshake auth session")

	l.StopService("login2", "sshd")
	expectOnlyLogin2(l.Probe("login"), "fail refused connect")

	l.On("login1", ": >/etc/ssh/authorized_keys.canary")
	l.Probe().Expect("login", "fail auth jump", "the jump host login1.lab.test")
	refusals := l.CountInSSHLog("Failed publickey")
	if refusals != 1 {
		t.Errorf("the jump host was refused %d times in one run", refusals)
	}
}

func TestLabOldAlgorithmsOnlyOnRequest(t *testing.T) {
	l := harness.NewLab(t)
	l.RestartSSHD("login1", "KexAlgorithms diffie-hellman-group16-sha512")
	l.RestartSSHD("login2", "KexAlgorithms diffie-hellman-group14-sha1")
	l.ConfigureChecks("login: {kind: ssh}")
	expectOnlyLogin2(l.Probe(), "unknown protocol handshake", "legacy_algorithms", "group14-sha1")
	loginWith(l, "key: keys/id, known_hosts: conf/known_hosts, legacy_algorithms: yes")
	l.Probe().ExpectAllPass()
}
