package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// queryPrometheus returns a PromQL query's samples as "CHECK VALUE", sorted and with commas between them.
// It returns "" if the query failed.
func queryPrometheus(address, query string, parameters ...string) string {
	type answer struct {
		Data struct {
			Result []struct {
				Metric struct{ Check string }
				// Value has the time, and then the value as a string.
				Value [2]json.RawMessage
			}
		}
	}
	parameters = append(parameters, "nocache=1", "query="+url.QueryEscape(query))
	reply, _ := harness.FetchJSON[answer]("http://" + address + "/api/v1/query?" + strings.Join(parameters, "&"))
	var samples []string
	for _, sample := range reply.Data.Result {
		value := strings.Trim(string(sample.Value[1]), `"`)
		samples = append(samples, strings.TrimSpace(sample.Metric.Check+" "+value))
	}
	slices.Sort(samples)
	return strings.Join(samples, ", ")
}

// awaitAnswer waits until a query's whole answer matches the pattern want.
func awaitAnswer(t *testing.T, address, query, want string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Logf("the last answer was %q", got)
		}
	}()
	pattern := regexp.MustCompile("^" + want + "$")
	harness.Eventually(t, query+" to give "+want, func() bool {
		got = queryPrometheus(address, query)
		return pattern.MatchString(got)
	})
}

// configWithEveryState has a check that fails, one that warns, one that is blind, and what the dashboard's panels need.
// It takes the addresses of a port that says hello, and of one that does not.
func configWithEveryState(good, bad string) string {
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

// everyState is what hpcanary_check_state gives for that config.
const everyState = "disk 0, down 2, half 1, lost 3, nodes 0"

func TestPrometheusRunsTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	good := harness.Listen(t, "hello")
	bad := harness.Listen(t, harness.HostileBanner)
	p := harness.NewProber(t, configWithEveryState(good, bad)+"outputs: {heartbeat: {url: 'http://127.0.0.1:1/'}}")
	daemon := p.StartDaemon()
	p.Write("prometheus.yml", `global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [`+harness.InCheckout("examples/prometheus-rules.yaml")+`]
scrape_configs: [{job_name: hpcanary, static_configs: [{targets: ['`+daemon.Address()+`']}]}]`)
	address := harness.OwnLoopbackHost() + ":9090"
	p.Serve(address, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+address)

	awaitAnswer(t, address, "hpcanary_check_state", everyState)
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryIncident", alertstate="firing", team="net", cluster="here"}`, "down 1")
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryIncident"}`, "down 1")
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryBlind"}`, "1")
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryDegraded"}`, "half 1")
	awaitAnswer(t, address, `ALERTS{alertname="HpcanaryUnwell"}`, "1")
	awaitEveryPanel(t, address)

	p.MustRun("maintenance", "add", "--for=1h")
	awaitAnswer(t, address, `count(ALERTS{alertname=~"Hpcanary(Incident|Blind|Degraded)"}) or vector(0)`, "0")
	daemon.Stop("KILL")
	awaitAnswer(t, address, `count(ALERTS{alertname="HpcanaryGone", instance!=""})`, "1")
}

// awaitEveryPanel requires data for the first query of each panel of the example dashboard.
func awaitEveryPanel(t *testing.T, address string) {
	t.Helper()
	type dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	panels := harness.Decode[dashboard](t, harness.ReadFromCheckout(t, "examples/grafana.json")).Panels
	if len(panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	const anyNumber = `.*\d.*`
	knownAnswers := map[string]string{
		"Incidents":                "1",
		"Blind checks":             "1",
		"In maintenance":           "0",
		"Nodes available":          "nodes 1",
		"Targets that do not pass": "disk 0, down 1, half 1, lost 0, nodes 0",
	}
	variables := strings.NewReplacer("$prober", ".+", "$check", ".+")
	for _, panel := range panels {
		query := variables.Replace(panel.Targets[0].Expr)
		awaitAnswer(t, address, query, cmp.Or(knownAnswers[panel.Title], anyNumber))
	}
}

// carbonConfig takes a folder and a host.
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
	heartbeats := harness.NewWebhook(t)
	p := harness.NewProber(t, configWithEveryState(good, bad)+fmt.Sprintf(`outputs:
  victoriametrics: {url: "http://%[1]s:8428", every: 1s}
  graphite: {address: %[1]s, prefix: hpc.canary, every: 1s}
  checkmk: {spool: ., host: hawk, every: 1s}
  heartbeat: {url: %[2]s, every: 1s}`, host, heartbeats.URL))
	const spoolFile, staleSpoolFile = "4_hpcanary_mon.1", "2400_hpcanary_mon.1"
	p.Write(staleSpoolFile, "from a longer interval")
	daemon := p.StartDaemon()
	p.Await("down", "fail")

	// VictoriaMetrics starts late, and gets the samples from before it did.
	threeOrMoreWait := regexp.MustCompile(`hpcanary_output_waiting\{output="victoriametrics"\} ([3-9]|\d\d)`)
	harness.Eventually(t, "samples to queue while nothing listens", func() bool {
		return threeOrMoreWait.MatchString(daemon.Get("/metrics"))
	})
	began := time.Now()
	victoria := host + ":8428"
	p.Serve(victoria, "victoria-metrics", "-httpListenAddr="+victoria, "-storageDataPath=vm",
		"-search.latencyOffset=1ms", "-memory.allowedBytes=64MB")
	awaitAnswer(t, victoria, `last_over_time(hpcanary_check_state{job="hpcanary", instance="mon.1"}[1h])`, everyState)
	awaitAnswer(t, victoria, fmt.Sprintf(`tfirst_over_time(hpcanary_build_info[1h]) < bool %d`, began.Unix()), "1")

	p.Write("carbon.conf", fmt.Sprintf(carbonConfig, p.Dir, host))
	p.Write("storage-schemas.conf", "[all]\npattern = .*\nretentions = 1s:10m\n")
	p.Serve(host+":2003", "carbon-cache", "--config=carbon.conf", "--nodaemon", "start")
	diagnosis := harness.OneLine(p.Run("doctor", "--no-jobs").Stdout)
	harness.Contains(t, diagnosis,
		"pass outputs checkmk", "pass outputs graphite", "pass outputs victoriametrics", "pass outputs heartbeat")
	asLevel := strings.NewReplacer(".", "_", ":", "_").Replace
	awaitInCarbon(p, "down/state", "2")
	awaitInCarbon(p, "half/up", "1")
	awaitInCarbon(p, "half/target/"+asLevel(good)+"/up", "1")
	awaitInCarbon(p, "half/target/"+asLevel(bad)+"/up", "0")
	awaitInCarbon(p, "disk/targets/pass", "1")
	awaitInCarbon(p, "lost/state", "3")
	_, err := os.Stat(p.Dir + "/whisper/hpc/canary/mon_1/lost/up.wsp")
	if err == nil {
		t.Error("a check that is unknown has been called up or down")
	}

	harness.Eventually(t, "a spool file without trouble", func() bool {
		return strings.Contains(p.Read(spoolFile), "\n0 \"hpcanary\" - running 5 checks\n<<<<>>>>\n")
	})
	spool, hasHeading := strings.CutPrefix(p.Read(spoolFile), "<<<<hawk>>>>\n<<<local:sep(0)>>>\n")
	services := harness.CheckmkServices(t, strings.TrimSuffix(spool, "<<<<>>>>\n"))
	if !hasHeading || len(services) != 6 || services["hpcanary down"] != "2" {
		t.Errorf("got %v from %s", services, spool)
	}
	harness.Lacks(t, p.Read(staleSpoolFile), "longer")

	harness.Eventually(t, "heartbeats", func() bool { return len(heartbeats.Bodies()) >= 2 })
}

// awaitInCarbon waits for the latest value of one of the prober's series.
func awaitInCarbon(p *harness.Prober, path, want string) {
	p.T.Helper()
	harness.Eventually(p.T, path+" to be "+want, func() bool {
		latest := p.Script("PATH=/usr/bin whisper-fetch --drop=nulls whisper/hpc/canary/mon_1/" + path + ".wsp | tail -n 1")
		return strings.Contains(latest.Stdout, "\t"+want+".000000")
	})
}

func TestProbeAndStatusSpeakNagiosCheckmkAndJUnit(t *testing.T) {
	t.Parallel()
	good := harness.Listen(t, "hello")
	bad := harness.Listen(t, harness.HostileBanner)
	const needy = "a.needy-check-with-a-long-name"
	config := strings.ReplaceAll(configWithEveryState(good, bad), "every: 1s", "every: 1000h")
	p := harness.NewProber(t, config+"  "+needy+": {kind: tcp, targets: ["+good+"], needs: down, every: 1000h, suites: s}")

	harness.ExpectNagios(t, p.Run("status", "--format=nagios"), 3, "no result yet")
	harness.ExpectNagios(t, p.Run("probe", "--format=nagios"), 2,
		"1 fail, 2 unknown, 1 warn, 2 pass; down: mismatch", "=cmd¦", " half=", "\nOK disk: ")
	harness.ExpectNagios(t, p.Run("status", "half", "--format=nagios"), 1, "targets_up=1;;;0;2", "\nFAIL "+bad)
	harness.ExpectNagios(t, p.Run("status", "nodes", "--format=nagios"), 0, " available=1")
	harness.ExpectNagios(t, p.Run("status", "--format=nagios", "nods"), 3, "did you mean nodes")
	harness.ExpectNagios(t, p.Run("probe", "--format=nagios", "--config=absent.yaml"), 3, "cannot read the config")

	services := harness.CheckmkServices(t, p.Run("status", "--format=checkmk").Stdout)
	wantServices := map[string]string{
		"hpcanary " + needy: "3",
		"hpcanary disk":     "0",
		"hpcanary down":     "2",
		"hpcanary half":     "1",
		"hpcanary lost":     "3",
		"hpcanary nodes":    "0",
	}
	if !maps.Equal(services, wantServices) {
		t.Error(services)
	}

	junit := p.Run("status", "down", "half", "lost", needy, "--format=junit")
	cases := harness.JUnitCases(t, junit.Stdout)
	if len(cases) != 5 || junit.Code != 2 {
		t.Fatal(junit)
	}
	harness.Contains(t, cases[0], "hpcanary.down "+bad+" failure: mismatch", "<script>")
	harness.Contains(t, cases[1], "hpcanary.half "+good+" system-out")
	harness.Contains(t, cases[2], "hpcanary.half "+bad+" failure")
	harness.Contains(t, cases[3], " error: ")
	harness.Contains(t, cases[4], "hpcanary.a_needy-check-with-a-long-name "+needy+" skipped")

	harness.ExpectNagios(t, p.Run("probe", "--suite=s", "--format=nagios"), 0, "GO for s")
	p.MustRun("maintenance", "add", "down", "--for=1h")
	harness.ExpectNagios(t, p.Run("status", "down", "--format=nagios"), 2, "in maintenance")
}
