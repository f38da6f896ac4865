package lab

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// fakeClock gives the prober a wall clock that the returned function sets ahead of the machine's. A static binary
// asks the kernel for the time, so it runs under qemu, which asks the C library, in front of which is libfaketime.
func fakeClock(l *harness.Lab) (setAhead func(time.Duration)) {
	l.T.Helper()
	if installed := harness.Execute(l.T, exec.Command("../../testdata/lab/install", "qemu-user", "libfaketime")); installed.Code != 0 {
		l.T.Fatal(installed)
	}
	l.Write("wrapper", fmt.Sprintf(`#!/bin/sh
exec env LD_PRELOAD="$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)" FAKETIME_TIMESTAMP_FILE=%s FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 \
  "qemu-$(uname -m)" "$0-built" "$@"`, filepath.Join(l.Dir, "offset")))
	l.On("outside", "mv bin/hpcanary bin/hpcanary-built; install wrapper bin/hpcanary")
	setAhead = func(offset time.Duration) {
		l.On("outside", fmt.Sprintf("echo +%.0f >offset.new; mv offset.new offset", offset.Seconds()))
	}
	setAhead(0)
	return setAhead
}

func TestSlowLabN3AStopOfAnHourAndClockSteps(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("login: {kind: ssh, every: 3s, timeout: 30s}")
	setAhead := fakeClock(l)
	const standIn = "real servers, on a faked wall clock"
	daemon := l.StartDaemon()
	first := l.Await("login", "pass")
	began := time.Now()
	expectToGoOn := func(fault harness.Fault, gaps time.Duration) {
		t.Helper()
		l.AwaitRounds("login", 2).ExpectNoFailure()
		fault.WithStandIn(standIn).Record(l.Await("login", "pass"))
		times := l.Figures("report", "login", "--from="+first.Start.Format(time.RFC3339Nano)).Checks[0]
		// The last result before a gap holds for two intervals and a timeout.
		if times.Down > 0 || times.Up == 0 || times.Unknown < (gaps-2*time.Minute).Seconds() || times.Unknown > (gaps+time.Since(began)).Seconds() {
			t.Fatalf("want gaps of %v as unknown, got %+v", gaps, times)
		}
	}

	daemon.Stop("TERM")
	setAhead(time.Hour)
	fault := l.BeginFault("N3").WithStandIn(standIn)
	fault.Case("stopped for an hour").Record(l.JSON("status").Expect("login", "unknown stale"))
	daemon = l.StartDaemon()
	expectToGoOn(fault.Case("started again"), time.Hour)

	fault = l.BeginFault("N3").Case("the clock steps an hour ahead")
	setAhead(2 * time.Hour)
	daemon.AwaitLog(`the clock was stepped.* by=(1h|59m)`)
	expectToGoOn(fault, 2*time.Hour)

	fault = l.BeginFault("N3").Case("the clock steps an hour back")
	setAhead(time.Hour)
	daemon.AwaitLog(`the clock was stepped.* by=-(1h|59m)`)
	expectToGoOn(fault, time.Hour)

	fault = l.BeginFault("N3").Case("then logins fail, while passes lie in the future").WithStandIn(standIn)
	l.StopService(harness.LoginNodes, "sshd")
	fault.Record(l.Await("login", "fail refused"))
}
