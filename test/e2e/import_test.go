package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestPrunedDaysTravelAsSummariesAndCountOnce(t *testing.T) {
	t.Parallel()
	const config = "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 0 1 1 *'}}"
	p := harness.NewProber(t, config)
	period := []string{"report", "--from=2025-03-02", "--to=2025-03-04", "--format=csv"}
	g := &generator{random: rand.New(rand.NewPCG(1, 1))}
	g.addRounds("port", time.Hour, 1, func(at time.Time) []results.Result {
		return []results.Result{{Finding: results.Finding{Status: results.Statuses()[at.Hour()%4]}, Notes: results.Notes{{Name: "token", Value: at.String()}}}}
	})
	p.Write("raw.jsonl", g.String())
	p.MustRun("import", "raw.jsonl")
	want := p.MustRun(period...)
	p.Write("part.jsonl", p.MustRun("export", period[1], period[2]))
	daemon := p.StartDaemon()
	harness.Eventually(t, "the daemon to prune", func() bool { return !strings.Contains(p.MustRun("export"), `"valid_until"`) })
	daemon.Stop("TERM")
	p.Write("pruned.jsonl", p.MustRun("export"))
	p.MustRun("import", "raw.jsonl")
	both := harness.NewProber(t, config)
	both.MustRun("import", p.Dir+"/raw.jsonl")
	both.MustRun("import", p.Dir+"/pruned.jsonl")
	for how, got := range map[string]string{
		"pruned, then imported again": p.MustRun(period...), "from summaries alone": p.MustRun(append(period, "--input=pruned.jsonl")...),
		"from part of the raw results": p.MustRun(append(period, "--input=part.jsonl")...), "from both": both.MustRun(period...),
	} {
		if got != want {
			t.Errorf("%s: want\n%s\ngot\n%s", how, want, got)
		}
	}
}

func TestABadLineIsNamedAndNothingIsImported(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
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
	p.Write("bad.jsonl", strings.Join(lines, "\r\n"))
	refused := p.Run("import", "bad.jsonl")
	harness.Contains(t, refused.Stderr, wanted...)
	if refused.Code != 3 || strings.Contains(p.MustRun("export"), `"valid_until"`) {
		t.Errorf("something was imported: %s", refused)
	}
}

func TestImportsAddUpHoweverTheyAreCut(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	add := func(lines ...string) {
		t.Helper()
		p.Write("in.jsonl", strings.Join(lines, "\n"))
		p.MustRun("import", "in.jsonl")
	}
	result := func(target, status string, from, until int) string {
		return fmt.Sprintf(`{"check": "port", "target": %q, "status": %q, "start": "2025-03-01T%02d:00:00Z", "valid_until": "2025-03-01T%02d:00:00Z"}`, target, status, from, until)
	}
	expect := func(up, down float64) {
		t.Helper()
		if got := p.Figures("report", "--month=2025-03").Checks[0]; got.Up != 3600*up || got.Down != 3600*down {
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
