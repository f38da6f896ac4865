package remote

import (
	"hpcanary/internal/agent/payload"
)

// WorkdirMount is the mount point that should hold the workdir on every login node.
type WorkdirMount string

// MountOfWorkdir returns the deepest of the mount points that the nodes gave for the workdir.
// A node that has lost the mount gives one further up.
func MountOfWorkdir[Answer any](answers []Answer, mountOf func(Answer) string) (deepest WorkdirMount) {
	for _, answer := range answers {
		if mount := WorkdirMount(mountOf(answer)); len(mount) > len(deepest) {
			deepest = mount
		}
	}
	return deepest
}

// IsMissingAt reports whether a node that gave this mount point has lost the mount.
// Such a node has only the bare folder, where no job would find its files.
func (m WorkdirMount) IsMissingAt(given string) bool {
	return given != "" && given != string(m) && payload.Within(string(m), given)
}
