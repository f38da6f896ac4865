package remote

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/lib/plaintext"
)

// shell is a way to run commands as the account, several at once. There are three: sshConnection, systemSSH and localShell.
type shell interface {
	// run returns when the command has ended or its output is complete.
	// It does not stop the command, which must limit its own time.
	run(ctx context.Context, command command) (exit, error)
	close()
}

// errNotStarted marks a failure that came before the command could have begun, so the command is safe to repeat.
var errNotStarted = errors.New("the command was not started")

// keepAliveInterval is the longest that a request leaves its session silent. sshd's ChannelTimeout closes a silent
// session, and counts only data, so the protocol's own keep-alive messages would not do.
const keepAliveInterval = time.Second

type command struct {
	// text is empty to start the account's own shell.
	text  string
	stdin io.Reader
	// holdStdin leaves standard input open, so that its end tells the command that we have gone.
	// The command must ignore the empty lines that follow its input.
	holdStdin bool
	output    *output
}

// feed copies the command's input to its standard input. It ignores errors, since a command that ends early says why.
func (c command) feed(stdin io.Writer, closeStdin func() error) {
	if c.stdin != nil {
		_, _ = io.Copy(stdin, c.stdin)
	}
	if !c.holdStdin {
		_ = closeStdin()
		return
	}
	for range time.Tick(keepAliveInterval) {
		_, err := io.WriteString(stdin, "\n")
		if err != nil { // the command has ended
			return
		}
	}
}

// exit is how a command ended. Seen is false if we did not learn that.
type exit struct {
	seen bool
	code int
}

const (
	longestLine  = 4096
	longestReply = 32 << 20
)

// output takes a command's standard output, and looks in it for the last line that is wanted.
type output struct {
	// isLast is called with each line, until it returns true.
	isLast func(line string) bool
	// replyPrefix, if set, starts the agent's reply. That line is cut at longestReply, and all others at longestLine.
	replyPrefix []byte
	// complete is closed when the last line has come.
	complete chan struct{}
	// other keeps the end of the other lines and of standard error, for messages.
	other plaintext.Tail
	// noise, if set, matches what messages leave out.
	noise *regexp.Regexp

	mu sync.Mutex
	// line is the start of a line that has not yet ended.
	line []byte
}

func newOutput(isLast func(line string) bool) *output {
	return &output{isLast: isLast, complete: make(chan struct{}), other: plaintext.Tail{Limit: 2048}}
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for piece := range bytes.Lines(data) {
		if o.isComplete() {
			break
		}
		rest := o.appendLocked(piece, longestLine)
		if o.replyPrefix != nil && bytes.HasPrefix(o.line, o.replyPrefix) {
			o.appendLocked(rest, longestReply)
		}
		hasEnded := piece[len(piece)-1] == '\n' || len(o.line) >= longestReply
		if !hasEnded {
			break
		}
		text := strings.TrimRight(string(o.line), "\r\n")
		if o.isLast(text) {
			close(o.complete)
		} else {
			_, _ = o.other.Write(o.line)
		}
		o.line = o.line[:0]
	}
	return len(data), nil
}

// appendLocked lets the line grow to the limit, and returns what did not fit.
func (o *output) appendLocked(piece []byte, limit int) (rest []byte) {
	room := max(limit-len(o.line), 0)
	fits := min(len(piece), room)
	o.line = append(o.line, piece[:fits]...)
	return piece[fits:]
}

func (o *output) isComplete() bool {
	select {
	case <-o.complete:
		return true
	default:
		return false
	}
}

// tail is the end of what the command printed, other than the last line that was wanted.
func (o *output) tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	unfinished := o.line[:min(len(o.line), o.other.Limit)]
	printed := o.other.String() + string(unfinished)
	if o.noise != nil {
		printed = o.noise.ReplaceAllString(printed, "")
	}
	return strings.TrimSpace(printed)
}
