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
	// topKeys are more keys for the top of the config.
	topKeys string
	// probe gives the finding on each of a check's two targets, a and b.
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

// resultsOf gives a check's verdicts if the target is empty.
func (r *rig) resultsOf(check, target string) []results.Result {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.seen), func(result results.Result) bool {
		return result.Check != check || result.Target != target
	})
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

func (r *rig) load(config string) *probes.Plan {
	path := filepath.Join(r.dir, "c.yaml")
	r.must(os.WriteFile(path, []byte(config), 0o600))
	plan, err := probes.Load(path)
	r.must(err)
	return plan
}

// plan takes the keys of each check. They are named c0, c1 and so on.
func (r *rig) plan(checks ...string) *probes.Plan {
	text := r.topKeys + "state_dir: .\nvantage: v\nchecks:\n"
	for i, keys := range checks {
		text += fmt.Sprintf("  c%d: {kind: tcp, targets: [a:1], %s}\n", i, keys)
	}
	plan := r.load(text)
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

// apply starts a daemon if there is none, and has it run those checks.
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
