package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

// listen serves a port on loopback that greets each caller, unless the greeting is empty.
func listen(t *testing.T, greeting string) string {
	t.Helper()
	return listenWith(t, func() string { return greeting })
}

func listenWith(t *testing.T, greeting func() string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				said := greeting()
				_, _ = io.WriteString(conn, said)
				if said != rudeBanner { // or else a probe would wait for more
					_, _ = io.Copy(io.Discard, conn)
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func get(t testing.TB, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v", url, response.Status, err)
	}
	return string(body)
}

func (b *background) get(route string) string {
	b.t.Helper()
	return get(b.t, "http://"+b.address()+route)
}

func (b *background) address() string {
	b.t.Helper()
	return b.awaitLog(`listen=(\S+)`)
}

func portCheck(name, address string) string {
	return fmt.Sprintf("\n  %s: {kind: tcp, targets: [%s], every: 1s, timeout: 5s}", name, address)
}

func TestDaemonRecordsAndStatusReadsWithOrWithoutIt(t *testing.T) {
	t.Parallel()
	p := newProber(t, "checks:"+portCheck("port", listen(t, "")))
	if before := p.json("status"); before.Status != results.Unknown || before.Checks[0].Reason != "untested" {
		t.Fatal(before.raw)
	}
	daemon := p.daemon()
	history := p.awaitRounds("port", 2)
	history.expectAllPass()
	if first := history.Results[0]; first.Origin != results.Scheduled || first.Vantage == "" || !first.ValidUntil.After(first.Start.Add(6*time.Second)) {
		t.Errorf("got %+v", first)
	}
	contains(t, daemon.get("/-/healthy"), "ok")
	if second := p.run("run"); second.code != 3 || !strings.Contains(second.stderr, "already running") {
		t.Errorf("a second daemon: %s", second)
	}
	p.probe().expectAllPass()
	if !p.json("status").Daemon {
		t.Error("status does not see the daemon")
	}
	if stopped := daemon.stop("TERM"); stopped.code != 0 {
		t.Fatal(stopped)
	}
	p.await("port", "unknown stale", "the last was pass")
	if p.json("status").Daemon {
		t.Error("status sees a daemon that has stopped")
	}
}

func TestDaemonReloads(t *testing.T) {
	t.Parallel()
	address := listen(t, "")
	p := newProber(t, "checks:"+portCheck("kept", address)+portCheck("dropped", address))
	daemon := p.daemon()
	p.await("dropped", "pass")

	p.configure("checks:" + portCheck("kept", address) + "\n  added: {kind: tpc}")
	daemon.signal("HUP")
	daemon.awaitLog(`hpcanary.yaml:5: checks.added.kind: .*did you mean tcp`)
	daemon.awaitLog("old config is still running")
	contains(t, daemon.get("/metrics"), "hpcanary_config_last_reload_successful 0", `hpcanary_check_up{check="dropped"} 1`)

	p.configure("checks:" + portCheck("kept", address) + portCheck("added", address))
	p.awaitRounds("dropped", 2)
	daemon.signal("HUP")
	p.await("added", "pass")
	p.awaitRounds("kept", 2)
	metrics := daemon.get("/metrics")
	contains(t, metrics, "hpcanary_config_last_reload_successful 1")
	if strings.Contains(metrics, "dropped") {
		t.Errorf("a removed check still has metrics:\n%s", metrics)
	}
}

func TestDaemonKeepsItsPhaseOverARestart(t *testing.T) {
	t.Parallel()
	p := newProber(t, "checks:"+portCheck("port", listen(t, "")))
	for range 2 {
		daemon := p.daemon()
		p.awaitRounds("port", 2)
		daemon.stop("TERM")
	}
	// A result is valid until a planned start, plus the timeout.
	history := p.json("history", "port").Results
	for _, result := range history {
		if result.ValidUntil.Nanosecond() != history[0].ValidUntil.Nanosecond() {
			t.Fatalf("the plan moved from %v to %v", history[0].ValidUntil, result.ValidUntil)
		}
	}
}

func TestDaemonSlowTargetNeverDelaysAnother(t *testing.T) {
	t.Parallel()
	quick := listen(t, "hello")
	silent := listen(t, "")
	p := newProber(t, fmt.Sprintf("checks:\n  ports: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 1h}", quick, silent))
	daemon := p.daemon()
	eventually(t, "the quick target's results", func() bool { return len(p.json("history", "ports").of("ports", quick)) >= 3 })
	daemon.stop("TERM")
	if made := p.json("history", "ports").of("ports", silent); len(made) > 0 {
		t.Errorf("stopping the daemon gave the silent target a result: %+v", made)
	}
}

func TestDaemonMetricsPassPromtool(t *testing.T) {
	promtool, err := exec.LookPath("promtool")
	needs(t, "promtool", err == nil)
	t.Parallel()
	good := listen(t, "hello")
	rude := listen(t, "\x1b[31m\"}\\\n\xff<b>"+strings.Repeat("x", 5000))
	p := newProber(t, fmt.Sprintf(`clusters: {here: {batch: local}}
checks:
  pörts: {kind: tcp, targets: [%s, %s], expect: hello, every: 1s, timeout: 5s, quorum: 1}
  batch: {kind: job, every: 1s}
  home: {kind: storage, path: ~/, mount: /, every: 1s, timeout: 20s}`, good, rude))
	daemon := p.daemon()
	p.await("pörts", "warn mismatch")
	p.await("batch", "pass")
	p.await("home", "pass")
	metrics := daemon.get("/metrics")
	contains(t, metrics, `hpcanary_check_status{check="pörts",status="warn"} 1`, `hpcanary_target_up{check="pörts",target="`+rude+`"} 0`,
		`hpcanary_results_total{check="pörts",reason="mismatch",status="fail"}`, `hpcanary_last_phase_seconds{check="batch",phase="queue",target=""}`,
		`hpcanary_phase_duration_seconds_bucket{check="batch",phase="run",le="43200"}`, `hpcanary_last_value{check="home",name="write_rate"`)
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	if verdict := execute(t, check); verdict.code != 0 {
		t.Fatal(verdict)
	}
}

func TestAChangedCheckDoesNotKeepItsOldPass(t *testing.T) {
	t.Parallel()
	saying := func(status int) string {
		return fmt.Sprintf("checks: {c: {kind: command, command: exit %d, every: 6h}}", status)
	}
	p := newProber(t, saying(0))
	daemon := p.daemon()
	p.await("c", "pass")
	p.configure(saying(2))
	daemon.signal("HUP")
	p.await("c", "fail")
	daemon.stop("TERM")
	p.configure(saying(1))
	p.daemon()
	p.await("c", "warn")
}

func TestASlowObservationIsRecordedOnce(t *testing.T) {
	t.Parallel()
	p := newProber(t, `checks: {c: {kind: command, command: 'sleep 2.5; echo $$', every: 1s, timeout: 1m}}`)
	p.daemon()
	if history := p.awaitRounds("c", 2).Results; history[0].Message == history[1].Message {
		t.Errorf("one run gave two results: %+v", history)
	}
}

func TestACommandDoesNotInheritTheSignalsThatTheDaemonOrATrialOutlasts(t *testing.T) {
	t.Parallel()
	const config = `checks: {a: {kind: command, every: 1s, timeout: 20s, command: "sh -c 'kill -PIPE $$'; test $? = 141"}}`
	for _, command := range [][]string{{"run"}, {"accept", "run", "--terms=terms.yaml"}} {
		p := newProber(t, config)
		p.write("terms.yaml", "{name: t, duration: 1h, availability: {a: {at_least: 1%}}}")
		running := p.start(command...)
		if verdict := p.awaitRounds("a", 1).of("a", "")[0]; verdict.Status != results.Pass {
			t.Errorf("%s: %+v", command, verdict.Finding)
		}
		running.stop("TERM")
	}
}
