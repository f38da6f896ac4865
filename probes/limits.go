package probes

import (
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// allMeasures lists everything that the probe declares that it measures.
func (p *Probe) allMeasures() []value {
	all := slices.Concat(p.measures.values, p.jobValues, []value{{health.WholeTime, units.Seconds}})
	for _, phase := range p.measures.phases {
		all = append(all, value{phase, units.Seconds})
	}
	return all
}

// Declared names what the probe can measure, in an order that only its config changes.
func (p *Probe) Declared() (phases, jobValues, values []string) {
	for _, one := range p.jobValues {
		jobValues = append(jobValues, one.name)
	}
	for _, one := range p.measures.values {
		values = append(values, one.name)
	}
	return p.measures.phases, jobValues, values
}

// Measures says what a value or phase of that name is, if the probe can have it.
func (p *Probe) Measures(name string) (dimension units.Dimension, known bool) {
	for _, measure := range p.allMeasures() {
		if measure.name == name {
			return measure.dimension, true
		}
	}
	return AnyDimension, p.measures.isOpen
}

// readLimits refuses a limit on anything that the probe does not measure, since it could never fail.
func (p *Probe) readLimits(section *yamlfile.Section) []health.Limit {
	all := p.allMeasures()
	for _, name := range section.Keys() {
		isDeclared := slices.ContainsFunc(all, func(known value) bool { return known.name == name })
		if p.measures.isOpen && !isDeclared {
			all = append(all, value{name, AnyDimension})
		}
	}
	var limits []health.Limit
	for _, measure := range all {
		bounds := section.Section(measure.name) // asking for it makes it a known key
		if section.Has(measure.name) {
			limits = append(limits, p.readBounds(bounds, measure)...)
		}
	}
	section.Finish()
	for _, limit := range p.defaults.limits {
		if !section.Has(limit.Measure) {
			limits = append(limits, limit)
		}
	}
	return limits
}

// AnyDimension is that of a value whose bounds say what it measures.
const AnyDimension units.Dimension = "any"

// StampUnits says what each of the result's values measures. What the check declares outranks what the agent says.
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
func (p *Probe) parseBound(text string, measure value) (*health.Limit, error) {
	share := value{measure.name + shareSuffix, units.Ratio}
	if strings.HasSuffix(text, "%") && slices.Contains(p.measures.values, share) {
		measure = share
	}
	limit := &health.Limit{Measure: measure.name, Dimension: measure.dimension}
	if measure.dimension == AnyDimension {
		limit.Dimension = units.DimensionOf(text)
	}
	limit.Required = measure.dimension == AnyDimension || slices.Contains(p.measures.values, measure)
	if limit.Dimension != units.Ratio {
		limit.Target = p.JudgedOn // a count that suits the machine would fail each small queue
	}
	var err error
	limit.Bound, err = units.Parse(text, limit.Dimension)
	return limit, err
}

func (p *Probe) readBounds(section *yamlfile.Section, measure value) (limits []health.Limit) {
	parse := func(text string) (*health.Limit, error) { return p.parseBound(text, measure) }
	for _, side := range []string{"above", "below"} {
		var pair []health.Limit
		for _, status := range []results.Status{results.Warn, results.Fail} {
			limit := yamlfile.Value(section, string(status)+"_"+side, parse, nil)
			if limit != nil {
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
