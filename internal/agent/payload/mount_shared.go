package payload

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// SharedMount is a file system that other nodes may mount too.
type SharedMount struct {
	Point  string `json:"point"`
	FSType string `json:"fstype"`
	// Folder is one on it that the account may write, if any was found.
	Folder string `json:"folder,omitempty"`
	IsHome bool   `json:"is_home,omitempty"`
	NoExec bool   `json:"noexec,omitempty"`
	Hung   bool   `json:"hung,omitempty"`
}

func isParallel(fstype string) bool {
	return slices.ContainsFunc([]string{"lustre", "gpfs", "beegfs", "wekafs", "panfs", "ceph", "ceph-fuse", "glusterfs", "daos", "dvs"},
		func(kind string) bool { return isOfType(fstype, kind) })
}

// IsSharedType reports whether other nodes may mount a file system of that type too.
func IsSharedType(fstype string) bool {
	isOfKind := func(kind string) bool { return isOfType(fstype, kind) }
	return isParallel(fstype) || slices.ContainsFunc([]string{"nfs", "cifs", "virtiofs", "fuse"}, isOfKind)
}

func isShared(mount *mountinfo.Info) bool {
	isOwn := slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run", "/var", "/snap", "/tmp"}, func(folder string) bool { return Within(mount.Mountpoint, folder) })
	return IsSharedType(mount.FSType) && !isOwn && mount.Mountpoint != "/" && !slices.Contains(strings.Split(mount.Options, ","), "ro")
}

// sharedAmong puts the home's mount first and then the parallel ones, and leaves out any that a later mount hides.
func sharedAmong(table []*mountinfo.Info, home string) (shared []SharedMount) {
	const most = 24
	for _, mount := range table {
		if isShared(mount) && holderOf(table, mount.Mountpoint) == mount {
			shared = append(shared, SharedMount{
				Point: mount.Mountpoint, FSType: mount.FSType, IsHome: holderOf(table, home) == mount,
				NoExec: slices.Contains(strings.Split(mount.Options, ","), "noexec"),
			})
		}
	}
	rank := func(mount SharedMount) int {
		return slices.Index([]bool{mount.IsHome, strings.Contains(mount.Point, "scratch"), isParallel(mount.FSType), true}, true)
	}
	slices.SortStableFunc(shared, func(a, b SharedMount) int { return rank(a) - rank(b) })
	return shared[:min(len(shared), most)]
}

// SharedMounts lists the shared file systems, each with a folder of the account's. Hints are folders that
// the site has named. It only reads, and gives up at the second mount that does not answer.
func SharedMounts(ctx context.Context, user, home string, hints ...string) []SharedMount {
	const patience, mostHung = 15 * time.Second, 2
	if resolved, err := filepath.EvalSymlinks(home); err == nil {
		home = resolved
	}
	table, _ := mountinfo.GetMounts(nil) // without the table there is nothing to list
	shared, hung := sharedAmong(table, home), 0
	for i, mount := range shared {
		found := make(chan string, 1)
		go func() { found <- ownFolder(table, mount.Point, user, append([]string{home}, hints...)) }()
		select {
		case shared[i].Folder = <-found:
		case <-ctx.Done():
			return shared[:i]
		case <-time.After(patience):
			shared[i].Hung, hung = true, hung+1
			if hung == mostHung {
				return shared[:i+1]
			}
		}
	}
	return shared
}

// ownFolder looks one level down only where that is a short list, to spare the metadata server.
func ownFolder(table []*mountinfo.Info, point, user string, hints []string) string {
	const shortList = 64
	usable := func(folder string) bool {
		// Looking into another mount could hang, or wake the automounter.
		return filepath.IsAbs(folder) && holderOf(table, filepath.Clean(folder)).Mountpoint == point && unix.Access(folder+"/.", unix.W_OK|unix.X_OK) == nil
	}
	candidates := slices.Concat(hints, []string{filepath.Join(point, user), filepath.Join(point, "users", user)})
	if at := slices.IndexFunc(candidates, usable); at >= 0 {
		return filepath.Clean(candidates[at])
	}
	if top, err := os.Open(point); err == nil {
		defer top.Close()
		if names, _ := top.Readdirnames(shortList + 1); len(names) <= shortList {
			for _, name := range slices.Sorted(slices.Values(names)) {
				if folder := filepath.Join(point, name, user); usable(folder) {
					return folder
				}
			}
		}
	}
	if usable(point) {
		return point
	}
	return ""
}
