package lab

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestLabL10N3N4AndJ4InTheLedger(t *testing.T) {
	l := harness.NewLab(t)
	checks := []string{"login: {kind: ssh, every: 2s, timeout: 10s, incident: {flap_window: 0s, settle: 0s}}"}
	for i := range 40 {
		checks = append(checks, fmt.Sprintf("port%d: {kind: tcp, targets: ['%s:22'], every: 10s, needs: [login]}", i, harness.Login1))
	}
	top := deadReceiver + "controls: ['10.77.0.53:53']\nclusters:\n  lab: {login: {" + harness.LabLogin + "}, batch: slurm, calls_per_minute: 600}\nchecks:\n  "
	l.Configure(top + strings.Join(checks, "\n  "))
	daemon := l.StartDaemon()
	l.Await("login", "pass")

	fault := l.BeginFault("N4")
	l.StopService(harness.LoginNodes, "sshd")
	l.Await("login", "fail refused")
	harness.Eventually(t, "one incident that blocks all forty", func() bool {
		incidents := l.Figures("incident", "list").Incidents
		if len(incidents) > 1 {
			t.Fatalf("got %+v", incidents)
		}
		return len(incidents) == 1 && len(incidents[0].Blocked) == 40
	})
	harness.Eventually(t, "all forty to be blocked", func() bool {
		return len(slices.DeleteFunc(l.JSON("status").Results, func(result results.Result) bool {
			return !result.IsVerdict() || !harness.Matches(result, "unknown blocked")
		})) == 40
	})
	fault.Case("all of them").Record(l.Await("port39", "unknown blocked"), "login")
	harness.Eventually(t, "an alert", func() bool { return !slices.Contains([]string{"", "0"}, alertsWaiting(l, daemon)) })
	l.AwaitRounds("login", 2)
	fault.Case("the alerts").RecordOutput("/metrics", l.Get(daemon, "/metrics"), `hpcanary_output_waiting\{[^}]*} 1\b`)
	harness.Contains(t, l.Run("status").Stdout, "Incident", "incident show login")
	harness.Contains(t, l.MustRun("incident", "show"), "OPEN", "all 3 targets", "hpcanary probe login")
	l.Configure(top + checks[0] + "\n  batch: {kind: job, every: 2s, max_wait: 4s}")
	l.StartService(harness.LoginNodes, "sshd")
	daemon.Signal("HUP")
	l.Await("batch", "pass")
	l.Await("login", "pass")

	fault = l.BeginFault("L10")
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
	history := l.AwaitRounds("login", 2)
	if at := slices.IndexFunc(history.ResultsOf("login", ""), func(verdict results.Result) bool {
		return verdict.Start.After(blindFrom) && verdict.Status == results.Fail
	}); at >= 0 {
		t.Errorf("the prober's own trouble was downtime: %+v", history.ResultsOf("login", "")[at])
	}

	l.MustRun("maintenance", "add", "batch", "--for=1h")
	declared := "--from=" + time.Now().Format(time.RFC3339Nano)
	fault = l.BeginFault("J4").Case("in a declared window, which counts as scheduled")
	l.ReserveForMaintenance("root")
	fault.Record(l.Await("batch", "fail maintenance"))
	if found := l.Figures("report", "batch", declared); found.Checks[0].Down+found.Checks[0].Up > 0 || found.Checks[0].Scheduled == 0 {
		t.Errorf("in the window: %+v", found)
	}
	l.MustRun("maintenance", "end")
	harness.Eventually(t, "the overrun to be an incident", func() bool { return len(l.Figures("incident", "list", "batch", "--open", declared).Incidents) > 0 })
	harness.Contains(t, l.MustRun("maintenance", "list"), "OVERRAN")
}

// deadReceiver keeps every alert in its outbox, where alertsMade can count them.
const deadReceiver = "alerts: {dead: {kind: webhook, url: 'http://127.0.0.1:1/'}}\n"

// alertsWaiting is "" until the daemon has looked for any.
func alertsWaiting(l *harness.Lab, daemon *harness.Process) string {
	l.T.Helper()
	_, rest, _ := strings.Cut(l.Get(daemon, "/metrics"), `hpcanary_output_waiting{output="alerts: dead to 127.0.0.1:1"} `)
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
