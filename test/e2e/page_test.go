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

const pageAnswers = "$$('.answers li').map(e => e.querySelector('h3').innerText + ' ' + e.querySelector('.word').innerText).join('; ')"

// It runs alone, since the demo's short timeouts need a machine that the labs are not starving.
func TestThePageInChromium(t *testing.T) {
	b := harness.NewProber(t, "").StartBrowser()
	t.Run("the demo", func(t *testing.T) { lookAtTheDemo(t, b.For(t)) })
	t.Run("broken", func(t *testing.T) { lookAtABrokenCluster(t, b.For(t)) })
}

func lookAtTheDemo(t *testing.T, b *harness.Browser) {
	p := harness.NewProber(t, "")
	running := p.Start("demo", "--listen", "127.0.0.1:0")
	page := running.AwaitLog(`(http://\S+/) `)
	config := running.AwaitLog(`status -c (\S+)`)
	harness.Eventually(t, "every check to pass, and the trial to show", func() bool {
		text := harness.Get(t, page)
		if strings.Count(text, `class="badge pass"`) < 4+9 || !strings.Contains(text, "practice-trial") {
			return false
		}
		b.Open(page, harness.Wide)
		return b.Eval(pageAnswers) == "Log in? Yes; Submit jobs? Yes; Start jobs? Yes; Use their files? Yes"
	})
	b.Screenshot("healthy-wide")
	b.Expect("$('#incidents').getBoundingClientRect().top < innerHeight", "true")
	b.Expect("$$('#checks .bars').map(e => e.children.length)", strings.Repeat("90,", 8)+"90")
	b.Expect("['up', 'down', 'scheduled', 'unknown'].every(c => $('#checks .bars rect.' + c))", "true")
	harness.Contains(t, b.Eval("document.body.innerText"), "is generated", "new firmware", "c[201-206] (scratch-job: not_mounted)", "3.1GB/s", "of downtime left", "calls a minute")

	b.Press("\ue004")
	b.Expect("document.activeElement.innerText", "Skip to the content")
	for range 3 {
		b.Press("\ue004")
	}
	b.Expect("document.activeElement.innerText", "Nodes")
	b.Press("\ue007")
	harness.Eventually(t, "the keyboard to reach the nodes", func() bool { return b.Eval("location.pathname") == "/nodes" })

	b.Open(page+"checks/login?range=7d", harness.Wide)
	b.Expect("$$('#latency .plot').map(e => e.parentNode.querySelector('b').innerText)", "in all,connect,handshake,auth,session")
	b.Expect("$$('#latency .plot .median').every(e => e.getBBox().width > 90) && $$('#targets li').length", "3")
	b.Screenshot("check-wide")
	b.Open(page+"checks/scratch-job?range=30d", harness.Phone)
	harness.Contains(t, b.Eval("$('#failures').innerText"), "generated: /scratch is not mounted")
	b.Expect("$$('#hours title')[2].textContent.match(/^02:00: [4-9]|^02:00: \\d\\d/) != null", "true")
	b.Screenshot("check-phone")
	for _, route := range []string{"", "incidents", "public/"} {
		b.Open(page+route, harness.Phone)
		b.Screenshot("healthy-phone-" + strings.Trim(route, "/"))
	}
	if history := p.Run("history", "dns", "-c", config); !strings.ContainsAny(history.Stdout, "▁▂▃▄▅▆▇█") || !strings.Contains(history.Stdout, "P95") {
		t.Error(history)
	}
	if stopped := running.Stop("INT"); stopped.Code != 0 {
		t.Error(stopped)
	}
	expectDemoRemoved(p)
}

// sweepOf6000 leaves what a sweep of 24 groups would have.
func sweepOf6000(t *testing.T, folder string) {
	state, err := store.Open(folder, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	var round []results.Result
	result := func(target string, fails bool) results.Result {
		one := results.Result{Target: target, Start: time.Now(), Finding: results.Finding{Status: results.Pass}}
		if fails {
			one.Finding = harness.Failure(results.ReasonSlow, "", "")
		}
		return one
	}
	for node := range 6000 {
		round = append(round, result(fmt.Sprintf("nid%04d", node), node == 4711 || node/16 == 128))
		round[node].Notes.Set("group", fmt.Sprint("g", node/250))
	}
	for pair := range 24 * 24 {
		if a, b := pair/24, pair%24; a < b {
			round = append(round, results.WithScope(result(results.LinkName(fmt.Sprint("g", a), fmt.Sprint("g", b)), b == 17 && a < 4), results.ScopeLink))
		}
	}
	canary.UpdateCoverage(state, "batch", func(ledger *canary.Coverage) { ledger.Note(results.Result{}, round) })
}

func lookAtABrokenCluster(t *testing.T, b *harness.Browser) {
	port := harness.NewSwitchablePort(t)
	p := harness.NewProber(t, `vantage: inner-host
clusters: {hawk: {batch: local}}
public: {folder: public, also: {Portal: secret-portal}}
checks:
  batch: {kind: job, queue: secret-queue, every: 1000h}
  scratch: {kind: storage, path: ~/, mount: /, every: 1000h, limits: {metadata_seconds: {warn_above: 1h}}}`+port.Check("secret-portal", ""))
	sweepOf6000(t, p.Dir+"/state")
	p.MustRun("maintenance", "add", "secret-portal", "--from=+1h", "--for=1h", "--why=secret <b>reason")
	daemon := p.StartDaemon()
	page := "http://" + daemon.Address() + "/"
	p.Await("batch", "fail rejected")
	p.Await("scratch", "pass")
	b.Open(page, harness.Wide)
	b.Expect(pageAnswers, "Log in? Not checked; Submit jobs? No; Start jobs? No; Use their files? Yes")
	b.Eval("$('#checks a').focus()")
	port.Broken.Store(true)
	harness.Eventually(t, "the page to refresh itself", func() bool {
		return strings.Contains(b.Eval("$('#incidents').innerText"), "<script>document.title='owned'</script>")
	})
	b.Expect("document.activeElement == $('#checks a')", "true")
	b.Screenshot("broken-wide")
	for _, route := range []string{"", "checks/secret-portal", "incidents/" + p.AwaitIncident("secret-portal")} {
		b.Open(page+route, harness.Phone)
		harness.Contains(t, b.Eval("document.body.innerText"), "<img src=x onerror=alert(1)>")
		b.Expect("[document.scripts.length, document.images.length, document.title.includes('owned')]", "1,0,false")
		b.Screenshot("broken-phone-" + route[:min(len(route), 5)])
	}
	for _, on := range []harness.Screen{harness.Phone, harness.Wide} {
		b.Open(page+"nodes", on)
		b.Expect("[$$('figure use').length > 5999, $$('figure use.fail').length, $('figure use.fail').getBoundingClientRect().width >= 9, $$('.square use.fail').length]", "true,17,true,8")
		harness.Contains(t, b.Eval("document.body.innerText"), "nid[2048-2063,4711] (batch: slow)")
	}
	b.Screenshot("nodes-6000")

	daemon.Stop("TERM")
	daemon = p.StartDaemon() // which writes the public files at once
	harness.Eventually(t, "the public files", func() bool { return strings.Contains(p.Read("public/index.html"), "Something is down") })
	harness.Lacks(t, p.Read("public/index.html")+p.Read("public/status.json")+daemon.Get("/public/")+daemon.Get("/public/status.json"), "secret", "inner-host", "127.0.0.1", "owned", p.Dir)
	b.Open("file://"+p.Dir+"/public/index.html", harness.Wide)
	harness.Contains(t, harness.OneLine(b.Eval("document.body.innerText")), "Submitting jobs Down", "Files Working", "planned")
	b.Screenshot("public")

	b.Open("http://"+daemon.Address()+"/incidents", harness.Wide)
	daemon.Stop("TERM")
	b.Expect("$('#stale').hidden", "true")
	b.Eval("(now => Date.now = () => now() + 60000)(Date.now)")
	harness.Eventually(t, "the page to say that it is stale", func() bool { return b.Eval("!$('#stale').hidden && document.title.startsWith('[stale]')") == "true" })
	b.Screenshot("stale")
	p.Write("old.html", regexp.MustCompile(`data-made="\d+"`).ReplaceAllString(p.Read("public/index.html"), `data-made="1700000000000"`))
	b.Open("file://"+p.Dir+"/old.html", harness.Phone)
	b.Expect("$('#stale').hidden", "false")
}
