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

// History is the screen of the history command. It sums up the results of one check, which must be added oldest first.
type History struct {
	Check string
	Zone  *time.Location

	first, last time.Time
	// targets holds the time taken, by target. The verdicts are under the empty name.
	targets map[string]series
	values  map[string]series
	// phases lists the keys of phaseTimes, in the order in which they were first seen.
	phases     []string
	phaseTimes map[string][]float64
	// lastUnits has nothing but Units: the last that was recorded for each value.
	lastUnits results.Result
	episodes  health.Episodes
}

// series is the points of one target or value, oldest first.
type series []point

type point struct {
	unixMilli int64
	value     float64
	status    results.Status
}

// Add takes one result.
func (h *History) Add(result results.Result) {
	if h.IsEmpty() {
		h.first = result.Start
		h.targets = map[string]series{}
		h.values = map[string]series{}
		h.phaseTimes = map[string][]float64{}
	}
	h.last = result.Start
	at := result.Start.UnixMilli()
	h.targets[result.Target] = append(h.targets[result.Target], point{unixMilli: at, value: result.Seconds, status: result.Status})
	for _, value := range result.Values {
		h.values[value.Name] = append(h.values[value.Name], point{unixMilli: at, value: value.Value, status: results.Pass})
	}
	for _, unit := range result.Units {
		h.lastUnits.Units.Set(unit.Name, unit.Value)
	}
	if result.Status.Up() && !health.IsOngoing(result) {
		h.addPhases(result.Phases)
	}
	h.episodes.Add(result)
}

func (h *History) addPhases(phases results.Measures) {
	for _, phase := range phases {
		if h.phaseTimes[phase.Name] == nil {
			h.phases = append(h.phases, phase.Name)
		}
		h.phaseTimes[phase.Name] = append(h.phaseTimes[phase.Name], phase.Value)
	}
}

// IsEmpty reports whether nothing was added.
func (h *History) IsEmpty() bool { return h.targets == nil }

// verdictRow names the row of the check's verdicts, among those of its targets.
const verdictRow = "(verdict)"

// Print writes percentiles and a sparkline for each target and value, and the latest trouble.
func (h *History) Print(screen Screen) {
	const roomForFigures, narrowestSparkline = 46, 12
	span := FormatSpan(results.Period{From: h.first, To: h.last}, h.Zone, secondLayout)
	fmt.Fprintf(screen.Out, "%s  %s\n\n", h.Check, span)

	longestName := len(verdictRow)
	for name := range h.targets {
		longestName = max(longestName, len(name))
	}
	sparklineWidth := max(screen.Width-longestName-roomForFigures, narrowestSparkline)
	h.printTargets(screen, sparklineWidth)
	h.printMeasures(screen, sparklineWidth-8) // leave more room for their names
	h.printEpisodes(screen)
}

func (h *History) printTargets(screen Screen, sparklineWidth int) {
	const most = 40
	names := slices.Sorted(maps.Keys(h.targets))
	var rows [][]string
	for _, name := range names[:min(len(names), most)] {
		points := h.targets[name]
		up := points.upValues()
		row := []string{cmp.Or(name, verdictRow), fmt.Sprintf("%d/%d", len(up), len(points))}
		row = append(row, percentileTexts(up, units.Seconds)...)
		row = append(row, h.sparkline(points, sparklineWidth))
		rows = append(rows, row)
	}
	screen.Table([]string{"TARGET", "UP", "P50", "P95", "P99", "MAX", "TIME TAKEN"}, rows)
	if len(names) > most {
		fmt.Fprintf(screen.Out, "... and %s; pick one with --target\n", plaintext.Plural(len(names)-most, "more target"))
	}
	fmt.Fprintln(screen.Out, "Percentiles are of results that were up. In a line, x is fail and ? is unknown.")
}

func (h *History) printMeasures(screen Screen, sparklineWidth int) {
	var rows [][]string
	addRow := func(name string, percentiles []string, sparkline string) {
		rows = append(rows, slices.Concat([]string{name}, percentiles, []string{sparkline}))
	}
	for _, phase := range h.phases {
		addRow(phase, percentileTexts(h.phaseTimes[phase], units.Seconds), "")
	}
	for _, name := range slices.Sorted(maps.Keys(h.values)) {
		points := h.values[name]
		percentiles := percentileTexts(points.upValues(), h.lastUnits.UnitOf(name))
		addRow(name, percentiles, h.sparkline(points, sparklineWidth))
	}
	if len(rows) > 0 {
		fmt.Fprintln(screen.Out)
		screen.Table([]string{"MEASURE", "P50", "P95", "P99", "MAX", ""}, rows)
	}
}

func (h *History) printEpisodes(screen Screen) {
	const most = 5
	all := h.episodes.List()
	if len(all) == 0 {
		return
	}
	latest := all[max(len(all)-most, 0):]
	fmt.Fprintf(screen.Out, "\nLatest trouble (%d of %d):\n", len(latest), len(all))
	for _, episode := range latest {
		began := FormatTime(episode.Start, h.Zone, secondLayout+zoneLayout)
		what := strings.TrimPrefix(episode.Target+": "+DescribeCause(episode.Finding), ": ")
		count := plaintext.Plural(episode.Count, "result")
		if episode.IsFirstSeen {
			began += " or earlier"
		}
		fmt.Fprintf(screen.Out, "%s  %s %s, %s\n", began, screen.paintedStatus(episode.Status), what, count)
		screen.indented(episode.Message)
	}
}

func (s series) upValues() (values []float64) {
	for _, point := range s {
		if point.status.Up() {
			values = append(values, point.value)
		}
	}
	return values
}

// percentileTexts are the median, the 95th and 99th percentiles, and the maximum.
func percentileTexts(samples []float64, dimension units.Dimension) []string {
	texts := []string{"-", "-", "-", "-"}
	for i, value := range results.Percentiles(samples, 0.5, 0.95, 0.99, 1) {
		texts[i] = units.Format(value, dimension)
	}
	return texts
}

// sparkline gives each slot of time a character for its worst point: a failure, or else the highest value, on a scale from zero.
// A slot without points stays blank.
func (h *History) sparkline(points series, width int) string {
	bars := []rune("▁▂▃▄▅▆▇█")
	var low, high float64
	for _, value := range points.upValues() {
		low = min(low, value)
		high = max(high, value)
	}
	var line []rune
	for _, worst := range h.worstBySlot(points, width) {
		switch worst.status {
		case results.Fail:
			line = append(line, 'x')
		case results.Unknown:
			line = append(line, '?')
		case results.Pass, results.Warn:
			height := (worst.value/2 - low/2) / cmp.Or(high/2-low/2, 1) // the difference of two halves cannot overflow
			level := math.Round(height * float64(len(bars)-1))
			line = append(line, bars[int(level)])
		default:
			line = append(line, ' ')
		}
	}
	return string(line)
}

// worstBySlot cuts the whole history into at most width slots. It makes no more than the longest series has points, which would leave gaps.
func (h *History) worstBySlot(points series, width int) []point {
	mostPoints := 0
	for _, other := range h.targets {
		mostPoints = max(mostPoints, len(other))
	}
	slots := make([]point, max(min(width, mostPoints), 1))
	start := h.first.UnixMilli()
	span := max(float64(h.last.UnixMilli()-start), 1)
	for _, point := range points {
		if point.status.Up() {
			point.status = results.Pass // so that a warning and a pass are compared by their values
		}
		position := float64(point.unixMilli-start) / span * float64(len(slots)-1)
		worst := &slots[int(math.Round(position))]
		isHigher := point.status == worst.status && point.value > worst.value
		if worst.status == "" || point.status.WorseThan(worst.status) || isHigher {
			*worst = point
		}
	}
	return slots
}
