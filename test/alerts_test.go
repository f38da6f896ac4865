package test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

// awaitDelivered waits until nothing is left to send, so that a kill cannot fall between a delivery and its record.
func (b *background) awaitDelivered(receivers ...string) {
	b.t.Helper()
	eventually(b.t, "the outboxes to be empty", func() bool {
		var status struct {
			Prober struct {
				Outputs []struct {
					Name    string
					Waiting int
				}
			}
		}
		empty := 0
		_ = json.Unmarshal([]byte(b.get("/api/v1/status")), &status)
		for _, output := range status.Prober.Outputs {
			if output.Waiting == 0 && strings.Contains(strings.Join(receivers, " "), strings.Fields(output.Name)[1]) {
				empty++
			}
		}
		return empty >= len(receivers)
	})
}

func TestAnIncidentIsOneMessageAndItsRecoveryAnother(t *testing.T) {
	t.Parallel()
	p := newProber(t, "")
	front := newSwitchable(t)
	plain := newHook(t)
	chat := newHook(t)
	storage := newHook(t)
	host := p.serveMail()
	p.write("chat.url", chat.URL+"/s3cret-path")
	p.write("token", "s3cret-token")
	p.configure(fmt.Sprintf(`vantage: mon1
web: {url: "https://mon1.invalid/hpc/"}
alerts:
  mail: {kind: email, server: "%s:2587", from: "Prober <mon@site.test>", to: [nobody@site.test, ops@site.test], user: mon, password_file: mail.password, ca: cert.pem}
  plain: {kind: webhook, url: %s, token_file: token}
  chat: {kind: slack, url_file: chat.url, checks: behind}
  storage: {kind: webhook, url: %s, labels: {team: storage}}
  silent: {kind: webhook, url: "http://%s/"}
checks:`, host, plain.URL, storage.URL, listen(t, "")) + front.check("front", "labels: {team: net}") + front.check("behind", "needs: front") + newSwitchable(t).check("disk", "labels: {team: storage}"))
	daemon := p.daemon()
	p.await("behind", "pass")
	chat.refuses.Store(true)
	front.rude.Store(true)
	plain.await(t, "opened incident front")
	alert := p.awaitMail(1)[0]
	contains(t, alert.subject, "[hpcanary] DOWN: front (mismatch)")
	contains(t, alert.text, "front has been failing since", "<script>document.title", front.address, "Repeat hpcanary probe front", "Page https://mon1.invalid/hpc/incidents/front-")
	if alert.Get("Bcc") != "" || plain.tokens[0] != "Bearer s3cret-token" {
		t.Errorf("got %v and %v", alert.Header, plain.tokens)
	}
	eventually(t, "the chat to be tried again", func() bool { return chat.refused.Load() >= 2 })
	daemon.awaitLog("550")
	shown := daemon.get("/") + daemon.get("/api/v1/status") + daemon.get("/metrics")
	contains(t, shown, "answered 502 Bad Gateway", `hpcanary_output_failing{output="alerts: chat"} 1`)
	daemon.awaitDelivered("plain", "mail")
	lacks(t, shown+daemon.stop("KILL").stderr+p.read("state/hpcanary.db")+p.read("state/hpcanary.db-wal"), "s3cret")

	chat.refuses.Store(false)
	p.daemon()
	eventually(t, "the chat to get what waited", func() bool { return len(chat.got()) == 1 })
	var post struct{ Text string }
	_ = json.Unmarshal([]byte(chat.got()[0]), &post)
	if strings.Count(post.Text, "```") != 2 || strings.ContainsAny(post.Text, "<>\x1b") {
		t.Errorf("the banner left its block: %s", post.Text)
	}
	contains(t, post.Text, "*DOWN: front (mismatch)*", "&lt;script&gt;")
	p.awaitRounds("front", 2)
	front.rude.Store(false)
	plain.await(t, "opened incident front, recovered incident front")
	if recovery := p.awaitMail(2)[1]; recovery.Get("In-Reply-To") != alert.Get("Message-ID") || !strings.Contains(recovery.subject, "RECOVERED: front, after ") {
		t.Errorf("got %+v", recovery)
	}
	eventually(t, "the chat's recovery", func() bool { return len(chat.got()) == 2 })
	if got := storage.events(); got != "" {
		t.Errorf("another team got: %s", got)
	}
}

func TestAlertsAreQuietInMaintenanceAndBlindnessHasItsOwn(t *testing.T) {
	t.Parallel()
	port, told := newSwitchable(t), newHook(t)
	p := newProber(t, "clusters: {here: {batch: local}}\nalerts: {hook: {kind: webhook, url: "+told.URL+"}}\nchecks:"+port.check("port", "")+`
  script: {kind: command, command: 'test ! -e ~/blind || exit 3', every: 1s, timeout: 1m, incident: {blind_after: 2s}}`)
	p.mustRun("maintenance", "add", "port", "--for=1h")
	port.rude.Store(true)
	p.write("blind", "")
	p.daemon()
	p.await("port", "fail")
	p.awaitRounds("port", 3)
	told.await(t, "opened blind")
	contains(t, strings.ReplaceAll(told.got()[0], `\n`, " "), `"checks":["script"]`, "This is not an outage")
	p.mustRun("maintenance", "end")
	told.await(t, "opened blind, opened incident port")
	execute(t, p.shell("rm blind"))
	told.await(t, "opened blind, opened incident port, recovered blind")
}

func TestAlertTestSaysWhichReceiversWork(t *testing.T) {
	t.Parallel()
	p, working := newProber(t, ""), newHook(t)
	host := p.serveMail()
	p.write("wrong", "s3cret-but-wrong")
	mail := func(name, keys string) string {
		return fmt.Sprintf("\n  %s: {kind: email, from: a@site.test, to: b@site.test, user: mon, %s}", name, strings.ReplaceAll(keys, "HOST", host))
	}
	p.configure("checks:" + portCheck("port", "127.0.0.1:1") + "\nalerts:\n  hook: {kind: webhook, url: [" + working.URL + ", 'http://127.0.0.1:1/']}" +
		mail("implicit", "server: 'HOST:2465', tls: implicit, password_file: mail.password, ca: cert.pem") +
		mail("password", "server: 'HOST:2587', password_file: wrong, ca: cert.pem") + mail("untrusted", "server: 'HOST:2587', password_file: mail.password") +
		mail("cleartext", "server: '"+listenWith(t, func() string { return "220 hi\r\n250 hi\r\n" })+"', password_file: mail.password"))
	examined := oneLine(p.run("doctor").stdout)
	contains(t, examined, "pass alerts implicit to b@site.test", "FAIL alerts password to b@site.test", "FAIL alerts hook to 127.0.0.1:1", "pass listen")
	if strings.Join(working.got(), "") != "" || p.read("0000.eml") != "" {
		t.Error("doctor sent a message")
	}
	tried := p.run("alert", "test")
	for i, words := range []string{"sent    hook", "refused", "sent    implicit", "535", "unknown authority", "does not support STARTTLS"} {
		contains(t, strings.Split(tried.stdout, "\n")[i], words)
	}
	lacks(t, tried.String(), "s3cret")
	if tried.code != 2 || working.events() != "opened test" {
		t.Error(tried, working.events())
	}
	contains(t, p.awaitMail(1)[0].subject, "TEST")
	contains(t, p.mustRun("alert", "test", "implicit", "--format=json"), `"sent": true`)
	contains(t, p.run("alert", "test", "hok").stderr, "did you mean hook")
}

type managed struct {
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
}

func TestAlertmanagerGetsAnIncidentAndItsEnd(t *testing.T) {
	t.Parallel()
	port := newSwitchable(t)
	paged := newHook(t)
	address := ownHost() + ":9093"
	p := newProber(t, "vantage: mon1\nalerts: {am: {kind: alertmanager, url: 'http://"+address+"'}}\nchecks:"+port.check("port", "labels: {team: net}"))
	p.write("am.yml", "route: {receiver: pager, group_by: ['...'], group_wait: 0s, group_interval: 1s}\nreceivers: [{name: pager, webhook_configs: [{url: '"+paged.URL+"'}]}]")
	start := func() func() {
		return p.serve(address, "prometheus-alertmanager", "--config.file=am.yml", "--storage.path="+t.TempDir(), "--cluster.listen-address=", "--web.listen-address="+address)
	}
	var firing []managed
	await := func(count int) {
		t.Helper()
		eventually(t, fmt.Sprint(count, " alerts to fire"), func() bool {
			firing = nil
			return fetch("http://"+address+"/api/v2/alerts", &firing) && len(firing) == count
		})
	}
	stop, daemon := start(), p.daemon()
	contains(t, p.mustRun("doctor"), "it takes an empty list")
	port.rude.Store(true)
	await(1)
	first := firing[0]
	id := p.awaitIncident("port")
	if got := fmt.Sprint(first.Labels); got != "map[alertname:HpcanaryIncident check:port incident:"+id+" severity:critical team:net vantage:mon1]" || time.Until(first.EndsAt) < time.Hour {
		t.Errorf("got %s until %s", got, first.EndsAt)
	}
	contains(t, first.Annotations["description"], "<script>")

	daemon.awaitDelivered("am")
	daemon.stop("TERM")
	stop()
	before := len(paged.got())
	awaitPage := func(words string) {
		t.Helper()
		eventually(t, "Alertmanager to send "+words, func() bool { got := paged.got(); return len(got) > before && strings.Contains(got[len(got)-1], words) })
	}
	start()
	p.daemon()
	await(1)
	if fmt.Sprint(firing[0].Labels) != fmt.Sprint(first.Labels) || !firing[0].StartsAt.Equal(first.StartsAt) {
		t.Errorf("after both restarted, %+v became %+v", first, firing[0])
	}
	awaitPage(`"status":"firing"`)
	p.mustRun("maintenance", "add", "--for=1h")
	awaitPage("WITHDRAWN: DOWN: port")
	await(0)
	p.mustRun("maintenance", "end")
	awaitPage(`"status":"firing"`)
	port.rude.Store(false)
	awaitPage("RECOVERED: port")
	await(0)
}

func TestAnAlertThatAFilterTurnsDownArrivesWithoutItsDetails(t *testing.T) {
	t.Parallel()
	p := newProber(t, "")
	port := newSwitchable(t)
	port.rude.Store(true)
	p.configure("alerts: {mail: {kind: email, server: '" + p.serveMail() + ":2587', from: a@site.test, to: filtered@site.test, user: u, password_file: mail.password, ca: cert.pem}}\nchecks:" + port.check("port", ""))
	p.daemon()
	contains(t, p.awaitMail(1)[0].text, "DOWN: port (mismatch)", "turned down the details")
}

func TestAProbeByHandAndTheDaemonShowOnePresent(t *testing.T) {
	t.Parallel()
	port := newSwitchable(t)
	p := newProber(t, "checks:"+strings.Replace(port.check("port", ""), "every: 1s", "every: 1000h", 1))
	daemon := p.daemon()
	p.await("port", "pass")
	for _, step := range []struct {
		isBroken bool
		status   results.Status
		code     int
	}{{true, results.Fail, 2}, {false, results.Pass, 0}} {
		port.rude.Store(step.isBroken)
		p.probe().expect("port", string(step.status))
		expectNagios(t, p.run("status", "--format=nagios"), step.code)
		contains(t, daemon.get("/metrics"), fmt.Sprintf(`hpcanary_check_state{check="port"} %d`, step.code))
		eventually(t, "the daemon to look for itself", func() bool {
			verdicts := p.json("history", "port").of("port", "")
			last := verdicts[len(verdicts)-1]
			return last.Origin == results.Scheduled && last.Status == step.status
		})
	}
}
