package payload

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// This file lets the demo run on a Mac. Clusters run Linux.

var uncachedOpeners = []opener{{"no_cache", func(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_NOCACHE, 1); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}}}

func awaitTurn(string) *os.File { return nil }

// unguardedSuffix keeps apart the files of tests that do not take turns.
func unguardedSuffix() string { return fmt.Sprint("-", os.Getpid()) }

func dropCache(*os.File) {}
