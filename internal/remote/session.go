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

// errSilent means that the server did not even answer the request for a session.
// It answers that before it touches any file, so a hung file system is not the cause.
var errSilent = errors.New("the connection has gone silent")

// run leaves a goroutine behind if the server has gone silent. Closing the connection ends it.
func (c *sshConnection) run(ctx context.Context, command command) (exit, error) {
	type outcome struct {
		exit exit
		err  error
	}
	ended := make(chan outcome, 1)
	var isOpen atomic.Bool
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer fault.Catch(slog.Default(), func(crash *fault.Error) { ended <- outcome{err: crash} })
		exit, err := c.runSession(ctx, command, &isOpen)
		ended <- outcome{exit: exit, err: err}
	}()
	select {
	case <-command.output.complete:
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

// runSession uses a bare channel, because the library's Session waits for the output
// to end, and a background child of a start-up file can keep that open for ever.
func (c *sshConnection) runSession(ctx context.Context, command command, isOpen *atomic.Bool) (exit, error) {
	channel, requests, err := c.openSession(ctx)
	if err != nil {
		return exit{}, errors.Join(err, errNotStarted)
	}
	isOpen.Store(true)
	context.AfterFunc(ctx, func() { _ = channel.Close() })
	exited := make(chan exit, 1)
	go func() { exited <- awaitExit(requests) }()
	if err := startCommand(channel, command.text); err != nil {
		return exit{}, err
	}
	go command.feed(channel, channel.CloseWrite)
	drained := copyOutput(channel, command.output)

	end := <-exited
	select { // the status can overtake the last of the output
	case <-drained:
	case <-time.After(time.Second):
	}
	if !end.seen && !command.output.isComplete() {
		return end, io.ErrUnexpectedEOF
	}
	return end, nil
}

// startCommand starts the account's own shell if text is empty.
func startCommand(channel ssh.Channel, text string) error {
	kind := "shell"
	var body []byte
	if text != "" {
		kind = "exec"
		body = ssh.Marshal(struct{ Command string }{Command: text})
	}
	accepted, err := channel.SendRequest(kind, true, body)
	if err != nil {
		return err
	}
	if !accepted {
		return errors.Join(errors.New("it refused to run a command"), errNotStarted)
	}
	return nil
}

// copyOutput copies in the background. The channel that it returns is closed when both streams have ended.
func copyOutput(channel ssh.Channel, output *output) <-chan struct{} {
	var readers sync.WaitGroup
	readers.Go(func() { _, _ = io.Copy(output, channel) })
	readers.Go(func() { _, _ = io.Copy(&output.other, channel.Stderr()) })
	drained := make(chan struct{})
	go func() {
		readers.Wait()
		close(drained)
	}()
	return drained
}

// openSession tries a few times, since sshd frees a session's slot only after it has told us that the session ended.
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

// awaitExit reads the session's requests until one says how the command ended.
func awaitExit(requests <-chan *ssh.Request) exit {
	const exitKilled = 128
	defer func() { go ssh.DiscardRequests(requests) }()
	for request := range requests {
		switch request.Type {
		case "exit-status":
			var status struct{ Code uint32 }
			err := ssh.Unmarshal(request.Payload, &status)
			if err == nil {
				return exit{seen: true, code: int(status.Code)}
			}
		case "exit-signal":
			return exit{seen: true, code: exitKilled}
		}
		if request.WantReply {
			_ = request.Reply(false, nil)
		}
	}
	return exit{}
}
