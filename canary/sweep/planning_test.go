package sweep

import (
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/results"
)

func TestChecksShareASweepOnlyIfTheyAskTheSameOfOneCluster(t *testing.T) {
	hawk, owl := &config.Cluster{Name: "hawk"}, &config.Cluster{Name: "owl"}
	candidates := []Candidate{
		{Check: Check{Name: "a"}, Settings: hawk},
		{Check: Check{Name: "b", Request: batch.Request{Queue: "gpu"}}, Settings: hawk},
		{Check: Check{Name: "c", Request: batch.Request{Reservation: "own"}}, Settings: hawk},
		{Check: Check{Name: "d"}, Settings: owl},
		{Check: Check{Name: "e"}, Settings: hawk, IsBlocked: true},
	}
	for reservation, want := range map[string]string{"": "a b c d", "maint": "ac b d"} {
		var got []string
		for _, planned := range Plan(candidates, reservation) {
			names := ""
			for _, check := range planned.Checks {
				names += check.Name
			}
			got = append(got, names)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("in the reservation %q: got %q, want %q", reservation, got, want)
		}
	}
}

func TestNoEarlierPassStandsForANodeThatFailedAnotherCheck(t *testing.T) {
	hawk, owl := &config.Cluster{Name: "hawk"}, &config.Cluster{Name: "owl"}
	on := func(node string, status results.Status) results.Result {
		return results.Result{Target: node, Finding: results.Finding{Status: status}}
	}
	sweeps := Plan([]Candidate{
		{Check: Check{Name: "a"}, Settings: hawk, Earlier: []results.Result{on("n1", results.Pass), on("n2", results.Pass)}},
		{Check: Check{Name: "b"}, Settings: hawk, Earlier: []results.Result{on("n1", results.Fail)}, IsBlocked: true},
		{Check: Check{Name: "c"}, Settings: owl, Earlier: []results.Result{on("n2", results.Fail)}},
	}, "")
	earlier := sweeps[0].Earlier["a"]
	if earlier[0].Status != results.Unknown || earlier[1].Status != results.Pass {
		t.Errorf("got %+v", earlier)
	}
}

func TestARerunMeasuresANodeThatHadAWarning(t *testing.T) {
	slow := results.Result{Target: "n1", Finding: results.Finding{Status: results.Warn, Reason: results.ReasonOutlier}}
	sweeps := Plan([]Candidate{{Check: Check{Name: "a"}, Settings: &config.Cluster{}, Earlier: []results.Result{slow}}}, "")
	if earlier := sweeps[0].Earlier["a"]; stands(earlier[0]) {
		t.Errorf("got %+v", earlier)
	}
}
