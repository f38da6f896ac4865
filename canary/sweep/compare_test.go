package sweep

import (
	"slices"
	"testing"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

func TestOnlyAMachineThatIsFarSlowerFails(t *testing.T) {
	machine := func(a, b, c float64) health.State {
		nodes := []results.Result{nodeResult("c1", results.Pass, a), nodeResult("c2", results.Pass, b), nodeResult("c3", results.Pass, c)}
		return stateOf(results.Pass, nodes...)
	}
	comparison := Comparison{Before: map[string]health.State{"c": machine(100, 100, 100)}}
	expect := func(want results.Status, now health.State) {
		t.Helper()
		check := CheckOutcome{State: now, Swept: true, Speeds: []Speed{{Measure: "bandwidth", HigherIsBetter: true, Factor: 1.5, Far: 4}}}
		if got := comparison.Judge(check).Verdict; got.Status != want {
			t.Errorf("got %v", got.Finding)
		}
	}
	expect(results.Pass, machine(70, 70, 70))
	expect(results.Warn, machine(30, 30, 30))
	expect(results.Pass, machine(1, 100, 100))
	expect(results.Pass, machine(900, 900, 900))
	expect(results.Fail, machine(20, 20, 100))
	expect(results.Fail, machine(0, 0, 0))
	withABusyNode := machine(20, 20, 20)
	withABusyNode.Verdict.Status = results.Unknown
	expect(results.Fail, withABusyNode)
}

func TestACheckWithoutSpeedsIsHeldToItsWholeTimeUnlessThatIsAQueueWait(t *testing.T) {
	took := func(seconds float64) health.State {
		state := stateOf(results.Pass)
		state.Verdict.Seconds = seconds
		return state
	}
	expect := func(want results.Status, before float64, now CheckOutcome) {
		t.Helper()
		comparison := Comparison{Before: map[string]health.State{"c": took(before)}}
		if got := comparison.Judge(now).Verdict; got.Status != want {
			t.Errorf("got %v", got.Finding)
		}
	}
	expect(results.Fail, 1, CheckOutcome{State: took(11)})
	expect(results.Pass, 1, CheckOutcome{State: took(10)})
	expect(results.Pass, 0.01, CheckOutcome{State: took(0.9)})
	expect(results.Pass, 1, CheckOutcome{State: took(500), Sampled: true})
	expect(results.Fail, 1, CheckOutcome{State: took(500), Sampled: true, HasPayload: true})
}

func TestAComparisonListsTheNodesThatHaveChanged(t *testing.T) {
	node := func(name string, status results.Status, bandwidth float64, kernel string) results.Result {
		result := nodeResult(name, status, bandwidth)
		result.Notes.Set(results.NoteKernel, kernel)
		return result
	}
	before := stateOf(results.Pass)
	for _, name := range []string{"c1", "c2", "c3", "c4", "c5", "c6", "c7", "c8"} {
		before.Targets = append(before.Targets, node(name, results.Pass, 9e9, "5.14"))
	}
	now := CheckOutcome{Swept: true, Speeds: fabricCheck.Speeds}
	now.State = stateOf(results.Pass,
		node("c1", results.Pass, 7e9, "5.14"),
		node("c2", results.Fail, 9e9, "5.14"),
		node("c3", results.Pass, 9e9, "6.1"),
		node("c4", results.Pass, 9e9, "6.1"),
		node("c5", results.Pass, 9e9, "6.2"),
		node("c6", results.Pass, 4e9, "5.14"),
		node("c7", results.Pass, 3e9, "5.14"),
	)
	expect := func(whole bool, want []string) {
		t.Helper()
		comparison := Comparison{Before: map[string]health.State{"c": before}}
		comparison.Compare([]CheckOutcome{now}, whole)
		if got := comparison.Folded(); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
	changed := []string{
		"c2: c status was pass, now fail",
		"c[3-4]: c kernel was 5.14, now 6.1",
		"c5: c kernel was 5.14, now 6.2",
		"c[6-7]: c bandwidth was 9GB/s, now 4GB/s (on c6)",
	}
	expect(false, changed)
	expect(true, append(changed, "c8: c status was pass, now absent"))
}

func TestTheHeadlineIsTheMedianOfTheNodesThatAreUp(t *testing.T) {
	speeds := []Speed{{Measure: "bandwidth", Dimension: units.BytesPerSecond}}
	failed := nodeResult("c1", results.Fail, 1e9)
	state := stateOf(results.Warn, failed, nodeResult("c2", results.Pass, 5e9), nodeResult("c3", results.Warn, 6e9))
	if got := Headline(state, speeds); got != "5GB/s" {
		t.Errorf("got %s", got)
	}
	if got := Headline(stateOf(results.Fail, failed), speeds); got != "-" {
		t.Errorf("with no node up, got %s", got)
	}
}
