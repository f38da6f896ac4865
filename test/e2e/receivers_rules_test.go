package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestVictoriaMetricsKeepsNoOldVerdictAndMissesADeadProber(t *testing.T) {
	t.Parallel()
	victoria := harness.OwnLoopbackHost() + ":8428"
	const config = `vantage: %s
checks: {site: {kind: command, command: 'exit $(cat code)', every: 1s}}
outputs: {victoriametrics: {url: "http://%s/api/v1/import/prometheus", every: 1s}}`
	var daemons []*harness.Process
	var p *harness.Prober
	for _, name := range []string{"lives", "dies"} {
		p = harness.NewProber(t, "")
		p.Configure(strings.Replace(fmt.Sprintf(config, name, victoria), "code", p.Dir+"/code", 1))
		p.Write("code", "2")
		daemons = append(daemons, p.StartDaemon())
	}
	server := harness.NewProber(t, "")
	server.Serve(victoria, "victoria-metrics", "-httpListenAddr="+victoria, "-storageDataPath=vm",
		"-search.latencyOffset=1ms", "-memory.allowedBytes=64MB")
	awaitAnswer(t, victoria, `count(hpcanary_check_up{check="site"} == 0)`, "2")

	p.Write("code", "3")
	awaitAnswer(t, victoria, `hpcanary_check_state{instance="dies"}`, "site 3")
	// The range keeps the server from taking a series for ended by the gap in its samples.
	awaitAnswer(t, victoria, `count(default_rollup(hpcanary_check_up{check="site"}[5m]))`, "1")

	rules := server.Script("cat " + harness.InCheckout("examples/prometheus-rules.yaml")).Stdout
	gone := regexp.MustCompile(`(?s)HpcanaryGone.*expr: >-(.*?)\n +for:`).FindStringSubmatch(rules)[1]
	named := fmt.Sprintf(`label_copy((%s), "instance", "check") or on () vector(0)`, gone)
	awaitAnswer(t, victoria, named, "0")
	daemons[1].Stop("KILL")
	harness.Eventually(t, "the rule to name the dead prober", func() bool {
		return strings.Contains(queryPrometheus(victoria, named, "step=5s"), "dies")
	})
}

func TestNagiosLabelsKeepTheirPlaces(t *testing.T) {
	t.Parallel()
	good := harness.Listen(t, "hello")
	p := harness.NewProber(t, "")
	labels := func(expect string, code int, checks ...string) (names []string) {
		t.Helper()
		const config = "checks: {a: {kind: tcp, targets: [%[1]s], expect: %s, timeout: 4s}, b: {kind: tcp, targets: [%[1]s]}}"
		p.Configure(fmt.Sprintf(config, good, expect))
		got := p.Run(append([]string{"probe", "--format=nagios"}, checks...)...)
		harness.ExpectNagios(t, got, code, "|")
		headline, _, _ := strings.Cut(got.Stdout, "\n")
		_, data, _ := strings.Cut(headline, "|")
		for item := range strings.FieldsSeq(data) {
			name, _, _ := strings.Cut(item, "=")
			names = append(names, name)
		}
		return names
	}
	for _, checks := range [][]string{{"a"}, {"a", "b"}} {
		passing := labels("hello", 0, checks...)
		failing := labels("goodbye", 2, checks...)
		if len(passing) < 2 || !slices.Equal(passing, failing) {
			t.Errorf("%v: the labels %v became %v", checks, passing, failing)
		}
	}
}

func TestAReceiverGetsThePauseThatItAsksFor(t *testing.T) {
	t.Parallel()
	const pause = 4 * time.Second
	var mu sync.Mutex
	arrivals := map[string][]time.Time{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/works" { // the heartbeat is withheld while no receiver works
			return
		}
		mu.Lock()
		defer mu.Unlock()
		arrivals[r.URL.Path] = append(arrivals[r.URL.Path], time.Now())
		w.Header().Set("Retry-After", fmt.Sprint(pause.Seconds()))
		http.Error(w, "rate_limited", http.StatusTooManyRequests)
	}))
	t.Cleanup(server.Close)
	p := harness.NewProber(t, fmt.Sprintf(`checks: {site: {kind: command, command: exit 2, every: 1s}}
alerts: {chat: {kind: slack, url: %[1]s/chat}, other: {kind: slack, url: %[1]s/works}}
outputs: {heartbeat: {url: %[1]s/beat, every: 1s}}`, server.URL))
	daemon := p.StartDaemon()
	harness.Eventually(t, "a second try at each", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(arrivals["/chat"]) >= 2 && len(arrivals["/beat"]) >= 2
	})
	harness.Contains(t, daemon.Stop("TERM").Stderr, "rate_limited")
	mu.Lock()
	defer mu.Unlock()
	for path, times := range arrivals {
		if gap := times[1].Sub(times[0]); gap < pause {
			t.Errorf("%s was tried again after %v", path, gap)
		}
	}
}
