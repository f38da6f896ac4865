package output

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/report"
)

// DescribeTargetPeriod gives the period and the vantage.
func DescribeTargetPeriod(records report.TargetReport) string {
	return DescribePeriod(report.Report{Period: records.Period, Rules: records.Rules}) + ", seen from " + records.Vantage
}

// DescribeTargetRules says what the records' figures rest on.
func DescribeTargetRules(records report.TargetReport) string {
	return "A target is down while it is out of service, or fails any check. " + records.Formulae + "; hpcanary " + records.Version + "."
}

// TargetName adds the name that a login node gives itself.
func TargetName(record report.TargetRecord) string {
	if record.Host == "" || record.Host == record.Target {
		return record.Target
	}
	return record.Target + " (" + record.Host + ")"
}

// TargetTable has a row for each record. It names their clusters if there are several.
func TargetTable(records []report.TargetRecord) Table {
	figures := FigureColumns("Availability", "Down", "Unknown", "Outages", "Repair", "Failed checks", "Jobs lost", "Drains")
	table := NewTable("Targets, the worst first", WordColumns("Kind"), figures, WordColumns("Reasons"))
	hasSeveralClusters := slices.ContainsFunc(records, func(record report.TargetRecord) bool {
		return record.Cluster != records[0].Cluster && record.Cluster != "" && records[0].Cluster != ""
	})
	for _, record := range records {
		kind := string(record.Kind)
		if hasSeveralClusters && record.Cluster != "" {
			kind += " of " + record.Cluster
		}
		table.AddRow(
			TargetName(record), kind, record.Availability.String(), FormatExactDuration(record.Down), FormatExactDuration(record.Unknown),
			fmt.Sprint(record.Outages), formatMean(record.MeanRepair), fmt.Sprint(record.FailedChecks), fmt.Sprint(record.JobsLost),
			fmt.Sprint(record.Drains), plaintext.Cut(drainReasons(record), 300),
		)
	}
	return table
}

// drainReasons gives each once, the latest first.
func drainReasons(record report.TargetRecord) string {
	var reasons []string
	for _, event := range slices.Backward(record.History) {
		if event.Kind == report.DrainEvent && event.Message != "" && !slices.Contains(reasons, event.Message) {
			reasons = append(reasons, event.Message)
		}
	}
	return strings.Join(reasons, "; ")
}

// TargetHistoryTable has a row for each of a target's last events.
func TargetHistoryTable(record report.TargetRecord, zone *time.Location) Table {
	const most = 500
	table := NewTable("History of "+TargetName(record), FigureColumns("Lasted"), WordColumns("What", "Detail"))
	for _, event := range record.History[max(len(record.History)-most, 0):] {
		var what string
		switch event.Kind {
		case report.DrainEvent:
			what = "out of service (" + event.Reason + ")"
		case report.JobEvent:
			what = fmt.Sprintf("a user's job %s was lost (%s)", event.Job, event.Reason)
		case report.SharedEvent:
			what = fmt.Sprintf("%s: failure of %s (%s), which may be another node's fault", event.Check, event.SharedBy, event.Reason)
		default:
			what = fmt.Sprintf("%s: %s (%s)", event.Check, event.Kind, event.Reason)
		}
		lasted := FormatExactDuration(report.Millis(event.Length().Milliseconds()))
		table.AddRow(FormatTime(event.From, zone, secondLayout+zoneLayout), lasted, what, event.Message)
	}
	if len(record.History) > most {
		table.Caption = fmt.Sprintf("These are the last %d of %d. The JSON has them all.", most, len(record.History))
	}
	return table
}

// PrintTargetReport writes every record, and with hasHistories their histories too.
func PrintTargetReport(screen Screen, records report.TargetReport, hasHistories bool) {
	fmt.Fprintln(screen.Out, DescribeTargetPeriod(records))
	if len(records.Targets) == 0 {
		screen.paragraph("No target was seen in this period. Only the daemon's results count: start it with hpcanary run.")
		return
	}
	wide := screen
	wide.Width = max(screen.Width, 200)
	wide.printTables(TargetTable(records.Targets))
	for _, record := range records.Targets {
		if hasHistories {
			wide.printTables(TargetHistoryTable(record, records.From.Location()))
		}
	}
	fmt.Fprintln(screen.Out)
	screen.paragraph(DescribeTargetRules(records))
}

// WriteTargetCSV writes a row for each record, with the JSON's names and units.
func WriteTargetCSV(out io.Writer, records report.TargetReport) error {
	rows := [][]string{targetCSVRow(records, report.TargetRecord{}).names}
	for _, record := range records.Targets {
		rows = append(rows, targetCSVRow(records, record).values)
	}
	return csv.NewWriter(out).WriteAll(rows)
}

func targetCSVRow(records report.TargetReport, record report.TargetRecord) *csvRow {
	mean, isRepaired := orZero(record.MeanRepair)
	longest, _ := orZero(record.LongestRepair)
	row := &csvRow{}
	row.addText("target", record.Target)
	row.addText("cluster", record.Cluster)
	row.add("kind", string(record.Kind))
	row.addText("host", record.Host)
	row.add("from", records.From.Format(time.RFC3339Nano))
	row.add("to", records.To.Format(time.RFC3339Nano))
	row.addRatio("availability", record.Availability)
	row.add("up_seconds", record.Up.Seconds())
	row.add("down_seconds", record.Down.Seconds())
	row.add("scheduled_seconds", record.Scheduled.Seconds())
	row.add("unknown_seconds", record.Unknown.Seconds())
	row.add("outage_count", fmt.Sprint(record.Outages))
	row.addIf(isRepaired, "mttr_seconds", mean.Seconds())
	row.addIf(isRepaired, "longest_repair_seconds", longest.Seconds())
	row.add("drain_count", fmt.Sprint(record.Drains))
	row.addText("drain_reasons", drainReasons(record))
	row.add("failed_checks", fmt.Sprint(record.FailedChecks))
	row.add("jobs_lost", fmt.Sprint(record.JobsLost))
	row.add("node_hours_lost", FormatDecimal(record.NodeHoursLost))
	row.addText("vantage", records.Vantage)
	return row
}
