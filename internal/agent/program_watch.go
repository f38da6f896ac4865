package agent

import (
	"context"
	"os"
	"time"

	"hpcanary/internal/lib/process"
)

// programWatch catches even a short run of a program, wherever its file lies, without the steady polling that would disturb a benchmark.
type programWatch struct {
	// starts has something to read whenever a program has started on this host. It is nil if the host cannot tell.
	starts *os.File
}

// watchPrograms relies on the dynamic loader, which opens its cache for each program once that has its name and arguments.
func watchPrograms() programWatch { return programWatch{starts: watchOpenings("/etc/ld.so.cache")} }

// await asks isRunning whenever a program has started, and once in each interval for the sake of static ones.
// It reports false if ctx ends first. A watch serves only once.
func (w programWatch) await(ctx context.Context, interval time.Duration, isRunning func() bool) bool {
	const pause = 10 * time.Millisecond // no launcher gets to another node and back in less
	started := make(chan struct{}, 1)
	if w.starts != nil {
		defer w.starts.Close()
		go w.relay(started)
	}
	for !isRunning() {
		process.Pause(ctx, pause)
		select {
		case <-started:
		case <-time.After(interval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (w programWatch) relay(started chan<- struct{}) {
	events := make([]byte, 4096)
	for {
		if _, err := w.starts.Read(events); err != nil {
			return
		}
		select {
		case started <- struct{}{}:
		default:
		}
	}
}
