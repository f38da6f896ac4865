package agent

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// cancelSpread is how long a failure waits before it is reported. A cancelled job's processes get their signals one after another,
// and the death of a command or a peer that got its own first is no fault of the node.
const cancelSpread = time.Second

// RunTasks does one node's part of the job in folder, and writes a report as each task ends.
func RunTasks(folder string, rank int, nodeName string, out io.Writer) error {
	order, err := readOrder(folder)
	if unknown, isUnknown := errors.AsType[unknownOrderError](err); isUnknown {
		return unknown.report(out, nodeName)
	}
	if err != nil {
		return err
	}
	// Catching SIGTERM lets a cancelled job remove its test files.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	clock := process.StartClock(ctx)
	for i, task := range order.Tasks {
		node := order.nodeFor(folder, i)
		node.Place = order.placeOf(rank, nodeName)
		node.StatusPrefix = statusPrefixOf(folder, i)
		node.Beat = func(beat payload.Heartbeat) { writeBeat(filepath.Join(folder, beatFile(rank)), order.Token, beat) }
		_, suspendedBefore := clock.Read()
		run := runTask
		if order.Launches() && needsOf(task).ownLaunch {
			run = runRefusingLaunchers
		}
		found := run(ctx, task, node, order.Log)
		if found[0].Status == results.Fail {
			process.Pause(ctx, cancelSpread)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		_, suspended := clock.Read()
		found = task.Discount(found, suspended-suspendedBefore)
		found[0].Target = nodeName
		if !needsOf(task).noImageNotes && !needsOf(order.Tasks[0]).describesImage {
			payload.NoteImage(&found[0])
		}
		report := Report{Node: nodeName, Task: &i, Results: found}
		if order.RunsOnceForAll() {
			report.Nodes = jobNodes()
		}
		if err := WriteReport(out, order.Token, report); err != nil {
			return err
		}
		if file, isFile := out.(*os.File); isFile && i+1 < len(order.Tasks) {
			_ = file.Sync() // so that the prober can read it before the next task ends
		}
	}
	return nil
}

// jobNodesVariable is how the step script passes on the batch system's list of the job's nodes.
const jobNodesVariable = "HPCANARY_JOB_NODES"

// jobNodes is empty if the list cannot be read.
func jobNodes() string {
	names, _ := hostlist.Expand(os.Getenv(jobNodesVariable))
	return hostlist.Fold(names)
}

// placeOf numbers a node by its position in the job's node list, or by its rank if it is in no such list.
func (o *taskOrder) placeOf(rank int, nodeName string) payload.Place {
	place := payload.Place{
		Index:    rank,
		Nodes:    o.Reporters(),
		Node:     nodeName,
		Token:    o.Token,
		Loopback: o.Loopback,
	}
	named, _ := hostlist.Expand(o.NodeList) // the order has been validated
	if i := slices.Index(named, nodeName); i >= 0 {
		place.Index = i
	}
	return place
}

// measure runs a payload on this login node.
func (s *server) measure(ctx context.Context, reply *Reply) error {
	task := *s.Measure
	node := payload.Node{Place: payload.Place{Nodes: 1}, Folder: s.Site.Workdir, Setup: s.Site.Setup}
	if needsOf(task).siteEnvironment {
		env, err := environmentWith(ctx, "", s.Site.Setup)
		if err != nil {
			return err
		}
		node.Env = env
	}
	reply.Results = runTask(ctx, task, node, s.policy.logPath())
	payload.NoteImage(&reply.Results[0])
	return nil
}

// runTask runs a task, and logs it if the policy refused it there. That happens to a path
// whose symbolic links lead out of the policy, which shows only on the node.
func runTask(ctx context.Context, task payload.Task, node payload.Node, policyLog string) []results.Result {
	found := task.Run(ctx, node)
	if found[0].Reason == results.ReasonPolicy {
		logRefusal(policyLog, found[0].Message)
	}
	return found
}

// RunIORequest is the main function of the child process that does a storage test's I/O.
func RunIORequest(in io.Reader, out io.Writer) error {
	// A cancelled job or a lost parent should not leave the test file behind.
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var request payload.IORequest
	if err := json.NewDecoder(in).Decode(&request); err != nil {
		return err
	}
	request.Run(out)
	return nil
}
