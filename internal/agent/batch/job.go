package batch

import (
	"regexp"
	"slices"
)

// JobState is the state of a job, in terms that all batch systems share.
type JobState string

// None of these states is a pass. Only a job's own proof is.
const (
	JobWaiting    JobState = "waiting"
	JobStarting   JobState = "starting"  // it has its nodes, and they are booting
	JobLaunching  JobState = "launching" // it has its nodes, and they have not started its script yet
	JobErrored    JobState = "errored"   // it could not be started, and stays until it is cancelled
	JobRunning    JobState = "running"
	JobExited     JobState = "exited"
	JobCancelled  JobState = "cancelled"
	JobTimedOut   JobState = "timed_out"
	JobNodeFailed JobState = "node_failed"
	JobKilled     JobState = "killed" // by the batch system, as for its use of memory
	JobRefused    JobState = "refused"
	JobDropped    JobState = "dropped" // by the batch system, for the sake of other work
	JobUnclear    JobState = "unclear" // its state is one that we do not know, or the element cannot say where it is
)

// The states that only a compute element has.
const (
	JobHandoff   JobState = "handoff"   // it has not reached the batch system
	JobFinishing JobState = "finishing" // it has run, and its output is on the way
	JobLost      JobState = "lost"      // the element has given up on it
)

// Ended reports whether the job will never run again, and so need not be cancelled.
// A state that only a newer agent knows counts as not ended.
func (s JobState) Ended() bool {
	switch s {
	case JobExited, JobCancelled, JobTimedOut, JobNodeFailed, JobKilled, JobRefused, JobDropped, JobLost:
		return true
	default:
		return false
	}
}

// Obstacle is what the batch system says that a waiting job waits for.
type Obstacle string

// A pending reason alone can mislead, so each is weighed against the nodes, or must last.
const (
	ForNodes         Obstacle = "nodes"          // too few of them are free
	ForScheduler     Obstacle = "scheduler"      // the scheduler has not considered it yet
	ForOthers        Obstacle = "others"         // nodes may be kept idle for a job ahead of it
	ForTurn          Obstacle = "turn"           // something that other work holds, or a set time
	ForLimit         Obstacle = "limit"          // a limit on running jobs, which can clear only if some are running
	ForRelease       Obstacle = "release"        // it is held
	ForQueue         Obstacle = "queue"          // its queue starts no jobs
	ForMaintenance   Obstacle = "maintenance"    // it would run into a maintenance
	ForDedicatedTime Obstacle = "dedicated_time" // the scheduler keeps the whole machine from ordinary jobs, with no reservation
	ForChange        Obstacle = "change"         // it cannot start as things are, and they may change within minutes
	ForNothing       Obstacle = "nothing"        // it can never start
	ForReplacement   Obstacle = "replacement"    // this job will never start, and a new one may
	ForUnknown       Obstacle = "unknown"        // the reason is one that we do not know
)

// IsRefusal reports whether the batch system says that the job cannot start, however free the machine is.
func (o Obstacle) IsRefusal() bool { return o == ForNothing || o == ForChange }

// standing is a job's state, with its obstacle if it is waiting.
type standing struct {
	state    JobState
	obstacle Obstacle
}

func waitingFor(obstacle Obstacle) standing { return standing{state: JobWaiting, obstacle: obstacle} }

// Job is the batch system's view of a canary.
type Job struct {
	ID    string   `json:"id"`
	Name  string   `json:"name"`
	State JobState `json:"state"`
	// Native is the state, and Reason its explanation, in the batch system's own words.
	Native   string   `json:"native"`
	Reason   string   `json:"reason,omitempty"`
	Obstacle Obstacle `json:"obstacle,omitempty"`
	// ExitCode is the script's status, or 128 plus the signal.
	ExitCode int `json:"exit_code,omitempty"`
	// Nodes is a host list of where it runs or ran.
	Nodes string `json:"nodes,omitempty"`
	// Exiting means that its script is over, whatever its State, and it still holds its nodes.
	Exiting bool `json:"exiting,omitempty"`
	// DeadNodes is a host list of those that the batch system has lost, or that have not taken the job, while it lets the job go on.
	DeadNodes string `json:"dead_nodes,omitempty"`
	Needs     Needs  `json:"needs"`
}

// HoldsNodes is true of a job that has been given nodes, whether or not its script has started.
func (j Job) HoldsNodes() bool { return j.State == JobRunning || j.State == JobLaunching }

func (j *Job) setStanding(found standing) {
	j.State = found.state
	j.Obstacle = found.obstacle
}

// Needs says which nodes a job could run on.
type Needs struct {
	Queues      []string `json:"queues,omitempty"`
	Reservation string   `json:"reservation,omitempty"`
	Nodes       int      `json:"nodes,omitempty"`
	CPUsPerNode int      `json:"cpus_per_node,omitempty"`
	MemoryMiB   int      `json:"memory_mib,omitempty"`
	// Required and Excluded are host lists.
	Required string `json:"required,omitempty"`
	Excluded string `json:"excluded,omitempty"`
	// Features lists alternatives; a node needs all the features of any one.
	Features [][]string `json:"features,omitempty"`
	// Devices means that it needs a GPU or the like.
	Devices bool `json:"devices,omitempty"`
	// DeviceList is what each node must have, where the batch system says.
	DeviceList []Device `json:"device_list,omitempty"`
	// Segment is that of the job's Packing.
	Segment int `json:"-"`
	// Opaque means that the job has other needs too, which cannot be compared with a node.
	Opaque bool `json:"opaque,omitempty"`
	// Partial means that some needs are missing, because they take another call to learn. See Scheduler.CompleteNeeds.
	Partial bool `json:"partial,omitempty"`
}

// JobIDs lists the ids of the jobs, in their order.
func JobIDs(jobs []Job) []string {
	ids := make([]string, len(jobs))
	for i, job := range jobs {
		ids[i] = job.ID
	}
	return ids
}

func hasJobNamed(jobs []Job, name string) bool {
	return slices.ContainsFunc(jobs, func(job Job) bool { return job.Name == name })
}

// A job's ExitCode after a signal is the same as a shell would give.
const (
	signalExitBase = 128
	// sigkillExitCode also stands for a job that the batch system killed for passing a limit.
	sigkillExitCode = signalExitBase + 9
)

var canaryName = regexp.MustCompile(`^` + NamePrefix + `[0-9a-f]+$`)

// IsCanaryName reports whether a job of that name is one of ours.
func IsCanaryName(name string) bool { return canaryName.MatchString(name) }
