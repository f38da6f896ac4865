package output

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Summary is the screen of probe and status.
type Summary struct {
	States []health.State
	// Now carries the time zone to print in.
	Now time.Time
	// Remark ends the first line.
	Remark string
	// Ages adds a column for results that were not just made.
	Ages bool
	// Everything lists each target with its phases, values and notes, and not just the problems.
	Everything bool
	Coverage   []canary.CoverageSummary
}

// Print writes a line for each check, and then what is wrong.
func (s Summary) Print(screen Screen) {
	overall := health.Overall(s.States)
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n\n", screen.paint(overall, strings.ToUpper(string(overall))),
		s.Tally(), s.Now.Format(secondLayout+" MST"), s.Remark)
	s.printTable(screen)
	if s.Everything {
		s.PrintEverything(screen)
	} else {
		s.printProblems(screen)
	}
	for _, state := range s.States {
		printScaling(screen, state.Verdict)
	}
	printCoverage(screen, s.Coverage, s.Now, s.Everything)
}

func (s Summary) printTable(screen Screen) {
	const ageColumn = 4
	rows := [][]Cell{plainCells("CHECK", "RESULT", "TARGETS", "TIME", "AGE", "DETAIL")}
	for _, state := range s.States {
		verdict := state.Verdict
		rows = append(rows, []Cell{
			{Text: verdict.Check},
			statusCell(verdict.Status),
			{Text: passing(state)},
			{Text: duration(state)},
			{Text: s.age(verdict)},
			{Text: StateInBrief(state)},
		})
	}
	if !s.Ages {
		rows = withoutColumn(rows, ageColumn)
	}
	screen.printRows(rows)
}

func (s Summary) printProblems(screen Screen) {
	first := true
	for _, state := range s.States {
		if NeedsExplanation(state.Verdict) {
			if first {
				fmt.Fprintln(screen.Out)
			}
			first = false
			printProblems(screen, state)
		}
	}
}

// PrintEverything writes each target with its phases, values and notes. Of a
// check with more than a few screens of them, it leaves out those that pass.
func (s Summary) PrintEverything(screen Screen) {
	const most = 32
	for _, state := range s.States {
		all := len(state.Targets)
		if all > most {
			state.Targets = notPassing(state.Targets)
		}
		printEverything(screen, state)
		if len(state.Targets) < all {
			fmt.Fprintf(screen.Out, "... and %d that pass; --format json has them all\n", all-len(state.Targets))
		}
	}
}

func (s Summary) Tally() string {
	var parts []string
	for _, status := range slices.Backward(results.Statuses()) {
		count := 0
		for _, state := range s.States {
			if state.Verdict.Status == status {
				count++
			}
		}
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", status))
		}
	}
	return strings.Join(parts, ", ")
}

func (s Summary) age(verdict results.Result) string {
	if verdict.Start.IsZero() {
		return "-"
	}
	return units.FormatDuration(max(s.Now.Sub(verdict.Start), 0).Truncate(time.Second))
}

func passing(state health.State) string {
	if len(state.Targets) == 0 {
		return "-"
	}
	return fmt.Sprintf("%d/%d", len(state.Targets)-len(notPassing(state.Targets)), len(state.Targets))
}

func notPassing(targets []results.Result) []results.Result {
	return slices.DeleteFunc(slices.Clone(targets), func(target results.Result) bool { return target.Status == results.Pass })
}

// duration is that of the slowest target that is up, which is what a user may meet.
func duration(state health.State) string {
	slowest := 0.0
	for _, target := range state.Targets {
		if target.Status.Up() {
			slowest = max(slowest, target.Seconds)
		}
	}
	if slowest == 0 {
		slowest = state.Verdict.Seconds
	}
	if slowest == 0 || slices.Contains([]results.Reason{results.ReasonBlocked, results.ReasonStale}, state.Verdict.Reason) {
		return "-"
	}
	return units.Format(slowest, units.Seconds)
}

func StateInBrief(state health.State) string {
	verdict := state.Verdict
	switch {
	case verdict.Status != results.Pass && !NeedsExplanation(verdict):
		return string(verdict.Reason) + ": " + verdict.Message
	case verdict.Status != results.Pass:
		return CauseWords(verdict.Finding)
	case len(state.Targets) == 0 && len(verdict.Phases) > 1 && len(verdict.Values) == 0:
		return FormatPhases(verdict, " ")
	case len(state.Targets) == 0, len(state.Targets) == 1 && len(verdict.Phases) > 0: // which node a job got is news
		return verdict.Message
	}
	var hosts, messages []string
	for _, target := range state.Targets {
		if host, named := target.Notes.Get(results.NoteHost); named {
			hosts = append(hosts, host)
		}
		messages = append(messages, target.Message)
	}
	if len(slices.Compact(messages)) == 1 {
		return messages[0]
	}
	if len(hosts) == len(state.Targets) {
		return hostlist.Fold(hosts) + " answered"
	}
	return verdict.Message
}

// NeedsExplanation is false where the table's line says it all.
func NeedsExplanation(verdict results.Result) bool {
	return verdict.Status != results.Pass && !verdict.Start.IsZero() && verdict.Reason != results.ReasonBlocked && verdict.Reason != results.ReasonStale
}

func printProblems(screen Screen, state health.State) {
	const most = 4
	problems := WorstFirst(notPassing(state.Targets))
	if !slices.ContainsFunc(problems, func(target results.Result) bool { return target.Reason == state.Verdict.Reason }) {
		problems = append([]results.Result{state.Verdict}, problems...)
	}
	for _, problem := range problems[:min(len(problems), most)] {
		printHeading(screen, problem)
		screen.paragraph(problem.Message)
	}
	if len(problems) > most {
		fmt.Fprintf(screen.Out, "... and %s; see: hpcanary status %s\n", plaintext.Plural(len(problems)-most, "more target"), state.Verdict.Check)
	}
}

func printHeading(screen Screen, result results.Result) {
	heading := strings.TrimSpace(result.Check + " " + result.Target)
	if result.Status != results.Pass {
		heading += ": " + CauseWords(result.Finding)
	}
	fmt.Fprintln(screen.Out, screen.paint(result.Status, label(result.Status)), heading)
}

func printEverything(screen Screen, state health.State) {
	fmt.Fprintln(screen.Out)
	for _, result := range append([]results.Result{state.Verdict}, state.Targets...) {
		printHeading(screen, result)
		screen.paragraph(result.Message)
		screen.paragraph(FormatPhases(result, NoBreak))
		screen.paragraph(FormatValues(result, NoBreak))
		var notes []string
		for _, note := range result.Notes {
			notes = append(notes, note.Name+":"+NoBreak+note.Value)
		}
		screen.paragraph(strings.Join(notes, "; "))
	}
}
