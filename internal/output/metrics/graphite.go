package metrics

import (
	"fmt"
	"io"

	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// writeGraphite prints the present state of every check, and not each result as it comes.
// In that way a check that runs seldom still fills all of Graphite's slots, and survives a roll-up.
func writeGraphite(out io.Writer, prefix string, view status.View) {
	prober := prefix + "." + output.ASCIIWord(view.Plan.Config.Vantage)
	for _, check := range checkViews(view) {
		w := graphiteWriter{out: out, path: prober + "." + output.ASCIIWord(check.Name), timestamp: view.Now.Unix()}
		w.writeCheck(&check)
	}
}

// graphiteWriter prints the lines of one check, whose series all lie under path.
type graphiteWriter struct {
	out       io.Writer
	path      string
	timestamp int64
}

func (w graphiteWriter) writeCheck(check *checkView) {
	w.add("", "state", check.nagiosCode())
	w.add("", "in_maintenance", output.OneIf(check.alarm.Muted))
	if len(check.state.Targets) > 0 {
		for _, one := range results.Statuses() {
			count := output.CountStatus(one, check.state.Targets)
			w.add("", "targets."+string(one), float64(count))
		}
	}
	w.addUp(&check.state.Verdict)
	for result := range check.targetsWithSeries {
		w.addUp(result)
	}
	for result := range check.measuredResults {
		w.add(result.Target, "seconds", result.Seconds)
		for _, phase := range output.CapMeasures(result.Phases) {
			w.add(result.Target, "phase."+output.ASCIIWord(phase.Name), phase.Value)
		}
		for _, value := range output.CapMeasures(result.Values) {
			w.add(result.Target, "value."+output.ASCIIWord(value.Name), value.Value)
		}
	}
}

func (w graphiteWriter) addUp(result *results.Result) {
	if result.Status != results.Unknown {
		w.add(result.Target, "up", output.OneIf(result.Status.Up()))
	}
}

// add prints one line. An empty target stands for the check as a whole.
func (w graphiteWriter) add(target, name string, value float64) {
	if target != "" {
		name = "target." + output.ASCIIWord(target) + "." + name
	}
	fmt.Fprintf(w.out, "%s.%s %s %d\n", w.path, name, output.Decimal(value), w.timestamp)
}
