package lab

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// One daemon goes through four faults in turn, and each must count as the right sort of time.
func TestLabL10N3N4AndJ4InTheLedger(t *testing.T) {
	l := harness.NewLab(t)
	configure := func(checks ...string) {
		const login = "login: {kind: ssh, every: 2s, timeout: 10s, incident: {flap_window: 0s, settle: 0s}}"
		l.ConfigureEagerChecks(append([]string{login}, checks...)...)
		l.AddToConfig(deadReceiver + "controls: ['10.77.0.53:53']\n")
	}
	var behindLogin []string
	for i := range 40 {
		check := fmt.Sprintf("port%d: {kind: tcp, targets: ['%s:22'], every: 10s, needs: [login]}", i, harness.Login1)
		behindLogin = append(behindLogin, check)
	}
	configure(behindLogin...)
	daemon := l.StartDaemon()
	l.Await("login", "pass")
	fortyBlockedChecksAreOneIncident(l, daemon)

	configure("batch: {kind: job, every: 2s, max_wait: 4s}")
	l.StartService(harness.LoginNodes, "sshd")
	daemon.Signal("HUP")
	l.Await("batch", "pass")
	l.Await("login", "pass")
	theProbersOwnTroubleIsNoDowntime(l, daemon)
	aDeclaredWindowIsScheduledUntilItEnds(l)
}

func fortyBlockedChecksAreOneIncident(l *harness.Lab, daemon *harness.Process) {
	t := l.T
	fault := l.BeginFault("N4")
	// The daemon stands still meanwhile, or on a slow machine it would rightly report the first node by itself.
	daemon.Signal("STOP")
	l.StopService(harness.LoginNodes, "sshd")
	daemon.Signal("CONT")
	l.Await("login", "fail refused")
	harness.Eventually(t, "one incident that blocks all forty", func() bool {
		incidents := l.Figures("incident", "list").Incidents
		if len(incidents) > 1 {
			t.Fatalf("got %+v", incidents)
		}
		return len(incidents) == 1 && len(incidents[0].Blocked) == 40
	})
	harness.Eventually(t, "all forty to be blocked", func() bool {
		blocked := 0
		for _, result := range l.JSON("status").Results {
			if result.IsVerdict() && harness.Matches(result, "unknown blocked") {
				blocked++
			}
		}
		return blocked == 40
	})
	fault.Case("all of them").Record(l.Await("port39", "unknown blocked"), "login")

	harness.Eventually(t, "an alert", func() bool {
		count := alertsWaiting(l, daemon)
		return count != "" && count != "0"
	})
	l.AwaitRounds("login", 2)
	fault.Case("the alerts").RecordOutput("/metrics", l.Get(daemon, "/metrics"), `hpcanary_output_waiting\{[^}]*} 1\b`)
	harness.Contains(t, l.Run("status").Stdout, "Incident", "incident show login")
	harness.Contains(t, l.MustRun("incident", "show"), "OPEN", "all 3 targets", "hpcanary probe login")
}

func theProbersOwnTroubleIsNoDowntime(l *harness.Lab, daemon *harness.Process) {
	fault := l.BeginFault("L10")
	blindFrom := time.Now()
	l.DropPackets("outside", "ip saddr 10.77.0.0/24")
	l.DropPackets("outside", "ip6 saddr fd77::/64")
	fault.Record(l.Await("login", "unknown prober", "10.77.0.53:53"), "blind")
	l.On("outside", "nft delete table inet test")
	l.Await("login", "pass")

	fault = l.BeginFault("N3").Case("frozen")
	daemon.Signal("STOP")
	fault.Record(l.Await("login", "unknown stale"))
	_ = daemon.Cmd.Process.Signal(syscall.SIGCONT) // nsenter stops with its child, and passes this on
	l.Await("login", "pass")

	for _, verdict := range l.AwaitRounds("login", 2).Verdicts("login") {
		if verdict.Start.After(blindFrom) && verdict.Status == results.Fail {
			l.T.Errorf("the prober's own trouble was downtime: %+v", verdict)
		}
	}
}

func aDeclaredWindowIsScheduledUntilItEnds(l *harness.Lab) {
	l.MustRun("maintenance", "add", "batch", "--for=1h")
	declared := time.Now()
	fault := l.BeginFault("J4").Case("in a declared window, which counts as scheduled")
	l.ReserveForMaintenance("root")
	fault.Record(l.Await("batch", "fail maintenance"))
	times := l.TimesOf("batch", declared)
	if times.Down+times.Up > 0 || times.Scheduled == 0 {
		l.T.Errorf("in the window: %+v", times)
	}

	l.MustRun("maintenance", "end")
	harness.Eventually(l.T, "the overrun to be an incident", func() bool {
		open := l.Figures("incident", "list", "batch", "--open", harness.FromFlag(declared)).Incidents
		return len(open) > 0
	})
	harness.Contains(l.T, l.MustRun("maintenance", "list"), "OVERRAN")
}
