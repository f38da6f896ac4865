package payload

import (
	"context"
	"os"
	"time"

	"hpcanary/internal/lib/process"
)

// awaitLock is tryLock that waits until ctx ends.
func awaitLock(ctx context.Context, name string) (lock *os.File, isHeld bool) {
	for {
		lock, isHeld = tryLock(name)
		if !isHeld || !process.Pause(ctx, 10*time.Millisecond) {
			return lock, isHeld
		}
	}
}

// lockMount lets one test at a time touch a mount from this host, so that at most one process is ever stuck on it.
func lockMount(mount string) *os.File {
	lock, _ := awaitLock(context.Background(), mount)
	return lock
}
