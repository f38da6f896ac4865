package payload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// FileFault classifies an error of a file system on the cluster, by its errno alone.
func FileFault(err error, phase string) *fault.Error {
	if classified, ok := errors.AsType[*fault.Error](err); ok {
		return classified
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	isDisconnected := errno == syscall.ENOTCONN || errno == syscall.ESTALE || errno == syscall.ENODEV
	reason := results.ReasonIOError
	switch {
	case isKeyError(errno):
		return lacksTicket(err, phase)
	case errno == syscall.EFBIG || errno == syscall.EMFILE:
		return fault.Unknown(results.ReasonAgent, phase, "the account has reached a limit of its own: "+err.Error()+"; raise its ulimit")
	case errno == syscall.ENOTDIR || errno == syscall.ENAMETOOLONG:
		return fault.Unknown(results.ReasonAgent, phase, err.Error()+"; name a folder that the account may write")
	case errno == syscall.ENOSPC || errno == syscall.EDQUOT:
		reason = results.ReasonNoSpace
	case errno == syscall.EROFS:
		reason = results.ReasonReadOnly
	case phase == phaseMount && isDisconnected:
		reason = results.ReasonNotMounted
	}
	return fault.Fail(reason, phase, err.Error())
}

// Fault classifies an error in writing Bytes below Path. Where the errno does not say whether other users
// would meet it too, Fault looks for evidence of that. It writes nothing, but can hang with the mount.
func (s *Storage) Fault(err error, phase string) *fault.Error {
	isOutOfRoom := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	isDenied := errors.Is(err, fs.ErrPermission)
	if !isOutOfRoom && !isDenied {
		return FileFault(err, phase)
	}
	folders, mount := foldersAbove(s.Path)
	switch {
	case len(folders) == 0:
	case isOutOfRoom:
		refused := refusedWrite{err: err, phase: phase, bytes: uint64(s.Bytes), mount: mount, folders: folders}
		return refused.blame()
	case usesKerberos(mount.VFSOptions) && !hasTicket(): // with a ticket, the node's gssd or the server is at fault
		return lacksTicket(err, phase)
	case (phase != phaseMount || IsSharedType(mount.FSType)) && s.isClosedToUs(folders):
		message := fmt.Sprintf("%v; let the account write in %s, or name another folder", err, s.Path)
		return fault.Unknown(results.ReasonAgent, phase, message)
	}
	return FileFault(err, phase)
}

// isClosedToUs reports whether the permissions of the test's own folder explain a denial. Those of a folder
// that is the way in for all users do not, and nor do permissions that allow what the server has refused.
func (s *Storage) isClosedToUs(folders []folder) bool {
	nearest := folders[0]
	_, err := os.Stat(s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return !nearest.allowsWriting()
	}
	isWayIn := len(folders) == 1 || s.Path == s.Mount
	return err == nil && !isWayIn && !nearest.allowsWriting()
}

func lacksTicket(err error, phase string) *fault.Error {
	const format = "the account has no valid Kerberos ticket for this file system: %v; have one renewed from a keytab, as k5start does"
	return fault.Unknown(results.ReasonAgent, phase, fmt.Sprintf(format, err))
}

// usesKerberos reads the mount options of NFS, SMB and Lustre.
func usesKerberos(options string) bool { return strings.Contains(options, "sec=krb5") }

func hasTicket() bool {
	_, isValid := ask("klist", "-s")
	return isValid
}

// ask runs one of the site's programs, and reports whether that succeeded. One that is missing or slow says nothing.
func ask(program string, args ...string) (stdout string, succeeded bool) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	output, err := process.Run(ctx, process.Command{Path: program, Args: args, Env: append(os.Environ(), "LC_ALL=C")})
	return output.Stdout, err == nil && output.Code == 0
}

// folder is one of those on the way from a mount point to a test's files.
type folder struct {
	path string
	stat unix.Stat_t
}

// foldersAbove lists the nearest folder of the path that can be seen, and those above it as far as its mount point.
func foldersAbove(path string) (folders []folder, mount *mountinfo.Info) {
	resolved, err := filepath.EvalSymlinks(path)
	for err != nil && path != "/" {
		path = filepath.Dir(path)
		resolved, err = filepath.EvalSymlinks(path)
	}
	mount = holderOf(readMounts(), resolved)
	for path = resolved; Within(path, mount.Mountpoint); path = filepath.Dir(path) {
		next := folder{path: path}
		_ = unix.Stat(path, &next.stat) // one that cannot be seen is taken for root's, and closed
		folders = append(folders, next)
		if path == "/" {
			break
		}
	}
	return folders, mount
}

func (f folder) isOwnedByUs() bool { return int(f.stat.Uid) == os.Getuid() }

// allowsWriting goes by the folder's mode, and not by what its server says.
func (f folder) allowsWriting() bool {
	const writeAndSearch = 0o3
	mode := f.stat.Mode
	switch {
	case f.isOwnedByUs():
		mode >>= 6
	case isInGroup(int(f.stat.Gid)):
		mode >>= 3
	}
	return mode&writeAndSearch == writeAndSearch
}

func isInGroup(gid int) bool {
	groups, _ := os.Getgroups() // the primary group is then the only one known
	return gid == os.Getgid() || slices.Contains(groups, gid)
}
