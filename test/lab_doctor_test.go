package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"hpcanary/internal/setup/doctor"
	"hpcanary/results"
)

type diagnosis struct {
	doctor.Report
	t   testing.TB
	raw ran
}

func (p *prober) doctor(args ...string) diagnosis {
	p.t.Helper()
	found := diagnosis{t: p.t, raw: p.json(append([]string{"doctor"}, args...)...).raw}
	if err := json.Unmarshal([]byte(found.raw.stdout), &found.Report); err != nil {
		p.t.Fatal(err)
	}
	for _, step := range found.Steps {
		if (step.Fix == "") != (step.Status == results.Pass) {
			p.t.Errorf("a step has a fix unless it passes: %+v", step)
		}
	}
	return found
}

func (d diagnosis) expectAllPass(steps ...string) {
	d.t.Helper()
	for _, name := range steps {
		if d.Status != results.Pass || !slices.ContainsFunc(d.Steps, func(step doctor.Step) bool { return step.Step == name }) {
			d.t.Fatalf("want a pass with the step %s, got %s", name, d.raw)
		}
	}
}

// expect finds a step of the cluster's by "step status", with these words in its message or its fix.
func (d diagnosis) expect(cluster, want string, words ...string) {
	d.t.Helper()
	own := slices.DeleteFunc(slices.Clone(d.Steps), func(step doctor.Step) bool { return step.Cluster != cluster })
	if !slices.ContainsFunc(own, func(step doctor.Step) bool {
		lacks := func(word string) bool { return !strings.Contains(step.Message+"\nFix: "+step.Fix, word) }
		return step.Step+" "+string(step.Status) == want && !slices.ContainsFunc(words, lacks)
	}) {
		d.t.Errorf("%s: want %s with %q, got %+v", cluster, want, words, own)
	}
}

func TestDoctorNamesMistakesOnThisHost(t *testing.T) {
	p := newProber(t, "clusters: {hawk: {login: {host: 127.0.0.1, key: absent, known_hosts: hpcanary.yaml}}}\nchecks: {login: {kind: ssh, evry: 1m}}")
	found := p.doctor()
	found.expect("", "config unknown", "hpcanary.yaml:3", "no such file", "Fix: name a private key")
	found.expect("", "config unknown", "hpcanary.yaml:4", "Fix: did you mean every?")
	p.makeCertificate("127.0.0.1")
	execute(t, p.shell("openssl x509 -in cert.pem -key key.pem -days -1 -out old.pem"))
	p.configure("web: {cert: old.pem, key: key.pem}\npublic: {folder: key.pem/public}\nchecks: {port: {kind: tcp, targets: [127.0.0.1:1]}}")
	found = p.doctor()
	found.expect("", "check fail", "port: ", "refused")
	found.expect("", "credentials fail", "the page's certificate expired")
	found.expect("", "outputs fail", "Fix: name a folder")
	p.configure("checks: {port: {kind: tcp, targets: [127.0.0.1:1]}}")
	execute(t, p.shell("rm -r state"))
	p.write("state", "not a folder")
	p.doctor().expect("", "state fail", "not a directory", "Fix: set state_dir")
	contains(t, p.run("doctor").stdout, "pass    config", "FAIL    state", "Fix: set state_dir", "1 step to mend")
}

// Each cluster of the config is the lab with one mistake.
func TestLabDoctorNamesEachMistake(t *testing.T) {
	l := newLab(t)
	l.on("outside", `cd keys; ssh-keygen -q -t ed25519 -N '' -f other; cp id old; cp id.pub old.pub
		ssh-keygen -q -s other -I old -V 20200101:20200102 -n canary old.pub; echo "login1.lab.test $(cat other.pub)" >../conf/wrong_hosts`)
	l.on("login1", "mkdir /mnt/noexec; mount -t tmpfs -o noexec,mode=1777 tmpfs /mnt/noexec")
	l.wrap("sbatch", `case "$*" in *--account=closed*) echo 'sbatch: error: Batch job submission failed: Invalid account or account/partition combination specified' >&2; exit 1; esac; exec /usr/bin/sbatch "$@"`)
	l.wrap("date", `[ "$(uname -n)" = login2 ] && set -- -d '+20 min' "$@"; exec /bin/date "$@"`)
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
		{"key", "login: {" + strings.Replace(labLogin, "keys/id", "keys/other", 1) + ", backoff: 1h}", ssh, "key fail", []string{"refused the key for canary", "Fix: check the user and the key"}},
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
	l.configure("clusters:" + clusters + "\nchecks:" + checks)
	found := l.doctor("--wait=3m")
	for _, mistake := range mistakes {
		found.expect(mistake.cluster, mistake.want, mistake.words...)
	}
	found.expect("key", "key unknown", login3, "banned")
	l.doctor("--cluster=key")
	l.doctor("--cluster=key").expect("key", "key fail", "backing off", "--retry-login")
	if refusals := l.countInSSHLog("Failed publickey"); refusals != 4 {
		t.Errorf("three runs were refused %d times", refusals)
	}
	contains(t, l.run("cleanup", "--dry-run").stdout, "no jobs")
	if recorded := l.json("history", "queue"); len(recorded.Results) > 0 {
		t.Errorf("doctor recorded %+v", recorded.Results)
	}
	doctorOnARestrictedAccount(l)
}

func doctorOnARestrictedAccount(l *lab) {
	const allowed = "batch: {kind: job, queue: standard}"
	l.cluster(restricted, allowed)
	l.installKit()
	l.doctor("--wait=3m").expectAllPass("restriction", "policy", "queue", "workdir")
	contains(l.t, l.refusals(), `asked to run "echo hpcanary-doctor-`, `asked to run ""`, "refuses the command")
	if reply := l.send(`"site": {"workdir": "~/.hpcanary"}, "discover": true`); reply.Discovery != nil || reply.Fault == nil || reply.Fault.Reason != results.ReasonPolicy {
		l.t.Errorf("the policy let the account look round: %+v", reply)
	}

	const files = " /etc/ssh/sshd_config /etc/hpcanary/authorized_keys"
	l.on("login2", `sed -i '/ForceCommand/d; s/,\?command="[^"]*"//'`+files)
	l.on("login3", "sed -i 's| --policy /etc/hpcanary/policy.yaml||'"+files)
	l.stopService("login2 login3", "sshd")
	l.startService("login2 login3", "sshd")
	l.cluster(restricted, allowed, "more: {kind: job, queue: debug}")
	submitted := l.jobsEverSubmitted()
	found := l.doctor("--no-jobs")
	found.expect("lab", "restriction pass", login1)
	found.expect("lab", "restriction fail", login2+" gave it a command")
	found.expect("lab", "restriction fail", login3, "would run any command", "--policy")
	found.expect("lab", "policy fail", `refuses the queue "debug"`, "Fix: run hpcanary access-kit again")
	if l.jobsEverSubmitted() > submitted {
		l.t.Error("a rehearsal submitted a job")
	}
}

func TestSlowLabDoctorThroughAComputeElement(t *testing.T) {
	l := newLabWith(t, "LAB_CE=arc")
	l.on("outside", "lab call issue_certificate ageing canary '-1 year' '+6 days'; lab call issue_token other-token nobody '-1 minute' '+1 day'")
	l.elements([]string{arcElement("ageing", "cert: pki/ageing.pem, key: pki/ageing.key"), arcElement("other", "token_file: pki/other-token")},
		"good: {kind: job, via: ageing}", "bad: {kind: job, via: other}")
	found := l.doctor("--wait=3m")
	found.expect("lab", "credentials warn", "ageing.pem expires in")
	found.expect("lab", "element pass", "ran on c", "through ageing")
	found.expect("lab", "element fail", "maps this credential")
	l.expectNothingLeftAtTheCE()
}
