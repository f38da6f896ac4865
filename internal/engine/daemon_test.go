package engine_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"

	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

func TestStartsAreSpreadAndSurviveReloadsAndRestarts(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		for round := range 12 { // more often than the interval, which would starve a timer that started afresh
			r.apply("every: 1h", "every: 1h", "every: 1h", fmt.Sprintf("every: 1h, timeout: %ds", round+1))
			if round%2 == 1 {
				r.stop()
				r.apply("every: 1h", "every: 1h", "every: 1h", "every: 1h")
			}
			time.Sleep(25 * time.Minute)
		}
		offsets := map[time.Duration]bool{}
		for _, check := range []string{"c0", "c1", "c2"} {
			verdicts := r.resultsOf(check, "")
			if first := verdicts[0].Start; first.Sub(first.Truncate(time.Hour)) > 3*time.Second {
				t.Errorf("%s first ran at %v", check, first)
			}
			r.expectSpacing(verdicts[1:], time.Hour, 5)
			offsets[verdicts[1].Start.Sub(verdicts[0].Start).Round(time.Minute)] = true
			if want := verdicts[3].Start; verdicts[1].ValidUntil.Before(want) || verdicts[1].ValidUntil.Sub(want) > 12*time.Second {
				t.Errorf("%s: valid until %v, with the next start but one at %v", check, verdicts[1].ValidUntil, want)
			}
		}
		if len(offsets) != 3 {
			t.Errorf("the starts are not spread: %v", offsets)
		}
	})
}

func TestCron(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.apply(`cron: "7 * * * *"`)
		time.Sleep(3 * time.Hour)
		r.expectSpacing(r.resultsOf("c0", ""), time.Hour, 3)
		if start := r.resultsOf("c0", "")[0].Start; start.Minute() != 7 {
			t.Errorf("it ran at %v", start)
		}
	})
}

func TestASlowTargetDelaysNoOtherAndIsNeverProbedTwiceAtOnce(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, target string) results.Finding {
			if target == "a" {
				return hang(ctx)
			}
			return fault.Pass("fine")
		}
		r.apply("every: 1s, timeout: 4500ms, quorum: 1")
		time.Sleep(30 * time.Second)
		r.expectSpacing(r.resultsOf("c0", "b"), time.Second, 29)
		r.expectSpacing(r.resultsOf("c0", "a"), 5*time.Second, 5)
		r.expectSpacing(r.resultsOf("c0", ""), time.Second, 25)
		if verdict := r.resultsOf("c0", "")[7]; verdict.Status != results.Warn || verdict.Reason != results.ReasonTimeout {
			t.Errorf("got %+v", verdict.Finding)
		}
	})
}

func TestAPanicIsOneUnknownAndADependencyBlocks(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(_ context.Context, check, target string) results.Finding {
			if check == "c0" && target == "a" {
				panic("oops")
			}
			return fault.Fail(results.ReasonRefused, "", "no").Finding
		}
		r.apply("every: 5s", "every: 5s, needs: c0", "every: 5s, needs: c1")
		time.Sleep(20 * time.Second)
		states := r.daemon.Snapshot(time.Now()).States
		hasSurvivedPanic := states[0].Targets[0].Reason == results.ReasonProber && states[0].Verdict.Status == results.Fail
		areOthersBlocked := states[1].Verdict.Reason == results.ReasonBlocked && states[2].Verdict.Reason == results.ReasonBlocked
		if !hasSurvivedPanic || !areOthersBlocked {
			t.Errorf("got %+v", states)
		}
	})
}

func TestOnceRunsChecksTogetherAndItsDeadlineBlamesNobody(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, _ string) results.Finding { return hang(ctx) }
		plan := r.plan("timeout: 50s", "timeout: 50s", "timeout: 1h")
		started := time.Now()
		states := r.once(plan).Run(r.t.Context()).States
		haveTimedOut := states[0].Verdict.Status == results.Fail && states[1].Verdict.Status == results.Fail
		if !haveTimedOut || states[2].Verdict.Status != results.Unknown || time.Since(started) != time.Minute {
			t.Errorf("after %v: %+v", time.Since(started), states)
		}
	})
}

func TestAStopInMidRoundRecordsNoVerdict(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.probe = func(ctx context.Context, _, target string) results.Finding {
			if target == "a" {
				return hang(ctx)
			}
			return fault.Pass("fine")
		}
		r.apply("every: 1s, timeout: 1h, quorum: 1")
		time.Sleep(3 * time.Second)
		r.stop()
		if len(r.resultsOf("c0", "b")) == 0 || len(r.resultsOf("c0", "")) > 0 {
			t.Errorf("got %+v", r.seen)
		}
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
		verdicts := r.resultsOf("c0", "")
		mended := slices.IndexFunc(verdicts, func(verdict results.Result) bool { return !verdict.Start.Before(outage.To) })
		begun := slices.IndexFunc(verdicts, func(verdict results.Result) bool { return !verdict.Start.Before(outage.From) })
		r.expectSpacing(verdicts[begun:mended+1], 30*time.Second, 35)
		r.expectSpacing(verdicts[mended+1:], 2*time.Minute, 8)
	})
}

func TestTheDaemonPrunesAndNoFigureChanges(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		r.topKeys = "keep_results: 1d\n"
		r.apply("every: 1h")
		firstDay := results.Period{From: time.Now(), To: time.Now().Add(24 * time.Hour)}
		time.Sleep(25 * time.Hour)
		before := r.tally("c0", firstDay)
		time.Sleep(25 * time.Hour)
		var rawOfFirstDay, rawOfLaterDays int
		r.must(r.store.Scan("c0", "v", results.AllTime(), func(result results.Result) {
			if firstDay.Holds(result.Start) {
				rawOfFirstDay++
			} else {
				rawOfLaterDays++
			}
		}))
		after := r.tally("c0", firstDay)
		if after != before || after.Up() == 0 || rawOfFirstDay > 0 || rawOfLaterDays < 72 {
			t.Errorf("%v became %v, with %d raw results of that day and %d later", before, after, rawOfFirstDay, rawOfLaterDays)
		}
	})
}

func TestACheckThatCannotTellAfterAFailureLooksOnceMoreSoon(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		mended := time.Now().Add(20 * time.Minute)
		var wasUnknown atomic.Bool
		r.probe = func(_ context.Context, _, target string) results.Finding {
			switch {
			case time.Now().Before(mended):
				return fault.Fail(results.ReasonRefused, "", "no").Finding
			case target == "a" && wasUnknown.CompareAndSwap(false, true):
				return fault.Unknown(results.ReasonUntested, "", "not yet").Finding
			}
			return fault.Pass("fine")
		}
		r.apply("every: 15m")
		time.Sleep(time.Hour)
		verdicts := r.resultsOf("c0", "")
		pass := slices.IndexFunc(verdicts, func(verdict results.Result) bool { return verdict.Status == results.Pass })
		if pass < 1 || verdicts[pass-1].Status != results.Unknown || verdicts[pass].Start.Sub(verdicts[pass-1].Start) > time.Minute {
			t.Errorf("got %+v", verdicts)
		}
	})
}

func TestALookThatHadToBeLeftOutIsMadeLater(t *testing.T) {
	inVirtualTime(t, func(r *rig) {
		var mounted, mayCall atomic.Bool
		observe := func(context.Context) probes.Observation {
			if !mounted.Load() {
				return probes.Observation{Result: fault.Result(fault.Fail(results.ReasonNotMounted, "", "no"))}
			}
			return probes.Observation{Result: results.Result{Finding: fault.Pass("fine")}}
		}
		planWith := func(run func(context.Context) probes.Observation) *probes.Plan {
			plan := r.plan("every: 6h")
			plan.Checks[0].Tasks = func(context.Context, probes.Round) ([]probes.Task, error) { return []probes.Task{{Run: run}}, nil }
			return plan
		}
		mounted.Store(true)
		mayCall.Store(true)
		r.startDaemon(clockwork.NewRealClock(), r)
		r.must(r.daemon.Apply(planWith(func(ctx context.Context) probes.Observation {
			if !mayCall.Load() {
				return probes.Observation{Skipped: true}
			}
			return observe(ctx)
		})))
		time.Sleep(time.Minute)

		mounted.Store(false)
		mayCall.Store(false)
		r.once(planWith(observe)).Run(r.t.Context())
		r.must(r.store.Flush())
		time.Sleep(90 * time.Second)
		mayCall.Store(true)
		time.Sleep(time.Minute)
		verdicts := r.resultsOf("c0", "")
		if len(verdicts) < 2 || verdicts[1].Reason != results.ReasonNotMounted {
			t.Errorf("got %+v", verdicts)
		}
	})
}
