package payload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// tryLock takes one of this host's locks, unless another process holds it. The lock is an abstract socket: it needs no
// file system, and it lasts exactly as long as the returned file is open anywhere.
// A host that forbids the socket gives no file, and is still tested.
func tryLock(name string) (lock *os.File, isHeld bool) {
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: lockName(name)})
	if err != nil {
		return nil, errors.Is(err, unix.EADDRINUSE)
	}
	defer socket.Close()
	lock, _ = socket.File()
	return lock, false
}

func lockName(name string) string {
	return fmt.Sprintf("@hpcanary-%d-%x", os.Getuid(), sha256.Sum256([]byte(name)))
}

// isLockSuspended reports whether a lock is held by a process that is stopped or frozen, and so is not stuck.
func isLockSuspended(name string) bool {
	row := regexp.MustCompile(`(\d+) ` + lockName(name)).FindStringSubmatch(readText("/proc/net/unix"))
	if row == nil {
		return false
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is well formed
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if target == "socket:["+row[1]+"]" {
			return isSuspended(filepath.Dir(filepath.Dir(descriptor)))
		}
	}
	return false
}

// isSuspended takes a process's folder in /proc. Slurm suspends a job by a signal, or by either version of cgroups.
func isSuspended(process string) bool {
	for line := range strings.Lines(readText(process + "/cgroup")) {
		_, group, _ := strings.Cut(strings.TrimSpace(line), ":/")
		isFrozen := strings.Contains(readText("/sys/fs/cgroup/"+group+"/cgroup.events"), "frozen 1")
		if isFrozen || readText("/sys/fs/cgroup/freezer/"+group+"/freezer.state") == "FROZEN" {
			return true
		}
	}
	return strings.Contains(readText(process+"/status"), "State:\tT")
}
