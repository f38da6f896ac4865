package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// newPair gives the probers a and b, which list each other. Their configs end with the text.
func newPair(t *testing.T, more string) (a, b *harness.Prober) {
	t.Helper()
	addresses := map[string]string{"a": harness.OwnLoopbackHost() + ":9470", "b": harness.OwnLoopbackHost() + ":9470"}
	peers := fmt.Sprintf("peers: {a: {url: 'http://%s', gone_after: 10s}, b: {url: 'http://%s', gone_after: 10s}}\n",
		addresses["a"], addresses["b"])
	newOne := func(name string) *harness.Prober {
		p := harness.NewProber(t, "")
		p.Write("hpcanary.yaml", "state_dir: state\nvantage: "+name+"\nlisten: "+addresses[name]+"\n"+peers+more+"\n")
		return p
	}
	return newOne("a"), newOne("b")
}

func awaitInStatus(p *harness.Prober, words string) {
	p.T.Helper()
	harness.Eventually(p.T, "status to say "+words, func() bool { return strings.Contains(harness.OneLine(p.Run("status").Stdout), words) })
}

func TestAPeersWindowHoldsHereAndItsDifferencesAreNamed(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	a, b := newPair(t, "alerts: {hook: {kind: webhook, url: '"+hook.URL+"'}}\nchecks:"+port.Check("port", ""))
	b.AddToConfig(harness.PortCheck("other", port.Address) + "\n")
	daemon := a.StartDaemon()
	b.StartDaemon()
	awaitInStatus(a, "b answers; its config differs in other")
	harness.Contains(t, daemon.Get("/metrics"), `hpcanary_peer_differs{peer="b"} 1`, `hpcanary_peer_up{peer="b"} 1`)

	b.MustRun("maintenance", "add", "--for=1h", "--why=<b>new disks")
	awaitInStatus(a, "<b>new disks")
	harness.Lacks(t, daemon.Get("/"), "<b>new disks")
	harness.ExpectError(t, a.Run("maintenance", "end"), "declared on the prober b")
	port.Break()
	a.Await("port", "fail")
	a.AwaitRounds("port", 6)
	hook.Await("")
	b.MustRun("maintenance", "end")
	hook.Await("opened incident port")
	port.Mend()
	hook.Await("opened incident port, recovered incident port")
}

func TestWhatIsNoPeersAnswerIsRefusedAndNamed(t *testing.T) {
	t.Parallel()
	now := time.Now().UTC().Format(time.RFC3339)
	feed := func(name, rest string) string {
		return `{"protocol": 1, "vantage": "` + name + `", "now": "` + now + `", ` + rest + `}`
	}
	answers := map[string]string{
		"page":  "<html>",
		"other": feed("else", `"mark": ""`),
		"newer": `{"protocol": 99}`,
		"huge":  feed("huge", `"results": [`+strings.Repeat("{},", 300_000)+`{}]`),
		"wrong": feed("wrong", `"results": [{"check": "port", "status": "splendid"}]`),
		"thief": feed("thief", `"standing": {"windows": [{"id": "w", "vantage": "a", "from": "`+now+`", "to": "2099-01-01T00:00:00Z"}]}`),
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, isKnown := answers[strings.Split(r.URL.Path, "/")[1]]
		if !isKnown {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	config := "vantage: a\nchecks:" + harness.PortCheck("port", harness.Listen(t, "")) + "\npeers:"
	for _, name := range []string{"page", "other", "newer", "huge", "wrong", "thief", "locked"} {
		config += "\n  " + name + ": {url: '" + server.URL + "/" + name + "'}"
	}
	p := harness.NewProber(t, config)
	p.StartDaemon()
	for _, words := range []string{
		"not that of a prober", `calls itself "else"`, "protocol 99", "larger than", "wrong has never answered: its answer is refused",
		"is not its own", "refuses our user and password",
	} {
		awaitInStatus(p, words)
	}
	p.Await("port", "pass")
	harness.Lacks(t, p.Run("status").Stdout, "Maintenance")

	for peers, words := range map[string]string{
		"{b: {url: 'http://192.0.2.1:9470'}}": "use https",
		"{all: {url: 'https://192.0.2.1'}}":   "all probers together",
		"{b: {}}":                             "url is missing",
	} {
		p.Configure("checks:" + harness.PortCheck("port", "127.0.0.1:1") + "\npeers: " + peers)
		harness.ExpectError(t, p.Run("validate"), words)
	}
}

func TestATrialsBundleHoldsBothVantages(t *testing.T) {
	t.Parallel()
	site, vendor := newPair(t, "checks:\n  way: {kind: command, command: 'test ! -e ~/cut', every: 1s, timeout: 20s}")
	site.Write("cut", "")
	site.Write("terms.yaml", "name: both\nduration: 6s\nvantages: [a, b]\navailability: {way: {at_least: 99%}}\n")
	harness.ExpectError(t, site.Run("accept", "run", "--terms=terms.yaml"), "start hpcanary run first")
	site.StartDaemon()
	vendorsDaemon := vendor.StartDaemon()
	awaitInStatus(site, "only a has trouble")
	vendor.MustRun("maintenance", "add", "--for=1h", "--why=the other side's excuse")
	awaitInStatus(site, "excuse")
	site.MustRun("accept", "run", "--terms=terms.yaml")
	whole := site.MustRun("export")
	site.Write("twice.jsonl", whole+whole)
	imported := harness.NewProber(t, "checks:"+harness.PortCheck("port", "127.0.0.1:1"))
	imported.MustRun("import", site.Dir+"/twice.jsonl")
	const verdict = `{"check":"way"`
	if got, want := strings.Count(imported.MustRun("export"), verdict), strings.Count(whole, verdict); got != want || want == 0 {
		t.Errorf("%d verdicts have become %d", want, got)
	}
	site.MustRun("accept", "report", "--bundle=b.tar.gz")
	stranger := harness.NewProber(t, "")
	stranger.Write("b.tar.gz", site.Read("b.tar.gz"))
	stranger.MustRun("accept", "verify", "b.tar.gz")
	page := stranger.Script("tar -xzOf b.tar.gz report.html").Stdout
	harness.Contains(t, page, "seen from a and b", "Disagreement")
	harness.Lacks(t, page, "side&#39;s excuse")

	vendor.Write("hpcanary.yaml", strings.Replace(vendor.Read("hpcanary.yaml"), "test ! -e ~/cut", "true", 1))
	vendorsDaemon.Signal("HUP")
	awaitInStatus(site, "its config differs in way")
	harness.ExpectError(t, site.Run("accept", "run", "--terms=terms.yaml"), "b has other settings for way")
	vendorsDaemon.Stop("KILL")
	harness.Eventually(t, "a dead peer's window to be ended", func() bool { return site.Run("maintenance", "end").Code == 0 })
}

func TestAnAlertEndsOnlyWhenEveryProberSeesItsEnd(t *testing.T) {
	t.Parallel()
	hook := harness.NewWebhook(t)
	const check = "way: {kind: command, command: 'test ! -e ~/cut || exit 2', every: 1s, timeout: 20s, incident: {settle: 1s}}"
	a, b := newPair(t, "alerts: {hook: {kind: webhook, url: '"+hook.URL+"'}}\nchecks:\n  "+check)
	b.Write("hpcanary.yaml", strings.Replace(b.Read("hpcanary.yaml"), ":9470', gone_after: 10s", ":1', gone_after: 1h", 1))
	b.Write("cut", "")
	a.StartDaemon()
	b.StartDaemon()
	isTold := func(event string) func() bool { return func() bool { return strings.Contains(hook.Events(), event) } }
	harness.Eventually(t, "b, which cannot hear a, to tell of an outage", isTold("opened incident"))
	b.AwaitRounds("way", 10)
	harness.Lacks(t, hook.Events(), "recovered")
	b.MustScript("rm cut")
	harness.Eventually(t, "the recovery", isTold("recovered incident"))
}

func TestEachURLOfAReceiverIsTold(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	a, b := newPair(t, "checks:"+port.Check("port", ""))
	for path, p := range map[string]*harness.Prober{"/a": a, "/b": b} {
		p.AddToConfig("alerts: {hook: {kind: webhook, url: '" + hook.URL + path + "'}}\n")
		p.StartDaemon()
	}
	awaitInStatus(a, "b answers")
	port.Break()
	hook.Await("opened incident port, opened incident port")
}

func TestAPeerThatTestsSomethingElseOverrulesNothing(t *testing.T) {
	t.Parallel()
	own, other := harness.NewSwitchablePort(t), harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	a, b := newPair(t, "alerts: {hook: {kind: webhook, url: '"+hook.URL+"'}}\nchecks:")
	a.AddToConfig(own.Check("port", "") + "\n")
	b.AddToConfig(other.Check("port", "") + "\n")
	a.StartDaemon()
	b.StartDaemon()
	awaitInStatus(a, "b answers; its config differs in port")
	own.Break()
	hook.Await("opened incident port")
	awaitInStatus(b, "FAIL")
	harness.Lacks(t, a.Run("status").Stdout, "no downtime")
	own.Mend()
	hook.Await("opened incident port, recovered incident port")
}

func TestAnAlertFromBeforeThereWerePeersEndsOnce(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	hook := harness.NewWebhook(t)
	a, b := newPair(t, "alerts: {hook: {kind: webhook, url: '"+hook.URL+"'}}\nchecks:"+port.Check("port", ""))
	withPeers := a.Read("hpcanary.yaml")
	a.Write("hpcanary.yaml", regexp.MustCompile(`(?m)^peers:.*$`).ReplaceAllString(withPeers, ""))
	port.Break()
	alone := a.StartDaemon()
	hook.Await("opened incident port")
	alone.Stop("TERM")

	a.Write("hpcanary.yaml", withPeers)
	a.StartDaemon()
	b.StartDaemon()
	awaitInStatus(b, "a answers")
	b.AwaitRounds("port", 6)
	port.Mend()
	hook.Await("opened incident port, recovered incident port")
	b.AwaitRounds("port", 10)
	hook.Await("opened incident port, recovered incident port")
}
