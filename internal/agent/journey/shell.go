package journey

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// shell is a login shell that runs one step after another. It reads them from its input, and after each it prints a mark
// on both outputs, and its variables on a third. A command that fails ends it, unless that ran in a subshell.
type shell struct {
	input                   *os.File
	stdout, stderr, reports *stream
	// known are its variables as it last reported them.
	known results.Entries[string]
	// failedAt is the command that ended the last step, if the shell has said so.
	failedAt string
	// wasCut means that the last step printed more than is kept.
	wasCut bool
	kill   context.CancelFunc
	// ended is closed once code is set.
	ended chan struct{}
	code  int
}

// preamble takes the mark in two halves, so that a shell which echoes its input does not print it.
// A login may set PATH afresh, so the one that we came with is added to it. The trace of set -x would satisfy a step's patterns.
const preamble = `exec %[6]d>&1 %[7]d>&2 %[8]d>&3 3>&-
_hpcanary_mark() { printf '%%s%%s' %[1]s %[2]s; }
_hpcanary_report() { "$@" >&%[8]d; }
_hpcanary_variables() { _hpcanary_report command -p env -0; _hpcanary_report _hpcanary_mark; }
_hpcanary_marks() { _hpcanary_mark >&%[6]d; _hpcanary_mark >&%[7]d; }
trap '{ set +xv; } 2>/dev/null; _hpcanary_variables' EXIT
[ -z "$BASH_VERSION" ] || trap '{ export _hpcanary_command="$BASH_COMMAND" _hpcanary_pipe="${PIPESTATUS[*]}"; } 2>/dev/null' ERR
[ -z "$BASH_VERSION" ] || eval 'exec 170>/dev/null; BASH_XTRACEFD=170'
PATH=$PATH:%[3]s
cd %[4]s || exit
{ %[5]s
} </dev/null || exit
cd %[4]s || exit
`

var errShellEnded = errors.New("it ended early")

// startShell gives what the shell has printed with its error.
func startShell(ctx context.Context, folder, setup string) (*shell, process.Output, error) {
	path, err := exec.LookPath("bash")
	descriptor := 171 // and the next two, which no script will want for itself
	if err != nil {
		path = "/bin/sh"
		descriptor = 5 // it may have none above 9
	}
	input, sendInput, inputErr := os.Pipe()
	reports, sendReports, reportsErr := os.Pipe()
	if err := errors.Join(inputErr, reportsErr); err != nil {
		return nil, process.Output{}, err
	}
	mark := rand.Text()
	s := &shell{input: sendInput, stdout: newStream(mark), stderr: newStream(mark), reports: newStream(mark), ended: make(chan struct{})}
	command := process.Command{Path: path, Args: []string{"-l"}, Dir: folder, EndsChildren: true, StopsGently: true}
	cmd := command.Prepare()
	cmd.Stdin = input
	cmd.Stdout = s.stdout
	cmd.Stderr = s.stderr
	cmd.ExtraFiles = []*os.File{sendReports}
	alive, kill := context.WithCancel(context.Background())
	s.kill = kill
	go func() {
		defer reports.Close()
		_, _ = io.Copy(s.reports, reports)
	}()
	go func() {
		defer close(s.ended)
		defer sendReports.Close()
		defer input.Close()
		code, err := command.Supervise(alive, cmd)
		s.code = code
		if err != nil && alive.Err() == nil {
			fmt.Fprint(s.stderr, err)
		}
	}()

	if setup == "" {
		setup = ":"
	}
	ownPath := process.Quote(os.Getenv("PATH"))
	text := fmt.Sprintf(preamble, mark[:1], mark[1:], ownPath, process.Quote(folder), setup, descriptor, descriptor+1, descriptor+2)
	output, isDone := s.send(ctx, text, true)
	if !isDone {
		s.close()
		return nil, output, errShellEnded
	}
	s.known, _ = s.readVariables()
	return s, output, nil
}

// runMode is how a step's commands run.
type runMode struct {
	// isStrict makes a variable that is not set an error, so that no cleanup ever removes a path that lacks its start.
	isStrict bool
	// inSubshell keeps the shell, with its functions and its programs, for another try.
	inSubshell bool
}

// ownPrefix begins the names of the variables that are not the steps'.
const ownPrefix = "_hpcanary_"

// The shell's variables for how a step has ended. A line that is added to its commands sets the first.
const (
	lastStatus, subshellStatus = ownPrefix + "last", ownPrefix + "subshell"
	lastCommand, pipeStatuses  = ownPrefix + "command", ownPrefix + "pipe"
)

const folderVariable = "PWD"

// stepScript begins each step with the same options, and heeds its last status whatever options it has set.
const stepScript = `(set -o pipefail) 2>/dev/null && set -o pipefail; set -ae; %[1]s=2; eval %[2]s </dev/null; (exit $%[1]s)`

const subshellScript = `(%s; _hpcanary_report command -p env -0); _hpcanary_report printf '%s=%%s\0' $?; _hpcanary_report _hpcanary_mark`

// run gives the shell the variables and the folder, and adds to them those that the commands set. It reports whether they ran to their end.
func (s *shell) run(ctx context.Context, commands string, variables *results.Entries[string], mode runMode) (process.Output, bool) {
	var text strings.Builder
	for _, variable := range *variables {
		known, isKnown := s.known.Get(variable.Name)
		switch {
		case isKnown && known == variable.Value:
		case variable.Name == folderVariable: // one that is gone leaves it in the journey's own
			fmt.Fprintf(&text, "cd %s 2>/dev/null\n", process.Quote(variable.Value))
		default:
			fmt.Fprintf(&text, "export %s=%s\n", variable.Name, process.Quote(variable.Value))
		}
	}
	commands += "\n\n{ export " + lastStatus + "=$?; set -e +xv; } 2>/dev/null"
	script := fmt.Sprintf(stepScript, lastStatus, process.Quote(commands))
	if mode.isStrict {
		script = "set -u; " + script
	}
	if mode.inSubshell {
		script = fmt.Sprintf(subshellScript, script, subshellStatus)
	}
	output, isDone := s.send(ctx, text.String()+script+"\n", !mode.inSubshell)
	after, hasReported := s.readVariables()
	s.failedAt = failedCommand(after)
	if status, hasEnded := after.Get(subshellStatus); hasEnded {
		output.Code, _ = strconv.Atoi(status) // the shell has printed a number
		_, hasReported = after.Get(lastStatus)
		isDone = hasReported
	}
	if hasReported {
		*variables = withChanges(*variables, s.known, after)
	}
	if hasReported && !mode.inSubshell {
		s.known = after
	}
	return output, isDone
}

var addedWords = regexp.MustCompile(`^` + ownPrefix + `part\d+=|\bset -e; `)

// failedCommand is empty where the shell names only words that Harden has added. Of a pipe, it names the last command.
func failedCommand(variables results.Entries[string]) string {
	command, _ := variables.Get(lastCommand)
	statuses, _ := variables.Get(pipeStatuses)
	command = addedWords.ReplaceAllString(command, "")
	switch {
	case strings.Contains(command, ownPrefix) || strings.Contains(command, "exit $?"):
		return ""
	case strings.HasSuffix(statuses, " 0"):
		return "before | " + command
	}
	return command
}

func withChanges(variables, before, after results.Entries[string]) results.Entries[string] {
	variables = slices.DeleteFunc(variables, func(variable Variable) bool { return !slices.ContainsFunc(after, isNamed(variable.Name)) })
	for _, variable := range after {
		isChanged := !slices.Contains(before, variable) || slices.ContainsFunc(variables, isNamed(variable.Name))
		if isChanged && !slices.Contains(shellsOwn, variable.Name) && !strings.HasPrefix(variable.Name, ownPrefix) {
			variables.Set(variable.Name, variable.Value)
		}
	}
	return variables
}

func (s *shell) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func isNamed(name string) func(Variable) bool {
	return func(variable Variable) bool { return variable.Name == name }
}

// send waits for the end of the text, of the shell, or of ctx, which ends the shell.
func (s *shell) send(ctx context.Context, text string, wantsVariables bool) (_ process.Output, isDone bool) {
	const toFlush = 200 * time.Millisecond
	if wantsVariables {
		text += "set +aeu; _hpcanary_variables; "
	}
	text += "_hpcanary_marks\n"
	go func() { _, _ = io.WriteString(s.input, text) }() // a shell that has ended is seen below
	isDone = true
	for _, stream := range []*stream{s.stdout, s.stderr, s.reports} {
		select {
		case <-stream.marked():
		case <-s.ended:
			isDone = false
		case <-ctx.Done():
			s.kill()
			<-s.ended
			isDone = false
		}
	}
	s.wasCut = s.stdout.isCut() || s.stderr.isCut()
	if isDone {
		return process.Output{Stdout: s.stdout.take(), Stderr: s.stderr.take()}, true
	}
	select {
	case <-s.reports.marked():
	case <-time.After(toFlush):
	}
	return process.Output{Stdout: s.stdout.take(), Stderr: s.stderr.take(), Code: s.code}, false
}

// VariableName fits the names that a shell can have.
var VariableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// shellsOwn are the variables that would be wrong in another shell.
var shellsOwn = []string{"OLDPWD", "SHLVL", "SHELLOPTS", "BASHOPTS", "_"}

// readVariables reports false if the shell was killed before it could list them.
func (s *shell) readVariables() (listed results.Entries[string], hasListed bool) {
	select {
	case <-s.reports.marked():
	default:
		return nil, false
	}
	for entry := range strings.SplitSeq(s.reports.take(), "\x00") {
		if name, value, _ := strings.Cut(entry, "="); VariableName.MatchString(name) {
			listed = append(listed, Variable{Name: name, Value: value})
		}
	}
	return listed, true
}

// close also ends whatever the steps have left running.
func (s *shell) close() {
	_ = s.input.Close()
	select {
	case <-s.ended:
	case <-time.After(time.Second):
	}
	s.kill()
	<-s.ended
}
