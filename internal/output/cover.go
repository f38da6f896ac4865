package output

import (
	"fmt"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

var unprovenWords = map[results.WhyUnproven]string{
	results.UnprovenFailed:  "failed",
	results.UnprovenOut:     "out of service",
	results.UnprovenBusy:    "held by other work",
	results.UnprovenAsleep:  "asleep",
	results.UnprovenMissed:  "missed by their last job",
	results.UnprovenWaiting: "awaiting their turn",
}

// DescribeProven says what share of the nodes has passed within the cover time.
func DescribeProven(cover results.Cover) string {
	const hundredthsOfPercent = 10_000
	share := health.Ratio{Part: int64(cover.Proven * hundredthsOfPercent / max(cover.Nodes, 1)), Whole: hundredthsOfPercent}
	within := units.Format(cover.Seconds, units.Seconds)
	return fmt.Sprintf("%d of %s (%s) within %s", cover.Proven, plaintext.Plural(cover.Nodes, "node"), share, within)
}

// DescribeUnproven gives a line for each cause, whose host list is cut to so many characters, and one for a rotation that is paused.
func DescribeUnproven(cover results.Cover, longestList int) (lines []string) {
	for _, unproven := range cover.Unproven {
		words, isKnown := unprovenWords[unproven.Why]
		if !isKnown {
			words = strings.ReplaceAll(string(unproven.Why), "_", " ")
		}
		lines = append(lines, fmt.Sprintf("%d %s: %s", unproven.Count, words, plaintext.Line(unproven.Nodes, longestList)))
	}
	if cover.Paused != "" {
		lines = append(lines, "paused, since "+plaintext.Line(cover.Paused, 300))
	}
	return lines
}

// CoverTable says of each check that rotates which nodes it had proven, near the end of a report's period.
func CoverTable(figures report.Report, longestList int) Table {
	table := NewTable("Nodes proven", WordColumns("As of", "Proven", "Not proven"))
	for _, cover := range figures.Cover {
		first := []string{cover.Check, FormatMinute(cover.At, figures.From.Location()), DescribeProven(cover.Cover)}
		lines := DescribeUnproven(cover.Cover, longestList)
		if len(lines) == 0 {
			lines = []string{"-"}
		}
		for _, line := range lines {
			table.AddRow(append(first, line)...)
			first = make([]string, len(first))
		}
	}
	return table
}
