package output

import (
	"fmt"
	"strings"
	"unicode"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// mostMeasures bounds the phases or values of a result, whose names a site's command may choose.
const mostMeasures = 32

// CapMeasures keeps as many of a result's phases or values as an output may show.
func CapMeasures(measures results.Measures) results.Measures {
	return measures[:min(len(measures), mostMeasures)]
}

// MeasureExtremes gives the lowest and the highest of each time and value among the targets, as two results named min and max.
// They have the same names in the same order. It passes over storage targets, and reports whether any other was measured.
func MeasureExtremes(targets []results.Result) (low, high results.Result, anyMeasured bool) {
	low.Target = "min"
	high.Target = "max"
	for _, target := range targets {
		if !wasMeasured(target) || results.ScopeOf(target) == results.ScopeStorageTarget {
			continue
		}
		if !anyMeasured {
			low.Seconds = target.Seconds
			anyMeasured = true
		}
		low.Seconds = min(low.Seconds, target.Seconds)
		high.Seconds = max(high.Seconds, target.Seconds)
		widen(&low.Phases, &high.Phases, target.Phases)
		widen(&low.Values, &high.Values, target.Values)
		for _, value := range CapMeasures(target.Values) {
			low.Units.Set(value.Name, target.UnitOf(value.Name))
		}
	}
	return low, high, anyMeasured
}

// wasMeasured is true of a target that is up, or that only misses a limit.
func wasMeasured(target results.Result) bool {
	return target.Status.Up() || target.Reason == results.ReasonSlow || target.Reason == results.ReasonLimit
}

// widen moves low and high apart until they span the measures.
func widen(low, high *results.Measures, measures results.Measures) {
	for _, measure := range CapMeasures(measures) {
		lowest, isKnown := low.Get(measure.Name)
		highest, _ := high.Get(measure.Name)
		if !isKnown && len(*low) >= mostMeasures {
			continue
		}
		if !isKnown || measure.Value < lowest {
			low.Set(measure.Name, measure.Value)
		}
		if !isKnown || measure.Value > highest {
			high.Set(measure.Name, measure.Value)
		}
	}
}

// FormatPhases lists how long each phase of a result took. The space goes between a name and its time.
func FormatPhases(result results.Result, space string) string {
	var parts []string
	for _, phase := range result.Phases {
		parts = append(parts, phase.Name+space+units.Format(phase.Value, units.Seconds))
	}
	return strings.Join(parts, ", ")
}

// FormatValues lists a result's values, each in its unit. The space goes between a name and its value.
func FormatValues(result results.Result, space string) string {
	var parts []string
	for _, value := range result.Values {
		parts = append(parts, value.Name+space+units.Format(value.Value, result.UnitOf(value.Name)))
	}
	return strings.Join(parts, ", ")
}

// FormatGPUs gives a line for each of a node's GPUs, with the values in the units that the node's own have.
func FormatGPUs(result results.Result, space string) (lines []string) {
	for _, gpu := range result.GPUs {
		status := string(gpu.Status)
		if gpu.Status == results.Unknown {
			status = "not tested"
		}
		values := FormatValues(results.Result{Values: CapMeasures(gpu.Values), Units: result.Units}, space)
		lines = append(lines, gpu.Name()+": "+strings.Join(withoutEmpty([]string{status, gpu.Model, values}), ", "))
	}
	return lines
}

// ASCIIWord makes the text safe as a metric's name, or as one level of its path.
// A letter or digit outside ASCII is written as its code point, so that names stay distinct.
func ASCIIWord(text string) string {
	var word strings.Builder
	for _, r := range plaintext.Line(text, 100) {
		isAlphanumeric := unicode.IsLetter(r) || unicode.IsDigit(r)
		switch {
		case r == '-' || (isAlphanumeric && r <= unicode.MaxASCII):
			word.WriteRune(r)
		case isAlphanumeric:
			fmt.Fprintf(&word, "u%x", r)
		default:
			word.WriteByte('_')
		}
	}
	if word.Len() == 0 {
		return "_"
	}
	return word.String()[:min(word.Len(), 200)]
}
