package payload

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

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
		if err != nil {
			return nil, err
		}
	}
	if s.Mount == "" && s.FSType == "" {
		err = s.judgeUnnamedMount(holder)
	}
	return holder, cmp.Or(err, s.judgeMount(holder, wanted))
}

// LostMount is the fault of a path that lies on the bare folder below its usual mount.
func LostMount(usual, holder, fstype string) *fault.Error {
	return fault.Fail(results.ReasonNotMounted, "mount",
		fmt.Sprintf("%s is not mounted: the path lies on %s (%s); if it has moved there for good, set mount: %[2]s", usual, holder, fstype))
}

// judgeUnnamedMount goes by the mount that has held the path before, and by those that the node means to have.
func (s *Storage) judgeUnnamedMount(holder *mountinfo.Info) error {
	path, err := realPath(s.Path)
	if err != nil {
		return err
	}
	table, _ := os.ReadFile("/etc/fstab") // a node without one mounts by other means
	for _, point := range append([]string{s.UsualMount}, plannedMounts(string(table))...) {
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

// judgeMount takes the mount point that is wanted with its links resolved.
func (s *Storage) judgeMount(holder *mountinfo.Info, wanted string) error {
	notMounted := func(message string) error { return fault.Fail(results.ReasonNotMounted, "mount", message) }
	switch {
	case holder.FSType == "autofs":
		return notMounted("the automounter did not mount " + s.Path)
	case wanted != "" && !Within(holder.Mountpoint, wanted):
		return notMounted(fmt.Sprintf("%s is not mounted: %s lies on %s (%s)", s.Mount, s.Path, holder.Mountpoint, holder.FSType))
	case wanted == "" && s.FSType == "" && (holder.Mountpoint == "/" || slices.Contains([]string{"tmpfs", "ramfs", "overlay"}, holder.FSType)):
		return notMounted(fmt.Sprintf("%s lies on the node's own %s (%s); if that is meant, set mount: %[2]s", s.Path, holder.Mountpoint, holder.FSType))
	case s.FSType != "" && !isOfType(holder.FSType, s.FSType):
		return notMounted(fmt.Sprintf("%s lies on %s, which is %s and not %s", s.Path, holder.Mountpoint, holder.FSType, s.FSType))
	}
	return nil
}

// confine follows the links above a root, which are the site's. The root itself
// may have been replaced by one, wherever others can write beside it.
func (s *Storage) confine() error {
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
		if parent, err := realPath(filepath.Dir(root)); err == nil && Within(path, filepath.Join(parent, filepath.Base(root))) {
			return nil
		}
	}
	return fault.Unknown(results.ReasonPolicy, "mount", fmt.Sprintf("the policy refuses the path %s, which a link leads to %s", s.Path, path))
}

// MountPoint returns the mount point of the file system that holds path.
func MountPoint(path string) (string, error) {
	holder, err := mountOf(path)
	if err != nil {
		return "", err
	}
	return holder.Mountpoint, nil
}

// mountOf touches the path before it reads the table, so that an automount is in it.
func mountOf(path string) (*mountinfo.Info, error) {
	path, err := realPath(path)
	if err != nil {
		return nil, err
	}
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fault.Unknown(results.ReasonAgent, "mount", "cannot read the table of mounts: "+err.Error())
	}
	return holderOf(table, path), nil
}

// holderOf walks the table in the order of mounting, in which a later mount hides those below it.
func holderOf(table []*mountinfo.Info, path string) *mountinfo.Info {
	holder := &mountinfo.Info{Mountpoint: "/"}
	for _, mount := range table {
		lateRoot := mount.Mountpoint == "/" && holder.Mountpoint != "/" // a pivoted root is listed after its mounts
		if Within(path, mount.Mountpoint) && !lateRoot {
			holder = mount
		}
	}
	return holder
}

func isOfType(actual, wanted string) bool {
	family, subtype, _ := strings.Cut(actual, ".")
	return wanted == actual || wanted == family || wanted == subtype || (wanted == "nfs" && actual == "nfs4")
}

// realPath resolves the links in as much of path as exists. It looks inside
// each folder, which is what wakes an automounter.
func realPath(path string) (string, error) {
	const mostLinks = 40
	return followLinks(path, new(mostLinks))
}

func followLinks(path string, linksLeft *int) (string, error) {
	_, err := os.Stat(path + "/.")
	if errors.Is(err, fs.ErrNotExist) && path != filepath.Dir(path) {
		parent, err := followLinks(filepath.Dir(path), linksLeft)
		if err != nil {
			return "", err
		}
		path = filepath.Join(parent, filepath.Base(path))
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // it is no link, so it is simply not there yet
		}
		*linksLeft--
		if *linksLeft < 0 {
			return "", &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return followLinks(filepath.Clean(target), linksLeft)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Within reports whether a clean path is folder or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}
