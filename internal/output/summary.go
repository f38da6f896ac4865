package output

import (
	"cmp"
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

// Summary is the screen of the commands probe and status.
type Summary struct {
	States []health.State
	// Now carries the time zone to print in.
	Now time.Time
	// Remark ends the first line.
	Remark string
	// Ages adds a column with each result's age, for results that were not just made.
	Ages bool
	// Everything lists each target with its phases, values and notes, and not just the problems.
	Everything bool
	Coverage   []canary.CoverageSummary
}

// Print writes a line for each check, and then what is wrong.
func (s Summary) Print(screen Screen) {
	overall := health.Overall(s.States)
	word := screen.paint(overall, strings.ToUpper(string(overall)))
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n\n", word, s.StatusCounts(), s.Now.Format(secondLayout+" MST"), s.Remark)
	s.printTable(screen)
	if s.Everything {
		s.PrintEverything(screen)
	} else {
		s.printProblems(screen)
	}
	for _, state := range s.States {
		printScaling(screen, state.Verdict)
	}
	s.printCoverage(screen)
}

// StatusCounts counts the checks by status, the worst first, as in "1 fail, 3 pass".
func (s Summary) StatusCounts() string {
	counts := map[results.Status]int{}
	for _, state := range s.States {
		counts[state.Verdict.Status]++
	}
	var parts []string
	for _, status := range slices.Backward(results.Statuses()) {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	return strings.Join(parts, ", ")
}

func (s Summary) printTable(screen Screen) {
	const ageColumn = 4
	rows := [][]Cell{plainCells("CHECK", "RESULT", "TARGETS", "TIME", "AGE", "DETAIL")}
	for _, state := range s.States {
		verdict := state.Verdict
		rows = append(rows, []Cell{
			{Text: verdict.Check},
			statusCell(verdict.Status),
			{Text: passedOfAll(state.Targets)},
			{Text: timeTaken(state)},
			{Text: s.age(verdict)},
			{Text: StateInBrief(state)},
		})
	}
	if !s.Ages {
		rows = withoutColumn(rows, ageColumn)
	}
	screen.printRows(rows)
}

func (s Summary) age(verdict results.Result) string {
	if verdict.Start.IsZero() {
		return "-"
	}
	age := max(s.Now.Sub(verdict.Start), 0)
	return units.FormatDuration(age.Truncate(time.Second))
}

// timeTaken is that of the slowest target that is up, which is what a user may meet.
func timeTaken(state health.State) string {
	slowest := 0.0
	for _, target := range state.Targets {
		if target.Status.Up() {
			slowest = max(slowest, target.Seconds)
		}
	}
	slowest = cmp.Or(slowest, state.Verdict.Seconds)
	if slowest == 0 || isBlockedOrStale(state.Verdict) {
		return "-"
	}
	return units.Format(slowest, units.Seconds)
}

func isBlockedOrStale(verdict results.Result) bool {
	return verdict.Reason == results.ReasonBlocked || verdict.Reason == results.ReasonStale
}

// NeedsExplanation reports whether a verdict has more to say than StateInBrief gives.
func NeedsExplanation(verdict results.Result) bool {
	return verdict.Status != results.Pass && !verdict.Start.IsZero() && !isBlockedOrStale(verdict)
}

// StateInBrief is the few words that stand beside a check in a list of checks.
func StateInBrief(state health.State) string {
	verdict := state.Verdict
	switch {
	case NeedsExplanation(verdict):
		return DescribeCause(verdict.Finding)
	case verdict.Status != results.Pass:
		return string(verdict.Reason) + ": " + verdict.Message
	case len(state.Targets) == 0 && len(verdict.Phases) > 1 && len(verdict.Values) == 0:
		return FormatPhases(verdict, " ")
	case len(state.Targets) == 0:
		return verdict.Message
	case len(state.Targets) == 1 && len(verdict.Phases) > 0: // a job, whose message says which node it got
		return verdict.Message
	}
	return targetsInBrief(state)
}

// targetsInBrief gives the message that all the targets share, or else the hosts that answered, or else the verdict's message.
func targetsInBrief(state health.State) string {
	var hosts, messages []string
	for _, target := range state.Targets {
		if host, isNamed := target.Notes.Get(results.NoteHost); isNamed {
			hosts = append(hosts, host)
		}
		messages = append(messages, target.Message)
	}
	messages = slices.Compact(messages)
	switch {
	case len(messages) == 1:
		return messages[0]
	case len(hosts) == len(state.Targets):
		return hostlist.Fold(hosts) + " answered"
	}
	return state.Verdict.Message
}

func (s Summary) printProblems(screen Screen) {
	gap := "\n"
	for _, state := range s.States {
		if NeedsExplanation(state.Verdict) {
			fmt.Fprint(screen.Out, gap)
			printCheckProblems(screen, state)
			gap = ""
		}
	}
}

// printCheckProblems writes the worst few targets. The verdict comes first if no target has its reason.
func printCheckProblems(screen Screen, state health.State) {
	const most = 4
	problems := WorstFirst(notPassing(state.Targets))
	explainsVerdict := func(target results.Result) bool { return target.Reason == state.Verdict.Reason }
	if !slices.ContainsFunc(problems, explainsVerdict) {
		problems = slices.Insert(problems, 0, state.Verdict)
	}
	for _, problem := range problems[:min(len(problems), most)] {
		printResult(screen, problem)
	}
	if len(problems) > most {
		rest := plaintext.Plural(len(problems)-most, "more target")
		fmt.Fprintf(screen.Out, "... and %s; see: hpcanary status %s\n", rest, state.Verdict.Check)
	}
}

// PrintEverything writes each target with its phases, values and notes.
// If a check has so many that they would fill several screens, it leaves out those that pass.
func (s Summary) PrintEverything(screen Screen) {
	const most = 32
	for _, state := range s.States {
		shown := state.Targets
		if len(shown) > most {
			shown = notPassing(shown)
		}
		fmt.Fprintln(screen.Out)
		printResultInFull(screen, state.Verdict)
		for _, target := range shown {
			printResultInFull(screen, target)
		}
		if leftOut := len(state.Targets) - len(shown); leftOut > 0 {
			fmt.Fprintf(screen.Out, "... and %d that pass; --format json has them all\n", leftOut)
		}
	}
}

func printResult(screen Screen, result results.Result) {
	heading := strings.TrimSpace(result.Check + " " + result.Target)
	if result.Status != results.Pass {
		heading += ": " + DescribeCause(result.Finding)
	}
	fmt.Fprintln(screen.Out, screen.paintedStatus(result.Status), heading)
	screen.indented(result.Message)
}

func printResultInFull(screen Screen, result results.Result) {
	printResult(screen, result)
	screen.indented(FormatPhases(result, NoBreak))
	screen.indented(FormatValues(result, NoBreak))
	var notes []string
	for _, note := range result.Notes {
		notes = append(notes, note.Name+":"+NoBreak+note.Value)
	}
	screen.indented(strings.Join(notes, "; "))
}

// printCoverage names the nodes that were never tested only if everything is asked for, since at first they are nearly all.
func (s Summary) printCoverage(screen Screen) {
	var lines []labelledLine
	for _, coverage := range s.Coverage {
		text := fmt.Sprintf("%s has tested %d of %s", coverage.Check, coverage.Tested, plaintext.Plural(coverage.Total, "node"))
		if coverage.Tested > 0 {
			age := max(s.Now.Sub(coverage.Oldest), 0)
			text += ", the oldest " + units.FormatWholeSeconds(age) + " ago"
		}
		if coverage.Failing != "" {
			text += "; failed when last tested: " + coverage.Failing
		}
		if coverage.Hung != "" {
			text += "; until one passes, it tries only " + coverage.Hung
		}
		if coverage.Never != "" && s.Everything {
			text += "; never tested: " + coverage.Never
		}
		lines = append(lines, labelledLine{label: "Coverage", text: plaintext.Line(text, len(text))})
	}
	screen.printBlock(len("Coverage  "), lines)
}
