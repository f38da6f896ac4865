package agent

import (
	"os"

	"golang.org/x/sys/unix"
)

// watchOpenings returns nil if the host has no watch to spare.
func watchOpenings(path string) *os.File {
	descriptor, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil
	}
	_, _ = unix.InotifyAddWatch(descriptor, path, unix.IN_OPEN) // without it, programs are only polled for
	return os.NewFile(uintptr(descriptor), "inotify")
}
