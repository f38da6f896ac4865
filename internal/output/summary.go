package output

import (
	"cmp"
	"fmt"
	"math"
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
	when := FormatTime(s.Now, s.Now.Location(), secondLayout+zoneLayout)
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n\n", word, s.StatusCounts(), when, s.Remark)
	screen.printHeaded(s.checkTable(s.States))
	if s.Everything {
		s.PrintEverything(screen)
	} else {
		s.printProblems(screen)
	}
	for _, state := range s.States {
		printScaling(screen, state.Verdict)
	}
	screen.printBlock(len("Coverage  "), s.coverageLines())
}

// Sheet is the screen, for a page. It has the worst checks first.
func (s Summary) Sheet() Sheet {
	overall := health.Overall(s.States)
	states := slices.SortedStableFunc(slices.Values(s.States), func(a, b health.State) int {
		moreFailures := CountStatus(results.Fail, b.Targets) - CountStatus(results.Fail, a.Targets)
		return cmp.Or(badness(b.Verdict.Status)-badness(a.Verdict.Status), moreFailures)
	})
	sheet := Sheet{
		Status:  overall,
		Word:    strings.ToUpper(string(overall)),
		Subject: s.StatusCounts(),
		When:    s.Now,
		Remark:  s.Remark,
		Checks:  s.checkTable(states),
	}
	var problems []labelledLine
	for _, state := range states {
		if NeedsExplanation(state.Verdict) {
			problems = append(problems, problemListing(state, mostOnSheet).lines()...)
		} else if state.Verdict.Status != results.Pass {
			problems = append(problems, listing{shown: []results.Result{state.Verdict}}.lines()...)
		}
		sheet.addScaling(state.Verdict)
	}
	addSection(&sheet.Opening, "What is wrong", overall, factsOf(problems))
	if len(states) > 0 && NeedsExplanation(states[0].Verdict) {
		addSection(&sheet.Opening, "Next", "", stepsAfter(states[0].Verdict))
	}
	addSection(&sheet.Closing, "Nodes tested", "", factsOf(s.coverageLines()))
	if s.Everything {
		s.AddEverything(&sheet)
	}
	return sheet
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

func (s Summary) checkTable(states []health.State) Table {
	const ageColumn = 4
	table := Table{Title: "Checks", Columns: WordColumns("Check", "Result", "Targets", "Time", "Age", "Detail")}
	for _, state := range states {
		verdict := state.Verdict
		table.Rows = append(table.Rows, []Cell{
			{Text: verdict.Check},
			statusCell(verdict.Status),
			{Text: passedOfAll(state.Targets)},
			{Text: timeTaken(state)},
			{Text: s.age(verdict)},
			{Text: StateInBrief(state)},
		})
	}
	if !s.Ages {
		table.dropColumn(ageColumn)
	}
	return table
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
	const most = 4
	gap := "\n"
	for _, state := range s.States {
		if NeedsExplanation(state.Verdict) {
			fmt.Fprint(screen.Out, gap)
			problemListing(state, most).print(screen)
			gap = ""
		}
	}
}

// PrintEverything writes each target with its phases, values and notes.
func (s Summary) PrintEverything(screen Screen) {
	for _, state := range s.States {
		fmt.Fprintln(screen.Out)
		fullListing(state).print(screen)
	}
}

// AddEverything is PrintEverything for a sheet.
func (s Summary) AddEverything(sheet *Sheet) {
	for _, state := range s.States {
		addSection(&sheet.Closing, state.Verdict.Check+" in full", "", factsOf(fullListing(state).lines()))
	}
}

// coverageLines name the nodes that were never tested only if everything is asked for, since at first they are nearly all.
func (s Summary) coverageLines() (lines []labelledLine) {
	for _, coverage := range s.Coverage {
		if coverage.Cover != nil {
			lines = append(lines, s.coverLines(coverage)...)
			continue
		}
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
	return lines
}

func (s Summary) coverLines(coverage canary.CoverageSummary) []labelledLine {
	longestList := 50
	if s.Everything {
		longestList = math.MaxInt32
	}
	lines := []labelledLine{{label: "Coverage", text: coverage.Check + " has proven " + DescribeProven(*coverage.Cover)}}
	for _, text := range DescribeUnproven(*coverage.Cover, longestList) {
		lines = append(lines, labelledLine{text: text})
	}
	if coverage.Hung != "" {
		lines = append(lines, labelledLine{text: "until one passes, it tries only " + plaintext.Line(coverage.Hung, longestList)})
	}
	return lines
}
