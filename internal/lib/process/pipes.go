package process

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// pipes carry a program's outputs to their writers. The pipes of os/exec drop what is still unread after WaitDelay.
// On an overloaded node, a listing could then lose its end and still have the status 0.
type pipes struct {
	readEnds, writeEnds []*os.File
	copying             sync.WaitGroup
}

// divert replaces an output's writer with a pipe, and copies from the pipe to that writer.
func (p *pipes) divert(output *io.Writer) error {
	destination := *output
	if destination == nil {
		return nil
	}
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	*output = writeEnd
	p.readEnds = append(p.readEnds, readEnd)
	p.writeEnds = append(p.writeEnds, writeEnd)
	p.copying.Go(func() {
		defer readEnd.Close()
		_, err := io.Copy(destination, readEnd)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_, _ = destination.Write(readBuffered(readEnd))
		}
	})
	return nil
}

// closeWriteEnds leaves the program as the only writer. It is called once the program has started, or has failed to.
func (p *pipes) closeWriteEnds() {
	for _, pipe := range p.writeEnds {
		_ = pipe.Close()
	}
}

// finish returns once all that the program wrote has been passed on.
func (p *pipes) finish() {
	for _, pipe := range p.readEnds {
		_ = pipe.SetReadDeadline(time.Now().Add(gracePeriod)) // it fails on a pipe that has ended and been closed
	}
	p.copying.Wait()
}

// readBuffered takes what the pipe holds now, even though its deadline has passed. It waits for no more.
func readBuffered(pipe *os.File) []byte {
	const largestPipe = 1 << 20
	raw, err := pipe.SyscallConn()
	if err != nil {
		return nil
	}
	buffer := make([]byte, largestPipe)
	length := 0
	_ = raw.Control(func(fd uintptr) {
		length, _ = syscall.Read(int(fd), buffer) // an empty pipe gives -1
	})
	return buffer[:max(length, 0)]
}
