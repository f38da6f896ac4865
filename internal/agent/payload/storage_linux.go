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
	name := lockName(mount)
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

func lockName(mount string) string {
	return fmt.Sprintf("@hpcanary-%d-%x", os.Getuid(), sha256.Sum256([]byte(mount)))
}

// isLockSuspended reports whether the mount's lock is held by a process that is stopped or frozen, and so is not stuck.
func isLockSuspended(mount string) bool {
	row := regexp.MustCompile(`(\d+) ` + lockName(mount)).FindStringSubmatch(readText("/proc/net/unix"))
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

// unlockedSuffix is empty, because the lock keeps two tests from using one file at once.
func unlockedSuffix() string { return "" }

// isKeyError knows what NFS, SMB, AFS and Lustre give an account whose Kerberos ticket is missing or has expired.
func isKeyError(errno unix.Errno) bool {
	return errno == unix.EKEYEXPIRED || errno == unix.ENOKEY || errno == unix.EKEYREVOKED || errno == unix.EKEYREJECTED
}
