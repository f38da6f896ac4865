package output

import (
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// These are the layouts of a moment, to the minute and to the second. They lack its zone.
const (
	MinuteLayout = "2006-01-02 15:04"
	secondLayout = time.DateTime
)

// zoneLayout ends a layout that is to give the zone.
const zoneLayout = " MST"

// FormatTime writes a moment by the clock of the zone. The zero time is a hyphen.
// A layout that ends in MST gets the offset from UTC there, and not the zone's letters: CST is both Chicago and Shanghai.
func FormatTime(moment time.Time, zone *time.Location, layout string) string {
	if moment.IsZero() {
		return "-"
	}
	moment = moment.In(zone)
	layout, hasZone := strings.CutSuffix(layout, zoneLayout)
	if hasZone {
		return moment.Format(layout) + " " + units.FormatOffset(moment)
	}
	return moment.Format(layout)
}

// FormatMinute writes a moment with its year and its offset from UTC.
func FormatMinute(moment time.Time, zone *time.Location) string {
	return FormatTime(moment, zone, MinuteLayout+zoneLayout)
}

// FormatSpan writes both ends of a period in a layout that lacks the zone. The start gets its own offset only if the clocks change.
func FormatSpan(period results.Period, zone *time.Location, layout string) string {
	startLayout := layout
	if !haveSameOffset(period.From, period.To, zone) {
		startLayout += zoneLayout
	}
	return FormatTime(period.From, zone, startLayout) + " to " + FormatTime(period.To, zone, layout+zoneLayout)
}

func haveSameOffset(a, b time.Time, zone *time.Location) bool {
	return units.FormatOffset(a.In(zone)) == units.FormatOffset(b.In(zone))
}

// Clock writes the moments of a report, each with its year and its offset from UTC.
// Under rules of the first edition it writes them as release 1 did, since that release's bundles were signed so.
type Clock struct {
	zone           *time.Location
	isFirstEdition bool
}

// ClockOf is the clock of a report's zone and rules.
func ClockOf(figures report.Report) Clock {
	return Clock{zone: figures.From.Location(), isFirstEdition: figures.Rules.AreFirstEdition()}
}

// Minute writes a moment to the minute.
func (c Clock) Minute(moment time.Time) string { return c.write(moment, MinuteLayout, MinuteLayout) }

func (c Clock) second(moment time.Time) string { return c.write(moment, secondLayout, secondLayout) }

// InTable is Minute, for the columns in which release 1 left out the year.
func (c Clock) InTable(moment time.Time) string { return c.write(moment, MinuteLayout, "01-02 15:04") }

// write takes a layout that lacks the zone, and the whole layout that release 1 had in that place.
func (c Clock) write(moment time.Time, layout, firstLayout string) string {
	if c.isFirstEdition && !moment.IsZero() {
		return moment.In(c.zone).Format(firstLayout)
	}
	return FormatTime(moment, c.zone, layout+zoneLayout)
}

// day is the date of a moment whose time of day is written beside it.
func (c Clock) day(moment time.Time) string {
	if c.isFirstEdition {
		return FormatTime(moment, c.zone, "01-02")
	}
	return FormatTime(moment, c.zone, time.DateOnly)
}

// near writes a moment that stands beside another. It gives the date and the offset only where they differ from the other's.
func (c Clock) near(moment, other time.Time) string {
	layout := time.TimeOnly
	if FormatTime(moment, c.zone, time.DateOnly) != FormatTime(other, c.zone, time.DateOnly) {
		layout = "01-02 15:04:05"
	}
	if !c.isFirstEdition && !haveSameOffset(moment, other, c.zone) {
		layout += zoneLayout
	}
	return FormatTime(moment, c.zone, layout)
}

// Note writes a note about an incident on one line.
func (c Clock) Note(note health.Note) string {
	return fmt.Sprintf("%s: %s (%s, %s)", responsibleParty(note), note.Why, note.By, c.Minute(note.Written))
}
