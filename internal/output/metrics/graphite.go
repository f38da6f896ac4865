package metrics

import (
	"fmt"
	"io"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// WriteGraphite samples the present state, and not each result, so that a rare check fills its slots and survives a roll-up.
func WriteGraphite(out io.Writer, prefix string, view status.View) {
	for i, check := range view.Plan.Checks {
		base := prefix + "." + output.ASCIIWord(view.Plan.Config.Vantage) + "." + output.ASCIIWord(check.Name)
		state := view.States[i]
		put := func(target, name string, value float64) {
			if target != "" {
				name = "target." + output.ASCIIWord(target) + "." + name
			}
			fmt.Fprintf(out, "%s.%s %s %d\n", base, name, output.Decimal(value), view.Now.Unix())
		}
		put("", "state", float64(output.PluginCode(health.Urgency(state.Verdict.Finding))))
		put("", "in_maintenance", output.OneIf(view.Alarms[check.Name].Muted))
		for _, status := range results.Statuses() {
			if len(state.Targets) > 0 {
				put("", "targets."+string(status), float64(output.CountStatus(status, state.Targets)))
			}
		}
		for _, result := range slices.AppendSeq([]*results.Result{&state.Verdict}, ownSeries(check, state)) {
			if result.Status != results.Unknown {
				put(result.Target, "up", output.OneIf(result.Status.Up()))
			}
		}
		for result := range measured(check, state) {
			put(result.Target, "seconds", result.Seconds)
			for _, phase := range output.CapMeasures(result.Phases) {
				put(result.Target, "phase."+output.ASCIIWord(phase.Name), phase.Value)
			}
			for _, value := range output.CapMeasures(result.Values) {
				put(result.Target, "value."+output.ASCIIWord(value.Name), value.Value)
			}
		}
	}
}
