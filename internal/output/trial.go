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
	zone := verdict.Trial.Current().Rules.Zone()
	clock := verdict.Clock
	switch verdict.Stage {
	case trial.Waiting:
		return "the clock starts with the first result of " + ListOf(clock.Awaited)
	case trial.Running:
		return fmt.Sprintf("%d%% done, %s left, until %s", int(100*verdict.Progress), units.FormatWholeSeconds(clock.To.Sub(verdict.AsOf)), FormatTime(clock.To, zone, secondLayout+" MST"))
	default:
		return DescribePeriod(verdict.Figures)
	}
}

// TrialCautions is what a reader must know before the clauses.
func TrialCautions(verdict trial.Verdict) (lines []string) {
	if verdict.Stage != trial.Finished && verdict.Possible {
		lines = append(lines, "A pass is still possible.")
	} else if verdict.Stage != trial.Finished {
		lines = append(lines, "A pass is no longer possible, unless notes excuse some of what has happened.")
	}
	if stopped := verdict.Clock.Stoppages; len(stopped) > 0 {
		lines = append(lines, fmt.Sprintf("%s moved its end; it first began at %s.", plaintext.Plural(len(stopped), "outage"), FormatTime(verdict.Clock.Began, verdict.Figures.From.Location(), secondLayout)))
	}
	if revised := len(verdict.Trial.Revisions) - 1; revised > 0 {
		lines = append(lines, fmt.Sprintf("REVISED %s since it began. All of it is judged by the last revision.", plaintext.Plural(revised, "time")))
	}
	if slices.ContainsFunc(verdict.Figures.Maintenance, func(window report.Window) bool { return window.Late && window.Counted }) {
		lines = append(lines, "It has maintenance that was DECLARED LATE.")
	}
	return append(lines, verdict.Figures.Warnings...)
}

// PrintTrial writes a trial's verdict and its clauses.
func PrintTrial(screen Screen, verdict trial.Verdict) {
	fmt.Fprintf(screen.Out, "%s  %s\n", screen.paint(verdict.Status, TrialHeadline(verdict)), verdict.Trial.Name)
	fmt.Fprintln(screen.Out, DescribeProgress(verdict))
	for _, caution := range TrialCautions(verdict) {
		screen.Labelled("", 0, caution)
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
			screen.paragraph(evidence)
			gap = ""
		}
	}
}

// PrintTrialRecord writes what the verdict rests on.
func PrintTrialRecord(screen Screen, verdict trial.Verdict) {
	fmt.Fprintln(screen.Out, "\nWHAT WAS FROZEN")
	for _, revision := range verdict.Trial.Revisions {
		text := revisionTextOf(revision, verdict.Figures.From.Location())
		fmt.Fprintf(screen.Out, "%s  hpcanary %s, terms %s, config %s\n", text.at, text.version, text.termsDigest, text.configDigest)
		for line := range strings.Lines(strings.Join(revision.Changes, "\n")) {
			screen.paragraph(plaintext.Line(line, 500))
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

// TrialPlan is what a trial would run.
type TrialPlan struct {
	Name     string   `json:"name"`
	Seconds  float64  `json:"duration_seconds"`
	Checks   []string `json:"scheduled_checks"`
	Shapes   []string `json:"workload"`
	MaxNodes int      `json:"max_nodes"`
	// NodeHours is the most that the workload could use.
	NodeHours float64 `json:"node_hours"`
}

// NewTrialPlan takes the checks that would run on their schedules.
func NewTrialPlan(terms *trial.Terms, checks []string) TrialPlan {
	plan := TrialPlan{Name: terms.Name, Seconds: terms.Duration.Seconds(), Checks: append([]string{}, checks...), Shapes: []string{}}
	nodes := 0
	for _, load := range terms.Workload {
		plan.Shapes = append(plan.Shapes, load.Check+"/"+load.Shape())
		nodes = nodes + load.Nodes
	}
	plan.MaxNodes = min(nodes, terms.MaxNodes)
	plan.NodeHours = float64(plan.MaxNodes) * terms.MaxDuration.Hours()
	return plan
}

// Print writes it in a few lines.
func (p TrialPlan) Print(screen Screen) {
	const column = 11
	fmt.Fprintf(screen.Out, "The terms of %s fit the config. It lasts %s.\n", p.Name, units.Format(p.Seconds, units.Seconds))
	screen.Labelled("Scheduled", column, strings.Join(p.Checks, ", "))
	screen.Labelled("Workload", column, strings.Join(p.Shapes, ", "))
	if len(p.Shapes) > 0 {
		screen.Labelled("At most", column, fmt.Sprintf("%s at once, and %s node-hours", plaintext.Plural(p.MaxNodes, "node"), units.Format(p.NodeHours, units.Count)))
	}
}
