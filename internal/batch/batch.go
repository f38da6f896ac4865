// Package batch speaks the batch systems' dialects. It runs on the cluster, in the agent.
package batch

import (
	"context"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/process"
)

// NamePrefix starts the name of every job of ours. The job's token follows it.
const NamePrefix = "hpcanary-"

// ErrUncertain marks a failed submit after which the job may exist all the same.
var ErrUncertain = errors.New("the job may have been submitted")

// System is one batch system as a user on this host sees it. Its errors are faults.
type System interface {
	// Ready reports whether this host could submit, without calling the controller.
	Ready(ctx context.Context) error
	Submit(ctx context.Context, submission Submission) (Receipt, error)
	// Jobs lists this account's canaries, with those that ended lately if the system keeps them.
	Jobs(ctx context.Context) ([]Job, error)
	// CompleteNeeds fills in what Jobs left partial.
	CompleteNeeds(ctx context.Context, jobs []Job) error
	// Machine leaves the reservations out.
	Machine(ctx context.Context) (Machine, error)
	Reservations(ctx context.Context) ([]Reservation, error)
	// Groups gives the nodes of each leaf switch or block.
	Groups(ctx context.Context) ([]Group, error)
	Load(ctx context.Context) (Load, error)
	// Cancel takes jobs that Jobs has just listed, so that no recycled id is hit.
	Cancel(ctx context.Context, jobs []Job) error
}

// Host is what a System needs from the agent.
type Host struct {
	// Run runs a client command and counts the calls that it makes to the controller.
	Run func(ctx context.Context, calls int, command process.Command) (process.Output, error)
	// Workdir holds a folder for each job, under the job's name.
	Workdir string
	// Cluster is the one to address, where the clients serve several.
	Cluster string
}

// Dialect is what is known of a batch system without asking it.
type Dialect struct {
	Name string
	Open func(Host) System
	// Client is a command whose presence on PATH shows that the others are there.
	Client string
	// Disturbs reports whether an inherited environment variable would upset the clients.
	Disturbs func(variable string) bool
	// ReadArgs refuses submit arguments that would break a canary, and says what the others mean.
	ReadArgs func(Request) (Reading, error)
	// Node, Rank and Nodes (a host list, in the order of ranks) are shell text that expands inside a job.
	Node, Rank, Nodes string
	// MPILauncher starts one rank on each node of a job.
	MPILauncher string
	// Launch returns shell text that runs command once on each node of the job.
	Launch func(nodes int, command string) string
	// Blame reads a launcher's complaints: the nodes whose part exited with an error, and those that it could not reach.
	Blame func(said string) (exited, unreached []string)
	// Drain returns a command for an operator to paste. It is nil where there is none.
	Drain func(cluster, nodes, reason string) string
	// SingleHost means that all of a job's nodes are the submitting host.
	SingleHost bool
	// HasController means that there is a Load to ask for.
	HasController bool
	Costs         Costs
}

// Costs are the calls to the controller that each query makes.
type Costs struct{ Jobs, Machine, Reservations, Groups, Load int }

// Look is the cost of all that is asked about a waiting job.
func (c Costs) Look() int { return c.Jobs + c.Machine + c.Reservations }

var dialects = []Dialect{slurmDialect, localDialect}

// Names lists the supported batch systems.
func Names() []string {
	names := make([]string, len(dialects))
	for i, dialect := range dialects {
		names[i] = dialect.Name
	}
	return names
}

// Find returns the dialect of that name.
func Find(name string) (Dialect, bool) {
	if i := slices.Index(Names(), name); i >= 0 {
		return dialects[i], true
	}
	return Dialect{}, false
}

// Request is what a job asks of the batch system.
type Request struct {
	Queue       string        `json:"queue,omitempty"`
	Reservation string        `json:"reservation,omitempty"`
	Nodes       int           `json:"nodes"`
	Walltime    time.Duration `json:"walltime_ns"`
	Args        []string      `json:"args,omitempty"`
	// NodeList, if set, is a host list of exactly the nodes to run on.
	NodeList string `json:"node_list,omitempty"`
}

// Reading is a request in which arguments have given way to the fields that say the same.
type Reading struct {
	Request
	// Cluster is the one that the arguments address, if any.
	Cluster string
	// NamesNodes means that the arguments choose or exclude nodes by name.
	NamesNodes bool
}

// Submission is a job to submit.
type Submission struct {
	Request
	Name, Script string
}

// Receipt identifies an accepted job.
type Receipt struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster,omitempty"`
}
