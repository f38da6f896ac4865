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
	// Ceiling means that a value above the bound breaks it. Otherwise a value below it does.
	Ceiling bool
	Bound   float64
	// Target, if set, is the only one that the limit applies to.
	Target string
	// Required means that a result without this value cannot pass, unless it has results.NoteOnly.
	Required bool
}

// ApplyLimits lowers a result that is up to the status of the worst limit that it breaks. Its own message follows in brackets.
func ApplyLimits(limits []Limit, result *results.Result) {
	original := result.Finding
	if !original.Status.Up() {
		return
	}
	_, hasOnlyAPart := result.Notes.Get(results.NoteOnly)
	for _, limit := range limits {
		if limit.Target != "" && limit.Target != result.Target {
			continue
		}
		value, isPhase, isMeasured := limit.valueIn(result)
		isLacking := !isMeasured && limit.Required && original.Status == results.Pass && !hasOnlyAPart
		switch {
		case isMeasured && limit.Breaks(value) && limit.Status.WorseThan(result.Status):
			result.Finding = limit.finding(value, isPhase)
		case isLacking && result.Status.Up():
			message := limit.Measure + " has a limit and was not measured"
			result.Finding = results.Finding{Status: results.Unknown, Reason: results.ReasonUntested, Message: message}
		default:
			continue
		}
		if original.Message != "" {
			result.Message += " (" + original.Message + ")"
		}
	}
}

// valueIn finds the limit's measure in a result. A phase comes before a value of the same name.
func (l Limit) valueIn(result *results.Result) (value float64, isPhase, isMeasured bool) {
	value, isPhase = result.Phases.Get(l.Measure)
	switch {
	case l.Measure == WholeTime:
		return result.Seconds, isPhase, true
	case isPhase:
		return value, true, true
	}
	value, isMeasured = result.Values.Get(l.Measure)
	return value, false, isMeasured
}

// Breaks reports whether value lies beyond the bound. One exactly on it does not.
func (l Limit) Breaks(value float64) bool {
	if l.Ceiling {
		return value > l.Bound
	}
	return value < l.Bound
}

// finding is that of a result whose value breaks the limit.
func (l Limit) finding(value float64, isPhase bool) results.Finding {
	finding := results.Finding{Status: l.Status, Reason: results.ReasonLimit}
	isTooLong := l.Ceiling && l.Dimension == units.Seconds
	isRateTooLow := !l.Ceiling && units.IsRate(l.Dimension)
	if isTooLong || isRateTooLow {
		finding.Reason = results.ReasonSlow
	}
	subject := l.Measure + " is"
	if isPhase {
		finding.Phase = l.Measure
		subject = l.Measure + " took"
	} else if l.Measure == WholeTime {
		subject = "it took"
	}
	side := "below"
	if l.Ceiling {
		side = "above"
	}
	measured := units.Format(value, l.Dimension)
	bound := units.Format(l.Bound, l.Dimension)
	finding.Message = fmt.Sprintf("%s %s, %s the limit of %s", subject, measured, side, bound)
	return finding
}
