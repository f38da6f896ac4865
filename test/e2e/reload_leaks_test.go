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

func footprintOf(b *harness.Process) footprint {
	b.T.Helper()
	metrics := b.Get("/metrics")
	number := func(name string) int {
		value, _ := strconv.Atoi(regexp.MustCompile(`(?m)^hpcanary_` + name + ` (\d+)$`).FindStringSubmatch(metrics)[1])
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", b.Cmd.Process.Pid))
	if err != nil {
		b.T.Skip("this system has no /proc")
	}
	return footprint{number("goroutines"), len(descriptors), strings.Count(metrics, "\nhpcanary_"), number("heap_bytes") / 1000}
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
	daemon, done := p.StartDaemon(), 0
	reload := func(times int) {
		for range times {
			done++
			p.Configure(config(done))
			daemon.Signal("HUP")
			for giveUp := time.Now().Add(3 * time.Minute); strings.Count(daemon.Stderr.String(), "msg=reloaded") < done; time.Sleep(20 * time.Millisecond) {
				if time.Now().After(giveUp) {
					t.Fatalf("reload %d did not happen", done)
				}
			}
		}
		for _, check := range []string{"batch", "changed", fmt.Sprint("renamed", done)} {
			p.AwaitRounds(check, 1)
		}
	}
	reload(10)
	before := footprintOf(daemon)
	reloads := harness.Scale(100, 1000)
	reload(reloads)
	var after footprint
	defer func() { t.Logf("%+v before %d reloads, and %+v after", before, reloads, after) }()
	harness.Eventually(t, "the daemon to hold no more than it did", func() bool {
		after = footprintOf(daemon)
		return after.goroutines <= before.goroutines+8 && after.descriptors <= before.descriptors+8 && after.series <= before.series+8 && after.heapKB <= before.heapKB+1500
	})
	daemon.Stop("INT")
	p.JSON("history", "kept").ExpectAllPass()
	if alerts := receiver.Events(); strings.Contains(alerts, "opened") {
		t.Errorf("reloading raised an alert: %s", alerts)
	}
}
