package output

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/report"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/results"
)

// ClauseTable has a row for each clause of a trial's terms.
func ClauseTable(verdict trial.Verdict) Table {
	table := NewTable("Clauses", FigureColumns("Result", "Target", "Figure", "Margin"), WordColumns("Evidence"))
	for _, clause := range verdict.Clauses {
		row := append(clauseCells(clause, verdict.Stage), Cell{Text: clauseEvidence(clause)})
		table.Rows = append(table.Rows, row)
	}
	return table
}

// clauseCells are a clause's name, result, target, figure and margin.
// Each number is rounded toward a miss, so that no miss reads as a pass.
func clauseCells(clause trial.Clause, stage trial.Stage) []Cell {
	dimension := clause.Dimension()
	target := ">= " + formatRounded(&clause.Target, dimension, math.Ceil)
	figure := formatRounded(clause.Figure, dimension, math.Floor)
	if clause.AtMost {
		target = "<= " + formatRounded(&clause.Target, dimension, math.Floor)
		figure = formatRounded(clause.Figure, dimension, math.Ceil)
	}
	margin := formatRounded(clause.Margin, dimension, math.Floor)
	if clause.Margin != nil && *clause.Margin >= 0 {
		margin = "+" + margin
	}
	return []Cell{{Text: clauseName(clause)}, clauseResult(clause, stage), {Text: target}, {Text: figure}, {Text: margin}}
}

func clauseName(clause trial.Clause) string { return clause.Kind.Words() + ": " + clause.Subject }

func clauseResult(clause trial.Clause, stage trial.Stage) Cell {
	switch {
	case clause.Status == results.Fail:
		return Cell{Text: "FAIL", IsTrouble: true}
	case clause.Status == results.Pass && stage == trial.Finished:
		return Cell{Text: "pass"}
	case clause.Status == results.Pass:
		return Cell{Text: "on course"}
	case stage == trial.Finished || !clause.Possible:
		return Cell{Text: "UNPROVEN", IsTrouble: true}
	}
	return Cell{Text: "open"}
}

func clauseEvidence(clause trial.Clause) string {
	switch {
	case clause.Allowance == nil:
		return clause.Message
	case *clause.Allowance >= 0:
		left := time.Duration(*clause.Allowance) * time.Second
		return units.FormatWholeSeconds(left) + " of downtime left; " + clause.Message
	}
	return "its allowance is used up; " + clause.Message
}

// formatRounded rounds the value up or down, as round does, to the last digit that it prints.
func formatRounded(optional *float64, dimension units.Dimension, round func(float64) float64) string {
	if optional == nil {
		return "-"
	}
	value := *optional
	toStep := func(number, step float64) float64 {
		steps := math.Round(number/step*1e4) / 1e4 // the error of the division must not count as one more step
		return round(steps) * step
	}
	toDigits := func(digits float64) float64 {
		exponent := math.Floor(math.Log10(math.Abs(value)))
		return toStep(value, math.Pow(10, exponent-digits+1))
	}
	switch {
	case dimension == units.Ratio:
		percent := fmt.Sprintf("%.5f", toStep(value*100, 1e-5)+0) // adding zero turns -0 into 0
		percent = strings.TrimRight(percent, "0")
		return strings.TrimSuffix(percent, ".") + "%"
	case value == 0:
		return units.Format(0, dimension)
	case dimension == units.Count:
		return FormatDecimal(units.Significant(toDigits(6), 6))
	case dimension == units.Seconds && value >= 60:
		return FormatExactDuration(report.Millis(1000 * toStep(value, 1)))
	case dimension == units.Seconds && value <= -60:
		return "-" + FormatExactDuration(report.Millis(-1000*toStep(value, 1)))
	}
	return units.Format(toDigits(3), dimension)
}

// WorkloadTables gives each check of the workload a table of the jobs that passed, with a row for each width and a column for each length.
func WorkloadTables(verdict trial.Verdict) (tables []Table) {
	byCheck := map[string][]trial.ShapeCount{}
	for _, shape := range verdict.Jobs {
		byCheck[shape.Check] = append(byCheck[shape.Check], shape)
	}
	for _, check := range slices.Sorted(maps.Keys(byCheck)) {
		table := workloadTable(check, byCheck[check])
		for _, edge := range verdict.Thresholds {
			if words, isOwn := strings.CutPrefix(edge, check+": "); isOwn {
				table.Caption = "The edge: " + words + "."
			}
		}
		tables = append(tables, table)
	}
	return tables
}

func workloadTable(check string, shapes []trial.ShapeCount) Table {
	slices.SortStableFunc(shapes, func(a, b trial.ShapeCount) int { return cmp.Compare(a.Seconds, b.Seconds) })
	var lengths []string
	byWidth := map[int]map[string]Cell{}
	for _, shape := range shapes {
		length := cmp.Or(shape.Length(), "any length")
		lengths = append(lengths, length)
		if byWidth[shape.Nodes] == nil {
			byWidth[shape.Nodes] = map[string]Cell{}
		}
		byWidth[shape.Nodes][length] = shapeCell(shape)
	}
	lengths = slices.Compact(lengths)

	table := NewTable("Jobs of "+check+" that passed, by width and length", FigureColumns(lengths...))
	for _, width := range slices.Sorted(maps.Keys(byWidth)) {
		row := plainCells(plaintext.Plural(width, "node"))
		for _, length := range lengths {
			row = append(row, cmp.Or(byWidth[width][length], Cell{Text: "-"}))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// shapeCell says how the jobs of one width and length went.
func shapeCell(shape trial.ShapeCount) Cell {
	text := fmt.Sprintf("%d/%d", shape.Passed, shape.Passed+shape.Failed+shape.Undecided)
	if shape.Excused > 0 {
		text += fmt.Sprintf(" (%d excused)", shape.Excused)
	}
	switch shape.Status {
	case results.Fail:
		return Cell{Text: text + " FAIL", IsTrouble: true}
	case results.Unknown:
		return Cell{Text: text + " ?"}
	default:
		return Cell{Text: text}
	}
}

// NodeFailureTable lists the nodes that failed most often in a trial.
func NodeFailureTable(verdict trial.Verdict, most int) Table {
	table := NewTable("Failures by node", FigureColumns("Failed", "Passed", "Last"), WordColumns("Cause"))
	nodes := verdict.Nodes
	if len(nodes) > most {
		table.Caption = fmt.Sprintf("These are the %d of %d that failed most. The JSON has them all.", most, len(nodes))
		nodes = nodes[:most]
	}
	for _, node := range nodes {
		last := ClockOf(verdict.Figures).InTable(node.Last)
		cause := join(node.Reasons, " ") + ": " + node.Message
		table.AddRow(node.Node, fmt.Sprint(node.Failures), fmt.Sprint(node.Passes), last, cause)
	}
	return table
}

// revisionText is a revision of a trial, ready to print. It may come from another party's bundle, so its texts are cleaned.
type revisionText struct {
	at, version, termsDigest, configDigest string
}

func revisionTextOf(revision store.Revision, clock Clock) revisionText {
	shorten := func(digest string) string { return fmt.Sprintf("%.12s", plaintext.Line(digest, 64)) }
	return revisionText{
		at:           clock.second(revision.At),
		version:      plaintext.Line(revision.Version, 60),
		termsDigest:  shorten(revision.TermsDigest),
		configDigest: shorten(revision.ConfigDigest),
	}
}

// RevisionTable has a row for the start of a trial, and one for each change to what it froze.
func RevisionTable(verdict trial.Verdict) Table {
	table := NewTable("What was frozen", FigureColumns("Version", "Terms", "Config"), WordColumns("Changes"))
	table.Caption = "Terms and config are the start of their SHA-256."
	for _, revision := range verdict.Trial.Revisions {
		text := revisionTextOf(revision, ClockOf(verdict.Figures))
		table.AddRow(text.at, text.version, text.termsDigest, text.configDigest, strings.Join(revision.Changes, "\n"))
	}
	return table
}
