package report

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

var epoch = time.Date(2025, 3, 9, 0, 0, 0, 0, time.UTC)

// office is a store with the source that reads it.
type office struct {
	testing.TB
	Source
}

func newOffice(t testing.TB, checks ...string) *office {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	return &office{t, Source{Store: state, Vantage: "v", Rules: config.DefaultRules(), Checks: checks, Now: epoch.AddDate(2, 0, 0)}}
}

func (o *office) must(err error) {
	o.Helper()
	if err != nil {
		o.Fatal(err)
	}
}

func (o *office) verdict(check string, status results.Status, from, until time.Duration) results.Result {
	return results.Result{
		Check: check, Vantage: o.Vantage, Origin: results.Scheduled, Finding: results.Finding{Status: status}, Start: epoch.Add(from), ValidUntil: epoch.Add(until),
	}
}

func (o *office) add(check string, status results.Status, from, until time.Duration) {
	o.Store.Add(o.verdict(check, status, from, until))
}

func span(from, to time.Duration) results.Period {
	return results.Period{From: epoch.Add(from), To: epoch.Add(to)}
}

func (o *office) window(period results.Period, notice time.Duration, checks ...string) {
	o.must(o.Store.AddOverlay(store.Overlay{Windows: []health.Window{{ID: fmt.Sprint(period, checks), Period: period, Declared: period.From.Add(-notice), Checks: checks}}}))
}

func (o *office) report(period results.Period) Report {
	o.Helper()
	o.must(o.Store.Flush())
	books, err := o.Open(nil, period)
	o.must(err)
	return books.Report(nil)
}

const hour, day = time.Hour, 24 * time.Hour

func TestTheARGOVectorAndOtherRules(t *testing.T) {
	o := newOffice(t, "c")
	o.add("c", results.Pass, 0, 18*hour)
	o.add("c", results.Fail, 18*hour, 22*hour)
	o.window(span(19*hour, 22*hour), hour)
	expect := func(want string) {
		t.Helper()
		line := o.report(span(0, day)).Checks[0]
		if got := fmt.Sprint(line.Availability, line.Reliability, line.AvailabilityWorst, line.AvailabilityBest, line.Coverage); got != want {
			t.Errorf("want %s, got %s", want, got)
		}
	}
	expect("81.81818% 94.73684% 75% 83.33333% 91.66666%")
	o.Rules.Unknown = config.CountAsDown
	expect("75% 85.71428% 75% 83.33333% 91.66666%")
	o.Rules.Unknown = config.CountAsExcluded
	o.Rules.Scheduled = config.CountAsExcluded
	expect("94.73684% 94.73684% 85.71428% 95.23809% 91.66666%")
	o.Rules.Notice = 86400
	expect("81.81818% 81.81818% 75% 83.33333% 91.66666%")
}

func TestAMissByAMillisecondIsAMiss(t *testing.T) {
	o := newOffice(t, "c")
	o.Rules.Targets = []config.AvailabilityTarget{{Of: "c", AtLeast: 0.995}}
	o.add("c", results.Pass, 0, 400*day)
	o.add("c", results.Fail, 199*day, 400*day)
	if line := o.report(span(0, 200*day)).Checks[0]; !line.Target.Met || line.Availability.String() != "99.5%" {
		t.Errorf("exactly on the target: %+v", line.Ratios)
	}
	if line := o.report(span(0, 200*day+time.Millisecond)).Checks[0]; line.Target.Met || line.Availability.String() != "99.49999%" {
		t.Errorf("just below it: %+v", line.Ratios)
	}
}

func TestMonthsFollowTheClockOverDaylightSaving(t *testing.T) {
	o := newOffice(t, "c")
	o.Rules.Timezone = "Europe/London"
	o.Rules.MonthDay = 15
	o.Rules.MonthMinute = 8 * 60
	o.add("c", results.Pass, 0, 400*day)
	for month, want := range map[time.Month]time.Duration{time.March: 31*day - hour, time.October: 31*day + hour} {
		from, to := o.Rules.Month(2025, month)
		if line := o.report(results.Period{From: from, To: to}).Checks[0]; line.Up.Duration() != want || line.Unknown != 0 || to.Hour() != 8 {
			t.Errorf("%s: %v up until %v", month, line.Up.Duration(), to)
		}
	}
}

// naive says what each second was, from nothing but the definitions.
func naive(verdicts []results.Result, windows []results.Period, at time.Time) string {
	var last results.Result
	for _, verdict := range verdicts {
		isLater := verdict.Start.After(last.Start) || (verdict.Start.Equal(last.Start) &&
			(verdict.Status.WorseThan(last.Status) || (verdict.Status == last.Status && verdict.ValidUntil.After(last.ValidUntil))))
		if !verdict.Start.After(at) && isLater {
			last = verdict
		}
	}
	switch {
	case slices.ContainsFunc(windows, func(window results.Period) bool { return window.Holds(at) }):
		return "scheduled"
	case !at.Before(last.ValidUntil):
		return "missing"
	case last.Status.Up():
		return "up"
	case last.Status == results.Fail:
		return "down"
	}
	return "unknown"
}

func firstOf(states []string, order ...string) string {
	return order[slices.IndexFunc(order, func(state string) bool { return slices.Contains(states, state) })]
}

// arbitraryHistory lies around a midnight, and has gaps, ties and a clock that is stepped either way.
func (o *office) arbitraryHistory(random *rand.Rand, check string) (verdicts []results.Result, windows []results.Period) {
	seconds := func(most int) time.Duration { return time.Duration(random.IntN(most)) * time.Second }
	status := results.Pass
	for at := day - 600*time.Second; at < day+600*time.Second; at += seconds(30) {
		if random.IntN(4) == 0 {
			status = results.Statuses()[random.IntN(4)]
		}
		if random.IntN(30) == 0 {
			at += seconds(400) - 200*time.Second
		}
		verdicts = append(verdicts, o.verdict(check, status, at, at+seconds(70)))
		o.Store.Add(verdicts[len(verdicts)-1])
		noise := o.verdict(check, results.Fail, at, at+hour)
		noise.Target = "t"
		if random.IntN(2) == 0 {
			noise.Target = ""
			noise.Origin = results.Adhoc
		}
		o.Store.Add(noise)
	}
	for range random.IntN(3) {
		from := day - 700*time.Second + seconds(1400)
		windows = append(windows, span(from, from+time.Second+seconds(200)))
		o.window(windows[len(windows)-1], 0, check)
	}
	return verdicts, windows
}

func TestTheLedgerAgreesWithASecondBySecondModelBeforeAndAfterPruning(t *testing.T) {
	o := newOffice(t)
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 6))
		a := fmt.Sprint("a", seed)
		b := fmt.Sprint("b", seed)
		o.Checks = []string{a, b}
		o.Rules.Services = []config.Service{{Name: "all", Members: []string{a, b}}, {Name: "any", Any: true, Members: []string{a, b}}}
		aVerdicts, aWindows := o.arbitraryHistory(random, a)
		bVerdicts, bWindows := o.arbitraryHistory(random, b)
		period := span(day-time.Duration(random.IntN(800))*time.Second, day+time.Duration(1+random.IntN(800))*time.Second)
		want := map[string]Millis{}
		for at := period.From; at.Before(period.To); at = at.Add(time.Second) {
			each := []string{naive(aVerdicts, aWindows, at), naive(bVerdicts, bWindows, at)}
			for name, state := range map[string]string{
				a: each[0], b: each[1], "all": firstOf(each, "down", "scheduled", "missing", "unknown", "up"), "any": firstOf(each, "up", "down", "unknown", "scheduled", "missing"),
			} {
				want[name+state] += 1000
			}
		}
		var first []byte
		for _, prunedUntil := range []time.Duration{0, 0, day, 2 * day} { // raw, from summaries, half pruned, all pruned
			o.must(o.Store.Prune(t.Context(), epoch.Add(prunedUntil)))
			figures := o.report(period)
			for _, line := range append(figures.Checks, figures.Services...) {
				name, inOutages := line.Name(), Millis(0)
				for _, outage := range line.Outages {
					inOutages += outage.Down
				}
				if got := [...]Millis{line.Up, line.Down, line.Scheduled, line.Unknown, inOutages}; got != [...]Millis{
					want[name+"up"], want[name+"down"], want[name+"scheduled"], want[name+"unknown"] + want[name+"missing"], want[name+"down"],
				} {
					t.Fatalf("seed %d, pruned for %v, %s: got %v, want %v", seed, prunedUntil, name, got, want)
				}
			}
			if text, _ := json.Marshal(figures); first == nil {
				first = text
			} else if string(text) != string(first) {
				t.Fatalf("seed %d: pruning for %v changed\n%s\nto\n%s", seed, prunedUntil, first, text)
			}
		}
		o.must(o.Store.Scan(a, o.Vantage, results.AllTime(), func(results.Result) { t.Fatal("a raw result was left") }))
	}
}

func TestAServiceThatIsDownMayHideAMemberThatWasUp(t *testing.T) {
	o := newOffice(t, "a", "b")
	o.Rules.Services = []config.Service{{Name: "any", Any: true, Members: []string{"a", "b"}}}
	o.add("a", results.Fail, 0, day)
	if line := o.report(span(0, day)).Services[0]; line.Availability.String() != "0%" || line.AvailabilityBest.String() != "100%" {
		t.Errorf("got %+v", line.Ratios)
	}
}

func TestNodeAvailabilityIsInNodeHours(t *testing.T) {
	o := newOffice(t, "nodes")
	count := func(from time.Duration, total, available float64) {
		all := o.verdict("nodes", results.Pass, from, from+10*hour)
		all.Target = health.Everything
		all.Values = results.Measures{{Name: "total", Value: total}, {Name: "available", Value: available}}
		o.Store.Add(all)
		o.add("nodes", results.Pass, from, from+10*hour)
	}
	count(0, 100, 90)
	count(10*hour, 200, 200)
	o.add("nodes", results.Fail, 15*hour, 20*hour) // the controller is dead, so no node is counted
	o.window(span(22*hour, day), 0)
	if got := o.report(span(0, day)).Checks[0].NodeHours; got.Up != 1900 || got.Down != 1100 || got.Unknown != 400 || got.Scheduled != 400 {
		t.Errorf("got %+v", got)
	}
}

func TestAJobCountsOnceAndItsWaitIsBusyTime(t *testing.T) {
	o := newOffice(t, "job")
	see := func(at time.Duration, token string, status results.Status, reason results.Reason, seconds float64) {
		result := o.verdict("job", status, at, at+2*hour)
		result.Reason = reason
		result.Seconds = seconds
		result.Notes = results.Notes{{Name: "token", Value: token}}
		o.Store.Add(result)
	}
	see(22*hour, "a", results.Warn, results.ReasonBusy, 1)
	see(23*hour, "a", results.Fail, results.ReasonStalled, 2)
	see(25*hour, "a", results.Pass, "", 9000)
	see(26*hour, "b", results.Fail, results.ReasonNodeFail, 3)
	see(27*hour, "c", results.Warn, results.ReasonBusy, 4)
	line := o.report(span(0, 2*day)).Checks[0]
	if line.Jobs.JobCount != (health.JobCount{Passed: 1, Failed: 1, Undecided: 1}) || line.Busy.Duration() != 3*hour || line.Latency[0].Count != 1 || line.Latency[0].P50 != 9000 {
		t.Errorf("got %+v, %v busy, %+v", line.Jobs, line.Busy.Duration(), line.Latency)
	}
}

func TestPercentilesAreNeverLowAndAtMostALittleHigh(t *testing.T) {
	o := newOffice(t, "c")
	random := rand.New(rand.NewPCG(1, 2))
	var samples []float64
	for at := time.Duration(0); at < 3*day; at += time.Minute {
		result := o.verdict("c", results.Pass, at, at+time.Minute)
		result.Seconds = random.ExpFloat64()
		if at >= 5*hour && at < 60*hour {
			samples = append(samples, result.Seconds)
		}
		o.Store.Add(result)
	}
	for _, prunedUntil := range []time.Duration{0, 3 * day} {
		o.must(o.Store.Flush())
		o.must(o.Store.Prune(t.Context(), epoch.Add(prunedUntil)))
		got := o.report(span(5*hour, 60*hour)).Checks[0].Latency[0]
		for i, want := range results.Percentiles(samples, 0.5, 0.95, 0.99, 1) {
			if have := []float64{got.P50, got.P95, got.P99, got.Max}[i]; have < want*0.9995 || have > want*1.045 || got.Count != int64(len(samples)) {
				t.Errorf("want %v of %d, got %+v", want, len(samples), got)
			}
		}
	}
}

func TestNotesAdjustAFigureOnlyWhileUndisputedAndReachWhatFailedWithIt(t *testing.T) {
	o := newOffice(t, "dns", "login")
	o.Rules.Checks = []config.CheckRule{{Name: "login", Needs: []string{"dns"}, After: 1}}
	for _, check := range o.Checks {
		o.add(check, results.Pass, 0, day)
		o.add(check, results.Fail, 10*hour, day)
		o.add(check, results.Pass, 14*hour, day)
	}
	expect := func(party config.Party, disputed bool, want string) {
		t.Helper()
		o.Now = o.Now.Add(hour)
		note := health.Note{Check: "dns", Vantage: "v", Period: span(10*hour, 11*hour), Responsible: party, Disputed: disputed, Written: o.Now}
		o.must(o.Store.AddOverlay(store.Overlay{Notes: []health.Note{note}}))
		figures := o.report(span(0, day))
		for _, line := range figures.Checks {
			if got := fmt.Sprint(len(figures.Incidents), line.Availability, line.Adjusted.Availability, line.Adjusted.Disputed.Duration()); got != want {
				t.Errorf("%s: want %s, got %s", line.Check, want, got)
			}
		}
	}
	expect("outside", false, "1 83.33333% 100% 0s")
	expect("outside", true, "1 83.33333% 83.33333% 4h0m0s")
	expect("vendor", false, "1 83.33333% 83.33333% 0s")
}

func TestANoteCoversNoLaterFailureOfAnotherKind(t *testing.T) {
	o := newOffice(t, "c")
	o.add("c", results.Fail, 0, hour)
	o.add("c", results.Fail, 5*hour, 7*hour)
	o.must(o.Store.AddOverlay(store.Overlay{Notes: []health.Note{{Check: "c", Vantage: "v", Period: span(0, time.Second), Responsible: "outside"}}}))
	if figures := o.report(span(0, day)); figures.Checks[0].Adjusted.Excused.Duration() != hour || len(figures.Warnings) != 1 {
		t.Errorf("got %+v, %q", figures.Checks[0].Adjusted, figures.Warnings)
	}
}

func TestAnOutageInARepeatedHourIsWholeAndOpen(t *testing.T) {
	o := newOffice(t, "c")
	for at := time.Duration(0); at < hour; at += time.Minute {
		o.add("c", results.Pass, at+time.Second, at+2*time.Minute)
		if at < hour/2 {
			o.add("c", results.Fail, at, at+2*time.Minute)
		}
	}
	o.must(o.Store.AddOverlay(store.Overlay{Steps: []store.ClockStep{{Vantage: "v", At: epoch, Seconds: -3600}}}))
	o.Now = epoch.Add(hour / 2)
	if figures := o.report(span(0, hour/2)); figures.Checks[0].Up != 0 || len(figures.Incidents) != 1 || figures.Incidents[0].Standing != health.Open {
		t.Errorf("got %+v, %+v", figures.Checks[0].Ratios, figures.Incidents)
	}
}

// BenchmarkYear reports on 200 series at one result a minute, beside a scan that only reads the raw results.
func BenchmarkYear(b *testing.B) {
	const series, minutes = 200, 365 * 24 * 60
	o := newOffice(b)
	random := rand.New(rand.NewPCG(3, 4))
	for i := range series {
		o.Checks = append(o.Checks, fmt.Sprint("c", i))
		failing := 0
		for minute := range time.Duration(minutes) {
			result := o.verdict(o.Checks[i], results.Pass, minute*time.Minute, (minute+2)*time.Minute)
			result.Seconds = float64(1000+random.IntN(9000)) / 1e5
			if failing == 0 && random.IntN(1000) == 0 {
				failing = 1 + random.IntN(9)
			}
			if failing > 0 {
				result.Status = results.Fail
				result.Reason = results.ReasonTimeout
				failing = failing - 1
			}
			o.Store.Add(result)
			if minute%100_000 == 0 {
				o.must(o.Store.Flush())
			}
		}
	}
	o.must(o.Store.Flush())
	o.must(o.Store.Summarise(b.Context()))
	year := span(0, minutes*time.Minute)
	started, failures := time.Now(), 0
	for _, check := range o.Checks {
		o.must(o.Store.Scan(check, o.Vantage, year, func(result results.Result) {
			if result.Status == results.Fail {
				failures++
			}
		}))
	}
	scan := time.Since(started)
	var figures Report
	for b.Loop() {
		figures = o.report(year)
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
