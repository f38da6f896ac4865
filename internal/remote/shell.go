package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"hpcanary/internal/plaintext"
)

// shell is a way to run commands as the account, several at once.
type shell interface {
	// run returns when the command has ended or its output has had the awaited line.
	// It does not stop the command, which must limit its own time.
	run(ctx context.Context, command command) (exit, error)
	close()
}

// errNotStarted marks a failure before the command could have begun, so that it is safe to repeat.
var errNotStarted = errors.New("the command was not started")

type command struct {
	// text is empty for the account's own shell.
	text  string
	stdin io.Reader
	// holdStdin leaves standard input open, so that its end tells the command that we have gone.
	holdStdin bool
	output    *output
}

// exit is how a command ended, if it was seen to.
type exit struct {
	seen bool
	code int
}

// output splits standard output into lines for await, and keeps the end of all else that was said.
type output struct {
	// await reports whether a line is the last one wanted.
	await   func(line string) bool
	longest int
	done    chan struct{}
	chatter plaintext.Tail

	mu      sync.Mutex
	partial []byte
}

func newOutput(longestLine int, await func(line string) bool) *output {
	return &output{await: await, longest: longestLine, done: make(chan struct{}), chatter: plaintext.Tail{Limit: 2048}}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if o.satisfied() {
			break
		}
		o.partial = append(o.partial, piece[:min(len(piece), o.longest-len(o.partial))]...)
		if piece[len(piece)-1] != '\n' {
			break
		}
		if o.await(strings.TrimRight(string(o.partial), "\r\n")) {
			close(o.done)
		} else {
			_, _ = o.chatter.Write(o.partial)
		}
		o.partial = o.partial[:0]
	}
	return len(data), nil
}

func (o *output) satisfied() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

// said is the end of what was printed, other than the awaited line.
func (o *output) said() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return strings.TrimSpace(o.chatter.String() + string(o.partial[:min(len(o.partial), o.chatter.Limit)]))
}
