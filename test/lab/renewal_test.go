package lab

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// startSigner has the login nodes take only certificates. The script sign makes a new key, with one that lasts so many seconds.
func startSigner(l *harness.Lab, seconds int) {
	l.T.Helper()
	l.On("outside", "ssh-keygen -q -N '' -t ed25519 -f authority")
	l.On(harness.LoginNodes, ": >/etc/ssh/authorized_keys.canary")
	l.RestartSSHD(harness.LoginNodes, "TrustedUserCAKeys "+l.Dir+"/authority.pub")
	l.Write("sign", fmt.Sprintf(`echo >>signed
[ ! -e signer.fault ] || { echo 'the signing service answered 503' >&2; exit 1; }
rm -f short/id
ssh-keygen -q -N '' -t ed25519 -f short/id && ssh-keygen -q -s authority -I robot -n canary -V -1m:+%ds short/id.pub
`, seconds))
}

const renewedLogin = "host: login.lab.test, user: canary, key: short/id, renew: sh sign, known_hosts: conf/known_hosts"

func TestLabW4CertificatesThatLastAMinute(t *testing.T) {
	l := &alertingLab{Lab: harness.NewLab(t)}
	life := harness.Scale(12, 60)
	startSigner(l.Lab, life)
	l.ConfigureCluster("login: {"+renewedLogin+"}, batch: slurm, calls_per_minute: 600",
		"login: {kind: ssh, every: 2s, timeout: 20s, baseline: off, incident: {settle: 2s}}", "batch: {kind: job, every: 10s}")
	l.Probe().ExpectAllPass()
	renewals := func() int { return len(l.Read("signed")) }
	if renewals() > 2 {
		t.Errorf("one round of three addresses and a job took %d certificates", renewals())
	}
	l.Doctor("--no-jobs").Expect("lab", "credentials pass", "renewed")

	fault := l.BeginFault("W4").Case("the signer works")
	began := time.Now()
	l.addReceiver()
	l.daemon = l.StartDaemon()
	wanted := renewals() + harness.Scale(3, 90)
	harness.Poll(time.Second, 2*time.Hour, func() bool { return renewals() >= wanted || l.daemon.HasEnded() })
	for _, result := range l.JSON("history", harness.FromFlag(began), "login").Results {
		if result.Status != results.Pass {
			t.Fatalf("got %+v", result)
		}
	}
	if least := time.Duration(life) * time.Second * time.Duration(harness.Scale(2, 89)) / 2; time.Since(began) < least {
		t.Errorf("it renewed %d times in %v", renewals(), time.Since(began))
	}
	fault.Record(l.Await("login", "pass"), "all 3 targets pass")

	fault = l.BeginFault("W4").Case("the signer is down")
	l.Write("signer.fault", "")
	l.Await("login", "unknown prober")
	l.AwaitRounds("login", 1) // the first may have met the end of the certificate just after its renewal was tried
	fault.Record(l.Await("login", "unknown prober"), `could not be renewed: .* answered 503`)
	tries := renewals()
	l.AwaitRounds("login", 3)
	if more := renewals() - tries; more > 1 {
		t.Errorf("it asked the signer %d more times", more)
	}
	l.On("outside", "rm signer.fault")
	l.Await("login", "pass")
	l.expectNoDowntime(began)
	// It may run out during one round of three logins and a job's, and sshd may log a refusal twice.
	if lines := l.CountInSSHLog("expired"); lines > 2*4 {
		t.Errorf("sshd logged an expired certificate %d times", lines)
	}
}

func TestLabInitAndTheSystemsSSHRenewToo(t *testing.T) {
	l := harness.NewLab(t)
	startSigner(l, 60)
	l.On("outside", "rm hpcanary.yaml")
	l.Run("init", "canary@login.lab.test", "--key=short/id", "--renew=sh sign", "--no-jobs")
	harness.Contains(t, l.Read("hpcanary.yaml"), `renew: "sh sign"`)
	l.On("outside", "rm short/id-cert.pub")
	l.Probe("login").ExpectAllPass()

	l.On("outside", "rm -r short")
	l.ConfigureCluster("login: {"+renewedLogin+", system_ssh: true}", "login: {kind: ssh}", "c: {kind: command, from: login, command: id}")
	l.Probe().ExpectAllPass()
}

func TestLabOneTimeCodesAgainstAModuleThatRefusesASecondUse(t *testing.T) {
	const secret = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
	l := harness.NewLab(t)
	period := harness.Scale(2, 30)
	settings := fmt.Sprintf(`%s\n" STEP_SIZE %d\n" WINDOW_SIZE %d\n" DISALLOW_REUSE\n" TOTP_AUTH\n`, secret, period, harness.Scale(17, 3))
	l.AsCanary("umask 077; printf '" + settings + "' >.google_authenticator")
	l.On(harness.LoginNodes, `sed -i '/common-auth/c auth required pam_google_authenticator.so' /etc/pam.d/sshd`)
	l.RestartSSHD(harness.LoginNodes, "KbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive")
	configure := func(keys string) {
		totp := fmt.Sprintf("totp: {secret_file: totp, period: %ds%s}", period, keys)
		l.ConfigureCluster("login: {"+harness.LabLogin+", "+totp+"}, batch: slurm", "login: {kind: ssh}", "batch: {kind: job}")
	}
	refusals := func() int { return l.CountInSSHLog("PAM: Authentication failure") }
	l.Write("totp", strings.ToLower(secret)+"\r\n")
	configure("")
	other := l.Start("probe", "login", "--format=json")
	l.Probe().ExpectAllPass()
	other.Results().ExpectAllPass()
	if refusals() > 0 {
		t.Errorf("%d codes were refused", refusals())
	}

	l.On("login2", "echo 'back at noon' >/etc/nologin")
	for range 3 {
		expectOnlyLogin2(l.Probe("login", "--retry-login"), "fail nologin")
	}
	l.On("login2", "rm /etc/nologin")

	configure(", prompt: ^Token")
	before := refusals()
	l.Probe("login").Expect("login", "unknown mfa", "Verification code", "prompt")
	configure("")
	l.Write("totp", strings.Repeat("A", 32))
	for range 2 {
		l.Probe("login", "--retry-login").Expect("login", "unknown mfa")
	}
	l.Probe("login", "--retry-login").Expect("login", "unknown mfa", "no more are tried", "touch")
	if wrong := refusals() - before; wrong != 2 {
		t.Errorf("%d wrong codes were given", wrong)
	}
	l.Write("totp", secret)
	l.Probe("login").ExpectAllPass()
}

func TestLabTheKitCoversAJumpHostAndRewritesItsFolder(t *testing.T) {
	l := harness.NewLab(t)
	const login = "login: {" + harness.LabLogin + ", addresses: [10.77.0.12, 10.77.0.13], jump: login1.lab.test}, " + kitAgent
	l.ConfigureCluster(login, "login: {kind: ssh}")
	l.MustRun("access-kit", "--from=10.77.0.11")
	l.Write("access-kit/notes", "mine")
	l.ConfigureCluster(login, "login: {kind: ssh}", "c: {kind: command, from: login, command: id}")
	l.MustRun("access-kit", "--from=10.77.0.11", "--jump-from=10.77.0.2")
	harness.Contains(t, harness.OneLine(l.Read("access-kit/REQUEST.md")), "jump host login1.lab.test as `canary`, from 10.77.0.2")
	l.On("login2 login3", "cd access-kit; ./install.sh $LAB/bin/hpcanary; cat sshd_match.conf >>/etc/ssh/sshd_config")
	l.On("login1", "access-kit/install_jump.sh; cat /etc/hpcanary/jump_authorized_keys.conf >>/etc/ssh/sshd_config; sshd -t")
	l.RestartService(harness.LoginNodes, "sshd")
	l.Probe().ExpectAllPass()
	for _, script := range []string{"ssh login1.lab.test true", "ssh -W 10.77.0.10:6817 login1.lab.test </dev/null"} {
		if l.Script(script).Code == 0 {
			t.Errorf("the jump host allows %s", script)
		}
	}

	l.Write("access-kit/policy.yaml", "edited")
	harness.ExpectError(t, l.Run("access-kit", "--from=10.77.0.11"), "policy.yaml has been changed")
	if l.Read("access-kit/policy.yaml")+l.Read("access-kit/notes") != "editedmine" {
		t.Error("a file of the operator's was overwritten")
	}
}
