package engine_test

import (
	"hash/crc32"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/engine"
	"hpcanary/internal/output"
	"hpcanary/results"
)

const simulatedConfig = `state_dir: .
clusters: {simulated: {batch: slurm}}
checks:
  batch: {kind: job}
  scratch: {kind: storage, from: compute, path: /scratch/canary, mount: /scratch}
  fabric: {kind: fabric, limits: {bandwidth: {fail_below: 5GB/s}}}
`

// sweepOf runs the real engine, journal and sweep against the simulator.
func (r *rig) sweepOf(machine *simulator) engine.Outcome {
	once := allOnce(r.load(simulatedConfig), 20*time.Minute)
	once.Nodes = sweep.All
	run := once.OpenOn(noNetwork{}, r.store)
	run.UseCluster(machine)
	found := run.Run(r.t.Context())
	r.must(r.store.Flush())
	r.must(output.WriteJSON(io.Discard, output.NewOutcome(found.States)))
	return found
}

// notPassing gives the worst result of each target that did not pass.
func notPassing(found engine.Outcome) map[string]results.Result {
	worst := map[string]results.Result{}
	for _, state := range found.States {
		for _, result := range state.Targets {
			known, isKnown := worst[result.Target]
			isWorst := !isKnown || result.Status.WorseThan(known.Status)
			if result.Status.WorseThan(results.Pass) && isWorst {
				worst[result.Target] = result
			}
		}
	}
	return worst
}

// Its time is virtual, so the figures that it logs do not depend on the machine that runs it.
func TestSweepOfASimulatedMachine(t *testing.T) {
	seeds := uint64(2)
	if os.Getenv("HPCANARY_SLOW") != "" {
		seeds = 100
	}
	var jobs, calls, minutes []float64
	for seed := range seeds {
		inVirtualTime(t, func(r *rig) {
			machine := newSimulator(seed, 5860, 23, 20, 2)
			found := r.sweepOf(machine)
			named := notPassing(found)
			badNodes := slices.Collect(maps.Keys(machine.defects))
			badLinks := slices.Collect(maps.Keys(machine.badLinks))
			for _, planted := range slices.Concat(badNodes, badLinks) {
				if result := named[planted]; result.Status != results.Fail {
					t.Errorf("seed %d: %s has defect %d, and got %+v", seed, planted, machine.defects[planted], result.Finding)
				}
				delete(named, planted)
			}
			for _, innocent := range slices.Sorted(maps.Keys(named))[:min(len(named), 3)] {
				t.Errorf("seed %d: %s, one of %d that are healthy, got %+v", seed, innocent, len(named), named[innocent].Finding)
			}
			fabricResults := len(found.States[2].Targets)
			if len(found.Jobs) > 100 || machine.calls > 300 || len(machine.jobs) > 0 || fabricResults != 5860+23*22/2 {
				t.Errorf("seed %d: %d jobs, %d calls, %d jobs left, %d fabric results",
					seed, len(found.Jobs), machine.calls, len(machine.jobs), fabricResults)
			}
			jobs = append(jobs, float64(len(found.Jobs)))
			calls = append(calls, float64(machine.calls))
			minutes = append(minutes, time.Since(machine.began).Minutes())
		})
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	medianAndMost := func(values []float64) []float64 { return results.Percentiles(values, 0.5, 1) }
	t.Logf("simulated, median and most over %d seeds: jobs %v, controller calls %v, minutes %.1f; peak memory %d MB",
		seeds, medianAndMost(jobs), medianAndMost(calls), medianAndMost(minutes), usage.Maxrss*1024/1e6)
}

func TestAHungFileSystemIsTriedOnFewNodes(t *testing.T) {
	expect := func(isHung func(node, group string) bool, nodes, groups, mostHung, leastPassed int) {
		t.Helper()
		inVirtualTime(t, func(r *rig) {
			machine := newSimulator(1, nodes, groups, 0, 0)
			for node, group := range machine.groups {
				if isHung(node, group) {
					machine.defects[node] = hungMount
				}
			}
			found := r.sweepOf(machine)
			counts := map[results.Status]int{}
			for _, result := range found.States[1].Targets {
				counts[result.Status]++
			}
			hung := counts[results.Fail]
			if hung < 3 || hung > mostHung || counts[results.Pass] < leastPassed || found.States[2].Verdict.Status != results.Pass {
				t.Errorf("got %v, and for the fabric %+v", counts, found.States[2].Verdict.Finding)
			}
		})
	}
	expect(func(_, _ string) bool { return true }, 1000, 10, 3, 0)
	expect(func(_, group string) bool { return group == "g07" }, 1000, 10, 3, 900)
	expect(func(node, _ string) bool { return crc32.ChecksumIEEE([]byte(node))%4 == 0 }, 2000, 8, 48, 0)
	expect(func(node, _ string) bool { return crc32.ChecksumIEEE([]byte(node))%3 != 0 }, 2000, 8, 48, 0)
	expect(func(node, _ string) bool { return node >= "n0256" }, 3000, 1, 48, 0)
}
