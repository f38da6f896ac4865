package trial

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
	"testing/synctest"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

const day = 24 * time.Hour

const monthOfTerms = `name: month
duration: 30d
availability: {login: {at_least: 99.5%, max_unknown: 1%, longest_outage: 4h}}
on_outage: {action: extend, longer_than: 2h}
workload: [{check: soak, nodes: [1, 8, 64], for: [2h, 6h], at_least: 99%, min_runs: 20}]
max_nodes: 72
`

const monthConfig = `state_dir: .
vantage: v
clusters: {c: {batch: slurm}}
checks: {login: {kind: tcp, targets: ['127.0.0.1:1'], every: 20m}, soak: {kind: soak}}`

type taskFinder = func(context.Context, probes.Round) ([]probes.Task, error)

// oneTask replaces a check's probe.
func oneTask(run func(context.Context) results.Result) taskFinder {
	task := probes.Task{SelfTimed: true, Run: func(ctx context.Context) probes.Observation {
		return probes.Observation{Result: run(ctx)}
	}}
	return func(context.Context, probes.Round) ([]probes.Task, error) { return []probes.Task{task}, nil }
}

// loginWithTwoOutages is down for an hour after three days, and for three hours after nine.
func loginWithTwoOutages(began time.Time) taskFinder {
	return oneTask(func(context.Context) results.Result {
		for start, length := range map[time.Duration]time.Duration{3 * day: time.Hour, 9 * day: 3 * time.Hour} {
			outage := results.Period{From: began.Add(start), To: began.Add(start + length)}
			if outage.Holds(time.Now()) {
				return fault.Result(fault.Fail(results.ReasonRefused, "", "down"))
			}
		}
		return results.Result{Finding: fault.Pass("")}
	})
}

// sleepingJobs makes each job a pause, and fails the test if they hold more nodes at once than the terms allow.
func sleepingJobs(t *testing.T) probes.Shaper {
	var inUse, tokens atomic.Int64
	return func(_ string, nodes int, length time.Duration) (taskFinder, error) {
		return oneTask(func(ctx context.Context) results.Result {
			nowInUse := inUse.Add(int64(nodes))
			defer inUse.Add(-int64(nodes))
			if nowInUse > 72 {
				t.Error("the workload went over its cap")
			}
			process.Pause(ctx, length)
			finding := fault.Pass("")
			if ctx.Err() != nil {
				finding = fault.Unknown(results.ReasonWaiting, "", "").Finding
			}
			token := fmt.Sprint(tokens.Add(1))
			notes := results.Notes{{Name: results.NoteToken, Value: token}, {Name: results.NoteNode, Value: "n"}}
			return results.Result{Finding: finding, Notes: notes}
		}), nil
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The engine, the store and the verdict are the real ones. A job is a pause, and a login looks at the clock.
func TestAThirtyDayTrialInVirtualTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := t.TempDir()
		state, err := store.Open(folder, slog.Default())
		must(t, err)
		defer state.Close()
		path := filepath.Join(folder, "c.yaml")
		must(t, os.WriteFile(path, []byte(monthConfig), 0o600))
		plan, err := probes.Load(path)
		must(t, err)
		terms, err := ReadTerms("terms", []byte(monthOfTerms))
		must(t, err)
		must(t, terms.Bind(plan))
		plan.Check("login").Tasks = loginWithTwoOutages(time.Now())
		plan.Check("soak").Shaped = sleepingJobs(t)
		runFor := func(limit time.Duration) Verdict {
			ctx, cancel := context.WithTimeoutCause(t.Context(), limit, ErrSuspended)
			defer cancel()
			runner := Runner{Plan: plan, Terms: terms, OnProgress: func(Verdict) {}}
			verdict, err := runner.Run(ctx, state, slog.New(slog.DiscardHandler))
			must(t, err)
			return verdict
		}

		halfway := runFor(15 * day)
		allowance := *halfway.Clauses[0].Allowance
		if halfway.Status != results.Unknown || !halfway.Possible || allowance < 9300 || allowance > 10600 {
			t.Fatalf("halfway, with 40 to 60 minutes of 3.6 hours spent: %+v", halfway.Clauses)
		}
		time.Sleep(time.Hour) // a reboot
		verdict := runFor(40 * day)
		extra := verdict.Clock.Length() - 30*day
		if verdict.Status != results.Pass || verdict.Stage != Finished || (extra-3*time.Hour).Abs() > 20*time.Minute {
			t.Fatalf("after %v: %+v", verdict.Clock.Length(), verdict.Clauses)
		}
		must(t, state.Prune(t.Context(), time.Now().Add(day)))
		expectBundleToAgree(t, state, verdict)
	})
}

func expectBundleToAgree(t *testing.T, state *store.Store, verdict Verdict) {
	t.Helper()
	render := func(out io.Writer, verdict Verdict) error {
		_, err := fmt.Fprint(out, verdict.Status)
		return err
	}
	var bundle bytes.Buffer
	_, digest, err := WriteBundle(&bundle, state, verdict.Trial, time.Now(), render)
	must(t, err)
	again, _, err := Verify(strings.NewReader(bundle.String()), digest, Signing{}, 1<<30, render)
	must(t, err)
	hasSameFigure := *again.Clauses[0].Figure == *verdict.Clauses[0].Figure
	if again.Status != results.Pass || !hasSameFigure || fmt.Sprint(again.Jobs) != fmt.Sprint(verdict.Jobs) {
		t.Errorf("the bundle gives %+v", again.Clauses)
	}
}
