package payload

import (
	"errors"
	"os"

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

// unlockedSuffix is empty, because the lock keeps two tests from using one file at once.
func unlockedSuffix() string { return "" }

// isKeyError knows what NFS, SMB, AFS and Lustre give an account whose Kerberos ticket is missing or has expired.
func isKeyError(errno unix.Errno) bool {
	return errno == unix.EKEYEXPIRED || errno == unix.ENOKEY || errno == unix.EKEYREVOKED || errno == unix.EKEYREJECTED
}
