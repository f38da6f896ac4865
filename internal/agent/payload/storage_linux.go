package payload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

var uncachedOpeners = []opener{
	{"direct", func(path string) (*os.File, error) { return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0) }},
	{"drop_cache", func(path string) (*os.File, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		return file, nil
	}},
}

// awaitTurn lets one test at a time touch a mount from this host, so that at most
// one process is ever stuck on it. The lock is an abstract socket: it needs no
// file system, and it lasts exactly as long as the returned file is open anywhere.
func awaitTurn(mount string) *os.File {
	name := fmt.Sprintf("@hpcanary-%d-%x", os.Getuid(), sha256.Sum256([]byte(mount)))
	for {
		lock, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
		if err == nil {
			defer lock.Close()
			file, _ := lock.File()
			return file
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return nil // a host that forbids the socket is still tested
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func unguardedSuffix() string { return "" }

func dropCache(file *os.File) { _ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) } // direct I/O has none
