package payload

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// confirmMount returns the mount that holds Path, if it is the right one. A bare
// mount point is often writable, so a test without this would pass on a local disk.
func (s *Storage) confirmMount() (*mountinfo.Info, error) {
	holder, err := mountOf(s.Path)
	if err != nil {
		return nil, err
	}
	if s.Mount == "" {
		if s.FSType == "" {
			err = s.judgeUnnamedMount(holder)
		}
		return holder, cmp.Or(err, s.judgeMount(holder, ""))
	}
	wanted, err := realPath(s.Mount)
	if err != nil {
		return nil, err
	}
	if s.linksIntoMount(wanted, holder) {
		return holder, cmp.Or(s.judgeUnnamedMount(holder), s.judgeMount(holder, holder.Mountpoint))
	}
	return holder, s.judgeMount(holder, wanted)
}

// linksIntoMount reports whether a link leads Mount to a folder inside the holder, as it often does to a fileset.
// That folder could also be a bare mount point, which only fstab or the usual mount can show.
func (s *Storage) linksIntoMount(wanted string, holder *mountinfo.Info) bool {
	isInside := wanted != holder.Mountpoint && Within(wanted, holder.Mountpoint)
	if wanted == s.Mount || !isInside || isNodesOwn(holder) {
		return false
	}
	_, err := os.Stat(wanted)
	return err == nil
}

func isNodesOwn(mount *mountinfo.Info) bool {
	return mount.Mountpoint == "/" || slices.Contains([]string{"tmpfs", "ramfs", "overlay"}, mount.FSType)
}

// LostMount is the fault of a path whose usual mount is gone, so that it lies on the file system underneath.
func LostMount(usual, holder, fstype string) *fault.Error {
	const format = "%s is not mounted: the path lies on %s (%s); if it has moved there for good, set mount: %[2]s"
	return notMounted(fmt.Sprintf(format, usual, holder, fstype))
}

func notMounted(message string) *fault.Error {
	return fault.Fail(results.ReasonNotMounted, phaseMount, message)
}

// judgeUnnamedMount is for a check that names no mount point. It expects the path's usual mount, and those in fstab.
func (s *Storage) judgeUnnamedMount(holder *mountinfo.Info) error {
	path, err := realPath(s.Path)
	if err != nil {
		return err
	}
	fstab, _ := os.ReadFile("/etc/fstab") // a node without one mounts by other means
	expected := append([]string{s.UsualMount}, plannedMounts(string(fstab))...)
	for _, point := range expected {
		if point != "" && Within(path, point) && !Within(holder.Mountpoint, point) {
			return LostMount(point, holder.Mountpoint, holder.FSType)
		}
	}
	return nil
}

// plannedMounts lists the mount points of the shared file systems in an fstab.
func plannedMounts(fstab string) (points []string) {
	for line := range strings.Lines(fstab) {
		fields := strings.Fields(line)
		if len(fields) >= 3 && !strings.HasPrefix(fields[0], "#") && IsSharedType(fields[2]) {
			points = append(points, filepath.Clean(fields[1]))
		}
	}
	return points
}

// judgeMount compares the mount that holds Path with what the check asks for. Wanted is s.Mount with its links resolved.
func (s *Storage) judgeMount(holder *mountinfo.Info, wanted string) error {
	point := holder.Mountpoint
	fstype := holder.FSType
	isUnspecified := wanted == "" && s.FSType == ""
	switch {
	case fstype == "autofs":
		return notMounted("the automounter did not mount " + s.Path)
	case wanted != "" && !Within(point, wanted):
		return notMounted(fmt.Sprintf("%s is not mounted: %s lies on %s (%s)", s.Mount, s.Path, point, fstype))
	case isUnspecified && isNodesOwn(holder):
		return notMounted(fmt.Sprintf("%s lies on the node's own %s (%s); if that is meant, set mount: %[2]s", s.Path, point, fstype))
	case s.FSType != "" && !isOfType(fstype, s.FSType):
		return notMounted(fmt.Sprintf("%s lies on %s, which is %s and not %s", s.Path, point, fstype, s.FSType))
	}
	return nil
}

// checkRoots refuses a Path that a link leads out of Roots. Links above a root are the site's, and are followed.
// A root that is itself a link is not followed, since anyone who can write beside it may have put that there.
func (s *Storage) checkRoots() error {
	if s.Roots == nil {
		return nil
	}
	path, err := realPath(s.Path)
	if err != nil {
		return err
	}
	for _, root := range s.Roots {
		if !Within(s.Path, root) && !Within(path, root) {
			continue // looking at another root could hang on another mount
		}
		parent, err := realPath(filepath.Dir(root))
		if err == nil && Within(path, filepath.Join(parent, filepath.Base(root))) {
			return nil
		}
	}
	message := fmt.Sprintf("the policy refuses the path %s, which a link leads to %s", s.Path, path)
	return fault.Unknown(results.ReasonPolicy, phaseMount, message)
}

// MountPoint returns the mount point of the file system that holds path.
func MountPoint(path string) (string, error) {
	holder, err := mountOf(path)
	if err != nil {
		return "", err
	}
	return holder.Mountpoint, nil
}

// mountOf touches the path before it reads the table of mounts, so that an automount is in the table.
func mountOf(path string) (*mountinfo.Info, error) {
	path, err := realPath(path)
	if err != nil {
		return nil, err
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fault.Unknown(results.ReasonAgent, phaseMount, "cannot read the table of mounts: "+err.Error())
	}
	return holderOf(table, path), nil
}

// readMounts gives none if the table cannot be read.
func readMounts() []*mountinfo.Info {
	table, _ := mountinfo.GetMounts(nil)
	return table
}

// holderOf returns the mount that holds path. It goes from parent to child as the kernel does, since the table's
// order says nothing once a mount has been moved.
func holderOf(table []*mountinfo.Info, path string) *mountinfo.Info {
	onTheWay := slices.DeleteFunc(slices.Clone(table), func(mount *mountinfo.Info) bool { return !Within(path, mount.Mountpoint) })
	children := slices.DeleteFunc(slices.Clone(onTheWay), func(mount *mountinfo.Info) bool {
		return slices.ContainsFunc(onTheWay, func(other *mountinfo.Info) bool { return isParent(other, mount) })
	})
	holder := &mountinfo.Info{Mountpoint: "/"}
	for range onTheWay { // a table that was torn as it was read could have a loop
		if len(children) == 0 {
			break
		}
		holder = slices.MinFunc(children, byOrderMet)
		children = slices.DeleteFunc(slices.Clone(onTheWay), func(mount *mountinfo.Info) bool { return !isParent(holder, mount) })
	}
	return holder
}

func isParent(parent, child *mountinfo.Info) bool {
	return parent != child && parent.ID == child.Parent
}

// byOrderMet sorts the children of one mount as a path meets them, so the first hides the others.
// One on / comes last, because a process keeps its root when that is mounted over.
func byOrderMet(a, b *mountinfo.Info) int {
	depth := func(mount *mountinfo.Info) int {
		if mount.Mountpoint == "/" {
			return math.MaxInt
		}
		return len(mount.Mountpoint)
	}
	return cmp.Compare(depth(a), depth(b))
}

// isOfType takes fuse.daos for both fuse and daos, and nfs4 for nfs.
func isOfType(actual, wanted string) bool {
	family, subtype, _ := strings.Cut(actual, ".")
	return wanted == actual || wanted == family || wanted == subtype || (wanted == "nfs" && actual == "nfs4")
}

// hasOption looks in a list of mount options with commas between them.
func hasOption(options, wanted string) bool {
	return slices.Contains(strings.Split(options, ","), wanted)
}
