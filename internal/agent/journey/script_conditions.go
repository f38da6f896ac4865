package journey

import (
	"fmt"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// In a condition, a shell turns set -e off for good, and heeds only the last command of a group or a function.

const heedsOnlyLast = "the condition in its line %d runs several commands, and a shell would heed only the last; " +
	"join them with &&, or run them outside the condition, since a step stops at a failure anyway"

func (h *hardener) refuseLooseConditions(file *syntax.File) {
	for node := range syntax.Preorder(file) {
		for _, condition := range conditionsOf(node) {
			if h.runs(condition, isLoose) {
				h.problems = append(h.problems, fmt.Errorf(heedsOnlyLast, condition.Pos().Line()))
			}
		}
		if call, isOne := node.(*syntax.CallExpr); isOne && h.wrapsLooseFunction(call) {
			h.problems = append(h.problems, fmt.Errorf(heedsOnlyLast, call.Pos().Line()))
		}
	}
}

// wrapsLooseFunction is true of "retry build", where retry makes a condition of its arguments.
func (h *hardener) wrapsLooseFunction(call *syntax.CallExpr) bool {
	var bodies []syntax.Node
	for _, word := range call.Args {
		if body, isOwn := h.functions[word.Lit()]; isOwn {
			bodies = append(bodies, body)
		}
	}
	asksAboutVariable := func(node syntax.Node) bool {
		return slices.ContainsFunc(conditionsOf(node), func(condition *syntax.Stmt) bool { return contains(condition, callsVariable) })
	}
	return len(bodies) > 1 && h.runs(bodies[0], asksAboutVariable) && h.runs(bodies[1], isLoose)
}

func callsVariable(node syntax.Node) bool {
	call, isOne := node.(*syntax.CallExpr)
	return isOne && len(call.Args) > 0 && slices.Contains([]string{"", "eval"}, call.Args[0].Lit())
}

func conditionsOf(node syntax.Node) []*syntax.Stmt {
	switch node := node.(type) {
	case *syntax.IfClause:
		return node.Cond
	case *syntax.WhileClause:
		return node.Cond
	case *syntax.Stmt:
		list, isList := node.Cmd.(*syntax.BinaryCmd)
		if isGuard(node) || (isList && list.Op == syntax.OrStmt && !calls(list.Y, "true", ":")) {
			return []*syntax.Stmt{list.X}
		}
	}
	return nil
}

// runs reports whether a wanted node lies within the root, or within one of the journey's functions that it calls.
func (h *hardener) runs(root syntax.Node, isWanted func(syntax.Node) bool) bool {
	reached := []syntax.Node{root}
	for i := 0; i < len(reached); i++ {
		for node := range syntax.Preorder(reached[i]) {
			if isWanted(node) {
				return true
			}
			call, isCall := node.(*syntax.CallExpr)
			if !isCall || len(call.Args) == 0 {
				continue
			}
			if body, isOwn := h.functions[call.Args[0].Lit()]; isOwn && !slices.Contains(reached, body) {
				reached = append(reached, body)
			}
		}
	}
	return false
}

// isLoose is true of a group or a loop that would go on after a failure.
func isLoose(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.Block:
		return failsBeforeLast(node.Stmts)
	case *syntax.Subshell:
		return failsBeforeLast(node.Stmts)
	case *syntax.CmdSubst:
		return failsBeforeLast(node.Stmts)
	case *syntax.IfClause:
		return failsBeforeLast(node.Then)
	case *syntax.CaseItem:
		return failsBeforeLast(node.Stmts)
	}
	return slices.ContainsFunc(bodyOf(node), mayFail)
}

func failsBeforeLast(statements []*syntax.Stmt) bool {
	for i := 1; i < len(statements); i++ {
		if mayFail(statements[i-1]) && !contains(statements[i], isStatus) {
			return true
		}
	}
	return false
}

// mayFail is false of a statement that deals with its own failure, or that only speaks, waits, jumps or sets a variable.
func mayFail(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return !isGuard(statement) && (command.Op != syntax.OrStmt || mayFail(command.Y))
	case *syntax.Block:
		return slices.ContainsFunc(command.Stmts, mayFail)
	case *syntax.IfClause:
		for ; command != nil; command = command.Else {
			if slices.ContainsFunc(command.Then, mayFail) {
				return true
			}
		}
		return false
	case *syntax.ForClause, *syntax.WhileClause:
		return isLoose(command)
	case *syntax.DeclClause:
		return len(substitutionsIn(command.Args...)) > 0
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			return len(substitutionsIn(command.Assigns...)) > 0
		}
	}
	return !statement.Background && !isIdle(statement) && !calls(statement, "break", "continue", "return", "exit", "shift", "set")
}

func isIdle(statement *syntax.Stmt) bool {
	return calls(statement, "echo", "printf", "sleep", "true", ":")
}

// negation lets "! a | b" pass only if b has said no, and not because a has failed, or because b could not run or read its file.
func (h *hardener) negation(statement *syntax.Stmt) {
	const statuses = `"$? ${BASH_VERSION:+${PIPESTATUS[*]}}"`
	last := statement
	for pipe, isOne := last.Cmd.(*syntax.BinaryCmd); isOne; pipe, isOne = last.Cmd.(*syntax.BinaryCmd) {
		last = pipe.Y
	}
	if statement.Background || last.Cmd == nil {
		return
	}
	wrong := `1*|*" "[1-9]*" "*|*" 12"[67]`
	if isSearch(last) || calls(last, "cmp", "diff", "test", "[") {
		wrong += `|*" 2"`
	}
	end := last.Cmd.End()
	for _, redirection := range slices.Concat(last.Redirs, statement.Redirs) {
		if redirection.Word.End().After(end) {
			end = redirection.Word.End()
		}
	}
	h.add(statement.Pos(), "{ ")
	h.add(end, "; case "+statuses+" in "+wrong+") false || "+passOn+";; esac; }")
}
