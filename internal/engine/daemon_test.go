package engine_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/engine"
	"hpcanary/internal/engine/uplink"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// rig is a daemon in virtual time. Its checks come from a config, and their probes are replaced.
type rig struct {
	t      *testing.T
	dir    string
	store  *store.Store
	daemon *engine.Daemon
	// top is more keys for the top of the config.
	top   string
	probe func(ctx context.Context, check, target string) results.Finding

	mu   sync.Mutex
	seen []results.Result
}

func (r *rig) Observe(result results.Result, _ bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, result)
}

func (*rig) Forget(string) {}

func (r *rig) of(check, target string) []results.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.seen), func(result results.Result) bool { return result.Check != check || result.Target != target })
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func inVirtualTime(t *testing.T, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dir: t.TempDir(), probe: func(context.Context, string, string) results.Finding { return fault.Pass("fine") }}
		var err error
		r.store, err = store.Open(r.dir, slog.Default())
		r.must(err)
		defer r.store.Close()
		defer r.stop()
		test(r)
	})
}

func (r *rig) plan(checks ...string) *probes.Plan {
	text := r.top + "state_dir: .\nvantage: v\nchecks:\n"
	for i, keys := range checks {
		text += fmt.Sprintf("  c%d: {kind: tcp, targets: [a:1], %s}\n", i, keys)
	}
	path := filepath.Join(r.dir, "c.yaml")
	r.must(os.WriteFile(path, []byte(text), 0o600))
	plan, err := probes.Load(path)
	r.must(err)
	for _, check := range plan.Checks {
		check.Tasks = func(context.Context, probes.Round) (tasks []probes.Task, _ error) {
			for _, target := range []string{"a", "b"} {
				tasks = append(tasks, probes.Task{Target: target, Run: func(ctx context.Context) probes.Observation {
					return probes.Observation{Result: results.Result{Finding: r.probe(ctx, check.Name, target)}}
				}})
			}
			return tasks, nil
		}
	}
	return plan
}

func (r *rig) apply(checks ...string) {
	if r.daemon == nil {
		r.startDaemon(clockwork.NewRealClock(), r)
	}
	r.must(r.daemon.Apply(r.plan(checks...)))
}

// noNetwork has no address for any name, so that no test looks one up.
type noNetwork struct{ uplink.Network }

func (noNetwork) Lookup(context.Context, string) []netip.Addr { return nil }
func (noNetwork) Resolvers() []netip.Addr                     { return nil }
func (noNetwork) Gateways() []netip.Addr                      { return nil }

// startDaemon gives the rig a daemon without a network, which runs nothing yet.
func (r *rig) startDaemon(clock clockwork.Clock, observer engine.Observer) {
	fakes := engine.Fakes{Clock: clock, Network: noNetwork{}, Poll: time.Second}
	var err error
	r.daemon, err = engine.NewDaemonOn(fakes, r.store, observer, slog.New(slog.DiscardHandler))
	r.must(err)
}

// allOnce is a run of all of the plan's checks, which tells nobody of its progress.
func allOnce(plan *probes.Plan, deadline time.Duration) engine.Once {
	return engine.Once{
		Plan:       plan,
		Checks:     plan.Checks,
		Deadline:   deadline,
		OnProgress: func(_, _ string) {},
		OnVerdict:  func(health.State) {},
	}
}

func (r *rig) once(plan *probes.Plan) engine.FakeRun {
	return allOnce(plan, time.Minute).OpenOn(noNetwork{}, r.store)
}

func (r *rig) stop() {
	if r.daemon != nil {
		r.daemon.Stop(false)
		r.must(r.store.Flush())
		r.daemon = nil
	}
}

func (r *rig) expectSpacing(seen []results.Result, every time.Duration, atLeast int) {
	r.t.Helper()
	if len(seen) < atLeast {
		r.t.Fatalf("only %d results", len(seen))
	}
	for i, result := range seen[1:] {
		if gap := result.Start.Sub(seen[i].Start); gap != every {
			r.t.Fatalf("result %d came after %v", i+1, gap)
		}
	}
}

func hang(ctx context.Context) results.Finding {
	<-ctx.Done()
	return fault.Network(ctx, ctx.Err(), "connect", "it").Finding
}

func TestStartsAreSpreadAndSurviveReloadsAndRestarts(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		for round := range 12 { // more often than the interval, which would starve a timer that started afresh
			r.apply("every: 1h", "every: 1h", "every: 1h", fmt.Sprintf("every: 1h, timeout: %ds", round+1))
			if round%2 == 1 {
				r.stop()
				r.apply("every: 1h", "every: 1h", "every: 1h", "every: 1h")
			}
			time.Sleep(25 * time.Minute)
		}
		offsets := map[time.Duration]bool{}
		for _, check := range []string{"c0", "c1", "c2"} {
			verdicts := r.of(check, "")
			if first := verdicts[0].Start; first.Sub(first.Truncate(time.Hour)) > 3*time.Second {
				t.Errorf("%s first ran at %v", check, first)
			}
			r.expectSpacing(verdicts[1:], time.Hour, 5)
			offsets[verdicts[1].Start.Sub(verdicts[0].Start).Round(time.Minute)] = true
			if want := verdicts[3].Start; verdicts[1].ValidUntil.Before(want) || verdicts[1].ValidUntil.Sub(want) > 12*time.Second {
				t.Errorf("%s: valid until %v, with the next start but one at %v", check, verdicts[1].ValidUntil, want)
			}
		}
		if len(offsets) != 3 {
			t.Errorf("the starts are not spread: %v", offsets)
		}
	})
}

func TestCron(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.apply(`cron: "7 * * * *"`)
		time.Sleep(3 * time.Hour)
		r.expectSpacing(r.of("c0", ""), time.Hour, 3)
		if start := r.of("c0", "")[0].Start; start.Minute() != 7 {
			t.Errorf("it ran at %v", start)
		}
	})
}

func TestASlowTargetDelaysNoOtherAndIsNeverProbedTwiceAtOnce(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, target string) results.Finding {
			if target == "a" {
				return hang(ctx)
			}
			return fault.Pass("fine")
		}
		r.apply("every: 1s, timeout: 4500ms, quorum: 1")
		time.Sleep(30 * time.Second)
		r.expectSpacing(r.of("c0", "b"), time.Second, 29)
		r.expectSpacing(r.of("c0", "a"), 5*time.Second, 5)
		r.expectSpacing(r.of("c0", ""), time.Second, 25)
		if verdict := r.of("c0", "")[7]; verdict.Status != results.Warn || verdict.Reason != results.ReasonTimeout {
			t.Errorf("got %+v", verdict.Finding)
		}
	})
}

func TestAPanicIsOneUnknownAndADependencyBlocks(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(_ context.Context, check, target string) results.Finding {
			if check == "c0" && target == "a" {
				panic("oops")
			}
			return fault.Fail(results.ReasonRefused, "", "no").Finding
		}
		r.apply("every: 5s", "every: 5s, needs: c0", "every: 5s, needs: c1")
		time.Sleep(20 * time.Second)
		states := r.daemon.Snapshot(time.Now()).States
		if states[0].Targets[0].Reason != results.ReasonProber || states[0].Verdict.Status != results.Fail ||
			states[1].Verdict.Reason != results.ReasonBlocked || states[2].Verdict.Reason != results.ReasonBlocked {
			t.Errorf("got %+v", states)
		}
	})
}

func TestOnceRunsChecksTogetherAndItsDeadlineBlamesNobody(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, _ string) results.Finding { return hang(ctx) }
		plan := r.plan("timeout: 50s", "timeout: 50s", "timeout: 1h")
		started := time.Now()
		states := r.once(plan).Run(r.t.Context())
		if states.States[0].Verdict.Status != results.Fail || states.States[1].Verdict.Status != results.Fail || states.States[2].Verdict.Status != results.Unknown || time.Since(started) != time.Minute {
			t.Errorf("after %v: %+v", time.Since(started), states)
		}
	})
}

func TestAStopInMidRoundRecordsNoVerdict(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, target string) results.Finding {
			if target == "a" {
				return hang(ctx)
			}
			return fault.Pass("fine")
		}
		r.apply("every: 1s, timeout: 1h, quorum: 1")
		time.Sleep(3 * time.Second)
		r.stop()
		if len(r.of("c0", "b")) == 0 || len(r.of("c0", "")) > 0 {
			t.Errorf("got %+v", r.seen)
		}
	})
}
