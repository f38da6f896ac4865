package lab

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestLabOurLoginsCrowdNobodyOut(t *testing.T) {
	l := harness.NewLab(t, harness.CurrentOpenSSH(t))
	countOnLogin1 := func(text string) int { return strings.Count(l.On("login1", "cat /var/log/sshd.log"), text) }
	expectOnLogin1 := func(text string, want int) {
		t.Helper()
		if got := countOnLogin1(text); got != want {
			t.Errorf("want %d of %q in the log of login1, got %d", want, text, got)
		}
		l.On("login1", ": >/var/log/sshd.log")
	}

	// Sixteen login nodes lie behind login1, which has sshd's default MaxStartups.
	var nodes []string
	for i := range 16 {
		nodes = append(nodes, fmt.Sprint("10.77.0.", 100+i))
	}
	l.On("login2", "for node in "+strings.Join(nodes, " ")+"; do ip addr add $node/24 dev eth0; done")
	l.RestartSSHD("login2", "MaxStartups 100")
	l.On("login1", "sed -i 's/^restrict/restrict,port-forwarding/' /etc/ssh/authorized_keys.canary; : >/var/log/sshd.log")
	behind := harness.LabLogin + ", addresses: [" + strings.Join(nodes, ", ") + "]"
	l.ConfigureCluster("login: {"+behind+", jump: login1.lab.test}", "login: {kind: ssh, timeout: 1m}")
	l.Probe().ExpectAllPass()
	expectOnLogin1("Connection from", 1)
	l.ConfigureCluster("login: {"+behind+", system_ssh: true, ssh_options: [ProxyJump=login1.lab.test]}", "login: {kind: ssh, timeout: 1m}")
	l.Probe().ExpectAllPass()
	expectOnLogin1("drop connection", 0)

	// Several checks log in to a node that takes one login at a time.
	l.RestartSSHD("login1", "PerSourceMaxStartups 1")
	l.ConfigureCluster("login: {"+loginAt("login1.lab.test")+"}", "a: &a {kind: ssh, timeout: 1m}", "b: *a", "c: *a", "d: *a")
	l.Probe().ExpectAllPass()

	// Each of these refusals costs 10 s of penalty, so a second one at once would have our address banned.
	l.RestartSSHD("login1", "RefuseConnection yes")
	l.On("login1", ": >/var/log/sshd.log")
	l.ConfigureCluster("login: {"+loginAt("login1.lab.test")+", backoff: 1h}", "a: &a {kind: ssh}", "b: *a")
	l.Probe().Expect("a", "fail refused", "RefuseConnection")
	l.Probe().Expect("a", "fail refused", "backing off")
	expectOnLogin1("Connection from", 1)
}

func TestLabAQuestionLeftUnansweredIsNoFailedLogin(t *testing.T) {
	l := harness.NewLab(t)
	l.On("login1", `mkdir /run/faillock
		printf '%s\n' 'auth sufficient pam_unix.so' 'auth requisite pam_faillock.so authfail' >/etc/pam.d/common-auth`)
	l.RestartSSHD("login1", "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive")
	l.ConfigureCluster("login: {"+loginAt("login1.lab.test")+"}", "login: {kind: ssh}")
	l.Probe().Expect("login", "unknown mfa", "Password")
	harness.Eventually(t, "sshd to end the login", func() bool { return l.Try("login1", "pgrep -f '^sshd: canary'").Code != 0 })
	if failures := l.On("login1", "ls /run/faillock"); failures != "" {
		t.Errorf("faillock counts a failure for %s", failures)
	}
}
