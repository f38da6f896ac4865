package web

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// leastScale, in seconds, keeps a chart of nothing but zeros from dividing by zero.
const leastScale = 1e-6

// latencyChart has a line for the median and one for the 95th percentile, on a scale from zero to ScaleTop.
type latencyChart struct {
	Name, ScaleTop string
	// MedianPath and HighPath are SVG paths. Each point ends in h0, a line of no length, so that a point between two gaps shows as a dot.
	MedianPath, HighPath string
}

// pathCommand is the SVG command that leads to a point: a line from the one before, or else a move that leaves a gap.
func pathCommand(isJoined bool) string {
	if isJoined {
		return "L"
	}
	return "M"
}

// dailyLatencyOf draws a report's line by day, with a gap for a day that has no times.
func dailyLatencyOf(line report.Line, period results.Period) latencyChart {
	const fullHeight = 94
	top := leastScale
	for _, times := range line.Trend {
		top = max(top, times.P95)
	}
	var median, high strings.Builder
	for i, times := range line.Trend {
		command := pathCommand(i > 0 && times.Day.Sub(line.Trend[i-1].Day) == day)
		noon := times.Day.Add(day / 2)
		x := min(max(xOf(noon, period), 0), 100)
		fmt.Fprintf(&median, "%s%g %.1fh0", command, x, 100-fullHeight*times.P50/top)
		fmt.Fprintf(&high, "%s%g %.1fh0", command, x, 100-fullHeight*times.P95/top)
	}
	return latencyChart{
		Name:       line.Check,
		ScaleTop:   units.Format(top, units.Seconds),
		MedianPath: median.String(),
		HighPath:   high.String(),
	}
}

// phaseChart is the chart of one phase, or of the whole time, on a check's page.
type phaseChart struct {
	latencyChart
	// Median and Max are over the whole range.
	Median, Max string
	HoverAreas  []hoverArea
}

// hoverArea is a column of a chart, whose title is shown when it is pointed at.
type hoverArea struct {
	X, Width float64
	Title    string
}

// phaseChartsOf gives the whole time, and then each phase, a chart with a scale of its own.
// On one scale, the hours in a queue would flatten the milliseconds of a submit.
func phaseChartsOf(detail status.Detail) (charts []phaseChart) {
	var all health.Timings
	for _, slot := range detail.Slots {
		all.Merge(slot.Timings)
	}
	for _, measure := range all.Measures {
		chart := phaseChartOf(detail, measure.Name)
		chart.Median = units.Format(measure.Percentile(0.5), units.Seconds)
		chart.Max = units.Format(measure.Max, units.Seconds)
		if measure.Name == health.WholeTime {
			chart.Name = "in all"
			charts = slices.Insert(charts, 0, chart)
		} else {
			charts = append(charts, chart)
		}
	}
	return charts
}

// slotLatency is the median and the 95th percentile of one slot, in seconds.
type slotLatency struct {
	results.Period
	median, high float64
}

// slotLatencies leaves out each slot in which no result was up.
func slotLatencies(detail status.Detail, phase string) (points []slotLatency) {
	for _, slot := range detail.Slots {
		at := slices.IndexFunc(slot.Measures, func(measure health.Histogram) bool { return measure.Name == phase })
		if at >= 0 {
			times := slot.Measures[at]
			points = append(points, slotLatency{Period: slot.Period, median: times.Percentile(0.5), high: times.Percentile(0.95)})
		}
	}
	return points
}

// scaleTop is the highest point, but at most three times the highest median, so that one spike does not flatten the rest.
func scaleTop(points []slotLatency) float64 {
	var highest, highestMedian float64
	for _, point := range points {
		highest = max(highest, point.high)
		highestMedian = max(highestMedian, point.median)
	}
	return max(min(highest, 3*highestMedian), leastScale)
}

func phaseChartOf(detail status.Detail, phase string) (chart phaseChart) {
	const fullHeight = 96
	points := slotLatencies(detail, phase)
	top := scaleTop(points)
	var median, high strings.Builder
	for i, point := range points {
		command := pathCommand(i > 0 && !point.From.After(points[i-1].To))
		shown := point.Within(detail.Period)
		left := xOf(shown.From, detail.Period)
		right := xOf(shown.To, detail.Period)
		middle := (left + right) / 2
		fmt.Fprintf(&median, "%s%.2f %.1fh0", command, middle, 100-fullHeight*point.median/top)
		fmt.Fprintf(&high, "%s%.2f %.1fh0", command, middle, max(100-fullHeight*point.high/top, 0))
		width := max(math.Round(100*(right-left))/100, 0)
		chart.HoverAreas = append(chart.HoverAreas, hoverArea{X: left, Width: width, Title: point.describe(detail.To.Location())})
	}
	chart.Name = phase
	chart.ScaleTop = units.Format(top, units.Seconds)
	chart.MedianPath = median.String()
	chart.HighPath = high.String()
	return chart
}

func (l slotLatency) describe(zone *time.Location) string {
	median := units.Format(l.median, units.Seconds)
	high := units.Format(l.high, units.Seconds)
	return fmt.Sprintf("%s: median %s, 95th percentile %s", describeMoment(l.From, zone), median, high)
}
