package web

import (
	"fmt"
	"math"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// Charts are drawn in percent of their width and height.

// slotsOf cuts a period into hours, days or weeks by the clock of its zone.
func slotsOf(period results.Period) (slots []results.Period) {
	const day = 24 * time.Hour
	year, month, date := period.From.Date()
	start := time.Date(year, month, date, 0, 0, 0, 0, period.From.Location())
	next := func(from time.Time) time.Time { return from.AddDate(0, 0, 1) }
	switch length := period.Length(); {
	case length <= 3*time.Hour:
		start = period.From
		next = func(from time.Time) time.Time { return from.Add(max(length/60, time.Second).Round(time.Second)) }
	case length <= 4*day:
		next = func(from time.Time) time.Time { return from.Add(time.Hour) }
	case length > 100*day:
		next = func(from time.Time) time.Time { return from.AddDate(0, 0, 7*int(length/(700*day)+1)) }
	}
	for ; start.Before(period.To); start = next(start) {
		if slot := (results.Period{From: start, To: next(start)}).Within(period); slot.Length() > 0 {
			slots = append(slots, slot)
		}
	}
	return slots
}

func placeOf(moment time.Time, period results.Period) float64 {
	return math.Round(1e4*float64(moment.Sub(period.From))/float64(period.Length())) / 100
}

type tick struct {
	X     float64
	Label string
}

func axisOf(period results.Period) (ticks []tick) {
	slots, layout := slotsOf(period), "2 Jan"
	if period.Length() <= 3*time.Hour {
		layout = time.TimeOnly
	} else if period.Length() <= 4*24*time.Hour {
		layout = "2 Jan 15:04"
	}
	for i, slot := range slots {
		if x := placeOf(slot.From, period); i%(len(slots)/8+1) == 0 && x < 92 {
			ticks = append(ticks, tick{x, slot.From.Format(layout)})
		}
	}
	return ticks
}

type strip struct {
	Name string
	Bars []bar
}

type bar struct {
	X, Width float64
	Title    string
	HasDown  bool
	Parts    []barPart
}

type barPart struct {
	Class     string
	Y, Height float64
}

// stripOf stacks each slot's times. Even a moment gets a height that can be seen, unless it is unknown.
func stripOf(name string, timeline health.Timeline, period results.Period, slots []results.Period) strip {
	const least = 12
	made := strip{Name: name}
	for _, slot := range slots {
		tally := timeline.Tally(slot)
		x := placeOf(slot.From, period)
		one := bar{X: x, Width: math.Round(88*(placeOf(slot.To, period)-x)) / 100, Title: slot.From.Format(output.MinuteLayout), HasDown: tally[health.TimeDown] > 0}
		total := 0.0
		down := tally[health.TimeDown] + tally[health.TimeExcused]
		degraded := tally[health.TimeDegraded]
		for i, time := range []int64{down, degraded, tally[health.TimeScheduled], tally.Unknown(), tally.Up() - degraded} {
			if class := []string{"down", "degraded", "scheduled", "unknown", "up"}[i]; time > 0 {
				height := max(100*float64(time)/float64(tally.Total()), least)
				if class == "unknown" && time < tally.Total()/1000 { // a restart
					height = 0
				}
				one.Parts = append(one.Parts, barPart{class, total, height})
				one.Title = one.Title + ", " + class + " " + output.FormatExactDuration(report.Millis(time))
				total = total + height
			}
		}
		for i, part := range one.Parts {
			one.Parts[i].Y = math.Round(100 * part.Y / total)
			one.Parts[i].Height = math.Ceil(100 * part.Height / total)
		}
		made.Bars = append(made.Bars, one)
	}
	return made
}

type trendChart struct{ Name, Top, Median, High string }

// trendOf draws the daily median and 95th percentile from zero, with a gap for a day without any.
func trendOf(line report.Line, period results.Period) trendChart {
	top := 1e-6
	for _, day := range line.Trend {
		top = max(top, day.P95)
	}
	var median, high strings.Builder
	for i, day := range line.Trend {
		move := "L"
		if i == 0 || day.Day.Sub(line.Trend[i-1].Day) != 24*time.Hour {
			move = "M"
		}
		x := min(max(placeOf(day.Day.Add(12*time.Hour), period), 0), 100)
		fmt.Fprintf(&median, "%s%g %.1fh0", move, x, 100-94*day.P50/top)
		fmt.Fprintf(&high, "%s%g %.1fh0", move, x, 100-94*day.P95/top)
	}
	return trendChart{line.Check, units.Format(top, units.Seconds), median.String(), high.String()}
}
