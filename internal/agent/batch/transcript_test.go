package batch

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"hpcanary/internal/lib/process"
)

// The canary of every transcript, and its owner.
const sampleName, sampleUser = NamePrefix + "0123456789abcdef", "canary"

// exchange is a command of a transcript, and what it printed.
type exchange struct {
	words []string
	process.Output
}

// scene replays one "## NAME" of a file in testdata/transcripts. A "$ WORDS" line answers a command
// that has those words, in that order, among its own. Exchanges that answer the same command
// take turns, and the last goes on answering.
type scene struct {
	t         *testing.T
	mu        sync.Mutex
	exchanges []exchange
	ran       []process.Command
}

func openScene(t *testing.T, system, name string) *scene {
	t.Helper()
	text, err := os.ReadFile("../../../testdata/transcripts/" + system + ".txt")
	_, body, found := strings.Cut(string(text), "\n## "+name+"\n")
	if err != nil || !found {
		t.Fatalf("no scene %q for %s: %v", name, system, err)
	}
	body, _, _ = strings.Cut(body, "\n## ")
	return readScene(t, body)
}

func readScene(t *testing.T, body string) *scene {
	s, open := &scene{t: t}, false
	for line := range strings.Lines(body + "\n") {
		last := len(s.exchanges) - 1
		switch {
		case !open && strings.HasPrefix(line, "$ ") && len(strings.Fields(line)) > 1:
			s.exchanges, open = append(s.exchanges, exchange{words: strings.Fields(line[2:])}), true
		case !open:
		case strings.HasPrefix(line, "[rc="):
			s.exchanges[last].Code, open = leadingNumber(line[len("[rc="):]), false
		case strings.HasPrefix(line, "[stderr]"):
			s.exchanges[last].Stderr += strings.TrimPrefix(line[len("[stderr]"):], " ")
		default:
			s.exchanges[last].Stdout += line
		}
	}
	return s
}

func (e exchange) answers(command process.Command) bool {
	rest := command.Args
	for _, word := range e.words[1:] {
		at := slices.Index(rest, word)
		if at < 0 {
			return false
		}
		rest = rest[at+1:]
	}
	return e.words[0] == command.Path
}

func (s *scene) hasAnswer(command process.Command) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.exchanges, func(e exchange) bool { return e.answers(command) })
}

func (s *scene) run(_ context.Context, _ int, command process.Command) (process.Output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ran = append(s.ran, command)
	at := slices.IndexFunc(s.exchanges, func(e exchange) bool { return e.answers(command) })
	if at < 0 {
		s.t.Errorf("the scene has no answer to %s %q", command.Path, command.Args)
		return process.Output{Code: 127}, nil
	}
	found := s.exchanges[at]
	if slices.ContainsFunc(s.exchanges[at+1:], func(e exchange) bool { return slices.Equal(e.words, found.words) }) {
		s.exchanges = slices.Delete(s.exchanges, at, at+1)
	}
	return found.Output, nil
}

// said is all that was run, as one text.
func (s *scene) said() string {
	var lines []string
	for _, command := range s.ran {
		lines = append(lines, command.Path+" "+strings.Join(command.Args, " "), command.Stdin)
	}
	return strings.Join(lines, "\n")
}

// replaying opens a batch system on a scene of its own transcript.
func replaying(t *testing.T, system, name string) (Scheduler, *scene) {
	t.Helper()
	dialect, _ := Find(system)
	s := openScene(t, system, name)
	return dialect.Open(Host{Run: s.run, Workdir: "/home/canary/.hpcanary", User: sampleUser}), s
}
