package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// newPortProber has one check, named port, which passes each second.
func newPortProber(t *testing.T) *harness.Prober {
	t.Helper()
	address := harness.Listen(t, "")
	return harness.NewProber(t, "checks:"+harness.PortCheck("port", address))
}

func TestDaemonRecordsAndStatusReadsWithOrWithoutIt(t *testing.T) {
	t.Parallel()
	p := newPortProber(t)
	before := p.JSON("status")
	if before.Status != results.Unknown || before.Checks[0].Reason != "untested" {
		t.Fatal(before.Raw)
	}

	daemon := p.StartDaemon()
	history := p.AwaitRounds("port", 2)
	history.ExpectAllPass()
	first := history.Results[0]
	validFor := first.ValidUntil.Sub(first.Start)
	if first.Origin != results.Scheduled || first.Vantage == "" || validFor <= 6*time.Second {
		t.Errorf("got %+v", first)
	}
	harness.Contains(t, daemon.Get("/-/healthy"), "ok")
	harness.ExpectError(t, p.Run("run"), "already running")
	p.Probe().ExpectAllPass()
	if !p.JSON("status").Daemon {
		t.Error("status does not see the daemon")
	}

	harness.ExpectExit(t, daemon.Stop("TERM"), 0)
	p.Await("port", "unknown stale", "the last was pass")
	if p.JSON("status").Daemon {
		t.Error("status sees a daemon that has stopped")
	}
}

func TestDaemonReloads(t *testing.T) {
	t.Parallel()
	address := harness.Listen(t, "")
	kept := "checks:" + harness.PortCheck("kept", address)
	p := harness.NewProber(t, kept+harness.PortCheck("dropped", address))
	daemon := p.StartDaemon()
	p.Await("dropped", "pass")

	// A config with a mistake is refused.
	p.Configure(kept + "\n  added: {kind: tpc}")
	daemon.Signal("HUP")
	daemon.AwaitLog(`hpcanary.yaml:5: checks.added.kind: .*did you mean tcp`)
	daemon.AwaitLog("old config is still running")
	harness.Contains(t, daemon.Get("/metrics"), "hpcanary_config_last_reload_successful 0", `hpcanary_check_up{check="dropped"} 1`)

	// A sound one takes effect, but only at the signal.
	p.Configure(kept + harness.PortCheck("added", address))
	p.AwaitRounds("dropped", 2)
	daemon.Signal("HUP")
	p.Await("added", "pass")
	p.AwaitRounds("kept", 2)
	metrics := daemon.Get("/metrics")
	harness.Contains(t, metrics, "hpcanary_config_last_reload_successful 1")
	harness.Lacks(t, metrics, "dropped")
}

func TestDaemonKeepsItsPhaseOverARestart(t *testing.T) {
	t.Parallel()
	p := newPortProber(t)
	for range 2 {
		daemon := p.StartDaemon()
		p.AwaitRounds("port", 2)
		daemon.Stop("TERM")
	}
	// A result is valid until a planned start plus the timeout, so its fraction of a second shows the plan.
	history := p.JSON("history", "port").Results
	for _, result := range history {
		if result.ValidUntil.Nanosecond() != history[0].ValidUntil.Nanosecond() {
			t.Fatalf("the plan moved from %v to %v", history[0].ValidUntil, result.ValidUntil)
		}
	}
}

func TestDaemonSlowTargetNeverDelaysAnother(t *testing.T) {
	t.Parallel()
	quick := harness.Listen(t, "hello")
	silent := harness.Listen(t, "")
	p := harness.NewProber(t, fmt.Sprintf(`checks:
  ports: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 1h}`, quick, silent))
	daemon := p.StartDaemon()
	harness.Eventually(t, "the quick target's results", func() bool {
		return len(p.JSON("history", "ports").ResultsOf("ports", quick)) >= 3
	})

	daemon.Stop("TERM")
	ofSilent := p.JSON("history", "ports").ResultsOf("ports", silent)
	if len(ofSilent) > 0 {
		t.Errorf("stopping the daemon gave the silent target a result: %+v", ofSilent)
	}
}

func TestDaemonMetricsPassPromtool(t *testing.T) {
	promtool := harness.NeedsProgram(t, "promtool")
	t.Parallel()
	good := harness.Listen(t, "hello")
	hostile := harness.Listen(t, "\x1b[31m\"}\\\n\xff<b>"+strings.Repeat("x", 5000))
	p := harness.NewProber(t, fmt.Sprintf(`clusters: {here: {batch: local}}
checks:
  pörts: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 5s, quorum: 1}
  batch: {kind: job, every: 1s}
  home: {kind: storage, path: ~/, mount: /, every: 1s, timeout: 20s}`, good, hostile))
	daemon := p.StartDaemon()
	p.Await("pörts", "warn mismatch")
	p.Await("batch", "pass")
	p.Await("home", "pass")

	metrics := daemon.Get("/metrics")
	harness.Contains(t, metrics,
		`hpcanary_check_status{check="pörts",status="warn"} 1`,
		`hpcanary_target_up{check="pörts",target="`+hostile+`"} 0`,
		`hpcanary_results_total{check="pörts",reason="mismatch",status="fail"}`,
		`hpcanary_last_phase_seconds{check="batch",phase="queue",target=""}`,
		`hpcanary_phase_duration_seconds_bucket{check="batch",phase="run",le="43200"}`,
		`hpcanary_last_value{check="home",name="write_rate"`)
	lint := exec.Command(promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(metrics)
	harness.ExpectExit(t, harness.Execute(t, lint), 0)
}

func TestAChangedCheckDoesNotKeepItsOldPass(t *testing.T) {
	t.Parallel()
	exitingWith := func(code int) string {
		return fmt.Sprintf("checks: {c: {kind: command, command: exit %d, every: 6h}}", code)
	}
	p := harness.NewProber(t, exitingWith(0))
	daemon := p.StartDaemon()
	p.Await("c", "pass")

	p.Configure(exitingWith(2))
	daemon.Signal("HUP")
	p.Await("c", "fail")

	daemon.Stop("TERM")
	p.Configure(exitingWith(1))
	p.StartDaemon()
	p.Await("c", "warn")
}

func TestASlowObservationIsRecordedOnce(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, `checks: {c: {kind: command, command: 'sleep 2.5; echo $$', every: 1s, timeout: 1m}}`)
	p.StartDaemon()
	history := p.AwaitRounds("c", 2).Results
	if history[0].Message == history[1].Message {
		t.Errorf("one run gave two results: %+v", history)
	}
}

func TestACommandDoesNotInheritTheSignalsThatTheDaemonOrATrialOutlasts(t *testing.T) {
	t.Parallel()
	const config = `checks: {a: {kind: command, every: 1s, timeout: 20s, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`
	for _, command := range []string{"run", "accept run --terms=terms.yaml"} {
		p := harness.NewProber(t, config)
		p.Write("terms.yaml", "{name: t, duration: 1h, availability: {a: {at_least: 1%}}}")
		running := p.Start(strings.Fields(command)...)
		verdict := p.AwaitRounds("a", 1).Verdicts("a")[0]
		if verdict.Status != results.Pass {
			t.Errorf("%s: %+v", command, verdict.Finding)
		}
		running.Stop("TERM")
	}
}

func TestAProbeByHandAndTheDaemonShowOnePresent(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	rareCheck := strings.Replace(port.Check("port", ""), "every: 1s", "every: 1000h", 1)
	p := harness.NewProber(t, "checks:"+rareCheck)
	daemon := p.StartDaemon()
	p.Await("port", "pass")

	probeAndExpectEverywhere := func(status results.Status, code int) {
		t.Helper()
		p.Probe().Expect("port", string(status))
		harness.ExpectNagios(t, p.Run("status", "--format=nagios"), code)
		harness.Contains(t, daemon.Get("/metrics"), fmt.Sprintf(`hpcanary_check_state{check="port"} %d`, code))
		harness.Eventually(t, "the daemon to look for itself", func() bool {
			verdicts := p.JSON("history", "port").Verdicts("port")
			last := verdicts[len(verdicts)-1]
			return last.Origin == results.Scheduled && last.Status == status
		})
	}
	port.Break()
	probeAndExpectEverywhere(results.Fail, 2)
	port.Mend()
	probeAndExpectEverywhere(results.Pass, 0)
}

func TestTheDaemonTwoProbesAndAReportShareAStateFolder(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, `clusters: {here: {batch: local}}
checks:
  batch: {kind: job, every: 1s}`+harness.PortCheck("port", harness.Listen(t, "")))
	daemon := p.StartDaemon()
	p.Await("port", "pass")

	rounds := harness.Scale(4, 50)
	for range rounds {
		first := p.Start("probe", "--format=json")
		second := p.Start("probe", "--format=json")
		report := p.Start("report", "--from=1h")
		first.Results().ExpectAllPass()
		second.Results().ExpectAllPass()
		harness.ExpectExit(t, report.Wait(), 0)
		complaints := report.Log() + first.Log() + second.Log()
		if complaints != "" {
			t.Fatal(complaints)
		}
	}
	stopped := daemon.Stop("INT")
	harness.ExpectExit(t, stopped, 0)
	harness.Lacks(t, stopped.Stderr, "level=ERROR")

	for _, check := range []string{"port", "batch"} {
		history := p.JSON("history", check)
		history.ExpectAllPass()
		byHand := 0
		for _, verdict := range history.Verdicts(check) {
			if verdict.Origin == results.Adhoc {
				byHand++
			}
		}
		if byHand != 2*rounds {
			t.Errorf("%s: %d of %d probes were recorded", check, byHand, 2*rounds)
		}
	}
	harness.Contains(t, p.MustRun("cleanup", "--dry-run"), "no jobs")
}
