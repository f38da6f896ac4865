package output

import (
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// listing is some of a check's results, for a screen or a sheet.
type listing struct {
	shown []results.Result
	// inFull adds each one's phases, values and notes.
	inFull bool
	// leftOut says so if there are more.
	leftOut string
}

// problemListing has the worst few targets. The verdict comes first if no target has its reason and its phase.
func problemListing(state health.State, most int) listing {
	problems := WorstFirst(notPassing(state.Targets))
	isHeld := hostlist.SetOf(state.HeldTargets())
	for i, problem := range problems {
		if isHeld[problem.Target] && problem.IsFault() {
			problems[i].Message += " (as last seen)"
		}
	}
	explainsVerdict := func(target results.Result) bool {
		return target.Reason == state.Verdict.Reason && (target.Phase == state.Verdict.Phase || state.Verdict.Phase == "")
	}
	if !slices.ContainsFunc(problems, explainsVerdict) {
		problems = slices.Insert(problems, 0, state.Verdict)
	}
	if len(problems) <= most {
		return listing{shown: problems}
	}
	rest := plaintext.Plural(len(problems)-most, "more target")
	return listing{shown: problems[:most], leftOut: fmt.Sprintf("... and %s; see: hpcanary status %s", rest, state.Verdict.Check)}
}

// fullListing has the verdict and each target. If they would fill several screens, it leaves out the targets that pass.
func fullListing(state health.State) listing {
	const most = 32
	targets := state.Targets
	if len(targets) > most {
		targets = notPassing(targets)
	}
	all := listing{shown: append([]results.Result{state.Verdict}, targets...), inFull: true}
	if leftOut := len(state.Targets) - len(targets); leftOut > 0 {
		all.leftOut = fmt.Sprintf("... and %d that pass; --format json has them all", leftOut)
	}
	return all
}

func (l listing) print(screen Screen) {
	for _, result := range l.shown {
		fmt.Fprintln(screen.Out, screen.paintedStatus(result.Status), headingOf(result))
		for _, detail := range l.detailsOf(result) {
			screen.indented(detail)
		}
	}
	if l.leftOut != "" {
		fmt.Fprintln(screen.Out, l.leftOut)
	}
}

func (l listing) lines() (lines []labelledLine) {
	for _, result := range l.shown {
		lines = append(lines, labelledLine{label: statusWord(result.Status), text: headingOf(result)})
		for _, detail := range l.detailsOf(result) {
			lines = append(lines, labelledLine{text: detail})
		}
	}
	if l.leftOut != "" {
		lines = append(lines, labelledLine{text: l.leftOut})
	}
	return lines
}

func headingOf(result results.Result) string {
	heading := strings.TrimSpace(result.Check + " " + result.Target)
	if result.Status != results.Pass {
		heading += ": " + DescribeCause(result.Finding)
	}
	return heading
}

func (l listing) detailsOf(result results.Result) []string {
	details := []string{result.Message}
	if l.inFull {
		var notes []string
		for _, note := range result.Notes {
			notes = append(notes, note.Name+":"+NoBreak+note.Value)
		}
		details = append(details, FormatPhases(result, NoBreak), FormatValues(result, NoBreak), strings.Join(notes, "; "))
		details = append(details, FormatGPUs(result, NoBreak)...)
	}
	return withoutEmpty(details)
}
