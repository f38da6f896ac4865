// Package payload holds what is measured on a node of the cluster.
package payload

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"time"

	"hpcanary/internal/agent/journey"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Payload is one kind of measurement. The agent validates it, checks it against the policy, and runs it.
// A new kind is a type with these methods in a file of its own, and a field of Task.
type Payload interface {
	// Validate refuses what no prober would send, whatever the policy. It may make paths absolute.
	Validate(where Where) error
	// Admit refuses what the policy does not allow. It may put the policy's own values into the payload.
	Admit(grants *Grants, where Where) error
	// Grant widens a policy until Admit would accept the payload. The access kit is written from it.
	Grant(grants *Grants, where Where)
	// Longest is the most time that Run takes in a job of that many nodes.
	Longest(limit time.Duration, nodes int) time.Duration
	// Run returns the node's own result first, and then those of any links or storage targets.
	Run(ctx context.Context, node Node) []results.Result
}

// Task is one payload with its time limit, as it is sent to the agent.
// Its fields after Limit are the table of payloads, and exactly one of them is set.
type Task struct {
	Limit     time.Duration `json:"limit_ns"`
	Storage   *Storage      `json:"storage,omitempty"`
	Fabric    *Fabric       `json:"fabric,omitempty"`
	Lookup    *Lookup       `json:"lookup,omitempty"`
	Command   *Command      `json:"command,omitempty"`
	Soak      *Soak         `json:"soak,omitempty"`
	GPU       *GPU          `json:"gpu,omitempty"`
	Journey   *Journey      `json:"journey,omitempty"`
	Inventory Inventory     `json:"inventory,omitempty"`
}

// Where says where a task runs. The zero value is a login node.
type Where struct {
	// JobNodes is the number of nodes in its job.
	JobNodes int
}

// InJob is false on a login node.
func (w Where) InJob() bool { return w.JobNodes > 0 }

// Node is what a payload is given to run with.
type Node struct {
	Place
	// Limit is the task's time limit, which the payload must apply itself.
	Limit time.Duration
	// Env is the environment for a site's command. Nil means this process's own.
	Env []string
	// GPUs is how many its job has asked for on each node, or 0.
	GPUs int
	// MPIFiles is set only in a job.
	MPIFiles MPIFiles
	// Folder is where a journey works, and Setup is the cluster's setup line.
	Folder, Setup string
	// Built is how a journey's steps on the login node went, if it has any. Width is how many nodes this run of it has.
	Built *journey.Outcome
	Width int
	// Beat tells the prober that a long payload is still healthy. It is set only in a job.
	Beat func(Heartbeat)
}

var (
	errNotOnePayload = errors.New("a task needs a time limit and one payload")
	errNeedsJob      = errors.New("a test of the fabric or of GPUs, or a soak, needs a job")
)

// payload returns the one field that is set. A field that is not a Payload is refused, so that nothing runs unchecked.
func (t Task) payload() (Payload, error) {
	var set []reflect.Value
	for field, value := range reflect.ValueOf(t).Fields() {
		if field.Name != "Limit" && !value.IsZero() {
			set = append(set, value)
		}
	}
	if len(set) != 1 {
		return nil, errNotOnePayload
	}
	payload, isKnown := reflect.TypeAssert[Payload](set[0])
	if !isKnown {
		return nil, errNotOnePayload
	}
	return payload, nil
}

// Validate refuses a task that no prober would send.
func (t Task) Validate(where Where) error {
	payload, err := t.payload()
	if err != nil || t.Limit <= 0 {
		return errNotOnePayload
	}
	return payload.Validate(where)
}

// Admit refuses a task that the policy does not allow.
func (t Task) Admit(grants *Grants, where Where) error {
	payload, err := t.payload()
	if err != nil {
		return err
	}
	return cmp.Or(grants.AdmitTime("a timeout", t.Limit), payload.Admit(grants, where))
}

// Grant widens a policy for the task's payload.
func (t Task) Grant(grants *Grants, where Where) {
	payload, err := t.payload()
	if err == nil {
		payload.Grant(grants, where)
	}
}

// Longest is the most time that the task takes in a job of that many nodes.
func (t Task) Longest(nodes int) time.Duration {
	payload, err := t.payload()
	if err != nil {
		return t.Limit
	}
	return payload.Longest(t.Limit, nodes)
}

// OnLoginNode is how long a request for the task may take. A journey may first wait for its turn, and then cleans up.
func (t Task) OnLoginNode() time.Duration {
	if t.Journey != nil {
		return journey.Overtime(t.Limit) + t.Longest(1)
	}
	return t.Limit
}

// Run runs the task's payload under its time limit, and returns the node's own result first.
func (t Task) Run(ctx context.Context, node Node) []results.Result {
	payload, err := t.payload()
	if err != nil {
		return []results.Result{fault.Result(err)}
	}
	node.Limit = t.Limit
	return payload.Run(ctx, node)
}

// UsesMPI reports whether the task is launched through MPI, from the job's first node.
func (t Task) UsesMPI() bool { return t.Fabric != nil && t.Fabric.Transport != TCP }

// UsesGPUs reports whether the task's job needs GPUs.
func (t Task) UsesGPUs() bool { return t.GPU != nil || (t.Fabric != nil && t.Fabric.Transport == NCCL) }

// GPUCount is how many GPUs the task wants on each node, or 0 for as many as there are.
func (t Task) GPUCount() int {
	switch {
	case t.GPU != nil:
		return t.GPU.Count
	case t.Fabric != nil:
		return t.Fabric.GPUs
	}
	return 0
}
