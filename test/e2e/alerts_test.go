package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// awaitDelivered waits until nothing is left to send, so that a kill cannot fall between a delivery and its record.
func awaitDelivered(t *testing.T, daemon *harness.Process, receivers ...string) {
	t.Helper()
	type status struct {
		Prober struct {
			Outputs []struct {
				Name    string
				Waiting int
			}
		}
	}
	harness.Eventually(t, "the outboxes to be empty", func() bool {
		outputs := harness.Decode[status](t, daemon.Get("/api/v1/status")).Prober.Outputs
		empty := 0
		for _, output := range outputs {
			receiver := strings.Fields(output.Name)[1] // the name begins "alerts: RECEIVER"
			if output.Waiting == 0 && slices.Contains(receivers, receiver) {
				empty++
			}
		}
		return empty >= len(receivers)
	})
}

// manyReceivers takes the mail server's host, the URLs of two webhooks, and an address that never answers.
const manyReceivers = `vantage: mon1
web: {url: "https://mon1.invalid/hpc/"}
alerts:
  mail: {kind: email, server: "%s:2587", from: "Prober <mon@site.test>", to: [nobody@site.test, ops@site.test],
    user: mon, password_file: mail.password, ca: cert.pem}
  plain: {kind: webhook, url: %s, token_file: token}
  chat: {kind: slack, url_file: chat.url, checks: behind}
  storage: {kind: webhook, url: %s, labels: {team: storage}}
  silent: {kind: webhook, url: "http://%s/"}
`

func TestAnIncidentIsOneMessageAndItsRecoveryAnother(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	front := harness.NewSwitchablePort(t)
	plain := harness.NewWebhook(t)
	chat := harness.NewWebhook(t)
	storage := harness.NewWebhook(t)
	p.Write("chat.url", chat.URL+"/s3cret-path")
	p.Write("token", "s3cret-token")
	receivers := fmt.Sprintf(manyReceivers, p.ServeMail(), plain.URL, storage.URL, harness.Listen(t, ""))
	p.Configure(receivers + "checks:" +
		front.Check("front", "labels: {team: net}") +
		front.Check("behind", "needs: front") +
		harness.NewSwitchablePort(t).Check("disk", "labels: {team: storage}"))
	daemon := p.StartDaemon()
	p.Await("behind", "pass")

	// The port breaks while the chat refuses messages.
	chat.Refuses.Store(true)
	front.Break()
	plain.Await("opened incident front")
	alert := p.AwaitMail(1)[0]
	harness.Contains(t, alert.Subject, "[hpcanary] DOWN: front (mismatch)")
	harness.Contains(t, alert.Text, "front has been failing since", "<script>document.title", front.Address,
		"Repeat hpcanary probe front", "Page https://mon1.invalid/hpc/incidents/front-")
	if alert.Header.Get("Bcc") != "" || plain.Authorizations()[0] != "Bearer s3cret-token" {
		t.Errorf("got %v and %v", alert.Header, plain.Authorizations())
	}

	// The daemon tells of the receivers' trouble, and gives no secret away.
	harness.Eventually(t, "the chat to be tried again", func() bool { return chat.Refused.Load() >= 2 })
	daemon.AwaitLog("550")
	shown := daemon.Get("/") + daemon.Get("/api/v1/status") + daemon.Get("/metrics")
	harness.Contains(t, shown, "answered 502 Bad Gateway", `hpcanary_output_failing{output="alerts: chat"} 1`)
	awaitDelivered(t, daemon, "plain", "mail")
	log := daemon.Stop("KILL").Stderr
	stored := p.Read("state/hpcanary.db") + p.Read("state/hpcanary.db-wal")
	harness.Lacks(t, shown+log+stored, "s3cret")

	// The chat's message has outlasted the kill.
	chat.Refuses.Store(false)
	p.StartDaemon()
	harness.Eventually(t, "the chat to get what waited", func() bool { return len(chat.Bodies()) == 1 })
	post := harness.Decode[struct{ Text string }](t, chat.Bodies()[0])
	if strings.Count(post.Text, "```") != 2 || strings.ContainsAny(post.Text, "<>\x1b") {
		t.Errorf("the banner left its block: %s", post.Text)
	}
	harness.Contains(t, post.Text, "*DOWN: front (mismatch)*", "&lt;script&gt;")

	p.AwaitRounds("front", 2)
	front.Mend()
	plain.Await("opened incident front, recovered incident front")
	recovery := p.AwaitMail(2)[1]
	harness.Contains(t, recovery.Subject, "RECOVERED: front, after ")
	if recovery.Header.Get("In-Reply-To") != alert.Header.Get("Message-ID") {
		t.Errorf("the recovery is no reply to the alert: %+v", recovery)
	}
	harness.Eventually(t, "the chat's recovery", func() bool { return len(chat.Bodies()) == 2 })
	if storage.Events() != "" {
		t.Errorf("another team got: %s", storage.Events())
	}
}

func TestAlertsAreQuietInMaintenanceAndBlindnessHasItsOwn(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	p := harness.NewProber(t, `clusters: {here: {batch: local}}
alerts: {hook: {kind: webhook, url: `+hook.URL+`}}
checks:`+port.Check("port", "")+`
  script: {kind: command, command: 'test ! -e ~/blind || exit 3', every: 1s, timeout: 1m, incident: {blind_after: 2s}}`)
	p.MustRun("maintenance", "add", "port", "--for=1h")
	port.Break()
	p.Write("blind", "")

	p.StartDaemon()
	p.Await("port", "fail")
	p.AwaitRounds("port", 3)
	hook.Await("opened blind")
	unwrapped := strings.ReplaceAll(hook.Bodies()[0], `\n`, " ")
	harness.Contains(t, unwrapped, `"checks":["script"]`, "This is not an outage")

	p.MustRun("maintenance", "end")
	hook.Await("opened blind, opened incident port")
	p.MustScript("rm blind")
	hook.Await("opened blind, opened incident port, recovered blind")
}

func TestAlertTestSaysWhichReceiversWork(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	working := harness.NewWebhook(t)
	host := p.ServeMail()
	withoutTLS := harness.Listen(t, "220 hi\r\n250 hi\r\n")
	p.Write("wrong", "s3cret-but-wrong")
	mail := func(name, server, keys string) string {
		return fmt.Sprintf("\n  %s: {kind: email, from: a@site.test, to: b@site.test, user: mon, server: '%s', %s}", name, server, keys)
	}
	p.Configure("checks:" + harness.PortCheck("port", "127.0.0.1:1") +
		"\nalerts:" +
		"\n  hook: {kind: webhook, url: [" + working.URL + ", 'http://127.0.0.1:1/']}" +
		mail("implicit", host+":2465", "tls: implicit, password_file: mail.password, ca: cert.pem") +
		mail("password", host+":2587", "password_file: wrong, ca: cert.pem") +
		mail("untrusted", host+":2587", "password_file: mail.password") +
		mail("cleartext", withoutTLS, "password_file: mail.password"))

	diagnosis := harness.OneLine(p.Run("doctor").Stdout)
	harness.Contains(t, diagnosis,
		"pass alerts implicit to b@site.test",
		"FAIL alerts password to b@site.test",
		"FAIL alerts hook to 127.0.0.1:1",
		"pass listen")
	if strings.Join(working.Bodies(), "") != "" || p.Read("0000.eml") != "" {
		t.Error("doctor sent a message")
	}

	tried := p.Run("alert", "test")
	lines := strings.Split(tried.Stdout, "\n")
	wanted := []string{"sent    hook", "refused", "sent    implicit", "535", "unknown authority", "does not support STARTTLS"}
	for i, words := range wanted {
		harness.Contains(t, lines[i], words)
	}
	harness.Lacks(t, tried.String(), "s3cret")
	if tried.Code != 2 || working.Events() != "opened test" {
		t.Error(tried, working.Events())
	}
	harness.Contains(t, p.AwaitMail(1)[0].Subject, "TEST")
	harness.Contains(t, p.MustRun("alert", "test", "implicit", "--format=json"), `"sent": true`)
	harness.Contains(t, p.Run("alert", "test", "hok").Stderr, "did you mean hook")
}

// alertmanagerAlert is an alert as Alertmanager's API lists it.
type alertmanagerAlert struct {
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
}

// awaitFiring waits until Alertmanager holds exactly so many alerts.
func awaitFiring(t *testing.T, address string, count int) (firing []alertmanagerAlert) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(count, " alerts to fire"), func() bool {
		var answered bool
		firing, answered = harness.FetchJSON[[]alertmanagerAlert]("http://" + address + "/api/v2/alerts")
		return answered && len(firing) == count
	})
	return firing
}

func TestAlertmanagerGetsAnIncidentAndItsEnd(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	pager := harness.NewWebhook(t)
	address := harness.OwnLoopbackHost() + ":9093"
	p := harness.NewProber(t, `vantage: mon1
alerts: {am: {kind: alertmanager, url: 'http://`+address+`'}}
checks:`+port.Check("port", "labels: {team: net}"))
	p.Write("am.yml", `route: {receiver: pager, group_by: ['...'], group_wait: 0s, group_interval: 1s}
receivers: [{name: pager, webhook_configs: [{url: '`+pager.URL+`'}]}]`)
	startAlertmanager := func() (stop func()) {
		return p.Serve(address, "prometheus-alertmanager", "--config.file=am.yml", "--storage.path="+t.TempDir(),
			"--cluster.listen-address=", "--web.listen-address="+address)
	}
	stopAlertmanager := startAlertmanager()
	daemon := p.StartDaemon()
	harness.Contains(t, p.MustRun("doctor"), "it takes an empty list")

	port.Break()
	first := awaitFiring(t, address, 1)[0]
	wantLabels := map[string]string{
		"alertname": "HpcanaryIncident",
		"check":     "port",
		"incident":  p.AwaitIncident("port"),
		"severity":  "critical",
		"team":      "net",
		"vantage":   "mon1",
	}
	if !maps.Equal(first.Labels, wantLabels) || time.Until(first.EndsAt) < time.Hour {
		t.Errorf("got %v until %s", first.Labels, first.EndsAt)
	}
	harness.Contains(t, first.Annotations["description"], "<script>")

	// Both restart, and Alertmanager forgets what it knew.
	awaitDelivered(t, daemon, "am")
	daemon.Stop("TERM")
	stopAlertmanager()
	pagesBefore := len(pager.Bodies())
	startAlertmanager()
	p.StartDaemon()
	again := awaitFiring(t, address, 1)[0]
	if !maps.Equal(again.Labels, first.Labels) || !again.StartsAt.Equal(first.StartsAt) {
		t.Errorf("after both restarted, %+v became %+v", first, again)
	}
	awaitPage := func(words string) {
		t.Helper()
		harness.Eventually(t, "Alertmanager to send "+words, func() bool {
			pages := pager.Bodies()
			return len(pages) > pagesBefore && strings.Contains(pages[len(pages)-1], words)
		})
	}
	awaitPage(`"status":"firing"`)

	p.MustRun("maintenance", "add", "--for=1h")
	awaitPage("WITHDRAWN: DOWN: port")
	awaitFiring(t, address, 0)
	p.MustRun("maintenance", "end")
	awaitPage(`"status":"firing"`)

	port.Mend()
	awaitPage("RECOVERED: port")
	awaitFiring(t, address, 0)
}

func TestAnAlertThatAFilterTurnsDownArrivesWithoutItsDetails(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	port := harness.NewSwitchablePort(t)
	port.Break()
	host := p.ServeMail()
	p.Configure(`alerts:
  mail: {kind: email, server: '` + host + `:2587', from: a@site.test, to: filtered@site.test,
    user: u, password_file: mail.password, ca: cert.pem}
checks:` + port.Check("port", ""))
	p.StartDaemon()
	harness.Contains(t, p.AwaitMail(1)[0].Text, "DOWN: port (mismatch)", "turned down the details")
}
