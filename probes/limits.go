package probes

import (
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/units"
	"hpcanary/internal/yamlfile"
	"hpcanary/results"
)

// readLimits refuses a limit on anything that the probe does not measure, since it could never fail.
func readLimits(check *yamlfile.Section, probe probe) []health.Limit {
	measures := append(slices.Clone(probe.values), value{health.WholeTime, units.Seconds})
	for _, phase := range probe.phases {
		measures = append(measures, value{phase, units.Seconds})
	}
	var limits []health.Limit
	section := check.Section("limits")
	for _, measure := range measures {
		if bounds := section.Section(measure.name); section.Has(measure.name) {
			limits = append(limits, readBounds(bounds, measure)...)
		}
	}
	section.Finish()
	return limits
}

func readBounds(section *yamlfile.Section, measure value) (limits []health.Limit) {
	parse := func(text string) (*float64, error) {
		bound, err := units.Parse(text, measure.dimension)
		return &bound, err
	}
	for _, side := range []string{"above", "below"} {
		var pair []health.Limit
		for _, status := range []results.Status{results.Warn, results.Fail} {
			if bound := yamlfile.Value(section, string(status)+"_"+side, parse, nil); bound != nil {
				pair = append(pair, health.Limit{Measure: measure.name, Dimension: measure.dimension, Status: status, Ceiling: side == "above", Bound: *bound})
			}
		}
		if len(pair) == 2 && pair[1].Breaks(pair[0].Bound) {
			section.Reject("warn_"+side, "it lies beyond fail_"+side+", so it could never warn; swap the two")
		}
		limits = append(limits, pair...)
	}
	if len(section.Keys()) == 0 {
		section.Reject("", "it sets no bound; write it as in {warn_above: ..., fail_above: ...}, or with warn_below and fail_below")
	}
	section.Finish()
	return limits
}
