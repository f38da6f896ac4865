package output

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
)

// FormatExactDuration writes a time to the second, or to the millisecond if it is shorter than a minute. Unlike units.Format, it never rounds to hours.
func FormatExactDuration(time report.Millis) string {
	if time == 0 {
		return "-"
	} else if time < 60_000 {
		return time.Seconds() + "s"
	}
	var text string
	left := int64(time+500) / 1000
	for _, unit := range []struct {
		name    string
		seconds int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}} {
		if count := left / unit.seconds; count > 0 {
			text = text + fmt.Sprint(count, unit.name)
			left = left % unit.seconds
		}
	}
	return text
}

// DescribeRules words all that the figures rest on.
func DescribeRules(figures report.Report) []string {
	by := figures.Rules
	notice := "Maintenance needs no notice."
	if by.Notice > 0 {
		notice = "Maintenance is scheduled time only with " + units.FormatDuration(by.Notice.Duration()) + " of notice."
	}
	excused := "Nobody's downtime is excused."
	if len(by.Excused) > 0 {
		excused = fmt.Sprintf("Adjusted figures leave out undisputed downtime that is put on: %s.", strings.ReplaceAll(strings.Trim(fmt.Sprint(by.Excused), "[]"), " ", ", "))
	}
	if len(by.ExcusedReasons) > 0 {
		excused += fmt.Sprintf(" Failures for these reasons are left out: %s.", strings.Trim(fmt.Sprint(by.ExcusedReasons), "[]"))
	}
	lines := []string{
		figures.Formulae + ". Weighted by time; warn counts as up.",
		fmt.Sprintf("%s Months begin on day %d at %02d:%02d, %s. %s", notice, by.MonthDay, by.MonthMinute/60, by.MonthMinute%60, by.Timezone, excused),
	}
	for _, service := range by.Services {
		if slices.ContainsFunc(figures.Services, func(line report.Line) bool { return line.Service == service.Name }) {
			lines = append(lines, describeService(service))
		}
	}
	for _, step := range figures.ClockSteps {
		lines = append(lines, fmt.Sprintf("The prober's clock was stepped by %s, to %s.", units.Format(step.Seconds, units.Seconds), FormatTime(step.At, figures.From.Location(), secondLayout)))
	}
	for _, warning := range figures.Warnings {
		lines = append(lines, "WARNING: "+warning+".")
	}
	return append(lines, fmt.Sprintf("Rules from the %s; hpcanary %s.", figures.RulesFrom, figures.Version))
}

func describeService(service config.Service) string {
	kind := "all"
	if service.Any {
		kind = "any"
	}
	return fmt.Sprintf("%s is %s of %s.", service.Name, kind, strings.Join(service.Members, ", "))
}

func DescribePeriod(figures report.Report) string {
	layout := MinuteLayout
	if figures.From.Second()+figures.To.Second() > 0 {
		layout = secondLayout
	}
	return fmt.Sprintf("%s to %s (%s)", figures.From.Format(layout+" MST"), figures.To.Format(layout+" MST"), FormatExactDuration(report.Millis(figures.Length().Milliseconds())))
}

// PrintReport writes the tables that have any rows.
func PrintReport(screen Screen, figures report.Report) {
	fmt.Fprintf(screen.Out, "%s, seen from %s\n", DescribePeriod(figures), figures.Vantage)
	screen.printTables(AvailabilityTables(figures)...)
	screen.printTables(LatencyTable(figures, len(figures.Checks) == 1), OutageTable(figures, 15), degradedTable(figures, 15))
	if noted := slices.DeleteFunc(slices.Clone(figures.Incidents), func(incident health.Incident) bool { return len(incident.Notes) == 0 }); len(noted) > 0 {
		fmt.Fprintf(screen.Out, "\nNOTES, ON %d OF %d INCIDENTS\n", len(noted), len(figures.Incidents))
		for _, incident := range noted {
			fmt.Fprintln(screen.Out, incident.ID)
			for _, note := range incident.Notes {
				screen.paragraph(DescribeNote(note, figures.From.Location()))
			}
		}
	}
	if len(figures.Maintenance) > 0 {
		fmt.Fprintln(screen.Out, "\nMAINTENANCE")
		PrintWindows(screen, figures.Maintenance, figures.Rules, figures.To)
	}
	fmt.Fprintln(screen.Out, "\nRULES")
	for _, line := range DescribeRules(figures) {
		screen.Labelled("", 0, line)
	}
	if !slices.ContainsFunc(figures.Checks, func(line report.Line) bool { return line.Coverage != health.Ratio{Whole: line.Coverage.Whole} }) {
		fmt.Fprintln(screen.Out, "\nNothing was seen in this period. Only the daemon's results count: start it with hpcanary run.")
	}
}
