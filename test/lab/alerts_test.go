package lab

import (
	"slices"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestLabT1T2ALoginNodeIsNamedWithItsOwnCause(t *testing.T) {
	l := newAlertingLab(t)
	began := time.Now()
	fault := l.BeginFault("T1")
	l.StopService("login2", "sshd")
	l.recordAlert(fault, l.nextAlert("opened degraded login "+harness.Login2), "on "+harness.Login2)
	l.Probe("scratch", "home")
	l.awaitAnswers("degraded yes yes yes")
	harness.Contains(t, l.Get(l.daemon, "/metrics"),
		`hpcanary_check_degraded{check="login"} 1`,
		`hpcanary_check_incident{check="login"} 0`)

	fault = l.BeginFault("T1").Case("its return")
	l.StartService("login2", "sshd")
	fault.Record(l.Await("login", "pass"))
	l.nextAlert("recovered degraded login " + harness.Login2)

	fault = l.BeginFault("T2")
	l.DropPackets("login2", "tcp dport 22")
	l.On("login3", "umount /mnt/scratch")
	unreported := map[string]string{"login": harness.Login2, "scratch": harness.Login3}
	for range 2 { // in either order
		alert := l.nextAlert("opened degraded (login " + harness.Login2 + "|scratch " + harness.Login3 + ")")
		l.recordAlert(fault.Case("the alert of "+alert.Check), alert, "on "+unreported[alert.Check])
		delete(unreported, alert.Check)
	}
	if len(unreported) > 0 {
		t.Errorf("no alert came for %v", unreported)
	}
	l.awaitAnswers("degraded yes yes degraded")
	l.expectNoDowntime(began)
	login := l.TimesOf("login", began)
	home := l.TimesOf("home", began)
	if login.Degraded == 0 || home.Degraded > 0 {
		t.Errorf("login was degraded for %v s, and home for %v s", login.Degraded, home.Degraded)
	}
}

const allLogins = harness.Login1 + "," + harness.Login2 + "," + harness.Login3

func TestLabT4T8T10EveryLoginNodeDies(t *testing.T) {
	l := newAlertingLab(t)
	began := time.Now()
	fault := l.BeginFault("T4")
	l.Signal(harness.LoginNodes, "sshd", "TERM")
	first := l.nextAlert("opened down login " + allLogins)
	l.recordAlert(fault, first)
	l.awaitAnswers("no no no no")

	fault = l.BeginFault("T4").Case("the blocked checks, after the return")
	l.StartService(harness.LoginNodes, "sshd")
	l.awaitAllPass()
	fault.Record(l.Await("fabric", "pass"))
	batch := l.TimesOf("batch", began)
	if batch.Blocked == 0 || batch.Blocked > batch.Down {
		t.Errorf("batch: %+v", batch)
	}

	fault = l.BeginFault("T8")
	l.On(harness.LoginNodes, "echo 'Closed for now' >/etc/nologin")
	var second sentAlert
	for second.Event != "opened" { // the first may settle before the second is seen
		second = l.nextAlert("(opened|recovered) down login " + allLogins)
	}
	l.MustRun("incident", "note", first.ID, "--responsible=outside", "--why=the power")
	harness.Eventually(t, "only the first outage to be excused", func() bool {
		login := l.TimesOf("login", began)
		return login.Adjusted.Excused > 0 && login.Adjusted.Excused < login.Down
	})
	fault.RecordOutput("incident show", l.MustRun("incident", "show", first.ID), "refused", "outside.*the power")
	harness.Lacks(t, l.MustRun("incident", "show", second.ID), "the power")

	l.MustRun("maintenance", "add", "--for=1h")
	l.AwaitRounds("login", 3)
	fault = l.BeginFault("T10")
	l.On(harness.LoginNodes, "rm /etc/nologin")
	l.MustRun("maintenance", "end")
	l.awaitAllPass()
	windows := l.MustRun("maintenance", "list")
	harness.Lacks(t, windows, "OVERRAN")
	fault.RecordOutput("maintenance list", windows, `ended \w+ early`)
}

func TestLabT3T9TheControllerDiesAndNodesAreLost(t *testing.T) {
	l := newAlertingLab(t)
	began := time.Now()
	fault := l.BeginFault("T3")
	l.StopService("ctl", "slurmctld")
	l.recordAlert(fault, l.nextAlert("opened down controller"), "submit jobs: no; start jobs: no")
	l.awaitAnswers("yes no no yes")
	l.Await("batch", "fail controller")
	l.Await("scratch-job", "fail controller")
	public := harness.Decode[struct {
		Services []struct {
			Name         string
			Availability float64 `json:"availability_90d"`
		}
		Outages []struct{ Services []string }
	}](t, l.Get(l.daemon, "/public/status.json"))
	files := public.Services[len(public.Services)-1]
	if len(public.Outages) == 0 || slices.Contains(public.Outages[0].Services, files.Name) || files.Availability != 1 {
		t.Errorf("the controller was held against the files: %+v", public)
	}

	fault = l.BeginFault("T3").Case("its return")
	l.StartService("ctl", "slurmctld")
	fault.Record(l.Await("batch", "pass"))
	l.nextAlert("recovered down controller")
	l.awaitAllPass()
	batch := l.TimesOf("batch", began)
	if batch.Down == 0 {
		t.Errorf("batch: %+v", batch)
	}
	harness.Lacks(t, l.MustRun("report", "nodes", "controller"), "JOBS")

	l.On("ctl", "scontrol update NodeName=c3 State=DRAIN Reason=test")
	l.Probe("nodes").Expect("nodes", "pass")

	fault = l.BeginFault("T9").Case("one queue has none left")
	l.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	l.recordAlert(fault, l.nextAlert("opened degraded nodes debug"), "0 of 2 nodes available")

	fault = l.BeginFault("T9").Case("three of four are drained")
	l.On("ctl", "scontrol update NodeName=c2 State=DRAIN Reason=test")
	l.recordAlert(fault, l.nextAlert("opened degraded nodes all,standard"), "1 of 4 nodes available")
}

func TestLabT7AComputeNodeLosesScratch(t *testing.T) {
	l := newAlertingLab(t)
	began := time.Now()
	fault := l.BeginFault("T7").Case("from the probe that meets it")
	l.On("c2", "umount /mnt/scratch")
	l.Probe("scratch-job", "--nodes=c2")
	l.recordAlert(fault, l.nextAlert("opened degraded scratch-job c2"), "on c2")
	l.Probe("scratch-job", "--nodes=c3").Expect("scratch-job c3", "pass")
	l.JSON("status").Expect("scratch-job c2", "fail not_mounted")
	l.awaitAnswers("yes yes yes degraded")

	fault = l.BeginFault("T7").Case("it is mended")
	l.StartService("c2", "scratch")
	fault.Record(l.Await("scratch-job", "pass"))
	l.nextAlert("recovered degraded scratch-job c2")
	l.expectNoDowntime(began)

	l.On("c4", "umount /mnt/scratch")
	l.Probe("scratch-job", "--nodes=c4")
	l.nextAlert("opened degraded scratch-job c4")

	fault = l.BeginFault("T7").Case("it is drained")
	l.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	l.Probe("scratch-job").Expect("scratch-job", "pass")
	l.recordAlert(fault, l.nextAlert("withdrawn degraded scratch-job c4"), "c4 left service")

	fault = l.BeginFault("T7").Case("it is resumed, and still broken")
	l.On("ctl", "scontrol update NodeName=c4 State=RESUME")
	l.recordAlert(fault, l.nextAlert("opened degraded scratch-job c4"), "on c4")

	l.StopService("login1", "munged")
	l.Probe("batch")
	l.nextAlert("opened degraded batch " + harness.Login1)
}

func TestLabT5T6T11OurOwnLinkTheResolverAndANewHostName(t *testing.T) {
	l := newAlertingLab(t)
	began := time.Now()
	room := l.On("sw", "ip -o link show port-outside | grep -o 'room[A-Za-z0-9]*'")
	for _, link := range []struct{ where, cut, mend string }{
		{where: "at its port", cut: "down", mend: "up"},
		{where: "further on", cut: "nomaster", mend: "master " + room},
	} {
		fault := l.BeginFault("T5").Case(link.where)
		l.On("sw", "ip link set port-outside "+link.cut)
		l.recordAlert(fault, l.nextAlert("opened blind"), "cannot tell an outage from a fault of its own network")
		l.awaitAnswers("unknown unknown unknown unknown")
		l.On("sw", "ip link set port-outside "+link.mend)
		l.nextAlert("recovered blind")
		l.awaitAllPass()
	}
	l.expectNoDowntime(began)
	incidents := l.Figures("incident", "list").Incidents
	if len(incidents) > 0 {
		t.Errorf("got %+v", incidents)
	}

	fault := l.BeginFault("T6")
	l.DropPackets("dns", "ip saddr 10.77.0.2")
	outage := l.nextAlert("opened down dns")
	l.recordAlert(fault, outage)

	l.daemon.Stop("TERM")
	report := []string{"report", "--from=" + began.Format(time.RFC3339), "--to=" + time.Now().Format(time.RFC3339), "--format=csv"}
	before := l.MustRun(report...)
	fault = l.BeginFault("T11")
	l.On("outside", "hostname renamed")
	l.daemon = l.StartDaemon()
	after := l.MustRun(report...)
	if after != before {
		t.Errorf("the figures were\n%s\nand are\n%s", before, after)
	}
	harness.Contains(t, l.Get(l.daemon, "/incidents"), outage.ID)
	fault.RecordOutput("report", l.MustRun("report"), "seen from outside")
}

func TestSlowLabAHealthyClusterCostsAtMostTwoCallsAMinute(t *testing.T) {
	l := newAlertingLabAt(t, realPace)
	callsBefore := l.ControllerCalls()
	began := time.Now()
	time.Sleep(15 * time.Minute) // the calls of a stretch of time are what is measured
	calls := l.ControllerCalls() - callsBefore
	rate := float64(calls) / time.Since(began).Minutes()
	t.Logf("%.2f calls a minute, by sdiag", rate)
	if rate > 2 || len(l.alerts()) > 0 {
		t.Errorf("%.2f calls a minute, and the alerts %v", rate, l.alerts())
	}
}
