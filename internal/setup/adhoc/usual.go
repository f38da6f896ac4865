package adhoc

import (
	"hpcanary/canary/sweep"
	"hpcanary/internal/engine"
	"hpcanary/internal/health"
	"hpcanary/results"
)

// compareWithUsual takes the checks' baselines for a saved run. It is nil if none has learned anything that this run measured.
// The states are in the order of the run's checks.
func (r *Run) compareWithUsual(states []health.State) *sweep.Comparison {
	comparison := &sweep.Comparison{IsBaseline: true, Before: map[string]health.State{}, OnlyShown: map[string]bool{}}
	for i, check := range r.once.Checks {
		learned := engine.LoadBaseline(r.store, check, r.once.Plan.Config.Vantage)
		found := states[i].Targets
		if len(found) == 0 {
			found = []results.Result{states[i].Verdict}
		}
		usual := results.Result{Finding: results.Finding{Status: results.Pass}}
		for _, measure := range check.Baseline.Measures {
			value, isAlike, isKnown := learned.UsualFor(measure.Name, found)
			if !isKnown {
				continue
			}
			usual.Values.Set(measure.Name, value)
			if measure.Name == health.WholeTime {
				usual.Seconds = value
			}
			comparison.Before[check.Name] = health.State{Verdict: usual}
			comparison.OnlyShown[check.Name] = comparison.OnlyShown[check.Name] || !isAlike
		}
	}
	if len(comparison.Before) == 0 {
		return nil
	}
	return comparison
}
