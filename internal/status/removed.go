package status

import (
	"maps"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// RemovedRuns reads the runs of the checks that have left the config.
func (v View) RemovedRuns() (health.RunsByVantage, error) {
	source := v.History.Source
	recorded, err := source.Store.Scheduled()
	if err != nil {
		return nil, err
	}
	runs := health.RunsByVantage{}
	for _, vantage := range source.Vantages() {
		runs[vantage] = map[string][]health.Run{}
		for _, check := range recorded[vantage] {
			if _, isConfigured := v.states[check]; isConfigured {
				continue
			}
			account, err := source.Store.Account(check, vantage, results.Period{})
			if err != nil {
				return nil, err
			}
			runs[vantage][check] = account.Runs
		}
	}
	return runs, nil
}

// WithRemoved adds what RemovedRuns gave to the view's History, which then has the incidents that the command incident list has.
func (v View) WithRemoved(removed health.RunsByVantage) View {
	var gone []string
	for _, runs := range removed {
		gone = slices.AppendSeq(gone, maps.Keys(runs))
	}
	gone = slices.DeleteFunc(yamlfile.SortedNames(gone), func(check string) bool { return v.Plan.Check(check) != nil })
	if len(gone) == 0 {
		return v
	}
	source := v.History.Source
	source.Checks = slices.Concat(source.Checks, gone)
	all := health.RunsByVantage{}
	for _, vantage := range source.Vantages() {
		all[vantage] = map[string][]health.Run{}
		maps.Copy(all[vantage], removed[vantage])
		maps.Copy(all[vantage], v.History.RunsAt(vantage))
	}
	v.History = source.Over(all, v.Overlay)
	return v
}
