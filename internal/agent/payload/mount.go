package payload

import (
	"fmt"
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
	wanted := ""
	if s.Mount != "" {
		wanted, err = realPath(s.Mount)
	} else if s.FSType == "" {
		err = s.judgeUnnamedMount(holder)
	}
	if err != nil {
		return nil, err
	}
	return holder, s.judgeMount(holder, wanted)
}

// LostMount is the fault of a path whose usual mount is gone, so that it lies on the file system underneath.
func LostMount(usual, holder, fstype string) *fault.Error {
	const format = "%s is not mounted: the path lies on %s (%s); if it has moved there for good, set mount: %[2]s"
	return notMounted(fmt.Sprintf(format, usual, holder, fstype))
}

func notMounted(message string) *fault.Error {
	return fault.Fail(results.ReasonNotMounted, phaseMount, message)
}

// judgeUnnamedMount is for a check that names no mount. It expects the mount that has held the path before, and those in fstab.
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
	isLocal := point == "/" || slices.Contains([]string{"tmpfs", "ramfs", "overlay"}, fstype)
	switch {
	case fstype == "autofs":
		return notMounted("the automounter did not mount " + s.Path)
	case wanted != "" && !Within(point, wanted):
		return notMounted(fmt.Sprintf("%s is not mounted: %s lies on %s (%s)", s.Mount, s.Path, point, fstype))
	case isUnspecified && isLocal:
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

// holderOf returns the mount that holds path. The table is in the order of mounting, and a later mount hides those below it.
func holderOf(table []*mountinfo.Info, path string) *mountinfo.Info {
	holder := &mountinfo.Info{Mountpoint: "/"}
	for _, mount := range table {
		isLateRoot := mount.Mountpoint == "/" && holder.Mountpoint != "/" // a pivoted root is listed after its mounts
		if Within(path, mount.Mountpoint) && !isLateRoot {
			holder = mount
		}
	}
	return holder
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
