package e2e

import (
	"fmt"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// monthConfig is never probed: its results are made up, and imported.
const monthConfig = `vantage: mon1
timezone: Europe/London
clusters:
  hawk:
    batch: slurm
    login: {host: login.invalid}
    groups: {roomA: "c[01-16]", roomB: "c[17-32]", roomC: "c[33-48]", roomD: "c[49-64]"}
services: {users: {all_of: [login, batch]}}
availability: {targets: {users: 99.5%, nodes: 98%}}
checks:
  login:   {kind: ssh, every: 2m}
  home:    {kind: storage, path: /home/canary, mount: /home, every: 2m, needs: [login]}
  batch:   {kind: job, needs: [login]}
  nodes:   {kind: nodes, every: 15m}
  scratch: {kind: storage, from: compute, path: /scratch/canary, mount: /scratch, nodes: 64, every: 1h}
  module:  {kind: command, from: compute, command: module avail}
  burn:    {kind: command, from: compute, command: burn}`

// What is wrong in the month, and with which of its 64 nodes.

func homeHangs(at time.Time) bool     { return during(at, 12, 14, 46*time.Minute) }
func inMaintenance(at time.Time) bool { return during(at, 18, 8, 11*time.Hour) }
func hasOldClient(node int) bool      { return node%11 == 3 }
func hasOldKernel(node int) bool      { return node%5 == 0 }
func isInRoomD(node int) bool         { return node > 48 }

var blocked = results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked}

func generateMonth() string {
	g := newGenerator(5, 6)
	g.addRounds("login", 2*time.Minute, 0.4, loginRound)
	g.addRounds("home", 2*time.Minute, 0.05, homeRound)
	g.addRounds("batch", 15*time.Minute, 8, batchRound)
	g.addRounds("nodes", 15*time.Minute, 0.1, nodesRound)
	g.addRounds("scratch", time.Hour, 0.3, g.scratchRound)
	g.addRounds("module", 15*time.Minute, 2, g.commandRound(hasOldKernel))
	g.addRounds("burn", 15*time.Minute, 2, g.commandRound(isInRoomD))
	return g.String()
}

func loginRound(at time.Time) []results.Result {
	var finding results.Finding
	if homeHangs(at) {
		const message = "it took the key, then said \"<script>=1+1\x1b[2J\" and no more for 20s"
		finding = harness.Failure(results.ReasonTimeout, "session", message)
	}
	return []results.Result{{Target: "192.0.2.11", Finding: finding}, {Target: "192.0.2.12", Finding: finding}}
}

// homeRound sees the hang once. After that the failed login blocks it.
func homeRound(at time.Time) []results.Result {
	var result results.Result
	switch {
	case during(at, 12, 14, 2*time.Minute):
		result.Finding = harness.Failure(results.ReasonHung, "create", "/home hung")
	case homeHangs(at):
		result.Finding = blocked
	}
	return []results.Result{result}
}

// batchRound has a new job each time, but for the one job that waits through the maintenance.
func batchRound(at time.Time) []results.Result {
	var job results.Result
	switch {
	case inMaintenance(at):
		job.Finding = harness.Failure(results.ReasonMaintenance, "queue", "its nodes are reserved")
		job.Notes.Set("token", "waits")
	case homeHangs(at):
		job.Finding = blocked
	default:
		job.Notes.Set("token", fmt.Sprint(at.Unix()))
	}
	return []results.Result{job}
}

// nodesRound loses one node on the 20th.
func nodesRound(at time.Time) []results.Result {
	available := float64(64 - at.Day()/20)
	values := results.Measures{{Name: "total", Value: 64}, {Name: "available", Value: available}}
	return []results.Result{{Target: "all", Values: values}}
}

// scratchRound fails on the nodes with the old client, at two o'clock on four nights.
func (g *generator) scratchRound(at time.Time) (round []results.Result) {
	isBadHour := at.Day() >= 19 && at.Day() <= 22 && at.Hour() == 2
	unmounted := harness.Failure(results.ReasonNotMounted, "mount", "/scratch is not mounted")
	for node := 1; node <= 64; node++ {
		round = append(round, g.nodeResult(node, isBadHour && hasOldClient(node), unmounted))
	}
	return round
}

// commandRound visits the nodes in turn, and fails now and then on those that are bad.
func (g *generator) commandRound(isBad func(node int) bool) func(time.Time) []results.Result {
	exited := harness.Failure(results.ReasonExit, "", "it ended with status 1")
	return func(at time.Time) []results.Result {
		node := int(at.Unix()/900)%64 + 1
		fails := isBad(node) && g.random.IntN(15) == 0
		return []results.Result{g.nodeResult(node, fails, exited)}
	}
}

// nodeResult also fails by rare chance, as noise. The import derives the verdict of the round.
func (g *generator) nodeResult(node int, fails bool, failure results.Finding) results.Result {
	result := results.Result{Target: fmt.Sprintf("c%02d", node)}
	client := "2.15.4"
	if hasOldClient(node) {
		client = "2.12.9"
	}
	kernel := "5.14.0-503"
	if hasOldKernel(node) {
		kernel = "5.14.0-362"
	}
	result.Notes = results.Notes{{Name: "client_version", Value: client}, {Name: "kernel", Value: kernel}}
	if fails || g.random.IntN(20_000) == 0 {
		result.Finding = failure
	}
	return result
}

func TestAGeneratedMonth(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, monthConfig)
	p.Write("month.jsonl", generateMonth())
	harness.Contains(t, p.MustRun("import", "month.jsonl"), "derived")

	// Each incident says what its failures share.
	expectIncident := func(name string, words ...string) {
		t.Helper()
		harness.Contains(t, harness.OneLine(p.MustRun("incident", "show", name)), words...)
	}
	expectIncident("scratch-20250321-020000",
		"The same 6 nodes, c[03,14,25,36,47,58]",
		"02:00 (Europe/London)",
		"4 nights running",
		"All 6 nodes that failed have the older client 2.12.9",
		"hpcanary probe scratch --nodes 'c[03,14,25,36,47,58]'")
	expectIncident("burn", "the nodes lie in roomD")
	expectIncident("module", "the older kernel 5.14.0-362")
	expectIncident("login", "timeout, in session", "all 2 targets", "home failed (hung) in the same minute", "Blocked batch, home")

	// A window that is declared afterwards, and a note, change the figures.
	declared := p.MustRun("maintenance", "add", "batch", "--from=2025-03-18 08:00", "--for=10h", "--why=<b>upgrade")
	harness.Contains(t, declared, "DECLARED LATE", "OVERRAN by 1h")
	p.MustRun("incident", "note", "login", "--responsible=outside", "--why==cmd() <i>filer", "--by=ops")
	users := p.Figures("report", "--month=2025-03").Services[0]
	const hour = 3600
	const month = 31*24*hour - hour // summer time begins in it
	total := users.Up + users.Down + users.Scheduled + users.Unknown
	isPartlyExcused := *users.Adjusted.Availability > *users.Availability
	if users.Down != 46*60+hour || users.Scheduled != 10*hour || total != month || !isPartlyExcused {
		t.Errorf("got %+v", users)
	}

	// No format lets markup, an escape or a link through.
	for format, words := range map[string][]string{
		"text": {"ARGO's", "MISSED"},
		"csv":  {"availability_worst", "\nlogin,"},
		"html": {"&lt;script&gt;", "&lt;b&gt;upgrade", "&lt;i&gt;filer"},
	} {
		text := p.MustRun("report", "--month=2025-03", "--format="+format)
		harness.Contains(t, text, words...)
		harness.Lacks(t, text, "<script", "\x1b", "://")
	}

	// Another prober that imports the export has the same.
	csvOf := func(prober *harness.Prober) string {
		return prober.MustRun("report", "--month=2025-03", "--format=csv")
	}
	export := p.MustRun("export")
	other := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	other.Write("all.jsonl", export)
	other.MustRun("import", "all.jsonl")
	if other.MustRun("export") != export || csvOf(other) != csvOf(p) {
		t.Error("an import of the export differs from it")
	}
	harness.Contains(t, other.MustRun("import", "all.jsonl"), "Imported 0 results")
}
