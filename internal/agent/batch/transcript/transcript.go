// Package transcript replays, for tests, what real batch systems and compute elements printed.
//
// A system's transcript is testdata/transcripts/SYSTEM.txt at the module's root. It holds scenes such as this:
//
//	## NAME
//	$ COMMAND WORD...
//	a line of standard output
//	[stderr] a line of standard error
//	[rc=0]
package transcript

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"hpcanary/internal/lib/process"
)

// The canary of every transcript, and its owner.
const (
	JobName = "hpcanary-0123456789abcdef"
	User    = "canary"
)

// RunFunc runs a client command, as batch.Host does.
type RunFunc = func(context.Context, int, process.Command) (process.Output, error)

// Exchange is a command of a transcript, and what it printed.
type Exchange struct {
	Words []string
	process.Output
}

// answers reports whether the command has the exchange's name, and its other words in that order among its arguments.
func (e Exchange) answers(command process.Command) bool {
	rest := command.Args
	for _, word := range e.Words[1:] {
		i := slices.Index(rest, word)
		if i < 0 {
			return false
		}
		rest = rest[i+1:]
	}
	return e.Words[0] == command.Path
}

// Scene replays one scene of a transcript. Exchanges with the same words take turns, and the last goes on answering.
type Scene struct {
	t         *testing.T
	mu        sync.Mutex
	Exchanges []Exchange
	// Ran holds the commands that were run, in order.
	Ran []process.Command
}

// Open returns the scene of that name from a system's transcript.
func Open(t *testing.T, system, name string) *Scene {
	t.Helper()
	_, body, found := strings.Cut(Text(t, system), "\n## "+name+"\n")
	if !found {
		t.Fatalf("no scene %q for %s", name, system)
	}
	body, _, _ = strings.Cut(body, "\n## ")
	return Read(t, body)
}

// Read parses the text of one scene. It ignores the lines between exchanges.
func Read(t *testing.T, body string) *Scene {
	scene := &Scene{t: t}
	var current *Exchange
	for line := range strings.Lines(body + "\n") {
		switch {
		case current == nil:
			command, isCommand := strings.CutPrefix(line, "$ ")
			words := strings.Fields(command)
			if isCommand && len(words) > 0 {
				scene.Exchanges = append(scene.Exchanges, Exchange{Words: words})
				current = &scene.Exchanges[len(scene.Exchanges)-1]
			}
		case strings.HasPrefix(line, "[rc="):
			_, _ = fmt.Sscanf(line, "[rc=%d", &current.Code) // a status that a fuzzer has garbled is 0
			current = nil
		case strings.HasPrefix(line, "[stderr]"):
			text := strings.TrimPrefix(line, "[stderr]")
			current.Stderr += strings.TrimPrefix(text, " ")
		default:
			current.Stdout += line
		}
	}
	return scene
}

// HasAnswer reports whether Run would find an exchange for the command.
func (s *Scene) HasAnswer(command process.Command) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.Exchanges, func(e Exchange) bool { return e.answers(command) })
}

// Run is a RunFunc. It fails the test if the scene has no answer to the command.
func (s *Scene) Run(_ context.Context, _ int, command process.Command) (process.Output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Ran = append(s.Ran, command)
	i := slices.IndexFunc(s.Exchanges, func(e Exchange) bool { return e.answers(command) })
	if i < 0 {
		s.t.Errorf("the scene has no answer to %s %q", command.Path, command.Args)
		return process.Output{Code: 127}, nil
	}
	found := s.Exchanges[i]
	hasSameWords := func(e Exchange) bool { return slices.Equal(e.Words, found.Words) }
	if slices.ContainsFunc(s.Exchanges[i+1:], hasSameWords) {
		s.Exchanges = slices.Delete(s.Exchanges, i, i+1)
	}
	return found.Output, nil
}

// Commands is all that was run as one text: each command's line, and then its standard input.
func (s *Scene) Commands() string {
	var lines []string
	for _, command := range s.Ran {
		lines = append(lines, command.Path+" "+strings.Join(command.Args, " "), command.Stdin)
	}
	return strings.Join(lines, "\n")
}

// Text returns the whole transcript of a system.
func Text(tb testing.TB, system string) string {
	tb.Helper()
	text, err := os.ReadFile(filepath.Join(moduleRoot(tb), "testdata", "transcripts", system+".txt"))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// moduleRoot searches upwards from the working directory, which go test sets to the package's folder.
// The source file's own path would not do, because -trimpath removes it.
func moduleRoot(tb testing.TB) string {
	tb.Helper()
	folder, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder
		}
		parent := filepath.Dir(folder)
		if parent == folder {
			tb.Fatal("there is no go.mod in or above the working directory")
		}
		folder = parent
	}
}
