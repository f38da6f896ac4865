package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// awaitDelivered waits until nothing is left to send, so that a kill cannot fall between a delivery and its record.
func awaitDelivered(b *harness.Process, receivers ...string) {
	b.T.Helper()
	harness.Eventually(b.T, "the outboxes to be empty", func() bool {
		var status struct {
			Prober struct {
				Outputs []struct {
					Name    string
					Waiting int
				}
			}
		}
		empty := 0
		_ = json.Unmarshal([]byte(b.Get("/api/v1/status")), &status)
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
	p := harness.NewProber(t, "")
	front := harness.NewSwitchablePort(t)
	plain := harness.NewWebhook(t)
	chat := harness.NewWebhook(t)
	storage := harness.NewWebhook(t)
	host := p.ServeMail()
	p.Write("chat.url", chat.URL+"/s3cret-path")
	p.Write("token", "s3cret-token")
	p.Configure(fmt.Sprintf(`vantage: mon1
web: {url: "https://mon1.invalid/hpc/"}
alerts:
  mail: {kind: email, server: "%s:2587", from: "Prober <mon@site.test>", to: [nobody@site.test, ops@site.test], user: mon, password_file: mail.password, ca: cert.pem}
  plain: {kind: webhook, url: %s, token_file: token}
  chat: {kind: slack, url_file: chat.url, checks: behind}
  storage: {kind: webhook, url: %s, labels: {team: storage}}
  silent: {kind: webhook, url: "http://%s/"}
checks:`, host, plain.URL, storage.URL, harness.Listen(t, "")) + front.Check("front", "labels: {team: net}") + front.Check("behind", "needs: front") + harness.NewSwitchablePort(t).Check("disk", "labels: {team: storage}"))
	daemon := p.StartDaemon()
	p.Await("behind", "pass")
	chat.Refuses.Store(true)
	front.Broken.Store(true)
	plain.Await(t, "opened incident front")
	alert := p.AwaitMail(1)[0]
	harness.Contains(t, alert.Subject, "[hpcanary] DOWN: front (mismatch)")
	harness.Contains(t, alert.Text, "front has been failing since", "<script>document.title", front.Address, "Repeat hpcanary probe front", "Page https://mon1.invalid/hpc/incidents/front-")
	if alert.Get("Bcc") != "" || plain.Tokens[0] != "Bearer s3cret-token" {
		t.Errorf("got %v and %v", alert.Header, plain.Tokens)
	}
	harness.Eventually(t, "the chat to be tried again", func() bool { return chat.Refused.Load() >= 2 })
	daemon.AwaitLog("550")
	shown := daemon.Get("/") + daemon.Get("/api/v1/status") + daemon.Get("/metrics")
	harness.Contains(t, shown, "answered 502 Bad Gateway", `hpcanary_output_failing{output="alerts: chat"} 1`)
	awaitDelivered(daemon, "plain", "mail")
	harness.Lacks(t, shown+daemon.Stop("KILL").Stderr+p.Read("state/hpcanary.db")+p.Read("state/hpcanary.db-wal"), "s3cret")

	chat.Refuses.Store(false)
	p.StartDaemon()
	harness.Eventually(t, "the chat to get what waited", func() bool { return len(chat.Bodies()) == 1 })
	var post struct{ Text string }
	_ = json.Unmarshal([]byte(chat.Bodies()[0]), &post)
	if strings.Count(post.Text, "```") != 2 || strings.ContainsAny(post.Text, "<>\x1b") {
		t.Errorf("the banner left its block: %s", post.Text)
	}
	harness.Contains(t, post.Text, "*DOWN: front (mismatch)*", "&lt;script&gt;")
	p.AwaitRounds("front", 2)
	front.Broken.Store(false)
	plain.Await(t, "opened incident front, recovered incident front")
	if recovery := p.AwaitMail(2)[1]; recovery.Get("In-Reply-To") != alert.Get("Message-ID") || !strings.Contains(recovery.Subject, "RECOVERED: front, after ") {
		t.Errorf("got %+v", recovery)
	}
	harness.Eventually(t, "the chat's recovery", func() bool { return len(chat.Bodies()) == 2 })
	if got := storage.Events(); got != "" {
		t.Errorf("another team got: %s", got)
	}
}

func TestAlertsAreQuietInMaintenanceAndBlindnessHasItsOwn(t *testing.T) {
	t.Parallel()
	port, told := harness.NewSwitchablePort(t), harness.NewWebhook(t)
	p := harness.NewProber(t, "clusters: {here: {batch: local}}\nalerts: {hook: {kind: webhook, url: "+told.URL+"}}\nchecks:"+port.Check("port", "")+`
  script: {kind: command, command: 'test ! -e ~/blind || exit 3', every: 1s, timeout: 1m, incident: {blind_after: 2s}}`)
	p.MustRun("maintenance", "add", "port", "--for=1h")
	port.Broken.Store(true)
	p.Write("blind", "")
	p.StartDaemon()
	p.Await("port", "fail")
	p.AwaitRounds("port", 3)
	told.Await(t, "opened blind")
	harness.Contains(t, strings.ReplaceAll(told.Bodies()[0], `\n`, " "), `"checks":["script"]`, "This is not an outage")
	p.MustRun("maintenance", "end")
	told.Await(t, "opened blind, opened incident port")
	harness.Execute(t, p.Shell("rm blind"))
	told.Await(t, "opened blind, opened incident port, recovered blind")
}

func TestAlertTestSaysWhichReceiversWork(t *testing.T) {
	t.Parallel()
	p, working := harness.NewProber(t, ""), harness.NewWebhook(t)
	host := p.ServeMail()
	p.Write("wrong", "s3cret-but-wrong")
	mail := func(name, keys string) string {
		return fmt.Sprintf("\n  %s: {kind: email, from: a@site.test, to: b@site.test, user: mon, %s}", name, strings.ReplaceAll(keys, "HOST", host))
	}
	p.Configure("checks:" + harness.PortCheck("port", "127.0.0.1:1") + "\nalerts:\n  hook: {kind: webhook, url: [" + working.URL + ", 'http://127.0.0.1:1/']}" +
		mail("implicit", "server: 'HOST:2465', tls: implicit, password_file: mail.password, ca: cert.pem") +
		mail("password", "server: 'HOST:2587', password_file: wrong, ca: cert.pem") + mail("untrusted", "server: 'HOST:2587', password_file: mail.password") +
		mail("cleartext", "server: '"+harness.ListenWith(t, func() string { return "220 hi\r\n250 hi\r\n" })+"', password_file: mail.password"))
	examined := harness.OneLine(p.Run("doctor").Stdout)
	harness.Contains(t, examined, "pass alerts implicit to b@site.test", "FAIL alerts password to b@site.test", "FAIL alerts hook to 127.0.0.1:1", "pass listen")
	if strings.Join(working.Bodies(), "") != "" || p.Read("0000.eml") != "" {
		t.Error("doctor sent a message")
	}
	tried := p.Run("alert", "test")
	for i, words := range []string{"sent    hook", "refused", "sent    implicit", "535", "unknown authority", "does not support STARTTLS"} {
		harness.Contains(t, strings.Split(tried.Stdout, "\n")[i], words)
	}
	harness.Lacks(t, tried.String(), "s3cret")
	if tried.Code != 2 || working.Events() != "opened test" {
		t.Error(tried, working.Events())
	}
	harness.Contains(t, p.AwaitMail(1)[0].Subject, "TEST")
	harness.Contains(t, p.MustRun("alert", "test", "implicit", "--format=json"), `"sent": true`)
	harness.Contains(t, p.Run("alert", "test", "hok").Stderr, "did you mean hook")
}

type alertmanagerAlert struct {
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
}

func TestAlertmanagerGetsAnIncidentAndItsEnd(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	paged := harness.NewWebhook(t)
	address := harness.OwnLoopbackHost() + ":9093"
	p := harness.NewProber(t, "vantage: mon1\nalerts: {am: {kind: alertmanager, url: 'http://"+address+"'}}\nchecks:"+port.Check("port", "labels: {team: net}"))
	p.Write("am.yml", "route: {receiver: pager, group_by: ['...'], group_wait: 0s, group_interval: 1s}\nreceivers: [{name: pager, webhook_configs: [{url: '"+paged.URL+"'}]}]")
	start := func() func() {
		return p.Serve(address, "prometheus-alertmanager", "--config.file=am.yml", "--storage.path="+t.TempDir(), "--cluster.listen-address=", "--web.listen-address="+address)
	}
	var firing []alertmanagerAlert
	await := func(count int) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint(count, " alerts to fire"), func() bool {
			firing = nil
			return harness.FetchJSON("http://"+address+"/api/v2/alerts", &firing) && len(firing) == count
		})
	}
	stop, daemon := start(), p.StartDaemon()
	harness.Contains(t, p.MustRun("doctor"), "it takes an empty list")
	port.Broken.Store(true)
	await(1)
	first := firing[0]
	id := p.AwaitIncident("port")
	if got := fmt.Sprint(first.Labels); got != "map[alertname:HpcanaryIncident check:port incident:"+id+" severity:critical team:net vantage:mon1]" || time.Until(first.EndsAt) < time.Hour {
		t.Errorf("got %s until %s", got, first.EndsAt)
	}
	harness.Contains(t, first.Annotations["description"], "<script>")

	awaitDelivered(daemon, "am")
	daemon.Stop("TERM")
	stop()
	before := len(paged.Bodies())
	awaitPage := func(words string) {
		t.Helper()
		harness.Eventually(t, "Alertmanager to send "+words, func() bool {
			got := paged.Bodies()
			return len(got) > before && strings.Contains(got[len(got)-1], words)
		})
	}
	start()
	p.StartDaemon()
	await(1)
	if fmt.Sprint(firing[0].Labels) != fmt.Sprint(first.Labels) || !firing[0].StartsAt.Equal(first.StartsAt) {
		t.Errorf("after both restarted, %+v became %+v", first, firing[0])
	}
	awaitPage(`"status":"firing"`)
	p.MustRun("maintenance", "add", "--for=1h")
	awaitPage("WITHDRAWN: DOWN: port")
	await(0)
	p.MustRun("maintenance", "end")
	awaitPage(`"status":"firing"`)
	port.Broken.Store(false)
	awaitPage("RECOVERED: port")
	await(0)
}

func TestAnAlertThatAFilterTurnsDownArrivesWithoutItsDetails(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	port := harness.NewSwitchablePort(t)
	port.Broken.Store(true)
	p.Configure("alerts: {mail: {kind: email, server: '" + p.ServeMail() + ":2587', from: a@site.test, to: filtered@site.test, user: u, password_file: mail.password, ca: cert.pem}}\nchecks:" + port.Check("port", ""))
	p.StartDaemon()
	harness.Contains(t, p.AwaitMail(1)[0].Text, "DOWN: port (mismatch)", "turned down the details")
}
