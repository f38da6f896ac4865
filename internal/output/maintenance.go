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

// PrintWindows gives each maintenance window a line, with its details below.
func PrintWindows(screen Screen, windows []report.Window, rules config.Rules, now time.Time) {
	zone := rules.Zone()
	for _, window := range windows {
		period := window.Actual()
		if isCalledOff(window.Window) {
			period = window.Period
		}
		fmt.Fprintf(screen.Out, "%s  %s  %s\n", window.ID, FormatSpan(period, zone, MinuteLayout), windowState(window.Window, now))
		screen.indented(withDetail(DescribeWindowChecks(window.Window), window.Why))
		declared := FormatMinute(window.Declared, zone)
		author := cmp.Or(window.By, "nobody named")
		screen.indented(fmt.Sprintf("declared %s by %s; %s", declared, author, windowRemarks(window, rules)))
	}
}

// WindowTable has a row for each maintenance window of a report. Release 1 had four columns of words, which is too many for paper.
func WindowTable(figures report.Report) Table {
	words := WordColumns("What", "Declared")
	if figures.Rules.AreFirstEdition() {
		words = WordColumns("Checks", "Why", "Declared", "Remarks")
	}
	table := NewTable("Maintenance", FigureColumns("From", "To"), words)
	clock := ClockOf(figures)
	for _, window := range figures.Maintenance {
		from := clock.Minute(window.From)
		to := clock.Minute(window.Actual().To)
		checks := DescribeWindowChecks(window.Window)
		declared := clock.Minute(window.Declared) + " " + window.By
		remarks := windowRemarks(window, figures.Rules)
		if figures.Rules.AreFirstEdition() {
			table.AddRow(window.ID, from, to, checks, window.Why, declared, remarks)
		} else {
			table.AddRow(window.ID, from, to, withDetail(checks, window.Why), declared+"; "+remarks)
		}
	}
	return table
}

// DescribeWindowChecks lists the checks that a maintenance window covers.
func DescribeWindowChecks(window health.Window) string {
	return cmp.Or(JoinNames(window.Checks), "all checks")
}

func isCalledOff(window health.Window) bool { return window.Actual().Length() == 0 }

func windowState(window health.Window, now time.Time) string {
	actual := window.Actual()
	switch {
	case isCalledOff(window):
		return "called off"
	case actual.Holds(now):
		return "IN FORCE"
	case now.Before(actual.From):
		return "planned"
	}
	return "over"
}

// windowRemarks says what a reader of the figures should know of a window.
func windowRemarks(window report.Window, rules config.Rules) string {
	var remarks []string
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
		remarks = append(remarks, "NOT SCHEDULED TIME, which needs "+units.FormatDuration(rules.Notice.Duration())+" of notice")
	}
	if !window.Ended.IsZero() && !isCalledOff(window.Window) {
		remarks = append(remarks, "ended "+units.FormatWholeSeconds(window.To.Sub(window.Ended))+" early")
	}
	if window.Overrun > 0 {
		remarks = append(remarks, "OVERRAN by "+units.FormatWholeSeconds(window.Overrun.Duration()))
	}
	return strings.Join(remarks, "; ")
}
