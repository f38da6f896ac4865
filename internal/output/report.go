package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
)

// TextTable is one of a report's, as both the text and the page show it.
type TextTable struct {
	Title   string
	Heading []string
	Rows    [][]string
	Caption string
}

// ExactTime writes a time to the second, or to the millisecond if it is shorter than a minute. Unlike units.Format, it never rounds to hours.
func ExactTime(time report.Millis) string {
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

func roughly(time *report.Millis) string {
	if time == nil {
		return "-"
	}
	return units.FormatDuration(time.Duration())
}

// tableOf leaves out the lines for which row gives nil.
func tableOf(figures report.Report, title, heading, caption string, row func(report.Line) []string) TextTable {
	made := TextTable{Title: title, Heading: append([]string{""}, strings.Split(heading, "|")...), Caption: caption}
	for _, line := range figures.Lines() {
		if cells := row(line); cells != nil {
			made.Rows = append(made.Rows, append([]string{line.Name()}, cells...))
		}
	}
	return made
}

func ratioCells(ratios report.Ratios) []string {
	return []string{ratios.Availability.String(), ratios.AvailabilityWorst.String(), ratios.AvailabilityBest.String(), ratios.Reliability.String(), ratios.Coverage.String()}
}

func OutcomeWords(ratios report.Ratios) string {
	switch target := ratios.Target; {
	case ratios.Availability.Whole == 0:
		return "no evidence"
	case target.Met && target.Certain:
		return "met"
	case target.Met:
		return "met, not in the worst case"
	case target.Certain:
		return "MISSED"
	}
	return "MISSED, not in the best case"
}

func FigureTables(figures report.Report) []TextTable {
	const ratioHeading = "Availability|Worst case|Best case|Reliability|Coverage"
	return []TextTable{
		tableOf(figures, "Availability", ratioHeading, "The worst and best case take all unknown time as down, and as up. Percentages are rounded down.",
			func(line report.Line) []string { return ratioCells(line.Ratios) }),
		tableOf(figures, "Availability in node-hours", ratioHeading, "", func(line report.Line) []string {
			if line.NodeHours == nil {
				return nil
			}
			return ratioCells(line.NodeHours.Ratios)
		}),
		tableOf(figures, "Raw and adjusted", "Raw|Adjusted|Worst case|Best case|Excused|Disputed", "", func(line report.Line) []string {
			if line.Adjusted.Excused+line.Adjusted.Disputed == 0 {
				return nil
			}
			plain, adjusted := line.Headline()
			return slices.Concat([]string{plain.Availability.String()}, ratioCells(adjusted)[:3], []string{ExactTime(line.Adjusted.Excused), ExactTime(line.Adjusted.Disputed)})
		}),
		tableOf(figures, "Targets", "At least|Raw|Adjusted", "", func(line report.Line) []string {
			plain, adjusted := line.Headline()
			if plain.Target == nil {
				return nil
			}
			return []string{TargetWords(plain.Target), OutcomeWords(plain), OutcomeWords(adjusted)}
		}),
		timeTable(figures),
		tableOf(figures, "Node-hours", "Up|Down|Scheduled|Unknown", "", func(line report.Line) []string {
			if hours := line.NodeHours; hours != nil {
				return strings.Fields(fmt.Sprintf("%.2f %.2f %.2f %.2f", hours.Up, hours.Down, hours.Scheduled, hours.Unknown))
			}
			return nil
		}),
		tableOf(figures, "Outages", "Count|Longest|MTBF|Time to repair", "", func(line report.Line) []string {
			if len(line.Outages) == 0 {
				return nil
			}
			return []string{fmt.Sprint(len(line.Outages)), ExactTime(line.Longest), roughly(line.MTBF), roughly(line.MTTR)}
		}),
		tableOf(figures, "Jobs", "Success|Passed|Failed|Undecided", "", func(line report.Line) []string {
			if jobs := line.Jobs; jobs != nil {
				return []string{jobs.Success.String(), fmt.Sprint(jobs.Passed), fmt.Sprint(jobs.Failed), fmt.Sprint(jobs.Undecided)}
			}
			return nil
		}),
	}
}

// timeTable keeps the columns that a bundle of the first release was signed with.
func timeTable(figures report.Report) TextTable {
	cellsOf := func(line report.Line) []string {
		return []string{ExactTime(line.Up), ExactTime(line.Down), ExactTime(line.Scheduled), ExactTime(line.Unknown), ExactTime(line.Busy)}
	}
	if figures.Rules.AreFirstEdition() {
		return tableOf(figures, "Time", "Up|Down|Scheduled|Unknown|Busy, of up", "", cellsOf)
	}
	const caption = "Busy and degraded time are parts of the time up, and blocked time is a part of the time down."
	return tableOf(figures, "Time", "Up|Down|Scheduled|Unknown|Busy|Degraded|Blocked", caption, func(line report.Line) []string {
		return append(cellsOf(line), ExactTime(line.Degraded), ExactTime(line.Blocked))
	})
}

func TargetWords(target *report.Target) string { return fmt.Sprintf("%.10g%%", target.AtLeast*100) }

// LatencyTable has each phase too, or else only the wait in a queue.
func LatencyTable(figures report.Report, phases bool) TextTable {
	made := TextTable{Title: "Latency", Heading: []string{"", "P50", "P95", "P99", "Max", "Count", "Timeouts"}, Caption: "Of observations that were up. A percentile may be up to 4.5% high."}
	for _, line := range figures.Checks {
		for _, latency := range line.Latency {
			row := []string{line.Check + ": " + latency.Measure}
			for _, seconds := range []float64{latency.P50, latency.P95, latency.P99, latency.Max} {
				row = append(row, units.Format(seconds, units.Seconds))
			}
			row = append(row, fmt.Sprint(latency.Count), "")
			if latency.Measure == health.WholeTime {
				row[0], row[len(row)-1] = line.Check, fmt.Sprint(line.Timeouts)
			}
			if phases || latency.Measure == health.WholeTime || latency.Measure == "queue" {
				made.Rows = append(made.Rows, row)
			}
		}
	}
	return made
}

// OutageTable has the longest, in order of time.
func OutageTable(figures report.Report, most int) TextTable {
	type named struct {
		check string
		report.Outage
	}
	var all []named
	for _, line := range figures.Checks {
		for _, outage := range line.Outages {
			all = append(all, named{line.Check, outage})
		}
	}
	made := TextTable{Title: "Each outage", Heading: []string{"", "Day", "Last good", "First bad", "Last bad", "First good", "Down", "Reason"}}
	if len(all) > most {
		made.Title = fmt.Sprintf("The %d longest of %d outages", most, len(all))
		made.Caption = "The JSON has them all."
		slices.SortStableFunc(all, func(a, b named) int { return cmp.Compare(b.Down, a.Down) })
		all = all[:most]
	}
	slices.SortStableFunc(all, func(a, b named) int { return a.FirstBad.Compare(b.FirstBad) })
	zone := figures.From.Location()
	for _, outage := range all {
		row := []string{outage.check, FormatTime(outage.FirstBad, zone, "01-02")}
		for _, moment := range []time.Time{outage.LastGood, outage.FirstBad, outage.LastBad, outage.FirstGood} {
			layout := time.TimeOnly
			if FormatTime(moment, zone, time.DateOnly) != FormatTime(outage.FirstBad, zone, time.DateOnly) {
				layout = "01-02 15:04:05"
			}
			row = append(row, FormatTime(moment, zone, layout))
		}
		made.Rows = append(made.Rows, append(row, ExactTime(outage.Down), string(outage.Reason)))
	}
	return made
}

// degradedTable has the latest. No outage stands for them, since their checks were up.
func degradedTable(figures report.Report, most int) TextTable {
	made := TextTable{Title: "Degraded", Heading: []string{"", "Began", "Lasted", "Reason", "Targets"}}
	for _, incident := range figures.Incidents {
		if incident.Severity == health.Degraded {
			made.Rows = append(made.Rows, []string{
				incident.ID, FormatTime(incident.FirstBad, figures.From.Location(), "01-02 15:04"), Lasted(incident, figures.To),
				string(incident.Reason), plaintext.Cut(hostlist.Fold(incident.Targets), 40),
			})
		}
	}
	if count := len(made.Rows); count > most {
		made.Rows = made.Rows[count-most:]
		made.Caption = fmt.Sprintf("These are the last %d of %d. The JSON has them all.", most, count)
	}
	return made
}

// RuleWords words all that the figures rest on.
func RuleWords(figures report.Report) []string {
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
		lines = append(lines, fmt.Sprintf("The prober's clock was stepped by %s, to %s.", units.Format(step.Seconds, units.Seconds), FormatTime(step.At, figures.From.Location(), toSecond)))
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

func PeriodWords(figures report.Report) string {
	layout := ToMinute
	if figures.From.Second()+figures.To.Second() > 0 {
		layout = toSecond
	}
	return fmt.Sprintf("%s to %s (%s)", figures.From.Format(layout+" MST"), figures.To.Format(layout+" MST"), ExactTime(report.Millis(figures.Length().Milliseconds())))
}

func printTables(screen Screen, tables []TextTable) {
	wide := screen
	wide.Width = max(screen.Width, 120) // no figure may be cut
	for _, one := range tables {
		if len(one.Rows) > 0 {
			fmt.Fprintf(screen.Out, "\n%s\n", strings.ToUpper(one.Title))
			wide.Table(one.Heading, one.Rows)
			screen.Labelled("", 0, one.Caption)
		}
	}
}

// PrintReport writes the tables that have any rows.
func PrintReport(screen Screen, figures report.Report) {
	fmt.Fprintf(screen.Out, "%s, seen from %s\n", PeriodWords(figures), figures.Vantage)
	printTables(screen, append(FigureTables(figures), LatencyTable(figures, len(figures.Checks) == 1), OutageTable(figures, 15)))
	printTables(screen, []TextTable{degradedTable(figures, 15)})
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
	for _, line := range RuleWords(figures) {
		screen.Labelled("", 0, line)
	}
	if !slices.ContainsFunc(figures.Checks, func(line report.Line) bool { return line.Coverage != health.Ratio{Whole: line.Coverage.Whole} }) {
		fmt.Fprintln(screen.Out, "\nNothing was seen in this period. Only the daemon's results count: start it with hpcanary run.")
	}
}
