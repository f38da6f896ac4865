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

// alertingLab is a lab whose daemon runs the config that init wrote, with one webhook added.
// So its tests show what an operator is told who keeps the defaults.
type alertingLab struct {
	*harness.Lab
	daemon *harness.Process
	// alertsRead counts the alerts that nextAlert has returned.
	alertsRead int
}

// receiverScript is the webhook. It runs inside the lab's network, and appends each message to a file.
const receiverScript = `from http.server import *
class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("alerts.jsonl", "ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.send_response(204)
        self.end_headers()
HTTPServer(("127.0.0.1", 8099), Hook).serve_forever()
`

// tenTimesFaster shortens all of init's intervals alike.
var tenTimesFaster = strings.NewReplacer(
	"timeout: 20s}", "every: 6s, timeout: 12s}",
	"every: 30s", "every: 3s, timeout: 12s",
	"every: 1m", "every: 6s, timeout: 30s",
	"every: 5m", "every: 30s, timeout: 30s",
	"every: 15m", "every: 90s",
	"every: 1h", "every: 6m, incident: {settle: 30s}",
	"every: 6h", "every: 36m",
	"batch: slurm", "batch: slurm\n    calls_per_minute: 100",
)

// realPace leaves init's intervals as they are.
var realPace = strings.NewReplacer()

// newAlertingLab runs at the real pace only in a slow run.
func newAlertingLab(t *testing.T) *alertingLab {
	t.Helper()
	if harness.IsSlowRun() {
		return newAlertingLabAt(t, realPace)
	}
	return newAlertingLabAt(t, tenTimesFaster)
}

// newAlertingLabAt returns once every check passes.
func newAlertingLabAt(t *testing.T, pace *strings.Replacer) *alertingLab {
	t.Helper()
	l := &alertingLab{Lab: harness.NewLab(t)}
	config := pace.Replace(initConfig(l.Lab))
	l.Configure(config)
	l.addReceiver()
	l.daemon = l.StartDaemon()
	l.awaitAllPass()
	return l
}

// addReceiver starts the webhook, and adds it to the config.
func (l *alertingLab) addReceiver() {
	l.AddToConfig("alerts: {hook: {kind: webhook, url: 'http://127.0.0.1:8099/'}}\n")
	l.Write("hook.py", receiverScript)
	l.Write("alerts.jsonl", "")
	l.On("outside", "setsid python3 hook.py >/dev/null 2>&1 </dev/null &")
}

func (l *alertingLab) awaitAllPass() {
	l.T.Helper()
	harness.Eventually(l.T, "every check to pass", func() bool { return l.JSON("status").Status == results.Pass })
}

// sentAlert is a webhook's message.
type sentAlert struct {
	ID, Event, Kind, Severity, Check, Reason, Subject, Text, Vantage, Prober string
	Targets, Checks                                                          []string
}

// String sums the alert up, as in "opened degraded login 10.77.0.12" or "recovered blind".
func (a sentAlert) String() string {
	words := []string{a.Event, cmp.Or(a.Severity, a.Kind), a.Check, a.Prober, strings.Join(a.Targets, ",")}
	return harness.OneLine(strings.Join(words, " "))
}

func (l *alertingLab) alerts() (all []sentAlert) {
	for line := range strings.Lines(l.Read("alerts.jsonl")) {
		var alert sentAlert
		err := json.Unmarshal([]byte(line), &alert)
		if err == nil { // the last line may be half written
			all = append(all, alert)
		}
	}
	return all
}

// nextAlert waits for one more alert, whose summary must match the pattern want.
func (l *alertingLab) nextAlert(want string) sentAlert {
	l.T.Helper()
	limit := harness.Patience
	if harness.IsSlowRun() {
		limit = 12 * time.Minute // at init's intervals, a recovery takes five to settle
	}
	hasCome := func() bool { return len(l.alerts()) > l.alertsRead }
	if !harness.Poll(200*time.Millisecond, limit, hasCome) {
		l.T.Fatalf("want the alert %q, and none came", want)
	}
	got := l.alerts()[l.alertsRead]
	l.alertsRead++
	if !regexp.MustCompile("^" + want + "$").MatchString(got.String()) {
		l.T.Fatalf("want the alert %q, got %q", want, got)
	}
	return got
}

// awaitAnswers waits for the page's four answers, as in "yes no no yes". They say whether users can log in,
// submit jobs, start jobs and use their files.
func (l *alertingLab) awaitAnswers(want string) {
	l.T.Helper()
	var got []string
	defer func() {
		if l.T.Failed() {
			l.T.Logf("the answers were %v", got)
		}
	}()
	type status struct{ Answers []struct{ Answer string } }
	harness.Eventually(l.T, "the answers "+want, func() bool {
		present := harness.Decode[status](l.T, l.Get(l.daemon, "/api/v1/status"))
		got = nil
		for _, topic := range present.Answers {
			got = append(got, topic.Answer)
		}
		return strings.Join(got, " ") == want
	})
}

// recordAlert records an alert for the catalogue. If it opens an incident, the page and the report must have that too.
func (l *alertingLab) recordAlert(fault harness.Fault, alert sentAlert, patterns ...string) {
	l.T.Helper()
	patterns = append([]string{regexp.QuoteMeta(alert.Subject)}, patterns...)
	fault.RecordOutput("run, its alert", alert.Subject+" "+alert.Text, patterns...)
	if alert.Event != "opened" || alert.Kind != "incident" {
		return
	}
	harness.Contains(l.T, l.Get(l.daemon, "/"), "incidents/"+alert.ID)
	isSame := func(incident harness.IncidentFigures) bool {
		return incident.ID == alert.ID && incident.Severity == alert.Severity && slices.Equal(incident.Targets, alert.Targets)
	}
	harness.Eventually(l.T, "the report to have "+alert.ID, func() bool {
		return slices.ContainsFunc(l.Figures("report").Incidents, isSame)
	})
}

func (l *alertingLab) expectNoDowntime(since time.Time) {
	l.T.Helper()
	for _, line := range l.Figures("report", harness.FromFlag(since)).Checks {
		if line.Down > 0 {
			l.T.Errorf("%s was down for %v s", line.Check, line.Down)
		}
	}
}
