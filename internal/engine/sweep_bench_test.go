package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

const benchNodes = "HPCANARY_BENCH_NODES"

// The benchmark runs it in a process of its own for each size.
func TestSweepOfAHealthySimulatedMachine(t *testing.T) {
	nodes, err := strconv.Atoi(os.Getenv(benchNodes))
	if err != nil {
		nodes = 5860
	}
	inVirtualTime(t, func(r *rig) {
		machine := newSimulator(1, nodes, 23, 0, 0)
		found := r.sweepOf(machine)
		if named := notPassing(found); len(named) > 0 || health.Overall(found.States) != results.Pass {
			t.Errorf("%d targets did not pass", len(named))
		}
		minutes := time.Since(machine.began).Minutes()
		t.Logf("simulated: %d jobs, %d controller calls, %.1f minutes", len(found.Jobs), machine.calls, minutes)
	})
}

// The figures include the simulator's share.
func BenchmarkBesideATenthOfTheNodes(b *testing.B) {
	cost := func(nodes int) (seconds, kibibytes float64) {
		child := exec.Command(os.Args[0], "-test.run", "^TestSweepOfAHealthySimulatedMachine$")
		child.Env = append(os.Environ(), fmt.Sprint(benchNodes, "=", nodes))
		output, err := child.CombinedOutput()
		if err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		usage, _ := child.ProcessState.SysUsage().(*syscall.Rusage)
		return (child.ProcessState.UserTime() + child.ProcessState.SystemTime()).Seconds(), float64(usage.Maxrss)
	}
	few, fewKiB := cost(1_000)
	many, manyKiB := cost(10_000)
	b.ReportMetric(many/few, "times-the-CPU")
	b.ReportMetric(manyKiB/fewKiB, "times-the-memory")
	b.ReportMetric(many, "CPU-s")
	b.ReportMetric(manyKiB*1024/1e6, "peak-MB")
	b.ReportMetric(0, "ns/op")
}
