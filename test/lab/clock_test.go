package lab

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// fakeClock gives the prober a wall clock of its own, which the returned function sets ahead of the machine's.
// libfaketime works through the C library, which a static binary does not use. So hpcanary runs under qemu, which does.
func fakeClock(l *harness.Lab) (setAhead func(time.Duration)) {
	l.T.Helper()
	install := exec.Command(harness.InCheckout("testdata/lab/install"), "qemu-user", "libfaketime")
	harness.ExpectExit(l.T, harness.Execute(l.T, install), 0)
	l.Write("wrapper", `#!/bin/sh
exec env LD_PRELOAD="$(echo /usr/lib/*/faketime/libfaketimeMT.so.1)" \
  FAKETIME_TIMESTAMP_FILE=`+l.Dir+`/offset FAKETIME_NO_CACHE=1 FAKETIME_DONT_FAKE_MONOTONIC=1 \
  "qemu-$(uname -m)" "$0-built" "$@"`)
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
		times := l.TimesOf("login", first.Start)
		// The last result before a gap holds for two intervals and a timeout.
		leastUnknown := (gaps - 2*time.Minute).Seconds()
		mostUnknown := (gaps + time.Since(began)).Seconds()
		if times.Down > 0 || times.Up == 0 || times.Unknown < leastUnknown || times.Unknown > mostUnknown {
			t.Fatalf("want gaps of %v as unknown, got %+v", gaps, times)
		}
	}

	daemon.Stop("TERM")
	setAhead(time.Hour)
	fault := l.BeginFault("N3").WithStandIn(standIn)
	stale := l.JSON("status").Expect("login", "unknown stale")
	fault.Case("stopped for an hour").Record(stale)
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
