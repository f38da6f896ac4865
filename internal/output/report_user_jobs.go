package output

import (
	"fmt"
	"math"
	"strings"
	"time"

	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// boundTable has a row for each target other than availability.
func boundTable(outcomes []report.Outcome) Table {
	table := NewTable("Other targets", FigureColumns("Result", "Target", "Figure", "Margin"), WordColumns("Evidence"))
	for _, outcome := range outcomes {
		clause := trial.ClauseOf(outcome)
		table.Rows = append(table.Rows, append(clauseCells(clause, trial.Finished), Cell{Text: clause.Message}))
	}
	return table
}

// UserJobTables give the figures of the users' jobs, and the first few that the system failed. There are none if none were read.
func UserJobTables(figures report.Report, mostJobs int) []Table {
	jobs := figures.UserJobs
	if jobs == nil {
		return nil
	}
	lost := JobRunTable(jobs.Lost[:min(len(jobs.Lost), mostJobs)], figures.From.Location())
	lost.Title = "Users' jobs that the system failed"
	if len(jobs.Lost) > mostJobs {
		lost.Caption = fmt.Sprintf("These are the first %d of %d. hpcanary jobs list has them all.", mostJobs, len(jobs.Lost))
	}
	return []Table{userJobTable(jobs), dayChanceTable(jobs), lost}
}

func formatAmount(value float64) string { return FormatDecimal(units.Measured(value)) }

func formatShare(part, whole float64) string {
	if whole == 0 {
		return ""
	}
	return " (" + formatAmount(100*part/whole) + "%)"
}

func userJobTable(jobs *report.UserJobs) Table {
	table := NewTable("Users' jobs", WordColumns("Figure"))
	ofRuns := func(count int64) string { return fmt.Sprint(count) + formatShare(float64(count), float64(jobs.Ended)) }
	table.AddRow("Runs that ended", fmt.Sprint(jobs.Ended))
	table.AddRow("Failed by the system", ofRuns(jobs.SystemFailed))
	table.AddRow("Likely failed by it", ofRuns(jobs.SystemLikely))
	hours := formatAmount(jobs.NodeHoursLost) + formatShare(jobs.NodeHoursLost, jobs.NodeHours)
	table.AddRow("Node-hours lost", hours+", of which "+formatAmount(jobs.NodeHoursCertain)+" for certain")
	failures := fmt.Sprint(jobs.Failures)
	if jobs.Rate != nil {
		failures += ", or " + formatAmount(*jobs.Rate) + " in 1,000 node-days"
	}
	table.AddRow("Failures", failures)
	length := func(seconds *float64) string { return units.Format(*seconds, units.Seconds) }
	if jobs.MTBF != nil {
		bounds := " (90% sure to be from " + length(jobs.MTBFLow) + " to " + length(jobs.MTBFHigh) + ")"
		table.AddRow("Time between failures", length(jobs.MTBF)+bounds)
	} else if jobs.MTBFLow != nil {
		table.AddRow("Time between failures", "95% sure to be over "+length(jobs.MTBFLow))
	}
	table.AddRow("Utilisation", jobs.Utilisation.String())
	table.AddRow("Records read", jobs.Coverage.String()+" of the period")
	return table
}

func dayChanceTable(jobs *report.UserJobs) Table {
	table := NewTable("The chance that a job lasts a day", FigureColumns("Expected", "At least", "Measured"))
	percent := func(share float64) string { return formatRounded(&share, units.Ratio, math.Floor) }
	for _, chance := range jobs.Widths {
		measured := "-"
		if chance.Measured != nil {
			measured = percent(*chance.Measured)
		}
		table.AddRow(plaintext.Plural(chance.Nodes, "node"), percent(chance.Expected), percent(chance.AtLeast), measured)
	}
	return table
}

// JobRunTable has a row for each run.
func JobRunTable(runs []report.JobRun, zone *time.Location) Table {
	table := NewTable("Runs", FigureColumns("Ended"), WordColumns("State", "Blame", "Nodes"),
		FigureColumns("Node-hours"), WordColumns("Why"))
	for _, run := range runs {
		why := run.Evidence
		if why == "" && run.Node != "" {
			why = "the batch system blames " + run.Node
		}
		if run.Note != nil {
			why = DescribeJobNote(*run.Note)
		}
		ended := run.End.In(zone).Format(secondLayout)
		table.AddRow(run.Job, ended, string(run.State), string(run.Blame), plaintext.Cut(run.Nodes, 30), formatAmount(run.NodeHours), why)
	}
	return table
}

// PrintJobRuns lists them. None is what to say if there are none.
func PrintJobRuns(screen Screen, runs []report.JobRun, zone *time.Location, none string) {
	if len(runs) == 0 {
		screen.paragraph(none)
		return
	}
	table := JobRunTable(runs, zone)
	table.Columns[0].Heading = "Job"
	screen.Width = max(screen.Width, 160)
	screen.printHeaded(table)
}

// DescribeJobNote is on one line.
func DescribeJobNote(note userjobs.Note) string {
	return fmt.Sprintf("%s put it on the %s: %s", note.By, note.Blame, note.Why)
}

// DescribeCost says what an incident has cost the users. It is empty where their jobs are not known.
func DescribeCost(dossier report.Dossier) string {
	if dossier.Cost == nil {
		return ""
	}
	parts := []string{"no user's job is known to be lost to it"}
	if cost := dossier.Cost; cost.Jobs > 0 {
		parts[0] = fmt.Sprintf("%s of users, and %s node-hours", plaintext.Plural(cost.Jobs, "job"), formatAmount(cost.NodeHours))
	}
	if dossier.OtherJobsFailed > 0 {
		parts = append(parts, fmt.Sprintf("%d more failed there and then, which nothing puts on the system", dossier.OtherJobsFailed))
	}
	return strings.Join(parts, "; ")
}

// missedBounds names each target other than availability that is certain to be missed.
func missedBounds(outcomes []report.Outcome) (missed []string) {
	for _, outcome := range outcomes {
		if outcome.Status == results.Fail {
			missed = append(missed, string(outcome.Bound.Figure)+" of "+outcome.Of)
		}
	}
	return missed
}
