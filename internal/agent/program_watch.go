package agent

import (
	"context"
	"os"
	"os/exec"
	"time"

	"hpcanary/internal/lib/process"
)

// programWatch catches even a short run of a program, without the steady polling that would disturb a benchmark.
type programWatch struct {
	// openings has something to read whenever the program's file has been opened. It is nil if the host cannot tell.
	openings *os.File
}

func watchProgram(name string) programWatch {
	path, err := exec.LookPath(name)
	if err != nil {
		return programWatch{}
	}
	return programWatch{openings: watchOpenings(path)}
}

// await asks isRunning often just after the program has been started, and once a second for the sake of another copy of it.
// It reports false if ctx ends first. A watch serves only once.
func (w programWatch) await(ctx context.Context, isRunning func() bool) bool {
	const quickLooks, quickPause = 100, 2 * time.Millisecond
	opened := make(chan struct{}, 1)
	if w.openings != nil {
		defer w.openings.Close()
		go w.relay(opened)
	}
	for looksLeft := 0; !isRunning(); looksLeft-- {
		if looksLeft > 0 && process.Pause(ctx, quickPause) {
			continue
		}
		select {
		case <-opened:
			looksLeft = quickLooks
		case <-time.After(time.Second):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (w programWatch) relay(opened chan<- struct{}) {
	events := make([]byte, 4096)
	for {
		if _, err := w.openings.Read(events); err != nil {
			return
		}
		select {
		case opened <- struct{}{}:
		default:
		}
	}
}
