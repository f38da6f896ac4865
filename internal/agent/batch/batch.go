// Package batch speaks the dialects of batch systems, on the cluster.
package batch

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// NamePrefix starts the name of every job of ours. The job's token follows it.
const NamePrefix = "hpcanary-"

// ErrUncertain marks a failed submit after which the job may exist all the same.
var ErrUncertain = errors.New("the job may have been submitted")

// System is what every dialect does with a job. Its errors are faults.
type System interface {
	Submit(ctx context.Context, submission Submission) (Receipt, error)
	// Jobs lists those of the sought that the system still knows, and may list others of
	// our canaries. A query that fails is an error, never a shorter list.
	Jobs(ctx context.Context, sought []Ticket) ([]Job, error)
	// Cancel takes jobs that Jobs has just listed, so that no recycled id is hit.
	Cancel(ctx context.Context, jobs []Job) error
}

// Ticket is what is known of a job. Its ID is empty after an uncertain submit.
type Ticket struct {
	Name string `json:"name"`
	ID   string `json:"id,omitempty"`
}

// Scheduler is a batch system as a user on this host sees it. Its Jobs lists
// every canary of the account's that has not ended, whether sought or not.
type Scheduler interface {
	System
	// Ready reports whether this host could submit, without calling the controller.
	Ready(ctx context.Context) error
	// CompleteNeeds fills in what Jobs left partial.
	CompleteNeeds(ctx context.Context, jobs []Job) error
	// Machine leaves the reservations out.
	Machine(ctx context.Context) (Machine, error)
	Reservations(ctx context.Context) ([]Reservation, error)
	// Groups gives the nodes of each leaf switch or block.
	Groups(ctx context.Context) ([]Group, error)
	Load(ctx context.Context) (Load, error)
}

// Host is what a Scheduler needs from the agent.
type Host struct {
	// Run runs a client command and counts the calls that it makes to the controller.
	Run func(ctx context.Context, calls int, command process.Command) (process.Output, error)
	// Workdir holds a folder for each job, under the job's name.
	Workdir string
	// Cluster is the one to address, where the clients serve several.
	Cluster string
	// User is the account's name.
	User string
}

// Dialect is what is known of a batch system without asking it.
type Dialect struct {
	Name string
	Open func(Host) Scheduler
	// Client is a command whose presence on PATH shows that the others are there.
	Client string
	// Install says where discovery looks for the clients when they are not on PATH.
	Install Install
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
	// SubmitLimit is words of a refusal which mean that the account has too many jobs.
	SubmitLimit []string
	// Entitlement asks what the account's jobs should name. It is nil where the system cannot say.
	Entitlement func(context.Context, Host) Entitlement

	// AccountPrefix starts the one submit argument that names the account to charge. If it is empty, the arguments are -A NAME.
	AccountPrefix string

	// UsesSacctmgr means that a site limits an account's jobs with sacctmgr. The access kit then suggests such limits.
	UsesSacctmgr bool
	// CarriesEnvironment means that a job gets the variables of its submit.
	CarriesEnvironment bool
	// EndsLate means that how a job ended may be told only some time after it has left the queue.
	EndsLate bool
	// NeedsParallel means that a job has several nodes only through Request.Parallel.
	NeedsParallel bool
	// MayPack means that the scheduler may give a job fewer hosts than it asked for nodes.
	MayPack bool
	// HasReservations and HasClusters mean that Request.Reservation and Host.Cluster can be used.
	HasReservations, HasClusters bool
	// SingleHost means that all of a job's nodes are the submitting host.
	SingleHost bool
	// HasController means that there is a Load to ask for. It has these Gauges, and Callers if CountsCallers.
	HasController, CountsCallers bool
	Gauges                       results.Entries[results.Unit]
	Costs                        Costs
}

// Widest is the most nodes that a job like this can have.
func (d Dialect) Widest(request Request) int {
	if d.NeedsParallel && request.Parallel == "" {
		return 1
	}
	return math.MaxInt
}

// AccountArgs returns the submit arguments that charge a job to the account.
func (d Dialect) AccountArgs(account string) []string {
	if d.AccountPrefix == "" {
		return []string{"-A", account}
	}
	return []string{d.AccountPrefix + account}
}

// Costs are the calls to the controller that each query makes, and the launcher from inside a job.
type Costs struct{ Jobs, Machine, Reservations, Groups, Load, Launch int }

// Look is the cost of all that is asked about a waiting job.
func (c Costs) Look() int { return c.Jobs + c.Machine + c.Reservations }

var dialects = []Dialect{slurmDialect, gridEngineDialect, pbsDialect, torqueDialect, localDialect}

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
	// Parallel is Grid Engine's parallel environment, which gives SlotsPerNode on each node.
	Parallel     string `json:"parallel_environment,omitempty"`
	SlotsPerNode int    `json:"slots_per_node,omitempty"`
}

// Reading is a request in which arguments have given way to the fields that say the same.
type Reading struct {
	Request
	// Cluster is the one that the arguments address, if any.
	Cluster string
	// NamesNodes means that the arguments choose or exclude nodes by name.
	NamesNodes bool
}

// SentAgent is the name that Submission.Agent has in the job's folder.
const SentAgent = "hpcanary-agent"

// Submission is a job to submit.
type Submission struct {
	Request
	Name, Script string
	// Agent, if set, is sent along through a compute element.
	Agent *io.SectionReader
}

// Receipt identifies an accepted job.
type Receipt struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster,omitempty"`
}
