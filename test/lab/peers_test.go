package lab

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// pairConfig is shared by both probers, whose vantages are their hosts' names. The receivers are on the host dns.
const pairConfig = `state_dir: state
listen: 0.0.0.0:9400
web: {cert: cert.pem, key: key.pem, user: ops, password_file: password}
peers:
  outside: {url: 'https://10.77.0.2:9400', ca: cert.pem, user: ops, password_file: password, gone_after: 15s}
  outside2: {url: 'https://10.77.0.3:9400', ca: cert.pem, user: ops, password_file: password, gone_after: 15s}
alerts:
  hook: {kind: webhook, url: 'http://10.77.0.53:8099/alerts'}
  am: {kind: alertmanager, url: 'http://10.77.0.53:9093'}
clusters: {lab: {` + harness.EagerSlurmCluster + `}}
checks:
  login: {kind: ssh, every: 3s, timeout: 12s, incident: {settle: 6s, flap_window: 0s}}
  batch: {kind: job, every: 10s, timeout: 30s, needs: [login], incident: {settle: 6s, flap_window: 0s}}
`

// labPair is two probers, a webhook, and a real Alertmanager that pages another.
type labPair struct {
	*alertingLab
	probers map[string]*harness.Prober
	daemons map[string]*harness.Process
	began   time.Time
}

func newLabPair(t *testing.T, moreChecks ...string) *labPair {
	t.Helper()
	alertmanager := harness.NeedsProgram(t, "prometheus-alertmanager")
	l := &labPair{alertingLab: &alertingLab{Lab: harness.NewLab(t, "LAB_SECOND=1")}, daemons: map[string]*harness.Process{}}
	l.MakeCertificate("10.77.0.2,IP:10.77.0.3")
	l.Write("password", "secret")
	l.Write("hpcanary.yaml", pairConfig+strings.Join(moreChecks, ""))
	l.Write("hook.py", strings.NewReplacer("127.0.0.1", "", `"alerts.jsonl"`, `self.path[1:] + ".jsonl"`).Replace(receiverScript))
	l.Write("am.yml", `route: {receiver: pager, group_by: ['...'], group_wait: 0s, group_interval: 1s}
receivers: [{name: pager, webhook_configs: [{url: 'http://127.0.0.1:8099/pages'}]}]`)
	l.On("dns", `setsid python3 hook.py >/dev/null 2>&1 </dev/null &
		setsid `+alertmanager+` --config.file=am.yml --storage.path=/tmp/am --cluster.listen-address= >/dev/null 2>&1 </dev/null &`)
	l.probers = map[string]*harness.Prober{"outside": l.Prober, "outside2": l.SecondProber("cert.pem", "key.pem", "password")}
	for name, prober := range l.probers {
		l.daemons[name] = prober.StartDaemon()
	}
	for _, prober := range l.probers {
		harness.Eventually(t, "both to pass, and to hear each other", func() bool {
			return prober.JSON("status").Status == results.Pass && strings.Contains(prober.Run("status").Stdout, " answers")
		})
	}
	l.began = time.Now()
	return l
}

// awaitPages waits until Alertmanager has sent exactly these, in any order, as in "firing HpcanaryPath outside".
func (l *labPair) awaitPages(want ...string) {
	l.T.Helper()
	var got []string
	slices.Sort(want)
	hasAll := func() bool {
		got = nil
		for line := range strings.Lines(l.Read("pages.jsonl")) {
			var page struct {
				Status       string
				CommonLabels struct{ Alertname, Check, Vantage string }
			}
			if json.Unmarshal([]byte(line), &page) == nil {
				labels := page.CommonLabels
				got = append(got, page.Status+" "+labels.Alertname+" "+cmp.Or(labels.Vantage, labels.Check))
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	}
	if !harness.Poll(200*time.Millisecond, harness.Patience, hasAll) {
		l.T.Fatalf("want the pages %q, got %q", want, got)
	}
}

// jointFigures are the same on both probers, and on a third machine that has their exports.
func (l *labPair) jointFigures() (figures map[string]jointLine) {
	l.T.Helper()
	to := "--to=" + time.Now().UTC().Format(time.RFC3339)
	period := []string{"report", "--vantage=all", "--format=json", harness.FromFlag(l.began), to}
	checksIn := func(text string) string {
		return string(harness.Decode[struct{ Checks json.RawMessage }](l.T, text).Checks)
	}
	var first, second string
	l.Await("login", "pass")
	agree := func() bool {
		first, second = checksIn(l.MustRun(period...)), checksIn(l.probers["outside2"].MustRun(period...))
		l.Write("both.jsonl", l.MustRun("export")+l.probers["outside2"].MustRun("export"))
		return first == second && first == checksIn(l.MustRun(append(period, "--input=both.jsonl")...))
	}
	if !harness.Poll(time.Second, harness.Patience, agree) {
		l.T.Fatalf("the figures differ, here or from the exports:\n%s\n%s", first, second)
	}
	figures = map[string]jointLine{}
	for _, line := range harness.Decode[[]jointLine](l.T, first) {
		figures[line.Check] = line
	}
	return figures
}

type jointLine struct {
	Check        string
	Down         float64 `json:"down_seconds"`
	Degraded     float64 `json:"degraded_seconds"`
	Unknown      float64 `json:"unknown_seconds"`
	Disagreement float64 `json:"disagreement_seconds"`
	Outages      []json.RawMessage
}

func (l *labPair) expectNoMoreAlerts() {
	l.T.Helper()
	if all := l.alerts(); len(all) != l.alertsRead {
		l.T.Errorf("there are more alerts: %v", all[l.alertsRead:])
	}
}

const firingOutage, resolvedOutage = "firing HpcanaryIncident login", "resolved HpcanaryIncident login"

// refuseLogins cuts all login nodes off within a moment of each other, from the addresses that match.
func (l *labPair) refuseLogins(from string) {
	l.FilterPackets(harness.LoginNodes, "ip saddr "+from+" tcp dport 22 reject with tcp reset")
}

func (l *labPair) allowLogins() { l.On(harness.LoginNodes, "nft delete table inet test") }

func TestLabV1V2TwoProbersTellAnOutageFromAPath(t *testing.T) {
	l := newLabPair(t)
	fault := l.BeginFault("V2")
	l.refuseLogins("10.77.0.2")
	alert := l.nextAlert("opened path outside")
	l.recordAlert(fault, alert, `lies with outside or its path`, `no downtime`)
	harness.Eventually(t, "the second prober to take the jobs over", func() bool {
		return strings.Contains(l.probers["outside2"].Run("history", "batch", "--format=json").Stdout, `"vantage":"outside2"`)
	})
	harness.Contains(t, l.Run("status").Stdout, "only outside has trouble")
	page := l.On("outside", "curl -sf -u ops:secret --cacert cert.pem https://10.77.0.2:9400/")
	harness.Contains(t, page, "Each prober", "only outside has")
	l.allowLogins()
	l.nextAlert("recovered path outside")
	figures := l.jointFigures()
	if login := figures["login"]; login.Down+figures["batch"].Down > 0 || login.Disagreement == 0 {
		t.Errorf("the figures are %+v", figures)
	}

	fault = l.BeginFault("V1")
	l.refuseLogins("10.77.0.0/30")
	alert = l.nextAlert("opened down login .*")
	fault.RecordOutput("run, its alert", alert.Subject+" "+alert.Text, `DOWN: login on lab`, `outside: fail`, `outside2: fail`)
	pages := []string{"firing HpcanaryPath outside", "resolved HpcanaryPath outside", firingOutage}
	l.awaitPages(pages...)
	l.allowLogins()
	l.nextAlert("recovered down login .*")
	l.awaitPages(append(pages, resolvedOutage)...)
	if figures := l.jointFigures(); len(figures["login"].Outages) != 1 || figures["batch"].Down == 0 {
		t.Errorf("the figures are %+v", figures)
	}
	l.expectNoMoreAlerts()
}

func TestSlowLabEachProberIsCutOffFromAnotherLoginNode(t *testing.T) {
	l := newLabPair(t)
	l.FilterPackets("login1", "ip saddr 10.77.0.2 tcp dport 22 reject with tcp reset")
	l.nextAlert("opened path outside")
	l.FilterPackets("login2", "ip saddr 10.77.0.3 tcp dport 22 reject with tcp reset")
	l.nextAlert("opened path outside2")
	for _, prober := range l.probers {
		harness.Contains(t, prober.MustRun("status", "login"), "each target passes for some prober")
	}
	if login := l.jointFigures()["login"]; login.Down+login.Unknown+login.Degraded > 0 {
		t.Errorf("the figures are %+v", login)
	}
	l.FilterPackets("login3", "tcp dport 22 reject with tcp reset")
	l.nextAlert("opened degraded login 10.77.0.13")
	l.On("login3", "nft delete table inet test")
	l.nextAlert("recovered degraded login .*")
	l.On("login2", "nft delete table inet test")
	l.nextAlert("recovered path outside2")
	l.expectNoMoreAlerts()
}

func TestSlowLabAProberThatCannotLogInToANodeSaysNothingOfItsScratch(t *testing.T) {
	l := newLabPair(t, "  scratch: {kind: storage, "+onScratch+", every: 3s, incident: {settle: 6s, flap_window: 0s}}\n")
	l.FilterPackets("login3", "ip saddr 10.77.0.3 tcp dport 22 reject with tcp reset")
	l.nextAlert("opened path outside2")
	l.On("login3", "umount -l /mnt/scratch")
	l.nextAlert("opened degraded scratch 10.77.0.13")
	for _, prober := range l.probers {
		prober.Await("scratch", "warn not_mounted", "10.77.0.13")
		harness.Contains(t, prober.Run("status").Stdout, "pass (some untested)")
	}
	if scratch := l.jointFigures()["scratch"]; scratch.Degraded == 0 || scratch.Down > 0 {
		t.Errorf("the figures are %+v", scratch)
	}
	l.expectNoMoreAlerts()
}

func TestSlowLabAProberThatHandsACheckBackKeepsNoOldFailure(t *testing.T) {
	l := newLabPair(t, "  rare: {kind: command, from: compute, command: 'test ! -e /run/bad', every: 6h, cover: off, "+
		"needs: [login], incident: {settle: 2s}}\n")
	second := l.probers["outside2"]
	l.On("c1 c2 c3 c4", "touch /run/bad")
	l.refuseLogins("10.77.0.2")
	hasFailed := func() bool {
		return strings.Contains(second.Run("history", "rare", "--format=json").Stdout, `"reason":"exit"`)
	}
	harness.Eventually(t, "the peer to take the check over", hasFailed)
	l.On("c1 c2 c3 c4", "rm /run/bad")
	l.allowLogins()
	standsBy := regexp.MustCompile(`rare +pass +pass +stands by`)
	harness.Eventually(t, "the peer to stand by", func() bool { return standsBy.MatchString(second.Run("status").Stdout) })
	if rare := l.jointFigures()["rare"]; rare.Down+rare.Degraded == 0 {
		t.Errorf("the figures are %+v", rare)
	}
}

func TestSlowLabADeadProbersRareCheckFollowsAnOutage(t *testing.T) {
	l := newLabPair(t, "  rare: {kind: job, every: 6h, cover: off, needs: [login], incident: {settle: 2s}}\n")
	second := l.probers["outside2"]
	l.On("ctl", "kill $(cat /run/slurmctld.pid)")
	l.nextAlert("opened down .*")
	second.Await("rare", "fail controller")
	l.daemons["outside"].Stop("KILL")
	l.nextAlert("opened peer outside")
	l.StartService("ctl", "slurmctld")
	second.Await("rare", "pass")
	l.nextAlert("recovered down .*")
	l.On("ctl", "kill $(cat /run/slurmctld.pid)")
	second.Await("rare", "fail controller")
}

func TestLabV3AProberDiesAndItsPeerCarriesOn(t *testing.T) {
	l := newLabPair(t)
	l.refuseLogins("10.77.0.0/30")
	sender := l.nextAlert("opened down login .*").Vantage
	l.awaitPages(firingOutage)
	survivor := map[string]string{"outside": "outside2", "outside2": "outside"}[sender]
	harness.Eventually(t, "the peer to hear of the alert", func() bool {
		return strings.Contains(l.On(survivor, "curl -sfk -u ops:secret https://localhost:9400/api/v1/peer/alerts"), `"id":"login-`)
	})
	fault := l.BeginFault("V3")
	l.daemons[sender].Stop("KILL")
	l.recordAlert(fault, l.nextAlert("opened peer "+sender), `goes on with all checks`)
	l.allowLogins()
	if recovery := l.nextAlert("recovered down login .*"); recovery.Vantage != survivor {
		t.Errorf("the recovery came from %s", recovery.Vantage)
	}
	l.probers[survivor].Await("batch", "pass")
	l.probers[sender].StartDaemon()
	l.nextAlert("recovered peer " + sender)
	l.awaitPages(firingOutage, resolvedOutage, "firing HpcanaryPeerGone "+sender, "resolved HpcanaryPeerGone "+sender)
	if figures := l.jointFigures(); figures["login"].Unknown > 0 || len(figures["login"].Outages) != 1 {
		t.Errorf("the figures are %+v", figures)
	}
	l.expectNoMoreAlerts()
}

func TestSlowLabAPeerThatTakesOverFromABlindProberKeepsItsFailedNode(t *testing.T) {
	l := newLabPair(t, "  site: {kind: command, from: compute, command: 'test ! -e /run/bad', every: 3s, cover: off, "+
		"needs: [login], incident: {settle: 2s}}\n")
	l.On("c3", "touch /run/bad")
	l.nextAlert("opened degraded site c3")
	l.Occupy("-w c3 --exclusive")
	l.refuseLogins("10.77.0.2")
	second := l.probers["outside2"]
	ranJobs := func() bool { return len(second.JSON("history", "site").ResultsOf("site", "c1")) > 1 }
	harness.Eventually(t, "the peer to run the jobs", ranJobs)
	second.Await("site", "warn exit", "c3")
	if slices.ContainsFunc(l.alerts(), func(alert sentAlert) bool { return alert.Event == "recovered" }) {
		t.Errorf("the alerts are %v", l.alerts())
	}

	l.On("c3", "rm /run/bad")
	l.EmptyCluster()
	second.Await("site", "pass")
	harness.Eventually(t, "the first prober to forget the failure", func() bool {
		return !strings.Contains(harness.OneLine(l.Run("status").Stdout), "failed when last tested")
	})
}

func TestLabV4TheProbersAreCutOffFromEachOtherInAnOutage(t *testing.T) {
	l := newLabPair(t)
	fault := l.BeginFault("V4")
	l.DropPackets("outside outside2", "ip saddr 10.77.0.0/30")
	l.nextAlert("opened peer .*")
	l.nextAlert("opened peer .*")
	l.refuseLogins("10.77.0.0/30")
	alert := l.nextAlert("opened down login .*")
	fault.RecordOutput("run, its alert", alert.Subject+" "+alert.Text, `DOWN: login on lab`, `does not answer`)
	l.nextAlert("opened down login .*")
	l.allowLogins()
	l.nextAlert("recovered down login .*")
	l.nextAlert("recovered down login .*")
	l.On("outside outside2", "nft delete table inet test")
	l.nextAlert("recovered peer .*")
	l.nextAlert("recovered peer .*")
	if login := l.jointFigures()["login"]; len(login.Outages) != 1 || login.Unknown > 0 {
		t.Errorf("the figures are %+v", login)
	}
	if firing := strings.Count(l.Read("pages.jsonl"), `"commonLabels":{"alertname":"HpcanaryIncident"`); firing != 2 {
		t.Errorf("Alertmanager has not sent one page of the outage and one of its end: %s", l.Read("pages.jsonl"))
	}
}

func TestSlowLabOnlyADeadPeersJobIsRemoved(t *testing.T) {
	l := harness.NewLab(t, "LAB_SECOND=1")
	l.Write("hpcanary.yaml", `state_dir: state
listen: 0.0.0.0:9400
web: {unprotected: true}
peers: {outside: {url: 'http://10.77.0.2:9400', gone_after: 2s}, outside2: {url: 'http://10.77.0.3:9400', gone_after: 2s}}
clusters: {lab: {`+harness.EagerSlurmCluster+`}}
checks: {batch: {kind: job, every: 5s, max_wait: 2s}}`)
	l.FillCluster()
	first := l.StartDaemon()
	l.Await("batch", "warn busy")
	second := l.SecondProber("bin")
	second.StartDaemon()
	second.Await("batch", "warn busy")
	canaries := func() []string { return strings.Fields(l.On("ctl", "squeue -h -u canary -o %i -S i")) }
	own := canaries()
	if len(own) != 1 {
		t.Fatalf("the two have the jobs %v", own)
	}

	l.DropPackets("outside outside2", "ip saddr 10.77.0.0/30")
	cutAt := time.Now()
	harness.Eventually(t, "more time than a dead peer's job is left", func() bool {
		if !slices.Contains(canaries(), own[0]) {
			t.Fatal("a living peer's job is gone")
		}
		return time.Since(cutAt) > 55*time.Second
	})
	first.Stop("KILL")
	harness.Eventually(t, "the dead peer's job to go", func() bool { return !slices.Contains(canaries(), own[0]) })
	if left := canaries(); len(left) != 1 {
		t.Errorf("the jobs %v are left", left)
	}
}
