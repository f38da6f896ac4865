package test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"hpcanary/results"
)

func TestLabN1CanariesInARow(t *testing.T) {
	l := newLab(t)
	l.checks("batch: {kind: job}")
	canaries := scale(8, 200)
	tokens := map[string]bool{}
	fault := l.cause("N1")
	var last results.Result
	for range canaries {
		last = l.probe().expect("batch", "pass")
		tokens[note(last, "token")] = true
	}
	fault.as(fmt.Sprint(len(tokens), " canaries in a row")).gave(last)
	if recorded := len(l.json("history", "batch").Results); len(tokens) != canaries || recorded != canaries {
		t.Errorf("%d canaries had %d tokens and left %d results", canaries, len(tokens), recorded)
	}
	t.Logf("%d canaries made %d calls to the controller", canaries, l.calls())
	l.expectNothingLeft()
}

// The delay runs from the last line of the job's script to the end of the probe command.
func BenchmarkLabHealthyCanary(b *testing.B) {
	l := newLab(b)
	l.checks("batch: {kind: job}")
	l.wrap("sbatch", `{ cat; echo 'date +%s.%N >~/ended'; } | /usr/bin/sbatch "$@"`)
	l.probe().expectAllPass()
	before, mostCalls := l.calls(), 0
	var delays []float64
	for b.Loop() {
		l.probe().expectAllPass()
		returned := float64(time.Now().UnixMicro()) / 1e6
		l.awaitCanaries(0)
		ended, err := strconv.ParseFloat(l.asCanary("cat ended"), 64)
		if err != nil {
			b.Fatal(err)
		}
		calls := l.calls()
		delays = append(delays, returned-ended)
		mostCalls = max(mostCalls, calls-before)
		before = calls
	}
	spread := results.Percentiles(delays, 0.5, 1)
	b.ReportMetric(float64(mostCalls), "most-RPCs")
	b.ReportMetric(spread[0], "median-delay-s")
	b.ReportMetric(spread[1], "longest-delay-s")
}

// Each iteration is one minute. The ten submits come before the first.
func BenchmarkLabTenChecksWaiting(b *testing.B) {
	l := newLab(b)
	var checks []string
	for i := range 10 {
		checks = append(checks, fmt.Sprintf("job%d: {kind: job, every: 10s}", i))
	}
	l.checks(checks...)
	l.fill()
	l.daemon()
	l.awaitCanaries(10)
	first, mostCalls := l.calls(), 0
	for b.Loop() {
		before := l.calls()
		time.Sleep(time.Minute)
		mostCalls = max(mostCalls, l.calls()-before)
	}
	l.await("job9", "warn busy")
	b.ReportMetric(float64(l.calls()-first)/float64(b.N), "RPCs/min")
	b.ReportMetric(float64(mostCalls), "most-RPCs/min")
}
