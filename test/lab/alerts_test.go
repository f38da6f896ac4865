package lab

import (
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestLabT1T2ALoginNodeIsNamedWithItsOwnCause(t *testing.T) {
	w := newAlertingLab(t)
	began, fault := time.Now(), w.BeginFault("T1")
	w.StopService("login2", "sshd")
	w.recordAlert(fault, w.nextAlert("opened degraded login "+harness.Login2), "on "+harness.Login2)
	w.Probe("scratch", "home")
	w.expectAnswers("degraded yes yes yes")
	harness.Contains(t, w.Get(w.daemon, "/metrics"), `hpcanary_check_degraded{check="login"} 1`, `hpcanary_check_incident{check="login"} 0`)
	fault = w.BeginFault("T1").Case("its return")
	w.StartService("login2", "sshd")
	fault.Record(w.Await("login", "pass"))
	w.nextAlert("recovered degraded login " + harness.Login2)

	fault = w.BeginFault("T2")
	w.DropPackets("login2", "tcp dport 22")
	w.On("login3", "umount /mnt/scratch")
	untold := map[string]string{"login": harness.Login2, "scratch": harness.Login3}
	for range 2 { // in either order
		sent := w.nextAlert("opened degraded (login " + harness.Login2 + "|scratch " + harness.Login3 + ")")
		w.recordAlert(fault.Case("the alert of "+sent.Check), sent, "on "+untold[sent.Check])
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

const allLogins = harness.Login1 + "," + harness.Login2 + "," + harness.Login3

func TestLabT4T8T10EveryLoginNodeDies(t *testing.T) {
	w := newAlertingLab(t)
	began, fault := time.Now(), w.BeginFault("T4")
	w.Signal(harness.LoginNodes, "sshd", "TERM")
	first := w.nextAlert("opened down login " + allLogins)
	w.recordAlert(fault, first)
	w.expectAnswers("no no no no")
	fault = w.BeginFault("T4").Case("the blocked checks, after the return")
	w.StartService(harness.LoginNodes, "sshd")
	w.awaitAllPass()
	fault.Record(w.Await("fabric", "pass"))
	if batch := w.timesOf("batch", began); batch.Blocked == 0 || batch.Blocked > batch.Down {
		t.Errorf("batch: %+v", batch)
	}

	fault = w.BeginFault("T8")
	w.On(harness.LoginNodes, "echo 'Closed for now' >/etc/nologin")
	var second sentAlert
	for second.Event != "opened" { // the first may settle before the second is seen
		second = w.nextAlert("(opened|recovered) down login " + allLogins)
	}
	w.MustRun("incident", "note", first.ID, "--responsible=outside", "--why=the power")
	var login harness.LineFigures
	harness.Eventually(t, "only the first outage to be excused", func() bool {
		login = w.timesOf("login", began)
		return login.Adjusted.Excused > 0 && login.Adjusted.Excused < login.Down
	})
	fault.RecordOutput("incident show", w.MustRun("incident", "show", first.ID), "refused", "outside.*the power")
	harness.Lacks(t, w.MustRun("incident", "show", second.ID), "the power")

	w.MustRun("maintenance", "add", "--for=1h")
	w.AwaitRounds("login", 3)
	fault = w.BeginFault("T10")
	w.On(harness.LoginNodes, "rm /etc/nologin")
	w.MustRun("maintenance", "end")
	w.awaitAllPass()
	windows := w.MustRun("maintenance", "list")
	harness.Lacks(t, windows, "OVERRAN")
	fault.RecordOutput("maintenance list", windows, `ended \w+ early`)
}

func TestLabT3T9TheControllerDiesAndNodesAreLost(t *testing.T) {
	w := newAlertingLab(t)
	began, fault := time.Now(), w.BeginFault("T3")
	w.StopService("ctl", "slurmctld")
	w.recordAlert(fault, w.nextAlert("opened down controller"), "submit jobs: no; start jobs: no")
	w.expectAnswers("yes no no yes")
	w.Await("batch", "fail controller")
	fault = w.BeginFault("T3").Case("its return")
	w.StartService("ctl", "slurmctld")
	fault.Record(w.Await("batch", "pass"))
	w.nextAlert("recovered down controller")
	w.awaitAllPass()
	if batch := w.timesOf("batch", began); batch.Down == 0 {
		t.Errorf("batch: %+v", batch)
	}
	harness.Lacks(t, w.MustRun("report", "nodes", "controller"), "JOBS")

	w.On("ctl", "scontrol update NodeName=c3 State=DRAIN Reason=test")
	w.Probe("nodes").Expect("nodes", "pass")
	fault = w.BeginFault("T9").Case("one queue has none left")
	w.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.recordAlert(fault, w.nextAlert("opened degraded nodes debug"), "0 of 2 nodes available")
	fault = w.BeginFault("T9").Case("three of four are drained")
	w.On("ctl", "scontrol update NodeName=c2 State=DRAIN Reason=test")
	w.recordAlert(fault, w.nextAlert("opened degraded nodes all,standard"), "1 of 4 nodes available")
}

func TestLabT7AComputeNodeLosesScratch(t *testing.T) {
	w := newAlertingLab(t)
	began := time.Now()
	fault := w.BeginFault("T7").Case("from the probe that meets it")
	w.On("c2", "umount /mnt/scratch")
	w.Probe("scratch-job", "--nodes=c2")
	w.recordAlert(fault, w.nextAlert("opened degraded scratch-job c2"), "on c2")
	w.Probe("scratch-job", "--nodes=c3").Expect("scratch-job c3", "pass")
	w.JSON("status").Expect("scratch-job c2", "fail not_mounted")
	w.expectAnswers("yes yes yes degraded")
	fault = w.BeginFault("T7").Case("it is mended")
	w.StartService("c2", "scratch")
	fault.Record(w.Await("scratch-job", "pass"))
	w.nextAlert("recovered degraded scratch-job c2")
	w.expectNoDowntime(began)

	w.On("c4", "umount /mnt/scratch")
	w.Probe("scratch-job", "--nodes=c4")
	w.nextAlert("opened degraded scratch-job c4")
	fault = w.BeginFault("T7").Case("it is drained")
	w.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.Probe("scratch-job").Expect("scratch-job", "pass")
	w.recordAlert(fault, w.nextAlert("withdrawn degraded scratch-job c4"), "c4 left service")

	fault = w.BeginFault("T7").Case("it is resumed, and still broken")
	w.On("ctl", "scontrol update NodeName=c4 State=RESUME")
	w.recordAlert(fault, w.nextAlert("opened degraded scratch-job c4"), "on c4")

	w.StopService("login1", "munged")
	w.Probe("batch")
	w.nextAlert("opened degraded batch " + harness.Login1)
}

func TestLabT5T6T11OurOwnLinkTheResolverAndANewHostName(t *testing.T) {
	w := newAlertingLab(t)
	began := time.Now()
	for _, cut := range [][3]string{{"at its port", "down", "up"}, {"further on", "nomaster", "master $room"}} {
		room := w.On("sw", "ip -o link show port-outside | grep -o 'room[A-Za-z0-9]*'")
		fault := w.BeginFault("T5").Case(cut[0])
		w.On("sw", "ip link set port-outside "+cut[1])
		w.recordAlert(fault, w.nextAlert("opened blind"), "cannot tell an outage from a fault of its own network")
		w.expectAnswers("unknown unknown unknown unknown")
		w.On("sw", "room="+room+"; ip link set port-outside "+cut[2])
		w.nextAlert("recovered blind")
		w.awaitAllPass()
	}
	w.expectNoDowntime(began)
	if incidents := w.Figures("incident", "list").Incidents; len(incidents) > 0 {
		t.Errorf("got %+v", incidents)
	}

	fault := w.BeginFault("T6")
	w.DropPackets("dns", "ip saddr 10.77.0.2")
	outage := w.nextAlert("opened down dns")
	w.recordAlert(fault, outage)

	w.daemon.Stop("TERM")
	period := []string{"--from=" + began.Format(time.RFC3339), "--to=" + time.Now().Format(time.RFC3339), "--format=csv"}
	before := w.MustRun(append([]string{"report"}, period...)...)
	fault = w.BeginFault("T11")
	w.On("outside", "hostname renamed")
	w.daemon = w.Lab.StartDaemon()
	if after := w.MustRun(append([]string{"report"}, period...)...); after != before {
		t.Errorf("the figures were\n%s\nand are\n%s", before, after)
	}
	harness.Contains(t, w.Get(w.daemon, "/incidents"), outage.ID)
	fault.RecordOutput("report", w.MustRun("report"), "seen from outside")
}

func TestSlowLabAHealthyClusterCostsAtMostTwoCallsAMinute(t *testing.T) {
	const minutes = 15
	w := newAlertingLabAt(t, strings.NewReplacer())
	before, began := w.ControllerCalls(), time.Now()
	time.Sleep(minutes * time.Minute) // the calls of a stretch of time are what is measured
	rate := float64(w.ControllerCalls()-before) / time.Since(began).Minutes()
	t.Logf("%.2f calls a minute, by sdiag", rate)
	if rate > 2 || len(w.alerts()) > 0 {
		t.Errorf("%.2f calls a minute, and the alerts %v", rate, w.alerts())
	}
}
