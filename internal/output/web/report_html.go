package web

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
)

// mostReportRows bounds each of a report's lists of incidents, outages and nodes.
const mostReportRows = 200

type reportPage struct {
	report.Report
	Title, When string
	Lead        string
	Headlines   []headline
	// HeadlinesLeftOut says so if some lines have no headline.
	HeadlinesLeftOut string
	// Availability comes before the charts, and the other Tables after them.
	Availability output.Table
	Strips       []strip
	Trends       []latencyChart
	Axis         []tick
	Tables       []output.Table
	RuleTexts    []string
}

// headline is a figure in large type.
type headline struct {
	Name, Figure string
	// Range gives the worst and the best case.
	Range string
	// Outcome says whether the target was met, if there is one.
	Outcome string
	Missed  bool
}

// WriteReportHTML writes an availability report as one file that loads nothing, and runs no script.
func WriteReportHTML(out io.Writer, figures report.Report) error {
	return render(out, "report", reportPageOf(figures))
}

func reportPageOf(figures report.Report) reportPage {
	tables := output.AvailabilityTables(figures)
	tables = append(tables, output.UserJobTables(figures, mostReportRows)...)
	tables = append(tables,
		output.LatencyTable(figures, true),
		output.CoverTable(figures, 2000),
		incidentTable(figures),
		output.WindowTable(figures),
		output.OutageTable(figures, mostReportRows),
	)
	page := reportPage{
		Report:       figures,
		Title:        output.ReportTitle(figures),
		Lead:         output.ReportLead(figures).Text,
		When:         output.DescribePeriod(figures),
		Availability: tables[0],
		Axis:         axisOf(figures.Period),
		Tables:       slices.DeleteFunc(tables[1:], func(table output.Table) bool { return len(table.Rows) == 0 }),
		RuleTexts:    output.DescribeRules(figures),
	}
	var shown []report.Line
	shown, page.HeadlinesLeftOut = headlineLines(figures)
	for _, line := range shown {
		page.Headlines = append(page.Headlines, headlineOf(line))
	}
	slots := calendarSlots(figures.Period)
	for _, line := range figures.Lines() {
		page.Strips = append(page.Strips, stripOf(line.Name(), line.Timeline, figures.Period, slots))
		if len(line.Trend) > 1 {
			page.Trends = append(page.Trends, dailyLatencyOf(line, figures.Period))
		}
	}
	return page
}

// headlineLines are the services and the checks that have a target, the misses first. It leaves out no miss.
// If there are no such lines, they are the few checks that were down longest.
func headlineLines(figures report.Report) (lines []report.Line, leftOut string) {
	most := 8
	misses := 0
	for _, line := range output.MissesFirst(figures.Lines()) {
		raw, _ := line.Headline()
		if line.Service != "" || raw.Target != nil {
			lines = append(lines, line)
		}
		if raw.Target != nil && !raw.Target.Met {
			misses++
		}
	}
	order := "the misses first"
	if len(lines) == 0 {
		downLongestFirst := func(a, b report.Line) int { return cmp.Compare(b.Down, a.Down) }
		lines = slices.SortedStableFunc(slices.Values(figures.Checks), downLongestFirst)
		most = 4
		order = "those with the most downtime first"
	}
	most = max(most, misses)
	if len(lines) <= most {
		return lines, ""
	}
	return lines[:most], fmt.Sprintf("These are %d of %d, %s. The tables have them all.", most, len(lines), order)
}

func headlineOf(line report.Line) headline {
	raw, adjusted := line.Headline()
	box := headline{
		Name:   line.Name(),
		Figure: raw.Availability.String(),
		Range:  fmt.Sprintf("%s to %s; coverage %s", raw.AvailabilityWorst, raw.AvailabilityBest, raw.Coverage),
	}
	if line.NodeHours != nil {
		box.Name += ", in node-hours"
	}
	if raw.Target != nil {
		box.Outcome = "Target " + output.FormatAvailabilityTarget(raw.Target) + ": " + output.AvailabilityOutcome(raw).Text
		box.Missed = !raw.Target.Met
	}
	if line.Adjusted.Excused > 0 {
		box.Range += "; adjusted " + adjusted.Availability.String()
	}
	return box
}

// incidentTable lists the first incidents, and every later one that has a note.
func incidentTable(figures report.Report) output.Table {
	table := output.NewTable("Incidents", output.FigureColumns("Began", "Lasted"), output.WordColumns("Cause", "Notes"))
	for i, incident := range figures.Incidents {
		if i < mostReportRows || len(incident.Notes) > 0 {
			table.AddRow(incidentRow(incident, figures)...)
		}
	}
	if len(table.Rows) < len(figures.Incidents) {
		const format = "Of %d incidents, these are the first %d and all with notes. The JSON has them all."
		table.Caption = fmt.Sprintf(format, len(figures.Incidents), mostReportRows)
	}
	return table
}

func incidentRow(incident health.Incident, figures report.Report) []string {
	clock := output.ClockOf(figures)
	cause := output.DescribeCause(incident.Finding)
	if incident.Severity == health.Degraded {
		cause = "degraded" + output.OnTargets(incident.Targets) + ": " + cause
	}
	cause = strings.TrimSpace(cause + "\n" + incident.Message)
	if cost := incident.Cost; cost != nil && cost.Jobs > 0 {
		cause += "\nIt cost " + output.DescribeCost(report.Dossier{Incident: incident})
	}
	var notes []string
	for _, note := range incident.Notes {
		notes = append(notes, clock.Note(note))
	}
	began := clock.InTable(incident.FirstBad)
	return []string{incident.ID, began, output.DescribeLength(incident, figures), cause, strings.Join(notes, "\n")}
}
