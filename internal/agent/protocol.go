// Package agent is the cluster side of hpcanary. Each process answers one request from a prober.
// Serve is where a request starts, and RunTasks is where a node of a job starts.
// docs/develop/architecture.md describes the protocol.
package agent

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/ledger"
	"hpcanary/results"
)

// Protocol is the version that this build speaks. Adding an optional field does
// not change it: an older agent refuses a request that uses one, and says so.
const Protocol = 1

// Request is one line of JSON on the agent's standard input. It names one
// operation, or none to learn only the agent's version and host.
type Request struct {
	Protocol int    `json:"protocol"`
	Nonce    string `json:"nonce"`
	// Limit is the time allowed. The agent applies it, so it holds even if the connection is lost.
	Limit time.Duration `json:"limit_ns"`
	Site  Site          `json:"site"`

	// Rehearse asks only whether the policy would allow the operation.
	Rehearse bool `json:"rehearse,omitempty"`

	// Discover describes the cluster, for a first config.
	Discover bool `json:"discover,omitempty"`
	// Tidy removes old staged agents.
	Tidy bool `json:"tidy,omitempty"`
	// Vitals reads the vitals of this node.
	Vitals bool `json:"vitals,omitempty"`
	// Ready asks whether this host could submit a job.
	Ready bool `json:"ready,omitempty"`

	Submit *Job    `json:"submit,omitempty"`
	Follow *Follow `json:"follow,omitempty"`
	Survey *Survey `json:"survey,omitempty"`
	Remove *Remove `json:"remove,omitempty"`
	// Measure runs a payload on this login node.
	Measure *payload.Task `json:"measure,omitempty"`
	// Records reads an hour of the batch system's record of all users' jobs.
	Records *ledger.Query `json:"records,omitempty"`
}

// Site is the part of a cluster's config that the agent needs.
type Site struct {
	Workdir      string `json:"workdir"`
	Batch        string `json:"batch,omitempty"`
	BatchCluster string `json:"batch_cluster,omitempty"`
	Setup        string `json:"setup,omitempty"`
}

// Job is a canary to submit. The agent builds its script from these fields.
type Job struct {
	Token string `json:"token"`
	batch.Request
	// Step runs a plain canary or a command through the launcher, on every node.
	Step bool `json:"step,omitempty"`
	// Rotation marks a job of the rotation over the nodes. It gets the lowest priority, and a policy has its own limits for it.
	Rotation bool `json:"rotation,omitempty"`
	// Tasks run one after another.
	Tasks []payload.Task `json:"tasks,omitempty"`
}

// Follow waits, up to the request's limit, for a job's proof to grow past Offset.
type Follow struct {
	Token  string `json:"token"`
	Offset int64  `json:"offset"`
	// Reports asks instead for what the job's nodes have written so far.
	Reports bool `json:"reports,omitempty"`
}

// Survey asks the batch system's controller about jobs, nodes or its own load.
type Survey struct {
	// Jobs lists our jobs. If one is waiting, the reply also has the machine and its reservations.
	Jobs bool `json:"jobs,omitempty"`
	// Briefly leaves those out.
	Briefly bool `json:"briefly,omitempty"`
	// Sought are the jobs in the prober's journal. The batch system may still know how they ended.
	Sought  []batch.Ticket `json:"sought,omitempty"`
	Machine bool           `json:"machine,omitempty"`
	// Reservations fills in that part of the machine, and Groups its topology.
	Reservations bool `json:"reservations,omitempty"`
	Groups       bool `json:"groups,omitempty"`
	Load         bool `json:"load,omitempty"`
	// Boots asks when the nodes were started.
	Boots bool `json:"boots,omitempty"`
}

// Cost is the most calls to the controller that the survey usually makes.
func (s Survey) Cost(costs batch.Costs) int {
	switch {
	case s.Load:
		return costs.Load
	case s.Jobs && s.Briefly:
		return costs.Jobs
	case s.Jobs:
		return costs.WaitingJob()
	}
	calls := costs.Machine
	if s.Reservations {
		calls += costs.Reservations
	}
	if s.Groups {
		calls += costs.Groups
	}
	return calls
}

// Bounds are what a policy allows of jobs, so that a sweep can plan within them. Zero is no bound.
type Bounds struct {
	Nodes int           `json:"nodes"`
	Jobs  int           `json:"jobs"`
	Time  time.Duration `json:"time_ns"`
	// RotationNodes and RotationJobsPerHour are for the jobs of the rotation. Where Nodes is set, zero allows none.
	RotationNodes       int `json:"rotation_nodes,omitempty"`
	RotationJobsPerHour int `json:"rotation_jobs_per_hour,omitempty"`
}

// Remove deletes the folders of jobs, after cancelling them if Cancel is set.
type Remove struct {
	Tokens []string `json:"tokens"`
	Cancel bool     `json:"cancel,omitempty"`
	// Unfollowed, if set, spares the jobs that have been followed within that time. The reply then says if it Kept any.
	Unfollowed time.Duration `json:"unfollowed_ns,omitempty"`
}

// Reply is one line of JSON on the agent's standard output, after ReplyPrefix.
type Reply struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	Kept     bool   `json:"kept,omitempty"`
	Host     string `json:"host"`
	// Seconds is how long the operation took on the cluster.
	Seconds float64 `json:"seconds"`
	// Calls is how many calls to the controller it made.
	Calls int          `json:"calls,omitempty"`
	Fault *fault.Error `json:"fault,omitempty"`

	// WorkdirMount answers Ready with the mount point that holds the workdir, if that is known.
	WorkdirMount string `json:"workdir_mount,omitempty"`
	// Receipt is set if a job was submitted, and Uncertain if one may have been.
	Receipt   *batch.Receipt `json:"receipt,omitempty"`
	Uncertain bool           `json:"uncertain,omitempty"`
	Proof     *ProofPart     `json:"proof,omitempty"`
	Jobs      []batch.Job    `json:"jobs,omitempty"`
	Machine   *batch.Machine `json:"machine,omitempty"`
	Load      *batch.Load    `json:"load,omitempty"`
	Boots     []batch.Boot   `json:"boots,omitempty"`
	Records   ledger.Answer  `json:"records,omitzero"`
	Discovery *Discovery     `json:"discovery,omitempty"`
	// Vitals is what payload.VitalsCommand would print.
	Vitals string `json:"vitals,omitempty"`
	Bounds Bounds `json:"bounds,omitzero"`
	// Results answer Measure. The first is the node's own.
	Results []results.Result `json:"results,omitempty"`
}

// ProofPart is the whole lines of a proof that follow an offset.
type ProofPart struct {
	Text string `json:"text"`
	// Next is the offset for the next Follow.
	Next int64 `json:"next"`
	// Gone means that the job has no proof file.
	Gone bool `json:"gone,omitempty"`
}

// ReplyPrefix marks the reply among whatever the account's start-up files print.
func ReplyPrefix(nonce string) string { return "hpcanary-reply " + nonce + " " }

var tokenPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)

// NewToken returns a fresh name for a job or a request.
func NewToken() string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it never fails
	return hex.EncodeToString(random[:])
}
