package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hpcanary/internal/engine"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/trial"
	"hpcanary/probes"
	"hpcanary/results"
)

const monthOfTerms = `name: month
duration: 30d
availability: {login: {at_least: 99.5%, max_unknown: 1%, longest_outage: 4h}}
on_outage: {action: extend, longer_than: 2h}
workload: [{check: soak, nodes: [1, 8, 64], for: [2h, 6h], at_least: 99%, min_runs: 20}]
max_nodes: 72
`

// The engine, the store and the verdict are the real ones. A job is a pause, and a login looks at the clock.
func TestAThirtyDayTrialInVirtualTime(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		const day = 24 * time.Hour
		began := time.Now()
		path := filepath.Join(r.dir, "c.yaml")
		r.must(os.WriteFile(path, []byte("state_dir: .\nvantage: v\nclusters: {c: {batch: slurm}}\nchecks: {login: {kind: tcp, targets: [a:1], every: 20m}, soak: {kind: soak}}"), 0o600))
		plan, err := probes.Load(path)
		r.must(err)
		terms, err := trial.ReadTerms("terms", []byte(monthOfTerms))
		r.must(err)
		r.must(terms.Bind(plan))
		only := func(run func(context.Context) results.Result) func(context.Context, probes.Round) ([]probes.Task, error) {
			return func(context.Context, probes.Round) ([]probes.Task, error) {
				return []probes.Task{{SelfTimed: true, Run: func(ctx context.Context) probes.Observation { return probes.Observation{Result: run(ctx)} }}}, nil
			}
		}
		plan.Check("login").Tasks = only(func(context.Context) results.Result {
			for start, length := range map[time.Duration]time.Duration{3 * day: time.Hour, 9 * day: 3 * time.Hour} {
				if (results.Period{From: began.Add(start), To: began.Add(start + length)}).Holds(time.Now()) {
					return fault.Result(fault.Fail(results.ReasonRefused, "", "down"))
				}
			}
			return results.Result{Finding: fault.Pass("")}
		})
		var inUse, tokens atomic.Int64
		plan.Check("soak").Shaped = func(_ string, nodes int, length time.Duration) (func(context.Context, probes.Round) ([]probes.Task, error), error) {
			return only(func(ctx context.Context) results.Result {
				if inUse.Add(int64(nodes)) > 72 {
					r.t.Error("the workload went over its cap")
				}
				defer inUse.Add(-int64(nodes))
				process.Pause(ctx, length)
				return results.Result{
					Finding: map[bool]results.Finding{true: fault.Pass(""), false: fault.Unknown(results.ReasonWaiting, "", "").Finding}[ctx.Err() == nil],
					Notes:   results.Notes{{Name: "token", Value: fmt.Sprint(tokens.Add(1))}, {Name: "node", Value: "n"}},
				}
			}), nil
		}
		run := func(limit time.Duration) trial.Verdict {
			ctx, cancel := context.WithTimeoutCause(r.t.Context(), limit, engine.ErrSuspended)
			defer cancel()
			verdict, err := engine.Trial{Plan: plan, Terms: terms, OnProgress: func(trial.Verdict) {}}.Run(ctx, r.store, slog.New(slog.DiscardHandler))
			r.must(err)
			return verdict
		}
		if halfway := run(15 * day); halfway.Status != results.Unknown || !halfway.Possible || *halfway.Clauses[0].Allowance < 9300 || *halfway.Clauses[0].Allowance > 10600 {
			r.t.Fatalf("halfway, with 40 to 60 minutes of 3.6 hours spent: %+v", halfway.Clauses)
		}
		time.Sleep(time.Hour) // a reboot
		verdict := run(40 * day)
		if extra := verdict.Clock.Length() - 30*day; verdict.Status != results.Pass || verdict.Stage != trial.Finished || (extra-3*time.Hour).Abs() > 20*time.Minute {
			r.t.Fatalf("after %v: %+v", verdict.Clock.Length(), verdict.Clauses)
		}
		r.must(r.store.Prune(r.t.Context(), time.Now().Add(day)))
		var bundle bytes.Buffer
		render := func(out io.Writer, verdict trial.Verdict) error {
			_, err := fmt.Fprint(out, verdict.Status)
			return err
		}
		_, digest, err := trial.WriteBundle(&bundle, r.store, verdict.Trial, time.Now(), render)
		r.must(err)
		again, _, err := trial.Verify(strings.NewReader(bundle.String()), digest, 1<<30, render)
		r.must(err)
		if again.Status != results.Pass || *again.Clauses[0].Figure != *verdict.Clauses[0].Figure || fmt.Sprint(again.Jobs) != fmt.Sprint(verdict.Jobs) {
			r.t.Errorf("the bundle gives %+v", again.Clauses)
		}
	})
}
