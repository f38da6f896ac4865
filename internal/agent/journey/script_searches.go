package journey

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// Under pipefail, "make 2>&1 | grep error" is false even if it finds one, since make has failed. So where a condition
// searches a pipe, only the search decides. That is left alone where only the branch for finding nothing gives up.

func (h *hardener) trustSearchesOfIf(clause *syntax.IfClause) {
	for ; clause != nil; clause = clause.Else {
		thenFails := slices.ContainsFunc(clause.Then, func(statement *syntax.Stmt) bool { return h.runs(statement, givesUp) })
		elseFails := clause.Else != nil && h.runs(clause.Else, givesUp)
		for _, condition := range clause.Cond {
			findFails, missFails := thenFails, elseFails
			if condition.Negated {
				findFails, missFails = elseFails, thenFails
			}
			mustFind := missFails && !findFails
			if !mustFind {
				h.trustSearchesIn(condition)
			}
		}
	}
}

func (h *hardener) trustSearchesOfGuard(statement *syntax.Stmt) {
	if list := andListOf(statement); isGuard(statement) && !list.X.Negated && h.runs(list.Y, givesUp) {
		h.trustSearchesIn(list.X)
	}
}

func (h *hardener) trustSearchesIn(condition *syntax.Stmt) {
	list, isList := condition.Cmd.(*syntax.BinaryCmd)
	switch {
	case !isList:
	case list.Op == syntax.AndStmt || list.Op == syntax.OrStmt:
		h.trustSearchesIn(list.X)
		h.trustSearchesIn(list.Y)
	case isSearch(list.Y):
		h.add(startOf(list.X), "{ ")
		h.add(list.OpPos, " || :; } ")
	}
}

// startOf is after the ! that a pipe may begin with.
func startOf(statement *syntax.Stmt) syntax.Pos {
	if pipe, isOne := statement.Cmd.(*syntax.BinaryCmd); isOne {
		return startOf(pipe.X)
	}
	if statement.Cmd == nil || (len(statement.Redirs) > 0 && statement.Cmd.Pos().After(statement.Redirs[0].Pos())) {
		return statement.Redirs[0].Pos()
	}
	return statement.Cmd.Pos()
}

func isSearch(statement *syntax.Stmt) bool {
	return calls(statement, "grep", "egrep", "fgrep", "zgrep")
}
