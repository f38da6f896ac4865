package output

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// TrialHeadline is a trial's verdict in a word or two, or its stage while it has no verdict.
func TrialHeadline(verdict trial.Verdict) string {
	switch {
	case verdict.Status != results.Unknown:
		return strings.ToUpper(string(verdict.Status))
	case verdict.Stage == trial.Finished:
		return "NOT ENOUGH EVIDENCE"
	}
	return strings.ToUpper(string(verdict.Stage))
}

// DescribeProgress says where a trial stands in time.
func DescribeProgress(verdict trial.Verdict) string {
	clock := verdict.Clock
	switch verdict.Stage {
	case trial.Waiting:
		return "the clock starts with the first result of " + JoinNames(clock.Awaited)
	case trial.Running:
		left := units.FormatWholeSeconds(clock.To.Sub(verdict.AsOf))
		rules := verdict.Trial.Current().Rules
		end := Clock{zone: rules.Zone(), isFirstEdition: rules.AreFirstEdition()}.write(clock.To, secondLayout, secondLayout+zoneLayout)
		return fmt.Sprintf("%d%% done, %s left, until %s", int(100*verdict.Progress), left, end)
	default:
		return DescribePeriod(verdict.Figures)
	}
}

// TrialCautions are what a reader must know before reading the clauses.
func TrialCautions(verdict trial.Verdict) (lines []string) {
	if verdict.Stage != trial.Finished {
		outlook := "A pass is no longer possible, unless notes excuse some of what has happened."
		if verdict.Possible {
			outlook = "A pass is still possible."
		}
		lines = append(lines, outlook)
	}
	if stoppages := len(verdict.Clock.Stoppages); stoppages > 0 {
		began := ClockOf(verdict.Figures).second(verdict.Clock.Began)
		lines = append(lines, fmt.Sprintf("%s moved its end; it first began at %s.", plaintext.Plural(stoppages, "outage"), began))
	}
	if changes := len(verdict.Trial.Revisions) - 1; changes > 0 {
		times := plaintext.Plural(changes, "time")
		lines = append(lines, "REVISED "+times+" since it began. All of it is judged by the last revision.")
	}
	countsThoughLate := func(window report.Window) bool { return window.Late && window.Counted }
	if slices.ContainsFunc(verdict.Figures.Maintenance, countsThoughLate) {
		lines = append(lines, "It has maintenance that was DECLARED LATE.")
	}
	return append(lines, verdict.Figures.Warnings...)
}

// PrintTrial writes a trial's verdict and its clauses.
func PrintTrial(screen Screen, verdict trial.Verdict) {
	fmt.Fprintf(screen.Out, "%s  %s\n", screen.paint(verdict.Status, TrialHeadline(verdict)), verdict.Trial.Name)
	fmt.Fprintln(screen.Out, DescribeProgress(verdict))
	for _, caution := range TrialCautions(verdict) {
		screen.paragraph(caution)
	}
	rows := [][]Cell{plainCells("CLAUSE", "RESULT", "TARGET", "FIGURE", "MARGIN")}
	for _, clause := range verdict.Clauses {
		rows = append(rows, clauseCells(clause, verdict.Stage))
	}
	fmt.Fprintln(screen.Out)
	screen.printRows(rows)
	printEvidence(screen, verdict)
	screen.printTables(WorkloadTables(verdict)...)
	screen.printTables(NodeFailureTable(verdict, 10))
}

// printEvidence writes the evidence of every clause once the trial has finished, and until then only of those that need a look.
func printEvidence(screen Screen, verdict trial.Verdict) {
	gap := "\n"
	for _, clause := range verdict.Clauses {
		needsALook := clause.Status != results.Pass || clause.Allowance != nil
		evidence := clauseEvidence(clause)
		if evidence != "" && (needsALook || verdict.Stage == trial.Finished) {
			fmt.Fprintln(screen.Out, gap+clauseName(clause))
			screen.indented(evidence)
			gap = ""
		}
	}
}

// PrintTrialRecord writes what the verdict rests on.
func PrintTrialRecord(screen Screen, verdict trial.Verdict) {
	fmt.Fprintln(screen.Out, "\nWHAT WAS FROZEN")
	for _, revision := range verdict.Trial.Revisions {
		text := revisionTextOf(revision, ClockOf(verdict.Figures))
		fmt.Fprintf(screen.Out, "%s  hpcanary %s, terms %s, config %s\n", text.at, text.version, text.termsDigest, text.configDigest)
		for line := range strings.Lines(strings.Join(revision.Changes, "\n")) {
			screen.indented(plaintext.Line(line, 500))
		}
	}
	coversSomeTime := func(line report.Line) bool { return line.Coverage != health.Ratio{} }
	if slices.ContainsFunc(verdict.Figures.Checks, coversSomeTime) {
		fmt.Fprintln(screen.Out)
		PrintReport(screen, verdict.Figures)
	} else {
		screen.printTables(WindowTable(verdict.Figures))
	}
}
