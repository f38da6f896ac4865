package journey

import (
	"fmt"

	"mvdan.cc/sh/v3/syntax"
)

const neverFails = "the loop in its line %d would pass when it runs out of tries; use the step's wait, or test right after the loop"

// refuseBlindRetries takes statements that follow one another.
func (h *hardener) refuseBlindRetries(statements []*syntax.Stmt) {
	for i, statement := range statements {
		isTested := i+1 < len(statements) && beginsWithTest(statements[i+1])
		if isRetryLoop(statement) && !isTested && !callsAnywhere(statement, "exit", "return", "false") {
			h.problems = append(h.problems, fmt.Errorf(neverFails, statement.Pos().Line()))
		}
	}
}

func isRetryLoop(statement *syntax.Stmt) bool {
	switch statement.Cmd.(type) {
	case *syntax.ForClause, *syntax.WhileClause:
		return callsAnywhere(statement, "sleep") && callsAnywhere(statement, "break")
	}
	return false
}

func beginsWithTest(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.IfClause:
		return true
	case *syntax.BinaryCmd:
		return beginsWithTest(command.X)
	}
	return isTest(statement)
}

func callsAnywhere(root syntax.Node, names ...string) bool {
	return contains(root, func(node syntax.Node) bool {
		statement, isOne := node.(*syntax.Stmt)
		return isOne && calls(statement, names...)
	})
}
