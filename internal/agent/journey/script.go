package journey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Harden adds words to a step's commands where set -e would go on after a failure: to the left of &&, after !, and
// in the $(...) of an assignment. It moves no line. Its error is for commands that a shell cannot read, or that are ambiguous.
func Harden(commands string) (string, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(commands), "")
	if err != nil {
		return "", fmt.Errorf("a shell cannot read these commands; mend them at their line %w", err)
	}
	var h hardener
	h.list(file.Stmts, syntax.Pos{})
	slices.SortStableFunc(h.additions, func(a, b addition) int { return cmp.Compare(a.at, b.at) })
	var text strings.Builder
	var copied uint
	for _, added := range h.additions {
		text.WriteString(commands[copied:added.at] + added.words)
		copied = added.at
	}
	return text.String() + commands[copied:], h.err
}

const ambiguous = "the test before && in its line %d may be a condition or a requirement; write if, or give the test a line of its own"

// hardener walks all but the conditions, whose failures are meant.
type hardener struct {
	additions []addition
	err       error
}

type addition struct {
	at    uint
	words string
}

func (h *hardener) add(at syntax.Pos, words string) {
	h.additions = append(h.additions, addition{at: at.Offset(), words: words})
}

// list takes statements that follow one another. It has no end if the last one's status is looked at anyway.
func (h *hardener) list(statements []*syntax.Stmt, end syntax.Pos) {
	for i, statement := range statements {
		next := end
		if i+1 < len(statements) {
			next = statements[i+1].Pos()
		}
		h.descend(statement, next.IsValid())
		if !next.IsValid() || !hidesFailure(statement) {
			continue
		}
		if mayBeCondition(statement) {
			h.err = cmp.Or(h.err, fmt.Errorf(ambiguous, statement.Pos().Line()))
		}
		if !statement.Semicolon.IsValid() && statement.End().Line() == next.Line() {
			h.add(next, "; ")
		}
		h.add(next, "(exit $?); ")
	}
}

func (h *hardener) descend(statement *syntax.Stmt, isFollowed bool) {
	if statement.Negated {
		return
	}
	ifFollowed := func(end syntax.Pos) syntax.Pos {
		if isFollowed {
			return end
		}
		return syntax.Pos{}
	}
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		isPipe := command.Op == syntax.Pipe || command.Op == syntax.PipeAll
		if isPipe {
			h.descend(command.X, false)
		}
		h.descend(command.Y, isFollowed && !isPipe)
	case *syntax.Block:
		h.list(command.Stmts, ifFollowed(command.Rbrace))
	case *syntax.Subshell:
		h.list(command.Stmts, syntax.Pos{})
	case *syntax.FuncDecl:
		h.descend(command.Body, false)
	case *syntax.ForClause:
		h.list(command.Do, command.DonePos)
	case *syntax.WhileClause:
		h.list(command.Do, command.DonePos)
	case *syntax.IfClause:
		for ; command.Else != nil; command = command.Else {
			h.list(command.Then, ifFollowed(command.Else.Pos()))
		}
		h.list(command.Then, ifFollowed(command.FiPos))
	case *syntax.CaseClause:
		for _, item := range command.Items {
			h.list(item.Stmts, ifFollowed(cmp.Or(item.OpPos, command.Esac)))
		}
	case *syntax.TimeClause:
		if command.Stmt != nil {
			h.descend(command.Stmt, isFollowed)
		}
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			h.assignments(command)
		}
	case *syntax.DeclClause:
		h.export(command)
	}
}

// assignments turns set -e on again in each $(...), where bash has turned it off.
func (h *hardener) assignments(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		substitution, isOne := node.(*syntax.CmdSubst)
		if isOne && len(substitution.Stmts) > 0 && substitution.Stmts[0].Cmd != nil { // $(<file) must stay as it is
			h.add(substitution.Stmts[0].Pos(), "set -e; ")
			h.list(substitution.Stmts, syntax.Pos{})
		}
		return !isOne
	})
}

// export parts an assignment from the word export, whose own status would hide that of a $(...).
func (h *hardener) export(command *syntax.DeclClause) {
	if command.Variant.Value != "export" || len(command.Args) != 1 || command.Args[0].Naked {
		return
	}
	assignment := command.Args[0]
	h.add(command.Pos(), "{ ")
	h.add(assignment.Pos(), assignment.Name.Value+"; ")
	h.assignments(assignment)
	h.add(assignment.End(), "; }")
}

// hidesFailure reports whether a statement can fail without set -e acting on that.
func hidesFailure(statement *syntax.Stmt) bool {
	if statement.Background || statement.Negated {
		return !statement.Background
	}
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return (command.Op == syntax.AndStmt && !leaves(command.Y)) || hidesFailure(command.Y)
	case *syntax.TimeClause:
		return command.Stmt != nil && hidesFailure(command.Stmt)
	}
	return false
}

// leaves reports whether a statement ends in a jump, so that what stands before its && is a condition.
func leaves(statement *syntax.Stmt) bool {
	if block, isOne := statement.Cmd.(*syntax.Block); isOne && len(block.Stmts) > 0 {
		return leaves(block.Stmts[len(block.Stmts)-1])
	}
	return calls(statement, "break", "continue", "return", "exit", "false")
}

// mayBeCondition is true of [ -d x ] && cd x, which one person means as "if" and another as "must".
func mayBeCondition(statement *syntax.Stmt) bool {
	list, isList := statement.Cmd.(*syntax.BinaryCmd)
	return isList && list.Op == syntax.AndStmt && ((isTest(list.X) && !isTest(list.Y)) || mayBeCondition(list.X))
}

func isTest(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return isTest(command.X) && isTest(command.Y)
	}
	return calls(statement, "[", "test")
}

func calls(statement *syntax.Stmt, names ...string) bool {
	call, isOne := statement.Cmd.(*syntax.CallExpr)
	return isOne && len(call.Args) > 0 && slices.Contains(names, call.Args[0].Lit())
}
