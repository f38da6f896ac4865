// Package probes holds one file for each kind of check. A probe observes once and
// returns; when it runs and what its results mean are decided elsewhere.
//
// A new kind is one file, with a function that reads its keys and returns a Probe, and one line in the table kinds.
// tcp.go is the smallest model. A kind that runs a payload on the cluster gives it to onLoginNodes or inJob.
//
// It is not a stable API: its names may change in any release.
package probes

import (
	"time"

	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// kinds holds every kind of check, with the function that reads its keys.
var kinds = []kind{
	{"dns", readDNS},
	{"ssh", readSSH},
	{"job", readJob},
	{"storage", readStorage},
	{"fabric", readFabric},
	{"gpu", readGPU},
	{"soak", readSoak},
	{"nodes", readNodes},
	{"controller", readController},
	{"accounting", readAccounting},
	{"command", readCommand},
	{"journey", readJourney},
	{"tcp", readTCP},
	{"http", readHTTP},
}

type kind struct {
	name string
	read func(*config.Check) Probe
}

// Probe is what a kind makes of a check's keys. Every kind needs Subject, Tasks and defaults; the rest may be left out.
type Probe struct {
	// Subject says in a few words what is tested.
	Subject string
	// Tasks finds a round's targets. onLoginNodes and inJob fill it in.
	Tasks    TaskFinder
	defaults defaults
	measures measures

	// Answers are the users' questions that its verdict speaks to.
	Answers []health.Question
	// Speeds are the measures on which a target is held against its peers in a sweep, and a run against a saved one.
	Speeds []sweep.Speed
	// watched are those that are held against the check's own history.
	watched []baseline.Measure
	// JudgedOn, if set, is the one target that decides the verdict.
	JudgedOn string
	// tests is the part that it is there to test, if other checks can meet that part's faults too.
	tests results.Cause
	// matters, if set, is false for the results that are no trouble.
	matters func(results.Result) bool
	// mounts is set for a storage check that must learn which mount it tests.
	mounts *mountMemory
	// gpus is set for a check that holds each node's GPUs against those that it has seen before.
	gpus *gpuMemory

	// targetCount is how many targets there are, where the config says. A larger quorum is refused.
	targetCount int
	// reach is what it connects to from this host.
	reach reach
	// isCheap means that it may run out of turn, however long its timeout.
	isCheap bool
	// isRationed means that it has no rounds but those of its schedule.
	isRationed bool

	// OnCluster means that it uses its cluster's login or agent, and Usage says what for.
	// onLoginNodes and inJob fill both in.
	OnCluster bool
	Usage     Usage
	JobTraits
}

// defaults stand in for the keys that a check leaves out.
type defaults struct {
	every, timeout time.Duration
	// quorum is all targets if it is zero.
	quorum config.Quorum
	// limits hold for the measures that the config sets none on.
	limits []health.Limit
}

var anyOne = config.Quorum{Count: 1}

// measures are what a limit may name, beside the whole time.
type measures struct {
	phases []string
	values []value
	// isOpen means that a limit may also name a value that only running will show.
	isOpen bool
}

// value is a number that a probe reports. A check's digest is stored, and changes if a field is added here.
type value struct {
	name      string
	dimension units.Dimension
}

// JobTraits are zero unless the check runs in a batch job. inJob fills them in.
type JobTraits struct {
	// InJob means that it runs in a batch job, which may outlast a round.
	InJob bool
	// MayPin means that its job can be sent to chosen nodes.
	MayPin bool
	// RunsOnceForAll means that its job has several nodes and one result, which comes from the first.
	RunsOnceForAll bool
	// Sweep is nil for a check that cannot run on every node.
	Sweep *sweep.Check
	// Shaped gives its job another width and length.
	Shaped Shaper
	// isSoak means that its job stays for a set time.
	isSoak bool
	// jobValues are those of the job as a whole, and not of its nodes.
	jobValues []value
}

// Shaper gives the tasks of a check's job at another width and length, as a series of its own. Zero keeps the check's.
type Shaper func(series string, nodes int, length time.Duration) (TaskFinder, error)

// Usage is what a check asks of the agent, from which a policy can be written.
type Usage struct {
	// Job is submitted, or Task is run on each login node.
	Job  *agent.Job
	Task *payload.Task
	// Via names the compute element that the job goes through, in which case no login is used.
	Via string
	// Rotates means that the job is sent to the nodes that were tested longest ago.
	Rotates bool
	// Proof is set for a check that only logs in, and so needs no agent.
	Proof remote.Proof
	// Calls is what a round asks of the controller, apart from any job.
	Calls int
	// ReadsRecords means that it reads the batch system's record of users' jobs.
	ReadsRecords bool
}
