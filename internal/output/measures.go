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

func CapMeasures(measures results.Measures) results.Measures {
	return measures[:min(len(measures), mostMeasures)]
}

// Extremes holds each measure's lowest and highest among the targets that were measured: those that are up, or that only miss a limit.
func Extremes(targets []results.Result) (low, high results.Result, some bool) {
	low.Target, high.Target = "min", "max"
	widen := func(low, high *results.Measures, measures results.Measures) {
		for _, measure := range CapMeasures(measures) {
			if known, has := low.Get(measure.Name); (!has && len(*low) < mostMeasures) || (has && measure.Value < known) {
				low.Set(measure.Name, measure.Value)
			}
			if known, has := high.Get(measure.Name); (!has && len(*high) < mostMeasures) || (has && measure.Value > known) {
				high.Set(measure.Name, measure.Value)
			}
		}
	}
	for _, target := range targets {
		wasMeasured := target.Status.Up() || target.Reason == results.ReasonSlow || target.Reason == results.ReasonLimit
		if !wasMeasured || results.ScopeOf(target) == results.ScopeStorageTarget {
			continue
		}
		if !some {
			low.Seconds, some = target.Seconds, true
		}
		low.Seconds, high.Seconds = min(low.Seconds, target.Seconds), max(high.Seconds, target.Seconds)
		widen(&low.Phases, &high.Phases, target.Phases)
		widen(&low.Values, &high.Values, target.Values)
		for _, value := range CapMeasures(target.Values) {
			low.Units.Set(value.Name, target.UnitOf(value.Name))
		}
	}
	return low, high, some
}

func CountStatus(status results.Status, targets []results.Result) (count int) {
	for _, target := range targets {
		if target.Status == status {
			count++
		}
	}
	return count
}

// ASCIIWord is one level of a path or one metric's name. Another letter becomes its number, so that names stay distinct.
func ASCIIWord(text string) string {
	var word strings.Builder
	for _, r := range plaintext.Line(text, 100) {
		switch isAlphanumeric := unicode.IsLetter(r) || unicode.IsDigit(r); {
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

func OneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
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
