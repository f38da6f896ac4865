package agent

import (
	"hpcanary/internal/agent/payload"
)

// payloadNeeds is what the agent must do for a payload besides running it.
// The zero value suits a simple payload, which measures one node by itself.
type payloadNeeds struct {
	// statusFiles are how the nodes of one job tell each other how far they are.
	statusFiles bool
	// beatFiles are how the nodes show that a long payload is still alive.
	beatFiles bool
	// siteEnvironment means that on a login node the cluster's setup line runs first.
	siteEnvironment bool
	// ownLaunch means that the payload, if it is its job's only task, runs on the first node alone.
	// It can then use the batch system's launcher itself.
	ownLaunch bool
	// noImageNotes means that the node's kernel and system are not added to the payload's result in a job.
	noImageNotes bool
	// describesImage means that the payload reports the node's kernel and system.
	// In a job that starts with it, as a sweep's does, the other tasks need not repeat them.
	describesImage bool
}

// needsOf is the only place in this package that tells payloads apart, besides mpi.go and journeys.go.
func needsOf(task payload.Task) payloadNeeds {
	return payloadNeeds{
		statusFiles:     task.Fabric != nil || task.Storage != nil || task.Soak != nil,
		beatFiles:       task.Soak != nil,
		siteEnvironment: task.Command != nil,
		ownLaunch:       task.Command != nil || task.Journey != nil,
		noImageNotes:    task.Fabric != nil,
		describesImage:  bool(task.Inventory),
	}
}
