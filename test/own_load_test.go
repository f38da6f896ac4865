package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
)

func TestTheDaemonTwoProbesAndAReportShareAStateFolder(t *testing.T) {
	t.Parallel()
	p := newProber(t, "clusters: {here: {batch: local}}\nchecks:\n  batch: {kind: job, every: 1s}"+portCheck("port", listen(t, "")))
	daemon := p.daemon()
	p.await("port", "pass")
	rounds := scale(4, 50)
	for range rounds {
		first := p.start("probe", "--format=json")
		second := p.start("probe", "--format=json")
		report := p.start("report", "--from=1h")
		parse(t, first.wait()).expectAllPass()
		parse(t, second.wait()).expectAllPass()
		if done := report.wait(); done.code != 0 || done.stderr+first.stderr.String()+second.stderr.String() != "" {
			t.Fatal(done, first.stderr, second.stderr)
		}
	}
	if stopped := daemon.stop("INT"); stopped.code != 0 || strings.Contains(stopped.stderr, "level=ERROR") {
		t.Fatal(stopped)
	}
	for _, check := range []string{"port", "batch"} {
		history := p.json("history", check)
		history.expectAllPass()
		if byHand := slices.DeleteFunc(history.of(check, ""), func(result results.Result) bool { return result.Origin != results.Adhoc }); len(byHand) != 2*rounds {
			t.Errorf("%s: %d of %d probes were recorded", check, len(byHand), 2*rounds)
		}
	}
	contains(t, p.mustRun("cleanup", "--dry-run"), "no jobs")
}

// footprint is what a daemon holds.
type footprint struct{ goroutines, descriptors, series, heapKB int }

func (b *background) footprint() footprint {
	b.t.Helper()
	metrics := b.get("/metrics")
	number := func(name string) int {
		value, _ := strconv.Atoi(regexp.MustCompile(`(?m)^hpcanary_` + name + ` (\d+)$`).FindStringSubmatch(metrics)[1])
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.cmd.Process.Pid))
	if err != nil {
		b.t.Skip("this system has no /proc")
	}
	return footprint{number("goroutines"), len(descriptors), strings.Count(metrics, "\nhpcanary_"), number("heap_bytes") / 1000}
}

// Each reload replaces a cluster, a job check, a receiver and a push, renames a check, and changes another.
func TestReloadsLeakNothing(t *testing.T) {
	t.Parallel()
	address := listen(t, "")
	receiver := newHook(t)
	config := func(number int) string {
		return fmt.Sprintf(`clusters: {here: {batch: local, calls_per_minute: %[4]d}}
alerts: {hook%[1]d: {kind: webhook, url: %[2]s/%[1]d}}
outputs: {victoriametrics: {url: %[2]s/%[1]d, every: 1s}}
checks:
  batch: {kind: job, every: 1s}
  kept: {kind: tcp, targets: [%[3]s], every: 1s, timeout: 1m}
  changed: {kind: http, url: %[2]s/%[1]d, every: 1s, timeout: 1m}
  renamed%[1]d: {kind: tcp, targets: [%[3]s], every: 1s, timeout: 1m}`, number, receiver.URL, address, 10+number%2)
	}
	p := newProber(t, config(0))
	daemon, done := p.daemon(), 0
	reload := func(times int) {
		for range times {
			done++
			p.configure(config(done))
			daemon.signal("HUP")
			for giveUp := time.Now().Add(3 * time.Minute); strings.Count(daemon.stderr.String(), "msg=reloaded") < done; time.Sleep(20 * time.Millisecond) {
				if time.Now().After(giveUp) {
					t.Fatalf("reload %d did not happen", done)
				}
			}
		}
		for _, check := range []string{"batch", "changed", fmt.Sprint("renamed", done)} {
			p.awaitRounds(check, 1)
		}
	}
	reload(10)
	before := daemon.footprint()
	reloads := scale(100, 1000)
	reload(reloads)
	var after footprint
	defer func() { t.Logf("%+v before %d reloads, and %+v after", before, reloads, after) }()
	eventually(t, "the daemon to hold no more than it did", func() bool {
		after = daemon.footprint()
		return after.goroutines <= before.goroutines+8 && after.descriptors <= before.descriptors+8 && after.series <= before.series+8 && after.heapKB <= before.heapKB+1500
	})
	daemon.stop("INT")
	p.json("history", "kept").expectAllPass()
	if alerts := receiver.events(); strings.Contains(alerts, "opened") {
		t.Errorf("reloading raised an alert: %s", alerts)
	}
}
