// Package ce talks to grid compute elements from outside the cluster.
package ce

import (
	"context"
	"io"
	"slices"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// The files of a job that is sent through a compute element.
const (
	scriptFile = "job.sh"
	outputFile = "proof"
)

// longestAnswer bounds the memory that an element can cost the prober.
const longestAnswer = 8 << 20

// tooLong is for an answer whose start alone could be misread.
func tooLong(what string) error {
	return fault.Unknown(results.ReasonProtocol, "", what+" is longer than the "+units.Format(longestAnswer, units.Bytes)+" that can be read")
}

// Element is a grid compute element as this host sees it. It keeps a job that has ended, so
// its Cancel takes those too. A Submit that fails with ErrUncertain may still give an ID.
type Element interface {
	batch.System
	// Output is what the job has printed. It is empty if the element has none, or none yet.
	Output(ctx context.Context, job batch.Job) (string, error)
	// Work is what goes on in the queue of a job that is waiting.
	Work(ctx context.Context, job batch.Job) (Work, error)
}

// Work counts jobs, ours among them.
type Work struct {
	Running, Waiting, FreeSlots int
	// Whole means that the counts hold the site's local jobs too, so that none running means none.
	Whole bool
	// Elsewhere means that jobs run in other queues, which may share this one's nodes.
	Elsewhere bool
}

// Connection is what an Element needs from the prober. Its files are read afresh for each use.
type Connection struct {
	Address, Schedd string
	Credential      credential.Files
	CA              string
	// Run runs client tools, which are in the folder Tools if that is set. They may keep files below Spool.
	Run          func(ctx context.Context, command process.Command) (process.Output, error)
	Tools, Spool string
}

// Kind is what is known of a kind of element without asking it.
type Kind struct {
	Name string
	Open func(Connection) Element
	// CheckArg refuses an addition to the job's description that would break a canary.
	CheckArg func(arg string) error
	// Clients are the programs that it needs on this host.
	Clients []string
	// Product is the name under which an operator finds the Clients to install.
	Product string
}

var kinds = []Kind{arcKind, htcondorKind}

// Names lists the supported kinds of element.
func Names() []string {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.Name
	}
	return names
}

// Find returns the kind of element of that name.
func Find(name string) (Kind, bool) {
	if i := slices.IndexFunc(kinds, func(gate Kind) bool { return gate.Name == name }); i >= 0 {
		return kinds[i], true
	}
	return Kind{}, false
}

// afresh gives a reader from the start, whatever has been read before.
func afresh(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}
