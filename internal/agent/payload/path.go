package payload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// ExpandHome turns a path that starts with "~/" into an absolute one.
// It does not clean the path, so that ValidatePath still sees a ".." in it.
func ExpandHome(path string) string {
	rest, inHome := strings.CutPrefix(path, "~/")
	if !inHome {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	expanded := strings.TrimSuffix(home, "/") + "/" + rest
	return strings.TrimSuffix(expanded, "/")
}

// ValidatePath accepts only a clean absolute path on one line.
func ValidatePath(path string) error {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path || strings.ContainsAny(path, "\x00\n") {
		return fmt.Errorf("%q is not a plain absolute path, without .. in it", path)
	}
	return nil
}

// Within reports whether a clean path is folder or lies below it.
func Within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

// realPath resolves the links in as much of path as exists. It looks inside
// each folder, which is what wakes an automounter.
func realPath(path string) (string, error) {
	linksLeft := 40
	return followLinks(path, &linksLeft)
}

func followLinks(path string, linksLeft *int) (string, error) {
	_, err := os.Stat(path + "/.")
	if err == nil {
		return filepath.EvalSymlinks(path)
	}
	isRoot := path == filepath.Dir(path)
	if !errors.Is(err, fs.ErrNotExist) || isRoot {
		return "", err
	}

	// The path is missing, or is a link to something that is.
	parent, err := followLinks(filepath.Dir(path), linksLeft)
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil {
		return path, nil //nolint:nilerr // it is not a link, so it is simply not there yet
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
