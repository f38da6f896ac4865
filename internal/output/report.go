package output

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
)

// PrintReport writes an availability report. It leaves out the tables that have no rows.
func PrintReport(screen Screen, figures report.Report) {
	const mostRows = 15
	if len(figures.Clusters) > 0 {
		fmt.Fprintln(screen.Out, ReportTitle(figures))
	}
	fmt.Fprintf(screen.Out, "%s, seen from %s\n", DescribePeriod(figures), figures.SeenFrom())
	screen.paragraph(ReportLead(figures).Text)
	screen.printTables(AvailabilityTables(figures)...)
	allPhases := len(figures.Checks) == 1
	screen.printTables(LatencyTable(figures, allPhases), OutageTable(figures, mostRows), degradedTable(figures, mostRows))
	screen.printTables(CoverTable(figures, 40))
	screen.printTables(UserJobTables(figures, mostRows)...)
	printNotes(screen, figures)
	if len(figures.Maintenance) > 0 {
		fmt.Fprintln(screen.Out, "\nMAINTENANCE")
		PrintWindows(screen, figures.Maintenance, figures.Rules, figures.To)
	}
	fmt.Fprintln(screen.Out, "\nRULES")
	for _, line := range DescribeRules(figures) {
		screen.paragraph(line)
	}
}

// ReportTitle names the clusters that a report is about.
func ReportTitle(figures report.Report) string {
	if len(figures.Clusters) == 0 {
		return "Availability report"
	}
	return "Availability of " + JoinNames(figures.Clusters)
}

// ReportLead is what to read before a report's figures: that nothing was seen, or which targets were missed. It may be empty.
func ReportLead(figures report.Report) Cell {
	if figures.IsEmpty() {
		return Cell{Text: "Nothing was seen in this period. Only the daemon's results count: start it with hpcanary run.", IsTrouble: true}
	}
	missed := missedBounds(figures.Outcomes)
	targets := len(figures.Outcomes)
	for _, line := range figures.Lines() {
		raw, _ := line.Headline()
		if raw.Target == nil {
			continue
		}
		targets++
		if AvailabilityOutcome(raw).IsTrouble {
			missed = append(missed, line.Name())
		}
	}
	if len(missed) == 0 {
		return Cell{}
	}
	text := fmt.Sprintf("The raw figures miss %d of %s: %s.", len(missed), plaintext.Plural(targets, "target"), JoinNames(missed))
	return Cell{Text: text, IsTrouble: true}
}

func printNotes(screen Screen, figures report.Report) {
	noted := slices.DeleteFunc(slices.Clone(figures.Incidents), func(incident health.Incident) bool { return len(incident.Notes) == 0 })
	if len(noted) == 0 {
		return
	}
	fmt.Fprintf(screen.Out, "\nNOTES, ON %d OF %d INCIDENTS\n", len(noted), len(figures.Incidents))
	for _, incident := range noted {
		fmt.Fprintln(screen.Out, incident.ID)
		for _, note := range incident.Notes {
			screen.indented(ClockOf(figures).Note(note))
		}
	}
}

// DescribePeriod gives the start, the end and the length of a report's period. It leaves out the seconds if both ends have none.
func DescribePeriod(figures report.Report) string {
	layout := MinuteLayout
	if figures.From.Second() > 0 || figures.To.Second() > 0 {
		layout = secondLayout
	}
	from := ClockOf(figures).write(figures.From, layout, layout+zoneLayout)
	to := ClockOf(figures).write(figures.To, layout, layout+zoneLayout)
	length := FormatExactDuration(report.Millis(figures.Length().Milliseconds()))
	return fmt.Sprintf("%s to %s (%s)", from, to, length)
}

// DescribeRules says all that a report's figures rest on, in a few paragraphs.
func DescribeRules(figures report.Report) []string {
	lines := describeCounting(figures)
	for _, service := range figures.Rules.Services {
		isReported := slices.ContainsFunc(figures.Services, func(line report.Line) bool { return line.Service == service.Name })
		if isReported {
			lines = append(lines, describeService(service))
		}
	}
	for _, step := range figures.ClockSteps {
		size := units.Format(step.Seconds, units.Seconds)
		to := ClockOf(figures).second(step.At)
		lines = append(lines, fmt.Sprintf("The prober's clock was stepped by %s, to %s.", size, to))
	}
	for _, warning := range figures.Warnings {
		lines = append(lines, "WARNING: "+warning+".")
	}
	return append(lines, fmt.Sprintf("Rules from the %s; hpcanary %s.", figures.RulesFrom, figures.Version))
}

// describeCounting says how time is counted, and what is excused.
func describeCounting(figures report.Report) []string {
	rules := figures.Rules
	notice := "Maintenance needs no notice."
	if rules.Notice > 0 {
		notice = "Maintenance is scheduled time only with " + units.FormatDuration(rules.Notice.Duration()) + " of notice."
	}
	timeOfDay := fmt.Sprintf("%02d:%02d", rules.MonthMinute/60, rules.MonthMinute%60)
	months := fmt.Sprintf("Months begin on day %d at %s, %s.", rules.MonthDay, timeOfDay, rules.Timezone)
	excused := "Nobody's downtime is excused."
	if len(rules.Excused) > 0 {
		excused = "Adjusted figures leave out undisputed downtime that is put on: " + join(rules.Excused, ", ") + "."
	}
	if len(rules.ExcusedReasons) > 0 {
		excused += " Failures for these reasons are left out: " + join(rules.ExcusedReasons, " ") + "."
	}
	return []string{
		figures.Formulae + ". Weighted by time; warn counts as up.",
		notice + " " + months + " " + excused,
	}
}

func describeService(service config.Service) string {
	howMany := "all"
	if service.Any {
		howMany = "any"
	}
	return fmt.Sprintf("%s is %s of %s.", service.Name, howMany, strings.Join(service.Members, ", "))
}
