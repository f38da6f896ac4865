package e2e

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/store"
	"hpcanary/results"
	"hpcanary/test/harness"
)

var laptop = harness.Screen{Width: 1280, Scheme: "light"}

func expectSmallOverview(t *testing.T, daemon *harness.Process) {
	t.Helper()
	size := len(daemon.Get("/"))
	t.Logf("the overview has %d bytes", size)
	if size >= 500_000 {
		t.Error("that is too many")
	}
}

// lookAtManyChecks has 2,000 checks, and 6,000 nodes. At first only the last check warns, and then all of them fail.
func lookAtManyChecks(t *testing.T, b *harness.Browser) {
	const checks = 2000
	port, dead := harness.NewSwitchablePort(t), harness.NewSwitchablePort(t)
	dead.Break()
	config := "clusters: {hawk: {batch: local}}\nchecks:\n  batch: {kind: job, queue: none, every: 1000h}"
	for i := range checks - 2 {
		config += fmt.Sprintf("\n  port-%04d: {kind: tcp, targets: [%s], expect: hello, every: 1h, incident: {after: 1}}", i, port.Address)
	}
	config += fmt.Sprintf("\n  zebra: {kind: tcp, targets: [%s, %s], expect: hello, quorum: 1, every: 1h}", port.Address, dead.Address)
	p := harness.NewProber(t, strings.Replace(config, "queue: none, ", "", 1))
	storeALargeSweep(t, p.Dir+"/state")

	// The first checks had every kind of time on every day, which makes the longest rows.
	made := past{end: time.Now().Add(-dayLong)}
	findings := []results.Finding{
		{Status: results.Pass}, {Status: results.Warn, Reason: results.ReasonSlow},
		{Status: results.Unknown, Reason: results.ReasonProber}, {Status: results.Fail, Reason: results.ReasonRefused},
	}
	for i := range 15 {
		made.add(fmt.Sprintf("port-%04d", i), "", 88*dayLong, 6*time.Hour, func(age time.Duration) results.Finding {
			return findings[(age/(6*time.Hour)+3)%4]
		})
	}
	p.Write("past.jsonl", made.String())
	p.MustRun("import", "past.jsonl")

	daemon := p.StartDaemon()
	page := "http://" + daemon.Address() + "/"
	harness.Eventually(t, "every check to run", func() bool { return strings.Contains(daemon.Get("/"), "1 warn, 1999 pass;") })
	expectSmallOverview(t, daemon)
	for _, screen := range []harness.Screen{harness.Phone, laptop} {
		b.Open(page, screen)
		harness.Contains(t, b.Eval("$('#checks li').innerText"), "zebra", dead.Address)
		b.Expect("$('#checks .detail').scrollWidth <= $('#checks .detail').clientWidth", "true")
		b.Screenshot(fmt.Sprint("many-", screen.Width))
	}
	harness.Contains(t, b.Text(), "of 2000", "nid[2048-2063,4711] (batch: slow)")
	lookThroughTheFilter(t, b, page, dead.Address)

	daemon.Stop("TERM")
	port.Break()
	p.Configure(strings.ReplaceAll(config, "every: 1h", "every: 1h, timeout: 1m")) // a check that has changed runs at once
	daemon = p.StartDaemon()
	harness.Eventually(t, "every check to fail", func() bool { return strings.Contains(daemon.Get("/"), "2000 fail;") })
	expectSmallOverview(t, daemon)
	b.Open("http://"+daemon.Address()+"/", laptop)
	harness.Contains(t, b.Eval("$('#incidents').innerText"), "more, which are no worse")
	b.Screenshot("many-failing")
}

func lookThroughTheFilter(t *testing.T, b *harness.Browser, page, deadAddress string) {
	// What has been typed outlasts a refresh.
	b.Eval("$('input').focus(), $('input').value = 'PORT-1', $('#live').dataset.old = 'yes', " + fetchNow)
	harness.Eventually(t, "the page to refresh itself", func() bool { return b.Eval("$('#live').dataset.old") != "yes" })
	b.Expect("document.activeElement.value", "PORT-1")

	// It is a plain form, and the links to the other parts of the list keep it.
	b.Press(harness.KeyEnter)
	harness.Eventually(t, "the filter to be sent", func() bool { return b.Eval("location.search") == "?find=PORT-1" })
	harness.Contains(t, b.Eval("$('#checks').innerText"), "998 pass", "port-1000")
	shown := b.Eval("$$('#checks li').length")
	b.Open(b.Eval("$('a[rel=next]').href"), harness.Phone)
	b.Expect("$('#checks li a').innerText", "port-10"+shown)

	for find, want := range map[string]string{deadAddress: "1 warn;", "tcp+warn": "1 warn;", "hawk+job": "1 pass;", "%3Cb%3E": "has “&lt;b&gt;”"} {
		harness.Contains(t, harness.Get(t, page+"?find="+find), want)
	}
}

// storeLongGroupNames gives one check a node in each of three groups, and links between them. Another check has links between twelve.
func storeLongGroupNames(t *testing.T, folder string) {
	state, err := store.Open(folder, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	group := func(number int) string { return fmt.Sprintf("%s%02d", strings.Repeat("machine_room_", 5)[:59], number) }
	now := time.Now().Unix()
	for check, groups := range map[string]int{"few": 3, "many": 12} {
		canary.UpdateCoverage(state, check, func(coverage *canary.Coverage) {
			coverage.Links = map[string]canary.LinkVisit{}
			for i := range groups {
				coverage.Links[results.LinkName(group(i), group((i+1)%groups))] = canary.LinkVisit{Tested: now, Status: results.Pass}
				if check == "few" {
					coverage.Visits[fmt.Sprint("c", i)] = canary.NodeVisit{Tested: now, Status: results.Fail, Reason: results.ReasonHung, Group: group(i)}
				}
			}
		})
	}
}

func lookAtOddNodes(t *testing.T, b *harness.Browser) {
	p := harness.NewProber(t, `clusters: {hawk: {batch: local}}
checks:
  few: {kind: job, queue: none, every: 1000h}
  many: {kind: job, queue: none, every: 1000h}`+harness.PortCheck("login", harness.Listen(t, "")))
	storeLongGroupNames(t, p.Dir+"/state")
	page := "http://" + p.StartDaemon().Address() + "/"
	for _, screen := range []harness.Screen{harness.Phone, harness.Wide} {
		b.Open(page+"nodes", screen)
		b.Expect("$$('figcaption').map(e => e.scrollWidth <= e.clientWidth)", "true,true,true")
		b.Expect("$$('.square text').every(e => e.getBoundingClientRect().left >= $('.square').getBoundingClientRect().left)", "true")
		b.Screenshot(fmt.Sprint("nodes-long-names-", screen.Width))
	}
	b.Expect("$('.scroll').scrollWidth <= $('.scroll').clientWidth", "true")
	for _, check := range []string{"login", "many"} {
		b.Open(page+"nodes?check="+check, harness.Wide)
		harness.Contains(t, b.Text(), "The check "+check+" has no results for single compute nodes")
		harness.Lacks(t, b.Text(), "3 never tested")
	}
}
