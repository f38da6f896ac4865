package web

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/report"
)

// mostReportRows bounds each of a report's lists of incidents, outages and nodes.
const mostReportRows = 200

type reportPage struct {
	report.Report
	When      string
	Headlines []headline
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
	tables = append(tables,
		output.LatencyTable(figures, true),
		incidentTable(figures),
		output.WindowTable(figures),
		output.OutageTable(figures, mostReportRows),
	)
	page := reportPage{
		Report:       figures,
		When:         output.DescribePeriod(figures),
		Availability: tables[0],
		Axis:         axisOf(figures.Period),
		Tables:       slices.DeleteFunc(tables[1:], func(table output.Table) bool { return len(table.Rows) == 0 }),
		RuleTexts:    output.DescribeRules(figures),
	}
	for _, line := range headlineLines(figures) {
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

// headlineLines are the services and the checks that have a target. If there are none, they are the first few checks.
func headlineLines(figures report.Report) (lines []report.Line) {
	const most, mostWithoutTargets = 8, 4
	for _, line := range figures.Lines() {
		raw, _ := line.Headline()
		if line.Service != "" || raw.Target != nil {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return figures.Checks[:min(len(figures.Checks), mostWithoutTargets)]
	}
	return lines[:min(len(lines), most)]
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
			table.AddRow(incidentRow(incident, figures.From.Location())...)
		}
	}
	if len(table.Rows) < len(figures.Incidents) {
		const format = "Of %d incidents, these are the first %d and all with notes. The JSON has them all."
		table.Caption = fmt.Sprintf(format, len(figures.Incidents), mostReportRows)
	}
	return table
}

func incidentRow(incident health.Incident, zone *time.Location) []string {
	began := output.FormatTime(incident.FirstBad, zone, "01-02 15:04")
	lasted := output.FormatIncidentDuration(incident, time.Time{}) // an open one counts only for as long as its failures held
	cause := output.DescribeCause(incident.Finding)
	if incident.Severity == health.Degraded {
		cause = "degraded" + output.OnTargets(incident.Targets) + ": " + cause
	}
	cause = strings.TrimSpace(cause + "\n" + incident.Message)
	var notes []string
	for _, note := range incident.Notes {
		notes = append(notes, output.DescribeNote(note, zone))
	}
	return []string{incident.ID, began, lasted, cause, strings.Join(notes, "\n")}
}
