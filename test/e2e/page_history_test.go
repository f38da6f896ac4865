package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

const dayLong = 24 * time.Hour

// past makes up the results before a moment, in the form of an export.
type past struct {
	strings.Builder
	end time.Time
}

// add gives a target a result at each step of the last length of time. FindingAt takes the result's age.
func (p *past) add(check, target string, length, step time.Duration, findingAt func(age time.Duration) results.Finding) {
	for age := length; age > 0; age -= step {
		start := p.end.Add(-age)
		result := results.Result{Check: check, Target: target, Start: start, ValidUntil: start.Add(2 * step), Seconds: 0.02}
		result.Finding = findingAt(age)
		line, _ := json.Marshal(result)
		p.Write(line)
		p.WriteByte('\n')
	}
}

// from gives the finding for so long, from the moment of that age on, and a pass at other times.
func from(began, length time.Duration, finding results.Finding) func(time.Duration) results.Finding {
	return func(age time.Duration) results.Finding {
		if age <= began && age > began-length {
			return finding
		}
		return results.Finding{Status: results.Pass}
	}
}

var alwaysPassing = from(0, 0, results.Finding{})

// longHistory is a daemon that has taken over from a month of imported results.
type longHistory struct {
	*harness.Prober
	daemon *harness.Process
	page   string
	end    time.Time
	// dead is the one address of login's three that has failed for ten days.
	dead string
}

func startOnALongHistory(t *testing.T) longHistory {
	good, other, dead := harness.Listen(t, "hello"), harness.Listen(t, "hello"), harness.NewSwitchablePort(t)
	dead.Break()
	config := fmt.Sprintf(`timezone: America/Chicago
checks:
  login: {kind: tcp, targets: [%s, %s, %s], expect: hello, quorum: 2, every: 1s, timeout: 1m}
  mended: {kind: tcp, targets: [%[1]s, %[2]s], quorum: 1, every: 1h}`, good, other, dead.Address)
	for _, check := range []string{"flaky", "hourly", "often", "late"} {
		config += fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], every: 1h, incident: {settle: 1m, flap_window: 0s}}", check, good)
	}
	p := harness.NewProber(t, config)

	const month, step = 30 * dayLong, 30 * time.Minute
	made := past{end: time.Now().Truncate(time.Minute)}
	refused := harness.Failure(results.ReasonRefused, results.PhaseConnect, "it refused the connection")
	made.add("login", good, month, step, alwaysPassing)
	made.add("login", other, month, step, alwaysPassing)
	made.add("login", dead.Address, month, step, from(10*dayLong, 10*dayLong, harness.Failure(results.ReasonMismatch, "greeting", "no")))

	beforeMidnight := made.end.Sub(made.end.Truncate(dayLong)).Truncate(step) + 15*dayLong + 2*time.Hour
	for _, target := range []string{good, other} {
		made.add("mended", target, month, step, func(age time.Duration) results.Finding {
			switch {
			case age < 13*dayLong && target == other:
				return from(12*dayLong, 3*dayLong, refused)(age)
			case age > 19*dayLong && target == good:
				return from(20*dayLong, 2*time.Hour, results.Finding{Status: results.Warn, Reason: results.ReasonSlow})(age)
			}
			return from(beforeMidnight, 4*time.Hour, harness.Failure(results.ReasonTimeout, results.PhaseConnect, "silence"))(age)
		})
	}

	// Each hour, for 210 hours, flaky is down for 20 minutes. The check hourly never runs then.
	made.add("flaky", "", 210*time.Hour, 10*time.Minute, func(age time.Duration) results.Finding {
		return from(40*time.Minute, 20*time.Minute, harness.Failure(results.ReasonMismatch, "response", "it answered 503"))(age % time.Hour)
	})
	made.add("hourly", "", dayLong, time.Hour, alwaysPassing)
	made.add("often", "", dayLong, 5*time.Minute, alwaysPassing)
	made.add("removed", "", month, 6*time.Hour, from(25*dayLong, dayLong, harness.Failure(results.ReasonTimeout, "query", "no answer")))
	p.Write("past.jsonl", made.String())
	p.MustRun("import", "past.jsonl")

	daemon := p.StartDaemon()
	p.AwaitRounds("login", 2)
	return longHistory{Prober: p, daemon: daemon, page: "http://" + daemon.Address() + "/", end: made.end, dead: dead.Address}
}

// ago is how the pages write the moment of that age, up to its zone.
func (h longHistory) ago(age time.Duration) string {
	zone, err := time.LoadLocation("America/Chicago")
	if err != nil {
		h.T.Fatal(err)
	}
	return h.end.Add(-age).In(zone).Format("Mon 2 Jan 2006 15:04")
}

func (h longHistory) incidentPage(check string, age time.Duration) string {
	return h.page + "incidents/" + check + "-" + h.end.Add(-age).UTC().Format("20060102-150405")
}

func lookAtALongHistory(t *testing.T, b *harness.Browser) {
	h := startOnALongHistory(t)
	for _, part := range []struct {
		name string
		look func(*testing.T, *harness.Browser, longHistory)
	}{
		{"a fault has its true start", lookForTheTrueStart},
		{"a month lists what history does", lookAtAMonthOfFailures},
		{"degraded time is drawn", lookForDegradedTime},
		{"a cut list says so", lookAtACutList},
		{"an import shows at once", lookAfterAnImport},
		{"still up is only what was seen", lookAtWhatWasStillUp},
		{"every incident can be reached", lookForEveryIncident},
		{"a refusal is given in the server's words", lookWhileTheServerRefuses},
	} {
		t.Run(part.name, func(t *testing.T) { part.look(t, b.For(t), h) })
	}
}

func lookForTheTrueStart(t *testing.T, b *harness.Browser, h longHistory) {
	since := "for 10d, since " + h.ago(10*dayLong)
	for _, timeRange := range []string{"1h", "30d"} {
		b.Open(h.page+"checks/login?range="+timeRange, harness.Wide)
		for _, part := range []string{".lead", "#targets li", "#failures li"} {
			harness.Contains(t, b.Eval("$('"+part+"').innerText"), h.dead, since)
		}
		b.Expect("$$('#failures li').length", "1")
	}
	b.Screenshot("long-check-wide")
	for _, screen := range []harness.Screen{harness.Wide, harness.Phone} {
		b.Open(h.page, screen)
		harness.Contains(t, b.Eval("$('#checks li').innerText"), h.dead, since)
		harness.Contains(t, b.Eval("$('#incidents').innerText"), h.dead, "10d, from "+h.ago(10*dayLong))
		b.Screenshot(fmt.Sprint("long-overview-", screen.Width))
	}
}

func lookAtAMonthOfFailures(t *testing.T, b *harness.Browser, h longHistory) {
	b.Open(h.page+"checks/mended?range=30d", harness.Phone)
	b.Screenshot("long-check-phone")
	harness.Contains(t, h.MustRun("history", "mended", "--from=30d"), "(4 of 4)", "144 results", "slow, 4 results")
	b.Expect("$$('#failures li').length", "4")
	b.Expect("$$('#failures li').filter(e => /timeout.* 4h, from .* 8 results/.test(e.innerText)).length", "2") // one for each address
	harness.Contains(t, b.Eval("$('#failures').innerText"), "3d, from "+h.ago(12*dayLong), "144 results", "2h, from "+h.ago(20*dayLong))
}

func lookForDegradedTime(t *testing.T, b *harness.Browser, h longHistory) {
	b.Open(h.page+"checks/mended?range=30d", harness.Wide)
	b.Expect("$$('#latency .bars rect.degraded').length > 7", "true")
	harness.Contains(t, b.Eval("$('#figures').innerText"), "down 4h", "degraded 3d02h")
	b.Open(h.page+"?find=mended", harness.Wide)
	b.Expect("$$('#checks .bars rect.degraded').length > 3", "true")
	harness.Contains(t, b.Eval("$('#checks .share').innerText"), "degraded 3d02h")
	b.Open(h.incidentPage("mended", 12*dayLong), harness.Wide)
	harness.Contains(t, harness.OneLine(b.Text()), "Degraded 3d")
}

func lookAtACutList(t *testing.T, b *harness.Browser, h longHistory) {
	b.Open(h.page+"checks/flaky", harness.Wide)
	b.Expect("$$('#failures li').length", "24")
	b.Open(h.page+"checks/flaky?range=30d", harness.Wide)
	harness.Contains(t, b.Eval("$('#failures').innerText"), "the latest 50 of 210", "hpcanary history flaky --from 30d")
}

func lookAfterAnImport(t *testing.T, b *harness.Browser, h longHistory) {
	made := past{end: h.end}
	made.add("late", "", 10*time.Hour, time.Hour, from(10*time.Hour, 5*time.Hour, harness.Failure(results.ReasonRefused, "", "no")))
	h.Write("late.jsonl", made.String())
	h.MustRun("import", "late.jsonl")
	b.Open(h.page+"checks/late", harness.Wide)
	harness.Contains(t, b.Eval("$('#failures').innerText"), "5h, from "+h.ago(10*time.Hour))
	harness.Contains(t, b.Eval("$('#figures').innerText"), "down 5h")
	b.Expect(`/^50(\.\d+)?% available/.test($('#figures').innerText)`, "true") // the daemon's own passes add a little
}

func lookAtWhatWasStillUp(t *testing.T, b *harness.Browser, h longHistory) {
	b.Open(h.incidentPage("flaky", 3*time.Hour+40*time.Minute), harness.Phone)
	b.Screenshot("long-incident-phone")
	harness.Contains(t, b.Text(), "often", "the web server's log")
	harness.Lacks(t, b.Text(), "hourly", "expect")
}

func lookForEveryIncident(t *testing.T, b *harness.Browser, h longHistory) {
	b.Open(h.page+"incidents", harness.Wide)
	harness.Contains(t, b.Eval("$('main li').innerText"), "open", "login", h.dead)
	b.Screenshot("long-incidents")
	shown := b.Eval("$$('main li').length")
	b.Open(b.Eval("$('a[rel=next]').href"), harness.Phone)
	listed := harness.Decode[struct{ Incidents []struct{ ID string } }](t, h.MustRun("incident", "list", "--format=json"))
	b.Expect(shown+" + $$('#closed li').length", fmt.Sprint(len(listed.Incidents)))

	harness.Contains(t, b.Eval("$('#closed li:last-child').innerText"), "removed", "no longer in the config")
	b.Open(b.Eval("$('#closed li:last-child a').href"), harness.Wide)
	harness.Contains(t, b.Text(), "no answer", "that DNS server")
	harness.Lacks(t, b.Text(), "sshd")
	b.Expect("$$('main a').length", "0") // the check has no page
}

// fetchNow has the open page fetch itself, a minute later by its clock.
const fetchNow = "(now => Date.now = () => now() + 60000)(Date.now), document.dispatchEvent(new Event('visibilitychange'))"

func lookWhileTheServerRefuses(t *testing.T, b *harness.Browser, h longHistory) {
	var isRefusing atomic.Bool
	daemon := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: h.daemon.Address()})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isRefusing.Load() {
			http.Error(w, "<h1>Not Found</h1> <p>no such &lt;b&gt;upstream</p>", http.StatusNotFound)
		} else {
			daemon.ServeHTTP(w, r)
		}
	}))
	defer proxy.Close()
	awaitBanner := func(words string) {
		t.Helper()
		b.Eval(fetchNow)
		harness.Eventually(t, "the banner to say "+words, func() bool {
			return strings.Contains(b.Eval("$('#stale').hidden ? 'nothing at all' : $('#stale').innerText"), words)
		})
	}
	b.Open(proxy.URL+"/checks/late", harness.Phone)
	isRefusing.Store(true)
	awaitBanner("404, “Not Found no such <b>upstream”")
	b.Screenshot("long-refused")
	isRefusing.Store(false)
	awaitBanner("nothing at all")

	h.Write("hpcanary.yaml", strings.Replace(h.Read("hpcanary.yaml"), "late:", "renamed:", 1))
	h.daemon.Signal("HUP")
	harness.Eventually(t, "the reload", func() bool { return strings.Contains(h.daemon.Get("/"), "renamed") })
	awaitBanner(`404, “no check is named "late"`)
}
