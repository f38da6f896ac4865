package health

import (
	"fmt"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// WholeTime is the name by which a limit applies to a result's seconds.
const WholeTime = "seconds"

// Limit is one bound on a phase or a value.
type Limit struct {
	Measure   string
	Dimension units.Dimension
	// Status is what a result that breaks the bound gets: warn or fail.
	Status results.Status
	// Ceiling means that the bound is broken from below.
	Ceiling bool
	Bound   float64
	// Target, if set, is the only one that it applies to.
	Target string
	// Required means that a result without this value cannot pass.
	Required bool
}

// Apply lowers a result that is up to the worst limit that it breaks.
func Apply(limits []Limit, result *results.Result) {
	original := result.Finding
	for _, limit := range limits {
		if !original.Status.Up() || (limit.Target != "" && limit.Target != result.Target) {
			continue
		}
		value, isPhase := result.Phases.Get(limit.Measure)
		found := isPhase
		if limit.Measure == WholeTime {
			value, found = result.Seconds, true
		} else if !isPhase {
			value, found = result.Values.Get(limit.Measure)
		}
		switch {
		case found && limit.Breaks(value) && limit.Status.WorseThan(result.Status):
			result.Finding = limit.finding(value, isPhase)
		case !found && limit.Required && original.Status == results.Pass && result.Status.Up():
			result.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: limit.Measure + " has a limit and was not measured"}
		default:
			continue
		}
		if original.Message != "" {
			result.Message += " (" + original.Message + ")"
		}
	}
}

// Breaks reports whether value lies beyond the bound. One exactly on it does not.
func (l Limit) Breaks(value float64) bool {
	return (l.Ceiling && value > l.Bound) || (!l.Ceiling && value < l.Bound)
}

func (l Limit) finding(value float64, isPhase bool) results.Finding {
	finding := results.Finding{Status: l.Status, Reason: results.ReasonLimit}
	if (l.Ceiling && l.Dimension == units.Seconds) || (!l.Ceiling && l.Dimension == units.BytesPerSecond) {
		finding.Reason = results.ReasonSlow
	}
	subject, side := l.Measure+" is", "below"
	if isPhase {
		finding.Phase = l.Measure
		subject = l.Measure + " took"
	} else if l.Measure == WholeTime {
		subject = "it took"
	}
	if l.Ceiling {
		side = "above"
	}
	finding.Message = fmt.Sprintf("%s %s, %s the limit of %s", subject, units.Format(value, l.Dimension), side, units.Format(l.Bound, l.Dimension))
	return finding
}
