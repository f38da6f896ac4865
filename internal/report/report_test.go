package report

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

func TestTheARGOVectorAndOtherRules(t *testing.T) {
	f := newFixture(t, "c")
	f.add("c", results.Pass, 0, 18*hour)
	f.add("c", results.Fail, 18*hour, 22*hour)
	f.window(span(19*hour, 22*hour), hour)
	expect := func(want string) {
		t.Helper()
		line := f.report(span(0, day)).Checks[0]
		got := fmt.Sprint(line.Availability, line.Reliability, line.AvailabilityWorst, line.AvailabilityBest, line.Coverage)
		if got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
	expect("81.81818% 94.73684% 75% 83.33333% 91.66666%")
	f.Rules.Unknown = config.CountAsDown
	expect("75% 85.71428% 75% 83.33333% 91.66666%")
	f.Rules.Unknown = config.CountAsExcluded
	f.Rules.Scheduled = config.CountAsExcluded
	expect("94.73684% 94.73684% 85.71428% 95.23809% 91.66666%")
	f.Rules.Notice = 86400
	expect("81.81818% 81.81818% 75% 83.33333% 91.66666%")
}

func TestAMissByAMillisecondIsAMiss(t *testing.T) {
	f := newFixture(t, "c")
	f.Rules.Targets = []config.AvailabilityTarget{{Of: "c", AtLeast: 0.995}}
	f.add("c", results.Pass, 0, 400*day)
	f.add("c", results.Fail, 199*day, 400*day)
	line := f.report(span(0, 200*day)).Checks[0]
	if !line.Target.Met || line.Availability.String() != "99.5%" {
		t.Errorf("exactly on the target: %+v", line.Ratios)
	}
	line = f.report(span(0, 200*day+time.Millisecond)).Checks[0]
	if line.Target.Met || line.Availability.String() != "99.49999%" {
		t.Errorf("just below it: %+v", line.Ratios)
	}
}

func TestMonthsFollowTheClockOverDaylightSaving(t *testing.T) {
	f := newFixture(t, "c")
	f.Rules.Timezone = "Europe/London"
	f.Rules.MonthDay = 15
	f.Rules.MonthMinute = 8 * 60
	f.add("c", results.Pass, 0, 400*day)
	for month, want := range map[time.Month]time.Duration{time.March: 31*day - hour, time.October: 31*day + hour} {
		from, to := f.Rules.Month(2025, month)
		line := f.report(results.Period{From: from, To: to}).Checks[0]
		if line.Up.Duration() != want || line.Unknown != 0 || to.Hour() != 8 {
			t.Errorf("%s: %v up until %v", month, line.Up.Duration(), to)
		}
	}
}

func TestAServiceThatIsDownMayHideAMemberThatWasUp(t *testing.T) {
	f := newFixture(t, "a", "b")
	f.Rules.Services = []config.Service{{Name: "any", Any: true, Members: []string{"a", "b"}}}
	f.add("a", results.Fail, 0, day)
	line := f.report(span(0, day)).Services[0]
	if line.Availability.String() != "0%" || line.AvailabilityBest.String() != "100%" {
		t.Errorf("got %+v", line.Ratios)
	}
}

func TestNodeAvailabilityIsInNodeHours(t *testing.T) {
	f := newFixture(t, "nodes")
	count := func(from time.Duration, total, available float64) {
		all := f.verdict("nodes", results.Pass, from, from+10*hour)
		all.Target = health.WholeMachine
		all.Values = results.Measures{{Name: "total", Value: total}, {Name: "available", Value: available}}
		f.Store.Add(all)
		f.add("nodes", results.Pass, from, from+10*hour)
	}
	count(0, 100, 90)
	count(10*hour, 200, 200)
	f.add("nodes", results.Fail, 15*hour, 20*hour) // the controller is dead, so no node is counted
	f.window(span(22*hour, day), 0)
	got := f.report(span(0, day)).Checks[0].NodeHours
	if got.Up != 1900 || got.Down != 1100 || got.Unknown != 400 || got.Scheduled != 400 {
		t.Errorf("got %+v", got)
	}
}

func TestAJobCountsOnceAndItsWaitIsBusyTime(t *testing.T) {
	f := newFixture(t, "job")
	see := func(at time.Duration, token string, status results.Status, reason results.Reason, seconds float64) {
		result := f.verdict("job", status, at, at+2*hour)
		result.Reason = reason
		result.Seconds = seconds
		result.Notes = results.Notes{{Name: results.NoteToken, Value: token}}
		f.Store.Add(result)
	}
	see(22*hour, "a", results.Warn, results.ReasonBusy, 1)
	see(23*hour, "a", results.Fail, results.ReasonStalled, 2)
	see(25*hour, "a", results.Pass, "", 9000)
	see(26*hour, "b", results.Fail, results.ReasonNodeFail, 3)
	see(27*hour, "c", results.Warn, results.ReasonBusy, 4)
	line := f.report(span(0, 2*day)).Checks[0]
	wantJobs := health.JobCount{Passed: 1, Failed: 1, Undecided: 1}
	whole := line.Latency[0]
	if line.Jobs.JobCount != wantJobs || line.Busy.Duration() != 3*hour || whole.Count != 1 || whole.P50 != 9000 {
		t.Errorf("got %+v, %v busy, %+v", line.Jobs, line.Busy.Duration(), line.Latency)
	}
}

func TestPercentilesAreNeverLowAndAtMostALittleHigh(t *testing.T) {
	f := newFixture(t, "c")
	random := rand.New(rand.NewPCG(1, 2))
	var samples []float64
	for at := time.Duration(0); at < 3*day; at += time.Minute {
		result := f.verdict("c", results.Pass, at, at+time.Minute)
		result.Seconds = random.ExpFloat64()
		if at >= 5*hour && at < 60*hour {
			samples = append(samples, result.Seconds)
		}
		f.Store.Add(result)
	}
	for _, prunedUntil := range []time.Duration{0, 3 * day} {
		f.must(f.Store.Flush())
		f.must(f.Store.Prune(t.Context(), epoch.Add(prunedUntil)))
		got := f.report(span(5*hour, 60*hour)).Checks[0].Latency[0]
		for i, want := range results.Percentiles(samples, 0.5, 0.95, 0.99, 1) {
			have := []float64{got.P50, got.P95, got.P99, got.Max}[i]
			if have < want*0.9995 || have > want*1.045 || got.Count != int64(len(samples)) {
				t.Errorf("want %v of %d, got %+v", want, len(samples), got)
			}
		}
	}
}

func TestNotesAdjustAFigureOnlyWhileUndisputedAndReachWhatFailedWithIt(t *testing.T) {
	f := newFixture(t, "dns", "login")
	f.Rules.Checks = []config.CheckRule{{Name: "login", Needs: []string{"dns"}, After: 1}}
	for _, check := range f.Checks {
		f.add(check, results.Pass, 0, day)
		f.add(check, results.Fail, 10*hour, day)
		f.add(check, results.Pass, 14*hour, day)
	}
	expect := func(party config.Party, disputed bool, want string) {
		t.Helper()
		f.Now = f.Now.Add(hour)
		note := health.Note{
			Check:       "dns",
			Vantage:     "v",
			Period:      span(10*hour, 11*hour),
			Responsible: party,
			Disputed:    disputed,
			Written:     f.Now,
		}
		f.must(f.Store.AddOverlay(store.Overlay{Notes: []health.Note{note}}))
		figures := f.report(span(0, day))
		for _, line := range figures.Checks {
			got := fmt.Sprint(len(figures.Incidents), line.Availability, line.Adjusted.Availability, line.Adjusted.Disputed.Duration())
			if got != want {
				t.Errorf("%s: want %s, got %s", line.Check, want, got)
			}
		}
	}
	expect("outside", false, "1 83.33333% 100% 0s")
	expect("outside", true, "1 83.33333% 83.33333% 4h0m0s")
	expect("vendor", false, "1 83.33333% 83.33333% 0s")
}

func TestANoteCoversNoLaterFailureOfAnotherKind(t *testing.T) {
	f := newFixture(t, "c")
	f.add("c", results.Fail, 0, hour)
	f.add("c", results.Fail, 5*hour, 7*hour)
	note := health.Note{Check: "c", Vantage: "v", Period: span(0, time.Second), Responsible: "outside"}
	f.must(f.Store.AddOverlay(store.Overlay{Notes: []health.Note{note}}))
	figures := f.report(span(0, day))
	if figures.Checks[0].Adjusted.Excused.Duration() != hour || len(figures.Warnings) != 1 {
		t.Errorf("got %+v, %q", figures.Checks[0].Adjusted, figures.Warnings)
	}
}

func TestAnOutageInARepeatedHourIsWholeAndOpen(t *testing.T) {
	f := newFixture(t, "c")
	for at := time.Duration(0); at < hour; at += time.Minute {
		f.add("c", results.Pass, at+time.Second, at+2*time.Minute)
		if at < hour/2 {
			f.add("c", results.Fail, at, at+2*time.Minute)
		}
	}
	f.must(f.Store.AddOverlay(store.Overlay{Steps: []store.ClockStep{{Vantage: "v", At: epoch, Seconds: -3600}}}))
	f.Now = epoch.Add(hour / 2)
	figures := f.report(span(0, hour/2))
	if figures.Checks[0].Up != 0 || len(figures.Incidents) != 1 || figures.Incidents[0].Standing != health.Open {
		t.Errorf("got %+v, %+v", figures.Checks[0].Ratios, figures.Incidents)
	}
}

// BenchmarkYear reports on 200 series at one result a minute, beside a scan that only reads the raw results.
func BenchmarkYear(b *testing.B) {
	const series, minutes = 200, 365 * 24 * 60
	f := newFixture(b)
	random := rand.New(rand.NewPCG(3, 4))
	for i := range series {
		f.Checks = append(f.Checks, fmt.Sprint("c", i))
		failing := 0
		for minute := range time.Duration(minutes) {
			result := f.verdict(f.Checks[i], results.Pass, minute*time.Minute, (minute+2)*time.Minute)
			result.Seconds = float64(1000+random.IntN(9000)) / 1e5
			if failing == 0 && random.IntN(1000) == 0 {
				failing = 1 + random.IntN(9)
			}
			if failing > 0 {
				result.Status = results.Fail
				result.Reason = results.ReasonTimeout
				failing--
			}
			f.Store.Add(result)
			if minute%100_000 == 0 {
				f.must(f.Store.Flush())
			}
		}
	}
	f.must(f.Store.Flush())
	f.must(f.Store.Summarise(b.Context()))
	year := span(0, minutes*time.Minute)
	started := time.Now()
	failures := 0
	for _, check := range f.Checks {
		f.must(f.Store.Scan(check, f.Vantage, year, func(result results.Result) {
			if result.Status == results.Fail {
				failures++
			}
		}))
	}
	scan := time.Since(started)
	var figures Report
	for b.Loop() {
		figures = f.report(year)
	}
	for _, line := range figures.Checks {
		failures -= int(line.Down.Duration() / time.Minute)
	}
	if failures != 0 {
		b.Fatalf("the scan and the report differ by %d minutes of downtime", failures)
	}
	b.ReportMetric(scan.Seconds(), "scan-s")
	b.ReportMetric(scan.Seconds()/(b.Elapsed().Seconds()/float64(b.N)), "times-faster")
}

func TestACrashInAReaderIsAnError(t *testing.T) {
	source := Source{Store: new(store.Store), Checks: []string{"c"}} // which panics, as it was never opened
	if _, err := source.Open(nil, span(0, day)); err == nil {
		t.Error("it gave figures")
	}
}
