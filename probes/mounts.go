package probes

import (
	"fmt"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// usualMount is the mount that a storage check has been seen to test, where its config names no mount point.
type usualMount struct {
	Point  string `json:"point"`
	FSType string `json:"fstype"`
}

// mountMemory holds a check's usual mount. Its key has the path, so that a check which moves starts afresh.
type mountMemory struct {
	key string
	// named is the config's mount. It may turn out to be a link into a mount, and so name no mount point.
	named string
}

func newMountMemory(check *config.Check, storage *payload.Storage) *mountMemory {
	if storage.FSType != "" || check.Cluster == nil {
		return nil
	}
	key := fmt.Sprintf("mount/%s/%s:%s", check.Name, check.Cluster.Name, storage.Path)
	if storage.Mount != "" {
		key += ":" + storage.Mount
	}
	return &mountMemory{key: key, named: storage.Mount}
}

// mountOf gives the mount that a node tested, if its test worked and the config does not name that mount.
func (m *mountMemory) mountOf(result results.Result) (usualMount, bool) {
	point, isKnown := result.Notes.Get(results.NoteMount)
	fstype, _ := result.Notes.Get(results.NoteFSType)
	isNamed := m.named != "" && payload.Within(point, m.named)
	isUsable := isKnown && !isNamed && result.Status.Up() && results.ScopeOf(result) == results.ScopeNode
	return usualMount{Point: point, FSType: fstype}, isUsable
}

// hides reports whether this mount covers the other. A path that is found on the other has then lost this one.
func (m usualMount) hides(other usualMount) bool {
	if m.Point == other.Point {
		return payload.IsSharedType(m.FSType) && !payload.IsSharedType(other.FSType)
	}
	return m.Point != "" && payload.Within(m.Point, other.Point)
}

// ReviewMounts learns the deepest mount that the results were on, and fails those that were on the bare folder below it.
func (c *Check) ReviewMounts(memory store.Memory, seen []results.Result) {
	if c.mounts == nil {
		return
	}
	known, _ := store.LoadMemo[usualMount](memory, c.mounts.key) // without the memo it is learned again
	usual := known
	for _, result := range seen {
		mount, isKnown := c.mounts.mountOf(result)
		if isKnown && (usual.Point == "" || mount.hides(usual)) {
			usual = mount
		}
	}
	if usual != known {
		store.SaveMemo(memory, c.mounts.key, usual)
	}
	for i, result := range seen {
		mount, isKnown := c.mounts.mountOf(result)
		if isKnown && usual.hides(mount) {
			seen[i].Finding = payload.LostMount(usual.Point, mount.Point, mount.FSType).Finding
			seen[i].Values = nil
		}
	}
}

// withUsualMount lets the agent refuse the bare folder before it writes there.
// It leaves the task alone for an agent that may be of an older release, which would not know the field.
func (m *mountMemory) withUsualMount(round Round, task payload.Task) payload.Task {
	if m == nil || round.Memory == nil || round.Cluster.Config.Agent != "" || round.Cluster.Config.AgentBinary != "" {
		return task
	}
	usual, _ := store.LoadMemo[usualMount](round.Memory, m.key) // without the memo it is learned again
	storage := *task.Storage
	storage.UsualMount = usual.Point
	task.Storage = &storage
	return task
}
