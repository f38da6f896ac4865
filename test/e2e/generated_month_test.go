package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

var march = time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)

// monthConfig is never probed: the results are imported.
const monthConfig = `vantage: mon1
timezone: Europe/London
clusters: {hawk: {batch: slurm, login: {host: login.invalid}, groups: {roomA: "c[01-16]", roomB: "c[17-32]", roomC: "c[33-48]", roomD: "c[49-64]"}}}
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

// generator writes a made-up month as an export.
type generator struct {
	strings.Builder
	random *rand.Rand
}

// during is for that day of March, from that hour, for so many minutes.
func during(at time.Time, day, hour, minutes int) bool {
	from := march.AddDate(0, 0, day-1).Add(time.Duration(hour) * time.Hour)
	return !at.Before(from) && at.Before(from.Add(time.Duration(minutes)*time.Minute))
}

// addRounds writes a check's rounds. The prober is off for 3 hours on the 25th.
func (g *generator) addRounds(check string, every time.Duration, seconds float64, round func(at time.Time) []results.Result) {
	for at := march; at.Month() == time.March; at = at.Add(every) {
		for _, result := range round(at) {
			result.Check = check
			result.Start = at
			result.ValidUntil = at.Add(2 * every)
			result.Seconds = seconds * (1 + g.random.ExpFloat64()/4)
			if result.Status == "" {
				result.Status = results.Pass
			}
			if line, _ := json.Marshal(result); !during(at, 25, 9, 180) {
				g.Write(append(line, '\n'))
			}
		}
	}
}

func hasOldClient(node int) bool { return node%11 == 3 }

// onNodes leaves the verdict to be derived.
func (g *generator) onNodes(first, count int, finding results.Finding, fails func(node int) bool) (round []results.Result) {
	for i := range count {
		node := (first+i)%64 + 1
		result := results.Result{Target: fmt.Sprintf("c%02d", node), Notes: results.Notes{
			{Name: "client_version", Value: map[bool]string{true: "2.12.9", false: "2.15.4"}[hasOldClient(node)]},
			{Name: "kernel", Value: map[bool]string{true: "5.14.0-362", false: "5.14.0-503"}[node%5 == 0]},
		}}
		if fails(node) || g.random.IntN(20_000) == 0 {
			result.Finding = finding
		}
		round = append(round, result)
	}
	return round
}

func generateMonth() string {
	g := &generator{random: rand.New(rand.NewPCG(5, 6))}
	homeHangs := func(at time.Time) bool { return during(at, 12, 14, 46) }
	planned := func(at time.Time) bool { return during(at, 18, 8, 11*60) }
	g.addRounds("login", 2*time.Minute, 0.4, func(at time.Time) []results.Result {
		round := []results.Result{{Target: "192.0.2.11"}, {Target: "192.0.2.12"}}
		for i := range round {
			if homeHangs(at) {
				round[i].Finding = harness.Failure(results.ReasonTimeout, "session", "it took the key, then said \"<script>=1+1\x1b[2J\" and no more for 20s")
			}
		}
		return round
	})
	g.addRounds("home", 2*time.Minute, 0.05, func(at time.Time) []results.Result {
		if during(at, 12, 14, 2) {
			return []results.Result{{Finding: harness.Failure(results.ReasonHung, "create", "/home hung")}}
		} else if homeHangs(at) {
			return []results.Result{{Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked}}}
		}
		return []results.Result{{}}
	})
	g.addRounds("batch", 15*time.Minute, 8, func(at time.Time) []results.Result {
		job := results.Result{Notes: results.Notes{{Name: "token", Value: fmt.Sprint(at.Unix())}}}
		if planned(at) {
			job.Finding = harness.Failure(results.ReasonMaintenance, "queue", "its nodes are reserved")
			job.Notes[0].Value = "waits"
		} else if homeHangs(at) {
			job = results.Result{Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked}}
		}
		return []results.Result{job}
	})
	g.addRounds("nodes", 15*time.Minute, 0.1, func(at time.Time) []results.Result {
		return []results.Result{{Target: "all", Values: results.Measures{{Name: "total", Value: 64}, {Name: "available", Value: float64(64 - at.Day()/20)}}}}
	})
	g.addRounds("scratch", time.Hour, 0.3, func(at time.Time) []results.Result {
		return g.onNodes(0, 64, harness.Failure(results.ReasonNotMounted, "mount", "/scratch is not mounted"), func(node int) bool {
			return hasOldClient(node) && at.Day() >= 19 && at.Day() <= 22 && at.Hour() == 2
		})
	})
	for check, isBad := range []func(int) bool{func(node int) bool { return node%5 == 0 }, func(node int) bool { return node > 48 }} {
		g.addRounds([]string{"module", "burn"}[check], 15*time.Minute, 2, func(at time.Time) []results.Result {
			return g.onNodes(int(at.Unix()/900), 1, harness.Failure(results.ReasonExit, "", "it ended with status 1"), func(node int) bool { return isBad(node) && g.random.IntN(15) == 0 })
		})
	}
	return g.String()
}

func TestAGeneratedMonth(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, monthConfig)
	p.Write("month.jsonl", generateMonth())
	harness.Contains(t, p.MustRun("import", "month.jsonl"), "derived")
	harness.Contains(t, harness.OneLine(p.MustRun("incident", "show", "scratch-20250321-020000")), "The same 6 nodes, c[03,14,25,36,47,58]", "02:00 (Europe/London)", "4 nights running",
		"All 6 nodes that failed have the older client 2.12.9", "hpcanary probe scratch --nodes 'c[03,14,25,36,47,58]'")
	harness.Contains(t, harness.OneLine(p.MustRun("incident", "show", "burn")), "the nodes lie in roomD")
	harness.Contains(t, harness.OneLine(p.MustRun("incident", "show", "module")), "the older kernel 5.14.0-362")
	harness.Contains(t, harness.OneLine(p.MustRun("incident", "show", "login")), "timeout, in session", "all 2 targets", "home failed (hung) in the same minute", "Blocked batch, home")

	harness.Contains(t, p.MustRun("maintenance", "add", "batch", "--from=2025-03-18 08:00", "--for=10h", "--why=<b>upgrade"), "DECLARED LATE", "OVERRAN by 1h")
	p.MustRun("incident", "note", "login", "--responsible=outside", "--why==cmd() <i>filer", "--by=ops")
	month := []string{"report", "--month=2025-03"}
	users := p.Figures(month...).Services[0]
	if users.Down != 46*60+3600 || users.Scheduled != 36000 || users.Up+users.Down+users.Scheduled+users.Unknown != 31*86400-3600 || *users.Adjusted.Availability <= *users.Availability {
		t.Errorf("got %+v", users)
	}
	for format, words := range map[string][]string{"text": {"ARGO's", "MISSED"}, "csv": {"availability_worst", "\nlogin,"}, "html": {"&lt;script&gt;", "&lt;b&gt;upgrade", "&lt;i&gt;filer"}} {
		text := p.MustRun(append(month, "--format="+format)...)
		harness.Contains(t, text, words...)
		if strings.Contains(text, "<script") || strings.Contains(text, "\x1b") || strings.Contains(text, "://") {
			t.Errorf("the %s holds markup, an escape or a link", format)
		}
	}

	export := p.MustRun("export")
	csv := p.MustRun(append(month, "--format=csv")...)
	other := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	other.Write("all.jsonl", export)
	other.MustRun("import", "all.jsonl")
	if other.MustRun("export") != export || other.MustRun(append(month, "--format=csv")...) != csv {
		t.Error("an import of the export differs from it")
	}
	harness.Contains(t, other.MustRun("import", "all.jsonl"), "Imported 0 results")
}
