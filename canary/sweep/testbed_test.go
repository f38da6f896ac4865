package sweep

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// The checks that the tests sweep with. Their speeds are those that package probes gives to these kinds.
var (
	jobCheck = Check{Name: "batch", MaxWait: 30 * time.Minute, Timeout: time.Minute}

	storageCheck = Check{
		Name:    "scratch",
		Task:    &payload.Task{Limit: time.Minute, Storage: &payload.Storage{Path: "/scratch"}},
		MaxWait: 30 * time.Minute,
		Timeout: time.Minute,
		Speeds:  []Speed{{Measure: health.WholeTime, Dimension: units.Seconds, Factor: 4, Margin: 0.25, Far: 10, FarMargin: 1}},
	}

	fabricCheck = Check{
		Name:    "fabric",
		Task:    &payload.Task{Limit: time.Minute, Fabric: &payload.Fabric{Transport: payload.TCP}},
		Limits:  []health.Limit{{Measure: "bandwidth", Dimension: units.BytesPerSecond, Status: results.Fail, Bound: 2e9}},
		MaxWait: 30 * time.Minute,
		Timeout: time.Minute,
		Speeds:  []Speed{{Measure: "bandwidth", Dimension: units.BytesPerSecond, HigherIsBetter: true, Factor: 1.5, Far: 4}},
	}
)

// testbed runs real sweeps, through a real runner and journal, on a fake cluster.
type testbed struct {
	*testing.T
	*fakeCluster
	// sweep is run with the checks that a test names. Its jobs have up to 8 nodes, and up to 3 are in flight.
	sweep   Sweep
	outcome Outcome
}

// onCluster runs a test in virtual time. It then checks what no sweep may do, whatever it meets.
func onCluster(t *testing.T, nodes, groups int, test func(*testbed)) {
	t.Helper()
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		state, err := store.Open(dir, log)
		if err != nil {
			t.Fatal(err)
		}
		defer state.Close()
		cluster := newFakeCluster(nodes, groups)
		settings := &config.Cluster{Name: "c", Batch: "slurm", CallsPerMinute: 30, SweepWidth: 8, SweepJobs: 3}
		runner := canary.NewRunner(settings, cluster, state, store.Daemon, new(atomic.Int64), log)
		sweep := Sweep{
			Cluster:  runner,
			Settings: settings,
			Choice:   All,
			Due:      time.Now().Add(time.Hour),
			Prefer:   func([]string) {},
			Progress: func(string) {},
		}

		test(&testbed{T: t, fakeCluster: cluster, sweep: sweep})

		if len(cluster.queue) > 0 {
			t.Errorf("%d jobs were left in the queue", len(cluster.queue))
		}
		if len(cluster.doubleBooked) > 0 {
			t.Errorf("%v were in two jobs at once", cluster.doubleBooked)
		}
		if cluster.mostAtOnce > settings.SweepJobs {
			t.Errorf("%d jobs were in the queue at once", cluster.mostAtOnce)
		}
	})
}

func (b *testbed) run(checks ...Check) { b.runUntil(b.Context(), checks...) }

func (b *testbed) runUntil(ctx context.Context, checks ...Check) {
	b.sweep.Checks = checks
	b.outcome = b.sweep.Run(ctx)
}

// resultsOf returns what the last sweep found in a check.
func (b *testbed) resultsOf(check Check) []results.Result {
	b.Helper()
	for i, swept := range b.sweep.Checks {
		if swept.Name == check.Name {
			return b.outcome.Targets[i]
		}
	}
	b.Fatalf("%s was not swept", check.Name)
	return nil
}

// verdicts maps a status with its reason, such as "fail hung", to a host list of the targets that have it.
type verdicts map[string]string

// expect holds all of a check's nodes to their verdicts.
func (b *testbed) expect(check Check, want verdicts) {
	b.Helper()
	b.expectIn(results.ScopeNode, check, want)
}

func (b *testbed) expectIn(scope results.Scope, check Check, want verdicts) {
	b.Helper()
	targets := map[string][]string{}
	for _, result := range results.InScope(scope, b.resultsOf(check)) {
		verdict := strings.TrimSpace(string(result.Status) + " " + string(result.Reason))
		targets[verdict] = append(targets[verdict], result.Target)
	}
	got := verdicts{}
	for verdict, names := range targets {
		got[verdict] = hostlist.Fold(names)
	}
	if !maps.Equal(got, want) {
		b.Errorf("%s:\n got %v\nwant %v", check.Name, got, want)
	}
}

func (b *testbed) expectMessage(check Check, target, want string) {
	b.Helper()
	for _, result := range b.resultsOf(check) {
		if result.Target != target {
			continue
		}
		if !strings.Contains(result.Message, want) {
			b.Errorf("%s says %q of %s, and should say %q", check.Name, result.Message, target, want)
		}
		return
	}
	b.Errorf("%s has no result for %s", check.Name, target)
}

func (b *testbed) expectAtMostSubmits(most int) {
	b.Helper()
	if b.submits > most {
		b.Errorf("%d jobs were submitted, and %d should do", b.submits, most)
	}
}
