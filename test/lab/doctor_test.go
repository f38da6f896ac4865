package lab

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// Each cluster of the config is the lab with one mistake.
func TestLabDoctorNamesEachMistake(t *testing.T) {
	l := harness.NewLab(t)
	l.On("outside", `cd keys; ssh-keygen -q -t ed25519 -N '' -f other; cp id old; cp id.pub old.pub
		ssh-keygen -q -s other -I old -V 20200101:20200102 -n canary old.pub; echo "login1.lab.test $(cat other.pub)" >../conf/wrong_hosts`)
	l.On("login1", "mkdir /mnt/noexec; mount -t tmpfs -o noexec,mode=1777 tmpfs /mnt/noexec")
	l.WrapCommand("sbatch", `case "$*" in *--account=closed*) echo 'sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified' >&2; exit 1; esac; exec /usr/bin/sbatch "$@"`)
	l.WrapCommand("date", `[ "$(uname -n)" = login2 ] && set -- -d '+20 min' "$@"; exec /bin/date "$@"`)
	const one, ssh, job = "host: login1.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts", "kind: ssh, timeout: 1m", "kind: job"
	with := func(old, replacement string) string {
		return "login: {" + strings.Replace(one, old, replacement, 1) + "}"
	}
	sound := with("", "")
	mistakes := []struct {
		cluster, keys, check, want string
		words                      []string
	}{
		{"name", with("login1.", "lgoin."), ssh, "name fail", []string{"does not resolve", "Fix: check the spelling"}},
		{"port", with("user:", "port: 2222, user:"), ssh, "address fail", []string{"refused the connection", "the port"}},
		{"hostkey", with("conf/known_hosts", "conf/wrong_hosts"), ssh, "address fail", []string{"showed the host key SHA256:", "Fix: ask the site for its fingerprint"}},
		{"key", "login: {" + strings.Replace(harness.LabLogin, "keys/id", "keys/other", 1) + ", backoff: 1h}", ssh, "key fail", []string{"refused the key for canary", "Fix: check the user and the key"}},
		{"certificate", with("keys/id", "keys/old"), ssh, "credentials fail", []string{"expired at 2020", "Fix: renew it"}},
		{"clock", with("login1.", "login2."), ssh, "clock fail", []string{"ahead of this host", "NTP"}},
		{"unwritable", sound + ", batch: slurm, workdir: /mnt/none", job, "agent fail", []string{"Permission denied", "Fix: set workdir"}},
		{"noexec", sound + ", batch: slurm, workdir: /mnt/noexec/w", job, "agent fail", []string{"status 126", "noexec"}},
		{"path", sound + ", agent: /opt/hpcanary", ssh, "agent fail", []string{"status 127", "Fix: check the path under agent"}},
		{"batch", sound + ", batch: pbs", job, "commands fail", []string{"pbsnodes is not on PATH", "give it batch: slurm"}},
		{"queue", sound + ", batch: slurm", job + ", queue: stndard", "queue fail", []string{"nvalid partition", "did you mean standard?"}},
		{"account", sound + ", batch: slurm", job + ", args: [--account=closed]", "queue fail", []string{"Invalid account", "Fix: name an account"}},
		{"walltime", sound + ", batch: slurm", "kind: soak, for: 30m, queue: debug", "queue fail", []string{"PartitionTimeLimit"}},
		{"width", sound + ", batch: slurm", job + ", nodes: 4, queue: debug", "queue fail", []string{"asks for 4 nodes, and debug has 2"}},
		{"unshared", sound + ", batch: slurm, workdir: /tmp/w", job, "workdir fail", []string{"could not see the workdir /tmp/w on c", "that the compute nodes mount"}},
	}
	var clusters, checks string
	for _, mistake := range mistakes {
		clusters += fmt.Sprintf("\n  %s: {%s}", mistake.cluster, mistake.keys)
		checks += fmt.Sprintf("\n  %s: {cluster: %[1]s, %s}", mistake.cluster, mistake.check)
	}
	l.Configure("clusters:" + clusters + "\nchecks:" + checks)
	found := l.Doctor("--wait=3m")
	for _, mistake := range mistakes {
		found.Expect(mistake.cluster, mistake.want, mistake.words...)
	}
	found.Expect("key", "key unknown", harness.Login3, "banned")
	l.Doctor("--cluster=key")
	l.Doctor("--cluster=key").Expect("key", "key fail", "backing off", "--retry-login")
	if refusals := l.CountInSSHLog("Failed publickey"); refusals != 4 {
		t.Errorf("three runs were refused %d times", refusals)
	}
	harness.Contains(t, l.Run("cleanup", "--dry-run").Stdout, "no jobs")
	if recorded := l.JSON("history", "queue"); len(recorded.Results) > 0 {
		t.Errorf("doctor recorded %+v", recorded.Results)
	}
	doctorOnARestrictedAccount(l)
}

func doctorOnARestrictedAccount(l *harness.Lab) {
	const allowed = "batch: {kind: job, queue: standard}"
	l.ConfigureCluster(restrictedCluster, allowed)
	installKit(l)
	l.Doctor("--wait=3m").ExpectAllPass("restriction", "policy", "queue", "workdir")
	harness.Contains(l.T, policyRefusals(l), `asked to run "echo hpcanary-doctor-`, `asked to run ""`, "refuses the command")
	if reply := sendToAgent(l, `"site": {"workdir": "~/.hpcanary"}, "discover": true`); reply.Discovery != nil || reply.Fault == nil || reply.Fault.Reason != results.ReasonPolicy {
		l.T.Errorf("the policy let the account look round: %+v", reply)
	}

	const files = " /etc/ssh/sshd_config /etc/hpcanary/authorized_keys"
	l.On("login2", `sed -i '/ForceCommand/d; s/,\?command="[^"]*"//'`+files)
	l.On("login3", "sed -i 's| --policy /etc/hpcanary/policy.yaml||'"+files)
	l.StopService("login2 login3", "sshd")
	l.StartService("login2 login3", "sshd")
	l.ConfigureCluster(restrictedCluster, allowed, "more: {kind: job, queue: debug}")
	submitted := l.JobsEverSubmitted()
	found := l.Doctor("--no-jobs")
	found.Expect("lab", "restriction pass", harness.Login1)
	found.Expect("lab", "restriction fail", harness.Login2+" gave it a command")
	found.Expect("lab", "restriction fail", harness.Login3, "would run any command", "--policy")
	found.Expect("lab", "policy fail", `refuses the queue "debug"`, "Fix: run hpcanary access-kit again")
	if l.JobsEverSubmitted() > submitted {
		l.T.Error("a rehearsal submitted a job")
	}
}

func TestSlowLabDoctorThroughAComputeElement(t *testing.T) {
	l := harness.NewLabWith(t, "LAB_CE=arc")
	l.On("outside", "lab call issue_certificate ageing canary '-1 year' '+6 days'; lab call issue_token other-token nobody '-1 minute' '+1 day'")
	configureElements(l, []string{arcElement("ageing", "cert: pki/ageing.pem, key: pki/ageing.key"), arcElement("other", "token_file: pki/other-token")},
		"good: {kind: job, via: ageing}", "bad: {kind: job, via: other}")
	found := l.Doctor("--wait=3m")
	found.Expect("lab", "credentials warn", "ageing.pem expires in")
	found.Expect("lab", "element pass", "ran on c", "through ageing")
	found.Expect("lab", "element fail", "maps this credential")
	expectNothingLeftAtTheCE(l)
}
