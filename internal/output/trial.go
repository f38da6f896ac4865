package output

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

func VerdictWord(verdict trial.Verdict) string {
	switch {
	case verdict.Status != results.Unknown:
		return strings.ToUpper(string(verdict.Status))
	case verdict.Stage == trial.Finished:
		return "NOT ENOUGH EVIDENCE"
	}
	return strings.ToUpper(string(verdict.Stage))
}

func clauseWord(clause trial.Clause, stage trial.Stage) string {
	switch {
	case clause.Status == results.Fail:
		return "FAIL"
	case clause.Status == results.Pass && stage == trial.Finished:
		return "pass"
	case clause.Status == results.Pass:
		return "on course"
	case stage == trial.Finished || !clause.Possible:
		return "UNPROVEN"
	}
	return "open"
}

// DescribeProgress says where a trial stands in time.
func DescribeProgress(verdict trial.Verdict) string {
	zone := verdict.Trial.Current().Rules.Zone()
	clock := verdict.Clock
	switch verdict.Stage {
	case trial.Waiting:
		return "the clock starts with the first result of " + ListOf(clock.Awaited)
	case trial.Running:
		return fmt.Sprintf("%d%% done, %s left, until %s", int(100*verdict.Progress), units.FormatWholeSeconds(clock.To.Sub(verdict.AsOf)), FormatTime(clock.To, zone, toSecond+" MST"))
	default:
		return PeriodWords(verdict.Figures)
	}
}

// amount rounds toward the side that misses the target, so that no miss reads as a pass.
func amount(value *float64, clause trial.Clause, up bool) string {
	if value == nil {
		return "-"
	}
	round := math.Floor
	if up {
		round = math.Ceil
	}
	to := func(number, step float64) float64 { return round(math.Round(number/step*1e4)/1e4) * step }
	switch dimension := clause.Dimension(); {
	case dimension == units.Ratio:
		return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.5f", to(*value*100, 1e-5)+0), "0"), ".") + "%"
	case *value == 0:
		return units.Format(0, dimension)
	case dimension == units.Count:
		return Decimal(units.Significant(to(*value, math.Pow(10, math.Floor(math.Log10(math.Abs(*value)))-5)), 6))
	case dimension == units.Seconds && *value >= 60:
		return ExactTime(report.Millis(1000 * to(*value, 1)))
	case dimension == units.Seconds && *value <= -60:
		return "-" + ExactTime(report.Millis(-1000*to(*value, 1)))
	default:
		return units.Format(to(*value, math.Pow(10, math.Floor(math.Log10(math.Abs(*value)))-2)), dimension)
	}
}

func ClauseTable(verdict trial.Verdict) TextTable {
	made := TextTable{Title: "Clauses", Heading: []string{"", "Result", "Target", "Figure", "Margin", "Evidence"}}
	for _, clause := range verdict.Clauses {
		sign := ">= "
		margin := amount(clause.Margin, clause, false)
		evidence := clause.Message
		if clause.AtMost {
			sign = "<= "
		}
		if clause.Margin != nil && *clause.Margin >= 0 {
			margin = "+" + margin
		}
		if left := clause.Allowance; left != nil && *left >= 0 {
			evidence = units.FormatWholeSeconds(time.Duration(*left)*time.Second) + " of downtime left; " + evidence
		} else if left != nil {
			evidence = "its allowance is used up; " + evidence
		}
		made.Rows = append(made.Rows, []string{
			clause.Kind.Words() + ": " + clause.Subject, clauseWord(clause, verdict.Stage),
			sign + amount(&clause.Target, clause, !clause.AtMost), amount(clause.Figure, clause, clause.AtMost), margin, evidence,
		})
	}
	return made
}

// GridsOf gives each check of the workload a table of its widths by its lengths.
func GridsOf(verdict trial.Verdict) (grids []TextTable) {
	cells := slices.Clone(verdict.Jobs)
	slices.SortStableFunc(cells, func(a, b trial.Cell) int {
		return cmp.Or(strings.Compare(a.Check, b.Check), cmp.Compare(a.Seconds, b.Seconds))
	})
	for len(cells) > 0 {
		check := cells[0].Check
		grid := TextTable{Title: "Jobs of " + cells[0].Check + " that passed, by width and length", Heading: []string{""}}
		texts := map[int]map[string]string{}
		for ; len(cells) > 0 && cells[0].Check == check; cells = cells[1:] {
			cell := cells[0]
			length := cmp.Or(cell.Length(), "any length")
			all := cell.Passed + cell.Failed + cell.Undecided
			grid.Heading = slices.Compact(append(grid.Heading, length))
			if texts[cell.Nodes] == nil {
				texts[cell.Nodes] = map[string]string{}
			}
			text := fmt.Sprintf("%d/%d", cell.Passed, all)
			if cell.Excused > 0 {
				text += fmt.Sprintf(" (%d excused)", cell.Excused)
			}
			texts[cell.Nodes][length] = text + map[results.Status]string{results.Fail: " FAIL", results.Unknown: " ?"}[cell.Status]
		}
		for _, nodes := range slices.Sorted(maps.Keys(texts)) {
			row := []string{plaintext.Plural(nodes, "node")}
			for _, length := range grid.Heading[1:] {
				row = append(row, cmp.Or(texts[nodes][length], "-"))
			}
			grid.Rows = append(grid.Rows, row)
		}
		for _, edge := range verdict.Edges {
			if words, isOwn := strings.CutPrefix(edge, check+": "); isOwn {
				grid.Caption = "The edge: " + words + "."
			}
		}
		grids = append(grids, grid)
	}
	return grids
}

func NodeTable(verdict trial.Verdict, most int) TextTable {
	made := TextTable{Title: "Failures by node", Heading: []string{"", "Failed", "Passed", "Last", "Cause"}}
	if len(verdict.Nodes) > most {
		made.Caption = fmt.Sprintf("These are the %d of %d that failed most. The JSON has them all.", most, len(verdict.Nodes))
	}
	for _, node := range verdict.Nodes[:min(len(verdict.Nodes), most)] {
		made.Rows = append(made.Rows, []string{
			node.Node, fmt.Sprint(node.Failures), fmt.Sprint(node.Passes), FormatTime(node.Last, verdict.Figures.From.Location(), "01-02 15:04"),
			strings.Trim(fmt.Sprint(node.Reasons), "[]") + ": " + node.Message,
		})
	}
	return made
}

// CautionsOf is what a reader must know before the clauses.
func CautionsOf(verdict trial.Verdict) (lines []string) {
	if verdict.Stage != trial.Finished && verdict.Possible {
		lines = append(lines, "A pass is still possible.")
	} else if verdict.Stage != trial.Finished {
		lines = append(lines, "A pass is no longer possible, unless notes excuse some of what has happened.")
	}
	if stopped := verdict.Clock.Stoppages; len(stopped) > 0 {
		lines = append(lines, fmt.Sprintf("%s moved its end; it first began at %s.", plaintext.Plural(len(stopped), "outage"), FormatTime(verdict.Clock.Began, verdict.Figures.From.Location(), toSecond)))
	}
	if revised := len(verdict.Trial.Revisions) - 1; revised > 0 {
		lines = append(lines, fmt.Sprintf("REVISED %s since it began. All of it is judged by the last revision.", plaintext.Plural(revised, "time")))
	}
	if slices.ContainsFunc(verdict.Figures.Maintenance, func(window report.Window) bool { return window.Late && window.Counted }) {
		lines = append(lines, "It has maintenance that was DECLARED LATE.")
	}
	return append(lines, verdict.Figures.Warnings...)
}

// PrintTrial gives the evidence only of the clauses that need a look, until the trial has finished.
func PrintTrial(screen Screen, verdict trial.Verdict) {
	fmt.Fprintf(screen.Out, "%s  %s\n%s\n", screen.paint(verdict.Status, VerdictWord(verdict)), verdict.Trial.Name, DescribeProgress(verdict))
	for _, line := range CautionsOf(verdict) {
		screen.Labelled("", 0, line)
	}
	clauses := ClauseTable(verdict)
	var rows [][]string
	for _, row := range clauses.Rows {
		rows = append(rows, row[:len(row)-1])
	}
	fmt.Fprintln(screen.Out)
	screen.Table([]string{"CLAUSE", "RESULT", "TARGET", "FIGURE", "MARGIN"}, rows)
	gap := "\n"
	for i, clause := range verdict.Clauses {
		if row := clauses.Rows[i]; (verdict.Stage == trial.Finished || clause.Status != results.Pass || clause.Allowance != nil) && row[len(row)-1] != "" {
			fmt.Fprintln(screen.Out, gap+row[0])
			screen.paragraph(row[len(row)-1])
			gap = ""
		}
	}
	printTables(screen, append(GridsOf(verdict), NodeTable(verdict, 10)))
}

func RevisionTable(verdict trial.Verdict) TextTable {
	made := TextTable{Title: "What was frozen", Heading: []string{"", "Version", "Terms", "Config", "Changes"}, Caption: "Terms and config are the start of their SHA-256."}
	for _, revision := range verdict.Trial.Revisions {
		made.Rows = append(made.Rows, []string{
			FormatTime(revision.At, verdict.Figures.From.Location(), toSecond), plaintext.Line(revision.Version, 60), fmt.Sprintf("%.12s", plaintext.Line(revision.TermsDigest, 64)),
			fmt.Sprintf("%.12s", plaintext.Line(revision.ConfigDigest, 64)), strings.Join(revision.Changes, "\n"),
		})
	}
	return made
}

// PrintTrialRecord writes what the verdict rests on.
func PrintTrialRecord(screen Screen, verdict trial.Verdict) {
	fmt.Fprintln(screen.Out, "\nWHAT WAS FROZEN")
	for _, row := range RevisionTable(verdict).Rows {
		fmt.Fprintf(screen.Out, "%s  hpcanary %s, terms %s, config %s\n", row[0], row[1], row[2], row[3])
		for line := range strings.Lines(row[4]) {
			screen.paragraph(plaintext.Line(line, 500))
		}
	}
	if slices.ContainsFunc(verdict.Figures.Checks, func(line report.Line) bool { return line.Coverage != health.Ratio{} }) {
		fmt.Fprintln(screen.Out)
		PrintReport(screen, verdict.Figures)
	} else {
		printTables(screen, []TextTable{WindowTable(verdict.Figures)})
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
