package test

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
)

const answers = "$$('.answers li').map(e => e.querySelector('h3').innerText + ' ' + e.querySelector('.word').innerText).join('; ')"

// It runs alone, since the demo's short timeouts need a machine that the labs are not starving.
func TestThePageInChromium(t *testing.T) {
	b := newProber(t, "").browser()
	t.Run("the demo", func(t *testing.T) { lookAtTheDemo(t, &browser{t, b.session}) })
	t.Run("broken", func(t *testing.T) { lookAtABrokenCluster(t, &browser{t, b.session}) })
}

func lookAtTheDemo(t *testing.T, b *browser) {
	p := newProber(t, "")
	running := p.start("demo", "--listen", "127.0.0.1:0")
	page := running.awaitLog(`(http://\S+/) `)
	config := running.awaitLog(`status -c (\S+)`)
	eventually(t, "every check to pass, and the trial to show", func() bool {
		text := get(t, page)
		if strings.Count(text, `class="badge pass"`) < 4+9 || !strings.Contains(text, "practice-trial") {
			return false
		}
		b.open(page, wide)
		return b.eval(answers) == "Log in? Yes; Submit jobs? Yes; Start jobs? Yes; Use their files? Yes"
	})
	b.screenshot("healthy-wide")
	b.expect("$('#incidents').getBoundingClientRect().top < innerHeight", "true")
	b.expect("$$('#checks .bars').map(e => e.children.length)", strings.Repeat("90,", 8)+"90")
	b.expect("['up', 'down', 'scheduled', 'unknown'].every(c => $('#checks .bars rect.' + c))", "true")
	contains(t, b.eval("document.body.innerText"), "is generated", "new firmware", "c[201-206] (scratch-job: not_mounted)", "3.1GB/s", "of downtime left", "calls a minute")

	b.press("\ue004")
	b.expect("document.activeElement.innerText", "Skip to the content")
	for range 3 {
		b.press("\ue004")
	}
	b.expect("document.activeElement.innerText", "Nodes")
	b.press("\ue007")
	eventually(t, "the keyboard to reach the nodes", func() bool { return b.eval("location.pathname") == "/nodes" })

	b.open(page+"checks/login?range=7d", wide)
	b.expect("$$('#latency .plot').map(e => e.parentNode.querySelector('b').innerText)", "in all,connect,handshake,auth,session")
	b.expect("$$('#latency .plot .median').every(e => e.getBBox().width > 90) && $$('#targets li').length", "3")
	b.screenshot("check-wide")
	b.open(page+"checks/scratch-job?range=30d", phone)
	contains(t, b.eval("$('#failures').innerText"), "generated: /scratch is not mounted")
	b.expect("$$('#hours title')[2].textContent.match(/^02:00: [4-9]|^02:00: \\d\\d/) != null", "true")
	b.screenshot("check-phone")
	for _, route := range []string{"", "incidents", "public/"} {
		b.open(page+route, phone)
		b.screenshot("healthy-phone-" + strings.Trim(route, "/"))
	}
	if history := p.run("history", "dns", "-c", config); !strings.ContainsAny(history.stdout, "▁▂▃▄▅▆▇█") || !strings.Contains(history.stdout, "P95") {
		t.Error(history)
	}
	if stopped := running.stop("INT"); stopped.code != 0 {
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
			one.Finding = failure(results.ReasonSlow, "", "")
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

func lookAtABrokenCluster(t *testing.T, b *browser) {
	port := newSwitchable(t)
	p := newProber(t, `vantage: inner-host
clusters: {hawk: {batch: local}}
public: {folder: public, also: {Portal: secret-portal}}
checks:
  batch: {kind: job, queue: secret-queue, every: 1000h}
  scratch: {kind: storage, path: ~/, mount: /, every: 1000h, limits: {metadata_seconds: {warn_above: 1h}}}`+port.check("secret-portal", ""))
	sweepOf6000(t, p.dir+"/state")
	p.mustRun("maintenance", "add", "secret-portal", "--from=+1h", "--for=1h", "--why=secret <b>reason")
	daemon := p.daemon()
	page := "http://" + daemon.address() + "/"
	p.await("batch", "fail rejected")
	p.await("scratch", "pass")
	b.open(page, wide)
	b.expect(answers, "Log in? Not checked; Submit jobs? No; Start jobs? No; Use their files? Yes")
	b.eval("$('#checks a').focus()")
	port.rude.Store(true)
	eventually(t, "the page to refresh itself", func() bool {
		return strings.Contains(b.eval("$('#incidents').innerText"), "<script>document.title='owned'</script>")
	})
	b.expect("document.activeElement == $('#checks a')", "true")
	b.screenshot("broken-wide")
	for _, route := range []string{"", "checks/secret-portal", "incidents/" + p.awaitIncident("secret-portal")} {
		b.open(page+route, phone)
		contains(t, b.eval("document.body.innerText"), "<img src=x onerror=alert(1)>")
		b.expect("[document.scripts.length, document.images.length, document.title.includes('owned')]", "1,0,false")
		b.screenshot("broken-phone-" + route[:min(len(route), 5)])
	}
	for _, on := range []screen{phone, wide} {
		b.open(page+"nodes", on)
		b.expect("[$$('figure use').length > 5999, $$('figure use.fail').length, $('figure use.fail').getBoundingClientRect().width >= 9, $$('.square use.fail').length]", "true,17,true,8")
		contains(t, b.eval("document.body.innerText"), "nid[2048-2063,4711] (batch: slow)")
	}
	b.screenshot("nodes-6000")

	daemon.stop("TERM")
	daemon = p.daemon() // which writes the public files at once
	eventually(t, "the public files", func() bool { return strings.Contains(p.read("public/index.html"), "Something is down") })
	lacks(t, p.read("public/index.html")+p.read("public/status.json")+daemon.get("/public/")+daemon.get("/public/status.json"), "secret", "inner-host", "127.0.0.1", "owned", p.dir)
	b.open("file://"+p.dir+"/public/index.html", wide)
	contains(t, oneLine(b.eval("document.body.innerText")), "Submitting jobs Down", "Files Working", "planned")
	b.screenshot("public")

	b.open("http://"+daemon.address()+"/incidents", wide)
	daemon.stop("TERM")
	b.expect("$('#stale').hidden", "true")
	b.eval("(now => Date.now = () => now() + 60000)(Date.now)")
	eventually(t, "the page to say that it is stale", func() bool { return b.eval("!$('#stale').hidden && document.title.startsWith('[stale]')") == "true" })
	b.screenshot("stale")
	p.write("old.html", regexp.MustCompile(`data-made="\d+"`).ReplaceAllString(p.read("public/index.html"), `data-made="1700000000000"`))
	b.open("file://"+p.dir+"/old.html", phone)
	b.expect("$('#stale').hidden", "false")
}
