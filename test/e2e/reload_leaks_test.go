package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"hpcanary/test/harness"
)

// footprint is what a daemon holds.
type footprint struct{ goroutines, descriptors, series, heapKB int }

func footprintOf(t *testing.T, daemon *harness.Process) footprint {
	t.Helper()
	metrics := daemon.Get("/metrics")
	gauge := func(name string) int {
		match := regexp.MustCompile(`(?m)^hpcanary_` + name + ` (\d+)$`).FindStringSubmatch(metrics)
		value, _ := strconv.Atoi(match[1])
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon.Cmd.Process.Pid))
	if err != nil {
		t.Skip("this system has no /proc")
	}
	return footprint{
		goroutines:  gauge("goroutines"),
		descriptors: len(descriptors),
		series:      strings.Count(metrics, "\nhpcanary_"),
		heapKB:      gauge("heap_bytes") / 1000,
	}
}

// isWithin allows for the checks that happen to be running.
func (f footprint) isWithin(before footprint) bool {
	return f.goroutines <= before.goroutines+8 &&
		f.descriptors <= before.descriptors+8 &&
		f.series <= before.series+8 &&
		f.heapKB <= before.heapKB+1500
}

// Each reload replaces a cluster, a job check, a receiver and a push, renames a check, and changes another.
func TestReloadsLeakNothing(t *testing.T) {
	t.Parallel()
	address := harness.Listen(t, "")
	receiver := harness.NewWebhook(t)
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
	p := harness.NewProber(t, config(0))
	daemon := p.StartDaemon()
	asked := 0
	hasReloaded := func() bool { return strings.Count(daemon.Log(), "msg=reloaded") >= asked }
	reload := func(times int) {
		for range times {
			asked++
			p.Configure(config(asked))
			daemon.Signal("HUP")
			if !harness.Poll(20*time.Millisecond, harness.Patience, hasReloaded) {
				t.Fatalf("reload %d did not happen", asked)
			}
		}
		for _, check := range []string{"batch", "changed", fmt.Sprint("renamed", asked)} {
			p.AwaitRounds(check, 1)
		}
	}

	reload(10)
	before := footprintOf(t, daemon)
	reloads := harness.Scale(100, 1000)
	reload(reloads)
	var after footprint
	defer func() { t.Logf("%+v before %d reloads, and %+v after", before, reloads, after) }()
	harness.Eventually(t, "the daemon to hold no more than it did", func() bool {
		after = footprintOf(t, daemon)
		return after.isWithin(before)
	})

	daemon.Stop("INT")
	p.JSON("history", "kept").ExpectAllPass()
	harness.Lacks(t, receiver.Events(), "opened")
}
