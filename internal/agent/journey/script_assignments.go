package journey

import (
	"fmt"

	"mvdan.cc/sh/v3/syntax"
)

// An assignment has the status of its last $(...), and one after export, local, eval or for has none at all.
// So the others are run first, each by an assignment of its own.

func (h *hardener) assignments(statement *syntax.Stmt, command *syntax.CallExpr) {
	all := substitutionsIn(command.Assigns...)
	if len(command.Args) > 0 || len(all) == 0 {
		return
	}
	if len(all) == 1 || !mayReorder(statement) {
		h.substitution(all[len(all)-1])
		return
	}
	h.add(command.Pos(), "{ ")
	for _, assignment := range command.Assigns {
		if own := substitutionsIn(assignment); len(own) > 0 {
			h.runFirst(own[:len(own)-1], assignment.Pos())
			h.substitution(own[len(own)-1])
		}
		h.add(assignment.End(), ";")
	}
	h.add(command.End(), " }")
}

func (h *hardener) runAhead(statement *syntax.Stmt, substitutions []*syntax.CmdSubst) {
	if len(substitutions) > 0 && mayReorder(statement) {
		h.add(statement.Cmd.Pos(), "{ ")
		h.runFirst(substitutions, statement.Cmd.Pos())
		h.add(statement.Cmd.End(), "; }")
	}
}

// mayReorder is false of a statement that reads the last status, or has a redirection before its end.
func mayReorder(statement *syntax.Stmt) bool {
	var head syntax.Node = statement
	if loop, isOne := statement.Cmd.(*syntax.ForClause); isOne {
		head = loop.Loop
	}
	return !contains(head, isStatus) && (len(statement.Redirs) == 0 || !statement.Cmd.End().After(statement.Redirs[0].Pos()))
}

func (h *hardener) runFirst(substitutions []*syntax.CmdSubst, at syntax.Pos) {
	for i, one := range substitutions {
		inner := hardener{editor: editor{text: h.text}, functions: h.functions, problems: h.problems}
		inner.substitution(one)
		h.problems = inner.problems
		variable := fmt.Sprint(ownPrefix, "part", i)
		h.add(at, variable+"="+inner.edited(one.Pos().Offset(), one.End().Offset())+"; ")
		h.replace(one.Pos(), one.End(), "${"+variable+"}")
	}
}

// substitution turns set -e on again, where bash has turned it off.
func (h *hardener) substitution(one *syntax.CmdSubst) {
	if len(one.Stmts) > 0 && one.Stmts[0].Cmd != nil { // $(<file) must stay as it is
		h.add(one.Stmts[0].Pos(), "set -e; ")
		h.list(one.Stmts, syntax.Pos{})
	}
}

// substitutionsIn leaves out those that may not run, as in ${x:-$(command)}.
func substitutionsIn[Node syntax.Node](roots ...Node) (found []*syntax.CmdSubst) {
	for _, root := range roots {
		syntax.Walk(root, func(node syntax.Node) bool {
			switch node := node.(type) {
			case *syntax.Assign:
				return !node.Naked
			case *syntax.CmdSubst:
				found = append(found, node)
				return false
			case *syntax.ParamExp, *syntax.ProcSubst, *syntax.CStyleLoop:
				return false
			}
			return true
		})
	}
	return found
}
