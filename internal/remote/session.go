package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
)

// errNoSession is a server's refusal of a session, which is how MaxSessions shows.
var errNoSession = errors.New("it refused to open a session")

// errSilent is a server that did not even answer the request for a session, which it does before it touches any file.
var errSilent = errors.New("the connection has gone silent")

// run leaves a goroutine behind if the server has gone silent; closing the connection ends it.
func (c *sshConnection) run(ctx context.Context, command command) (exit, error) {
	type ending struct {
		exit exit
		err  error
	}
	ended := make(chan ending, 1)
	var isOpen atomic.Bool
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	go func() {
		defer fault.Catch(slog.Default(), func(crash *fault.Error) { ended <- ending{err: crash} })
		exit, err := c.converse(ctx, command, &isOpen)
		ended <- ending{exit, err}
	}()
	select {
	case <-command.output.done:
		return exit{}, nil
	case end := <-ended:
		return end.exit, end.err
	case <-ctx.Done():
		if !isOpen.Load() {
			return exit{}, errors.Join(ctx.Err(), errSilent)
		}
		return exit{}, ctx.Err()
	}
}

// converse uses a bare channel, because the library's Session waits for output to
// end, and a background child of a start-up file can keep that open for ever.
func (c *sshConnection) converse(ctx context.Context, command command, isOpen *atomic.Bool) (exit, error) {
	channel, requests, err := c.openSession(ctx)
	if err != nil {
		return exit{}, errors.Join(err, errNotStarted)
	}
	isOpen.Store(true)
	context.AfterFunc(ctx, func() { _ = channel.Close() })
	exited := make(chan exit, 1)
	go func() { exited <- awaitExit(requests) }()
	kind := "exec"
	body := ssh.Marshal(struct{ Command string }{command.text})
	if command.text == "" {
		kind, body = "shell", nil
	}
	if accepted, err := channel.SendRequest(kind, true, body); err != nil {
		return exit{}, err
	} else if !accepted {
		return exit{}, errors.Join(errors.New("it refused to run a command"), errNotStarted)
	}
	go func() {
		if command.stdin != nil {
			_, _ = io.Copy(channel, command.stdin) // a command that ends early says why
		}
		if !command.holdStdin {
			_ = channel.CloseWrite()
		}
	}()
	var readers sync.WaitGroup
	readers.Go(func() { _, _ = io.Copy(command.output, channel) })
	readers.Go(func() { _, _ = io.Copy(&command.output.chatter, channel.Stderr()) })
	drained := make(chan struct{})
	go func() {
		readers.Wait()
		close(drained)
	}()

	end := <-exited
	select { // the status can overtake the last of the output
	case <-drained:
	case <-time.After(time.Second):
	}
	if !end.seen && !command.output.satisfied() {
		return end, io.ErrUnexpectedEOF
	}
	return end, nil
}

// openSession tries a few times, since sshd frees a session's slot only after it has told us that it ended.
func (c *sshConnection) openSession(ctx context.Context) (ssh.Channel, <-chan *ssh.Request, error) {
	for pause := 10 * time.Millisecond; ; pause *= 2 {
		channel, requests, err := c.client.OpenChannel("session", nil)
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); !refused {
			return channel, requests, err
		}
		if pause > 200*time.Millisecond || !process.Pause(ctx, pause) {
			return nil, nil, errNoSession
		}
	}
}

func awaitExit(requests <-chan *ssh.Request) exit {
	const killed = 128
	defer func() { go ssh.DiscardRequests(requests) }()
	for request := range requests {
		var status struct{ Code uint32 }
		switch {
		case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
			return exit{seen: true, code: int(status.Code)}
		case request.Type == "exit-signal":
			return exit{seen: true, code: killed}
		case request.WantReply:
			_ = request.Reply(false, nil)
		}
	}
	return exit{}
}
