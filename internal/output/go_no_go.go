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
	// Comparison is nil unless the run is compared with a saved one.
	Comparison *sweep.Comparison
	// Subject follows the decision on the first line, and Remark ends that line.
	Subject, Remark string
	// Notes are sentences that follow the counts of nodes.
	Notes   []string
	Started time.Time
	// JobsLeft counts the jobs that could not be removed.
	JobsLeft int
}

// nodeGroupColumn leaves room for a label such as "1024 untested".
const nodeGroupColumn = 14

// Finding is the decision on one line.
func (g GoNoGo) Finding() results.Finding {
	message := g.decisionWord() + " for " + g.Subject + ". " + strings.Join(g.summary(), " ")
	return results.Finding{Status: g.Status, Message: message}
}

// Print lists every node that failed or went untested, however long that makes it.
func (g GoNoGo) Print(screen Screen) {
	decision := screen.paint(g.Status, g.decisionWord())
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n", decision, g.Subject, g.Started.Format(MinuteLayout+" MST"), g.Remark)
	sentences := slices.Concat(g.summary(), g.Notes)
	screen.paragraph(strings.Join(sentences, " "))
	fmt.Fprintln(screen.Out)
	g.printTable(screen)
	screen.printBlock(nodeGroupColumn, g.detailLines())
	for _, check := range g.Checks {
		printScaling(screen, check.Verdict)
	}
	g.printNextSteps(screen)
}

func (g GoNoGo) decisionWord() string {
	if g.Go {
		return "GO"
	}
	return "NO-GO"
}

// summary says how many nodes pass, and what else the decision rests on.
func (g GoNoGo) summary() (sentences []string) {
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
		all := plaintext.Plural(logins.Total, "login node")
		sentences = append(sentences, fmt.Sprintf("%d of %s pass, and %d must.", logins.Passed, all, logins.Needed))
	}
	if g.Status == results.Unknown {
		sentences = append(sentences, "Too little could be tested to tell.")
	}
	if g.Comparison != nil {
		when := g.Comparison.Started.In(g.Started.Location()).Format("01-02 15:04")
		sentences = append(sentences, fmt.Sprintf("Compared with %q (%s).", g.Comparison.Name, when))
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
			{Text: passedByScope(check)},
		})
	}
	if g.Comparison == nil {
		rows = withoutColumn(rows, beforeColumn)
	}
	screen.printRows(rows)
}

// passedByScope counts each kind of target apart, as in "64/64 nodes, 5/6 links".
func passedByScope(check sweep.CheckOutcome) string {
	var parts []string
	count := func(scope results.Scope, noun string) {
		if targets := results.InScope(scope, check.Targets); len(targets) > 0 {
			parts = append(parts, passedOfAll(targets)+" "+noun)
		}
	}
	if check.Swept || check.Sampled {
		count(results.ScopeNode, "nodes")
	} else {
		count(results.ScopeNode, "targets")
	}
	count(results.ScopeLink, "links")
	count(results.ScopeStorageTarget, "storage targets")
	return cmp.Or(strings.Join(parts, ", "), "-")
}

// detailLines say what is wrong with each check and node, what has changed, and what was not tested at all.
func (g GoNoGo) detailLines() (lines []labelledLine) {
	sweptChecks := 0
	for _, check := range g.Checks {
		lines = append(lines, cappedLines(g.problemLabel(check), problemsOf(check), "see: hpcanary status "+check.Verdict.Check)...)
		if check.Swept {
			sweptChecks++
		}
	}
	lines = append(lines, nodeGroupLines("failed", g.Failed, sweptChecks)...)
	lines = append(lines, nodeGroupLines("untested", g.Untested, sweptChecks)...)
	lines = append(lines, nodeGroupLines("warned", g.Warned, sweptChecks)...)
	if g.Comparison != nil {
		lines = append(lines, cappedLines("Changed", g.Comparison.Folded(), "--format json has them all")...)
	}
	if len(g.NotCovered) > 0 {
		lines = append(lines, labelledLine{label: "Not covered", text: strings.Join(g.NotCovered, "; ")})
	}
	return lines
}

// problemLabel says whether a check's problems stand in the way of a go.
// Those of a check that is up do so if they are why too few login nodes pass.
func (g GoNoGo) problemLabel(check sweep.CheckOutcome) string {
	testsLoginNodes := check.OnLoginNodes || len(health.ListedLoginNodes(check.Verdict, results.NoteCannotSubmit)) > 0
	tooFewLoginNodes := g.LoginNodes != nil && !g.LoginNodes.Status().Up()
	costsLoginNodes := tooFewLoginNodes && testsLoginNodes && !check.AllUp()
	if check.Verdict.Status.Up() && !costsLoginNodes {
		return "WARN"
	}
	return "BLOCK"
}

// problemsOf lists what is wrong with a check, apart from its swept nodes, which are listed in groups.
// The verdict's own message comes first, unless a target explains the verdict.
func problemsOf(check sweep.CheckOutcome) (problems []string) {
	verdict := check.Verdict
	isExplained := verdict.Status == results.Pass
	for _, target := range notPassing(check.Targets) {
		fitsStatus := target.Status == verdict.Status || verdict.Status == results.Warn
		if fitsStatus && target.Reason == verdict.Reason {
			isExplained = true
		}
		isSweptNode := check.Swept && results.ScopeOf(target) == results.ScopeNode
		if !isSweptNode {
			problems = append(problems, verdict.Check+": "+health.MessageWithTarget(target))
		}
	}
	if !isExplained {
		problems = slices.Insert(problems, 0, verdict.Check+": "+verdict.Message)
	}
	return problems
}

// cappedLines puts the first few texts under one label. If there are more, it says where to find the rest.
func cappedLines(label string, texts []string, whereToFindRest string) (lines []labelledLine) {
	const most = 6
	for _, text := range texts[:min(len(texts), most)] {
		lines = append(lines, labelledLine{label: label, text: text})
		label = ""
	}
	if len(texts) > most {
		lines = append(lines, labelledLine{text: fmt.Sprintf("... and %d more; %s", len(texts)-most, whereToFindRest)})
	}
	return lines
}

// nodeGroupLines gives each group a line. It names a group's checks only if they are fewer than all that were swept.
func nodeGroupLines(outcome string, groups []sweep.NodeGroup, sweptChecks int) (lines []labelledLine) {
	for _, group := range groups {
		subject := group.Nodes
		if len(group.Checks) < sweptChecks {
			subject += " (" + strings.Join(group.Checks, ", ") + ")"
		}
		label := fmt.Sprintf("%d %s", group.Count, outcome)
		lines = append(lines, labelledLine{label: label, text: subject + ": " + group.Message})
	}
	return lines
}

func (g GoNoGo) printNextSteps(screen Screen) {
	if len(g.Drain) > 0 {
		fmt.Fprintf(screen.Out, "\nTo drain the failed nodes (not run):\n  %s\n", strings.Join(g.Drain, "\n  "))
	}
	var worst results.Result
	for _, check := range g.Checks {
		isWorstSoFar := worst.Check == "" || check.Verdict.Status.WorseThan(worst.Status)
		if isWorstSoFar && !check.AllUp() {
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
