package probes

import (
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

func (p probe) measures() []value {
	measures := slices.Concat(p.values, p.jobValues, []value{{health.WholeTime, units.Seconds}})
	for _, phase := range p.phases {
		measures = append(measures, value{phase, units.Seconds})
	}
	return measures
}

func (p probe) measure(name string) (dimension units.Dimension, known bool) {
	for _, measure := range p.measures() {
		if measure.name == name {
			return measure.dimension, true
		}
	}
	return AnyDimension, p.openValues
}

// readLimits refuses a limit on anything that the probe does not measure, since it could never fail.
func readLimits(check *yamlfile.Section, probe probe) []health.Limit {
	measures := probe.measures()
	section := check.Section("limits")
	for _, name := range section.Keys() {
		if probe.openValues && !slices.ContainsFunc(measures, func(known value) bool { return known.name == name }) {
			measures = append(measures, value{name, AnyDimension})
		}
	}
	var limits []health.Limit
	for _, measure := range measures {
		if bounds := section.Section(measure.name); section.Has(measure.name) {
			limits = append(limits, readBounds(bounds, measure, probe)...)
		}
	}
	section.Finish()
	for _, limit := range probe.defaultLimits {
		if !section.Has(limit.Measure) {
			limits = append(limits, limit)
		}
	}
	return limits
}

// AnyDimension is that of a value whose bounds say what it measures.
const AnyDimension units.Dimension = "any"

// StampUnits says what each of the result's values measures. What the check declares holds over what the far side says.
func (c *Check) StampUnits(result *results.Result) {
	if len(result.Values) == 0 {
		result.Units = nil
		return
	}
	stamped := make(results.Entries[results.Unit], len(result.Values))
	for i, value := range result.Values {
		unit, isKnown := c.Measures(value.Name)
		if !isKnown || unit == AnyDimension {
			unit = result.UnitOf(value.Name)
			if !slices.Contains([]results.Unit{units.Seconds, units.Bytes, units.BytesPerSecond, units.Ratio}, unit) {
				unit = units.Count
			}
		}
		stamped[i] = results.Entry[results.Unit]{Name: value.Name, Value: unit}
	}
	result.Units = stamped
}

// shareSuffix turns the name of a count into that of its share.
const shareSuffix = "_share"

// parseBound reads a percentage on a value as a bound on its share, if the probe measures one.
func parseBound(text string, measure value, probe probe) (*health.Limit, error) {
	if share := (value{measure.name + shareSuffix, units.Ratio}); strings.HasSuffix(text, "%") && slices.Contains(probe.values, share) {
		measure = share
	}
	limit := &health.Limit{Measure: measure.name, Dimension: measure.dimension}
	if measure.dimension == AnyDimension {
		limit.Dimension = units.DimensionOf(text)
	}
	limit.Required = measure.dimension == AnyDimension || slices.Contains(probe.values, measure)
	if limit.Dimension != units.Ratio {
		limit.Target = probe.judgedOn // a count that suits the machine would fail each small queue
	}
	var err error
	limit.Bound, err = units.Parse(text, limit.Dimension)
	return limit, err
}

func readBounds(section *yamlfile.Section, measure value, probe probe) (limits []health.Limit) {
	parse := func(text string) (*health.Limit, error) { return parseBound(text, measure, probe) }
	for _, side := range []string{"above", "below"} {
		var pair []health.Limit
		for _, status := range []results.Status{results.Warn, results.Fail} {
			if limit := yamlfile.Value(section, string(status)+"_"+side, parse, nil); limit != nil {
				limit.Status = status
				limit.Ceiling = side == "above"
				pair = append(pair, *limit)
			}
		}
		if len(pair) == 2 && pair[0].Measure == pair[1].Measure && pair[1].Breaks(pair[0].Bound) {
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
