package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"hpcanary/results"
)

func TestLabL10N3N4AndJ4InTheLedger(t *testing.T) {
	l := newLab(t)
	checks := []string{"login: {kind: ssh, every: 2s, timeout: 10s, incident: {flap_window: 0s, settle: 0s}}"}
	for i := range 40 {
		checks = append(checks, fmt.Sprintf("port%d: {kind: tcp, targets: ['%s:22'], every: 20s, needs: [login]}", i, login1))
	}
	top := deadReceiver + "controls: ['10.77.0.53:53']\nclusters:\n  lab: {login: {" + labLogin + "}, batch: slurm, calls_per_minute: 600}\nchecks:\n  "
	l.configure(top + strings.Join(checks, "\n  "))
	daemon := l.daemon()
	l.await("login", "pass")

	l.stopService(logins, "sshd")
	l.await("login", "fail refused")
	eventually(t, "one incident that blocks all forty", func() bool {
		incidents := l.figures("incident", "list").Incidents
		if len(incidents) > 1 {
			t.Fatalf("got %+v", incidents)
		}
		return len(incidents) == 1 && len(incidents[0].Blocked) == 40
	})
	eventually(t, "one alert, and not forty", func() bool { return l.alertsMade(daemon) == "1" })
	contains(t, l.run("status").stdout, "Incident", "incident show login")
	contains(t, l.mustRun("incident", "show"), "OPEN", "all 3 targets", "hpcanary probe login")
	l.configure(top + checks[0] + "\n  batch: {kind: job, every: 2s, max_wait: 4s}")
	l.startService(logins, "sshd")
	daemon.signal("HUP")
	l.await("batch", "pass")
	l.await("login", "pass")

	blindFrom := time.Now()
	l.drop("outside", "ip saddr 10.77.0.0/24")
	l.drop("outside", "ip6 saddr fd77::/64")
	l.await("login", "unknown prober", "blind", "10.77.0.53:53")
	l.on("outside", "nft delete table inet test")
	l.await("login", "pass")

	daemon.signal("STOP")
	l.await("login", "unknown stale")
	_ = daemon.cmd.Process.Signal(syscall.SIGCONT) // nsenter stops with its child, and passes this on
	l.await("login", "pass")
	history := l.awaitRounds("login", 2)
	if at := slices.IndexFunc(history.of("login", ""), func(verdict results.Result) bool {
		return verdict.Start.After(blindFrom) && verdict.Status == results.Fail
	}); at >= 0 {
		t.Errorf("the prober's own trouble was downtime: %+v", history.of("login", "")[at])
	}

	l.mustRun("maintenance", "add", "batch", "--for=1h")
	declared := "--from=" + time.Now().Format(time.RFC3339Nano)
	l.on("ctl", "scontrol create reservation ReservationName=maint StartTime=now Duration=60 Users=root Flags=maint,ignore_jobs Nodes=ALL")
	l.await("batch", "fail maintenance")
	if found := l.figures("report", "batch", declared); found.Checks[0].Down+found.Checks[0].Up > 0 || found.Checks[0].Scheduled == 0 {
		t.Errorf("in the window: %+v", found)
	}
	l.mustRun("maintenance", "end")
	eventually(t, "the overrun to be an incident", func() bool { return len(l.figures("incident", "list", "batch", "--open", declared).Incidents) > 0 })
	contains(t, l.mustRun("maintenance", "list"), "OVERRAN")
}
