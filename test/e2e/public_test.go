package e2e

import (
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

type publicDocument struct {
	Stopped     bool
	AsOf        time.Time `json:"as_of"`
	ValidUntil  time.Time `json:"valid_until"`
	OutageCount int       `json:"outage_count"`
	Services    []struct{ Name, Answer, Why string }
	Outages     []struct {
		Services []string
		From, To time.Time
		Down     float64 `json:"down_seconds"`
	}
}

// outagesOf lists how long the service was down in each of its outages, in the order of the page.
func (d publicDocument) outagesOf(service string) (lengths []string) {
	for _, outage := range d.Outages {
		precision := time.Second
		if outage.To.IsZero() {
			precision = time.Hour
		}
		if slices.Contains(outage.Services, service) {
			lengths = append(lengths, (time.Duration(outage.Down) * time.Second).Truncate(precision).String())
		}
	}
	return lengths
}

// publicRows is JavaScript for the services' names, answers and reasons.
const publicRows = `$$('.services li').map(li => [...li.querySelectorAll('.name, .badge, .reason')].map(e => e.innerText).join(': '))
	.join('\n')`

// troubledQuarter is 100 days of the checks batch, portal and wiki, up to an hour from now.
func troubledQuarter(now time.Time) *story {
	const day = 24 * time.Hour
	var past story
	refused := harness.Failure(results.ReasonRefused, "connect", "secret")
	start := now.Add(-100 * day)
	end := now.Add(time.Hour)

	// Jobs fail as they run, and then for the same reason cannot be submitted. Later, one outage takes both services down.
	at := past.passUntil("batch", start, now.Add(-5*day))
	at = past.hold("batch", at, 15*time.Minute, harness.Failure(results.ReasonTimeout, results.PhaseRun, "secret"))
	at = past.hold("batch", at, 7*time.Hour+45*time.Minute, harness.Failure(results.ReasonTimeout, results.PhaseSubmit, "secret"))
	at = past.passUntil("batch", at, now.Add(-3*day))
	at = past.hold("batch", at, time.Hour, harness.Failure(results.ReasonRejected, results.PhaseSubmit, "secret"))
	past.passUntil("batch", at, end)

	// The portal is down for 25 minutes, and then not seen for 20 hours. Later it flaps for 18 hours, and is down for one of them.
	at = past.passUntil("portal", start, now.Add(-20*day))
	at = past.hold("portal", at, 25*time.Minute, refused)
	at = past.passUntil("portal", at.Add(20*time.Hour), now.Add(-2*day))
	for range 30 {
		at = past.hold("portal", at, 2*time.Minute, refused)
		at = past.hold("portal", at, 34*time.Minute, results.Finding{})
	}
	past.passUntil("portal", at, end)

	// The wiki's first outage begins before the 90 days. It is later degraded, and then down on both sides of a gap.
	// Its last outage still goes on.
	at = past.passUntil("wiki", start, now.Add(-92*day))
	at = past.hold("wiki", at, 4*day, refused)
	at = past.passUntil("wiki", at, now.Add(-40*day))
	at = past.hold("wiki", at, 3*day, results.Finding{Status: results.Warn, Reason: results.ReasonSlow})
	at = past.hold("wiki", at, 10*time.Minute, refused)
	at = past.hold("wiki", at.Add(5*time.Hour), 10*time.Minute, refused)
	at = past.passUntil("wiki", at, now.Add(-3*day))
	past.hold("wiki", at, end.Sub(at), refused)
	return &past
}

func lookAtThePublicHistory(t *testing.T, b *harness.Browser) {
	p := harness.NewProber(t, `timezone: America/Chicago
clusters: {hawk: {batch: local}}
public: {also: {Portal: portal, Wiki: wiki}}
checks:
  batch: {kind: job, `+seldom()+`}
  portal: {kind: tcp, targets: ['127.0.0.1:1'], `+seldom()+`}
  wiki: {kind: tcp, targets: ['127.0.0.1:1'], `+seldom()+`}`)
	troubledQuarter(time.Now().Truncate(time.Minute)).importInto(p)
	p.MustRun("maintenance", "add", "--from=2100-11-06 22:00-05:00", "--for=1h")
	p.MustRun("maintenance", "add", "wiki", "--from=2032-11-06 22:00", "--to=2032-11-07 06:00")
	daemon := p.StartDaemon()

	public := harness.Decode[publicDocument](t, daemon.Get("/public/status.json"))
	for service, want := range map[string]string{
		"Starting jobs":   "1h0m0s 8h0m0s",
		"Submitting jobs": "1h0m0s 7h45m0s",
		"Wiki":            "72h0m0s 20m0s 96h0m0s",
		"Portal":          strings.Repeat("2m0s ", 14) + "25m0s",
	} {
		if got := strings.Join(public.outagesOf(service), " "); got != want {
			t.Errorf("%s: want outages of %s, got %s", service, want, got)
		}
	}
	if down := p.Figures("report", "portal", "--from=80d").Checks[0].Down; down != (60+25)*60 || public.OutageCount != 37 {
		t.Errorf("the report has %v s of downtime, and the page %d outages", down, public.OutageCount)
	}

	for _, screen := range []harness.Screen{harness.Phone, harness.Wide} {
		b.Open("http://"+daemon.Address()+"/public/", screen)
		b.Screenshot("public-history-" + screen.Scheme)
		text := harness.OneLine(b.Text())
		harness.Contains(t, text,
			"(down for 25m; its end was not seen)",
			"(seen down for 20m of that time)",
			"(down for 4d)",
			"Outages Wiki since",
			"(down for 3d so far)",
			"These are 21 of the 37 outages",
			"Sat 6 Nov 2032 22:00 UTC-5 to Sun 7 Nov 2032 06:00 UTC-6 Wiki planned Sat 6 Nov 2100")
		harness.Lacks(t, text, "CST", "CDT", "secret")
		b.Expect("$$('.services .bars rect.degraded').length >= 3", "true")
	}
}

func lookAtTheStaticCopy(t *testing.T, b *harness.Browser) {
	port := harness.NewSwitchablePort(t)
	p := harness.NewProber(t, "public: {folder: www/status, also: {Portal: portal}}\nchecks:"+port.Check("portal", ""))
	p.MustRun("probe")
	shell := p.Shell
	p.Shell = func(script string) *exec.Cmd { return shell("umask 0027; " + script) } // as the packaged unit has it
	daemon := p.StartDaemon()
	harness.Eventually(t, "the copy", func() bool { return p.Read("www/status/index.html") != "" })
	for name, want := range map[string]os.FileMode{"www": 0o755, "www/status": 0o755, "www/status/index.html": 0o644} {
		if info, err := os.Stat(p.Dir + "/" + name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: want the mode %v, got %v and %v", name, want, info.Mode(), err)
		}
	}

	// A daemon that is killed leaves a copy that says until when it holds.
	daemon.Stop("KILL")
	left := harness.Decode[publicDocument](t, p.Read("www/status/status.json"))
	b.OpenWithoutScripts("file://"+p.Dir+"/www/status/index.html", harness.Phone)
	b.Screenshot("static-killed")
	harness.Contains(t, b.Eval("$('.answers').innerText"), "This holds until "+left.ValidUntil.Format("Mon 2 Jan 2006 15:04 UTC"))

	p.MustScript("rm -r www")
	daemon = p.StartDaemon()
	harness.Eventually(t, "a new copy", func() bool { return p.Read("www/status/index.html") != "" })
	harness.ExpectExit(t, daemon.Stop("TERM"), 0)
	b.OpenWithoutScripts("file://"+p.Dir+"/www/status/index.html", harness.Phone)
	b.Screenshot("static-stopped")
	harness.Contains(t, harness.OneLine(b.Text()), "Nothing is being checked Monitoring stopped on")
	b.Expect(publicRows, "Portal: Not known: Monitoring has stopped.")
	last := harness.Decode[publicDocument](t, p.Read("www/status/status.json"))
	if !last.Stopped || last.ValidUntil.After(time.Now()) || last.Services[0].Answer != "unknown" {
		t.Errorf("the last copy is %+v", last)
	}
}

// lookAtPublicMaintenance has a cluster whose login node drops connections, and a portal that works.
func lookAtPublicMaintenance(t *testing.T, b *harness.Browser) {
	port := harness.NewSwitchablePort(t)
	host, sshPort, _ := net.SplitHostPort(harness.ServeTCP(t, func(conn net.Conn) { _ = conn.Close() }))
	p := harness.NewProber(t, `clusters:
  hawk: {batch: slurm, login: {host: `+host+`, port: `+sshPort+`, user: u, key: key, known_hosts: hosts}}
public: {also: {Portal: portal}}
checks:
  login: {kind: ssh}
  batch: {kind: job, needs: [login]}
  scratch: {kind: storage, path: /scratch/x, mount: /scratch, needs: [login]}`+port.Check("portal", ""))
	p.WriteKey("key")
	p.Write("hosts", "")
	p.Run("probe")
	look := func(name, headline, rows string) {
		t.Helper()
		daemon := p.StartDaemon() // a new one has no page in its cache
		defer daemon.Stop("TERM")
		p.Await("login", "fail")
		p.Await("portal", "pass")
		b.Open("http://"+daemon.Address()+"/public/", harness.Phone)
		b.Screenshot(name)
		b.Expect("$('.word').innerText", headline)
		harness.Lacks(t, b.Text(), "planned", "secret")
		harness.Contains(t, b.Eval(publicRows), strings.Split(rows, "\n")...)
	}

	p.MustRun("maintenance", "add", "portal", "--for=1h", "--why=secret")
	look("public-logins-down", "Something is down", `Logging in: Down
Starting jobs: Down: This is because logins are down.
Portal: In maintenance: Working just now.`)

	p.MustRun("maintenance", "add", "--for=1h", "--why=secret")
	look("public-maintenance", "Maintenance is under way", `Logging in: In maintenance: Down just now.
Files: In maintenance: Down just now. This is because logins are down.`)
}
