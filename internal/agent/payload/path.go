package payload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// ExpandHome turns a path that starts with "~/" into an absolute one.
func ExpandHome(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		if home, err := os.UserHomeDir(); err == nil {
			return strings.TrimSuffix(strings.TrimSuffix(home, "/")+"/"+rest, "/") // not cleaned, so that a .. is seen
		}
	}
	return path
}

func ValidatePath(path string) error {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path || strings.ContainsAny(path, "\x00\n") {
		return fmt.Errorf("%q is not a plain absolute path, without .. in it", path)
	}
	return nil
}
