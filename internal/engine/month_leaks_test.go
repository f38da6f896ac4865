package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/output/alert"
	"hpcanary/internal/output/metrics"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

const monthConfig = `state_dir: .
vantage: v
keep_results: 1d
clusters: {simulated: {batch: slurm}}
outputs: {checkmk: {spool: ., every: 30m}}
checks:
  login: {kind: tcp, targets: [a:1], every: 10m}
  batch: {kind: job, every: 30m}
  scratch: {kind: storage, from: compute, path: /scratch/canary, mount: /scratch, every: 30m}
`

// outputs observe the daemon, as they do in hpcanary run.
type outputs struct {
	*metrics.Metrics
	status *status.Status
}

func (s outputs) Observe(result results.Result, measured bool) {
	s.Metrics.Observe(result, measured)
	s.status.Observe(result)
}

type footprint struct{ goroutines, descriptors, series, heapKB int }

func (s outputs) footprint() footprint {
	synctest.Wait()
	var metrics bytes.Buffer
	var memory runtime.MemStats
	s.Write(&metrics, s.status.View())
	series := bytes.Count(metrics.Bytes(), []byte("\nhpcanary_"))
	descriptors, _ := os.ReadDir("/proc/self/fd") // elsewhere they are not counted
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&memory)
	heapKB := int(memory.HeapAlloc / 1000)
	return footprint{goroutines: runtime.NumGoroutine(), descriptors: len(descriptors), series: series, heapKB: heapKB}
}

// loginOfTheHour has new addresses every hour, and an outage every night.
func loginOfTheHour(context.Context, probes.Round) (tasks []probes.Task, _ error) {
	logIn := func(context.Context) probes.Observation {
		if time.Now().UTC().Hour() == 2 {
			rejected := fault.Result(fault.Fail(results.ReasonAuth, "auth", "no"))
			return probes.Observation{Result: rejected, RetryAt: time.Now().Add(time.Hour)}
		}
		return probes.Observation{Result: results.Result{Finding: fault.Pass("fine")}}
	}
	for _, host := range []string{"a", "b"} {
		tasks = append(tasks, probes.Task{Target: fmt.Sprint(host, time.Now().Unix()/3600), Run: logIn})
	}
	return tasks, nil
}

func TestASimulatedMonthLeaksNothing(t *testing.T) {
	const day = 24 * time.Hour
	days := 1
	if os.Getenv("HPCANARY_SLOW") != "" {
		days = 30
	}
	inVirtualTime(t, func(r *rig) {
		log := slog.New(slog.DiscardHandler)
		plan := r.load(monthConfig)
		plan.Check("login").Tasks = loginOfTheHour
		all := outputs{Metrics: metrics.NewMetrics(), status: status.New(r.store, log)}
		r.startDaemon(clockwork.NewRealClock(), all)
		r.daemon.UseCluster(plan, newSimulator(1, 40, 2, 0, 0)) // the jobs rotate over 40 nodes
		r.must(r.daemon.Apply(plan))
		all.status.Snapshot = r.daemon.Snapshot
		all.status.Apply(plan)
		ctx, stop := context.WithCancel(r.t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { all.status.Run(ctx) })
		running.Go(func() { alert.Run(ctx, all.status, r.store, log) })
		running.Go(func() { metrics.Run(ctx, all.status, all.Metrics, r.store) })

		time.Sleep(day)
		before := all.footprint()
		time.Sleep(time.Duration(days) * day)
		after := all.footprint()
		view := all.status.View()
		r.t.Logf("%+v after a day, and %+v after %d more", before, after, days)
		holdsMore := after.goroutines > before.goroutines+4 || after.descriptors > before.descriptors+4
		if holdsMore || after.series != before.series || after.heapKB > before.heapKB+750 {
			r.t.Error("the daemon has grown")
		}
		incidents := len(view.History.Incidents)
		doJobsPass := view.States[1].Verdict.Status == results.Pass && view.States[2].Verdict.Status == results.Pass
		if incidents != days+1 || !doJobsPass {
			r.t.Errorf("got %d incidents, and %+v", incidents, view.States)
		}
	})
}
