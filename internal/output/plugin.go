package output

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Plugin is what Nagios, Checkmk and JUnit are told.
type Plugin struct {
	States []health.State
	// Maintenance is in force. It changes no status.
	Maintenance []health.Window
	// Decision, if set, is a go or no-go, which may be worse than every check.
	Decision *results.Finding
}

// Status is the one to exit with.
func (p Plugin) Status() results.Status {
	if p.Decision != nil {
		return p.Decision.Status
	}
	return health.OverallUrgency(p.States)
}

// PluginCode is a status as Nagios numbers it.
func PluginCode(status results.Status) int {
	if code := slices.Index([]results.Status{results.Pass, results.Warn, results.Fail}, status); code >= 0 {
		return code
	}
	return 3
}

// Decimal never has an exponent.
func Decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func (p Plugin) summaryOf(state health.State) string {
	if slices.ContainsFunc(p.Maintenance, func(window health.Window) bool { return window.Covers(state.Verdict.Check) }) {
		return "in maintenance; " + Describe(state.Verdict.Finding)
	}
	return Describe(state.Verdict.Finding)
}

func WorstFirst(targets []results.Result) []results.Result {
	return slices.SortedStableFunc(slices.Values(targets), func(a, b results.Result) int {
		return slices.Index(results.Statuses(), b.Status) - slices.Index(results.Statuses(), a.Status)
	})
}

// targetLines has the worst first.
func targetLines(targets []results.Result, most int) (lines []string) {
	for _, target := range WorstFirst(targets)[:min(len(targets), most)] {
		lines = append(lines, label(target.Status)+" "+target.Target+": "+Describe(target.Finding))
	}
	if len(targets) > most {
		lines = append(lines, "and "+plaintext.Plural(len(targets)-most, "more target"))
	}
	return lines
}

// figure is a number for a plugin's graphs. Most is 0 if it has no upper end.
type figure struct {
	name        string
	value, most float64
	dimension   units.Dimension
}

// figuresOf begins with the time taken. A phase is the slowest target's, and a value that differs between targets has its min and max.
func figuresOf(state health.State) (figures []figure) {
	verdict := state.Verdict
	if verdict.Status == results.Unknown {
		return nil
	}
	low, high, _ := Extremes(state.Targets)
	if verdict.Status.Up() && !health.IsOngoing(verdict) {
		figures = append(figures, figure{name: health.WholeTime, value: cmp.Or(high.Seconds, verdict.Seconds), dimension: units.Seconds})
	}
	if up := CountStatus(results.Pass, state.Targets) + CountStatus(results.Warn, state.Targets); len(state.Targets) > 0 {
		figures = append(figures, figure{name: "targets_up", value: float64(up), most: float64(len(state.Targets))})
	}
	add := func(name string, value float64, dimension units.Dimension) {
		name = strings.ReplaceAll(ASCIIWord(name), "-", "_")
		if !slices.ContainsFunc(figures, func(other figure) bool { return other.name == name }) {
			figures = append(figures, figure{name: name, value: value, dimension: dimension})
		}
	}
	for _, phase := range slices.Concat(CapMeasures(verdict.Phases), high.Phases) {
		add(phase.Name, phase.Value, units.Seconds)
	}
	whole := verdict
	if at := slices.IndexFunc(state.Targets, func(target results.Result) bool { return target.Target == health.Everything }); at >= 0 {
		whole, low.Values = state.Targets[at], nil
	}
	for _, value := range CapMeasures(whole.Values) {
		add(value.Name, value.Value, whole.UnitOf(value.Name))
	}
	for i, value := range low.Values {
		add("min_"+value.Name, value.Value, low.UnitOf(value.Name))
		add("max_"+value.Name, high.Values[i].Value, low.UnitOf(value.Name))
	}
	return figures
}

func (f figure) bounds() string {
	if f.most == 0 {
		return ""
	}
	return fmt.Sprintf(";;;0;%s", Decimal(f.most))
}
