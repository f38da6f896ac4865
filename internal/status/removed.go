package status

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// RemovedRuns reads the runs of the checks that have left the config, by check.
func (v View) RemovedRuns() (map[string][]health.Run, error) {
	source := v.History.Source
	recorded, err := source.Store.Scheduled()
	if err != nil {
		return nil, err
	}
	runs := map[string][]health.Run{}
	for _, check := range recorded[source.Vantage] {
		if _, isConfigured := v.states[check]; isConfigured {
			continue
		}
		account, err := source.Store.Account(check, source.Vantage, results.Period{})
		if err != nil {
			return nil, err
		}
		runs[check] = account.Runs
	}
	return runs, nil
}

// WithRemoved adds what RemovedRuns gave to the view's History, which then has the incidents that the command incident list has.
func (v View) WithRemoved(removed map[string][]health.Run) View {
	if len(removed) == 0 {
		return v
	}
	runs := maps.Clone(removed)
	maps.Copy(runs, v.History.Record.Runs)
	source := v.History.Source
	source.Checks = slices.Clone(source.Checks)
	for _, check := range slices.Sorted(maps.Keys(removed)) {
		if v.Plan.Check(check) == nil {
			source.Checks = append(source.Checks, check)
		}
	}
	v.History = source.Over(runs, v.Overlay)
	return v
}
