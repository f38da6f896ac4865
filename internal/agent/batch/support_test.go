package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
)

// The canary of every transcript, and its owner.
const sampleName, sampleUser = transcript.JobName, transcript.User

var sampleJob = Submission{
	Request: Request{Nodes: 1, Walltime: time.Minute},
	Name:    sampleName,
	Script:  "#!/bin/sh\necho proof\n",
}

// sampleTicket seeks the sample canary under that id.
func sampleTicket(id string) []Ticket { return []Ticket{{Name: sampleName, ID: id}} }

// replaying opens a batch system on a scene of its own transcript.
func replaying(t *testing.T, system, name string) (Scheduler, *transcript.Scene) {
	t.Helper()
	dialect, _ := Find(system)
	scene := transcript.Open(t, system, name)
	return dialect.Open(Host{Run: scene.Run, Workdir: "/home/canary/.hpcanary", User: sampleUser}), scene
}

// openAnswering opens a batch system on a host where every command prints the same.
func openAnswering(system string, output process.Output) Scheduler {
	dialect, _ := Find(system)
	run := func(context.Context, int, process.Command) (process.Output, error) { return output, nil }
	return dialect.Open(Host{User: sampleUser, Run: run})
}

// recordOf makes a record from names and values in turn.
func recordOf(name string, namesAndValues ...string) record {
	made := record{name: name}
	for pair := range slices.Chunk(namesAndValues, 2) {
		made.attributes = append(made.attributes, attribute{name: pair[0], value: pair[1]})
	}
	return made
}

// failsWith reports whether there is an error, and its message has the words.
func failsWith(err error, words string) bool {
	return err != nil && strings.Contains(err.Error(), words)
}

// finding is contract.Finding, which the tests inside this package cannot import.
func finding(err error) string {
	if err == nil {
		return "none"
	}
	failure := fault.From(err)
	text := fmt.Sprint(failure.Status, " ", failure.Reason)
	if errors.Is(err, ErrUncertain) {
		text += " uncertain"
	}
	return text
}
