package output

import (
	"cmp"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
	"hpcanary/results"
)

// Plugin is what Nagios, Checkmk and JUnit are told.
type Plugin struct {
	States []health.State
	// Plan, if set, has the checks of those states.
	Plan *probes.Plan
	// Maintenance holds the windows that are in force. They are mentioned, and change no status.
	Maintenance []health.Window
	// Decision, if set, is a go or no-go, which may be worse than every check.
	Decision *results.Finding
}

// decisionName is the name under which a Decision is listed among the checks.
const decisionName = "go or no-go"

// Status is the one to exit with.
func (p Plugin) Status() results.Status {
	if p.Decision != nil {
		return p.Decision.Status
	}
	return health.OverallUrgency(p.States)
}

// PluginCode is a status as Nagios numbers it.
func PluginCode(status results.Status) int {
	switch status {
	case results.Pass:
		return 0
	case results.Warn:
		return 1
	case results.Fail:
		return 2
	default:
		return 3
	}
}

func (p Plugin) summaryOf(state health.State) string {
	summary := DescribeFinding(state.Verdict.Finding)
	coversCheck := func(window health.Window) bool { return window.Covers(state.Verdict.Check) }
	if slices.ContainsFunc(p.Maintenance, coversCheck) {
		return "in maintenance; " + summary
	}
	return summary
}

// targetLines gives a line to each target, the worst first, and says how many it left out.
func targetLines(targets []results.Result, most int) (lines []string) {
	shown := WorstFirst(targets)[:min(len(targets), most)]
	for _, target := range shown {
		lines = append(lines, statusWord(target.Status)+" "+target.Target+": "+DescribeFinding(target.Finding))
	}
	if len(targets) > most {
		lines = append(lines, "and "+plaintext.Plural(len(targets)-most, "more target"))
	}
	return lines
}

// metric is a number for a plugin's graphs.
type metric struct {
	name      string
	value     float64
	dimension units.Dimension
	// ceiling is the most that the value can be, or zero if it has no upper end.
	ceiling float64
	// isMissing means that it has no value, and only keeps its place.
	isMissing bool
}

// bounds is the end of a metric as Nagios and Checkmk write it: no levels for warning, and then the least and the most.
func (m metric) bounds() string {
	if m.ceiling == 0 {
		return ""
	}
	return ";;;0;" + FormatDecimal(m.ceiling)
}

type metricList []metric

func metricName(name string) string { return strings.ReplaceAll(ASCIIWord(name), "-", "_") }

// add makes the name safe for a plugin. If the list has that name already, the earlier metric stays.
func (l *metricList) add(name string, value float64, dimension units.Dimension) {
	name = metricName(name)
	if !slices.ContainsFunc(*l, func(other metric) bool { return other.name == name }) {
		*l = append(*l, metric{name: name, value: value, dimension: dimension})
	}
}

const targetsUp = "targets_up"

// metricsOf lists the time taken, the number of targets that are up, the phases and the values, in that order.
// A time is that of the slowest target, and each of the targets' values is given as its lowest and its highest.
func metricsOf(state health.State) (metrics metricList) {
	verdict := state.Verdict
	if verdict.Status == results.Unknown {
		return nil
	}
	low, high, _ := MeasureExtremes(state.Targets)
	if verdict.Status.Up() && !health.IsOngoing(verdict) {
		metrics.add(health.WholeTime, cmp.Or(high.Seconds, verdict.Seconds), units.Seconds)
	}
	if len(state.Targets) > 0 {
		up := CountStatus(results.Pass, state.Targets) + CountStatus(results.Warn, state.Targets)
		metrics = append(metrics, metric{name: targetsUp, value: float64(up), ceiling: float64(len(state.Targets))})
	}
	for _, phase := range slices.Concat(CapMeasures(verdict.Phases), high.Phases) {
		metrics.add(phase.Name, phase.Value, units.Seconds)
	}

	// If one target sums up all the others, its values stand for the check, and the extremes would say nothing.
	whole := verdict
	total := slices.IndexFunc(state.Targets, func(target results.Result) bool { return target.Target == health.WholeMachine })
	if total >= 0 {
		whole = state.Targets[total]
		low.Values = nil
	}
	for _, value := range CapMeasures(whole.Values) {
		metrics.add(value.Name, value.Value, whole.UnitOf(value.Name))
	}
	for i, lowest := range low.Values {
		unit := low.UnitOf(lowest.Name)
		metrics.add("min_"+lowest.Name, lowest.Value, unit)
		metrics.add("max_"+lowest.Name, high.Values[i].Value, unit)
	}
	return metrics
}
