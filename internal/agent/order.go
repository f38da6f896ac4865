package agent

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"hpcanary/internal/agent/journey"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// taskOrder tells the agents on a job's nodes what to run. The agent on the login node leaves it in
// the job's folder. Through a compute element the prober sends it, perhaps to an agent of another version.
type taskOrder struct {
	Protocol int `json:"protocol"`
	Job
	// Loopback means that all of the job's nodes are one host.
	Loopback bool `json:"loopback"`
	// AskedGPUs is how many the job has asked for on each node.
	AskedGPUs int `json:"asked_gpus,omitempty"`
	// Unbuilt says, by task, why its MPI program is not there.
	Unbuilt map[int]string `json:"unbuilt,omitempty"`
	// Built says, by task, how a journey's steps on the login node went. Setup is set only for journeys.
	Built map[int]*journey.Outcome `json:"built,omitempty"`
	Setup string                   `json:"setup,omitempty"`
	// Log is the policy's log file. A node writes there when it refuses a path.
	Log string `json:"log,omitempty"`
}

// unknownOrderError is for an order that this version cannot carry out.
// It holds the fields that every version can read, which are enough to report the error.
type unknownOrderError struct {
	cause error
	Token string            `json:"token"`
	Tasks []json.RawMessage `json:"tasks"`
}

func (u unknownOrderError) Error() string { return u.cause.Error() }

// report writes the cause as the result of each task, because a node that reports nothing would be blamed.
func (u unknownOrderError) report(out io.Writer, node string) error {
	refusal := fault.Result(fault.Unknown(results.ReasonAgent, results.PhaseRun, u.Error()))
	refusal.Target = node
	var failures []error
	for i := range u.Tasks {
		report := Report{Node: node, Task: &i, Results: []results.Result{refusal}}
		failures = append(failures, WriteReport(out, u.Token, report))
	}
	return errors.Join(failures...)
}

func readOrder(folder string) (taskOrder, error) {
	text, err := os.ReadFile(filepath.Join(folder, orderFile))
	if err != nil {
		return taskOrder{}, err
	}
	var order taskOrder
	if err := decodeStrictly(text, &order); err != nil {
		unknown := unknownOrderError{cause: err}
		if readErr := json.Unmarshal(text, &unknown); readErr != nil {
			return taskOrder{}, err
		}
		return taskOrder{}, unknown
	}
	// Validating expands the ~ in paths. Behind a compute element, no agent has seen the account's home before this one.
	err = order.validate()
	return order, err
}
