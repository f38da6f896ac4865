package sweep

import (
	"math"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Speed is a measure on which a node is held against its peers, and a run against a saved one.
type Speed struct {
	Measure        string
	Dimension      units.Dimension
	HigherIsBetter bool
	// A node stands out if it is more than Factor times worse, and also differs by more than Margin.
	Factor, Margin float64
	// A whole machine is a no-go if it is more than Far times worse than in a saved run, and also differs by more than FarMargin.
	Far, FarMargin float64
}

// Of returns the result's measurement, or false if it has no usable one.
func (s Speed) Of(result results.Result) (float64, bool) {
	value, isMeasured := result.Values.Get(s.Measure)
	if s.Measure == health.WholeTime {
		value = result.Seconds
	}
	return value, value > 0 || (isMeasured && value == 0 && s.HigherIsBetter)
}

// Lag is how many times worse a value is than another.
func (s Speed) Lag(value, other float64) float64 {
	if s.HigherIsBetter {
		return other / value
	}
	return value / other
}

// isWorse reports whether a value is more than factor times worse than another, and also differs by more than margin.
func (s Speed) isWorse(value, other, factor, margin float64) bool {
	return s.Lag(value, other) > factor && math.Abs(value-other) > margin
}

func (s Speed) format(value float64) string { return units.Format(value, s.Dimension) }

// valuesOf lists the measurements of those results that are up.
func (s Speed) valuesOf(all []results.Result) (values []float64) {
	for _, result := range all {
		value, has := s.Of(result)
		if has && result.Status.Up() {
			values = append(values, value)
		}
	}
	return values
}

// isFaster weighs all the speeds that both results have, each by its ratio.
func isFaster(speeds []Speed, result, than results.Result) bool {
	lag := 1.0
	for _, speed := range speeds {
		value, has := speed.Of(result)
		other, otherHas := speed.Of(than)
		if has && otherHas {
			lag *= speed.Lag(value, other)
		}
	}
	return lag < 1
}

// median needs at least one value.
func median(values []float64) float64 { return results.Percentiles(values, 0.5)[0] }
