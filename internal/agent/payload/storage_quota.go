package payload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// refusedWrite is a write that got ENOSPC or EDQUOT. Neither says whose limit was reached: XFS gives ENOSPC for the
// quota of one account's folder, while CephFS, GPFS, Lustre and ZFS give EDQUOT for that of a folder which all users share.
type refusedWrite struct {
	err   error
	phase string
	bytes uint64
	mount *mountinfo.Info
	// folders lead from the one that was written in up to the mount point.
	folders []folder
}

// blame goes by the widest folder that is full, then by the account's own quota, and last by how much the account holds.
func (w refusedWrite) blame() *fault.Error {
	for _, folder := range slices.Backward(w.folders) {
		space := spaceOf(folder.path)
		switch {
		case !space.lacksRoom(w.bytes):
		case w.isOwnLimit(folder, space):
			return w.ours("the quota of the account's own folder " + folder.path + " is used up")
		default:
			return w.shared(folder.path + " is full")
		}
	}
	if errors.Is(w.err, syscall.ENOSPC) { // one storage target, pool or fileset's table of inodes can be full by itself
		return FileFault(w.err, w.phase)
	}

	const usedUp, notOurs = "the account's own quota is used up", "a quota that other users share is used up"
	quotas, areKnown := accountQuotas(w.mount)
	isUsedUp := func(quota space) bool { return quota.lacksRoom(w.bytes) }
	switch {
	case isOfType(w.mount.FSType, "beegfs"), slices.ContainsFunc(quotas, isUsedUp): // BeeGFS has no quotas on folders
		return w.ours(usedUp)
	case areKnown:
		return w.shared(notOurs + ", while the account's own has room")
	case w.holdsNextToNothing():
		return w.shared(notOurs + ", as the account holds next to nothing there")
	}
	return w.ours("a quota is used up, and nothing shows that it is not the account's own")
}

func (w refusedWrite) ours(cause string) *fault.Error {
	return fault.Unknown(results.ReasonQuota, w.phase, fmt.Sprintf("%s: %v; remove its files, or have the quota raised", cause, w.err))
}

func (w refusedWrite) shared(cause string) *fault.Error {
	return fault.Fail(results.ReasonNoSpace, w.phase, fmt.Sprintf("%s: %v", cause, w.err))
}

// isOwnLimit reports whether a folder that is full holds up only this account.
func (w refusedWrite) isOwnLimit(full folder, space space) bool {
	if !full.isPrivate() {
		return false
	}
	if full.path != w.mount.Mountpoint || errors.Is(w.err, syscall.EDQUOT) {
		return true
	}
	// The account has a mount to itself, which may show its quota or else the whole of a full server.
	const mostFiles = 20_000
	held := usageOf(full.path, mostFiles)
	lacksBytes := space.bytes.lacks(w.bytes + spareBytes)
	lacksFiles := space.files.lacks(spareFiles)
	switch {
	case lacksBytes && lacksFiles: // a full ZFS pool shrinks each dataset to what it holds
		return false
	case lacksBytes:
		return 2*held.bytes >= space.bytes.used
	}
	return 2*held.files >= space.files.used
}

// isPrivate reports whether the folder is the account's, or is closed to others and holds nothing of theirs.
// Sites often keep a project's folder for root, and open it to the project's group.
func (f folder) isPrivate() bool {
	const othersWrite, othersAny = 0o002, 0o007
	if f.isOwnedByUs() {
		return f.stat.Mode&othersWrite == 0
	}
	names, areAll := listIfShort(f.path)
	isOfOthers := func(name string) bool {
		var stat unix.Stat_t
		err := unix.Lstat(filepath.Join(f.path, name), &stat)
		return err != nil || (int(stat.Uid) != os.Getuid() && stat.Uid != f.stat.Uid)
	}
	return f.stat.Mode&othersAny == 0 && areAll && !slices.ContainsFunc(names, isOfOthers)
}

// holdsNextToNothing reports whether the account's folders on the mount, with the write, are smaller than any user's quota.
// The test files that other nodes are writing at the same time count as part of the write.
func (w refusedWrite) holdsNextToNothing() bool {
	const mostFiles, mostBytes, largestWrite = 50, 256 << 10, 16 << 20
	widest := w.folders[0].path
	for _, folder := range w.folders {
		if folder.isOwnedByUs() {
			widest = folder.path
		}
	}
	paths := []string{widest}
	home, err := os.UserHomeDir()
	if err == nil && Within(home, w.mount.Mountpoint) {
		paths = append(paths, home)
	}
	holdsMore := func(path string) bool {
		held := usageOf(path, mostFiles)
		return held.files >= mostFiles || held.bytes-held.testBytes > mostBytes || w.bytes+held.testBytes > largestWrite
	}
	return !slices.ContainsFunc(paths, holdsMore)
}

type usage struct {
	bytes, files uint64
	// testBytes are those of the bytes that are in hpcanary's test files.
	testBytes uint64
}

// usageOf adds up what lies below a folder, and stops at mostFiles to spare the metadata server.
func usageOf(path string, mostFiles uint64) (held usage) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // what cannot be read is not counted
		}
		held.files++
		info, err := entry.Info()
		if err == nil {
			held.bytes += uint64(info.Size())
			if strings.HasPrefix(entry.Name(), testFilePrefix) {
				held.testBytes += uint64(info.Size())
			}
		}
		if held.files >= mostFiles {
			return fs.SkipAll
		}
		return nil
	})
	return held
}

// space is a limit on bytes and one on files.
type space struct{ bytes, files allowance }

// allowance is a limit, which is 0 if there is none, and how much of it is used.
type allowance struct{ used, limit uint64 }

// File systems refuse a write a little before the limit, because they reserve room for metadata and for other clients.
const spareBytes, spareFiles = 1 << 20, 2

func (a allowance) lacks(amount uint64) bool {
	return a.limit > 0 && a.used+amount > a.limit-a.limit/1000
}

func (s space) lacksRoom(bytes uint64) bool {
	return s.bytes.lacks(bytes+spareBytes) || s.files.lacks(spareFiles)
}

// spaceOf returns the limits on a folder. Where it has a quota, statfs gives that in place of the file system's size
// on XFS, ext4, Lustre and ZFS, on GPFS with --filesetdf, and on NFS from any of them. CephFS has attributes for it.
func spaceOf(path string) (found space) {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) == nil {
		block := uint64(stat.Bsize)
		found.bytes = allowance{used: (stat.Blocks - min(stat.Bavail, stat.Blocks)) * block, limit: stat.Blocks * block}
		found.files = allowance{used: stat.Files - min(stat.Ffree, stat.Files), limit: stat.Files}
	}
	entries, isCeph := numberInAttribute(path, "ceph.dir.rentries")
	if isCeph { // its statfs has no limit on files
		found.files.used = entries
		found.files.limit, _ = numberInAttribute(path, "ceph.quota.max_files")
	}
	maxBytes, _ := numberInAttribute(path, "ceph.quota.max_bytes")
	if maxBytes > 0 {
		found.bytes.used, _ = numberInAttribute(path, "ceph.dir.rbytes")
		found.bytes.limit = maxBytes
	}
	return found
}

func numberInAttribute(path, name string) (number uint64, isThere bool) {
	text := make([]byte, 32)
	length, err := unix.Getxattr(path, name, text)
	if err != nil {
		return 0, false
	}
	number, err = strconv.ParseUint(strings.Trim(string(text[:length]), "\x00\n"), 10, 64)
	return number, err == nil
}
