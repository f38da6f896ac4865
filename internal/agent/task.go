package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"hpcanary/internal/fault"
	"hpcanary/internal/lookup"
	"hpcanary/internal/payload"
	"hpcanary/internal/process"
	"hpcanary/internal/units"
	"hpcanary/results"
)

// taskOrder is what the agent on the login node leaves for those on a job's nodes.
type taskOrder struct {
	Token    string `json:"token"`
	Nodes    int    `json:"nodes"`
	Loopback bool   `json:"loopback"`
	Task     *Task  `json:"task"`
	// Log is the policy's, for a path that is refused only on the node.
	Log string `json:"log,omitempty"`
}

// RunTask does one node's part of the job in folder, and writes its report.
func RunTask(folder string, rank int, node string, out io.Writer) error {
	text, err := os.ReadFile(filepath.Join(folder, orderFile))
	if err != nil {
		return err
	}
	var order taskOrder
	if err := json.Unmarshal(text, &order); err != nil || order.Task == nil {
		return fmt.Errorf("%s holds no task", folder)
	}
	ctx, cancel := context.WithTimeout(context.Background(), order.Task.Limit)
	defer cancel()
	report := Report{Node: node}
	if order.Task.Fabric != nil {
		report.Results = order.Task.Fabric.Test(ctx, payload.Place{
			Rank: rank, Nodes: order.Nodes, Node: node, Token: order.Token, Folder: folder, Loopback: order.Loopback,
		})
	} else {
		report.Results = []results.Result{order.Task.runAlone(ctx, nil, order.Log)}
		report.Results[0].Target = node
	}
	return writeFramed(out, proofPrefix(order.Token)+"report ", report)
}

// measure runs a payload on this login node.
func (s *server) measure(ctx context.Context, reply *Reply) (err error) {
	var env environment
	if s.Measure.Command != nil {
		if env, err = environmentWith(ctx, "", s.Site.Setup); err != nil {
			return err
		}
	}
	reply.Result = new(s.Measure.runAlone(ctx, env, s.policy.logPath()))
	return nil
}

// runAlone runs a payload that needs no other node. A nil env is this process's own.
func (t *Task) runAlone(ctx context.Context, env environment, log string) results.Result {
	ctx, cancel := context.WithTimeout(ctx, t.Limit)
	defer cancel()
	switch {
	case t.Lookup != nil:
		return lookup.Ask(ctx, *t.Lookup)
	case t.Command != nil:
		return t.Command.Run(ctx, "", env)
	}
	result := t.superviseStorage(ctx)
	if result.Reason == results.ReasonPolicy {
		logRefusal(log, result.Message)
	}
	return result
}

// superviseStorage leaves the I/O to a child, which can be abandoned if it hangs.
func (t *Task) superviseStorage(ctx context.Context) results.Result {
	self, err := os.Executable()
	if err != nil {
		return fault.Result(err)
	}
	spec, err := json.Marshal(t.Storage)
	if err != nil {
		return fault.Result(err)
	}
	output, err := process.Run(ctx, process.Command{Path: self, Args: []string{"agent", "storage"}, Stdin: string(spec)})
	lines := strings.Split(strings.TrimSpace(output.Stdout), "\n")
	last := lines[len(lines)-1]
	var result results.Result
	switch {
	case json.Unmarshal([]byte(last), &result) == nil:
		return result
	case ctx.Err() == nil && err != nil:
		return fault.Result(fault.Unknown(results.ReasonAgent, "", "the storage test did not start: "+err.Error()))
	case ctx.Err() == nil:
		return fault.Result(fault.Unknown(results.ReasonAgent, "", "the storage test died: "+output.Complaint()))
	case last == "":
		return fault.Result(fault.Unknown(results.ReasonAgent, "", "the storage test did not start within "+units.FormatDuration(t.Limit)))
	case last == awaitingTurn:
		result = fault.Result(fault.Fail(results.ReasonHung, "mount", "an earlier test of "+t.Storage.Path+" is still stuck, so no other was started"))
	default:
		result = fault.Result(fault.Fail(results.ReasonHung, last, fmt.Sprintf("%s: %s had not returned after %s", t.Storage.Path, last, units.FormatDuration(t.Limit))))
	}
	result.Seconds = units.Elapsed(t.Limit)
	return result
}

const awaitingTurn = "turn"

// TestStorage is the child of superviseStorage. It writes a line before each
// phase, and then its result.
func TestStorage(in io.Reader, out io.Writer) error {
	// A cancelled job or a lost parent should not leave the test file behind.
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var storage payload.Storage
	if err := json.NewDecoder(in).Decode(&storage); err != nil {
		return err
	}
	announce := func(phase string) { fmt.Fprintln(out, phase) }
	announce(awaitingTurn)
	return json.NewEncoder(out).Encode(storage.Test(announce))
}
