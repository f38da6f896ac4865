package output

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

// GoNoGo is the screen of a suite or a sweep.
type GoNoGo struct {
	sweep.Decision
	Checks []sweep.CheckOutcome
	// Comparison is nil without one.
	Comparison *sweep.Comparison
	// Subject and Remark start and end the first line, and Notes follow it.
	Subject, Remark string
	Notes           []string
	Started         time.Time
	JobsLeft        int
}

const labelWidth = 14

func (g GoNoGo) word() string {
	if g.Go {
		return "GO"
	}
	return "NO-GO"
}

// Finding is the decision on one line.
func (g GoNoGo) Finding() results.Finding {
	return results.Finding{Status: g.Status, Message: g.word() + " for " + g.Subject + ". " + strings.Join(g.tally(), " ")}
}

// Print lists every node that failed or went untested, however long that makes it.
func (g GoNoGo) Print(screen Screen) {
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n", screen.paint(g.Status, g.word()), g.Subject, g.Started.Format(MinuteLayout+" MST"), g.Remark)
	screen.Labelled("", 0, strings.Join(slices.Concat(g.tally(), g.Notes), " "))
	fmt.Fprintln(screen.Out)
	g.printTable(screen)
	var lines []labelledLine
	for _, check := range g.Checks {
		lines = append(lines, g.troubleOf(check)...)
	}
	for _, kind := range []struct {
		word   string
		groups []sweep.NodeGroup
	}{{"failed", g.Failed}, {"untested", g.Untested}, {"warned", g.Warned}} {
		lines = append(lines, groupLines(kind.word, kind.groups, len(g.swept()))...)
	}
	if g.Comparison != nil {
		lines = append(lines, capped("Changed", g.Comparison.Folded(), "--format json has them all")...)
	}
	if len(g.NotCovered) > 0 {
		lines = append(lines, labelledLine{"Not covered", strings.Join(g.NotCovered, "; ")})
	}
	if len(lines) > 0 {
		fmt.Fprintln(screen.Out)
	}
	for _, line := range lines {
		screen.Labelled(line.label, labelWidth, line.text)
	}
	for _, check := range g.Checks {
		printScaling(screen, check.Verdict)
	}
	g.printNextSteps(screen)
}

func (g GoNoGo) swept() []sweep.CheckOutcome {
	return slices.DeleteFunc(slices.Clone(g.Checks), func(check sweep.CheckOutcome) bool { return !check.Swept })
}

func (g GoNoGo) tally() (sentences []string) {
	if nodes := g.Nodes; nodes != nil {
		text := fmt.Sprintf("%d of %s pass", nodes.Passed, plaintext.Plural(nodes.Total, "node"))
		if nodes.Needed > 0 {
			text += fmt.Sprintf(", and %d must", nodes.Needed)
		}
		if nodes.Passed < nodes.Total {
			text += fmt.Sprintf("; %d failed, %d untested", nodes.Failed, nodes.Untested)
		}
		sentences = append(sentences, text+".")
	}
	if logins := g.LoginNodes; logins != nil && logins.Passed < logins.Total {
		sentences = append(
			sentences,
			fmt.Sprintf("%d of %s pass, and %d must.", logins.Passed, plaintext.Plural(logins.Total, "login node"), logins.Needed),
		)
	}
	if g.Status == results.Unknown {
		sentences = append(sentences, "Too little could be tested to tell.")
	}
	if g.Comparison != nil {
		sentences = append(sentences, fmt.Sprintf("Compared with %q (%s).", g.Comparison.Name, g.Comparison.Started.In(g.Started.Location()).Format("01-02 15:04")))
	}
	return sentences
}

func (g GoNoGo) printTable(screen Screen) {
	const beforeColumn = 3
	rows := [][]Cell{plainCells("CHECK", "RESULT", "NOW", "BEFORE", "PASSED")}
	for _, check := range g.Checks {
		verdict := check.Verdict
		before := ""
		if g.Comparison != nil {
			before = sweep.Headline(g.Comparison.Before[verdict.Check], check.Speeds)
		}
		rows = append(rows, []Cell{
			{Text: verdict.Check},
			statusCell(verdict.Status),
			{Text: sweep.Headline(check.State, check.Speeds)},
			{Text: before},
			{Text: passedOf(check)},
		})
	}
	if g.Comparison == nil {
		rows = withoutColumn(rows, beforeColumn)
	}
	screen.printRows(rows)
}

func passedOf(check sweep.CheckOutcome) string {
	nouns := []string{"targets", "links", "storage targets"}
	if check.Swept || check.Sampled {
		nouns[0] = "nodes"
	}
	var parts []string
	for i, kind := range []results.Scope{results.ScopeNode, results.ScopeLink, results.ScopeStorageTarget} {
		if targets := results.InScope(kind, check.Targets); len(targets) > 0 {
			parts = append(parts, fmt.Sprintf("%d/%d %s", len(targets)-len(notPassing(targets)), len(targets), nouns[i]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "-")
}

type labelledLine struct{ label, text string }

// troubleOf lists what is wrong with a check, apart from its swept nodes.
func (g GoNoGo) troubleOf(check sweep.CheckOutcome) []labelledLine {
	verdict, word := check.Verdict, "BLOCK"
	isOfLogins := check.OnLoginNodes || len(health.Listed(verdict, results.NoteCannotSubmit)) > 0
	lacksLogins := isOfLogins && !check.AllUp() && g.LoginNodes != nil && !g.LoginNodes.Status().Up()
	if verdict.Status.Up() && !lacksLogins {
		word = "WARN"
	}
	var texts []string
	explained := verdict.Status == results.Pass
	for _, target := range notPassing(check.Targets) {
		explained = explained || (target.Reason == verdict.Reason && (target.Status == verdict.Status || verdict.Status == results.Warn))
		if !check.Swept || results.ScopeOf(target) != results.ScopeNode {
			texts = append(texts, verdict.Check+": "+health.Naming(target))
		}
	}
	if !explained {
		texts = append([]string{verdict.Check + ": " + verdict.Message}, texts...)
	}
	return capped(word, texts, "see: hpcanary status "+verdict.Check)
}

func capped(label string, texts []string, rest string) (lines []labelledLine) {
	const most = 6
	for _, text := range texts[:min(len(texts), most)] {
		lines = append(lines, labelledLine{label, text})
		label = ""
	}
	if len(texts) > most {
		lines = append(lines, labelledLine{"", fmt.Sprintf("... and %d more; %s", len(texts)-most, rest)})
	}
	return lines
}

func groupLines(word string, groups []sweep.NodeGroup, swept int) (lines []labelledLine) {
	for _, group := range groups {
		subject := group.Nodes
		if len(group.Checks) < swept {
			subject += " (" + strings.Join(group.Checks, ", ") + ")"
		}
		lines = append(lines, labelledLine{fmt.Sprint(group.Count, " ", word), subject + ": " + group.Message})
	}
	return lines
}

func (g GoNoGo) printNextSteps(screen Screen) {
	if len(g.Drain) > 0 {
		fmt.Fprintf(screen.Out, "\nTo drain the failed nodes (not run):\n  %s\n", strings.Join(g.Drain, "\n  "))
	}
	var worst results.Result
	for _, check := range g.Checks {
		if !check.AllUp() && (worst.Check == "" || check.Verdict.Status.WorseThan(worst.Status)) {
			worst = check.Verdict
		}
	}
	if worst.Check != "" {
		fmt.Fprintf(screen.Out, "\nDetails: hpcanary status %s    Retest: hpcanary probe --rerun\n", worst.Check)
	}
	if g.JobsLeft > 0 {
		fmt.Fprintf(screen.Out, "%s could not be removed; run hpcanary cleanup\n", plaintext.Plural(g.JobsLeft, "job"))
	}
}
