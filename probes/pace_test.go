package probes

import (
	"testing"
	"time"
)

func TestRoundsPerHour(t *testing.T) {
	expect := func(keys string, wantMean, wantPeak, wantFailing float64) {
		t.Helper()
		check := mustLoad(t, "clusters: {c: {batch: slurm}}\nchecks: {a: {"+keys+"}}").Checks[0]
		mean := check.MeanRoundsPerHour(time.UTC)
		peak := check.PeakRoundsPerHour()
		failing := check.FailingRoundsPerHour(peak)
		if mean != wantMean || peak != wantPeak || failing != wantFailing {
			t.Errorf("%s: got %g on average, %g at the peak and %g while failing", keys, mean, peak, failing)
		}
	}
	expect("kind: controller, every: 1m", 60, 60, 240)
	expect("kind: job, every: 15m", 4, 4, 44)
	expect("kind: soak, every: 2h", 0.5, 0.5, 0.5)
	expect("kind: job, cron: '0,10,20 3 * * *'", 0.125, 3, 3)
	expect("kind: command, command: date, cron: '0 * * * *', while_failing: 1m", 1, 1, 60)
}
