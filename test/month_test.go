package test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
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

func failure(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: message}
}

// each writes a check's rounds. The prober is off for 3 hours on the 25th.
func (g *generator) each(check string, every time.Duration, seconds float64, round func(at time.Time) []results.Result) {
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
	g.each("login", 2*time.Minute, 0.4, func(at time.Time) []results.Result {
		round := []results.Result{{Target: "192.0.2.11"}, {Target: "192.0.2.12"}}
		for i := range round {
			if homeHangs(at) {
				round[i].Finding = failure(results.ReasonTimeout, "session", "it took the key, then said \"<script>=1+1\x1b[2J\" and no more for 20s")
			}
		}
		return round
	})
	g.each("home", 2*time.Minute, 0.05, func(at time.Time) []results.Result {
		if during(at, 12, 14, 2) {
			return []results.Result{{Finding: failure(results.ReasonHung, "create", "/home hung")}}
		} else if homeHangs(at) {
			return []results.Result{{Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked}}}
		}
		return []results.Result{{}}
	})
	g.each("batch", 15*time.Minute, 8, func(at time.Time) []results.Result {
		job := results.Result{Notes: results.Notes{{Name: "token", Value: fmt.Sprint(at.Unix())}}}
		if planned(at) {
			job.Finding = failure(results.ReasonMaintenance, "queue", "its nodes are reserved")
			job.Notes[0].Value = "waits"
		} else if homeHangs(at) {
			job = results.Result{Finding: results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked}}
		}
		return []results.Result{job}
	})
	g.each("nodes", 15*time.Minute, 0.1, func(at time.Time) []results.Result {
		return []results.Result{{Target: "all", Values: results.Measures{{Name: "total", Value: 64}, {Name: "available", Value: float64(64 - at.Day()/20)}}}}
	})
	g.each("scratch", time.Hour, 0.3, func(at time.Time) []results.Result {
		return g.onNodes(0, 64, failure(results.ReasonNotMounted, "mount", "/scratch is not mounted"), func(node int) bool {
			return hasOldClient(node) && at.Day() >= 19 && at.Day() <= 22 && at.Hour() == 2
		})
	})
	for check, isBad := range []func(int) bool{func(node int) bool { return node%5 == 0 }, func(node int) bool { return node > 48 }} {
		g.each([]string{"module", "burn"}[check], 15*time.Minute, 2, func(at time.Time) []results.Result {
			return g.onNodes(int(at.Unix()/900), 1, failure(results.ReasonExit, "", "it ended with status 1"), func(node int) bool { return isBad(node) && g.random.IntN(15) == 0 })
		})
	}
	return g.String()
}

// mustRun returns what a command printed.
func (p *prober) mustRun(args ...string) string {
	p.t.Helper()
	result := p.run(args...)
	if result.code != 0 {
		p.t.Fatalf("%v: %s", args, result)
	}
	return result.stdout
}

type figures struct {
	Checks, Services []lineFigures
	Incidents        []incidentFigures
}

type lineFigures struct {
	Check, Service string
	Up             float64 `json:"up_seconds"`
	Down           float64 `json:"down_seconds"`
	Scheduled      float64 `json:"scheduled_seconds"`
	Unknown        float64 `json:"unknown_seconds"`
	Degraded       float64 `json:"degraded_seconds"`
	Blocked        float64 `json:"blocked_seconds"`
	Availability   *float64
	Adjusted       struct {
		Availability *float64
		Excused      float64 `json:"excused_seconds"`
	}
}

type incidentFigures struct {
	ID, Check, State, Severity string
	Blocked, Targets           []string
}

func (p *prober) figures(args ...string) (found figures) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.mustRun(append(args, "--format=json")...)), &found); err != nil {
		p.t.Fatal(err)
	}
	return found
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestAGeneratedMonth(t *testing.T) {
	t.Parallel()
	p := newProber(t, monthConfig)
	p.write("month.jsonl", generateMonth())
	contains(t, p.mustRun("import", "month.jsonl"), "derived")
	contains(t, oneLine(p.mustRun("incident", "show", "scratch-20250321-020000")), "The same 6 nodes, c[03,14,25,36,47,58]", "02:00 (Europe/London)", "4 nights running",
		"All 6 nodes that failed have the older client 2.12.9", "hpcanary probe scratch --nodes 'c[03,14,25,36,47,58]'")
	contains(t, oneLine(p.mustRun("incident", "show", "burn")), "the nodes lie in roomD")
	contains(t, oneLine(p.mustRun("incident", "show", "module")), "the older kernel 5.14.0-362")
	contains(t, oneLine(p.mustRun("incident", "show", "login")), "timeout, in session", "all 2 targets", "home failed (hung) in the same minute", "Blocked batch, home")

	contains(t, p.mustRun("maintenance", "add", "batch", "--from=2025-03-18 08:00", "--for=10h", "--why=<b>upgrade"), "DECLARED LATE", "OVERRAN by 1h")
	p.mustRun("incident", "note", "login", "--responsible=outside", "--why==cmd() <i>filer", "--by=ops")
	month := []string{"report", "--month=2025-03"}
	users := p.figures(month...).Services[0]
	if users.Down != 46*60+3600 || users.Scheduled != 36000 || users.Up+users.Down+users.Scheduled+users.Unknown != 31*86400-3600 || *users.Adjusted.Availability <= *users.Availability {
		t.Errorf("got %+v", users)
	}
	for format, words := range map[string][]string{"text": {"ARGO's", "MISSED"}, "csv": {"availability_worst", "\nlogin,"}, "html": {"&lt;script&gt;", "&lt;b&gt;upgrade", "&lt;i&gt;filer"}} {
		text := p.mustRun(append(month, "--format="+format)...)
		contains(t, text, words...)
		if strings.Contains(text, "<script") || strings.Contains(text, "\x1b") || strings.Contains(text, "://") {
			t.Errorf("the %s holds markup, an escape or a link", format)
		}
	}

	export := p.mustRun("export")
	csv := p.mustRun(append(month, "--format=csv")...)
	other := newProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	other.write("all.jsonl", export)
	other.mustRun("import", "all.jsonl")
	if other.mustRun("export") != export || other.mustRun(append(month, "--format=csv")...) != csv {
		t.Error("an import of the export differs from it")
	}
	contains(t, other.mustRun("import", "all.jsonl"), "Imported 0 results")
}

func TestPrunedDaysTravelAsSummariesAndCountOnce(t *testing.T) {
	t.Parallel()
	const config = "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 0 1 1 *'}}"
	p := newProber(t, config)
	period := []string{"report", "--from=2025-03-02", "--to=2025-03-04", "--format=csv"}
	g := &generator{random: rand.New(rand.NewPCG(1, 1))}
	g.each("port", time.Hour, 1, func(at time.Time) []results.Result {
		return []results.Result{{Finding: results.Finding{Status: results.Statuses()[at.Hour()%4]}, Notes: results.Notes{{Name: "token", Value: at.String()}}}}
	})
	p.write("raw.jsonl", g.String())
	p.mustRun("import", "raw.jsonl")
	want := p.mustRun(period...)
	p.write("part.jsonl", p.mustRun("export", period[1], period[2]))
	daemon := p.daemon()
	eventually(t, "the daemon to prune", func() bool { return !strings.Contains(p.mustRun("export"), `"valid_until"`) })
	daemon.stop("TERM")
	p.write("pruned.jsonl", p.mustRun("export"))
	p.mustRun("import", "raw.jsonl")
	both := newProber(t, config)
	both.mustRun("import", p.dir+"/raw.jsonl")
	both.mustRun("import", p.dir+"/pruned.jsonl")
	for how, got := range map[string]string{
		"pruned, then imported again": p.mustRun(period...), "from summaries alone": p.mustRun(append(period, "--input=pruned.jsonl")...),
		"from part of the raw results": p.mustRun(append(period, "--input=part.jsonl")...), "from both": both.mustRun(period...),
	} {
		if got != want {
			t.Errorf("%s: want\n%s\ngot\n%s", how, want, got)
		}
	}
}

func TestABadLineIsNamedAndNothingIsImported(t *testing.T) {
	t.Parallel()
	p := newProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	const good = `{"check": "c", "status": "pass", "start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z"}`
	lines := []string{good}
	wanted := []string{"nothing was imported"}
	for change, words := range map[[2]string]string{
		{"pass", "ok"}: `"ok" is not a status`, {"T03", "T01"}: "valid_until is before start", {"02:00:00Z", "02:00:00"}: "start: ", {`"check"`, `"chek"`}: `the key "chek"`,
		{`"c"`, `"=c()"`}: `"=c()" is not a name`, {`"c"`, "7"}: "check cannot be a number", {"}", ""}: "it is not a JSON object", {"2027", "1900"}: "a time is missing, or",
	} {
		lines = append(lines, strings.ReplaceAll(good, change[0], change[1]))
		wanted = append(wanted, fmt.Sprintf("bad.jsonl:%d: %s", len(lines), words))
	}
	p.write("bad.jsonl", strings.Join(lines, "\r\n"))
	refused := p.run("import", "bad.jsonl")
	contains(t, refused.stderr, wanted...)
	if refused.code != 3 || strings.Contains(p.mustRun("export"), `"valid_until"`) {
		t.Errorf("something was imported: %s", refused)
	}
}

func TestImportsAddUpHoweverTheyAreCut(t *testing.T) {
	t.Parallel()
	p := newProber(t, "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	add := func(lines ...string) {
		t.Helper()
		p.write("in.jsonl", strings.Join(lines, "\n"))
		p.mustRun("import", "in.jsonl")
	}
	result := func(target, status string, from, until int) string {
		return fmt.Sprintf(`{"check": "port", "target": %q, "status": %q, "start": "2025-03-01T%02d:00:00Z", "valid_until": "2025-03-01T%02d:00:00Z"}`, target, status, from, until)
	}
	expect := func(up, down float64) {
		t.Helper()
		if got := p.figures("report", "--month=2025-03").Checks[0]; got.Up != 3600*up || got.Down != 3600*down {
			t.Errorf("want %vh up and %vh down, got %+v", up, down, got)
		}
	}
	add(result("x", "pass", 0, 10))
	expect(10, 0)
	add(result("y", "fail", 2, 3)) // and then it is silent
	expect(2, 1)
	add(result("y", "pass", 5, 10), result("y", "fail", 2, 3))
	expect(7, 1)
	add(`{"record": "maintenance", "id": "m1", "vantage": "other", "from": "2025-03-01T00:00:00Z", "to": "2025-03-02T00:00:00Z", "declared": "2025-02-01T00:00:00Z"}`)
	expect(7, 1)
}
