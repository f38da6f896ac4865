package web

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

// bandChart draws a measure inside the band from its usual level to its limit, on a scale from zero to ScaleTop.
type bandChart struct {
	Name, Of, Figures, Standing, ScaleTop string
	// These are SVG paths.
	BandPath, UsualPath, ValuePath string
	Axis                           []tick
}

// bandChartsOf puts those first that have slowed. It leaves out the levels that have no past to draw.
func bandChartsOf(levels []baseline.Level, zone *time.Location) (charts []bandChart, more int) {
	const most = 12
	levels = slices.DeleteFunc(levels, func(level baseline.Level) bool { return len(level.Past) < 2 })
	slices.SortStableFunc(levels, func(a, b baseline.Level) int { return b.SlowSince.Compare(a.SlowSince) })
	shown := shortListOf(levels, most)
	for _, level := range shown.Items {
		charts = append(charts, bandChartOf(level, zone))
	}
	return charts, shown.More
}

func bandChartOf(level baseline.Level, zone *time.Location) bandChart {
	const fullHeight = 94
	marks := level.Past
	period := results.Period{From: marks[0].At.In(zone), To: marks[len(marks)-1].At.Add(time.Second).In(zone)}
	var top float64
	for _, mark := range marks {
		top = max(top, mark.Usual, mark.Limit, min(mark.Value, 20*mark.Usual))
	}
	pathOf := func(marks []baseline.Mark, valueOf func(baseline.Mark) float64) string {
		var points []string
		for _, mark := range marks {
			points = append(points, fmt.Sprintf("%g %.1f", xOf(mark.At, period), max(100-fullHeight*valueOf(mark)/top, 0)))
		}
		return strings.Join(points, "L")
	}
	usual := pathOf(marks, func(mark baseline.Mark) float64 { return mark.Usual })
	backwards := slices.Clone(marks)
	slices.Reverse(backwards)
	limit := pathOf(backwards, func(mark baseline.Mark) float64 { return mark.Limit })
	format := func(value float64) string { return units.Format(value, level.Unit) }
	return bandChart{
		Name:      baseline.Measure{Name: level.Measure}.Label(),
		Of:        level.Of,
		Figures:   fmt.Sprintf("now %s, usually %s, limit %s", format(level.Now), format(level.Usual), format(level.Limit)),
		Standing:  output.DescribeLevel(level, zone),
		ScaleTop:  format(top),
		BandPath:  "M" + usual + "L" + limit + "Z",
		UsualPath: "M" + usual,
		ValuePath: "M" + pathOf(marks, func(mark baseline.Mark) float64 { return mark.Value }),
		Axis:      axisOf(period),
	}
}
