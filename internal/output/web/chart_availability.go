package web

import (
	"math"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// daysShown is how many days the overview and the public page draw a bar for.
const daysShown = 90

// availabilityChart is a strip of bars, with the availability over all of them.
type availabilityChart struct {
	strip
	// Coverage says how much of the time was seen. It is empty if nearly all was.
	Availability, Coverage string
	// Down and Degraded are how long it was so. Each is empty if it never was.
	Down, Degraded string
}

// strip is a row of bars, one for each slot of time.
type strip struct {
	Name string
	Bars []bar
}

type bar struct {
	X, Width float64
	// Title is shown when the bar is pointed at.
	Title   string
	HasDown bool
	Parts   []barPart
}

// barPart is the time that a slot spent in the state that Class names.
type barPart struct {
	Class     string
	Y, Height float64
}

// dailyChartOf needs a timeline over the last daysShown. It gives today the width of a whole day.
func dailyChartOf(view status.View, name string, timeline health.Timeline) availabilityChart {
	period := view.LastDays(daysShown)
	wholeDays := results.Period{From: period.From, To: period.From.AddDate(0, 0, daysShown)}
	return availabilityChartOf(stripOf(name, timeline, wholeDays, calendarSlots(wholeDays)), timeline.Tally(period), view.History.Rules)
}

func availabilityChartOf(bars strip, tally health.Tally, rules config.Rules) availabilityChart {
	lengthOf := func(state health.TimeState) string {
		if tally[state] == 0 {
			return ""
		}
		return units.FormatDuration(report.Millis(tally[state]).Duration())
	}
	chart := availabilityChart{strip: bars, Down: lengthOf(health.TimeDown), Degraded: lengthOf(health.TimeDegraded)}
	chart.Availability, chart.Coverage = describeAvailability(tally, rules)
	return chart
}

// describeAvailability gives the texts of an availabilityChart.
func describeAvailability(tally health.Tally, rules config.Rules) (availability, coverage string) {
	available := tally.Availability(rules)
	if available.Whole == 0 {
		return "–", "no data"
	}
	seen := tally.Coverage()
	switch {
	case !seen.Reaches(0.0001):
		coverage = "<0.01% seen"
	case !seen.Reaches(0.99):
		coverage = shortPercent(seen) + " seen"
	}
	return shortPercent(available), coverage
}

// shortPercent rounds down, by dropping three of the five decimals that Percent gives.
func shortPercent(ratio health.Ratio) string {
	percent := ratio.Percent()
	percent = percent[:len(percent)-3]
	return strings.TrimSuffix(percent, ".00") + "%"
}

func stripOf(name string, timeline health.Timeline, period results.Period, slots []results.Period) strip {
	const percentOfSlot = 88 // the rest is the gap between two bars
	var bars []bar
	for _, slot := range slots {
		one := barOf(timeline.Tally(slot), slot.From)
		one.X = xOf(slot.From, period)
		one.Width = math.Round(percentOfSlot*(xOf(slot.To, period)-one.X)) / 100
		bars = append(bars, one)
	}
	return strip{Name: name, Bars: bars}
}

// barOf stacks the times of one slot, the worst on top. Even a moment gets a height that can be seen.
// A moment of unknown time gets none, since every restart of the prober leaves one.
func barOf(tally health.Tally, start time.Time) bar {
	const leastHeight = 12
	degraded := tally[health.TimeDegraded]
	times := []struct {
		class    string
		millis   int64
		isHidden bool
	}{
		{class: "down", millis: tally[health.TimeDown] + tally[health.TimeExcused]},
		{class: "degraded", millis: degraded},
		{class: "scheduled", millis: tally[health.TimeScheduled]},
		{class: "unknown", millis: tally.Unknown(), isHidden: tally.Unknown() < tally.Total()/1000},
		{class: "up", millis: tally.Up() - degraded},
	}
	stack := bar{Title: start.Format(output.MinuteLayout), HasDown: tally[health.TimeDown] > 0}
	totalHeight := 0.0
	for _, part := range times {
		if part.millis <= 0 {
			continue
		}
		height := max(100*float64(part.millis)/float64(tally.Total()), leastHeight)
		if part.isHidden {
			height = 0
		}
		stack.Parts = append(stack.Parts, barPart{Class: part.class, Y: totalHeight, Height: height})
		stack.Title += ", " + part.class + " " + output.FormatExactDuration(report.Millis(part.millis))
		totalHeight += height
	}
	// The short times have grown, so the whole is scaled back to fit.
	for i, part := range stack.Parts {
		stack.Parts[i].Y = math.Round(100 * part.Y / totalHeight)
		stack.Parts[i].Height = math.Ceil(100 * part.Height / totalHeight)
	}
	return stack
}
