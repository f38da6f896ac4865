package agent

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/internal/agent/journey"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
)

// A job's journey may have steps that run on the login node, before the submit. The order tells the job's nodes how those went.

// nodeFor is what a task of the job in that folder runs with, apart from its place.
func (o *taskOrder) nodeFor(folder string, task int) payload.Node {
	return payload.Node{
		Place:    payload.Place{Token: o.Token, Nodes: 1},
		Limit:    o.Tasks[task].Limit,
		GPUs:     o.AskedGPUs,
		MPIFiles: mpiFilesOf(folder, task),
		Folder:   filepath.Join(folder, fmt.Sprint("journey.", task)),
		Setup:    o.Setup,
		Built:    o.Built[task],
		Width:    o.Nodes / max(o.Reporters(), 1),
	}
}

// buildJourneys gives an error if a step fails and the job has no other task, since it would then be of no use.
// The steps have half of the request's time, which leaves some to clean up and to submit.
func (o *taskOrder) buildJourneys(ctx context.Context, folder, setup string) error {
	for i, task := range o.Tasks {
		if task.Journey == nil {
			continue
		}
		o.Setup = setup
		if len(task.Journey.Build) == 0 {
			continue
		}
		node := o.nodeFor(folder, i)
		if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
			node.Limit = min(node.Limit, time.Until(deadline)/2).Round(time.Second)
		}
		built := task.Journey.RunBuild(ctx, node)
		if !built.Result.Status.Up() && len(o.Tasks) == 1 && !o.Step {
			return buildError{&fault.Error{Finding: built.Result.Finding}}
		}
		if o.Built == nil {
			o.Built = map[int]*journey.Outcome{}
		}
		o.Built[i] = &built
	}
	return nil
}

// buildError is the fault of a step, and not of the workdir.
type buildError struct{ error }

func (b buildError) Unwrap() error { return b.error }

// cleanUpJourneys is for a job that is about to be removed.
func cleanUpJourneys(ctx context.Context, folder string) {
	order, _ := readOrder(folder) // a job without an order has no journey
	for i, task := range order.Tasks {
		if task.Journey != nil {
			task.Journey.CleanUpAfterBuild(ctx, order.nodeFor(folder, i))
		}
	}
}

// BuildsIn reports whether the phase is a step that a journey of the job takes before the submit.
func (j *Job) BuildsIn(phase string) bool {
	for _, task := range j.Tasks {
		if task.Journey == nil || len(task.Journey.Build) == 0 {
			continue
		}
		hasThatName := func(step journey.Step) bool { return step.Name == phase }
		if phase == journey.PhaseShell || slices.ContainsFunc(task.Journey.Build, hasThatName) {
			return true
		}
	}
	return false
}
