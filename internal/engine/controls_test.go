package engine_test

import (
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

type targetProbe = func(ctx context.Context, target string) results.Finding

func TestOnlyAProberThatReachesNothingIsBlind(t *testing.T) {
	expect := func(want results.Status, controlIsUp func(at time.Duration) bool, probe targetProbe) {
		t.Helper()
		inVirtualTime(t, func(r *rig) {
			r.probe = func(ctx context.Context, _, target string) results.Finding { return probe(ctx, target) }
			plan := r.plan("timeout: 20s")
			began := time.Now()
			plan.Config.Controls = []address.Endpoint{{Host: "up", Port: 1}, {Host: "dead", Port: 1}}
			run := r.once(plan)
			dial := func(ctx context.Context, _, target string) (net.Conn, error) {
				if target == "up:1" && controlIsUp(time.Since(began)) {
					conn, _ := net.Pipe()
					return conn, nil
				}
				<-ctx.Done()
				return nil, errors.Join(ctx.Err(), os.ErrDeadlineExceeded)
			}
			run.DialControlsWith(dial)
			if controlIsUp(0) { // as a daemon has seen it
				run.TryControls(r.t.Context())
			}
			found := run.Run(r.t.Context())
			if found.States[0].Verdict.Status != want {
				r.t.Errorf("want %s, got %+v", want, found.States[0].Verdict.Finding)
			}
		})
	}
	always := func(time.Duration) bool { return true }
	never := func(time.Duration) bool { return false }
	hangs := func(ctx context.Context, _ string) results.Finding { return hang(ctx) }
	expect(results.Fail, always, hangs)
	expect(results.Unknown, never, hangs)
	expect(results.Unknown, func(at time.Duration) bool { return at > 15*time.Second }, hangs)
	isRejected := func(context.Context, string) results.Finding { return fault.Fail(results.ReasonAuth, "", "no").Finding }
	expect(results.Fail, never, isRejected)
	oneAnswers := func(after, othersGiveUp time.Duration) targetProbe {
		return func(ctx context.Context, target string) results.Finding {
			if target == "a" {
				time.Sleep(after)
				return fault.Pass("fine")
			}
			ctx, cancel := context.WithTimeout(ctx, othersGiveUp)
			defer cancel()
			return hang(ctx)
		}
	}
	expect(results.Fail, never, oneAnswers(0, time.Minute))
	// The uplink is cut in the middle of the round.
	expect(results.Unknown, func(at time.Duration) bool { return at == 0 }, oneAnswers(0, time.Minute))
	// The uplink comes back while the controls are being tried.
	expect(results.Unknown, func(at time.Duration) bool { return at > 3*time.Second }, oneAnswers(4*time.Second, 5500*time.Millisecond))
}

func TestAHangThatABackOffRepeatsIsJudgedByWhenItHappened(t *testing.T) {
	for cutFor, want := range map[time.Duration]results.Status{0: results.Fail, 8 * time.Second: results.Unknown} {
		inVirtualTime(t, func(r *rig) {
			plan := r.plan("timeout: 10s")
			plan.Config.Controls = []address.Endpoint{{Host: "up", Port: 1}}
			hungAt := time.Now()
			repeat := func(context.Context) probes.Observation {
				hung := fault.Result(fault.Fail(results.ReasonTimeout, "session", "no answer"))
				return probes.Observation{Result: hung, Held: true, TriedAt: hungAt}
			}
			plan.Checks[0].Tasks = func(context.Context, probes.Round) ([]probes.Task, error) {
				return []probes.Task{{Target: "a", Run: repeat}}, nil
			}
			run := r.once(plan)
			run.DialControlsWith(func(context.Context, string, string) (net.Conn, error) {
				if time.Since(hungAt) < cutFor {
					return nil, os.ErrDeadlineExceeded
				}
				conn, _ := net.Pipe()
				return conn, nil
			})
			for range 3 {
				time.Sleep(4 * time.Second)
				run.TryControls(r.t.Context())
			}
			time.Sleep(2 * time.Second)
			got := run.Run(r.t.Context()).States[0].Verdict.Finding
			if got.Status != want {
				r.t.Errorf("cut off for %v: want %s, got %+v", cutFor, want, got)
			}
		})
	}
}
