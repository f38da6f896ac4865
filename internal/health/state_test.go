package health

import (
	"testing"
	"time"

	"hpcanary/results"
)

func TestCurrentPrefersWhatStillHolds(t *testing.T) {
	now := time.Date(2027, 3, 9, 12, 0, 0, 0, time.UTC)
	round := func(status results.Status, started, until time.Duration) []results.Result {
		verdict := results.Result{Check: "login", Start: now.Add(started), ValidUntil: now.Add(until)}
		verdict.Status = status
		return []results.Result{verdict}
	}
	shows := func(want results.Status, reason results.Reason, rounds ...[]results.Result) {
		t.Helper()
		if got := Current([]string{"login"}, rounds, now)[0].Verdict; got.Status != want || got.Reason != reason {
			t.Errorf("got %+v", got.Finding)
		}
	}
	shows(results.Unknown, results.ReasonUntested)
	shows(results.Unknown, results.ReasonStale, round(results.Pass, -time.Hour, 0))
	shows(results.Unknown, results.ReasonStale, round(results.Pass, time.Hour, 2*time.Hour))
	shows(results.Pass, "", round(results.Fail, -time.Hour, time.Hour), round(results.Pass, -time.Minute, time.Minute))
	shows(results.Fail, "", round(results.Fail, -time.Hour, time.Hour), round(results.Pass, -time.Minute, -time.Second))
}
