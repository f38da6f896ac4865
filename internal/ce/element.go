// Package ce talks to grid compute elements (CEs) from outside the cluster.
//
// To add a kind of element, write its Kind and its Element in a new file, and add a line to the table of kinds.
// Package config reads the keys that each kind has in the config.
package ce

import (
	"context"
	"io"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// kinds is the table of compute elements.
var kinds = []Kind{
	arcKind,
	htcondorKind,
}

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
	for _, kind := range kinds {
		if kind.Name == name {
			return kind, true
		}
	}
	return Kind{}, false
}

// Kind is what is known of a kind of element without asking it.
type Kind struct {
	// Name is the value of the config's key kind.
	Name string
	Open func(Connection) Element
	// CheckArg refuses an addition to the job's description that would break a canary.
	CheckArg func(arg string) error
	// Clients are the programs that it needs on this host.
	Clients []string
	// Product is the name under which an operator finds the Clients to install.
	Product string
}

// Element is a grid compute element as this host sees it. It keeps a job that has ended, so
// its Cancel takes those too. A Submit that fails with batch.ErrUncertain may still give an ID.
type Element interface {
	batch.System
	// Output is what the job has printed. It is empty if the element has none, or none yet.
	Output(ctx context.Context, job batch.Job) (string, error)
	// Work counts the jobs in the queue of a job that is waiting.
	Work(ctx context.Context, job batch.Job) (Work, error)
}

// Work counts the jobs in a queue, ours among them.
type Work struct {
	Running, Waiting, FreeSlots int
	// Whole means that the counts include the site's local jobs. Only then does 0 running mean that nothing runs.
	Whole bool
	// Elsewhere means that jobs run in other queues, which may share this one's nodes.
	Elsewhere bool
	// AtLimit means that the element hands on no more jobs until some of those that wait in the batch system have started.
	AtLimit bool
}

// Connection is what an Element needs from the prober. Its files are read afresh for each use.
type Connection struct {
	// Address is ARC's URL, or HOST:PORT of HTCondor's collector.
	Address string
	// Schedd is the name of HTCondor's schedd.
	Schedd     string
	Credential credential.Files
	// CA is a file or folder of the authorities that the element's certificate may come from.
	CA string
	// Run runs a client program.
	Run func(ctx context.Context, command process.Command) (process.Output, error)
	// Tools is the folder that holds the client programs. If it is empty, they are on PATH.
	Tools string
	// Spool is a folder on this host in which an element may keep a job's files.
	Spool string
}

// The files of a job that is sent through a compute element.
const (
	scriptFile = "job.sh"
	outputFile = "proof"
)

// longestAnswer bounds the memory that an element can cost the prober.
const longestAnswer = 8 << 20

// tooLongError refuses a whole answer, because its start alone could be misread.
func tooLongError(what string) error {
	limit := units.Format(longestAnswer, units.Bytes)
	return fault.Unknown(results.ReasonProtocol, "", what+" is longer than the "+limit+" that can be read")
}

// fromStart gives a new reader of the whole file, whatever has been read before.
func fromStart(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(file, 0, file.Size())
}

// settingName gives one form to the spellings of a setting in a job's description, which differ in case and underscores.
func settingName(written string) string {
	return strings.ReplaceAll(strings.ToLower(written), "_", "")
}
