package payload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// ioAction is what an IORequest asks for.
type ioAction string

const (
	actionTest         ioAction = "test"    // write a file, read it back and remove it
	actionReadShared   ioAction = "read"    // read the files that neighbours have left
	actionRemoveShared ioAction = "drop"    // remove the file that was left for them
	actionStream       ioAction = "stream"  // write as fast as possible
	actionTestTargets  ioAction = "targets" // test Lustre's storage targets one by one
	actionHoldFile     ioAction = "hold"    // keep a file open and rewrite it, for a soak
)

// IORequest is I/O for a child process to do. The agent can abandon a child that is stuck on a hung mount.
type IORequest struct {
	Storage
	Action ioAction `json:"does"`
	// Files names the shared files to leave behind, to read or to remove.
	Files []string `json:"files,omitempty"`
	// Duration is how long to stream, to keep starting on further targets, or to rest between two writes.
	Duration time.Duration `json:"for_ns,omitempty"`
	// NodeIndex and NodeCount pick this node's share of the storage targets.
	NodeIndex int `json:"turn,omitempty"`
	NodeCount int `json:"of,omitempty"`
}

// event is a line that the child prints. Each phase is announced before it starts, so that the parent can say where it hung.
type event struct {
	Phase  string          `json:"phase,omitempty"`
	Target string          `json:"target,omitempty"`
	Result *results.Result `json:"result,omitempty"`
	Ended  bool            `json:"ended,omitempty"`
}

// phaseAwaitLock is the child's wait for the mount's lock. It appears in events, and never in a result.
const phaseAwaitLock = "turn"

// childCommand starts this program again, with the request on its standard input.
func (r IORequest) childCommand() (process.Command, error) {
	self, err := os.Executable()
	if err != nil {
		return process.Command{}, err
	}
	request, err := json.Marshal(r)
	if err != nil {
		return process.Command{}, err
	}
	return process.Command{Path: self, Args: []string{"agent", "storage"}, Stdin: string(request)}, nil
}

// runInChild waits for the child until the limit. It returns at least one result.
func (r IORequest) runInChild(limit time.Duration) []results.Result {
	command, err := r.childCommand()
	if err != nil {
		return []results.Result{fault.Result(err)}
	}
	ctx, cancel := process.WithRunTime(context.Background(), limit)
	defer cancel()
	output, err := process.Run(ctx, command)
	found, last := readEvents(output.Stdout)
	timedOut := ctx.Err() != nil

	var failure *fault.Error
	switch {
	case last.Ended && len(found) > 0:
		return found
	case !timedOut && err != nil:
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test did not start: "+err.Error())
	case !timedOut:
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test died: "+output.Complaint())
	case last.Phase == "":
		failure = fault.Unknown(results.ReasonAgent, "", "the storage test did not start within "+units.FormatDuration(limit))
	case last.Phase == phaseAwaitLock:
		failure = r.lockedFault()
	default:
		failure = hungFault(r.Path, last.Phase, limit)
	}
	result := results.Result{Target: last.Target, Finding: failure.Finding, Seconds: units.Elapsed(limit)}
	if last.Target != "" {
		result = results.WithScope(result, results.ScopeStorageTarget)
	}
	return append(found, result)
}

// readEvents returns the results in a child's output, and the last event that it printed.
func readEvents(output string) (found []results.Result, last event) {
	for line := range strings.Lines(output) {
		var next event
		if json.Unmarshal([]byte(line), &next) != nil {
			continue
		}
		last = next
		if next.Result != nil {
			found = append(found, *next.Result)
		}
	}
	return found, last
}

// lockedFault is for a test that did not get the mount's lock in time.
func (s *Storage) lockedFault() *fault.Error {
	if isLockSuspended(cmp.Or(s.Mount, s.Path)) {
		return fault.Unknown(results.ReasonUntested, phaseMount, "an earlier test of "+s.Path+" is suspended, so no other was started")
	}
	return fault.Fail(results.ReasonHung, phaseMount, "an earlier test of "+s.Path+" is still stuck, so no other was started")
}

func hungFault(path, phase string, limit time.Duration) *fault.Error {
	message := fmt.Sprintf("%s: %s had not returned after %s", path, phase, units.FormatDuration(limit))
	return fault.Fail(results.ReasonHung, phase, message)
}

// startChild returns the child's events as they come. The channel is closed when the child ends.
// The child is killed when ctx ends.
func (r IORequest) startChild(ctx context.Context) (<-chan event, error) {
	command, err := r.childCommand()
	if err != nil {
		return nil, err
	}
	reader, writer := io.Pipe()
	child := command.Prepare()
	child.Stdout = writer
	go func() {
		_, err := process.Supervise(ctx, child)
		_ = writer.CloseWithError(err) // it never fails
	}()

	events := make(chan event)
	go func() {
		defer close(events)
		defer reader.Close()
		decoder := json.NewDecoder(reader)
		for {
			var next event
			if decoder.Decode(&next) != nil {
				return
			}
			select {
			case events <- next:
			case <-ctx.Done():
				return
			}
		}
	}()
	return events, nil
}
