package lab

import (
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

func TestLabT1T2ALoginNodeIsNamedWithItsOwnCause(t *testing.T) {
	w := newWatched(t)
	began, fault := time.Now(), w.Cause("T1")
	w.StopService("login2", "sshd")
	w.told(fault, w.next("opened degraded login "+harness.Login2), "on "+harness.Login2)
	w.Probe("scratch", "home")
	w.expectAnswers("degraded yes yes yes")
	harness.Contains(t, w.Get(w.daemon, "/metrics"), `hpcanary_check_degraded{check="login"} 1`, `hpcanary_check_incident{check="login"} 0`)
	fault = w.Cause("T1").As("its return")
	w.StartService("login2", "sshd")
	fault.Gave(w.Await("login", "pass"))
	w.next("recovered degraded login " + harness.Login2)

	fault = w.Cause("T2")
	w.Drop("login2", "tcp dport 22")
	w.On("login3", "umount /mnt/scratch")
	untold := map[string]string{"login": harness.Login2, "scratch": harness.Login3}
	for range 2 { // in either order
		sent := w.next("opened degraded (login " + harness.Login2 + "|scratch " + harness.Login3 + ")")
		w.told(fault.As("the alert of "+sent.Check), sent, "on "+untold[sent.Check])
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
	w := newWatched(t)
	began, fault := time.Now(), w.Cause("T4")
	w.Signal(harness.Logins, "sshd", "TERM")
	first := w.next("opened down login " + allLogins)
	w.told(fault, first)
	w.expectAnswers("no no no no")
	fault = w.Cause("T4").As("the blocked checks, after the return")
	w.StartService(harness.Logins, "sshd")
	w.awaitAllPass()
	fault.Gave(w.Await("fabric", "pass"))
	if batch := w.timesOf("batch", began); batch.Blocked == 0 || batch.Blocked > batch.Down {
		t.Errorf("batch: %+v", batch)
	}

	fault = w.Cause("T8")
	w.On(harness.Logins, "echo 'Closed for now' >/etc/nologin")
	var second sentAlert
	for second.Event != "opened" { // the first may settle before the second is seen
		second = w.next("(opened|recovered) down login " + allLogins)
	}
	w.MustRun("incident", "note", first.ID, "--responsible=outside", "--why=the power")
	var login harness.LineFigures
	harness.Eventually(t, "only the first outage to be excused", func() bool {
		login = w.timesOf("login", began)
		return login.Adjusted.Excused > 0 && login.Adjusted.Excused < login.Down
	})
	fault.Printed("incident show", w.MustRun("incident", "show", first.ID), "refused", "outside.*the power")
	harness.Lacks(t, w.MustRun("incident", "show", second.ID), "the power")

	w.MustRun("maintenance", "add", "--for=1h")
	w.AwaitRounds("login", 3)
	fault = w.Cause("T10")
	w.On(harness.Logins, "rm /etc/nologin")
	w.MustRun("maintenance", "end")
	w.awaitAllPass()
	windows := w.MustRun("maintenance", "list")
	harness.Lacks(t, windows, "OVERRAN")
	fault.Printed("maintenance list", windows, `ended \w+ early`)
}

func TestLabT3T9TheControllerDiesAndNodesAreLost(t *testing.T) {
	w := newWatched(t)
	began, fault := time.Now(), w.Cause("T3")
	w.StopService("ctl", "slurmctld")
	w.told(fault, w.next("opened down controller"), "submit jobs: no; start jobs: no")
	w.expectAnswers("yes no no yes")
	w.Await("batch", "fail controller")
	fault = w.Cause("T3").As("its return")
	w.StartService("ctl", "slurmctld")
	fault.Gave(w.Await("batch", "pass"))
	w.next("recovered down controller")
	w.awaitAllPass()
	if batch := w.timesOf("batch", began); batch.Down == 0 {
		t.Errorf("batch: %+v", batch)
	}
	harness.Lacks(t, w.MustRun("report", "nodes", "controller"), "JOBS")

	w.On("ctl", "scontrol update NodeName=c3 State=DRAIN Reason=test")
	w.Probe("nodes").Expect("nodes", "pass")
	fault = w.Cause("T9").As("one queue has none left")
	w.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.told(fault, w.next("opened degraded nodes debug"), "0 of 2 nodes available")
	fault = w.Cause("T9").As("three of four are drained")
	w.On("ctl", "scontrol update NodeName=c2 State=DRAIN Reason=test")
	w.told(fault, w.next("opened degraded nodes all,standard"), "1 of 4 nodes available")
}

func TestLabT7AComputeNodeLosesScratch(t *testing.T) {
	w := newWatched(t)
	began := time.Now()
	fault := w.Cause("T7").As("from the probe that meets it")
	w.On("c2", "umount /mnt/scratch")
	w.Probe("scratch-job", "--nodes=c2")
	w.told(fault, w.next("opened degraded scratch-job c2"), "on c2")
	w.Probe("scratch-job", "--nodes=c3").Expect("scratch-job c3", "pass")
	w.JSON("status").Expect("scratch-job c2", "fail not_mounted")
	w.expectAnswers("yes yes yes degraded")
	fault = w.Cause("T7").As("it is mended")
	w.StartService("c2", "scratch")
	fault.Gave(w.Await("scratch-job", "pass"))
	w.next("recovered degraded scratch-job c2")
	w.expectNoDowntime(began)

	w.On("c4", "umount /mnt/scratch")
	w.Probe("scratch-job", "--nodes=c4")
	w.next("opened degraded scratch-job c4")
	fault = w.Cause("T7").As("it is drained")
	w.On("ctl", "scontrol update NodeName=c4 State=DRAIN Reason=test")
	w.Probe("scratch-job").Expect("scratch-job", "pass")
	w.told(fault, w.next("withdrawn degraded scratch-job c4"), "c4 left service")

	fault = w.Cause("T7").As("it is resumed, and still broken")
	w.On("ctl", "scontrol update NodeName=c4 State=RESUME")
	w.told(fault, w.next("opened degraded scratch-job c4"), "on c4")

	w.StopService("login1", "munged")
	w.Probe("batch")
	w.next("opened degraded batch " + harness.Login1)
}

func TestLabT5T6T11OurOwnLinkTheResolverAndANewHostName(t *testing.T) {
	w := newWatched(t)
	began := time.Now()
	for _, cut := range [][3]string{{"at its port", "down", "up"}, {"further on", "nomaster", "master $room"}} {
		room := w.On("sw", "ip -o link show port-outside | grep -o 'room[A-Za-z0-9]*'")
		fault := w.Cause("T5").As(cut[0])
		w.On("sw", "ip link set port-outside "+cut[1])
		w.told(fault, w.next("opened blind"), "cannot tell an outage from a fault of its own network")
		w.expectAnswers("unknown unknown unknown unknown")
		w.On("sw", "room="+room+"; ip link set port-outside "+cut[2])
		w.next("recovered blind")
		w.awaitAllPass()
	}
	w.expectNoDowntime(began)
	if incidents := w.Figures("incident", "list").Incidents; len(incidents) > 0 {
		t.Errorf("got %+v", incidents)
	}

	fault := w.Cause("T6")
	w.Drop("dns", "ip saddr 10.77.0.2")
	outage := w.next("opened down dns")
	w.told(fault, outage)

	w.daemon.Stop("TERM")
	period := []string{"--from=" + began.Format(time.RFC3339), "--to=" + time.Now().Format(time.RFC3339), "--format=csv"}
	before := w.MustRun(append([]string{"report"}, period...)...)
	fault = w.Cause("T11")
	w.On("outside", "hostname renamed")
	w.daemon = w.Lab.Daemon()
	if after := w.MustRun(append([]string{"report"}, period...)...); after != before {
		t.Errorf("the figures were\n%s\nand are\n%s", before, after)
	}
	harness.Contains(t, w.Get(w.daemon, "/incidents"), outage.ID)
	fault.Printed("report", w.MustRun("report"), "seen from outside")
}

func TestSlowLabAHealthyClusterCostsAtMostTwoCallsAMinute(t *testing.T) {
	const minutes = 15
	w := newWatchedAt(t, strings.NewReplacer())
	before, began := w.Calls(), time.Now()
	time.Sleep(minutes * time.Minute) // the calls of a stretch of time are what is measured
	rate := float64(w.Calls()-before) / time.Since(began).Minutes()
	t.Logf("%.2f calls a minute, by sdiag", rate)
	if rate > 2 || len(w.alerts()) > 0 {
		t.Errorf("%.2f calls a minute, and the alerts %v", rate, w.alerts())
	}
}
