package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

func TestJudge(t *testing.T) {
	judges := func(statuses string, quorum config.Quorum, want results.Status, cause string) {
		t.Helper()
		var targets []results.Result
		for i, status := range strings.Fields(statuses) {
			targets = append(targets, results.Result{Target: fmt.Sprint("n", i), Finding: results.Finding{Status: results.Status(status), Message: "so"}})
		}
		if got := Judge(targets, quorum); got.Status != want || !strings.Contains(got.Message, cause) {
			t.Errorf("%s: got %+v, want %s with %q", statuses, got, want, cause)
		}
	}
	one := config.Quorum{Count: 1}
	all := config.Quorum{Share: 1}
	judges("pass pass", one, results.Pass, "all 2")
	judges("pass warn", all, results.Warn, "n1")
	judges("pass unknown fail", one, results.Warn, "1 of 3 targets pass; n2")
	judges("fail unknown fail", one, results.Unknown, "n1")
	judges("unknown fail", one, results.Unknown, "n0")
	judges("pass unknown", all, results.Unknown, "n1")
	judges("unknown pass fail", all, results.Fail, "n2")
	judges("fail fail", one, results.Fail, "n0")
	judges("pass pass pass fail", config.Quorum{Share: 0.75}, results.Warn, "n3")
	judges("pass pass fail", config.Quorum{Share: 0.75}, results.Fail, "n2")
	judges("pass", config.Quorum{Count: 2}, results.Fail, "only 1")
	judges("", one, results.Unknown, "no target")
}

func TestLimitsLowerOnlyWhatIsUp(t *testing.T) {
	limits := []Limit{
		{Measure: "auth", Dimension: units.Seconds, Status: results.Warn, Ceiling: true, Bound: 1},
		{Measure: "auth", Dimension: units.Seconds, Status: results.Fail, Ceiling: true, Bound: 5},
		{Measure: "answers", Status: results.Warn, Bound: 3},
		{Measure: WholeTime, Dimension: units.Seconds, Status: results.Fail, Ceiling: true, Bound: 60},
	}
	gives := func(status results.Status, auth, answers, seconds float64, want string) {
		t.Helper()
		result := results.Result{Finding: results.Finding{Status: status}, Seconds: seconds}
		result.Phases.Set("auth", auth)
		result.Values.Set("answers", answers)
		Apply(limits, &result)
		if got := strings.Join(strings.Fields(fmt.Sprint(result.Status, " ", result.Reason, " ", result.Message)), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	gives(results.Pass, 1, 3, 60, "pass")
	gives(results.Pass, 2, 3, 2, "warn slow auth took 2s, above the limit of 1s")
	gives(results.Warn, 6, 2, 6, "fail slow auth took 6s, above the limit of 5s")
	gives(results.Pass, 0, 2, 0, "warn limit answers is 2, below the limit of 3")
	gives(results.Pass, 0, 3, 61, "fail slow it took 1m01s, above the limit of 1m")
	gives(results.Unknown, 9, 0, 99, "unknown")
}

func TestCurrentPrefersWhatStillHolds(t *testing.T) {
	now := time.Date(2027, 3, 9, 12, 0, 0, 0, time.UTC)
	round := func(status results.Status, started, until time.Duration) []results.Result {
		return []results.Result{{Check: "login", Finding: results.Finding{Status: status}, Start: now.Add(started), ValidUntil: now.Add(until)}}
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

func TestTheOrderOfLimitsDoesNotMatter(t *testing.T) {
	missing := Limit{Measure: "absent", Status: results.Fail, Bound: 1, Required: true}
	for broken, want := range map[results.Status]results.Status{results.Warn: results.Unknown, results.Fail: results.Fail} {
		slow := Limit{Measure: WholeTime, Status: broken, Ceiling: true, Bound: 1}
		for _, limits := range [][]Limit{{missing, slow}, {slow, missing}} {
			result := results.Result{Finding: results.Finding{Status: results.Pass}, Seconds: 2}
			Apply(limits, &result)
			if result.Status != want {
				t.Errorf("%+v gave %s, want %s", limits, result.Status, want)
			}
		}
	}
}

func TestAQuorumIsUnknownWhileTheUntestedCouldMakeItUp(t *testing.T) {
	expect := func(want results.Status, passed, untested, needed int) {
		t.Helper()
		if got := QuorumStatus(passed, untested, needed); got != want {
			t.Errorf("%d passed and %d untested, of %d needed: want %s, got %s", passed, untested, needed, want, got)
		}
	}
	expect(results.Pass, 3, 0, 3)
	expect(results.Pass, 3, 9, 3)
	expect(results.Pass, 0, 0, 0)
	expect(results.Unknown, 2, 1, 3)
	expect(results.Unknown, 0, 9, 3)
	expect(results.Fail, 1, 1, 3)
	expect(results.Fail, 0, 0, 1)
}
