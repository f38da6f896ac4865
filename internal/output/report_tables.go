package output

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/results"
)

// AvailabilityTables have a row for each service and check to which they apply. The first is the availability, which applies to all.
func AvailabilityTables(figures report.Report) []Table {
	lines := figures.Lines()
	targetLines := MissesFirst(lines)
	if figures.Rules.AreFirstEdition() {
		targetLines = lines
	}
	return []Table{
		availabilityTable(lines),
		nodeAvailabilityTable(lines),
		adjustedTable(lines),
		targetTable(targetLines),
		boundTable(figures.Outcomes),
		timeTable(lines, figures.Rules.AreFirstEdition()),
		vantageTable(lines),
		nodeHoursTable(lines),
		outageCountTable(lines),
		jobCountTable(lines),
	}
}

// MissesFirst sorts a copy of the lines: targets that were missed, that are in doubt, that were met, and then the lines without one.
func MissesFirst(lines []report.Line) []report.Line {
	rank := func(line report.Line) int {
		raw, _ := line.Headline()
		switch {
		case raw.Target == nil:
			return 3
		case AvailabilityOutcome(raw).IsTrouble:
			return 0
		case !raw.Target.Met || !raw.Target.Certain:
			return 1
		}
		return 2
	}
	return slices.SortedStableFunc(slices.Values(lines), func(a, b report.Line) int { return rank(a) - rank(b) })
}

func newRatioTable(title string) Table {
	return NewTable(title, FigureColumns("Availability", "Worst case", "Best case", "Reliability", "Coverage"))
}

func ratioRow(name string, ratios report.Ratios) []Cell {
	return plainCells(
		name,
		ratios.Availability.String(),
		ratios.AvailabilityWorst.String(),
		ratios.AvailabilityBest.String(),
		ratios.Reliability.String(),
		ratios.Coverage.String(),
	)
}

func availabilityTable(lines []report.Line) Table {
	table := newRatioTable("Availability")
	table.Caption = "The worst and best case take all unknown time as down, and as up. Percentages are rounded down."
	for _, line := range lines {
		table.Rows = append(table.Rows, ratioRow(line.Name(), line.Ratios))
	}
	return table
}

func nodeAvailabilityTable(lines []report.Line) Table {
	table := newRatioTable("Availability in node-hours")
	for _, line := range lines {
		if line.NodeHours != nil {
			table.Rows = append(table.Rows, ratioRow(line.Name(), line.NodeHours.Ratios))
		}
	}
	return table
}

func adjustedTable(lines []report.Line) Table {
	table := NewTable("Raw and adjusted", FigureColumns("Raw", "Adjusted", "Worst case", "Best case", "Excused", "Disputed"))
	for _, line := range lines {
		if line.Adjusted.Excused+line.Adjusted.Disputed == 0 {
			continue
		}
		raw, adjusted := line.Headline()
		table.AddRow(
			line.Name(),
			raw.Availability.String(),
			adjusted.Availability.String(),
			adjusted.AvailabilityWorst.String(),
			adjusted.AvailabilityBest.String(),
			FormatExactDuration(line.Adjusted.Excused),
			FormatExactDuration(line.Adjusted.Disputed),
		)
	}
	return table
}

func targetTable(lines []report.Line) Table {
	table := NewTable("Targets", FigureColumns("At least", "Raw", "Adjusted"))
	for _, line := range lines {
		raw, adjusted := line.Headline()
		if raw.Target == nil {
			continue
		}
		row := plainCells(line.Name(), FormatAvailabilityTarget(raw.Target))
		row = append(row, AvailabilityOutcome(raw), AvailabilityOutcome(adjusted))
		table.Rows = append(table.Rows, row)
	}
	return table
}

// FormatAvailabilityTarget writes a target of availability as a percentage.
func FormatAvailabilityTarget(target *report.Target) string {
	return fmt.Sprintf("%.10g%%", target.AtLeast*100)
}

// AvailabilityOutcome says whether the ratios meet their target, and whether the unknown time could change that. They must have a target.
func AvailabilityOutcome(ratios report.Ratios) Cell {
	target := ratios.Target
	switch {
	case ratios.Availability.Whole == 0:
		return Cell{Text: "no evidence"}
	case target.Met && target.Certain:
		return Cell{Text: "met"}
	case target.Met:
		return Cell{Text: "met, not in the worst case"}
	case target.Certain:
		return Cell{Text: "MISSED", IsTrouble: true}
	}
	return Cell{Text: "MISSED, not in the best case", IsTrouble: true}
}

// timeTable gives rules of the first edition the columns that release 1 printed, since its bundles were signed with those.
func timeTable(lines []report.Line, isFirstEdition bool) Table {
	table := NewTable("Time", FigureColumns("Up", "Down", "Scheduled", "Unknown"))
	if isFirstEdition {
		table.Columns = append(table.Columns, FigureColumns("Busy, of up")...)
	} else {
		table.Columns = append(table.Columns, FigureColumns("Busy", "Degraded", "Blocked")...)
		table.Caption = "Busy and degraded time are parts of the time up, and blocked time is a part of the time down."
	}
	for _, line := range lines {
		times := []report.Millis{line.Up, line.Down, line.Scheduled, line.Unknown, line.Busy}
		if !isFirstEdition {
			times = append(times, line.Degraded, line.Blocked)
		}
		row := []string{line.Name()}
		for _, length := range times {
			row = append(row, FormatExactDuration(length))
		}
		table.AddRow(row...)
	}
	return table
}

func nodeHoursTable(lines []report.Line) Table {
	table := NewTable("Node-hours", FigureColumns("Up", "Down", "Scheduled", "Unknown"))
	format := func(hours float64) string { return fmt.Sprintf("%.2f", hours) }
	for _, line := range lines {
		if hours := line.NodeHours; hours != nil {
			table.AddRow(line.Name(), format(hours.Up), format(hours.Down), format(hours.Scheduled), format(hours.Unknown))
		}
	}
	return table
}

func outageCountTable(lines []report.Line) Table {
	table := NewTable("Outages", FigureColumns("Count", "Longest", "MTBF", "Time to repair"))
	for _, line := range lines {
		if count := len(line.Outages); count > 0 {
			table.AddRow(line.Name(), fmt.Sprint(count), FormatExactDuration(line.Longest), formatMean(line.MTBF), formatMean(line.MTTR))
		}
	}
	return table
}

func formatMean(mean *report.Millis) string {
	if mean == nil {
		return "-"
	}
	return units.FormatDuration(mean.Duration())
}

func jobCountTable(lines []report.Line) Table {
	table := NewTable("Jobs", FigureColumns("Success", "Passed", "Failed", "Undecided"))
	for _, line := range lines {
		if jobs := line.Jobs; jobs != nil {
			table.AddRow(line.Name(), jobs.Success.String(), fmt.Sprint(jobs.Passed), fmt.Sprint(jobs.Failed), fmt.Sprint(jobs.Undecided))
		}
	}
	return table
}

// LatencyTable has the whole time of each check, and its wait in a queue. It has the other phases only if allPhases is set.
func LatencyTable(figures report.Report, allPhases bool) Table {
	table := NewTable("Latency", FigureColumns("P50", "P95", "P99", "Max", "Count", "Timeouts"))
	table.Caption = "Of observations that were up. A percentile may be up to 4.5% high."
	for _, line := range figures.Checks {
		for _, latency := range line.Latency {
			if allPhases || latency.Measure == health.WholeTime || latency.Measure == results.PhaseQueue {
				table.AddRow(latencyRow(line, latency)...)
			}
		}
	}
	return table
}

func latencyRow(line report.Line, latency report.Latency) []string {
	name := line.Check + ": " + latency.Measure
	timeouts := ""
	if latency.Measure == health.WholeTime {
		name = line.Check
		timeouts = fmt.Sprint(line.Timeouts)
	}
	row := []string{name}
	for _, seconds := range []float64{latency.P50, latency.P95, latency.P99, latency.Max} {
		row = append(row, units.Format(seconds, units.Seconds))
	}
	return append(row, fmt.Sprint(latency.Count), timeouts)
}

type checkOutage struct {
	check string
	report.Outage
}

// OutageTable lists the checks' outages in order of time. If there are more than most, it keeps the longest.
func OutageTable(figures report.Report, most int) Table {
	var outages []checkOutage
	for _, line := range figures.Checks {
		for _, outage := range line.Outages {
			outages = append(outages, checkOutage{check: line.Check, Outage: outage})
		}
	}
	times := FigureColumns("Day", "Last good", "First bad", "Last bad", "First good", "Down")
	table := NewTable("Each outage", times, WordColumns("Reason"))
	if len(outages) > most {
		table.Title = fmt.Sprintf("The %d longest of %d outages", most, len(outages))
		table.Caption = "The JSON has them all."
		slices.SortStableFunc(outages, func(a, b checkOutage) int { return cmp.Compare(b.Down, a.Down) })
		outages = outages[:most]
	}
	slices.SortStableFunc(outages, func(a, b checkOutage) int { return a.FirstBad.Compare(b.FirstBad) })
	for _, outage := range outages {
		table.AddRow(outageRow(outage, figures)...)
	}
	return table
}

// outageRow writes the first failure in full, and the other moments as they differ from it.
func outageRow(outage checkOutage, figures report.Report) []string {
	clock := ClockOf(figures)
	down := FormatExactDuration(outage.Down)
	reachesOutside := outage.FirstBad.Before(figures.From) || outage.Until.After(figures.To)
	if reachesOutside && !clock.isFirstEdition {
		down += inThePeriod
	}
	return []string{
		outage.check,
		clock.day(outage.FirstBad),
		clock.near(outage.LastGood, outage.FirstBad),
		clock.write(outage.FirstBad, time.TimeOnly, time.TimeOnly),
		clock.near(outage.LastBad, outage.FirstBad),
		clock.near(outage.FirstGood, outage.FirstBad),
		down,
		string(outage.Reason),
	}
}

const inThePeriod = " in the period"

// DescribeLength says how long an incident of a report lasted. If the figures count less of it as downtime, it says how much.
func DescribeLength(incident health.Incident, figures report.Report) string {
	if figures.Rules.AreFirstEdition() {
		return FormatIncidentDuration(incident, time.Time{}) // an open one counts for as long as its failures hold
	}
	lasted := FormatIncidentDuration(incident, results.Later(figures.To, incident.LastBad))
	down := figures.DownIn(incident)
	countsLess := incident.Severity == health.Down && units.FormatWholeSeconds(down.Duration()) != lasted
	if incident.Standing == health.Open {
		lasted += " so far"
	}
	if countsLess {
		lasted += "; down " + FormatExactDuration(down) + inThePeriod
	}
	return lasted
}

// degradedTable lists the latest degraded incidents. The table of outages lacks them, since their checks were up.
func degradedTable(figures report.Report, most int) Table {
	table := NewTable("Degraded", FigureColumns("Began", "Lasted"), WordColumns("Reason", "Targets"))
	for _, incident := range figures.Incidents {
		if incident.Severity != health.Degraded {
			continue
		}
		began := ClockOf(figures).InTable(incident.FirstBad)
		targets := plaintext.Cut(hostlist.Fold(incident.Targets), 40)
		table.AddRow(incident.ID, began, DescribeLength(incident, figures), string(incident.Reason), targets)
	}
	if count := len(table.Rows); count > most {
		table.Rows = table.Rows[count-most:]
		table.Caption = fmt.Sprintf("These are the last %d of %d. The JSON has them all.", most, count)
	}
	return table
}
