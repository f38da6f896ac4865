package payload

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Clusters run Linux. These stand-ins only let the demo run on a Mac.

var readMethods = []readMethod{{name: "no_cache", open: openWithoutCache}}

func openWithoutCache(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_NOCACHE, 1); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func tryLock(string) (lock *os.File, isHeld bool) { return nil, false }

// unlockedSuffix keeps apart the files of tests that run at once, since no lock makes them take turns.
func unlockedSuffix() string { return fmt.Sprint("-", os.Getpid()) }

func dropCache(*os.File) error { return nil }

func isLockSuspended(string) bool { return false }

func isKeyError(unix.Errno) bool { return false }
