package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

func TestAProbeByHandAndTheDaemonShowOnePresent(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	p := harness.NewProber(t, "checks:"+strings.Replace(port.Check("port", ""), "every: 1s", "every: 1000h", 1))
	daemon := p.StartDaemon()
	p.Await("port", "pass")
	for _, step := range []struct {
		isBroken bool
		status   results.Status
		code     int
	}{{true, results.Fail, 2}, {false, results.Pass, 0}} {
		port.Broken.Store(step.isBroken)
		p.Probe().Expect("port", string(step.status))
		harness.ExpectNagios(t, p.Run("status", "--format=nagios"), step.code)
		harness.Contains(t, daemon.Get("/metrics"), fmt.Sprintf(`hpcanary_check_state{check="port"} %d`, step.code))
		harness.Eventually(t, "the daemon to look for itself", func() bool {
			verdicts := p.JSON("history", "port").ResultsOf("port", "")
			last := verdicts[len(verdicts)-1]
			return last.Origin == results.Scheduled && last.Status == step.status
		})
	}
}

func TestDaemonRecordsAndStatusReadsWithOrWithoutIt(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "checks:"+harness.PortCheck("port", harness.Listen(t, "")))
	if before := p.JSON("status"); before.Status != results.Unknown || before.Checks[0].Reason != "untested" {
		t.Fatal(before.Raw)
	}
	daemon := p.StartDaemon()
	history := p.AwaitRounds("port", 2)
	history.ExpectAllPass()
	if first := history.Results[0]; first.Origin != results.Scheduled || first.Vantage == "" || !first.ValidUntil.After(first.Start.Add(6*time.Second)) {
		t.Errorf("got %+v", first)
	}
	harness.Contains(t, daemon.Get("/-/healthy"), "ok")
	if second := p.Run("run"); second.Code != 3 || !strings.Contains(second.Stderr, "already running") {
		t.Errorf("a second daemon: %s", second)
	}
	p.Probe().ExpectAllPass()
	if !p.JSON("status").Daemon {
		t.Error("status does not see the daemon")
	}
	if stopped := daemon.Stop("TERM"); stopped.Code != 0 {
		t.Fatal(stopped)
	}
	p.Await("port", "unknown stale", "the last was pass")
	if p.JSON("status").Daemon {
		t.Error("status sees a daemon that has stopped")
	}
}

func TestDaemonReloads(t *testing.T) {
	t.Parallel()
	address := harness.Listen(t, "")
	p := harness.NewProber(t, "checks:"+harness.PortCheck("kept", address)+harness.PortCheck("dropped", address))
	daemon := p.StartDaemon()
	p.Await("dropped", "pass")

	p.Configure("checks:" + harness.PortCheck("kept", address) + "\n  added: {kind: tpc}")
	daemon.Signal("HUP")
	daemon.AwaitLog(`hpcanary.yaml:5: checks.added.kind: .*did you mean tcp`)
	daemon.AwaitLog("old config is still running")
	harness.Contains(t, daemon.Get("/metrics"), "hpcanary_config_last_reload_successful 0", `hpcanary_check_up{check="dropped"} 1`)

	p.Configure("checks:" + harness.PortCheck("kept", address) + harness.PortCheck("added", address))
	p.AwaitRounds("dropped", 2)
	daemon.Signal("HUP")
	p.Await("added", "pass")
	p.AwaitRounds("kept", 2)
	metrics := daemon.Get("/metrics")
	harness.Contains(t, metrics, "hpcanary_config_last_reload_successful 1")
	if strings.Contains(metrics, "dropped") {
		t.Errorf("a removed check still has metrics:\n%s", metrics)
	}
}

func TestDaemonKeepsItsPhaseOverARestart(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "checks:"+harness.PortCheck("port", harness.Listen(t, "")))
	for range 2 {
		daemon := p.StartDaemon()
		p.AwaitRounds("port", 2)
		daemon.Stop("TERM")
	}
	// A result is valid until a planned start, plus the timeout.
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
	p := harness.NewProber(t, fmt.Sprintf("checks:\n  ports: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 1h}", quick, silent))
	daemon := p.StartDaemon()
	harness.Eventually(t, "the quick target's results", func() bool { return len(p.JSON("history", "ports").ResultsOf("ports", quick)) >= 3 })
	daemon.Stop("TERM")
	if made := p.JSON("history", "ports").ResultsOf("ports", silent); len(made) > 0 {
		t.Errorf("stopping the daemon gave the silent target a result: %+v", made)
	}
}

func TestDaemonMetricsPassPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	harness.Needs(t, "promtool", err == nil)
	t.Parallel()
	good := harness.Listen(t, "hello")
	rude := harness.Listen(t, "\x1b[31m\"}\\\n\xff<b>"+strings.Repeat("x", 5000))
	p := harness.NewProber(t, fmt.Sprintf(`clusters: {here: {batch: local}}
checks:
  pörts: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 5s, quorum: 1}
  batch: {kind: job, every: 1s}
  home: {kind: storage, path: ~/, mount: /, every: 1s, timeout: 20s}`, good, rude))
	daemon := p.StartDaemon()
	p.Await("pörts", "warn mismatch")
	p.Await("batch", "pass")
	p.Await("home", "pass")
	metrics := daemon.Get("/metrics")
	harness.Contains(t, metrics, `hpcanary_check_status{check="pörts",status="warn"} 1`, `hpcanary_target_up{check="pörts",target="`+rude+`"} 0`,
		`hpcanary_results_total{check="pörts",reason="mismatch",status="fail"}`, `hpcanary_last_phase_seconds{check="batch",phase="queue",target=""}`,
		`hpcanary_phase_duration_seconds_bucket{check="batch",phase="run",le="43200"}`, `hpcanary_last_value{check="home",name="write_rate"`)
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	if verdict := harness.Execute(t, check); verdict.Code != 0 {
		t.Fatal(verdict)
	}
}

func TestAChangedCheckDoesNotKeepItsOldPass(t *testing.T) {
	t.Parallel()
	saying := func(status int) string {
		return fmt.Sprintf("checks: {c: {kind: command, command: exit %d, every: 6h}}", status)
	}
	p := harness.NewProber(t, saying(0))
	daemon := p.StartDaemon()
	p.Await("c", "pass")
	p.Configure(saying(2))
	daemon.Signal("HUP")
	p.Await("c", "fail")
	daemon.Stop("TERM")
	p.Configure(saying(1))
	p.StartDaemon()
	p.Await("c", "warn")
}

func TestASlowObservationIsRecordedOnce(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, `checks: {c: {kind: command, command: 'sleep 2.5; echo $$', every: 1s, timeout: 1m}}`)
	p.StartDaemon()
	if history := p.AwaitRounds("c", 2).Results; history[0].Message == history[1].Message {
		t.Errorf("one run gave two results: %+v", history)
	}
}

func TestACommandDoesNotInheritTheSignalsThatTheDaemonOrATrialOutlasts(t *testing.T) {
	t.Parallel()
	const config = `checks: {a: {kind: command, every: 1s, timeout: 20s, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`
	for _, command := range [][]string{{"run"}, {"accept", "run", "--terms=terms.yaml"}} {
		p := harness.NewProber(t, config)
		p.Write("terms.yaml", "{name: t, duration: 1h, availability: {a: {at_least: 1%}}}")
		running := p.Start(command...)
		if verdict := p.AwaitRounds("a", 1).ResultsOf("a", "")[0]; verdict.Status != results.Pass {
			t.Errorf("%s: %+v", command, verdict.Finding)
		}
		running.Stop("TERM")
	}
}

func TestTheDaemonTwoProbesAndAReportShareAStateFolder(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "clusters: {here: {batch: local}}\nchecks:\n  batch: {kind: job, every: 1s}"+harness.PortCheck("port", harness.Listen(t, "")))
	daemon := p.StartDaemon()
	p.Await("port", "pass")
	rounds := harness.Scale(4, 50)
	for range rounds {
		first := p.Start("probe", "--format=json")
		second := p.Start("probe", "--format=json")
		report := p.Start("report", "--from=1h")
		harness.ParseProbe(t, first.Wait()).ExpectAllPass()
		harness.ParseProbe(t, second.Wait()).ExpectAllPass()
		if done := report.Wait(); done.Code != 0 || done.Stderr+first.Stderr.String()+second.Stderr.String() != "" {
			t.Fatal(done, first.Stderr, second.Stderr)
		}
	}
	if stopped := daemon.Stop("INT"); stopped.Code != 0 || strings.Contains(stopped.Stderr, "level=ERROR") {
		t.Fatal(stopped)
	}
	for _, check := range []string{"port", "batch"} {
		history := p.JSON("history", check)
		history.ExpectAllPass()
		if byHand := slices.DeleteFunc(history.ResultsOf(check, ""), func(result results.Result) bool { return result.Origin != results.Adhoc }); len(byHand) != 2*rounds {
			t.Errorf("%s: %d of %d probes were recorded", check, len(byHand), 2*rounds)
		}
	}
	harness.Contains(t, p.MustRun("cleanup", "--dry-run"), "no jobs")
}
