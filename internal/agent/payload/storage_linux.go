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

// readMethods has the best first. Some file systems refuse direct I/O.
var readMethods = []readMethod{
	{name: "direct", open: openDirect},
	{name: "drop_cache", open: openAndDropCache},
}

func openDirect(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
}

func openAndDropCache(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := dropCache(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func dropCache(file *os.File) error { return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED) }

// lockMount lets one test at a time touch a mount from this host, so that at most
// one process is ever stuck on it. The lock is an abstract socket: it needs no
// file system, and it lasts exactly as long as the returned file is open anywhere.
func lockMount(mount string) *os.File {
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

// unlockedSuffix is empty, because the lock keeps two tests from using one file at once.
func unlockedSuffix() string { return "" }
