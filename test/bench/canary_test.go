package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// The delay runs from the last line of the job's script to the end of the probe command.
func BenchmarkLabHealthyCanary(b *testing.B) {
	l := harness.NewLab(b)
	l.ConfigureChecks("batch: {kind: job}")
	l.WrapCommand("sbatch", `{ cat; echo 'date +%s.%N >~/ended'; } | /usr/bin/sbatch "$@"`)
	l.Probe().ExpectAllPass()

	callsBefore := l.ControllerCalls()
	mostCalls := 0
	var delays []float64
	for b.Loop() {
		l.Probe().ExpectAllPass()
		returned := float64(time.Now().UnixMicro()) / 1e6
		l.AwaitCanaries(0)
		ended, err := strconv.ParseFloat(l.AsCanary("cat ended"), 64)
		if err != nil {
			b.Fatal(err)
		}
		delays = append(delays, returned-ended)
		calls := l.ControllerCalls()
		mostCalls = max(mostCalls, calls-callsBefore)
		callsBefore = calls
	}
	spread := results.Percentiles(delays, 0.5, 1)
	b.ReportMetric(float64(mostCalls), "most-RPCs")
	b.ReportMetric(spread[0], "median-delay-s")
	b.ReportMetric(spread[1], "longest-delay-s")
}

// Each iteration is one minute. The ten submits come before the first.
func BenchmarkLabTenChecksWaiting(b *testing.B) {
	l := harness.NewLab(b)
	var checks []string
	for i := range 10 {
		checks = append(checks, fmt.Sprintf("job%d: {kind: job, every: 10s}", i))
	}
	l.ConfigureChecks(checks...)
	l.FillCluster()
	l.StartDaemon()
	l.AwaitCanaries(10)

	callsAtStart := l.ControllerCalls()
	mostCalls := 0
	for b.Loop() {
		callsBefore := l.ControllerCalls()
		time.Sleep(time.Minute)
		mostCalls = max(mostCalls, l.ControllerCalls()-callsBefore)
	}
	l.Await("job9", "warn busy")
	allCalls := l.ControllerCalls() - callsAtStart
	b.ReportMetric(float64(allCalls)/float64(b.N), "RPCs/min")
	b.ReportMetric(float64(mostCalls), "most-RPCs/min")
}
