package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// queryPrometheus gives a PromQL query's samples as "check value", sorted, or nil if it failed.
func queryPrometheus(address, query string) (samples []string) {
	var reply struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  []any
			}
		}
	}
	harness.FetchJSON("http://"+address+"/api/v1/query?nocache=1&query="+url.QueryEscape(query), &reply)
	for _, sample := range reply.Data.Result {
		samples = append(samples, strings.TrimSpace(fmt.Sprint(sample.Metric["check"], " ", sample.Value[1])))
	}
	slices.Sort(samples)
	return samples
}

func awaitAnswer(t *testing.T, address, query, want string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Logf("the last answer was %q", got)
		}
	}()
	harness.Eventually(t, query+" to give "+want, func() bool {
		got = strings.Join(queryPrometheus(address, query), ", ")
		return regexp.MustCompile("^" + want + "$").MatchString(got)
	})
}

// everyState has a check that fails, one that warns, one that is blind, and one for each panel of the dashboard.
func everyState(good, bad string) string {
	return fmt.Sprintf(`vantage: mon.1
clusters: {here: {batch: local}}
checks:
  down: {kind: tcp, targets: [%[2]s], expect: hello, every: 1s, timeout: 1m, labels: {team: net}}
  half: {kind: tcp, targets: [%[1]s, %[2]s], expect: hello, every: 1s, timeout: 1m, quorum: 1}
  lost: {kind: command, command: exit 3, every: 1000h, incident: {blind_after: 1s}}
  nodes: {kind: nodes, every: 1000h}
  disk: {kind: storage, from: compute, path: ~/, mount: /, every: 1000h, limits: {metadata_seconds: {warn_above: 1h}}}
`, good, bad)
}

func TestPrometheusRunsTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, everyState(harness.Listen(t, "hello"), harness.Listen(t, harness.HostileBanner))+"outputs: {heartbeat: {url: 'http://127.0.0.1:1/'}}")
	address := harness.OwnLoopbackHost() + ":9090"
	daemon := p.StartDaemon()
	rules, _ := filepath.Abs("../../examples/prometheus-rules.yaml")
	p.Write("prometheus.yml", fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%s]\nscrape_configs: [{job_name: hpcanary, static_configs: [{targets: ['%s']}]}]", rules, daemon.Address()))
	p.Serve(address, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+address)
	awaitAnswer(t, address, "hpcanary_check_state", "disk 0, down 2, half 1, lost 3, nodes 0")
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryIncident", alertstate="firing", team="net", cluster="here"}`, "down 1")
	for name, want := range map[string]string{"Incident": "down 1", "Blind": "1", "Degraded": "half 1", "Unwell": "1"} {
		awaitAnswer(t, address, `ALERTS{alertname="Hpcanary`+name+`"}`, want)
	}

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if text, err := os.ReadFile("../../examples/grafana.json"); err != nil || json.Unmarshal(text, &dashboard) != nil || len(dashboard.Panels) == 0 {
		t.Fatal("cannot read the dashboard: ", err)
	}
	known := map[string]string{"Incidents": "1", "Blind checks": "1", "In maintenance": "0", "Nodes available": "nodes 1", "Targets that do not pass": "disk 0, down 1, half 1, lost 0, nodes 0"}
	for _, panel := range dashboard.Panels {
		want, isKnown := known[panel.Title]
		if !isKnown {
			want = `.*\d.*`
		}
		awaitAnswer(t, address, strings.NewReplacer("$prober", ".+", "$check", ".+").Replace(panel.Targets[0].Expr), want)
	}

	p.MustRun("maintenance", "add", "--for=1h")
	awaitAnswer(t, address, `count(ALERTS{alertname=~"Hpcanary(Incident|Blind|Degraded)"}) or vector(0)`, "0")
	daemon.Stop("KILL")
	awaitAnswer(t, address, `count(ALERTS{alertname="HpcanaryGone"})`, "2")
}

const carbonConfig = `[cache]
STORAGE_DIR = %[1]s
LOCAL_DATA_DIR = %[1]s/whisper
CONF_DIR = %[1]s
LOG_DIR = %[1]s
PID_DIR = %[1]s
MAX_CREATES_PER_MINUTE = inf
ENABLE_TAGS = False
CARBON_METRIC_INTERVAL = 0
LINE_RECEIVER_INTERFACE = %[2]s
LINE_RECEIVER_PORT = 2003
PICKLE_RECEIVER_PORT = 0
CACHE_QUERY_INTERFACE = %[2]s
CACHE_QUERY_PORT = 7002
`

func TestPushesReachVictoriaMetricsCarbonCheckmkAndAHeartbeat(t *testing.T) {
	t.Parallel()
	good := harness.Listen(t, "hello")
	bad := harness.Listen(t, harness.HostileBanner)
	host := harness.OwnLoopbackHost()
	beats := harness.NewWebhook(t)
	p := harness.NewProber(t, everyState(good, bad)+fmt.Sprintf(`outputs:
  victoriametrics: {url: "http://%[1]s:8428", every: 1s}
  graphite: {address: %[1]s, prefix: hpc.canary, every: 1s}
  checkmk: {spool: ., host: hawk, every: 1s}
  heartbeat: {url: %[2]s, every: 1s}`, host, beats.URL))
	p.Write("2400_hpcanary_mon.1", "from a longer interval")
	daemon := p.StartDaemon()
	p.Await("down", "fail")
	harness.Eventually(t, "samples to queue while nothing listens", func() bool {
		return regexp.MustCompile(`hpcanary_output_waiting\{output="victoriametrics"\} ([3-9]|\d\d)`).MatchString(daemon.Get("/metrics"))
	})
	began := time.Now()

	p.Serve(host+":8428", "victoria-metrics", "-httpListenAddr="+host+":8428", "-storageDataPath=vm", "-search.latencyOffset=1ms", "-memory.allowedBytes=64MB")
	awaitAnswer(t, host+":8428", `last_over_time(hpcanary_check_state{job="hpcanary", instance="mon.1"}[1h])`, "disk 0, down 2, half 1, lost 3, nodes 0")
	awaitAnswer(t, host+":8428", fmt.Sprintf(`tfirst_over_time(hpcanary_build_info[1h]) < bool %d`, began.Unix()), "1")

	p.Write("carbon.conf", fmt.Sprintf(carbonConfig, p.Dir, host))
	p.Write("storage-schemas.conf", "[all]\npattern = .*\nretentions = 1s:10m\n")
	p.Serve(host+":2003", "carbon-cache", "--config=carbon.conf", "--nodaemon", "start")
	harness.Contains(t, harness.OneLine(p.Run("doctor", "--no-jobs").Stdout), "pass outputs checkmk", "pass outputs graphite", "pass outputs victoriametrics", "pass outputs heartbeat")
	level := strings.NewReplacer(".", "_", ":", "_").Replace
	for path, want := range map[string]string{"down/state": "2", "half/up": "1", "half/target/" + level(good) + "/up": "1", "half/target/" + level(bad) + "/up": "0", "disk/targets/pass": "1", "lost/state": "3"} {
		harness.Eventually(t, path+" to be "+want, func() bool {
			return strings.Contains(harness.Execute(t, p.Shell("PATH=/usr/bin whisper-fetch --drop=nulls whisper/hpc/canary/mon_1/"+path+".wsp | tail -n 1")).Stdout, "\t"+want+".000000")
		})
	}
	if _, err := os.Stat(p.Dir + "/whisper/hpc/canary/mon_1/lost/up.wsp"); err == nil {
		t.Error("a check that is unknown has been called up or down")
	}

	harness.Eventually(t, "a spool file without trouble", func() bool {
		return strings.Contains(p.Read("4_hpcanary_mon.1"), "\n0 \"hpcanary\" - running 5 checks\n<<<<>>>>\n")
	})
	spool, wasHeaded := strings.CutPrefix(p.Read("4_hpcanary_mon.1"), "<<<<hawk>>>>\n<<<local:sep(0)>>>\n")
	if services := harness.CheckmkServices(t, strings.TrimSuffix(spool, "<<<<>>>>\n")); !wasHeaded || len(services) != 6 || services["hpcanary down"] != "2" {
		t.Errorf("got %v from %s", services, spool)
	}
	harness.Lacks(t, p.Read("2400_hpcanary_mon.1"), "longer")
	harness.Eventually(t, "heartbeats", func() bool { return len(beats.Bodies()) >= 2 })
}

func TestProbeAndStatusSpeakNagiosCheckmkAndJUnit(t *testing.T) {
	t.Parallel()
	good := harness.Listen(t, "hello")
	bad := harness.Listen(t, harness.HostileBanner)
	p := harness.NewProber(t, strings.ReplaceAll(everyState(good, bad), "every: 1s", "every: 1000h")+"  a.needy-check-with-a-long-name: {kind: tcp, targets: ["+good+"], needs: down, every: 1000h, suites: s}")
	harness.ExpectNagios(t, p.Run("status", "--format=nagios"), 3, "no result yet")
	harness.ExpectNagios(t, p.Run("probe", "--format=nagios"), 2, "1 fail, 2 unknown, 1 warn, 2 pass; down: mismatch", "=cmd¦", " half=", "\nOK disk: ")
	harness.ExpectNagios(t, p.Run("status", "half", "--format=nagios"), 1, "targets_up=1;;;0;2", "\nFAIL "+bad)
	harness.ExpectNagios(t, p.Run("status", "nodes", "--format=nagios"), 0, " available=1")
	harness.ExpectNagios(t, p.Run("status", "--format=nagios", "nods"), 3, "did you mean nodes")
	harness.ExpectNagios(t, p.Run("probe", "--format=nagios", "--config=absent.yaml"), 3, "cannot read the config")
	if got := fmt.Sprint(harness.CheckmkServices(t, p.Run("status", "--format=checkmk").Stdout)); got !=
		"map[hpcanary a.needy-check-with-a-long-name:3 hpcanary disk:0 hpcanary down:2 hpcanary half:1 hpcanary lost:3 hpcanary nodes:0]" {
		t.Error(got)
	}
	junit := p.Run("status", "down", "half", "lost", "a.needy-check-with-a-long-name", "--format=junit")
	cases := harness.JUnitCases(t, junit.Stdout)
	for i, words := range []string{"hpcanary.down " + bad + " failure: mismatch", "hpcanary.half " + good + " system-out", "hpcanary.half " + bad + " failure", " error: ", "hpcanary.a_needy-check-with-a-long-name a.needy-check-with-a-long-name skipped"} {
		harness.Contains(t, cases[i], words)
	}
	harness.Contains(t, cases[0], "<script>")
	if len(cases) != 5 || junit.Code != 2 {
		t.Error(junit)
	}
	harness.ExpectNagios(t, p.Run("probe", "--suite=s", "--format=nagios"), 0, "GO for s")
	p.MustRun("maintenance", "add", "down", "--for=1h")
	harness.ExpectNagios(t, p.Run("status", "down", "--format=nagios"), 2, "in maintenance")
}
