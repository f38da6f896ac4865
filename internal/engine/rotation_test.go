package engine_test

import (
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/canary/rotation"
	"hpcanary/internal/engine"
	"hpcanary/results"
)

// busyConfig has the checks of init's config that call the controller, with its intervals.
const busyConfig = `state_dir: .
vantage: v
clusters: {simulated: {batch: slurm}}
checks:
  batch: {kind: job, every: 15m}
  nodes: {kind: nodes, every: 5m}
  controller: {kind: controller, every: 1m}
  scratch: {kind: storage, from: compute, path: /scratch/canary, mount: /scratch, every: 1h}
  fabric: {kind: fabric, every: 6h}
`

// nodeWatch keeps what the daemon has recorded of each node.
type nodeWatch struct {
	mu sync.Mutex
	// passed is by check and then by node. Named holds when a verdict first listed a node's fault.
	passed map[string]map[string]time.Time
	named  map[string]time.Time
	// others are the verdicts that were neither up nor only waiting, or that had a fault of no node.
	others []results.Result
}

func (*nodeWatch) Forget(string) {}

func (w *nodeWatch) Observe(result results.Result, _ bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if passed := w.passed[result.Check]; passed != nil && result.Status.Up() {
		a, b := results.LinkEnds(result.Target)
		passed[a] = result.Start
		passed[b] = result.Start
	}
	isOdd := result.IsVerdict() && !result.Status.Up() && result.Reason != results.ReasonWaiting
	for _, trouble := range result.Troubles {
		isOdd = isOdd || (trouble.IsFault() && len(trouble.Targets) == 0)
		for _, node := range trouble.Targets {
			if w.named[node].IsZero() && trouble.IsFault() {
				w.named[node] = result.Start
			}
		}
	}
	if isOdd {
		w.others = append(w.others, result)
	}
}

func (w *nodeWatch) isProven(node string, at time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return at.Sub(w.passed["scratch"][node]) <= 24*time.Hour && at.Sub(w.passed["fabric"][node]) <= 24*time.Hour
}

// onBusyMachine runs the real daemon against it. That has 5,860 nodes behind the slow command.
func onBusyMachine(t *testing.T, seed uint64, test func(*rig, *busyMachine, *nodeWatch)) {
	t.Helper()
	nodes := 600
	if os.Getenv("HPCANARY_SLOW") != "" {
		nodes = 5860
	}
	inVirtualTime(t, func(r *rig) {
		machine := newBusyMachine(seed, nodes)
		watch := &nodeWatch{passed: map[string]map[string]time.Time{"scratch": {}, "fabric": {}}, named: map[string]time.Time{}}
		r.store.CommitOnlyEvery(time.Hour)
		var err error
		fakes := engine.Fakes{Clock: clockwork.NewRealClock(), Network: noNetwork{}, Poll: time.Minute}
		r.daemon, err = engine.NewDaemonOn(fakes, r.store, watch, slog.New(slog.DiscardHandler))
		r.must(err)
		plan := r.load(busyConfig)
		r.daemon.UseCluster(plan, machine)
		r.must(r.daemon.Apply(plan))
		test(r, machine, watch)
		r.stop()
		if len(machine.jobs) > 0 || len(watch.others) > 0 {
			t.Errorf("%d jobs were left, and these verdicts are odd: %+v", len(machine.jobs), watch.others[:min(len(watch.others), 3)])
		}
	})
}

// longEnough is a spell in which the rotation can see a node, and fit its job in before the next.
const longEnough = 5 * time.Minute

func TestRotationOnASimulatedBusyMachine(t *testing.T) {
	t.Parallel()
	const span = 48 * time.Hour
	onBusyMachine(t, 1, func(r *rig, machine *busyMachine, watch *nodeWatch) {
		lengths := []time.Duration{0, time.Minute, longEnough}
		spells, unproven := make([]int, len(lengths)), make([]int, len(lengths))
		machine.onSpell = func(node string, from, to time.Time) {
			for i, least := range lengths {
				if to.Sub(results.Later(from, machine.began)) > least && to.Sub(machine.began) > span/2 {
					spells[i]++
					if !watch.isProven(node, to) {
						unproven[i]++
					}
				}
			}
		}
		var calls []int
		for range span / time.Minute {
			machine.run(time.Minute)
			machine.mu.Lock()
			calls = append(calls, machine.calls)
			machine.mu.Unlock()
		}
		mostIn := func(minutes int) (most float64) {
			for i := minutes; i < len(calls); i++ {
				most = max(most, float64(calls[i]-calls[i-minutes])/float64(minutes))
			}
			return most
		}
		allSeconds := float64(len(machine.nodes)) * span.Seconds()
		share := 100 * machine.ourSeconds / allSeconds
		cover := rotation.CoverOf(r.store, "scratch", 24*time.Hour, time.Now())
		t.Logf("%d nodes, %.1f%% full; %.3f%% of the node-hours, in %d jobs, of which %d were cancelled",
			len(machine.nodes), 100*machine.usersSeconds/allSeconds, share, machine.submits, machine.cancels)
		t.Logf("calls a minute: %.1f on average, %.1f in the busiest hour and %.0f in the busiest minute",
			float64(machine.calls)/span.Minutes(), mostIn(60), mostIn(1))
		t.Logf("on the second day, of the free spells longer than %v, %v of %v ended unproven", lengths, unproven, spells)
		t.Logf("at the end, %d nodes were proven", cover.Proven)
		for _, unproven := range cover.Unproven {
			t.Logf("%d were %s", unproven.Count, unproven.Why)
		}
		if unproven[len(unproven)-1] > 0 || spells[len(spells)-1] == 0 || mostIn(60) > 10 || len(watch.named) > 0 {
			t.Errorf("a node was missed, the budget was broken, or a sound node was named: %v", watch.named)
		}
		if scheduled := 100 * 130 * 15 / (24 * 3600 * float64(len(machine.nodes))); share > 0.05+scheduled {
			t.Error("it took too much of the machine")
		}
	})
}

func TestB4ANodeThatLosesScratchOnABusyMachineIsNamedWithinADay(t *testing.T) {
	t.Parallel()
	onBusyMachine(t, 2, func(_ *rig, machine *busyMachine, watch *nodeWatch) {
		machine.run(12 * time.Hour)
		planted := time.Now()
		cameFree := map[string]bool{}
		machine.mu.Lock()
		for i := 7; i < len(machine.nodes); i += len(machine.nodes) / 20 {
			machine.defects[machine.nodes[i].name] = unmounted
		}
		machine.onSpell = func(node string, from, to time.Time) {
			cameFree[node] = cameFree[node] || (from.After(planted) && to.Sub(from) > longEnough)
		}
		machine.mu.Unlock()
		machine.run(24 * time.Hour)

		watch.mu.Lock()
		defer watch.mu.Unlock()
		var hours []float64
		for node, at := range watch.named {
			hours = append(hours, at.Sub(planted).Hours())
			if machine.defects[node] != unmounted {
				t.Errorf("%s is sound, and was named", node)
			}
		}
		for node := range machine.defects {
			if cameFree[node] && watch.named[node].IsZero() {
				t.Errorf("%s came free, and was not named", node)
			}
		}
		if len(hours) == 0 {
			t.Fatal("no node was named")
		}
		t.Logf("%d of %d were named, after %.1f hours at the median and %.1f at most",
			len(hours), len(machine.defects), results.Percentiles(hours, 0.5)[0], slices.Max(hours))
	})
}
