package sweep

import (
	"testing"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/results"
)

func stateOf(verdict results.Status, targets ...results.Result) health.State {
	return health.State{Verdict: results.Result{Check: "c", Finding: results.Finding{Status: verdict}}, Targets: targets}
}

func nodeResult(name string, status results.Status, bandwidth float64) results.Result {
	return results.Result{
		Target:  name,
		Finding: results.Finding{Status: status},
		Values:  results.Measures{{Name: "bandwidth", Value: bandwidth}},
	}
}

func TestOnlyAMachineThatIsFarSlowerFails(t *testing.T) {
	machine := func(a, b, c float64) health.State {
		return stateOf(results.Pass, nodeResult("c1", results.Pass, a), nodeResult("c2", results.Pass, b), nodeResult("c3", results.Pass, c))
	}
	comparison := Comparison{Before: map[string]health.State{"c": machine(100, 100, 100)}}
	expect := func(want results.Status, now health.State) {
		t.Helper()
		check := CheckOutcome{State: now, Swept: true, Speeds: []Speed{{Measure: "bandwidth", HigherIsBetter: true, Far: 4}}}
		if got := comparison.Judge(check).Verdict; got.Status != want {
			t.Errorf("got %v", got.Finding)
		}
	}
	expect(results.Pass, machine(30, 30, 30))
	expect(results.Pass, machine(1, 100, 100))
	expect(results.Pass, machine(900, 900, 900))
	expect(results.Fail, machine(20, 20, 100))
}

func TestEveryLoginNodeMustPassUnlessTheQuorumAllowsOtherwise(t *testing.T) {
	logins := []CheckOutcome{{OnLoginNodes: true, State: stateOf(results.Warn, nodeResult("a", results.Pass, 0), nodeResult("b", results.Fail, 0))}}
	if Decide(logins, config.Quorum{}).Go {
		t.Error("a go with a dead login node")
	}
	if !Decide(logins, config.Quorum{Share: 0.5}).Go {
		t.Error("a no-go within the quorum")
	}
}
