// Package batch speaks the dialects of batch systems, on the cluster.
//
// A batch system is a Dialect, which says what is known of it in advance, and a Scheduler, which runs its commands.
// To add one, write both in a new file and add a line to the table of dialects. torque.go is a short model.
// The pbsfamily files hold what PBS and Torque have kept from their common ancestor.
package batch

import (
	"context"
	"math"

	"hpcanary/results"
)

// dialects is the table of batch systems. Where a host has the clients of several, discovery prefers the first.
var dialects = []Dialect{
	slurmDialect,
	gridEngineDialect,
	pbsDialect,
	torqueDialect,
	localDialect,
}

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
	for _, dialect := range dialects {
		if dialect.Name == name {
			return dialect, true
		}
	}
	return Dialect{}, false
}

// Dialect is what is known of a batch system without asking it.
type Dialect struct {
	// Name is the value of the config's key batch.
	Name string
	Open func(Host) Scheduler

	// Client is a command whose presence on PATH shows that the others are there.
	Client string
	// Install says where discovery looks for the clients when they are not on PATH.
	Install Install
	// Disturbs reports whether an inherited environment variable would upset the clients, and must be unset.
	Disturbs func(variable string) bool
	// Entitlement asks what the account's jobs should name. It is nil where the batch system cannot say.
	Entitlement func(context.Context, Host) Entitlement

	// Boots says which nodes were started in the last day. It is nil where the batch system cannot say.
	Boots func(context.Context, Host) ([]Boot, error)

	// Records is nil where a plain account cannot read the record of all users' jobs.
	Records RecordReader

	// ReadArgs refuses submit arguments that would break a canary, and says what the others mean.
	ReadArgs func(Request) (ParsedRequest, error)
	// AccountPrefix starts the one submit argument that names the account to charge. If it is empty, the arguments are -A NAME.
	AccountPrefix string
	// LowestPriority are the submit arguments that put a job behind all others.
	LowestPriority []string
	// SubmitLimit lists phrases in a refusal which mean that the account has too many jobs.
	SubmitLimit []string

	// Node, Rank and Nodes are shell text that expands inside a job. They give the name of the node that
	// expands them, its number in the job, and a host list of all the job's nodes in the order of their ranks.
	Node, Rank, Nodes string
	// Launch returns shell text that runs command once on each node of the job.
	Launch func(nodes int, command string) string
	// Blame reads a launcher's error output. It returns the nodes whose part exited with an error,
	// and those that the launcher could not reach.
	Blame func(output string) (exited, unreached []string)
	// MPILauncher is the default command that starts one MPI rank on each node of a job.
	MPILauncher string
	// OtherMPILaunchers do the same, where the site's MPI needs them.
	OtherMPILaunchers []string
	// PairLauncher does so on only the two nodes in $HPCANARY_PAIR.
	PairLauncher string
	// MPISetup is lines of shell that prepare for either launcher. They may write into $folder.
	MPISetup string
	// Drain returns a command that drains the nodes, for an operator to paste. It is nil where there is none.
	Drain func(cluster, nodes, reason string) string

	// CarriesEnvironment means that a job gets the variables of the command that submits it.
	CarriesEnvironment bool
	// CancelsByName means that its Cancel needs no id.
	CancelsByName bool
	// EndsLate means that how a job ended may be known only some time after it has left the queue.
	EndsLate bool
	// NeedsParallel means that a job gets several nodes only through Request.Parallel.
	NeedsParallel bool
	// MayPack means that the scheduler may give a job fewer hosts than it asked for nodes.
	MayPack bool
	// HasReservations means that Request.Reservation can be used.
	HasReservations bool
	// HasClusters means that Host.Cluster can be used.
	HasClusters bool
	// SingleHost means that all of a job's nodes are the submitting host.
	SingleHost bool
	// UsesSacctmgr means that a site limits an account's jobs with sacctmgr. The access kit then suggests such limits.
	UsesSacctmgr bool

	// HasController means that there is a Load to ask for.
	HasController bool
	// Gauges names the gauges of its Load, and gives their units.
	Gauges results.Entries[results.Unit]
	// CountsCallers means that its Load has Callers.
	CountsCallers bool
	Costs         Costs
}

// Widest is the most nodes that a job with this request can have.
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

// Costs count calls to the controller. Launch is what the launcher makes from inside a job,
// and each of the others is what the Scheduler's method of that name makes.
type Costs struct{ Jobs, Machine, Reservations, Groups, Load, Launch int }

// WaitingJob is the cost of one survey of a waiting job, which also asks for the machine and its reservations.
func (c Costs) WaitingJob() int { return c.Jobs + c.Machine + c.Reservations }
