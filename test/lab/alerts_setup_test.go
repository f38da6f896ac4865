package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// alertingLab is a lab under a daemon that runs the config which init wrote, with one receiver added.
type alertingLab struct {
	*harness.Lab
	daemon *harness.Process
	// read counts the alerts that next has given.
	alertsRead int
}

// receiverScript appends each message to a file.
const receiverScript = `from http.server import *
class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("alerts.jsonl", "ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.send_response(204)
        self.end_headers()
HTTPServer(("127.0.0.1", 8099), Hook).serve_forever()
`

// tenTimesFaster shortens all of init's intervals alike. The slow run leaves them as they are.
var tenTimesFaster = strings.NewReplacer(
	"timeout: 20s}",
	"every: 6s, timeout: 12s}",
	"every: 30s",
	"every: 3s, timeout: 12s",
	"every: 1m",
	"every: 6s, timeout: 30s",
	"every: 5m",
	"every: 30s, timeout: 30s",
	"every: 15m",
	"every: 90s",
	"every: 1h",
	"every: 6m, incident: {settle: 30s}",
	"every: 6h",
	"every: 36m",
	"batch: slurm",
	"batch: slurm\n    calls_per_minute: 100",
)

func newAlertingLab(t *testing.T) *alertingLab {
	t.Helper()
	if os.Getenv("HPCANARY_SLOW") != "" {
		return newAlertingLabAt(t, strings.NewReplacer())
	}
	return newAlertingLabAt(t, tenTimesFaster)
}

func newAlertingLabAt(t *testing.T, pace *strings.Replacer) *alertingLab {
	t.Helper()
	l := harness.NewLab(t)
	l.Configure(pace.Replace(initConfig(l)) + "alerts: {hook: {kind: webhook, url: 'http://127.0.0.1:8099/'}}")
	l.Write("hook.py", receiverScript)
	l.Write("alerts.jsonl", "")
	l.On("outside", "setsid python3 hook.py >/dev/null 2>&1 </dev/null &")
	w := &alertingLab{Lab: l, daemon: l.StartDaemon()}
	w.awaitAllPass()
	return w
}

func (w *alertingLab) awaitAllPass() {
	w.T.Helper()
	harness.Eventually(w.T, "every check to pass", func() bool { return w.JSON("status").Status == results.Pass })
}

// sentAlert is a webhook's message.
type sentAlert struct {
	ID, Event, Kind, Severity, Check, Reason, Subject, Text string
	Targets, Checks                                         []string
}

func (a sentAlert) String() string {
	return harness.OneLine(fmt.Sprint(a.Event, " ", cmp.Or(a.Severity, a.Kind), " ", a.Check, " ", strings.Join(a.Targets, ",")))
}

func (w *alertingLab) alerts() (all []sentAlert) {
	for line := range strings.Lines(w.Lab.Read("alerts.jsonl")) {
		var one sentAlert
		if json.Unmarshal([]byte(line), &one) == nil { // the last may be half written
			all = append(all, one)
		}
	}
	return all
}

// nextAlert waits for one message, and fails unless it matches.
func (w *alertingLab) nextAlert(want string) sentAlert {
	w.T.Helper()
	const longest = 12 * time.Minute // at init's intervals, a recovery takes five to settle
	for began := time.Now(); len(w.alerts()) == w.alertsRead; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > longest/time.Duration(harness.Scale(4, 1)) {
			w.T.Fatalf("want the alert %q, and none came", want)
		}
	}
	got := w.alerts()[w.alertsRead]
	w.alertsRead++
	if !regexp.MustCompile("^" + want + "$").MatchString(got.String()) {
		w.T.Fatalf("want the alert %q, got %q", want, got)
	}
	return got
}

// expectAnswers waits for the four, as in "yes no no yes".
func (w *alertingLab) expectAnswers(want string) {
	w.T.Helper()
	var got []string
	defer func() {
		if w.T.Failed() {
			w.T.Logf("the answers were %v", got)
		}
	}()
	harness.Eventually(w.T, "the answers "+want, func() bool {
		var status struct{ Answers []struct{ Answer string } }
		_ = json.Unmarshal([]byte(w.Get(w.daemon, "/api/v1/status")), &status)
		got = nil
		for _, topic := range status.Answers {
			got = append(got, topic.Answer)
		}
		return strings.Join(got, " ") == want
	})
}

// recordAlert records an alert for the catalogue, and holds the page and the report against it.
func (w *alertingLab) recordAlert(fault harness.Fault, sent sentAlert, patterns ...string) {
	w.T.Helper()
	fault.RecordOutput("run, its alert", sent.Subject+" "+sent.Text, append([]string{regexp.QuoteMeta(sent.Subject)}, patterns...)...)
	if sent.Event != "opened" || sent.Kind != "incident" {
		return
	}
	harness.Contains(w.T, w.Get(w.daemon, "/"), "incidents/"+sent.ID)
	harness.Eventually(w.T, "the report to have "+sent.ID, func() bool {
		return slices.ContainsFunc(w.Figures("report").Incidents, func(incident harness.IncidentFigures) bool {
			return incident.ID == sent.ID && incident.Severity == sent.Severity && slices.Equal(incident.Targets, sent.Targets)
		})
	})
}

func (w *alertingLab) timesOf(check string, since time.Time) harness.LineFigures {
	w.T.Helper()
	return w.Figures("report", check, "--from="+since.Format(time.RFC3339Nano)).Checks[0]
}

func (w *alertingLab) expectNoDowntime(since time.Time) {
	w.T.Helper()
	for _, line := range w.Figures("report", "--from="+since.Format(time.RFC3339Nano)).Checks {
		if line.Down > 0 {
			w.T.Errorf("%s was down for %v s", line.Check, line.Down)
		}
	}
}
