package web

import (
	"strings"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

// dayAndTime is the layout of a moment that is near enough to need no year.
const dayAndTime = "Mon 2 Jan 15:04"

// capitalise takes one of our own words, which is never empty and begins with an ASCII letter.
func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func ago(moment, now time.Time) string {
	if moment.IsZero() {
		return "never"
	}
	return units.FormatWholeSeconds(max(now.Sub(moment), 0)) + " ago"
}

// describeSpan gives the day of the period's end only if it is not the day of its start, or the clocks change on it.
func describeSpan(period results.Period, zone *time.Location) string {
	const layout, dayAndZone = "Mon 2 Jan 2006 15:04", time.DateOnly + " MST"
	if output.FormatTime(period.From, zone, dayAndZone) != output.FormatTime(period.To, zone, dayAndZone) {
		return output.FormatSpan(period, zone, layout)
	}
	return output.FormatTime(period.From, zone, layout) + " to " + output.FormatTime(period.To, zone, "15:04 MST")
}
