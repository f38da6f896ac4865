package output

import (
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/report"
)

// WriteReportCSV writes a row for each service and check, with the JSON's names and units.
func WriteReportCSV(out io.Writer, figures report.Report) error {
	rows := [][]string{csvRowOf(figures, report.Line{}).names}
	for _, line := range figures.Lines() {
		rows = append(rows, csvRowOf(figures, line).values)
	}
	return csv.NewWriter(out).WriteAll(rows)
}

// csvRowOf gives every line the same columns. A new column goes at the end, since scripts may go by position.
func csvRowOf(figures report.Report, line report.Line) *csvRow {
	row := &csvRow{}
	row.addText("check", line.Check)
	row.addText("service", line.Service)
	row.add("from", figures.From.Format(time.RFC3339Nano))
	row.add("to", figures.To.Format(time.RFC3339Nano))
	row.add("up_seconds", line.Up.Seconds())
	row.add("down_seconds", line.Down.Seconds())
	row.add("scheduled_seconds", line.Scheduled.Seconds())
	row.add("unknown_seconds", line.Unknown.Seconds())
	row.addRatios("", line.Ratios)
	row.addRatio("adjusted_availability", line.Adjusted.Availability)
	row.addRatio("adjusted_reliability", line.Adjusted.Reliability)
	row.add("excused_seconds", line.Adjusted.Excused.Seconds())
	row.add("disputed_seconds", line.Adjusted.Disputed.Seconds())
	row.add("busy_seconds", line.Busy.Seconds())
	row.addOutages(line)
	row.addTarget(line)
	row.addLatency(line)
	row.addJobs(line)
	row.addNodeHours(line)
	row.addText("vantage", figures.Vantage)
	row.addText("rules", strings.Join(describeCounting(figures), " "))
	row.add("degraded_seconds", line.Degraded.Seconds())
	row.add("blocked_seconds", line.Blocked.Seconds())
	row.addUserJobs(line)
	disagreement, isJoint := orZero(line.Disagreement)
	row.addIf(isJoint, "disagreement_seconds", disagreement.Seconds())
	return row
}

// csvRow keeps each value beside the name of its column, so that the heading and the rows cannot drift apart.
type csvRow struct{ names, values []string }

func (r *csvRow) add(name, value string) {
	r.names = append(r.names, name)
	r.values = append(r.values, value)
}

// addIf leaves the cell empty if the column does not apply to this row.
func (r *csvRow) addIf(applies bool, name, value string) {
	if !applies {
		value = ""
	}
	r.add(name, value)
}

// addText keeps a spreadsheet from taking the text for a formula.
func (r *csvRow) addText(name, text string) {
	if text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") {
		text = "'" + text
	}
	r.add(name, text)
}

// addRatio leaves the cell empty where the JSON has null.
func (r *csvRow) addRatio(name string, ratio health.Ratio) {
	text, _ := ratio.MarshalJSON() // it never fails
	r.add(name, strings.TrimPrefix(string(text), "null"))
}

func (r *csvRow) addRatios(prefix string, ratios report.Ratios) {
	r.addRatio(prefix+"availability", ratios.Availability)
	r.addRatio(prefix+"availability_worst", ratios.AvailabilityWorst)
	r.addRatio(prefix+"availability_best", ratios.AvailabilityBest)
	r.addRatio(prefix+"reliability", ratios.Reliability)
	r.addRatio(prefix+"reliability_worst", ratios.ReliabilityWorst)
	r.addRatio(prefix+"reliability_best", ratios.ReliabilityBest)
	r.addRatio(prefix+"coverage", ratios.Coverage)
}

func (r *csvRow) addOutages(line report.Line) {
	mtbf, hasMeans := orZero(line.MTBF)
	mttr, _ := orZero(line.MTTR)
	r.add("outage_count", fmt.Sprint(len(line.Outages)))
	r.add("longest_outage_seconds", line.Longest.Seconds())
	r.addIf(hasMeans, "mtbf_seconds", mtbf.Seconds())
	r.addIf(hasMeans, "mttr_seconds", mttr.Seconds())
}

func (r *csvRow) addTarget(line report.Line) {
	raw, _ := line.Headline()
	target, hasTarget := orZero(raw.Target)
	r.addIf(hasTarget, "target", FormatDecimal(target.AtLeast))
	r.addIf(hasTarget, "target_met", fmt.Sprint(target.Met))
	r.addIf(hasTarget, "target_certain", fmt.Sprint(target.Certain))
}

func (r *csvRow) addLatency(line report.Line) {
	var latency report.Latency
	if len(line.Latency) > 0 && line.Latency[0].Measure == health.WholeTime {
		latency = line.Latency[0]
	}
	isMeasured := latency.Count > 0
	r.addIf(isMeasured, "p50_seconds", FormatDecimal(latency.P50))
	r.addIf(isMeasured, "p95_seconds", FormatDecimal(latency.P95))
	r.addIf(isMeasured, "p99_seconds", FormatDecimal(latency.P99))
	r.addIf(isMeasured, "max_seconds", FormatDecimal(latency.Max))
}

func (r *csvRow) addJobs(line report.Line) {
	jobs, hasJobs := orZero(line.Jobs)
	r.addIf(hasJobs, "jobs_passed", fmt.Sprint(jobs.Passed))
	r.addIf(hasJobs, "jobs_failed", fmt.Sprint(jobs.Failed))
	r.addRatio("jobs_success", jobs.Success)
}

func (r *csvRow) addNodeHours(line report.Line) {
	hours, hasHours := orZero(line.NodeHours)
	r.addIf(hasHours, "node_hours_up", FormatDecimal(hours.Up))
	r.addIf(hasHours, "node_hours_down", FormatDecimal(hours.Down))
	r.addIf(hasHours, "node_hours_scheduled", FormatDecimal(hours.Scheduled))
	r.addIf(hasHours, "node_hours_unknown", FormatDecimal(hours.Unknown))
	r.addRatios("node_hours_", hours.Ratios)
	r.addRatio("node_hours_adjusted_availability", hours.Adjusted.Availability)
}

func (r *csvRow) addUserJobs(line report.Line) {
	jobs, hasJobs := orZero(line.UserJobs)
	rate, hasRate := orZero(jobs.Rate)
	mtbf, hasMTBF := orZero(jobs.MTBF)
	r.addRatio("user_jobs_coverage", jobs.Coverage)
	r.addIf(hasJobs, "user_jobs_ended", fmt.Sprint(jobs.Ended))
	r.addIf(hasJobs, "user_jobs_system_failed", fmt.Sprint(jobs.SystemFailed))
	r.addIf(hasJobs, "user_jobs_system_likely", fmt.Sprint(jobs.SystemLikely))
	r.addIf(hasJobs, "user_jobs_node_hours_lost", FormatDecimal(jobs.NodeHoursLost))
	r.addIf(hasRate, "user_jobs_failures_per_1000_node_days", FormatDecimal(rate))
	r.addIf(hasMTBF, "user_jobs_mtbf_seconds", FormatDecimal(mtbf))
	r.addRatio("user_jobs_utilisation", jobs.Utilisation)
}

// optional is what a line of a report may lack.
type optional interface {
	report.Millis | report.NodeHours | report.Jobs | report.Target | report.UserJobs | float64
}

// orZero gives what the pointer points to, or else the zero value and false.
func orZero[T optional](pointer *T) (value T, isSet bool) {
	if pointer == nil {
		return value, false
	}
	return *pointer, true
}
