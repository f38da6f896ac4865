package batch

import (
	"context"
	"errors"
	"io"
	"time"

	"hpcanary/internal/lib/process"
)

// NamePrefix starts the name of every job of ours. The job's token follows it.
const NamePrefix = "hpcanary-"

// ErrUncertain marks a failed submit after which the job may exist all the same.
var ErrUncertain = errors.New("the job may have been submitted")

// System is what every batch system and compute element does with a job. Its errors are those of package fault.
type System interface {
	// Submit joins ErrUncertain to its error unless it is sure that there is no job.
	// If other jobs fill a limit on the number of jobs, its error is the warning results.ReasonBusy.
	Submit(ctx context.Context, submission Submission) (Receipt, error)
	// Jobs lists those of the sought jobs that the system still knows, and may list others of
	// our canaries. A query that fails is an error, never a shorter list.
	Jobs(ctx context.Context, sought []Ticket) ([]Job, error)
	// Cancel takes jobs that Jobs has just listed, so that it never hits an id that has been used again.
	// Only where a site lets us list nothing does it get jobs with no more than their name and id.
	Cancel(ctx context.Context, jobs []Job) error
}

// Scheduler is a batch system as a user on this host sees it. Its Jobs lists
// every canary of the account's that has not ended, whether sought or not.
type Scheduler interface {
	System
	// Ready reports whether this host could submit, without calling the controller. A fault with the
	// reason results.ReasonAgent tells discovery that the clients on this host are not this system's.
	Ready(ctx context.Context) error
	// CompleteNeeds fills in the Needs that Jobs marked as partial.
	CompleteNeeds(ctx context.Context, jobs []Job) error
	// Machine gives the queues and nodes. It leaves out the reservations and the topology.
	Machine(ctx context.Context) (Machine, error)
	// CompleteMachine adds to a machine what takes more calls to learn.
	CompleteMachine(ctx context.Context, machine *Machine) error
	// Reservations gives those that are in force or still to come.
	Reservations(ctx context.Context) ([]Reservation, error)
	// Topology says where the nodes that Machine gave lie, and which of them may share a job.
	Topology(ctx context.Context, machine Machine) (Topology, error)
	// Load says how hard the controller is working.
	Load(ctx context.Context) (Load, error)
}

// Host is what a Scheduler needs from the agent.
type Host struct {
	// Run runs a client command. Calls is how many calls that command makes to the controller.
	Run func(ctx context.Context, calls int, command process.Command) (process.Output, error)
	// Workdir holds a folder for each job, under the job's name.
	Workdir string
	// Cluster is the one to address, where the clients serve several.
	Cluster string
	// User is the account's name.
	User string
}

// Request is what a job asks of the batch system.
type Request struct {
	Queue       string        `json:"queue,omitempty"`
	Reservation string        `json:"reservation,omitempty"`
	Nodes       int           `json:"nodes"`
	Walltime    time.Duration `json:"walltime_ns"`
	// Args are the site's own arguments for the submit command.
	Args []string `json:"args,omitempty"`
	// NodeList, if set, is a host list of exactly the nodes to run on.
	NodeList string `json:"node_list,omitempty"`
	// GPUs are asked for on each node. It is zero if Args ask for them.
	GPUs Device `json:"gpus,omitzero"`
	// Parallel is Grid Engine's parallel environment, which gives SlotsPerNode on each node.
	Parallel     string `json:"parallel_environment,omitempty"`
	SlotsPerNode int    `json:"slots_per_node,omitempty"`
}

// ParsedRequest is a request whose arguments have been read. An argument that says what a field
// of Request says has been moved into that field, where a policy can limit it.
type ParsedRequest struct {
	Request
	// Cluster is the one that the arguments address, if any.
	Cluster string
	// NamesNodes means that the arguments choose or exclude nodes by name.
	NamesNodes bool
	// GPUsInArgs is set if the arguments ask for GPUs. Its count is that on each node, or 0 if they do not say.
	GPUsInArgs *Device
	// Packing is what the arguments ask of the topology.
	Packing Packing
}

// withoutArgs starts a ParsedRequest, to which a dialect adds the arguments that it keeps.
func withoutArgs(request Request) ParsedRequest {
	request.Args = nil
	return ParsedRequest{Request: request}
}

// SentAgent is the name that the agent has in the job's folder.
const SentAgent = "hpcanary-agent"

// Submission is a job to submit.
type Submission struct {
	Request
	Name, Script string
	// Programs are sent along through a compute element.
	Programs []Program
}

// Program is a file for the job's folder.
type Program struct {
	Name    string
	Content *io.SectionReader
}

// Receipt identifies an accepted job.
type Receipt struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster,omitempty"`
}

// Ticket identifies a job that is sought. Its ID is empty after an uncertain submit.
type Ticket struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
}
