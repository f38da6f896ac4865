package lab

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
	"hpcanary/test/harness"
)

const restrictedCluster = harness.SlurmCluster + ", " + kitAgent + ", setup: 'export SITE=lab'"

var restrictedChecks = []string{
	"login: {kind: ssh, vitals: true}",
	"bare: {kind: ssh, proof: exit}",
	"dns: {kind: dns, from: login, query: login.lab.test}",
	"batch: {kind: job, queue: standard, args: [--account=ops, --comment=x]}",
	"wide: {kind: job, queue: standard, nodes: 2}",
	"near: {kind: storage, " + onScratch + "}",
	"far: {kind: storage, from: compute, queue: standard, " + onScratch + "}",
	"fabric: {kind: fabric, queue: standard, size: 1MiB}",
	"nodes: {kind: nodes}",
	"controller: {kind: controller, max_user_rate: 1000}",
	"site: {kind: command, from: login, command: 'echo $SITE', expect: lab}",
	"inside: {kind: command, from: compute, queue: standard, command: 'echo in $SITE', expect: lab}",
}

// installKit writes an access kit for the present config, and installs it by the kit's own instructions, unchanged.
func installKit(l *harness.Lab, flags ...string) {
	l.T.Helper()
	args := append([]string{"access-kit", "--from=10.77.0.2"}, flags...)
	l.MustRun(args...)
	l.On(harness.LoginNodes, `cd access-kit
		./install.sh $LAB/bin/hpcanary
		cat sshd_match.conf >>/etc/ssh/sshd_config
		sshd -t`)
	l.On(harness.ComputeNodes, "install -D bin/hpcanary /mnt/site/hpcanary")
	l.RestartService(harness.LoginNodes, "sshd")
}

// policyRefusals returns what the agents on the login nodes have logged.
func policyRefusals(l *harness.Lab) string {
	l.T.Helper()
	return l.On(harness.LoginNodes, "cat /var/log/hpcanary-agent.log")
}

func expectNoPolicyRefusal(l *harness.Lab) {
	l.T.Helper()
	refusals := policyRefusals(l)
	if refusals != "" {
		l.T.Errorf("the policy refused: %s", refusals)
	}
}

// sendToAgent gives the agent on login1 a request with these fields, which no config would lead to.
func sendToAgent(l *harness.Lab, fields string) agent.Reply {
	l.T.Helper()
	const nonce = "0123456789abcdef"
	const common = `"protocol": 1, "nonce": "` + nonce + `", "limit_ns": 20000000000, "site": {"workdir": "~/.hpcanary"}`
	request := "{" + common + ", " + fields + "}"
	printed := l.On("outside", "echo "+process.Quote(request)+" | ssh login1.lab.test")
	_, reply, _ := strings.Cut(printed, agent.ReplyPrefix(nonce))
	return harness.Decode[agent.Reply](l.T, reply)
}

func isRefusedByPolicy(reply agent.Reply) bool {
	return reply.Fault != nil && reply.Fault.Reason == results.ReasonPolicy
}

func TestLabEveryKindPassesUnderTheKit(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(restrictedCluster, restrictedChecks...)
	installKit(l, "--reservation=maint")
	l.Probe().ExpectAllPass()
	l.ReserveForMaintenance("canary")
	l.Probe("batch", "far", "--reservation=maint").ExpectAllPass()
	expectNoPolicyRefusal(l)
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
	report := l.Probe()
	log := policyRefusals(l)
	for i, refusal := range refused {
		report.Expect(fmt.Sprint("c", i), "unknown policy", refusal.why)
		if !strings.Contains(refusal.check, "link/new") { // a compute node logs to its own syslog
			harness.Contains(t, log, refusal.why, "from=10.77.0.2")
		}
	}

	for keys, why := range map[string]string{
		"setup: id":            "the setup line",
		"workdir: /tmp/other":  "the workdir",
		"batch_cluster: other": "the cluster",
	} {
		l.ConfigureCluster(harness.SlurmCluster+", "+kitAgent+", "+keys, "batch: {kind: job, queue: standard}")
		l.Probe().Expect("batch", "unknown policy", why)
	}

	jobs := l.JobsEverSubmitted()
	written := l.AsCanary("ls -A")
	if jobs != 1 || written != ".hpcanary" {
		t.Errorf("want only the job that met the link, and only the workdir; got %d jobs and %q", jobs, written)
	}
}

func TestLabTheKitsKeyCanDoNothingElse(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureCluster(restrictedCluster, restrictedChecks...)
	installKit(l)

	// The key gives no shell, no copy and no tunnel, and works from no other address.
	l.On("outside", "ip addr add 10.77.0.3/24 dev eth0")
	for _, attempt := range []string{
		"ssh login1.lab.test touch marker",
		"echo touch marker | ssh login1.lab.test",
		"ssh -tt login1.lab.test touch marker",
		"scp hpcanary.yaml login1.lab.test:marker",
		"scp -O hpcanary.yaml login1.lab.test:marker",
		"ssh -W login2:22 login1.lab.test",
		"ssh -b 10.77.0.3 login1.lab.test exit",
	} {
		tried := l.Try("outside", "exec </dev/null; timeout 10 sh -c "+process.Quote(attempt))
		if tried.Code == 0 || l.AsCanary("ls") != "" {
			t.Errorf("%s was allowed: %s", attempt, tried)
		}
	}
	harness.Contains(t, policyRefusals(l), `asked to run "touch marker"`)

	expectRefused := func(fields, why string) {
		t.Helper()
		reply := sendToAgent(l, fields)
		if !isRefusedByPolicy(reply) {
			t.Errorf("%s got %+v", fields, reply)
		}
		harness.Contains(t, policyRefusals(l), why)
	}
	const job = `"token": "0123456789abcdef", "queue": "standard", "nodes": 1, "walltime_ns": 1`
	expectRefused(`"measure": {"limit_ns": 1000000000, "storage": {"path": "/mnt/scratch/canary/../..", "bytes": 4096}}`, "without ..")
	expectRefused(`"remove": {"tokens": ["../.."]}`, "not a job's token")
	expectRefused(`"submit": {`+job+`, "script": "true"}`, "script")

	// Removing a job's folder cancels the job, or else it would wait on and no longer count toward max_jobs.
	l.FillCluster()
	sendToAgent(l, `"submit": {`+job+`}`)
	l.AwaitCanaries(1)
	sendToAgent(l, `"remove": {"tokens": ["0123456789abcdef"]}`)
	l.AwaitCanaries(0)
	l.EmptyCluster()

	l.On(harness.LoginNodes, `rm -f /home/canary/.hpcanary/.jobs_per_hour
		sed -i 's/^jobs_per_hour:.*/jobs_per_hour: 1/' /etc/hpcanary/policy.yaml`)
	l.Probe("batch").ExpectAllPass()
	l.Probe("batch").Expect("batch", "unknown policy", "jobs_per_hour")

	l.On(harness.LoginNodes, "chown canary /etc/hpcanary/policy.yaml")
	l.Probe("near").Expect("near", "unknown policy", "others than root")
}

func TestLabSweepUnderTheKit(t *testing.T) {
	l := harness.NewLab(t)
	const cluster = withMPI + ", " + kitAgent
	l.ConfigureCluster(cluster, sweptBatch, sweptScratch, sweptFabric, sweptMPI)
	installKit(l, "--max-nodes=3", "--reservation=maint")
	l.ReserveForMaintenance("canary")
	l.Sweep("--reservation=maint", "--deadline=8m").ExpectGo(4)
	expectNoPolicyRefusal(l)

	l.ConfigureCluster(cluster,
		"launcher: {kind: fabric, transport: mpi, launcher: id, size: 1MiB, timeout: 20s}",
		"compiler: {kind: fabric, transport: mpi, compiler: id, size: 1MiB, timeout: 20s}")
	report := l.Probe()
	report.Expect("launcher", "unknown policy", "mpi_launchers")
	report.Expect("compiler", "unknown policy", "mpi_compilers")
}
