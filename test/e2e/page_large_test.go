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

// lookAtManyChecks has 200 checks, or 2,000 in a slow run, and 6,000 nodes. Only the last check warns.
func lookAtManyChecks(t *testing.T, b *harness.Browser) {
	checks := harness.Scale(200, 2000)
	port, dead := harness.NewSwitchablePort(t), harness.NewSwitchablePort(t)
	dead.Break()
	config := "clusters: {hawk: {batch: local}}\nchecks:\n  batch: {kind: job, every: 1000h}"
	for i := range checks - 2 {
		config += fmt.Sprintf("\n  port-%04d: {kind: tcp, targets: [%s], expect: hello, every: 1h}", i, port.Address)
	}
	config += fmt.Sprintf("\n  zebra: {kind: tcp, targets: [%s, %s], expect: hello, quorum: 1, every: 1h}", port.Address, dead.Address)
	p := harness.NewProber(t, config)
	storeALargeSweep(t, p.Dir+"/state")
	p.Run("probe") // the daemon takes half a minute over its first rounds

	daemon := p.StartDaemon()
	page := "http://" + daemon.Address() + "/"
	counts := fmt.Sprintf("1 warn, %d pass;", checks-1)
	harness.Eventually(t, "every check to run", func() bool { return strings.Contains(daemon.Get("/"), counts) })
	for _, screen := range []harness.Screen{harness.Phone, laptop} {
		b.Open(page, screen)
		harness.Contains(t, b.Eval("$('#checks li').innerText"), "zebra", dead.Address)
		b.Expect("$('#checks .wrong').scrollWidth <= $('#checks .wrong').clientWidth", "true")
		b.Screenshot(fmt.Sprint("many-", screen.Width))
	}
	harness.Contains(t, b.Text(), fmt.Sprint("of ", checks), "nid[2048-2063,4711] (batch: slow)")
	lookThroughTheFilter(t, b, page, dead.Address)
}

func lookThroughTheFilter(t *testing.T, b *harness.Browser, page, deadAddress string) {
	// What has been typed outlasts a refresh.
	b.Eval("$('input').focus(), $('input').value = 'PORT-01', $('#live').dataset.old = 'yes', " + fetchNow)
	harness.Eventually(t, "the page to refresh itself", func() bool { return b.Eval("$('#live').dataset.old") != "yes" })
	b.Expect("document.activeElement.value", "PORT-01")

	// It is a plain form, and the links to the other parts of the list keep it.
	b.Press(harness.KeyEnter)
	harness.Eventually(t, "the filter to be sent", func() bool { return b.Eval("location.search") == "?find=PORT-01" })
	harness.Contains(t, b.Eval("$('#checks').innerText"), fmt.Sprint(harness.Scale(98, 100), " pass"), "port-0100")
	shown := b.Eval("$$('#checks li').length")
	b.Open(b.Eval("$('a[rel=next]').href"), harness.Phone)
	b.Expect("$('#checks li a').innerText", "port-01"+shown)

	found := map[string]string{deadAddress: "1 warn;", "tcp+warn": "1 warn;", "hawk+job": "1 pass;", "%3Cb%3E": "has “&lt;b&gt;”"}
	for find, want := range found {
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
					visit := canary.NodeVisit{Tested: now, Status: results.Fail, Reason: results.ReasonHung, Group: group(i)}
					coverage.Visits[fmt.Sprint("c", i)] = visit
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
