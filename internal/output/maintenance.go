package output

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
)

func windowState(window health.Window, now time.Time) string {
	switch actual := window.Actual(); {
	case actual.Length() == 0:
		return "called off"
	case actual.Holds(now):
		return "IN FORCE"
	case now.Before(actual.From):
		return "planned"
	}
	return "over"
}

// remarksOn says what a reader of the figures should know of a window.
func remarksOn(window report.Window, by config.Rules) (remarks []string) {
	notice := units.FormatWholeSeconds(window.From.Sub(window.Declared).Abs())
	switch {
	case window.Late:
		remarks = append(remarks, "DECLARED LATE, "+notice+" after it began")
	case window.Declared.Equal(window.From):
		remarks = append(remarks, "no notice")
	default:
		remarks = append(remarks, notice+" of notice")
	}
	if !window.Counted {
		remarks = append(remarks, "NOT SCHEDULED TIME, which needs "+units.FormatDuration(by.Notice.Duration())+" of notice")
	}
	if !window.Ended.IsZero() && window.Actual().Length() > 0 {
		remarks = append(remarks, "ended "+units.FormatWholeSeconds(window.To.Sub(window.Ended))+" early")
	}
	if window.Overrun > 0 {
		remarks = append(remarks, "OVERRAN by "+units.FormatWholeSeconds(window.Overrun.Duration()))
	}
	return remarks
}

func DescribeWindowChecks(window health.Window) string {
	return cmp.Or(ListOf(window.Checks), "all checks")
}

// PrintWindows gives each a line, and its remarks below.
func PrintWindows(screen Screen, windows []report.Window, by config.Rules, now time.Time) {
	zone := by.Zone()
	for _, window := range windows {
		until := window.Actual().To
		if window.Actual().Length() == 0 {
			until = window.To
		}
		fmt.Fprintf(screen.Out, "%s  %s to %s  %s\n", window.ID, FormatTime(window.From, zone, MinuteLayout), FormatTime(until, zone, MinuteLayout+" MST"), windowState(window.Window, now))
		screen.paragraph(strings.TrimSuffix(DescribeWindowChecks(window.Window)+": "+window.Why, ": "))
		screen.paragraph(fmt.Sprintf("declared %s by %s; %s", FormatTime(window.Declared, zone, MinuteLayout), cmp.Or(window.By, "nobody named"), strings.Join(remarksOn(window, by), "; ")))
	}
}

// WindowTable has a row for each maintenance window of a report.
func WindowTable(figures report.Report) Table {
	table := NewTable("Maintenance", FigureColumns("From", "To"), WordColumns("Checks", "Why", "Declared", "Remarks"))
	zone := figures.From.Location()
	for _, window := range figures.Maintenance {
		from := FormatTime(window.From, zone, MinuteLayout)
		to := FormatTime(window.Actual().To, zone, MinuteLayout)
		declared := FormatTime(window.Declared, zone, MinuteLayout) + " " + window.By
		remarks := strings.Join(remarksOn(window, figures.Rules), "; ")
		table.AddRow(window.ID, from, to, DescribeWindowChecks(window.Window), window.Why, declared, remarks)
	}
	return table
}
