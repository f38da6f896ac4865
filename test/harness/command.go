package harness

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// Output is what a command printed, and its exit code.
type Output struct {
	Stdout string
	Stderr string
	Code   int
}

func (o Output) String() string {
	return fmt.Sprintf("exit %d\n%s%s", o.Code, o.Stdout, o.Stderr)
}

// Execute runs a command to its end. Any exit code is allowed, but a report of the race detector fails the test.
func Execute(t testing.TB, cmd *exec.Cmd) Output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if cmd.ProcessState == nil { // it never started
		t.Fatal(err)
	}
	if hasDataRace(stderr.String()) {
		t.Error(stderr.String())
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

func hasDataRace(stderr string) bool {
	return strings.Contains(stderr, "DATA RACE")
}

// ExpectExit requires an exit code.
func ExpectExit(t testing.TB, got Output, code int) {
	t.Helper()
	if got.Code != code {
		t.Fatalf("want exit %d, got %s", code, got)
	}
}

// ExpectError requires that hpcanary could not do what it was asked: exit code 3, with these words on standard error.
func ExpectError(t testing.TB, got Output, words ...string) {
	t.Helper()
	ExpectExit(t, got, 3)
	Contains(t, got.Stderr, words...)
}

// commandLine quotes a run of hpcanary for a shell.
func commandLine(args []string) string {
	line := "hpcanary"
	for _, arg := range args {
		line += " " + process.Quote(arg)
	}
	return line
}
