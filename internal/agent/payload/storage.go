package payload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// StorageBlock is the unit of a test file's size. Direct I/O needs whole blocks.
const StorageBlock = 4096

// Storage is a test of one folder of a file system.
type Storage struct {
	Path string `json:"path"`
	// Mount is the mount point that must hold Path. Without it, any that is not plainly local will do.
	Mount  string `json:"mount,omitempty"`
	FSType string `json:"fstype,omitempty"`
	// UsualMount is the mount point that has held Path before, where there is no Mount.
	UsualMount string `json:"usual_mount,omitempty"`
	Bytes      int    `json:"bytes"`
	// Roots, if any, are the folders that Path must not leave by a link, and the only ones that may be made.
	Roots []string `json:"roots,omitempty"`
	// Retired are storage targets that do not count, and Covered those that another job has tested.
	Retired []string `json:"retired,omitempty"`
	Covered []string `json:"covered,omitempty"`
	// Scaling also measures the rate of more and more nodes at once.
	Scaling bool `json:"scaling,omitempty"`
}

// MaxStorageBytes bounds a test file, whatever the site allows.
const MaxStorageBytes = 1 << 30

func (s *Storage) Validate(Where) error {
	s.Path = ExpandHome(s.Path)
	s.Mount = ExpandHome(s.Mount)
	if s.Bytes <= 0 || s.Bytes > MaxStorageBytes || s.Bytes%StorageBlock != 0 {
		return fmt.Errorf("%d bytes is not a size for a storage test", s.Bytes)
	}
	return ValidatePath(s.Path)
}

func (s *Storage) Admit(grants *Grants, _ Where) error {
	if !slices.ContainsFunc(grants.Paths, func(root string) bool { return Within(s.Path, root) }) {
		return Refusal("the path", s.Path, "paths")
	}
	s.Roots = grants.Paths // links are followed where the test runs, by a process that may hang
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
		return 3*limit + 3*lateness
	}
	return 2*limit + 3*lateness
}

func (s *Storage) Run(ctx context.Context, node Node) []results.Result {
	return s.test(ctx, node.Limit, node.Place)
}

// StoragePhases lists the steps of a storage test.
func StoragePhases() []string {
	return []string{"mount", "create", "write", "fsync", "read", "compare", "stat", "unlink"}
}

// test returns the node's own result, without a target, and then those of any
// storage targets. It never touches the file system itself, so it returns even if that hangs.
func (s *Storage) test(ctx context.Context, limit time.Duration, place Place) []results.Result {
	started := time.Now()
	self := &peer{Place: place}
	first := IORequest{Storage: *s, Does: testFile}
	if place.Nodes > 1 {
		first.Files = []string{sharedPrefix(place.Node) + place.Token}
	}
	own := first.supervise(limit)[0]
	left := limit - time.Since(started)
	if place.Nodes > 1 {
		s.share(ctx, self, first.Files[0], started.Add(limit), &own)
		if s.Scaling {
			s.scale(ctx, self, limit, &own)
		}
	}
	if fstype, _ := own.Notes.Get(results.NoteFSType); own.Status.Up() && isOfType(fstype, "lustre") && ctx.Err() == nil {
		return s.withTargets(own, left, place)
	}
	return []results.Result{own}
}

// supervise leaves the errand to a child, which can be abandoned. It returns at least one result.
func (e IORequest) supervise(limit time.Duration) (found []results.Result) {
	self, err := os.Executable()
	if err != nil {
		return []results.Result{fault.Result(err)}
	}
	order, err := json.Marshal(e)
	if err != nil {
		return []results.Result{fault.Result(err)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	output, err := process.Run(ctx, process.Command{Path: self, Args: []string{"agent", "storage"}, Stdin: string(order)})
	var last event
	for line := range strings.Lines(output.Stdout) {
		var next event
		if json.Unmarshal([]byte(line), &next) == nil {
			last = next
			if next.Result != nil {
				found = append(found, *next.Result)
			}
		}
	}
	var failure *fault.Error
	switch {
	case last.Ended && len(found) > 0:
		return found
	case ctx.Err() == nil && err != nil:
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test did not start: "+err.Error())
	case ctx.Err() == nil:
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test died: "+output.Complaint())
	case last.Phase == "":
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test did not start within "+units.FormatDuration(limit))
	case last.Phase == awaitingTurn:
		failure = fault.Fail(results.ReasonHung, "mount", "an earlier test of "+e.Path+" is still stuck, so no other was started")
	default:
		failure = fault.Fail(results.ReasonHung, last.Phase, fmt.Sprintf("%s: %s had not returned after %s", e.Path, last.Phase, units.FormatDuration(limit)))
	}
	result := results.Result{Finding: failure.Finding, Seconds: units.Elapsed(limit)}
	result.Target = last.Target
	if last.Target != "" {
		result = results.WithScope(result, results.ScopeStorageTarget)
	}
	return append(found, result)
}
