package web

import (
	"math"
	"time"

	"hpcanary/results"
)

// Every chart is drawn in percent of its width and height, from its top left corner.

const day = 24 * time.Hour

// A period up to shortPeriod is drawn in sixtieths, one up to hourlyPeriod in hours, one up to dailyPeriod in days, and the rest in weeks.
const (
	shortPeriod  = 3 * time.Hour
	hourlyPeriod = 4 * day
	dailyPeriod  = 100 * day
)

// calendarSlots cuts a period into the slots that get a bar each. Hours, days and weeks go by the clock of the period's zone.
func calendarSlots(period results.Period) (slots []results.Period) {
	length := period.Length()
	start := period.From
	if length > shortPeriod {
		year, month, date := start.Date()
		start = time.Date(year, month, date, 0, 0, 0, 0, start.Location())
	}
	for start.Before(period.To) {
		whole := results.Period{From: start, To: endOfSlot(start, length)}
		if slot := whole.Within(period); slot.Length() > 0 {
			slots = append(slots, slot)
		}
		start = whole.To
	}
	return slots
}

func endOfSlot(start time.Time, periodLength time.Duration) time.Time {
	switch {
	case periodLength <= shortPeriod:
		return start.Add(max(periodLength/60, time.Second).Round(time.Second))
	case periodLength <= hourlyPeriod:
		return start.Add(time.Hour)
	case periodLength <= dailyPeriod:
		return start.AddDate(0, 0, 1)
	}
	weeks := int(periodLength/(100*7*day)) + 1 // so that there are at most about a hundred slots
	return start.AddDate(0, 0, 7*weeks)
}

// evenSlots cuts a period into that many slots of one length.
func evenSlots(period results.Period, count int) (slots []results.Period) {
	width := period.Length() / time.Duration(count)
	for i := range count {
		from := period.From.Add(time.Duration(i) * width)
		slots = append(slots, results.Period{From: from, To: from.Add(width)})
	}
	return slots
}

// xOf is how far into the period the moment lies, in percent to two decimals.
func xOf(moment time.Time, period results.Period) float64 {
	return math.Round(1e4*float64(moment.Sub(period.From))/float64(period.Length())) / 100
}

// tick is a label on the axis of time.
type tick struct {
	X     float64
	Label string
}

// axisOf labels up to eight of the period's slots. It leaves out a label that would run over the right edge.
func axisOf(period results.Period) (ticks []tick) {
	const mostTicks, lastX = 8, 92
	layout := "2 Jan"
	if period.Length() <= shortPeriod {
		layout = time.TimeOnly
	} else if period.Length() <= hourlyPeriod {
		layout = "2 Jan 15:04"
	}
	slots := calendarSlots(period)
	step := len(slots)/mostTicks + 1
	for i := 0; i < len(slots); i += step {
		start := slots[i].From
		if x := xOf(start, period); x < lastX {
			ticks = append(ticks, tick{X: x, Label: start.Format(layout)})
		}
	}
	return ticks
}
