package test

import (
	"fmt"
	"testing"
)

func (l *lab) loginWith(keys string) {
	l.t.Helper()
	l.cluster("login: {host: login.lab.test, user: canary, "+keys+"}, batch: slurm", "login: {kind: ssh}")
}

func (l *lab) expectConfigError(words ...string) {
	l.t.Helper()
	refused := l.run("probe")
	if refused.code != 3 || refused.stdout != "" {
		l.t.Fatal(refused)
	}
	contains(l.t, refused.stderr, words...)
}

func TestLabKeyWithAPassphrase(t *testing.T) {
	l := newLab(t)
	for _, kind := range []string{"-t ecdsa", "-t rsa -b 2048 -m PEM"} {
		l.on("outside", "rm -f keys/locked*; ssh-keygen -q "+kind+" -N 'open sesame' -f keys/locked; echo 'open sesame' >right; echo wrong >wrong")
		l.on(logins, "cp keys/locked.pub /etc/ssh/authorized_keys.canary")
		before := l.countInSSHLog("Connection from")
		l.loginWith("known_hosts: conf/known_hosts, key: keys/locked")
		l.expectConfigError("hpcanary.yaml:4:", "has a passphrase", "passphrase_file")
		l.loginWith("known_hosts: conf/known_hosts, key: keys/locked, passphrase_file: wrong")
		l.expectConfigError("does not unlock")
		if l.countInSSHLog("Connection from") != before {
			t.Error("a login was tried without a key")
		}
		l.loginWith("known_hosts: conf/known_hosts, key: keys/locked, passphrase_file: right")
		l.probe().expectAllPass()
	}
}

func TestLabUserCertificate(t *testing.T) {
	l := newLab(t)
	l.on("outside", "ssh-keygen -q -t ed25519 -N '' -f keys/ca; ssh-keygen -q -t rsa -b 2048 -N '' -f keys/user")
	l.on("outside", "ssh-keygen -q -s keys/ca -I elsewhere -n canary keys/id.pub")
	l.checks("login: {kind: ssh}")
	l.probe().expectAllPass() // on the plain key, since that authority is not trusted yet
	before := l.countInSSHLog("Failed publickey")
	l.on(logins, "cp keys/ca.pub /etc/ssh/ca.pub")
	l.sshd(logins, "TrustedUserCAKeys /etc/ssh/ca.pub")
	l.loginWith("known_hosts: conf/known_hosts, key: keys/user")
	issue := func(validity string) {
		l.on("outside", "ssh-keygen -q -s keys/ca -I test -n canary -V "+validity+" keys/user.pub")
	}
	issue("-5m:+30d")
	l.probe().expectAllPass()
	issue("-300d:+2d")
	l.probe().expect("login", "warn prober", "expires in")
	issue("-2d:-1d")
	l.probe().expect("login", "unknown prober", "expired")
	if refusals := l.countInSSHLog("Failed publickey") - before; refusals != 0 {
		t.Errorf("an expired certificate was offered %d times", refusals)
	}
}

func TestLabSSHAgent(t *testing.T) {
	l := newLab(t)
	l.on("outside", `ssh-keygen -q -t ed25519 -N '' -f keys/other
		eval $(ssh-agent -a /run/agent) >/dev/null; echo $SSH_AGENT_PID >/run/agent.pid; ssh-add -q keys/other keys/id`)
	l.loginWith("known_hosts: conf/known_hosts, ssh_agent: /run/agent, key: keys/id.pub")
	l.probe().expectAllPass()
	if offered := l.countInSSHLog("Failed publickey"); offered != 0 {
		t.Errorf("another key was offered %d times", offered)
	}
	l.loginWith("known_hosts: conf/known_hosts")
	parse(t, l.try("outside", "SSH_AUTH_SOCK=/run/agent hpcanary probe --format json")).expectAllPass()
	l.stopService("outside", "agent")
	parse(t, l.try("outside", "SSH_AUTH_SOCK=/run/agent hpcanary probe --format json")).expect("login", "unknown prober", "ssh-agent")
}

func TestLabKnownHostsAsOpenSSHReadsIt(t *testing.T) {
	l := newLab(t)
	l.on("outside", "ssh-keygen -q -t ed25519 -N '' -f keys/ca; ssh-keygen -q -s keys/ca -I test -h -n login.lab.test keys/host_ed25519.pub")
	l.on("login1", "cp keys/host_ed25519-cert.pub /etc/ssh/host-cert.pub")
	l.sshd("login1", "HostCertificate /etc/ssh/host-cert.pub")
	l.loginWith("key: keys/id, known_hosts: known")
	knowing := func(script, certified, plain string) {
		t.Helper()
		l.on("outside", "exec >known; ed=$(cat keys/host_ed25519.pub) ec=$(cat keys/host_ecdsa.pub) ca=$(cat keys/ca.pub); "+script)
		report := l.probe()
		for address, want := range map[string]string{login1: certified, login2: plain} {
			report.expect("login "+address, want)
			openssh := l.try("outside", fmt.Sprintf("ssh -o UserKnownHostsFile=known -o HostKeyAlias=login.lab.test %s true", address))
			if (openssh.code == 0) != (want == "pass") {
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

	l.on("outside", `echo "10.77.0.1? $(cat keys/host_ed25519.pub)" >known`)
	l.probe().expectAllPass()
	l.on("outside", `echo "@revoked * ssh-ed25519 AAAAdamaged" >>known`)
	l.expectConfigError("known:2 is damaged")
}

func TestLabJumpHost(t *testing.T) {
	l := newLab(t)
	l.drop("login2", "ip saddr 10.77.0.2")
	l.drop("login3", "ip saddr 10.77.0.2")
	l.cluster("login: {"+labLogin+", jump: canary@login1.lab.test}, batch: slurm", "login: {kind: ssh}", "batch: {kind: job}")
	l.probe("login").expect("login", "unknown prober jump", "port-forwarding")

	l.on("login1", "sed -i 's/^restrict/restrict,port-forwarding/' /etc/ssh/authorized_keys.canary")
	report := l.probe()
	report.expectAllPass()
	expectPhases(t, report.expect("login "+login3, "pass", "login3"), "jump connect handshake auth session")

	l.stopService("login2", "sshd")
	expectOnlySecond(l.probe("login"), "fail refused connect")

	l.on("login1", ": >/etc/ssh/authorized_keys.canary")
	l.probe().expect("login", "fail auth jump", "the jump host login1.lab.test")
	if refusals := l.countInSSHLog("Failed publickey"); refusals != 1 {
		t.Errorf("the jump host was refused %d times in one run", refusals)
	}
}

func TestLabOldAlgorithmsOnlyOnRequest(t *testing.T) {
	l := newLab(t)
	l.sshd("login1", "KexAlgorithms diffie-hellman-group16-sha512")
	l.sshd("login2", "KexAlgorithms diffie-hellman-group14-sha1")
	l.checks("login: {kind: ssh}")
	expectOnlySecond(l.probe(), "unknown protocol handshake", "legacy_algorithms", "group14-sha1")
	l.loginWith("key: keys/id, known_hosts: conf/known_hosts, legacy_algorithms: yes")
	l.probe().expectAllPass()
}
