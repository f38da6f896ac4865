package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// pipes carry a program's outputs to their writers. Those of os/exec drop what is unread after
// WaitDelay, so that on an overloaded node a listing could lose its end and keep its status 0.
type pipes struct {
	ours, theirs []*os.File
	copying      sync.WaitGroup
}

// divert puts a pipe in the place of an output's writer.
func (p *pipes) divert(output *io.Writer) error {
	to := *output
	if to == nil {
		return nil
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	*output, p.ours, p.theirs = theirs, append(p.ours, ours), append(p.theirs, theirs)
	p.copying.Go(func() {
		defer ours.Close()
		if _, err := io.Copy(to, ours); errors.Is(err, os.ErrDeadlineExceeded) {
			_, _ = to.Write(unread(ours))
		}
	})
	return nil
}

// handOver leaves the program as the only one to write, once it has started or failed to.
func (p *pipes) handOver() {
	for _, pipe := range p.theirs {
		_ = pipe.Close()
	}
}

// finish returns once all that the program wrote has been passed on.
func (p *pipes) finish() {
	for _, pipe := range p.ours {
		_ = pipe.SetReadDeadline(time.Now().Add(patience)) // one that has ended is closed
	}
	p.copying.Wait()
}

// unread takes what the pipe holds now, and waits for no more.
func unread(pipe *os.File) []byte {
	const largestPipe = 1 << 20
	held, length := make([]byte, largestPipe), 0
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { length, _ = syscall.Read(int(fd), held) }) // an empty one gives -1
	}
	return held[:max(length, 0)]
}
