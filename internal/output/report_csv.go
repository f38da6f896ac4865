package output

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/report"
)

// cell is a column's name, and its value in one row.
type cell struct{ name, value string }

// asText keeps a spreadsheet from taking a name for a formula.
func asText(text string) string {
	if text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") {
		return "'" + text
	}
	return text
}

// WriteReportCSV writes a row for each service and check, with the JSON's names and units.
func WriteReportCSV(out io.Writer, figures report.Report) error {
	var heading []string
	for _, column := range cellsOf(figures, report.Line{}) {
		heading = append(heading, column.name)
	}
	rows := [][]string{heading}
	for _, line := range figures.Lines() {
		var row []string
		for _, column := range cellsOf(figures, line) {
			row = append(row, column.value)
		}
		rows = append(rows, row)
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// blankUnless empties cells that do not apply.
func blankUnless(applies bool, cells ...cell) []cell {
	for i := range cells {
		if !applies {
			cells[i].value = ""
		}
	}
	return cells
}

func ratioCell(name string, ratio health.Ratio) cell {
	text, _ := ratio.MarshalJSON() // it never fails
	return cell{name, strings.TrimPrefix(string(text), "null")}
}

func ratiosAs(prefix string, ratios report.Ratios) []cell {
	return []cell{
		ratioCell(prefix+"availability", ratios.Availability), ratioCell(prefix+"availability_worst", ratios.AvailabilityWorst), ratioCell(prefix+"availability_best", ratios.AvailabilityBest),
		ratioCell(prefix+"reliability", ratios.Reliability), ratioCell(prefix+"reliability_worst", ratios.ReliabilityWorst), ratioCell(prefix+"reliability_best", ratios.ReliabilityBest),
		ratioCell(prefix+"coverage", ratios.Coverage),
	}
}

func valueOf[T report.Millis | report.NodeHours | report.Jobs | report.Target](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func cellsOf(figures report.Report, line report.Line) []cell {
	number := func(name string, value float64) cell { return cell{name, Decimal(value)} }
	plain, _ := line.Headline()
	nodes := valueOf(line.NodeHours)
	jobs := valueOf(line.Jobs)
	target := valueOf(plain.Target)
	var latency report.Latency
	if len(line.Latency) > 0 && line.Latency[0].Measure == health.WholeTime {
		latency = line.Latency[0]
	}
	return slices.Concat([]cell{
		{"check", asText(line.Check)}, {"service", asText(line.Service)}, {"from", figures.From.Format(time.RFC3339Nano)}, {"to", figures.To.Format(time.RFC3339Nano)},
		{"up_seconds", line.Up.Seconds()}, {"down_seconds", line.Down.Seconds()}, {"scheduled_seconds", line.Scheduled.Seconds()}, {"unknown_seconds", line.Unknown.Seconds()},
	}, ratiosAs("", line.Ratios), []cell{
		ratioCell("adjusted_availability", line.Adjusted.Availability), ratioCell("adjusted_reliability", line.Adjusted.Reliability),
		{"excused_seconds", line.Adjusted.Excused.Seconds()}, {"disputed_seconds", line.Adjusted.Disputed.Seconds()}, {"busy_seconds", line.Busy.Seconds()},
		{"outage_count", fmt.Sprint(len(line.Outages))}, {"longest_outage_seconds", line.Longest.Seconds()},
	},
		blankUnless(line.MTBF != nil, cell{"mtbf_seconds", valueOf(line.MTBF).Seconds()}, cell{"mttr_seconds", valueOf(line.MTTR).Seconds()}),
		blankUnless(plain.Target != nil, number("target", target.AtLeast), cell{"target_met", fmt.Sprint(target.Met)}, cell{"target_certain", fmt.Sprint(target.Certain)}),
		blankUnless(latency.Count > 0, number("p50_seconds", latency.P50), number("p95_seconds", latency.P95), number("p99_seconds", latency.P99), number("max_seconds", latency.Max)),
		blankUnless(line.Jobs != nil, number("jobs_passed", float64(jobs.Passed)), number("jobs_failed", float64(jobs.Failed)), ratioCell("jobs_success", jobs.Success)),
		blankUnless(line.NodeHours != nil, number("node_hours_up", nodes.Up), number("node_hours_down", nodes.Down),
			number("node_hours_scheduled", nodes.Scheduled), number("node_hours_unknown", nodes.Unknown)),
		ratiosAs(
			"node_hours_",
			nodes.Ratios,
		),
		[]cell{
			ratioCell("node_hours_adjusted_availability", nodes.Adjusted.Availability),
			{"vantage", asText(figures.Vantage)},
			{"rules", asText(strings.Join(DescribeRules(figures)[:2], " "))},
		},
		[]cell{{"degraded_seconds", line.Degraded.Seconds()}, {"blocked_seconds", line.Blocked.Seconds()}},
	)
}
