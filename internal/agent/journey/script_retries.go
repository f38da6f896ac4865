package journey

import (
	"fmt"
	"regexp"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

const neverFails = "the loop in its line %d would pass when it runs out of tries; " +
	"use the step's wait, or test after the loop what it waited for"

// refuseBlindRetries takes statements that follow one another.
func (h *hardener) refuseBlindRetries(statements []*syntax.Stmt) {
	for i, statement := range statements {
		if endsOf(statement) > 1 && !h.canFail(statement) && !h.looksAgain(statements[i+1:], statement) {
			h.problems = append(h.problems, fmt.Errorf(neverFails, statement.Pos().Line()))
		}
	}
}

// endsOf counts the ways in which a loop can end without failing. With two, its status cannot tell success from giving up.
func endsOf(statement *syntax.Stmt) (count int) {
	switch loop := statement.Cmd.(type) {
	case *syntax.ForClause:
		count = 1
	case *syntax.WhileClause:
		if len(loop.Cond) > 0 {
			count = endsOfCondition(loop.Cond[len(loop.Cond)-1], loop.Until)
		}
	default:
		return 0
	}
	syntax.Walk(statement.Cmd, func(node syntax.Node) bool {
		inner, isOne := node.(*syntax.Stmt)
		if isOne && (calls(inner, "break") || (calls(inner, "return", "exit") && !givesUp(inner))) {
			count++
		}
		return bodyOf(node) == nil || node == statement.Cmd // an inner loop's ends are its own
	})
	return count
}

func endsOfCondition(condition *syntax.Stmt, isUntil bool) int {
	either := syntax.AndStmt
	if isUntil {
		either = syntax.OrStmt
	}
	list, isList := condition.Cmd.(*syntax.BinaryCmd)
	switch {
	case calls(condition, "true", ":", "false", "sleep"):
		return 0
	case isList && list.Op == either:
		return endsOfCondition(list.X, isUntil) + endsOfCondition(list.Y, isUntil)
	}
	return 1
}

func givesUp(node syntax.Node) bool {
	statement, isOne := node.(*syntax.Stmt)
	if !isOne {
		return false
	}
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	if isCall && len(call.Args) > 1 {
		return calls(statement, "exit", "return") && call.Args[1].Lit() != "0"
	}
	return calls(statement, "exit", "false")
}

// canFail is true of a loop that gives up with a failure, or has a test for a statement.
func (h *hardener) canFail(statement *syntax.Stmt) bool {
	return h.runs(statement, givesUp) || slices.ContainsFunc(bodyOf(statement.Cmd), isTest)
}

// bodyOf is nil for all but a loop.
func bodyOf(node syntax.Node) []*syntax.Stmt {
	switch loop := node.(type) {
	case *syntax.ForClause:
		return loop.Do
	case *syntax.WhileClause:
		return loop.Do
	}
	return nil
}

// looksAgain reports whether a failure follows a loop at once, or a later command has a variable, a file or a program of the loop's.
func (h *hardener) looksAgain(later []*syntax.Stmt, loop *syntax.Stmt) bool {
	later = slices.DeleteFunc(slices.Clone(later), isIdle)
	own := subjectsIn(loop)
	sharesSubject := func(statement *syntax.Stmt) bool {
		return slices.ContainsFunc(subjectsIn(statement), func(word string) bool { return slices.Contains(own, word) })
	}
	return len(later) > 0 && (h.runs(later[0], givesUp) || slices.ContainsFunc(later, sharesSubject))
}

var subject = regexp.MustCompile(`^[\w./~]*[A-Za-z]`)

// subjectsIn lists the names and words in commands, but for options, numbers and the word test.
func subjectsIn(root *syntax.Stmt) (words []string) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if word, isOne := node.(*syntax.Lit); isOne && subject.MatchString(word.Value) && !slices.Contains(commonWords, word.Value) {
			words = append(words, word.Value)
		}
		statement, isOne := node.(*syntax.Stmt)
		return !isOne || !isIdle(statement)
	})
	return words
}

var commonWords = []string{"test", "grep", "/dev/null"}
