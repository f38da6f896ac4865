package payload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	// StorageBlock is the unit of a test file's size. Direct I/O needs whole blocks.
	StorageBlock = 4096
	// MaxStorageBytes bounds a test file, whatever the site allows.
	MaxStorageBytes = 1 << 30
)

// Storage is a test of one folder of a file system.
type Storage struct {
	Path string `json:"path"`
	// Mount is the mount point that must hold Path, or a link into it. Without it, any mount that is not plainly local will do.
	Mount  string `json:"mount,omitempty"`
	FSType string `json:"fstype,omitempty"`
	// UsualMount is the mount point that has held Path before. It is used only where Mount names no mount point.
	UsualMount string `json:"usual_mount,omitempty"`
	Bytes      int    `json:"bytes"`
	// Roots, if set, are the folders that a link must not lead Path out of. No other folder may be created.
	Roots []string `json:"roots,omitempty"`
	// Retired are storage targets that do not count. Covered are those that another job has tested.
	Retired []string `json:"retired,omitempty"`
	Covered []string `json:"covered,omitempty"`
	// Scaling also measures the write rate while more and more nodes write at once.
	Scaling bool `json:"scaling,omitempty"`
	// Staggered keeps a file system that hangs from being tried on more than a few of the job's nodes.
	Staggered bool `json:"staggered,omitempty"`
}

func (s *Storage) Validate(Where) error {
	s.Path = ExpandHome(s.Path)
	s.Mount = ExpandHome(s.Mount)
	if s.Bytes <= 0 || s.Bytes > MaxStorageBytes || s.Bytes%StorageBlock != 0 {
		return fmt.Errorf("%d bytes is not a size for a storage test", s.Bytes)
	}
	return ValidatePath(s.Path)
}

func (s *Storage) Admit(grants *Grants, _ Where) error {
	holdsPath := func(root string) bool { return Within(s.Path, root) }
	if !slices.ContainsFunc(grants.Paths, holdsPath) {
		return Refusal("the path", s.Path, "paths")
	}
	// Following links could hang, so the child process checks later where they lead.
	s.Roots = grants.Paths
	return cmp.Or(
		AdmitListed("the mount", s.Mount, "mounts", grants.Mounts),
		AdmitAmount("a file", "max_file_size", float64(s.Bytes), float64(grants.MaxFileSize), units.Bytes),
	)
}

func (s *Storage) Grant(grants *Grants, _ Where) {
	Allow(&grants.Paths, s.Path)
	Allow(&grants.Mounts, s.Mount)
	grants.MaxFileSize = max(grants.MaxFileSize, s.Bytes)
}

// Longest allows for a node that has to wait out a neighbour's limit.
func (s *Storage) Longest(limit time.Duration, nodes int) time.Duration {
	switch {
	case nodes == 1:
		return limit
	case s.Scaling:
		return 3*limit + 3*startSkew
	case s.Staggered:
		return 2*limit + 2*startSkew + longestStagger(limit)
	}
	return 2*limit + 3*startSkew
}

// Run returns the node's own result, without a target, and then those of any storage targets.
// It leaves all I/O to child processes, so it returns even if the file system hangs.
func (s *Storage) Run(ctx context.Context, node Node) []results.Result {
	place := node.Place
	hasPeers := place.Nodes > 1
	self := &peer{Place: place}
	if s.Staggered && !self.awaitGuide(ctx, node.Limit) {
		self.announceNoFile(true)
		untried := fault.Unknown(results.ReasonUntested, "", "not tried: a node that went first has not come back")
		return []results.Result{fault.Result(untried)}
	}
	deadline := time.Now().Add(node.Limit)

	request := IORequest{Storage: *s, Action: actionTest}
	if hasPeers {
		request.Files = []string{sharedPrefix(place.Node) + place.Token}
	}
	own := request.runInChild(node.Limit)[0]
	timeLeft := time.Until(deadline)

	if hasPeers {
		s.testSharing(ctx, self, request.Files[0], deadline, &own)
		if s.Scaling {
			s.testScaling(ctx, self, node.Limit, &own)
		}
	}
	fstype, _ := own.Notes.Get(results.NoteFSType)
	if own.Status.Up() && isOfType(fstype, "lustre") && ctx.Err() == nil {
		return s.addLustreTargets(own, timeLeft, place)
	}
	return []results.Result{own}
}

// The phases of a storage test.
const (
	phaseMount   = "mount"
	phaseCreate  = "create"
	phaseWrite   = "write"
	phaseFsync   = "fsync"
	phaseRead    = "read"
	phaseCompare = "compare"
	phaseStat    = "stat"
	phaseUnlink  = "unlink"
)

const valueWriteRate = "write_rate"

// StoragePhases lists the steps of a storage test.
func StoragePhases() []string {
	return []string{phaseMount, phaseCreate, phaseWrite, phaseFsync, phaseRead, phaseCompare, phaseStat, phaseUnlink}
}
