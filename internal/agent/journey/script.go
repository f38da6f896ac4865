package journey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Harden adds words to a step's commands where set -e would go on after a failure: to the left of &&, after !, in the
// $(...) of an assignment, and in arithmetic. Its error is for commands that a shell cannot read, that are ambiguous, or that
// would hide a failure all the same. Earlier are the commands of the steps whose functions it may call.
func Harden(commands string, earlier ...string) (string, error) {
	file, err := parse(commands)
	if err != nil {
		return "", fmt.Errorf("a shell cannot read these commands; mend them at their line %w", err)
	}
	h := hardener{editor: editor{text: commands}, functions: functionsIn(append(slices.Clip(earlier), commands))}
	h.refuseLooseConditions(file)
	if contains(file, isArithmetic) && !slices.Contains(NamesIn(commands).Used, "PIPESTATUS") {
		h.abortable = file.Stmts
	}
	h.list(file.Stmts, syntax.Pos{})
	if last := len(file.Stmts) - 1; last >= 0 && calls(file.Stmts[last], "exit") { // it gives the status, and leaves nothing undone
		h.add(file.Stmts[last].Cmd.Pos(), "(")
		h.add(file.Stmts[last].Cmd.End(), ")")
	}
	return h.edited(0, uint(len(commands))), cmp.Or(h.problems...)
}

func parse(commands string) (*syntax.File, error) {
	return syntax.NewParser().Parse(strings.NewReader(commands), "")
}

// passOn ends as the command before it did, and lets set -e see that. It leaves no line under set -x.
const passOn = "(exit $?) 2>/dev/null"

const ambiguous = "the test before && in its line %d may be a condition or a requirement; write if, or give the test a line of its own"

// hardener walks all but the conditions, whose failures are meant.
type hardener struct {
	editor
	// abortable are the statements after which bash goes on if their arithmetic is wrong.
	abortable []*syntax.Stmt
	// functions are the bodies of the journey's own, by name.
	functions map[string]syntax.Node
	problems  []error
}

// list takes statements that follow one another. It has no end if the last one's status is looked at anyway.
func (h *hardener) list(statements []*syntax.Stmt, end syntax.Pos) {
	h.refuseBlindRetries(statements)
	for i, statement := range statements {
		next := end
		if i+1 < len(statements) {
			next = statements[i+1].Pos()
		}
		if !statement.Background && !isGuard(statement) {
			h.unchain(statement)
		}
		h.trustSearchesOfGuard(statement)
		h.descend(statement, next.IsValid())
		mayAbort := slices.Contains(h.abortable, statement) && !contains(statement, isGuard)
		if !next.IsValid() || (!hidesFailure(statement) && !mayAbort) {
			continue
		}
		if hidesFailure(statement) && mayBeCondition(statement) {
			h.problems = append(h.problems, fmt.Errorf(ambiguous, statement.Pos().Line()))
		}
		if !statement.Semicolon.IsValid() && statement.End().Line() == next.Line() {
			h.add(next, "; ")
		}
		h.add(next, passOn+"; ")
	}
}

// unchain ends the statement before each &&, since set -e would be off within a function or a subshell there.
func (h *hardener) unchain(statement *syntax.Stmt) {
	if list := andListOf(statement); list != nil && !statement.Negated {
		h.unchain(list.X)
		h.descend(list.X, false)
		h.add(list.OpPos, "; "+passOn+" ")
	}
}

func (h *hardener) descend(statement *syntax.Stmt, isFollowed bool) {
	if statement.Negated {
		h.negation(statement)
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
		if isPipe || (command.Op == syntax.OrStmt && command.X.Negated) {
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
		h.runAhead(statement, substitutionsIn(command.Loop))
		h.list(command.Do, command.DonePos)
	case *syntax.WhileClause:
		h.list(command.Do, command.DonePos)
	case *syntax.IfClause:
		h.trustSearchesOfIf(command)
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
		h.assignments(statement, command)
		if calls(statement, "eval") {
			h.runAhead(statement, substitutionsIn(command))
		}
	case *syntax.DeclClause:
		h.runAhead(statement, substitutionsIn(command.Args...))
	}
}

// hidesFailure reports whether a statement can fail without set -e acting on that.
func hidesFailure(statement *syntax.Stmt) bool {
	if statement.Background || statement.Negated {
		return false
	}
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return (command.Op == syntax.AndStmt && !isGuard(statement)) || hidesFailure(command.Y)
	case *syntax.TimeClause:
		return command.Stmt != nil && hidesFailure(command.Stmt)
	}
	return false
}

// andListOf is nil for a statement whose last operator is not &&.
func andListOf(statement *syntax.Stmt) *syntax.BinaryCmd {
	if list, isOne := statement.Cmd.(*syntax.BinaryCmd); isOne && list.Op == syntax.AndStmt {
		return list
	}
	return nil
}

// isGuard is true of a statement that ends in && and a jump, so that what stands before that is a condition.
func isGuard(node syntax.Node) bool {
	statement, isOne := node.(*syntax.Stmt)
	return isOne && andListOf(statement) != nil && leaves(andListOf(statement).Y)
}

func isArithmetic(node syntax.Node) bool {
	_, isOne := node.(*syntax.ArithmExp)
	return isOne
}

func isStatus(node syntax.Node) bool {
	variable, isOne := node.(*syntax.ParamExp)
	return isOne && variable.Param != nil && (variable.Param.Value == "?" || variable.Param.Value == "PIPESTATUS")
}

func contains(root syntax.Node, isWanted func(syntax.Node) bool) bool {
	return slices.ContainsFunc(slices.Collect(syntax.Preorder(root)), isWanted)
}

func leaves(statement *syntax.Stmt) bool {
	if block, isOne := statement.Cmd.(*syntax.Block); isOne && len(block.Stmts) > 0 {
		return leaves(block.Stmts[len(block.Stmts)-1])
	}
	return calls(statement, "break", "continue", "return", "exit", "false")
}

// mayBeCondition is true of [ -d x ] && cd x, which one person means as "if" and another as "must".
func mayBeCondition(statement *syntax.Stmt) bool {
	list := andListOf(statement)
	return list != nil && ((isTest(list.X) && !isTest(list.Y)) || mayBeCondition(list.X))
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
