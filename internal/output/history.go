package output

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// History sums up the results of one check. Give it them oldest first.
type History struct {
	Check string
	Zone  *time.Location

	first, last time.Time
	targets     map[string]*trend
	phases      []string
	phaseTimes  map[string][]float64
	values      map[string]*trend
	// units holds the last that was recorded for each value.
	units    results.Result
	episodes health.Episodes
}

type trend struct{ points []point }

type point struct {
	at     int64
	value  float64
	status results.Status
}

// Add takes one result.
func (h *History) Add(result results.Result) {
	if h.targets == nil {
		h.first = result.Start
		h.targets = map[string]*trend{}
		h.values = map[string]*trend{}
		h.phaseTimes = map[string][]float64{}
	}
	h.last = result.Start
	extend(h.targets, result.Target, point{result.Start.UnixMilli(), result.Seconds, result.Status})
	for _, value := range result.Values {
		extend(h.values, value.Name, point{result.Start.UnixMilli(), value.Value, results.Pass})
	}
	for _, unit := range result.Units {
		h.units.Units.Set(unit.Name, unit.Value)
	}
	for _, phase := range result.Phases {
		if result.Status.Up() && !health.IsOngoing(result) {
			if h.phaseTimes[phase.Name] == nil {
				h.phases = append(h.phases, phase.Name)
			}
			h.phaseTimes[phase.Name] = append(h.phaseTimes[phase.Name], phase.Value)
		}
	}
	h.episodes.Add(result)
}

func extend(trends map[string]*trend, name string, next point) {
	if trends[name] == nil {
		trends[name] = &trend{}
	}
	trends[name].points = append(trends[name].points, next)
}

// IsEmpty reports whether nothing was added.
func (h *History) IsEmpty() bool { return h.targets == nil }

// Print writes percentiles and a sparkline for each target and value, and the latest trouble.
func (h *History) Print(screen Screen) {
	const mostTargets = 40
	fmt.Fprintf(screen.Out, "%s  %s to %s\n\n", h.Check, FormatTime(h.first, h.Zone, secondLayout), FormatTime(h.last, h.Zone, secondLayout+" MST"))
	names := slices.Sorted(maps.Keys(h.targets))
	width := max(screen.Width-len(slices.MaxFunc(append(names, "(verdict)"), func(a, b string) int { return len(a) - len(b) }))-46, 12)
	rows := [][]string{}
	for _, name := range names[:min(len(names), mostTargets)] {
		trend := h.targets[name]
		up := trend.upValues()
		rows = append(rows, slices.Concat([]string{cmp.Or(name, "(verdict)"), fmt.Sprintf("%d/%d", len(up), len(trend.points))},
			percentiles(up, units.Seconds), []string{h.sparkline(trend, width)}))
	}
	screen.Table([]string{"TARGET", "UP", "P50", "P95", "P99", "MAX", "TIME TAKEN"}, rows)
	if len(names) > mostTargets {
		fmt.Fprintf(screen.Out, "... and %s; pick one with --target\n", plaintext.Plural(len(names)-mostTargets, "more target"))
	}
	fmt.Fprintln(screen.Out, "Percentiles are of results that were up. In a line, x is fail and ? is unknown.")

	rows = nil
	for _, phase := range h.phases {
		rows = append(rows, slices.Concat([]string{phase}, percentiles(h.phaseTimes[phase], units.Seconds), []string{""}))
	}
	for _, name := range slices.Sorted(maps.Keys(h.values)) {
		rows = append(
			rows,
			slices.Concat(
				[]string{name},
				percentiles(h.values[name].upValues(), h.units.UnitOf(name)),
				[]string{h.sparkline(h.values[name], width-8)},
			),
		)
	}
	if rows != nil {
		fmt.Fprintln(screen.Out)
		screen.Table([]string{"MEASURE", "P50", "P95", "P99", "MAX", ""}, rows)
	}
	h.printEpisodes(screen)
}

func (h *History) printEpisodes(screen Screen) {
	const most = 5
	shown := h.episodes.List()
	for i, episode := range shown[max(len(shown)-most, 0):] {
		if i == 0 {
			fmt.Fprintf(screen.Out, "\nLatest trouble (%d of %d):\n", min(len(shown), most), len(shown))
		}
		fmt.Fprintf(screen.Out, "%s  %s %s, %s\n", episode.Start.In(h.Zone).Format("01-02 15:04:05"), screen.paint(episode.Status, label(episode.Status)),
			strings.TrimPrefix(episode.Target+": "+CauseWords(episode.Finding), ": "), plaintext.Plural(episode.Count, "result"))
		screen.paragraph(episode.Message)
	}
}

func (t *trend) upValues() (values []float64) {
	for _, point := range t.points {
		if point.status.Up() {
			values = append(values, point.value)
		}
	}
	return values
}

func percentiles(samples []float64, dimension units.Dimension) []string {
	cells := []string{"-", "-", "-", "-"}
	for i, value := range results.Percentiles(samples, 0.5, 0.95, 0.99, 1) {
		cells[i] = units.Format(value, dimension)
	}
	return cells
}

// sparkline gives each slice of time its worst result: a failure, or else the
// highest value, on a scale from zero. A slice without results stays blank.
func (h *History) sparkline(trend *trend, width int) string {
	const bars = "▁▂▃▄▅▆▇█"
	most := 0
	for _, other := range h.targets {
		most = max(most, len(other.points))
	}
	cells := make([]point, max(min(width, most), 1))
	span := float64(h.last.UnixMilli() - h.first.UnixMilli())
	low := 0.0
	high := 0.0
	for _, point := range trend.points {
		cell := &cells[int(math.Round(float64(point.at-h.first.UnixMilli())/max(span, 1)*float64(len(cells)-1)))]
		if point.status.Up() {
			point.status, low, high = results.Pass, min(low, point.value), max(high, point.value)
		}
		if cell.status == "" || point.status.WorseThan(cell.status) || (point.status == cell.status && point.value > cell.value) {
			*cell = point
		}
	}
	line := make([]rune, len(cells))
	for i, cell := range cells {
		switch cell.status {
		case results.Fail:
			line[i] = 'x'
		case results.Unknown:
			line[i] = '?'
		case results.Pass, results.Warn:
			line[i] = []rune(bars)[int(math.Round((cell.value/2-low/2)/cmp.Or(high/2-low/2, 1)*7))] // halves cannot overflow
		default:
			line[i] = ' '
		}
	}
	return string(line)
}
