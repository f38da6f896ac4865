package payload

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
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
	return IsSharedType(mount.FSType) && !inSystemFolder && !isNodesOwn(mount) && !hasOption(mount.Options, "ro")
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

const timeoutPerMount = 15 * time.Second

// workspaceName matches the usual names of file systems that jobs write to.
var workspaceName = regexp.MustCompile(`(?i)scratch|work|data|proj|lustre|gpfs|beegfs|ceph`)

// likelyAutomounts guesses the account's folders on a few idle automounts. A site may have hundreds, which are left asleep.
func likelyAutomounts(table []*mountinfo.Info, user string) (folders []string) {
	const most = 4
	for _, mount := range table {
		if mount.FSType == "autofs" && workspaceName.MatchString(mount.Mountpoint) && holderOf(table, mount.Mountpoint) == mount {
			folders = append(folders, filepath.Join(mount.Mountpoint, user))
		}
	}
	return folders[:min(len(folders), most)]
}

// wake looks inside each folder, which puts an idle automount into the table of mounts.
// It returns the folders, with the links resolved in those that have answered in time.
func wake(ctx context.Context, folders []string) []string {
	ctx, cancel := context.WithTimeout(ctx, timeoutPerMount)
	defer cancel()
	type answer struct {
		index int
		path  string
	}
	answers := make(chan answer, len(folders))
	for i, folder := range folders {
		go func() {
			var resolved string
			if filepath.IsAbs(folder) {
				resolved, _ = realPath(folder) // one that cannot be resolved keeps its name
			}
			answers <- answer{index: i, path: cmp.Or(resolved, folder)}
		}()
	}
	for range folders {
		select {
		case next := <-answers:
			folders[next.index] = next.path
		case <-ctx.Done():
			return folders
		}
	}
	return folders
}

// SharedMounts lists the shared file systems, each with a folder that the account may write. Hints are folders
// that the site has named. It only reads, and gives up at the second mount that does not answer.
func SharedMounts(ctx context.Context, user, home string, hints ...string) []SharedMount {
	const maxHung = 2
	hints = wake(ctx, slices.Concat([]string{home}, hints, likelyAutomounts(readMounts(), user)))
	table := readMounts()
	shared := sharedAmong(table, hints[0])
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
	projects, _ := listIfShort(point)
	for _, project := range projects {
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
func listIfShort(folder string) (names []string, areAll bool) {
	const maxNames = 64
	opened, err := os.Open(folder)
	if err != nil {
		return nil, false
	}
	defer opened.Close()
	names, _ = opened.Readdirnames(maxNames + 1)
	if len(names) > maxNames {
		return nil, false
	}
	slices.Sort(names)
	return names, true
}
