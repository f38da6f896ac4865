package engine_test

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// steppedClock is a wall clock that can be set, while timers go on as they were.
type steppedClock struct {
	clockwork.Clock
	offset atomic.Int64
}

func (c *steppedClock) Now() time.Time {
	return time.Now().Round(0).Add(time.Duration(c.offset.Load()))
}

func (r *rig) tally(check string, period results.Period) health.Tally {
	r.must(r.store.Flush())
	account, err := r.store.Account(check, "v", period)
	r.must(err)
	return health.NewTimeline(account.Runs, nil, period).Tally(period)
}

func TestN3AGapIsUnknownAndChecksGoOnAfterAClockStep(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour, 0} {
		inVirtualTime(t, func(r *rig) {
			clock := &steppedClock{Clock: clockwork.NewRealClock()}
			r.startDaemon(clock, r)
			checks := []string{"every: 1m", `cron: "*/5 * * * *"`}
			r.apply(checks...)
			time.Sleep(10 * time.Minute)
			began := time.Now()
			time.Sleep(10 * time.Minute)
			if step == 0 { // the prober is stopped for an hour instead
				r.stop()
				time.Sleep(time.Hour)
				r.apply(checks...)
			}
			clock.offset.Store(int64(step))
			before := [...]int{len(r.of("c0", "")), len(r.of("c1", ""))}
			time.Sleep(20 * time.Minute)
			if every, cron := len(r.of("c0", ""))-before[0], len(r.of("c1", ""))-before[1]; every < 20 || every > 22 || cron < 3 || cron > 5 {
				t.Errorf("in 20 minutes after a step of %v, there were %d and %d rounds", step, every, cron)
			}
			period := results.Period{From: began, To: results.Later(clock.Now(), began.Add(10*time.Minute))}
			tally := r.tally("c0", period)
			gap := map[bool]time.Duration{true: time.Hour}[step >= 0]
			unknown := time.Duration(tally.Unknown()) * time.Millisecond
			if unknown > gap+time.Minute || unknown < gap-3*time.Minute || tally[health.TimeDown] > 0 || tally.Total() != period.Length().Milliseconds() {
				t.Errorf("after a step of %v: %v", step, tally)
			}
			if overlay, _ := r.store.Overlay(); step != 0 && (len(overlay.Steps) != 1 || overlay.Steps[0].Seconds != step.Seconds()) {
				t.Errorf("the step of %v was kept as %+v", step, overlay.Steps)
			}
		})
	}
}

func TestCronKeepsTheHourThatAutumnRepeats(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		time.Sleep(time.Until(time.Date(2000, 10, 28, 22, 30, 0, 0, time.UTC)))
		r.top = "timezone: Europe/Berlin\n"
		r.apply(`cron: "0 * * * *"`)
		time.Sleep(5 * time.Hour)
		r.expectSpacing(r.of("c0", ""), time.Hour, 5)
	})
}

func TestACheapCheckRunsFasterOnlyWhileItFails(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		outage := results.Period{From: time.Now().Add(20 * time.Minute), To: time.Now().Add(40*time.Minute + 7*time.Second)}
		r.probe = func(context.Context, string, string) results.Finding {
			if outage.Holds(time.Now()) {
				return fault.Fail(results.ReasonRefused, "", "no").Finding
			}
			return fault.Pass("fine")
		}
		r.apply("every: 2m")
		time.Sleep(time.Hour)
		verdicts := r.of("c0", "")
		mended := slices.IndexFunc(verdicts, func(verdict results.Result) bool { return !verdict.Start.Before(outage.To) })
		r.expectSpacing(slices.DeleteFunc(slices.Clone(verdicts[:mended+1]), func(verdict results.Result) bool { return verdict.Start.Before(outage.From) }), 30*time.Second, 35)
		r.expectSpacing(verdicts[mended+1:], 2*time.Minute, 8)
	})
}

func TestOnlyAProberThatReachesNothingIsBlind(t *testing.T) {
	expect := func(want results.Status, controlIsUp func(at time.Duration) bool, probe func(ctx context.Context, target string) results.Finding) {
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
			if found := run.Run(r.t.Context()); found.States[0].Verdict.Status != want {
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
	expect(results.Fail, never, func(context.Context, string) results.Finding { return fault.Fail(results.ReasonAuth, "", "no").Finding })
	oneAnswers := func(after, othersGiveUp time.Duration) func(context.Context, string) results.Finding {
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
	// The uplink is cut in mid-round; and it is back in the middle of a look at the controls.
	expect(results.Unknown, func(at time.Duration) bool { return at == 0 }, oneAnswers(0, time.Minute))
	expect(results.Unknown, func(at time.Duration) bool { return at > 3*time.Second }, oneAnswers(4*time.Second, 5500*time.Millisecond))
}

func TestTheDaemonPrunesAndNoFigureChanges(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.top = "keep_results: 1d\n"
		r.apply("every: 1h")
		firstDay := results.Period{From: time.Now(), To: time.Now().Add(24 * time.Hour)}
		time.Sleep(25 * time.Hour)
		before := r.tally("c0", firstDay)
		time.Sleep(25 * time.Hour)
		raw := map[bool]int{}
		r.must(r.store.Scan("c0", "v", results.AllTime(), func(result results.Result) { raw[firstDay.Holds(result.Start)]++ }))
		if after := r.tally("c0", firstDay); after != before || after.Up() == 0 || raw[true] > 0 || raw[false] < 72 {
			t.Errorf("%v became %v, with the raw results %v", before, after, raw)
		}
	})
}
