package agent

import (
	"context"
	"os"
	"os/exec"
	"time"

	"hpcanary/internal/lib/process"
)

// programWatch catches even a short run of some programs, without the steady polling that would disturb a benchmark.
type programWatch struct {
	// openings has something to read whenever the file of one has been opened. It is nil if the host cannot tell.
	openings *os.File
}

func watchPrograms(names []string) programWatch {
	var paths []string
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			paths = append(paths, path)
		}
	}
	return programWatch{openings: watchOpenings(paths)}
}

// await asks isRunning often just after one of the programs has been started, and once a second for the sake of other copies.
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
