package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// taskOrder is what the agent on the login node leaves for those on a job's nodes. Through a compute
// element the prober sends it, perhaps to an agent of another version.
type taskOrder struct {
	Protocol int `json:"protocol"`
	Job
	Loopback bool `json:"loopback"`
	// Unbuilt says, by task, why its MPI program is not there.
	Unbuilt map[int]string `json:"unbuilt,omitempty"`
	// Log is the policy's, for a path that is refused only on the node.
	Log string `json:"log,omitempty"`
}

// unknownOrder is the error of an order that this version cannot carry out. It holds what every version can read of one.
type unknownOrder struct {
	cause error
	Token string            `json:"token"`
	Tasks []json.RawMessage `json:"tasks"`
}

func (u unknownOrder) Error() string { return u.cause.Error() }

// report gives the cause for each task, as a node that reports nothing would be blamed.
func (u unknownOrder) report(out io.Writer, node string) (err error) {
	refusal := fault.Result(fault.Unknown(results.ReasonAgent, "run", u.Error()))
	refusal.Target = node
	for i := range u.Tasks {
		err = errors.Join(err, WriteReport(out, u.Token, Report{Node: node, Task: &i, Results: []results.Result{refusal}}))
	}
	return err
}

func readOrder(folder string) (order taskOrder, err error) {
	text, err := os.ReadFile(filepath.Join(folder, orderFile))
	if err != nil {
		return order, err
	}
	if err := decodeStrictly(text, &order); err != nil {
		unknown := unknownOrder{cause: err}
		if json.Unmarshal(text, &unknown) != nil {
			return order, err
		}
		return order, unknown
	}
	return order, order.validate() // behind a compute element, this is the first to see the account's home
}

func cardsOf(folder string, task int) string { return filepath.Join(folder, fmt.Sprint("card.", task)) }

// RunTasks does one node's part of the job in folder, and writes a report as each task ends.
func RunTasks(folder string, rank int, node string, out io.Writer) error {
	order, err := readOrder(folder)
	if unknown, is := errors.AsType[unknownOrder](err); is {
		return unknown.report(out, node)
	} else if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM) // a cancelled job still removes its files
	defer stop()
	place := payload.Place{Index: rank, Nodes: order.Reporters(), Node: node, Token: order.Token, Loopback: order.Loopback}
	if named, _ := hostlist.Expand(order.NodeList); slices.Contains(named, node) {
		place.Index = slices.Index(named, node)
	}
	beat := func(beat payload.Beat) {
		writeBeat(filepath.Join(folder, fmt.Sprint(beatFile, rank)), order.Token, beat)
	}
	for i, task := range order.Tasks {
		place.Cards = cardsOf(folder, i)
		found := runTask(ctx, task, payload.Node{Place: place, MPIFiles: mpiFilesOf(folder, i), Beat: beat}, order.Log)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		found[0].Target = node
		if !needsOf(task).noImageNotes && !needsOf(order.Tasks[0]).describesImage {
			payload.NoteImage(&found[0])
		}
		if err := WriteReport(out, order.Token, Report{Node: node, Task: &i, Results: found}); err != nil {
			return err
		}
	}
	return nil
}

// measure runs a payload on this login node.
func (s *server) measure(ctx context.Context, reply *Reply) (err error) {
	var env environment
	if needsOf(*s.Measure).siteEnvironment {
		env, err = environmentWith(ctx, "", s.Site.Setup)
		if err != nil {
			return err
		}
	}
	reply.Results = runTask(ctx, *s.Measure, payload.Node{Place: payload.Place{Nodes: 1}, Env: env}, s.policy.logPath())
	payload.NoteImage(&reply.Results[0])
	return nil
}

// runTask logs a path that the policy refuses only on the node, where its links can be followed.
func runTask(ctx context.Context, task payload.Task, node payload.Node, policyLog string) []results.Result {
	found := task.Run(ctx, node)
	if found[0].Reason == results.ReasonPolicy {
		logRefusal(policyLog, found[0].Message)
	}
	return found
}

// RunIORequest is the child that does a storage test's I/O.
func RunIORequest(in io.Reader, out io.Writer) error {
	// A cancelled job or a lost parent should not leave the test file behind.
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var errand payload.IORequest
	err := json.NewDecoder(in).Decode(&errand)
	if err == nil {
		errand.Run(out)
	}
	return err
}
