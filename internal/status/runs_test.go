package status

import (
	"log/slog"
	"reflect"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/results"
)

func TestOldWarningsTakeNoRoomAndIncidentsStay(t *testing.T) {
	findings := []results.Finding{
		{Status: results.Pass},
		{Status: results.Warn, Reason: results.ReasonProber},
		{Status: results.Warn, Reason: results.ReasonBusy},
	}
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	minute := func(count int) time.Time { return start.Add(time.Duration(count) * time.Minute) }
	var runs []health.Run
	for i := range 10_000 {
		finding := findings[i%3]
		if i%1000 > 994 {
			finding = results.Finding{Status: results.Fail, Reason: results.ReasonHung}
		}
		runs = extend(runs, results.Result{Finding: finding, Start: minute(i), ValidUntil: minute(i + 2)})
	}
	fewer := compact(runs, minute(9900))
	recent := results.Period{From: minute(9900), To: minute(10_000)}
	areRecentSame := reflect.DeepEqual(health.During(fewer, recent), health.During(runs, recent))
	if len(fewer) > 150 || !areRecentSame {
		t.Errorf("%d runs became %d, or the recent ones changed", len(runs), len(fewer))
	}
	incidents := func(runs []health.Run) []health.Incident {
		return health.Record{Runs: map[string][]health.Run{"c": runs}, Rules: config.DefaultRules()}.Incidents(minute(10_000))
	}
	if got, want := incidents(fewer), incidents(runs); len(want) != 10 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestACheckThatLeavesTheConfigIsForgottenWithoutTheStore(t *testing.T) {
	s := New(nil, slog.New(slog.DiscardHandler))
	for _, check := range []string{"kept", "gone"} {
		s.Observe(results.Result{Check: check, Finding: results.Finding{Status: results.Pass}, Start: time.Now()})
	}
	s.Apply(planOf(t, "kept"))
	if len(s.runs.current()) != 1 || s.runs.current()["kept"] == nil {
		t.Errorf("got %+v", s.runs.current())
	}
}
