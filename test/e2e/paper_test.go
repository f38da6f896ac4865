package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// Only one test may have the browser at a time, so this one is not parallel.
func TestThePageInChromiumThatIsHandedOut(t *testing.T) {
	browser := harness.NewProber(t, "").StartBrowser()
	t.Run("public history", func(t *testing.T) { lookAtThePublicHistory(t, browser.For(t)) })
	t.Run("public maintenance", func(t *testing.T) { lookAtPublicMaintenance(t, browser.For(t)) })
	t.Run("static copy", func(t *testing.T) { lookAtTheStaticCopy(t, browser.For(t)) })
	t.Run("monthly report", func(t *testing.T) { lookAtAMonthlyReport(t, browser.For(t)) })
	t.Run("hand-over", func(t *testing.T) { lookAtTheHandoverPages(t, browser.For(t)) })
}

// seldom keeps a daemon from running a check while a test lasts, so that the imported results are all that there are.
func seldom() string {
	return fmt.Sprintf("cron: '0 0 1 %d *'", time.Now().AddDate(0, 6, 0).Month())
}

// story is made-up verdicts, in the form of an export.
type story struct{ strings.Builder }

// hold adds a verdict that holds for a length of time, and returns its end. A finding without a status is a pass.
func (s *story) hold(check string, from time.Time, length time.Duration, finding results.Finding) time.Time {
	end := from.Add(length)
	finding.Status = cmp.Or(finding.Status, results.Pass)
	for at := from; at.Before(end); {
		next := results.Earlier(at.Add(min(max(length/3, time.Minute), 12*time.Hour)), end)
		line, _ := json.Marshal(results.Result{Check: check, Finding: finding, Start: at, ValidUntil: next, Seconds: 0.5})
		s.Write(append(line, '\n'))
		at = next
	}
	return end
}

// passUntil adds passes up to a moment, and returns it.
func (s *story) passUntil(check string, from, to time.Time) time.Time {
	return s.hold(check, from, to.Sub(from), results.Finding{})
}

func (s *story) importInto(p *harness.Prober) {
	p.T.Helper()
	p.Write("story.jsonl", s.String())
	p.MustRun("import", "story.jsonl")
}

// noLabelsOverlap is JavaScript that is true if the labels of each axis keep apart.
const noLabelsOverlap = `$$('.axis').every(axis => [...axis.children].map(e => e.getBoundingClientRect()).filter(box => box.width)
	.every((box, i, all) => i == 0 || all[i - 1].right < box.left))`

// monthOfTargets has nine checks with a target, of which the last misses it. Its outage of ten hours has four in March.
func monthOfTargets(t *testing.T) *harness.Prober {
	config := "timezone: America/Chicago\nclusters: {hawk: {batch: local}}\nchecks:\n  batch: {kind: job}\n"
	var targets []string
	var past story
	april := time.Date(2025, 4, 1, 5, 0, 0, 0, time.UTC)
	const longMessage = "no answer from the filer in 30 seconds, though its neighbours answered within a few milliseconds"
	for i := 1; i <= 9; i++ {
		check := fmt.Sprint("service", i)
		config += "  " + check + ": {kind: tcp, targets: ['127.0.0.1:1']}\n"
		targets = append(targets, check+": 99.9%")
		at := past.passUntil(check, march, march.AddDate(0, 0, 12))
		if i == 1 {
			at = past.hold(check, at, 30*time.Hour, results.Finding{Status: results.Warn, Reason: results.ReasonSlow, Message: "slow"})
		}
		at = past.passUntil(check, at, april.Add(-4*time.Hour))
		if i == 9 {
			at = past.hold(check, at, 10*time.Hour, harness.Failure(results.ReasonTimeout, "connect", longMessage))
		}
		past.hold(check, at, 24*time.Hour, results.Finding{})
	}
	p := harness.NewProber(t, config+"availability: {targets: {"+strings.Join(targets, ", ")+"}}")
	past.importInto(p)
	p.MustRun("incident", "note", "service9", "--responsible=vendor", "--by=ops", "--why="+longMessage)
	p.MustRun("maintenance", "add", "batch", "--from=2025-03-08 22:00", "--to=2025-03-09 06:00", "--why="+longMessage)
	return p
}

func lookAtAMonthlyReport(t *testing.T, b *harness.Browser) {
	p := monthOfTargets(t)
	p.Write("march.html", p.MustRun("report", "--month=2025-03", "--format=html"))
	b.Open("file://"+p.Dir+"/march.html", harness.Wide)
	b.Screenshot("report-wide")
	harness.Contains(t, harness.OneLine(b.Eval("$('.headlines div').innerText")), "service9", "MISSED")
	b.Expect("$$('.bars rect.degraded').length", "3")
	b.Expect("$('[aria-label=Targets] tbody th').innerText", "service9")
	page := harness.OneLine(b.Text())
	harness.Contains(t, page, "These are 8 of 9, the misses first", "10h; down 4h in the period", "2025-03-09 06:00 UTC-5")

	text := harness.OneLine(p.MustRun("report", "--month=2025-03"))
	for _, output := range []string{page, text} {
		harness.Contains(t, output,
			"Availability of hawk 2025-03-01 00:00 UTC-6 to 2025-04-01 00:00 UTC-5",
			"The raw figures miss 1 of 9 targets: service9.",
			"Adjusted service9 99.9% MISSED",
			"service9 2025-03-31", "20:00:00 UTC-5", "04-01 06:00:00 4h in the period",
			"2025-03-08 22:00 UTC-6")
		harness.Lacks(t, output, "CST", "CDT")
	}

	b.LayOutForPrint("report-print")
	b.Expect("$$('td.words').filter(e => e.innerText.length > 30 && e.offsetWidth < 140).map(e => e.innerText)", "")
	b.Expect("$$('td span').filter(e => e.getClientRects().length > 1).map(e => e.innerText)", "")
	b.Expect(noLabelsOverlap, "true")
	b.Open("file://"+p.Dir+"/march.html", harness.LightPhone)
	b.Screenshot("report-phone")
	b.Expect(noLabelsOverlap, "true")

	p.Write("empty.html", p.MustRun("report", "--month=2024-03", "--format=html"))
	b.Open("file://"+p.Dir+"/empty.html", harness.LightPhone)
	b.Screenshot("report-empty")
	harness.Contains(t, b.Eval("$('.lead').innerText"), "Nothing was seen in this period")
}

// expectSelfContained requires that the open page has no script, and neither loads nor links to anything.
func expectSelfContained(t *testing.T, b *harness.Browser) {
	t.Helper()
	b.Expect("$$('script, link, img, a, [src], meta[http-equiv=refresh]').length", "0")
	b.Expect("performance.getEntriesByType('resource').length", "0")
}

func lookAtTheHandoverPages(t *testing.T, b *harness.Browser) {
	port := harness.NewSwitchablePort(t)
	p := harness.NewProber(t, "timezone: Asia/Shanghai\nclusters: {hawk: {batch: local}}\nchecks:\n  batch: {kind: job, suites: [s]}"+
		port.Check("portal", "suites: [s]"))
	open := func(name string, code int, args ...string) string {
		t.Helper()
		done := p.Run(append(args, "--format=html")...)
		harness.ExpectExit(t, done, code)
		p.Write(name+".html", done.Stdout)
		for _, screen := range []harness.Screen{harness.Phone, harness.Wide} {
			b.Open("file://"+p.Dir+"/"+name+".html", screen)
			b.Screenshot(fmt.Sprint("handover-", name, "-", screen.Width))
		}
		expectSelfContained(t, b)
		b.LayOutForPrint("handover-" + name + "-print")
		return harness.OneLine(b.Text())
	}
	expectStart := func(text, start string) {
		t.Helper()
		if !strings.HasPrefix(text, start) {
			t.Errorf("want %q first, got %s", start, text)
		}
	}
	expectStart(open("nothing-yet", 3, "status"), "UNKNOWN 2 unknown on hawk")
	expectStart(open("go", 0, "probe", "--suite=s", "--save=before"), "GO s on hawk")

	port.Break()
	noGo := open("no-go", 2, "probe", "--suite=s", "--compare=before")
	expectStart(noGo, "NO-GO s on hawk")
	harness.Contains(t, noGo, "UTC+8", "What blocks it BLOCK portal", "<img src=x onerror=alert(1)>", "Retest hpcanary probe --rerun",
		"Next Look at", "Before and after", "portal status was pass, now fail")
	plain := open("plain", 2, "probe", "portal")
	expectStart(plain, "FAIL 1 fail")
	harness.Contains(t, plain, "Next Look at")

	storeALargeSweep(t, p.Dir+"/state")
	p.MustRun("maintenance", "add", "batch", "--for=1h", "--why=new <b>firmware")
	status := open("status", 2, "status")
	expectStart(status, "FAIL 1 fail, 1 pass on hawk")
	harness.Contains(t, status, "What is wrong FAIL portal", "new <b>firmware", "nid[2048-2063,4711] (batch: slow)",
		"never brought up to date")
	b.Expect("$$('figure use.fail').length + ' ' + $$('.square use.fail').length", "17 8")
	harness.Lacks(t, p.Run("status", "portal", "--format=html").Stdout, "nid2048")
}

func TestAValueHasItsDeclaredUnit(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, `checks:
  stream:
    kind: command
    command: echo rate 12000 gpus 2
    values: {triad: {pattern: 'rate (\d+)', unit: MB/s}, gpus_without_memory: {pattern: 'gpus (\d+)'}}`)
	const values = "gpus_without_memory 2, triad 12GB/s"
	harness.Contains(t, p.MustRun("probe", "stream"), values)
	harness.Contains(t, p.MustRun("status", "stream", "--format=html"), values)
	harness.ExpectNagios(t, p.Run("status", "stream", "--format=nagios"), 0, values, "triad=12000000000B/s gpus_without_memory=2\n")
}

func TestEachTimeInTheTerminalIsUnambiguous(t *testing.T) {
	t.Parallel()
	for zone, want := range map[string]string{
		"America/Chicago": "2027-11-06 22:00 UTC-5 to 2027-11-07 06:00 UTC-6",
		"Asia/Shanghai":   "2027-11-06 22:00 to 2027-11-07 06:00 UTC+8",
		"Asia/Kolkata":    "2027-11-06 22:00 to 2027-11-07 06:00 UTC+5:30",
	} {
		p := harness.NewProber(t, "timezone: "+zone+"\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
		harness.Contains(t, p.MustRun("maintenance", "add", "--from=2027-11-06 22:00", "--to=2027-11-07 06:00"), want)
	}

	// This outage begins at 01:30, and ends at 01:30 again, after the clocks have gone back.
	p := harness.NewProber(t, "timezone: America/Chicago\nchecks: {port: {kind: tcp, targets: ['127.0.0.1:1']}}")
	var past story
	at := past.hold("port", time.Date(2025, 11, 2, 5, 30, 0, 0, time.UTC), time.Hour, results.Finding{})
	at = past.hold("port", at, time.Hour, harness.Failure(results.ReasonRefused, "connect", ""))
	past.hold("port", at, time.Hour, results.Finding{})
	past.importInto(p)
	p.MustRun("incident", "note", "port", "--responsible=site", "--why=a test")
	const from = "--from=2025-11-01"
	for command, words := range map[string][]string{
		"report --month=2025-11": {"01:30:00 UTC-5", "01:30:00 UTC-6 1h"},
		"incident list " + from:  {"2025-11-02 01:30 UTC-5"},
		"incident show port":     {"First bad 2025-11-02 01:30:00 UTC-5", "First good 2025-11-02 01:30:00 UTC-6"},
		"history port " + from:   {"00:30:00 UTC-5 to", "2025-11-02 01:30:00 UTC-5"},
		"history port":           {"UTC-"},
		"status":                 {"UTC-"},
	} {
		text := harness.OneLine(p.Run(strings.Fields(command)...).Stdout)
		harness.Contains(t, text, words...)
		harness.Lacks(t, text, "CST", "CDT")
	}
}
