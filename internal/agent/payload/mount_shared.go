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

var (
	parallelTypes    = []string{"lustre", "gpfs", "beegfs", "wekafs", "panfs", "ceph", "ceph-fuse", "glusterfs", "daos", "dvs"}
	otherSharedTypes = []string{"nfs", "cifs", "virtiofs", "fuse"}
	// systemFolders hold a node's own mounts, whatever their type.
	systemFolders = []string{"/proc", "/sys", "/dev", "/run", "/var", "/snap", "/tmp"}
)

func isOfAnyType(actual string, types []string) bool {
	return slices.ContainsFunc(types, func(wanted string) bool { return isOfType(actual, wanted) })
}

// IsSharedType reports whether other nodes may mount a file system of that type too.
func IsSharedType(fstype string) bool {
	return isOfAnyType(fstype, parallelTypes) || isOfAnyType(fstype, otherSharedTypes)
}

func isSharedAndWritable(mount *mountinfo.Info) bool {
	inSystemFolder := slices.ContainsFunc(systemFolders, func(folder string) bool { return Within(mount.Mountpoint, folder) })
	isNodesOwn := inSystemFolder || mount.Mountpoint == "/"
	return IsSharedType(mount.FSType) && !isNodesOwn && !hasOption(mount.Options, "ro")
}

// rank puts the home's mount first, then scratch, and then the other parallel file systems.
func (m SharedMount) rank() int {
	switch {
	case m.IsHome:
		return 0
	case strings.Contains(m.Point, "scratch"):
		return 1
	case isOfAnyType(m.FSType, parallelTypes):
		return 2
	}
	return 3
}

// sharedAmong lists the shared mounts by rank, and leaves out any that a later mount hides.
func sharedAmong(table []*mountinfo.Info, home string) (shared []SharedMount) {
	const maxMounts = 24
	for _, mount := range table {
		if !isSharedAndWritable(mount) || holderOf(table, mount.Mountpoint) != mount {
			continue
		}
		shared = append(shared, SharedMount{
			Point:  mount.Mountpoint,
			FSType: mount.FSType,
			IsHome: holderOf(table, home) == mount,
			NoExec: hasOption(mount.Options, "noexec"),
		})
	}
	slices.SortStableFunc(shared, func(a, b SharedMount) int { return a.rank() - b.rank() })
	return shared[:min(len(shared), maxMounts)]
}

// SharedMounts lists the shared file systems, each with a folder that the account may write. Hints are folders
// that the site has named. It only reads, and gives up at the second mount that does not answer.
func SharedMounts(ctx context.Context, user, home string, hints ...string) []SharedMount {
	const (
		timeoutPerMount = 15 * time.Second
		maxHung         = 2
	)
	if resolved, err := filepath.EvalSymlinks(home); err == nil {
		home = resolved
	}
	hints = append([]string{home}, hints...)
	table, _ := mountinfo.GetMounts(nil) // without the table there is nothing to list
	shared := sharedAmong(table, home)
	hung := 0
	for i, mount := range shared {
		found := make(chan string, 1)
		go func() { found <- ownFolder(table, mount.Point, user, hints) }()
		select {
		case folder := <-found:
			shared[i].Folder = folder
		case <-ctx.Done():
			return shared[:i]
		case <-time.After(timeoutPerMount):
			shared[i].Hung = true
			hung++
			if hung == maxHung {
				return shared[:i+1]
			}
		}
	}
	return shared
}

// ownFolder returns a folder on the mount that the account may write, or "" if it finds none.
func ownFolder(table []*mountinfo.Info, point, user string, hints []string) string {
	isUsable := func(folder string) bool {
		// Looking into another mount could hang, or wake the automounter.
		isOnMount := filepath.IsAbs(folder) && holderOf(table, filepath.Clean(folder)).Mountpoint == point
		return isOnMount && unix.Access(folder+"/.", unix.W_OK|unix.X_OK) == nil
	}
	usual := []string{filepath.Join(point, user), filepath.Join(point, "users", user)}
	for _, folder := range slices.Concat(hints, usual) {
		if isUsable(folder) {
			return filepath.Clean(folder)
		}
	}
	for _, project := range listIfShort(point) {
		folder := filepath.Join(point, project, user)
		if isUsable(folder) {
			return folder
		}
	}
	if isUsable(point) {
		return point
	}
	return ""
}

// listIfShort returns the sorted names in a folder. It returns none if there are many, to spare the metadata server.
func listIfShort(folder string) []string {
	const maxNames = 64
	opened, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer opened.Close()
	names, _ := opened.Readdirnames(maxNames + 1)
	if len(names) > maxNames {
		return nil
	}
	slices.Sort(names)
	return names
}
