package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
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

// served is a daemon with all that hpcanary run puts around it, but for the listener.
type served struct {
	*metrics.Metrics
	watch *status.Status
}

func (s served) Observe(result results.Result, measured bool) {
	s.Metrics.Observe(result, measured)
	s.watch.Observe(result)
}

type footprint struct{ goroutines, descriptors, series, heapKB int }

func (s served) footprint() footprint {
	synctest.Wait()
	var metrics bytes.Buffer
	var memory runtime.MemStats
	s.Write(&metrics, s.watch.View())
	series := bytes.Count(metrics.Bytes(), []byte("\nhpcanary_"))
	descriptors, _ := os.ReadDir("/proc/self/fd") // elsewhere they are not counted
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&memory)
	return footprint{runtime.NumGoroutine(), len(descriptors), series, int(memory.HeapAlloc / 1000)}
}

// The login name has new addresses every hour, and an outage every night. The jobs rotate over 40 nodes.
func loginOfTheHour(context.Context, probes.Round) (tasks []probes.Task, _ error) {
	for _, host := range []string{"a", "b"} {
		tasks = append(tasks, probes.Task{Target: fmt.Sprint(host, time.Now().Unix()/3600), Run: func(context.Context) probes.Observation {
			if time.Now().UTC().Hour() == 2 {
				return probes.Observation{Result: fault.Result(fault.Fail(results.ReasonAuth, "auth", "no")), RetryAt: time.Now().Add(time.Hour)}
			}
			return probes.Observation{Result: results.Result{Finding: fault.Pass("fine")}}
		}})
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
		path := filepath.Join(r.dir, "c.yaml")
		log := slog.New(slog.DiscardHandler)
		r.must(os.WriteFile(path, []byte(monthConfig), 0o600))
		plan, err := probes.Load(path)
		r.must(err)
		plan.Check("login").Tasks = loginOfTheHour
		all := served{metrics.NewMetrics(), status.New(r.store, log)}
		r.startDaemon(clockwork.NewRealClock(), all)
		r.daemon.UseCluster(plan, newSimulator(1, 40, 2, 0, 0))
		r.must(r.daemon.Apply(plan))
		all.watch.Snapshot = r.daemon.Snapshot
		all.watch.Apply(plan)
		ctx, stop := context.WithCancel(r.t.Context())
		var outputs sync.WaitGroup
		defer outputs.Wait()
		defer stop()
		outputs.Go(func() { all.watch.Run(ctx) })
		outputs.Go(func() { alert.Run(ctx, all.watch, r.store, log) })
		outputs.Go(func() { metrics.Run(ctx, all.watch, all.Metrics) })

		time.Sleep(day)
		before := all.footprint()
		time.Sleep(time.Duration(days) * day)
		after := all.footprint()
		view := all.watch.View()
		r.t.Logf("%+v after a day, and %+v after %d more", before, after, days)
		if after.goroutines > before.goroutines+4 || after.descriptors > before.descriptors+4 || after.series != before.series || after.heapKB > before.heapKB+750 {
			r.t.Error("the daemon has grown")
		}
		if incidents := len(view.History.Incidents); incidents != days+1 || view.States[1].Verdict.Status != results.Pass || view.States[2].Verdict.Status != results.Pass {
			r.t.Errorf("got %d incidents, and %+v", incidents, view.States)
		}
	})
}
