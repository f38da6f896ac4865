package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestAFleetsRulesAndDashboardRunOnVictoriaMetrics(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	host := harness.OwnLoopbackHost()
	victoria, vmalert := host+":8428", host+":8880"
	site := func(cluster string) string {
		const check = "{kind: command, command: 'test ! -e ~/broken', from: login, every: 1s, timeout: 20s}"
		return "outputs: {victoriametrics: {url: 'http://" + victoria + "', every: 1s}}\n" +
			"clusters: {" + cluster + ": {batch: local}}\nchecks:\n  login: " + check + harness.PortCheck("port", port.Address)
	}
	a, b := newPair(t, site("hawk"))
	lone := harness.NewProber(t, "vantage: lone\n"+site("kite"))
	sooner := strings.NewReplacer("[3m]", "[20s]")
	lone.Write("rules.yaml", sooner.Replace(harness.ReadFromCheckout(t, "examples/fleet-rules.yaml")))
	lone.Serve(victoria, "victoria-metrics", "-httpListenAddr="+victoria, "-storageDataPath=vm",
		"-search.latencyOffset=1ms", "-search.disableCache", "-memory.allowedBytes=64MB")
	lone.Serve(vmalert, "vmalert", "-httpListenAddr="+vmalert, "-rule=rules.yaml", "-evaluationInterval=1s",
		"-datasource.url=http://"+victoria, "-notifier.url="+harness.NewWebhook(t).URL)
	a.Write("broken", "")
	b.Write("broken", "")
	first, lonely := a.StartDaemon(), lone.StartDaemon()
	b.StartDaemon()
	awaitFiringRules(t, vmalert, "HpcanaryIncident hawk")

	type dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	panels := harness.Decode[dashboard](t, harness.ReadFromCheckout(t, "examples/fleet-grafana.json")).Panels
	for i, want := range []string{"0, (0, )?1", "1, 1, 1", "0(, 0)+", "0, 0", "login 0, login 2(, port 0)+"} {
		awaitAnswer(t, victoria, sooner.Replace(panels[i].Targets[0].Expr), want)
	}
	first.Stop("KILL")
	lonely.Stop("KILL")
	awaitFiringRules(t, vmalert, "HpcanaryGone a, HpcanaryGone lone, HpcanaryIncident hawk, HpcanaryUnwatched kite")
	awaitAnswer(t, victoria, sooner.Replace(panels[1].Targets[0].Expr), "0, 0, 1")
}

func awaitFiringRules(t *testing.T, vmalert, want string) {
	t.Helper()
	type answer struct {
		Data struct {
			Alerts []struct {
				Name, State string
				Labels      struct{ Cluster, Instance string }
			}
		}
	}
	var firing []string
	hasAll := func() bool {
		listed, _ := harness.FetchJSON[answer]("http://" + vmalert + "/api/v1/alerts")
		firing = nil
		for _, alert := range listed.Data.Alerts {
			if alert.State == "firing" {
				firing = append(firing, alert.Name+" "+alert.Labels.Cluster+alert.Labels.Instance)
			}
		}
		slices.Sort(firing)
		return strings.Join(firing, ", ") == want
	}
	if !harness.Poll(200*time.Millisecond, harness.Patience, hasAll) {
		t.Fatalf("want %s, got %v", want, firing)
	}
}
