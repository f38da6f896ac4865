// Package version says which build this is.
package version

import "runtime/debug"

// release is set at link time, with -X hpcanary/internal/lib/version.release=1.2.3.
var release string

// String returns the release, or else what the Go toolchain knows of the source.
func String() string {
	if release != "" {
		return release
	}
	info, ok := debug.ReadBuildInfo()
	if ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
