package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
	"hpcanary/test/harness"
)

const restrictedCluster = "login: {" + harness.LabLogin + "}, batch: slurm, agent: /mnt/site/hpcanary, setup: 'export SITE=lab'"

var restrictedChecks = []string{
	"login: {kind: ssh, vitals: true}", "bare: {kind: ssh, proof: exit}", "dns: {kind: dns, from: login, query: login.lab.test}",
	"batch: {kind: job, queue: standard, args: [--account=ops, --comment=x]}", "wide: {kind: job, queue: standard, nodes: 2}",
	"near: {kind: storage, path: /mnt/scratch/canary, mount: /mnt/scratch}",
	"far: {kind: storage, from: compute, queue: standard, path: /mnt/scratch/canary, mount: /mnt/scratch}",
	"fabric: {kind: fabric, queue: standard, size: 1MiB}", "nodes: {kind: nodes}", "controller: {kind: controller, max_user_rate: 1000}",
	"site: {kind: command, from: login, command: 'echo $SITE', expect: lab}",
	"inside: {kind: command, from: compute, queue: standard, command: 'echo in $SITE', expect: lab}",
}

// installKit follows the request's own instructions, and changes none of the files.
func installKit(l *harness.Lab, flags ...string) {
	l.T.Helper()
	if wrote := l.Run(append([]string{"access-kit", "--from=10.77.0.2"}, flags...)...); wrote.Code != 0 {
		l.T.Fatal(wrote)
	}
	l.On(harness.LoginNodes, "cd access-kit; ./install.sh $LAB/bin/hpcanary; cat sshd_match.conf >>/etc/ssh/sshd_config; sshd -t")
	l.On(harness.ComputeNodes, "install -D bin/hpcanary /mnt/site/hpcanary")
	l.StopService(harness.LoginNodes, "sshd")
	l.StartService(harness.LoginNodes, "sshd")
}

func policyRefusals(l *harness.Lab) string {
	l.T.Helper()
	return l.On(harness.LoginNodes, "cat /var/log/hpcanary-agent.log")
}

// sendToAgent gives the agent a request that no config would lead to.
func sendToAgent(l *harness.Lab, fields string) (reply agent.Reply) {
	l.T.Helper()
	const nonce = "0123456789abcdef"
	request := `{"protocol": 1, "nonce": "` + nonce + `", "limit_ns": 20000000000, ` + fields + `}`
	_, framed, _ := strings.Cut(l.On("outside", "echo "+process.Quote(request)+" | ssh "+"login1.lab.test"), agent.ReplyPrefix(nonce))
	if err := json.Unmarshal([]byte(framed), &reply); err != nil {
		l.T.Fatal(err, framed)
	}
	return reply
}

func TestLabEveryKindPassesUnderTheKit(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(restrictedCluster, restrictedChecks...)
	installKit(l, "--reservation=maint")
	l.Probe().ExpectAllPass()
	l.ReserveForMaintenance("canary")
	l.Probe("batch", "far", "--reservation=maint").ExpectAllPass()
	if refused := policyRefusals(l); refused != "" {
		t.Errorf("the policy refused: %s", refused)
	}
	l.ExpectNothingLeft()
}

func TestLabTheKitRefusesWhatTheConfigDidNotAskFor(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(restrictedCluster, restrictedChecks...)
	installKit(l)
	l.AsCanary("ln -s /home/canary /mnt/scratch/canary/link")
	refused := []struct{ check, why string }{
		{"kind: job, queue: debug", `the queue "debug"`},
		{"kind: job", "without a queue"},
		{"kind: job, queue: standard, args: [--account=ops]", "the arguments"},
		{"kind: job, queue: standard, reservation: maint", "the reservation"},
		{"kind: job, queue: standard, nodes: 3", "max_nodes"},
		{"kind: job, queue: standard, walltime: 30m", "max_time"},
		{"kind: job, queue: standard, args: [--time=60]", "max_time"},
		{"kind: command, from: login, command: 'echo in $SITE'", "login_commands"},
		{"kind: command, from: login, command: id", `the command "id"`},
		{"kind: command, from: compute, queue: standard, command: 'echo $SITE; id'", "the command"},
		{"kind: storage, path: /home/canary", `the path "/home/canary"`},
		{"kind: storage, path: /mnt/scratch/canary2", `the path "/mnt/scratch/canary2"`},
		{"kind: storage, path: /mnt/scratch/canary/link", "which a link leads to /home/canary"},
		{"kind: storage, from: compute, queue: standard, path: /mnt/scratch/canary/link/new", "which a link leads to /home/canary/new"},
		{"kind: storage, path: /mnt/scratch/canary, size: 8MiB", "max_file_size"},
		{"kind: fabric, queue: standard, size: 8MiB", "max_fabric_size"},
		{"kind: dns, from: login, query: login1.lab.test", "the lookup"},
	}
	var checks []string
	for i, refusal := range refused {
		checks = append(checks, fmt.Sprintf("c%d: {%s}", i, refusal.check))
	}
	l.ConfigureCluster(restrictedCluster, checks...)
	report, log := l.Probe(), policyRefusals(l)
	for i, refusal := range refused {
		report.Expect(fmt.Sprint("c", i), "unknown policy", refusal.why)
		if !strings.Contains(refusal.check, "link/new") { // a compute node logs to its own syslog
			harness.Contains(t, log, refusal.why, "from=10.77.0.2")
		}
	}
	for keys, why := range map[string]string{"setup: id": "the setup line", "workdir: /tmp/other": "the workdir", "batch_cluster: other": "the cluster"} {
		l.ConfigureCluster("login: {"+harness.LabLogin+"}, batch: slurm, agent: /mnt/site/hpcanary, "+keys, "batch: {kind: job, queue: standard}")
		l.Probe().Expect("batch", "unknown policy", why)
	}
	if jobs, written := l.JobsEverSubmitted(), l.AsCanary("ls -A"); jobs != 1 || written != ".hpcanary" {
		t.Errorf("want only the job that met the link, and only the workdir; got %d jobs and %q", jobs, written)
	}
}

func TestLabTheKitsKeyCanDoNothingElse(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(restrictedCluster, restrictedChecks...)
	installKit(l)
	l.On("outside", "ip addr add 10.77.0.3/24 dev eth0")
	for _, attempt := range []string{
		"ssh login1.lab.test touch marker", "echo touch marker | ssh login1.lab.test", "ssh -tt login1.lab.test touch marker",
		"scp hpcanary.yaml login1.lab.test:marker", "scp -O hpcanary.yaml login1.lab.test:marker",
		"ssh -W login2:22 login1.lab.test", "ssh -b 10.77.0.3 login1.lab.test exit",
	} {
		if result := l.Try("outside", "exec </dev/null; timeout 10 sh -c "+process.Quote(attempt)); result.Code == 0 || l.AsCanary("ls") != "" {
			t.Errorf("%s was allowed: %s", attempt, result)
		}
	}
	harness.Contains(t, policyRefusals(l), `asked to run "touch marker"`)

	const site = `"site": {"workdir": "~/.hpcanary"}, `
	for fields, why := range map[string]string{
		site + `"measure": {"limit_ns": 1000000000, "storage": {"path": "/mnt/scratch/canary/../..", "bytes": 4096}}`: "without ..",
		site + `"remove": {"tokens": ["../.."]}`: "not a job's token",
		site + `"submit": {"token": "0123456789abcdef", "queue": "standard", "nodes": 1, "walltime_ns": 1, "script": "true"}`: "script",
	} {
		if reply := sendToAgent(l, fields); reply.Fault == nil || reply.Fault.Reason != results.ReasonPolicy {
			t.Errorf("%s got %+v", fields, reply)
		}
		harness.Contains(t, policyRefusals(l), why)
	}

	l.FillCluster()
	sendToAgent(l, site+`"submit": {"token": "0123456789abcdef", "queue": "standard", "nodes": 1, "walltime_ns": 1}`)
	l.AwaitCanaries(1)
	sendToAgent(l, site+`"remove": {"tokens": ["0123456789abcdef"]}`)
	l.AwaitCanaries(0) // or it would no longer count toward max_jobs
	l.EmptyCluster()

	l.On(harness.LoginNodes, "rm -f /home/canary/.hpcanary/.jobs_per_hour; sed -i 's/^jobs_per_hour:.*/jobs_per_hour: 1/' /etc/hpcanary/policy.yaml")
	l.Probe("batch").ExpectAllPass()
	l.Probe("batch").Expect("batch", "unknown policy", "jobs_per_hour")
	l.On(harness.LoginNodes, "chown canary /etc/hpcanary/policy.yaml")
	l.Probe("near").Expect("near", "unknown policy", "others than root")
}

func TestLabSweepUnderTheKit(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(withMPI+", agent: /mnt/site/hpcanary", sweptBatch, sweptScratch, sweptFabric, sweptMPI)
	installKit(l, "--max-nodes=3", "--reservation=maint")
	l.ReserveForMaintenance("canary")
	l.Probe("--suite=s", "--nodes=all", "--reservation=maint", "--deadline=8m").ExpectGo(4)
	if refused := policyRefusals(l); refused != "" {
		t.Errorf("the policy refused: %s", refused)
	}
	l.ConfigureCluster(withMPI+", agent: /mnt/site/hpcanary", "launcher: {kind: fabric, transport: mpi, launcher: id, size: 1MiB, timeout: 20s}", "compiler: {kind: fabric, transport: mpi, compiler: id, size: 1MiB, timeout: 20s}")
	report := l.Probe()
	report.Expect("launcher", "unknown policy", "mpi_launchers")
	report.Expect("compiler", "unknown policy", "mpi_compilers")
}
