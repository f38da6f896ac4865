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

type reportView struct {
	report.Report
	When         string
	Headlines    []headline
	First        output.Table
	Strips       []strip
	Trends       []trendChart
	Axis         []tick
	Tables       []output.Table
	Explanations []string
}

// headline is a figure in large type.
type headline struct {
	Name, Figure, Range, Outcome string
	Missed                       bool
}

// WriteReportHTML writes one file that loads nothing, and runs no script.
func WriteReportHTML(out io.Writer, figures report.Report) error {
	return render(out, "report", viewOf(figures))
}

func viewOf(figures report.Report) reportView {
	tables := append(output.AvailabilityTables(figures), output.LatencyTable(figures, true), incidentTable(figures), output.WindowTable(figures), output.OutageTable(figures, 200))
	view := reportView{Report: figures, When: output.DescribePeriod(figures), First: tables[0], Axis: axisOf(figures.Period), Explanations: output.DescribeRules(figures), Headlines: headlinesOf(figures)}
	view.Tables = slices.DeleteFunc(tables[1:], func(one output.Table) bool { return len(one.Rows) == 0 })
	slots := slotsOf(figures.Period)
	for _, line := range figures.Lines() {
		view.Strips = append(view.Strips, stripOf(line.Name(), line.Timeline, figures.Period, slots))
		if len(line.Trend) > 1 {
			view.Trends = append(view.Trends, trendOf(line, figures.Period))
		}
	}
	return view
}

// headlinesOf takes the services and all that have a target, or else the first checks.
func headlinesOf(figures report.Report) (headlines []headline) {
	lines := slices.DeleteFunc(figures.Lines(), func(line report.Line) bool {
		plain, _ := line.Headline()
		return line.Service == "" && plain.Target == nil
	})
	if len(lines) == 0 {
		lines = figures.Checks[:min(len(figures.Checks), 4)]
	}
	for _, line := range lines[:min(len(lines), 8)] {
		plain, adjusted := line.Headline()
		one := headline{Name: line.Name(), Figure: plain.Availability.String(), Range: fmt.Sprintf("%s to %s; coverage %s", plain.AvailabilityWorst, plain.AvailabilityBest, plain.Coverage)}
		if line.NodeHours != nil {
			one.Name += ", in node-hours"
		}
		if plain.Target != nil {
			one.Outcome = "Target " + output.FormatAvailabilityTarget(plain.Target) + ": " + output.AvailabilityOutcome(plain).Text
			one.Missed = !plain.Target.Met
		}
		if line.Adjusted.Excused > 0 {
			one.Range += "; adjusted " + adjusted.Availability.String()
		}
		headlines = append(headlines, one)
	}
	return headlines
}

func incidentTable(figures report.Report) output.Table {
	const most = 200
	made := output.NewTable("Incidents", output.FigureColumns("Began", "Lasted"), output.WordColumns("Cause", "Notes"))
	zone := figures.From.Location()
	for i, incident := range figures.Incidents {
		var notes []string
		for _, note := range incident.Notes {
			notes = append(notes, output.DescribeNote(note, zone))
		}
		if i >= most && notes == nil {
			made.Caption = fmt.Sprintf("Of %d incidents, these are the first %d and all with notes. The JSON has them all.", len(figures.Incidents), most)
			continue
		}
		what := output.CauseWords(incident.Finding)
		if incident.Severity == health.Degraded {
			what = "degraded" + output.OnTargets(incident.Targets) + ": " + what
		}
		made.AddRow(
			incident.ID, output.FormatTime(incident.FirstBad, zone, "01-02 15:04"), output.FormatIncidentDuration(incident, time.Time{}),
			strings.TrimSpace(what+"\n"+incident.Message), strings.Join(notes, "\n"),
		)
	}
	return made
}
