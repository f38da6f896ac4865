package lab

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

// mistake is a cluster that is the lab with one thing wrong, and what doctor must say of it.
type mistake struct {
	name string
	// cluster and check are keys for the config.
	cluster, check string
	// want and words are as for Diagnosis.Expect.
	want  string
	words []string
}

const (
	soundLogin = "login: {host: login1.lab.test, user: canary, key: keys/id, known_hosts: conf/known_hosts}"
	soundSlurm = soundLogin + ", batch: slurm"
	sshCheck   = "kind: ssh, timeout: 1m"
	jobCheck   = "kind: job"
)

func soundLoginBut(old, replacement string) string {
	return strings.Replace(soundLogin, old, replacement, 1)
}

var mistakes = []mistake{
	{
		name: "name", cluster: soundLoginBut("login1.", "lgoin."), check: sshCheck,
		want: "name fail", words: []string{"does not resolve", "Fix: check the spelling"},
	}, {
		name: "port", cluster: soundLoginBut("user:", "port: 2222, user:"), check: sshCheck,
		want: "address fail", words: []string{"refused the connection", "the port"},
	}, {
		name: "hostkey", cluster: soundLoginBut("conf/known_hosts", "conf/wrong_hosts"), check: sshCheck,
		want: "address fail", words: []string{"showed the host key SHA256:", "Fix: ask the site for its fingerprint"},
	}, {
		name: "key", check: sshCheck,
		cluster: "login: {host: login.lab.test, user: canary, key: keys/other, known_hosts: conf/known_hosts, backoff: 1h}",
		want:    "key fail", words: []string{"refused the key for canary", "Fix: check the user and the key"},
	}, {
		name: "certificate", cluster: soundLoginBut("keys/id", "keys/old"), check: sshCheck,
		want: "credentials fail", words: []string{"expired at 2020", "Fix: renew it"},
	}, {
		name: "clock", cluster: soundLoginBut("login1.", "login2."), check: sshCheck,
		want: "clock fail", words: []string{"ahead of this host", "NTP"},
	}, {
		name: "unwritable", cluster: soundSlurm + ", workdir: /mnt/none", check: jobCheck,
		want: "agent fail", words: []string{"Permission denied", "Fix: set workdir"},
	}, {
		name: "noexec", cluster: soundSlurm + ", workdir: /mnt/noexec/w", check: jobCheck,
		want: "agent fail", words: []string{"status 126", "noexec"},
	}, {
		name: "path", cluster: soundLogin + ", agent: /opt/hpcanary", check: sshCheck,
		want: "agent fail", words: []string{"status 127", "Fix: check the path under agent"},
	}, {
		name: "batch", cluster: soundLogin + ", batch: pbs", check: jobCheck,
		want: "commands fail", words: []string{"pbsnodes is not on PATH", "give it batch: slurm"},
	}, {
		name: "queue", cluster: soundSlurm, check: jobCheck + ", queue: stndard",
		want: "queue fail", words: []string{"nvalid partition", "did you mean standard?"},
	}, {
		name: "account", cluster: soundSlurm, check: jobCheck + ", args: [--account=closed]",
		want: "queue fail", words: []string{"Invalid account", "Fix: name an account"},
	}, {
		name: "walltime", cluster: soundSlurm, check: "kind: soak, for: 30m, queue: debug",
		want: "queue fail", words: []string{"PartitionTimeLimit"},
	}, {
		name: "width", cluster: soundSlurm, check: jobCheck + ", nodes: 4, queue: debug",
		want: "queue fail", words: []string{"asks for 4 nodes, and debug has 2"},
	}, {
		name: "unshared", cluster: soundSlurm + ", workdir: /tmp/w", check: jobCheck,
		want: "workdir fail", words: []string{"could not see the workdir /tmp/w on c", "that the compute nodes mount"},
	},
}

func TestLabDoctorNamesEachMistake(t *testing.T) {
	l := harness.NewLab(t)
	// The mistakes need another key, an expired certificate, a noexec mount, a closed account and a clock that is ahead.
	l.On("outside", `cd keys
		ssh-keygen -q -t ed25519 -N '' -f other
		cp id old
		cp id.pub old.pub
		ssh-keygen -q -s other -I old -V 20200101:20200102 -n canary old.pub
		echo "login1.lab.test $(cat other.pub)" >../conf/wrong_hosts`)
	l.On("login1", "mkdir /mnt/noexec; mount -t tmpfs -o noexec,mode=1777 tmpfs /mnt/noexec")
	l.WrapCommand("sbatch", `if [[ "$*" = *--account=closed* ]]; then
			echo 'sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified' >&2
			exit 1
		fi
		exec /usr/bin/sbatch "$@"`)
	l.WrapCommand("date", `[ "$(uname -n)" = login2 ] && set -- -d '+20 min' "$@"
		exec /bin/date "$@"`)

	var clusters, checks string
	for _, mistake := range mistakes {
		clusters += fmt.Sprintf("\n  %s: {%s}", mistake.name, mistake.cluster)
		checks += fmt.Sprintf("\n  %s: {cluster: %[1]s, %s}", mistake.name, mistake.check)
	}
	l.Configure("clusters:" + clusters + "\nchecks:" + checks)
	found := l.Doctor("--wait=3m")
	for _, mistake := range mistakes {
		found.Expect(mistake.name, mistake.want, mistake.words...)
	}

	// Doctor does not get the account banned: it spares the last login node, and its third run backs off.
	found.Expect("key", "key unknown", harness.Login3, "banned")
	l.Doctor("--cluster=key")
	l.Doctor("--cluster=key").Expect("key", "key fail", "backing off", "--retry-login")
	refusals := l.CountInSSHLog("Failed publickey")
	if refusals != 4 {
		t.Errorf("three runs were refused %d times", refusals)
	}

	l.ExpectEmptyJournal()
	recorded := l.JSON("history", "queue").Results
	if len(recorded) > 0 {
		t.Errorf("doctor recorded %+v", recorded)
	}
	doctorOnARestrictedAccount(l)
}

func doctorOnARestrictedAccount(l *harness.Lab) {
	const allowed = "batch: {kind: job, queue: standard}"
	l.ConfigureCluster(restrictedCluster, allowed)
	installKit(l)
	l.Doctor("--wait=3m").ExpectAllPass("restriction", "policy", "queue", "workdir")
	harness.Contains(l.T, policyRefusals(l), `asked to run "echo hpcanary-doctor-`, `asked to run ""`, "refuses the command")
	reply := sendToAgent(l, `"discover": true`)
	if reply.Discovery != nil || !isRefusedByPolicy(reply) {
		l.T.Errorf("the policy let the account look round: %+v", reply)
	}

	// login2 loses its forced command, login3 loses its policy, and the config gains a check that the kit does not allow.
	const files = " /etc/ssh/sshd_config /etc/hpcanary/authorized_keys"
	l.On("login2", `sed -i '/ForceCommand/d; s/,\?command="[^"]*"//'`+files)
	l.On("login3", "sed -i 's| --policy /etc/hpcanary/policy.yaml||'"+files)
	l.RestartService("login2 login3", "sshd")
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
	l := harness.NewLab(t, "LAB_CE=arc")
	l.On("outside", `lab call issue_certificate ageing canary '-1 year' '+6 days'
		lab call issue_token other-token nobody '-1 minute' '+1 day'`)
	elements := []string{
		arcElement("ageing", "cert: pki/ageing.pem, key: pki/ageing.key"),
		arcElement("other", "token_file: pki/other-token"),
	}
	configureElements(l, elements, "good: {kind: job, via: ageing}", "bad: {kind: job, via: other}")
	found := l.Doctor("--wait=3m")
	found.Expect("lab", "credentials warn", "ageing.pem expires in")
	found.Expect("lab", "element pass", "ran on c", "through ageing")
	found.Expect("lab", "element fail", "maps this credential")
	expectNothingLeftAtTheCE(l)
}
