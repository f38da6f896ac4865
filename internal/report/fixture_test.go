package report

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/store"
	"hpcanary/results"
)

var epoch = time.Date(2025, 3, 9, 0, 0, 0, 0, time.UTC)

// fixture is a store with the source that reads it.
type fixture struct {
	testing.TB
	Source
}

func newFixture(t testing.TB, checks ...string) *fixture {
	t.Helper()
	state, err := store.Open(t.TempDir(), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = state.Close() })
	source := Source{Store: state, Vantage: "v", Rules: config.DefaultRules(), Checks: checks, Now: epoch.AddDate(2, 0, 0)}
	return &fixture{TB: t, Source: source}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) verdict(check string, status results.Status, from, until time.Duration) results.Result {
	return results.Result{
		Check:      check,
		Vantage:    f.Vantage,
		Origin:     results.Scheduled,
		Finding:    results.Finding{Status: status},
		Start:      epoch.Add(from),
		ValidUntil: epoch.Add(until),
	}
}

func (f *fixture) add(check string, status results.Status, from, until time.Duration) {
	f.Store.Add(f.verdict(check, status, from, until))
}

func span(from, to time.Duration) results.Period {
	return results.Period{From: epoch.Add(from), To: epoch.Add(to)}
}

func (f *fixture) window(period results.Period, notice time.Duration, checks ...string) {
	window := health.Window{ID: fmt.Sprint(period, checks), Period: period, Declared: period.From.Add(-notice), Checks: checks}
	f.must(f.Store.AddOverlay(store.Overlay{Windows: []health.Window{window}}))
}

func (f *fixture) report(period results.Period) Report {
	f.Helper()
	f.must(f.Store.Flush())
	history, err := f.Open(nil, period)
	f.must(err)
	return history.Report(nil)
}

const hour, day = time.Hour, 24 * time.Hour
