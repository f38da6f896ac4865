package web

import (
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/output"
	"hpcanary/results"
)

// dayAndTime is the layout of a moment, without its zone.
const dayAndTime = "Mon 2 Jan 2006 15:04"

// capitalise takes one of our own words, which is never empty and begins with an ASCII letter.
func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// describeMoment gives the year and the zone, so that it can mean only one moment.
func describeMoment(moment time.Time, zone *time.Location) string {
	return output.FormatTime(moment, zone, dayAndTime+" MST")
}

// describeSince says since when something has been so, and for how long.
func describeSince(start, now time.Time) string {
	return "for " + units.FormatWholeSeconds(max(now.Sub(start), 0)) + ", since " + describeMoment(start, now.Location())
}

// inBrief cuts a message for a list. The page that the list links to has all of it.
func inBrief(message string) string { return plaintext.Cut(message, 400) }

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
