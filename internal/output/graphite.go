package output

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// asciiWord is one level of a path or one metric's name. Another letter becomes its number, so that names stay distinct.
func asciiWord(text string) string {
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

// WriteGraphite samples the present state, and not each result, so that a rare check fills its slots and survives a roll-up.
func WriteGraphite(out io.Writer, prefix string, view status.View) {
	for i, check := range view.Plan.Checks {
		base, state := prefix+"."+asciiWord(view.Plan.Config.Vantage)+"."+asciiWord(check.Name), view.States[i]
		put := func(target, name string, value float64) {
			if target != "" {
				name = "target." + asciiWord(target) + "." + name
			}
			fmt.Fprintf(out, "%s.%s %s %d\n", base, name, decimal(value), view.Now.Unix())
		}
		put("", "state", float64(PluginCode(health.Urgency(state.Verdict.Finding))))
		put("", "in_maintenance", oneIf(view.Alarms[check.Name].Muted))
		for _, status := range results.Statuses() {
			if len(state.Targets) > 0 {
				put("", "targets."+string(status), float64(countOf(status, state.Targets)))
			}
		}
		for _, result := range slices.AppendSeq([]*results.Result{&state.Verdict}, ownSeries(check, state)) {
			if result.Status != results.Unknown {
				put(result.Target, "up", oneIf(result.Status.Up()))
			}
		}
		for result := range measured(check, state) {
			put(result.Target, "seconds", result.Seconds)
			for _, phase := range bounded(result.Phases) {
				put(result.Target, "phase."+asciiWord(phase.Name), phase.Value)
			}
			for _, value := range bounded(result.Values) {
				put(result.Target, "value."+asciiWord(value.Name), value.Value)
			}
		}
	}
}
