package process

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

func shell(line string) Command { return Command{Path: "/bin/sh", Args: []string{"-c", line}} }

func TestOnlyTheEndOfAFloodIsKept(t *testing.T) {
	output, err := Run(t.Context(), shell("head -c 17000000 /dev/zero; echo end; head -c 100000 /dev/zero >&2; exit 3"))
	keptTheEnd := output.Truncated && len(output.Stdout) == longestStdout && strings.HasSuffix(output.Stdout, "end\n")
	if err != nil || output.Code != 3 || !keptTheEnd || len(output.Stderr) != longestStderr {
		t.Errorf("got status %d, %d and %d bytes, and %v", output.Code, len(output.Stdout), len(output.Stderr), err)
	}
}

func TestAProgramThatNeverEndsIsKilledAtTheDeadline(t *testing.T) {
	for _, line := range []string{"yes", "trap '' TERM; while printf x; do sleep 1; done"} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		output, err := Run(ctx, shell(line))
		if !errors.Is(err, context.DeadlineExceeded) || len(output.Stdout) > longestStdout {
			t.Errorf("%s: got %d bytes and %v", line, len(output.Stdout), err)
		}
		cancel()
	}
}

func TestAChildThatKeepsThePipeIsNotWaitedFor(t *testing.T) {
	command := shell("sleep 600 & echo started")
	command.EndsChildren = true
	output, err := Run(t.Context(), command)
	if output != (Output{Stdout: "started\n"}) || err != nil {
		t.Errorf("got %+v, %v", output, err)
	}
}

// starved stands for a reader on an overloaded node, which gets no time while the program ends.
type starved struct {
	once sync.Once
	read bytes.Buffer
}

func (s *starved) Write(data []byte) (int, error) {
	s.once.Do(func() { time.Sleep(2 * gracePeriod) })
	return s.read.Write(data)
}

func TestAReaderThatFallsBehindLosesNothing(t *testing.T) {
	var out starved
	cmd := exec.Command("head", "-c", "60000", "/dev/zero")
	cmd.Stdout = &out
	code, err := Supervise(t.Context(), cmd)
	if code != 0 || err != nil || out.read.Len() != 60000 {
		t.Errorf("got %d bytes, status %d and %v", out.read.Len(), code, err)
	}
}

func TestAShellReadsBackWhatIsQuoted(t *testing.T) {
	for _, text := range []string{"", "it's", "$HOME `pwd` \\ \"\n*", `'\''`, "caf\xe9"} {
		output, err := Run(t.Context(), shell("printf %s "+Quote(text)))
		if output != (Output{Stdout: text}) || err != nil {
			t.Errorf("%q came back as %+v, %v", text, output, err)
		}
	}
}
