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
	// HasQuorum means that the suite states one.
	HasQuorum bool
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

// mostOnScreen bounds the problems of one check, and the changes.
const mostOnScreen = 6

// Finding is the decision on one line.
func (g GoNoGo) Finding() results.Finding {
	message := g.decisionWord() + " for " + g.Subject + ". " + strings.Join(g.summary(), " ")
	return results.Finding{Status: g.Status, Message: message}
}

// Print lists every node that failed or went untested, however long that makes it.
func (g GoNoGo) Print(screen Screen) {
	decision := screen.paint(g.Status, g.decisionWord())
	fmt.Fprintf(screen.Out, "%s  %s  %s  %s\n", decision, g.Subject, FormatMinute(g.Started, g.Started.Location()), g.Remark)
	sentences := slices.Concat(g.summary(), g.Notes)
	screen.paragraph(strings.Join(sentences, " "))
	fmt.Fprintln(screen.Out)
	screen.printHeaded(g.checkTable())
	blocking, others := g.problemLines(mostOnScreen)
	screen.printBlock(nodeGroupColumn, slices.Concat(blocking, others, g.changeLines(mostOnScreen), g.notCoveredLines()))
	for _, check := range g.Checks {
		printScaling(screen, check.Verdict)
	}
	g.printNextSteps(screen)
}

// Sheet is the screen, for a page.
func (g GoNoGo) Sheet() Sheet {
	sheet := Sheet{
		Status:    g.Status,
		Word:      g.decisionWord(),
		Subject:   g.Subject,
		When:      g.Started,
		Remark:    g.Remark,
		Sentences: slices.Concat(g.summary(), g.Notes),
		Checks:    g.checkTable(),
		Changes:   factsOf(g.changeLines(mostOnSheet)),
	}
	blocking, others := g.problemLines(mostOnSheet)
	addSection(&sheet.Opening, "What blocks it", g.Status, factsOf(blocking))
	addSection(&sheet.Opening, "Next", "", g.nextSteps())
	addSection(&sheet.Opening, "What does not block it", results.Warn, factsOf(others))
	addSection(&sheet.Closing, "What this says nothing about", "", factsOf(g.notCoveredLines()))
	for _, check := range g.Checks {
		sheet.addScaling(check.Verdict)
	}
	return sheet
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
	if g.Comparison != nil && g.Comparison.IsBaseline {
		sentences = append(sentences, "Compared with the usual levels.")
	} else if g.Comparison != nil {
		when := FormatMinute(g.Comparison.Started, g.Started.Location())
		sentences = append(sentences, fmt.Sprintf("Compared with %q (%s).", g.Comparison.Name, when))
	}
	return sentences
}

func (g GoNoGo) checkTable() Table {
	const beforeColumn = 3
	table := Table{Title: "Before and after", Columns: WordColumns("Check", "Result", "Median", "Before", "Passed")}
	for _, check := range g.Checks {
		verdict := check.Verdict
		before := ""
		if g.Comparison != nil {
			before = sweep.Headline(g.Comparison.Before[verdict.Check], check.Speeds)
		}
		table.Rows = append(table.Rows, []Cell{
			{Text: verdict.Check},
			statusCell(verdict.Status),
			{Text: sweep.Headline(check.State, check.Speeds)},
			{Text: before},
			{Text: passedByScope(check)},
		})
	}
	if g.Comparison == nil {
		table.Title = "Checks"
		table.dropColumn(beforeColumn)
	}
	return table
}

// passedByScope counts each kind of target apart, as in "64/64 nodes, 5/6 links".
func passedByScope(check sweep.CheckOutcome) string {
	var parts []string
	count := func(scope results.Scope, noun string) {
		if targets := results.InScope(scope, check.Targets); len(targets) > 0 {
			warned := CountStatus(results.Warn, targets)
			part := fmt.Sprintf("%d/%d %s", CountStatus(results.Pass, targets)+warned, len(targets), noun)
			if warned > 0 {
				part += fmt.Sprintf(" (%d warned)", warned)
			}
			parts = append(parts, part)
		}
	}
	if check.Swept || check.Sampled {
		count(results.ScopeNode, "nodes")
	} else {
		count(results.ScopeNode, "targets")
	}
	count(results.ScopeLink, "links")
	count(results.ScopeNodeSet, "sets of nodes")
	count(results.ScopeStorageTarget, "storage targets")
	return cmp.Or(strings.Join(parts, ", "), "-")
}

// problemLines say what is wrong with each check and node. They set apart what stands in the way of a go.
func (g GoNoGo) problemLines(most int) (blocking, others []labelledLine) {
	sweptChecks := 0
	for _, check := range g.Checks {
		rest := "see: hpcanary status " + check.Verdict.Check
		if g.isBlockedBy(check) {
			blocking = append(blocking, cappedLines("BLOCK", problemsOf(check), most, rest)...)
		} else {
			others = append(others, cappedLines("WARN", problemsOf(check), most, rest)...)
		}
		if check.Swept {
			sweptChecks++
		}
	}
	addGroups := func(outcome string, groups []sweep.NodeGroup) {
		for _, group := range groups {
			line := nodeGroupLine(outcome, group, sweptChecks)
			if g.isBlockedByNodes(group) {
				blocking = append(blocking, line)
			} else {
				others = append(others, line)
			}
		}
	}
	addGroups("failed", g.Failed)
	addGroups("untested", g.Untested)
	addGroups("warned", g.Warned)
	return blocking, others
}

func (g GoNoGo) changeLines(most int) []labelledLine {
	if g.Comparison == nil {
		return nil
	}
	return cappedLines("Changed", g.Comparison.Folded(), most, "--format json has them all")
}

func (g GoNoGo) notCoveredLines() []labelledLine {
	if len(g.NotCovered) == 0 {
		return nil
	}
	return []labelledLine{{label: "Not covered", text: strings.Join(g.NotCovered, "; ")}}
}

// isBlockedBy reports whether a check's problems stand in the way of a go. Those of a check that is up do so
// if they are why too few login nodes pass, or if its one job has left a failed node that no quorum allows for.
func (g GoNoGo) isBlockedBy(check sweep.CheckOutcome) bool {
	testsLoginNodes := check.OnLoginNodes || len(health.ListedLoginNodes(check.Verdict, results.NoteCannotSubmit)) > 0
	tooFewLoginNodes := g.LoginNodes != nil && !g.LoginNodes.Status().Up()
	costsLoginNodes := tooFewLoginNodes && testsLoginNodes && !check.AllUp()
	leavesFailedNode := check.Sampled && !g.HasQuorum && CountStatus(results.Fail, check.Targets) > 0
	return !check.Verdict.Status.Up() || costsLoginNodes || leavesFailedNode
}

// isBlockedByNodes reports whether the nodes are among too many that are not up, for the suite's quorum or for a check's own.
func (g GoNoGo) isBlockedByNodes(group sweep.NodeGroup) bool {
	if group.Status.Up() {
		return false
	}
	isTooFew := g.Nodes != nil && g.Nodes.Needed > 0 && !g.Nodes.Status().Up()
	return isTooFew || slices.ContainsFunc(g.Checks, func(check sweep.CheckOutcome) bool {
		return slices.Contains(group.Checks, check.Verdict.Check) && !check.Verdict.Status.Up()
	})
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
func cappedLines(label string, texts []string, most int, whereToFindRest string) (lines []labelledLine) {
	for _, text := range texts[:min(len(texts), most)] {
		lines = append(lines, labelledLine{label: label, text: text})
		label = ""
	}
	if len(texts) > most {
		lines = append(lines, labelledLine{text: fmt.Sprintf("... and %d more; %s", len(texts)-most, whereToFindRest)})
	}
	return lines
}

// nodeGroupLine names the group's checks only if they are fewer than all that were swept.
func nodeGroupLine(outcome string, group sweep.NodeGroup, sweptChecks int) labelledLine {
	subject := group.Nodes
	if len(group.Checks) < sweptChecks {
		subject += " (" + strings.Join(group.Checks, ", ") + ")"
	}
	return labelledLine{label: fmt.Sprintf("%d %s", group.Count, outcome), text: subject + ": " + group.Message}
}

const (
	drainLabel     = "To drain the failed nodes (not run)"
	detailsCommand = "hpcanary status "
	retestCommand  = "hpcanary probe --rerun"
)

func (g GoNoGo) printNextSteps(screen Screen) {
	if len(g.Drain) > 0 {
		fmt.Fprintf(screen.Out, "\n%s:\n  %s\n", drainLabel, strings.Join(g.Drain, "\n  "))
	}
	if worst := g.worstVerdict(); worst.Check != "" {
		fmt.Fprintf(screen.Out, "\nDetails: %s    Retest: %s\n", detailsCommand+worst.Check, retestCommand)
	}
	screen.paragraph(g.cleanupAdvice())
}

func (g GoNoGo) nextSteps() (facts Facts) {
	facts.add(commandFact, drainLabel, slices.Clone(g.Drain)...)
	if worst := g.worstVerdict(); worst.Check != "" {
		facts = append(facts, stepsAfter(worst)...)
		facts.AddCommand("Retest", retestCommand)
	}
	facts.Add("Clean up", g.cleanupAdvice())
	return facts
}

// stepsAfter says what to do about a verdict that is no pass.
func stepsAfter(verdict results.Result) (facts Facts) {
	facts.Add("Look at", WhatToLookAt(verdict.Check, verdict.Finding))
	facts.AddCommand("Details", detailsCommand+verdict.Check)
	return facts
}

// worstVerdict is that of the worst check that has something to test again. It is zero if none has.
func (g GoNoGo) worstVerdict() (worst results.Result) {
	for _, check := range g.Checks {
		isWorstSoFar := worst.Check == "" || check.Verdict.Status.WorseThan(worst.Status)
		if isWorstSoFar && check.HasMoreToTest() {
			worst = check.Verdict
		}
	}
	return worst
}

func (g GoNoGo) cleanupAdvice() string {
	if g.JobsLeft == 0 {
		return ""
	}
	return plaintext.Plural(g.JobsLeft, "job") + " could not be removed; run hpcanary cleanup"
}
