package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"hpcanary/internal/lib/plaintext"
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

const (
	longestChatLine = 4096
	longestReply    = 32 << 20
)

// output splits standard output into lines for await, and keeps the end of all else that was said.
type output struct {
	// await reports whether a line is the last one wanted.
	await func(line string) bool
	// replyPrefix, if set, starts the only line that is kept beyond longestChatLine. That one ends at longestReply.
	replyPrefix []byte
	done        chan struct{}
	chatter     plaintext.Tail

	mu      sync.Mutex
	partial []byte
}

func newOutput(await func(line string) bool) *output {
	return &output{await: await, done: make(chan struct{}), chatter: plaintext.Tail{Limit: 2048}}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if o.satisfied() {
			break
		}
		rest := o.keepLocked(piece, longestChatLine)
		if o.replyPrefix != nil && bytes.HasPrefix(o.partial, o.replyPrefix) {
			o.keepLocked(rest, longestReply)
		}
		if piece[len(piece)-1] != '\n' && len(o.partial) < longestReply {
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

// keepLocked lets the line grow to the limit, and returns what did not fit.
func (o *output) keepLocked(piece []byte, limit int) (rest []byte) {
	room := min(len(piece), max(limit-len(o.partial), 0))
	o.partial = append(o.partial, piece[:room]...)
	return piece[room:]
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
