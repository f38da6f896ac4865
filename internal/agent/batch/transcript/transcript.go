// Package transcript replays what real batch systems printed, for tests.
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

// Exchange is a command of a transcript, and what it printed.
type Exchange struct {
	Words []string
	process.Output
}

// Scene replays one "## NAME" of a file in testdata/transcripts. A "$ WORDS" line answers a command
// that has those words, in that order, among its own. Exchanges that answer the same command
// take turns, and the last goes on answering.
type Scene struct {
	t         *testing.T
	mu        sync.Mutex
	Exchanges []Exchange
	Ran       []process.Command
}

func Open(t *testing.T, system, name string) *Scene {
	t.Helper()
	_, body, found := strings.Cut(Text(t, system), "\n## "+name+"\n")
	if !found {
		t.Fatalf("no scene %q for %s", name, system)
	}
	body, _, _ = strings.Cut(body, "\n## ")
	return Read(t, body)
}

func Read(t *testing.T, body string) *Scene {
	s, open := &Scene{t: t}, false
	for line := range strings.Lines(body + "\n") {
		last := len(s.Exchanges) - 1
		switch {
		case !open && strings.HasPrefix(line, "$ ") && len(strings.Fields(line)) > 1:
			s.Exchanges = append(s.Exchanges, Exchange{Words: strings.Fields(line[2:])})
			open = true
		case !open:
		case strings.HasPrefix(line, "[rc="):
			_, _ = fmt.Sscanf(line, "[rc=%d", &s.Exchanges[last].Code) // a fuzzer's rubbish is 0
			open = false
		case strings.HasPrefix(line, "[stderr]"):
			s.Exchanges[last].Stderr += strings.TrimPrefix(line[len("[stderr]"):], " ")
		default:
			s.Exchanges[last].Stdout += line
		}
	}
	return s
}

func (e Exchange) answers(command process.Command) bool {
	rest := command.Args
	for _, word := range e.Words[1:] {
		at := slices.Index(rest, word)
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return e.Words[0] == command.Path
}

func (s *Scene) HasAnswer(command process.Command) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.Exchanges, func(e Exchange) bool { return e.answers(command) })
}

func (s *Scene) Run(_ context.Context, _ int, command process.Command) (process.Output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Ran = append(s.Ran, command)
	at := slices.IndexFunc(s.Exchanges, func(e Exchange) bool { return e.answers(command) })
	if at < 0 {
		s.t.Errorf("the scene has no answer to %s %q", command.Path, command.Args)
		return process.Output{Code: 127}, nil
	}
	found := s.Exchanges[at]
	if slices.ContainsFunc(s.Exchanges[at+1:], func(e Exchange) bool { return slices.Equal(e.Words, found.Words) }) {
		s.Exchanges = slices.Delete(s.Exchanges, at, at+1)
	}
	return found.Output, nil
}

// Said is all that was run, as one text.
func (s *Scene) Said() string {
	var lines []string
	for _, command := range s.Ran {
		lines = append(lines, command.Path+" "+strings.Join(command.Args, " "), command.Stdin)
	}
	return strings.Join(lines, "\n")
}

// The canary of every transcript, and its owner.
const (
	JobName = "hpcanary-0123456789abcdef"
	User    = "canary"
)

// RunFunc runs a client command, as batch.Host does.
type RunFunc = func(context.Context, int, process.Command) (process.Output, error)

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
