package e2e

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/store"
	"hpcanary/results"
	"hpcanary/test/harness"
)

// pageAnswers is JavaScript for the four answers at the top of the page, as in "Log in? Yes; Submit jobs? No; ...".
const pageAnswers = "$$('.answers li').map(e => e.querySelector('h3').innerText + ' ' + e.querySelector('.word').innerText).join('; ')"

// The demo has short timeouts, so this test is not parallel, and scripts/test runs it before the labs.
func TestThePageInChromium(t *testing.T) {
	browser := harness.NewProber(t, "").StartBrowser()
	t.Run("the demo", func(t *testing.T) { lookAtTheDemo(t, browser.For(t)) })
	t.Run("broken", func(t *testing.T) { lookAtABrokenCluster(t, browser.For(t)) })
	t.Run("a long history", func(t *testing.T) { lookAtALongHistory(t, browser.For(t)) })
	t.Run("many checks", func(t *testing.T) { lookAtManyChecks(t, browser.For(t)) })
	t.Run("odd nodes", func(t *testing.T) { lookAtOddNodes(t, browser.For(t)) })
}

func lookAtTheDemo(t *testing.T, b *harness.Browser) {
	p := harness.NewProber(t, "")
	demo := p.Start("demo", "--listen", "127.0.0.1:0")
	page := demo.AwaitLog(`(http://\S+/) `)
	config := demo.AwaitLog(`status -c (\S+)`)
	harness.Eventually(t, "every check to pass, and the trial to show", func() bool {
		const answers, checks = 4, 9
		html := harness.Get(t, page)
		if strings.Count(html, `class="badge pass"`) < answers+checks || !strings.Contains(html, "practice-trial") {
			return false
		}
		b.Open(page, harness.Wide)
		return b.Eval(pageAnswers) == "Log in? Yes; Submit jobs? Yes; Start jobs? Yes; Use their files? Yes"
	})
	b.Screenshot("healthy-wide")
	b.Expect("$('#incidents').getBoundingClientRect().top < innerHeight", "true")
	b.Expect("$$('#checks .bars').map(e => e.children.length)", "90,90,90,90,90,90,90,90,90")
	b.Expect("['up', 'down', 'scheduled', 'unknown'].every(c => $('#checks .bars rect.' + c))", "true")
	harness.Contains(t, b.Text(), "is generated", "new firmware", "16 never tested", "GB/s", "of downtime left", "calls a minute")
	b.Expect("$$('figure use.fail, figure use.warn, .matrix td.fail, .matrix td.warn').length", "0") // nothing gainsays the four answers

	// The keyboard alone gets to another page.
	b.Press(harness.KeyTab)
	b.Expect("document.activeElement.innerText", "Skip to the content")
	for range 3 {
		b.Press(harness.KeyTab)
	}
	b.Expect("document.activeElement.innerText", "Nodes")
	b.Press(harness.KeyEnter)
	harness.Eventually(t, "the keyboard to reach the nodes", func() bool { return b.Eval("location.pathname") == "/nodes" })

	b.Open(page+"checks/login?range=7d", harness.Wide)
	b.Expect("$$('#latency .plot').map(e => e.parentNode.querySelector('b').innerText)", "in all,connect,handshake,auth,session")
	b.Expect("$$('#latency .plot .median').every(e => e.getBBox().width > 90)", "true")
	b.Expect("$$('#targets li').length", "3")
	b.Screenshot("check-wide")

	b.Open(page+"checks/scratch-job?range=30d", harness.Phone)
	harness.Contains(t, b.Eval("$('#failures').innerText"), "generated: /scratch is not mounted")
	b.Expect(`$$('#hours title')[2].textContent.match(/^02:00: [4-9]|^02:00: \d\d/) != null`, "true")
	b.Screenshot("check-phone")
	for _, route := range []string{"", "incidents", "public/"} {
		b.Open(page+route, harness.Phone)
		b.Screenshot("healthy-phone-" + strings.Trim(route, "/"))
	}

	history := p.Run("history", "dns", "-c", config)
	if !strings.ContainsAny(history.Stdout, "▁▂▃▄▅▆▇█") || !strings.Contains(history.Stdout, "P95") {
		t.Error(history)
	}
	harness.ExpectExit(t, demo.Stop("INT"), 0)
	expectDemoRemoved(p)
}

// storeALargeSweep leaves in a state folder what a sweep of 6,000 nodes in 24 groups would have.
// Seventeen nodes are slow, and so are four links between groups.
func storeALargeSweep(t *testing.T, folder string) {
	state, err := store.Open(folder, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	resultOf := func(target string, isSlow bool) results.Result {
		result := results.Result{Target: target, Start: time.Now()}
		result.Status = results.Pass
		if isSlow {
			result.Finding = harness.Failure(results.ReasonSlow, "", "")
		}
		return result
	}
	group := func(number int) string { return fmt.Sprint("g", number) }

	var round []results.Result
	for node := range 6000 {
		isSlow := node == 4711 || (node >= 2048 && node <= 2063)
		result := resultOf(fmt.Sprintf("nid%04d", node), isSlow)
		result.Notes.Set("group", group(node/250))
		round = append(round, result)
	}
	for a := range 24 {
		for b := a + 1; b < 24; b++ {
			link := resultOf(results.LinkName(group(a), group(b)), b == 17 && a < 4)
			round = append(round, results.WithScope(link, results.ScopeLink))
		}
	}
	canary.UpdateCoverage(state, "batch", func(coverage *canary.Coverage) { coverage.Note(results.Result{}, round) })
}

func lookAtABrokenCluster(t *testing.T, b *harness.Browser) {
	port := harness.NewSwitchablePort(t)
	p := harness.NewProber(t, `vantage: inner-host
clusters: {hawk: {batch: local}}
public: {folder: public, also: {Portal: secret-portal}}
checks:
  batch: {kind: job, queue: secret-queue, every: 1000h}
  scratch: {kind: storage, path: ~/, mount: /, every: 1000h, limits: {metadata_seconds: {warn_above: 1h}}}`+
		port.Check("secret-portal", ""))
	storeALargeSweep(t, p.Dir+"/state")
	p.MustRun("maintenance", "add", "secret-portal", "--from=+1h", "--for=1h", "--why=secret <b>reason")
	daemon := p.StartDaemon()
	page := "http://" + daemon.Address() + "/"
	p.Await("batch", "fail rejected")
	p.Await("scratch", "pass")
	b.Open(page, harness.Wide)
	b.Expect(pageAnswers, "Log in? Not checked; Submit jobs? No; Start jobs? No; Use their files? Yes")

	// The page refreshes itself, and keeps the focus where it was.
	b.Eval("$('#checks a').focus()")
	port.Break()
	harness.Eventually(t, "the page to refresh itself", func() bool {
		return strings.Contains(b.Eval("$('#incidents').innerText"), "<script>document.title='owned'</script>")
	})
	b.Expect("document.activeElement == $('#checks a')", "true")
	b.Screenshot("broken-wide")

	// The hostile banner stays text on every page.
	for _, route := range []string{"", "checks/secret-portal", "incidents/" + p.AwaitIncident("secret-portal")} {
		b.Open(page+route, harness.Phone)
		harness.Contains(t, b.Text(), "<img src=x onerror=alert(1)>")
		b.Expect("document.scripts.length", "1")
		b.Expect("document.images.length", "0")
		b.Expect("document.title.includes('owned')", "false")
		b.Screenshot("broken-phone-" + route[:min(len(route), 5)])
	}

	for _, screen := range []harness.Screen{harness.Phone, harness.Wide} {
		b.Open(page+"nodes", screen)
		b.Expect("$$('figure use').length > 5999", "true")
		b.Expect("$$('figure use.fail').length", "17")
		b.Expect("$('figure use.fail').getBoundingClientRect().width >= 9", "true")
		b.Expect("$$('.square use.fail').length", "8") // each link is on both sides of the diagonal
		harness.Contains(t, b.Text(), "nid[2048-2063,4711] (batch: slow)")
	}
	b.Screenshot("nodes-6000")

	daemon.Stop("TERM")
	daemon = p.StartDaemon() // a daemon writes the public files as it starts
	lookAtThePublicPage(t, b, p, daemon)
	lookAtStalePages(t, b, p, daemon)
}

func lookAtThePublicPage(t *testing.T, b *harness.Browser, p *harness.Prober, daemon *harness.Process) {
	harness.Eventually(t, "the public files", func() bool {
		return strings.Contains(p.Read("public/index.html"), "Something is down")
	})
	written := p.Read("public/index.html") + p.Read("public/status.json")
	served := daemon.Get("/public/") + daemon.Get("/public/status.json")
	harness.Lacks(t, written+served, "secret", "inner-host", "127.0.0.1", "owned", p.Dir)

	b.Open("file://"+p.Dir+"/public/index.html", harness.Wide)
	harness.Contains(t, harness.OneLine(b.Text()), "Submitting jobs Down", "Files Working", "planned")
	b.Screenshot("public")
}

func lookAtStalePages(t *testing.T, b *harness.Browser, p *harness.Prober, daemon *harness.Process) {
	// The daemon stops under an open page, and a minute passes.
	b.Open("http://"+daemon.Address()+"/incidents", harness.Wide)
	daemon.Stop("TERM")
	b.Expect("$('#stale').hidden", "true")
	b.Eval("(now => Date.now = () => now() + 60000)(Date.now)")
	harness.Eventually(t, "the page to say that it is stale", func() bool {
		return b.Eval("!$('#stale').hidden && document.title.startsWith('[stale]')") == "true"
	})
	b.Screenshot("stale")

	// A public file was written long ago.
	timeMade := regexp.MustCompile(`data-made="\d+"`)
	p.Write("old.html", timeMade.ReplaceAllString(p.Read("public/index.html"), `data-made="1700000000000"`))
	b.Open("file://"+p.Dir+"/old.html", harness.Phone)
	b.Expect("$('#stale').hidden", "false")
}
