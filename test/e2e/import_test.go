package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// holdsResults reports whether the store has any raw result, as against summaries of days.
func holdsResults(p *harness.Prober) bool {
	p.T.Helper()
	return strings.Contains(p.MustRun("export"), `"valid_until"`)
}

func TestPrunedDaysTravelAsSummariesAndCountOnce(t *testing.T) {
	t.Parallel()
	const config = "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1'], cron: '0 0 1 1 *'}}"
	const from, to = "--from=2025-03-02", "--to=2025-03-04"
	report := func(p *harness.Prober, flags ...string) string {
		t.Helper()
		return p.MustRun(append([]string{"report", from, to, "--format=csv"}, flags...)...)
	}
	raw := newGenerator(1, 1)
	raw.addRounds("port", time.Hour, 1, func(at time.Time) []results.Result {
		var result results.Result
		result.Status = results.Statuses()[at.Hour()%4]
		result.Notes.Set("token", at.String())
		return []results.Result{result}
	})
	p := harness.NewProber(t, config)
	p.Write("raw.jsonl", raw.String())
	p.MustRun("import", "raw.jsonl")
	want := report(p)
	p.Write("part.jsonl", p.MustRun("export", from, to))

	p.AgeImports()
	daemon := p.StartDaemon()
	harness.Eventually(t, "the daemon to prune", func() bool { return !holdsResults(p) })
	daemon.Stop("TERM")
	p.Write("pruned.jsonl", p.MustRun("export"))
	p.MustRun("import", "raw.jsonl")

	both := harness.NewProber(t, config)
	both.MustRun("import", p.Dir+"/raw.jsonl")
	both.MustRun("import", p.Dir+"/pruned.jsonl")

	for how, got := range map[string]string{
		"pruned, then imported again":  report(p),
		"from summaries alone":         report(p, "--input=pruned.jsonl"),
		"from part of the raw results": report(p, "--input=part.jsonl"),
		"from both":                    report(both),
	} {
		if got != want {
			t.Errorf("%s: want\n%s\ngot\n%s", how, want, got)
		}
	}
}

func TestABadLineIsNamedAndNothingIsImported(t *testing.T) {
	t.Parallel()
	const good = `{"check": "c", "status": "pass", "start": "2027-03-09T02:00:00Z", "valid_until": "2027-03-09T03:00:00Z"}`
	lines := []string{good}
	complaints := []string{"nothing was imported"}
	addBadLine := func(old, replacement, complaint string) {
		lines = append(lines, strings.ReplaceAll(good, old, replacement))
		complaints = append(complaints, fmt.Sprintf("bad.jsonl:%d: %s", len(lines), complaint))
	}
	addBadLine("pass", "ok", `"ok" is not a status`)
	addBadLine("T03", "T01", "valid_until is before start")
	addBadLine("02:00:00Z", "02:00:00", "start: ")
	addBadLine(`"check"`, `"chek"`, `the key "chek"`)
	addBadLine(`"c"`, `"=c()"`, `"=c()" is not a name`)
	addBadLine(`"c"`, "7", "check cannot be a number")
	addBadLine("}", "", "it is not a JSON object")
	addBadLine("2027", "1900", "a time is missing, or")

	p := harness.NewProber(t, "checks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	p.Write("bad.jsonl", strings.Join(lines, "\r\n"))
	harness.ExpectError(t, p.Run("import", "bad.jsonl"), complaints...)
	if holdsResults(p) {
		t.Error("something was imported")
	}
}

func TestAnExportThatIsCutAtALinesEndIsRefused(t *testing.T) {
	t.Parallel()
	const config = "checks: {c: {kind: command, command: 'true'}}"
	source := harness.NewProber(t, config)
	source.MustRun("probe")
	whole := source.MustRun("export")
	lines := slices.Collect(strings.Lines(whole))

	p := harness.NewProber(t, config)
	for kept := 1; kept < len(lines); kept++ {
		p.Write("cut.jsonl", strings.Join(lines[:kept], "")+whole) // a whole export after it does not hide that
		harness.ExpectError(t, p.Run("import", "cut.jsonl"), "cut short")
	}
	harness.ExpectError(t, p.Run("report", "--input=cut.jsonl"), "cut short")
	if holdsResults(p) {
		t.Error("something was imported")
	}
	p.Write("twice.jsonl", whole+whole)
	p.MustRun("import", "twice.jsonl")
}

func TestImportsAddUpHoweverTheyAreCut(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "vantage: v\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	add := func(lines ...string) {
		t.Helper()
		p.Write("in.jsonl", strings.Join(lines, "\n"))
		p.MustRun("import", "in.jsonl")
	}
	result := func(target, status string, fromHour, untilHour int) string {
		const line = `{"check": "port", "target": %q, "status": %q, ` +
			`"start": "2025-03-01T%02d:00:00Z", "valid_until": "2025-03-01T%02d:00:00Z"}`
		return fmt.Sprintf(line, target, status, fromHour, untilHour)
	}
	expectHours := func(up, down float64) {
		t.Helper()
		got := p.Figures("report", "--month=2025-03").Checks[0]
		if got.Up != 3600*up || got.Down != 3600*down {
			t.Errorf("want %vh up and %vh down, got %+v", up, down, got)
		}
	}
	add(result("x", "pass", 0, 10))
	expectHours(10, 0)
	add(result("y", "fail", 2, 3)) // y is silent after that, so the rest is unknown
	expectHours(2, 1)
	add(result("y", "pass", 5, 10), result("y", "fail", 2, 3))
	expectHours(7, 1)

	// Another prober's window changes nothing.
	add(`{"record": "maintenance", "id": "m1", "vantage": "other", ` +
		`"from": "2025-03-01T00:00:00Z", "to": "2025-03-02T00:00:00Z", "declared": "2025-02-01T00:00:00Z"}`)
	expectHours(7, 1)
}
