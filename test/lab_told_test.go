package test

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
)

// watched is a lab under a daemon that runs the config which init wrote, with one receiver added.
type watched struct {
	*lab
	daemon *background
	// read counts the alerts that next has given.
	read int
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

// initConfig is what init writes for a new user.
func (l *lab) initConfig() string {
	l.t.Helper()
	user := l.newUser()
	user.inits("hpcanary init canary@login.lab.test --wait 3m")
	return user.read("hpcanary.yaml")
}

func newWatched(t *testing.T) *watched {
	t.Helper()
	if os.Getenv("HPCANARY_SLOW") != "" {
		return newWatchedAt(t, strings.NewReplacer())
	}
	return newWatchedAt(t, tenTimesFaster)
}

func newWatchedAt(t *testing.T, pace *strings.Replacer) *watched {
	t.Helper()
	l := newLab(t)
	l.configure(pace.Replace(l.initConfig()) + "alerts: {hook: {kind: webhook, url: 'http://127.0.0.1:8099/'}}")
	l.write("hook.py", receiverScript)
	l.write("alerts.jsonl", "")
	l.on("outside", "setsid python3 hook.py >/dev/null 2>&1 </dev/null &")
	w := &watched{lab: l, daemon: l.daemon()}
	w.awaitAllPass()
	return w
}

func (w *watched) awaitAllPass() {
	w.t.Helper()
	eventually(w.t, "every check to pass", func() bool { return w.json("status").Status == results.Pass })
}

// sentAlert is a webhook's message.
type sentAlert struct {
	ID, Event, Kind, Severity, Check, Reason, Subject, Text string
	Targets, Checks                                         []string
}

func (a sentAlert) String() string {
	return oneLine(fmt.Sprint(a.Event, " ", cmp.Or(a.Severity, a.Kind), " ", a.Check, " ", strings.Join(a.Targets, ",")))
}

func (w *watched) alerts() (all []sentAlert) {
	for line := range strings.Lines(w.lab.read("alerts.jsonl")) {
		var one sentAlert
		if json.Unmarshal([]byte(line), &one) == nil { // the last may be half written
			all = append(all, one)
		}
	}
	return all
}

// next waits for one message, and fails unless it matches.
func (w *watched) next(want string) sentAlert {
	w.t.Helper()
	const longest = 12 * time.Minute // at init's intervals, a recovery takes five to settle
	for began := time.Now(); len(w.alerts()) == w.read; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > longest/time.Duration(scale(4, 1)) {
			w.t.Fatalf("want the alert %q, and none came", want)
		}
	}
	got := w.alerts()[w.read]
	w.read++
	if !regexp.MustCompile("^" + want + "$").MatchString(got.String()) {
		w.t.Fatalf("want the alert %q, got %q", want, got)
	}
	return got
}

// expectAnswers waits for the four, as in "yes no no yes".
func (w *watched) expectAnswers(want string) {
	w.t.Helper()
	var got []string
	defer func() {
		if w.t.Failed() {
			w.t.Logf("the answers were %v", got)
		}
	}()
	eventually(w.t, "the answers "+want, func() bool {
		var status struct{ Answers []struct{ Answer string } }
		_ = json.Unmarshal([]byte(w.get(w.daemon, "/api/v1/status")), &status)
		got = nil
		for _, topic := range status.Answers {
			got = append(got, topic.Answer)
		}
		return strings.Join(got, " ") == want
	})
}

// told records an alert for the catalogue, and holds the page and the report against it.
func (w *watched) told(fault caused, sent sentAlert, patterns ...string) {
	w.t.Helper()
	fault.printed("run, its alert", sent.Subject+" "+sent.Text, append([]string{regexp.QuoteMeta(sent.Subject)}, patterns...)...)
	if sent.Event != "opened" || sent.Kind != "incident" {
		return
	}
	contains(w.t, w.get(w.daemon, "/"), "incidents/"+sent.ID)
	eventually(w.t, "the report to have "+sent.ID, func() bool {
		return slices.ContainsFunc(w.figures("report").Incidents, func(incident incidentFigures) bool {
			return incident.ID == sent.ID && incident.Severity == sent.Severity && slices.Equal(incident.Targets, sent.Targets)
		})
	})
}

func (w *watched) timesOf(check string, since time.Time) lineFigures {
	w.t.Helper()
	return w.figures("report", check, "--from="+since.Format(time.RFC3339Nano)).Checks[0]
}

func (w *watched) expectNoDowntime(since time.Time) {
	w.t.Helper()
	for _, line := range w.figures("report", "--from="+since.Format(time.RFC3339Nano)).Checks {
		if line.Down > 0 {
			w.t.Errorf("%s was down for %v s", line.Check, line.Down)
		}
	}
}

func TestLabT1T2ALoginNodeIsNamedWithItsOwnCause(t *testing.T) {
	w := newWatched(t)
	began, fault := time.Now(), w.cause("T1")
	w.stopService("login2", "sshd")
	w.told(fault, w.next("opened degraded login "+login2), "on "+login2)
	w.probe("scratch", "home")
	w.expectAnswers("degraded yes yes yes")
	contains(t, w.get(w.daemon, "/metrics"), `hpcanary_check_degraded{check="login"} 1`, `hpcanary_check_incident{check="login"} 0`)
	fault = w.cause("T1").as("its return")
	w.startService("login2", "sshd")
	fault.gave(w.await("login", "pass"))
	w.next("recovered degraded login " + login2)

	fault = w.cause("T2")
	w.drop("login2", "tcp dport 22")
	w.on("login3", "umount /mnt/scratch")
	untold := map[string]string{"login": login2, "scratch": login3}
	for range 2 { // in either order
		sent := w.next("opened degraded (login " + login2 + "|scratch " + login3 + ")")
		w.told(fault.as("the alert of "+sent.Check), sent, "on "+untold[sent.Check])
		delete(untold, sent.Check)
	}
	if len(untold) > 0 {
		t.Errorf("never told: %v", untold)
	}
	w.expectAnswers("degraded yes yes degraded")
	w.expectNoDowntime(began)
	if login, home := w.timesOf("login", began), w.timesOf("home", began); login.Degraded == 0 || home.Degraded > 0 {
		t.Errorf("login was degraded for %v s, and home for %v s", login.Degraded, home.Degraded)
	}
}

const allLogins = login1 + "," + login2 + "," + login3

func TestLabT4T8T10EveryLoginNodeDies(t *testing.T) {
	w := newWatched(t)
	began, fault := time.Now(), w.cause("T4")
	w.signal(logins, "sshd", "TERM")
	first := w.next("opened down login " + allLogins)
	w.told(fault, first)
	w.expectAnswers("no no no no")
	fault = w.cause("T4").as("the blocked checks, after the return")
	w.startService(logins, "sshd")
	w.awaitAllPass()
	fault.gave(w.await("fabric", "pass"))
	if batch := w.timesOf("batch", began); batch.Blocked == 0 || batch.Blocked > batch.Down {
		t.Errorf("batch: %+v", batch)
	}

	fault = w.cause("T8")
	w.on(logins, "echo 'Closed for now' >/etc/nologin")
	var second sentAlert
	for second.Event != "opened" { // the first may settle before the second is seen
		second = w.next("(opened|recovered) down login " + allLogins)
	}
	w.mustRun("incident", "note", first.ID, "--responsible=outside", "--why=the power")
	var login lineFigures
	eventually(t, "only the first outage to be excused", func() bool {
		login = w.timesOf("login", began)
		return login.Adjusted.Excused > 0 && login.Adjusted.Excused < login.Down
	})
	fault.printed("incident show", w.mustRun("incident", "show", first.ID), "refused", "outside.*the power")
	lacks(t, w.mustRun("incident", "show", second.ID), "the power")

	w.mustRun("maintenance", "add", "--for=1h")
	w.awaitRounds("login", 3)
	fault = w.cause("T10")
	w.on(logins, "rm /etc/nologin")
	w.mustRun("maintenance", "end")
	w.awaitAllPass()
	windows := w.mustRun("maintenance", "list")
	lacks(t, windows, "OVERRAN")
	fault.printed("maintenance list", windows, `ended \w+ early`)
}

func TestLabT3T9TheControllerDiesAndNodesAreLost(t *testing.T) {
	w := newWatched(t)
	began, fault := time.Now(), w.cause("T3")
	w.stopService("ctl", "slurmctld")
	w.told(fault, w.next("opened down controller"), "submit jobs: no; start jobs: no")
	w.expectAnswers("yes no no yes")
	w.await("batch", "fail controller")
	fault = w.cause("T3").as("its return")
	w.startService("ctl", "slurmctld")
	fault.gave(w.await("batch", "pass"))
	w.next("recovered down controller")
	w.awaitAllPass()
	if batch := w.timesOf("batch", began); batch.Down == 0 {
		t.Errorf("batch: %+v", batch)
	}
	lacks(t, w.mustRun("report", "nodes", "controller"), "JOBS")

	w.on("ctl", "scontrol update NodeName=c3 State=DRAIN Reason=test")
	w.probe("nodes").expect("nodes", "pass")
	fault = w.cause("T9").as("one queue has none left")
	w.on("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.told(fault, w.next("opened degraded nodes debug"), "0 of 2 nodes available")
	fault = w.cause("T9").as("three of four are drained")
	w.on("ctl", "scontrol update NodeName=c2 State=DRAIN Reason=test")
	w.told(fault, w.next("opened degraded nodes all,standard"), "1 of 4 nodes available")
}

func TestLabT7AComputeNodeLosesScratch(t *testing.T) {
	w := newWatched(t)
	began := time.Now()
	fault := w.cause("T7").as("from the probe that meets it")
	w.on("c2", "umount /mnt/scratch")
	w.probe("scratch-job", "--nodes=c2")
	w.told(fault, w.next("opened degraded scratch-job c2"), "on c2")
	w.probe("scratch-job", "--nodes=c3").expect("scratch-job c3", "pass")
	w.json("status").expect("scratch-job c2", "fail not_mounted")
	w.expectAnswers("yes yes yes degraded")
	fault = w.cause("T7").as("it is mended")
	w.startService("c2", "scratch")
	fault.gave(w.await("scratch-job", "pass"))
	w.next("recovered degraded scratch-job c2")
	w.expectNoDowntime(began)

	w.on("c4", "umount /mnt/scratch")
	w.probe("scratch-job", "--nodes=c4")
	w.next("opened degraded scratch-job c4")
	fault = w.cause("T7").as("it is drained")
	w.on("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.probe("scratch-job").expect("scratch-job", "pass")
	w.told(fault, w.next("withdrawn degraded scratch-job c4"), "c4 left service")

	fault = w.cause("T7").as("it is resumed, and still broken")
	w.on("ctl", "scontrol update NodeName=c4 State=RESUME")
	w.told(fault, w.next("opened degraded scratch-job c4"), "on c4")

	w.stopService("login1", "munged")
	w.probe("batch")
	w.next("opened degraded batch " + login1)
}

func TestLabT5T6T11OurOwnLinkTheResolverAndANewHostName(t *testing.T) {
	w := newWatched(t)
	began := time.Now()
	for _, cut := range [][3]string{{"at its port", "down", "up"}, {"further on", "nomaster", "master $room"}} {
		room := w.on("sw", "ip -o link show port-outside | grep -o 'room[A-Za-z0-9]*'")
		fault := w.cause("T5").as(cut[0])
		w.on("sw", "ip link set port-outside "+cut[1])
		w.told(fault, w.next("opened blind"), "cannot tell an outage from a fault of its own network")
		w.expectAnswers("unknown unknown unknown unknown")
		w.on("sw", "room="+room+"; ip link set port-outside "+cut[2])
		w.next("recovered blind")
		w.awaitAllPass()
	}
	w.expectNoDowntime(began)
	if incidents := w.figures("incident", "list").Incidents; len(incidents) > 0 {
		t.Errorf("got %+v", incidents)
	}

	fault := w.cause("T6")
	w.drop("dns", "ip saddr 10.77.0.2")
	outage := w.next("opened down dns")
	w.told(fault, outage)

	w.daemon.stop("TERM")
	period := []string{"--from=" + began.Format(time.RFC3339), "--to=" + time.Now().Format(time.RFC3339), "--format=csv"}
	before := w.mustRun(append([]string{"report"}, period...)...)
	fault = w.cause("T11")
	w.on("outside", "hostname renamed")
	w.daemon = w.lab.daemon()
	if after := w.mustRun(append([]string{"report"}, period...)...); after != before {
		t.Errorf("the figures were\n%s\nand are\n%s", before, after)
	}
	contains(t, w.get(w.daemon, "/incidents"), outage.ID)
	fault.printed("report", w.mustRun("report"), "seen from outside")
}

func TestSlowLabAHealthyClusterCostsAtMostTwoCallsAMinute(t *testing.T) {
	const minutes = 15
	w := newWatchedAt(t, strings.NewReplacer())
	before, began := w.calls(), time.Now()
	time.Sleep(minutes * time.Minute) // the calls of a stretch of time are what is measured
	rate := float64(w.calls()-before) / time.Since(began).Minutes()
	t.Logf("%.2f calls a minute, by sdiag", rate)
	if rate > 2 || len(w.alerts()) > 0 {
		t.Errorf("%.2f calls a minute, and the alerts %v", rate, w.alerts())
	}
}
