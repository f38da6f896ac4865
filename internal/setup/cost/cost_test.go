package cost

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"hpcanary/probes"
)

const sample = `
state_dir: state
timezone: Europe/London
clusters:
  hawk: {login: {host: login.invalid, user: me}, batch: slurm, ce: {ce1: {kind: arc, url: ce.invalid, proxy: p}}}
checks:
  dns: {kind: dns, query: login.invalid}
  login: {kind: ssh, every: 1m}
  batch: {kind: job, every: 15m}
  weekdays: {kind: job, cron: "0,30 9-16 * * 1-5", nodes: 4, walltime: 6m}
  nodes: {kind: nodes, every: 5s}
  soak: {kind: soak, nodes: 2, every: 10m, for: 1h}
  grid: {kind: job, via: ce1, every: 1h}
`

func readPlan(t *testing.T, text string) *probes.Plan {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := probes.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestCostsAreThoseWorkedOutByHand(t *testing.T) {
	plan := readPlan(t, sample)
	near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*b }
	const weekdays = 261 * 16 / 8760.0 // 2025 has 261 of them
	for name, want := range map[string]Cost{
		"dns":   {},
		"login": {LoginsPerHour: 60},
		"batch": {LoginsPerHour: 4, CallsPerMinute: 4.0 / 60, JobsPerMonth: 2920, NodeHoursPerMonth: 2920 * 2.0 / 60},
		"nodes": {LoginsPerHour: 720, CallsPerMinute: 24},
		"grid":  {JobsPerMonth: 730, NodeHoursPerMonth: 730 * 2.0 / 60},
		"weekdays": {
			LoginsPerHour:     weekdays,
			CallsPerMinute:    weekdays * 3 / 60,
			JobsPerMonth:      weekdays * 730,
			NodeHoursPerMonth: weekdays * 730 * 4 * 0.1,
		},
		// It has one job at a time, which is polled once a minute.
		"soak": {LoginsPerHour: 1, CallsPerMinute: (3+2)/60.0 + 2, JobsPerMonth: 730, NodeHoursPerMonth: 2 * 730},
	} {
		got := Of(plan, plan.Check(name))
		ratesMatch := near(got.LoginsPerHour, want.LoginsPerHour) && near(got.CallsPerMinute, want.CallsPerMinute)
		jobsMatch := near(got.JobsPerMonth, want.JobsPerMonth) && near(got.NodeHoursPerMonth, want.NodeHoursPerMonth)
		if !ratesMatch || !jobsMatch {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	total := OfCluster(plan, plan.Config.Clusters[0])
	submits := (4 + 3*weekdays + 3) / 60
	if !near(total.CallsPerMinute, 10+submits) || total.MostCallsPerMinute <= total.CallsPerMinute {
		t.Errorf("queries are not held to the budget: %+v", total)
	}
	if !near(total.LoginsPerHour, 785+weekdays) || !near(total.MostLoginsPerHour, 1005+weekdays) {
		t.Errorf("a failing login is tried every 15s, and a failing job 40 times an hour more: %+v", total)
	}
}

// In the lab's log, a soak of a minute made 36 logins, and a job that waited about 300 an hour.
func TestTheSystemsSSHLogsInAllThroughAJob(t *testing.T) {
	plan := readPlan(t, `state_dir: s
clusters: {a: &a {login: {host: login.invalid, system_ssh: true}, batch: slurm}, b: *a}
checks: {soak: {cluster: a, kind: soak, for: 1m, every: 1h}, job: {cluster: b, kind: job, every: 1h}}`)
	soak := Of(plan, plan.Check("soak"))
	job := OfCluster(plan, plan.Config.Clusters[1])
	if soak.LoginsPerHour != 41 || job.LoginsPerHour != 6 || job.MostLoginsPerHour != 546 {
		t.Errorf("got %+v and %+v", soak, job)
	}
}
