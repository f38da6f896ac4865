package health

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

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
		ApplyLimits(limits, &result)
		words := strings.Fields(fmt.Sprint(result.Status, " ", result.Reason, " ", result.Message))
		if got := strings.Join(words, " "); got != want {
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

func TestTheOrderOfLimitsDoesNotMatter(t *testing.T) {
	missing := Limit{Measure: "absent", Status: results.Fail, Bound: 1, Required: true}
	for broken, want := range map[results.Status]results.Status{results.Warn: results.Unknown, results.Fail: results.Fail} {
		slow := Limit{Measure: WholeTime, Status: broken, Ceiling: true, Bound: 1}
		for _, limits := range [][]Limit{{missing, slow}, {slow, missing}} {
			result := results.Result{Finding: results.Finding{Status: results.Pass}, Seconds: 2}
			ApplyLimits(limits, &result)
			if result.Status != want {
				t.Errorf("%+v gave %s, want %s", limits, result.Status, want)
			}
		}
	}
}
