package batch

import "regexp"

// This file gives a verdict on every word with which OpenPBS 23.06 describes a job or a node.
// A word that is not here is never taken for busy or for up.

// pbsJobStates holds the states that say all by themselves. A queued job is judged by pbsComments, and a finished one by
// pbsExitStatuses. B and X belong to arrays, which a canary never is.
var pbsJobStates = map[string]standing{
	"R": {state: JobRunning},
	"E": {state: JobRunning},
	"H": waitingFor(ForRelease),
	"W": waitingFor(ForTurn), // a set time
	"T": waitingFor(ForTurn), // on its way to another queue
	"M": waitingFor(ForTurn), // moved to another server
	"S": waitingFor(ForTurn), // suspended
	"U": waitingFor(ForTurn), // suspended while a workstation's owner uses it
}

// The substates of a job in the history that was deleted, and of one that ended by itself.
const (
	pbsTerminated = "91"
	pbsFinished   = "92"
)

// pbsSubstates holds those that change the meaning of the state R. The others are steps of staging files, of exiting,
// or of being queued again, and their state says all that matters.
var pbsSubstates = map[string]standing{
	"15": {state: JobLaunching}, // files are being staged in
	"41": {state: JobLaunching}, // it has been sent to its first node
	"72": {state: JobLaunching}, // its first node waits for the others to join
	"71": {state: JobStarting},  // its nodes are being provisioned
	"43": waitingFor(ForTurn),   // suspended by a person
	"45": waitingFor(ForTurn),   // suspended by the scheduler
}

// commentVerdict is one row of a table of comments, in which the first match counts.
type commentVerdict struct {
	standing
	pattern *regexp.Regexp
}

func standingByComment(table []commentVerdict, comment string) standing {
	for _, row := range table {
		if row.pattern.MatchString(comment) {
			return row.standing
		}
	}
	return waitingFor(ForUnknown)
}

// notRunning matches the comment of a job that the scheduler has passed over for one of these reasons.
func notRunning(reasons ...string) *regexp.Regexp {
	return regexp.MustCompile(`^Not Running: (?:` + anyOf(reasons...).String() + `)`)
}

// pbsComments holds what the scheduler and the server say of a queued job.
var pbsComments = []commentVerdict{
	{waitingFor(ForScheduler), wholly(``, `Not Running: Job not in queued state`, `Job (held|released) by .*`)},

	// The scheduler says "never" of the nodes that it has now, and a cloud may add more.
	{waitingFor(ForNothing), anyOf(`^Can Never Run: (Invalid Job|Bad requested|invalid placement|Job has zero shares|Job will run in)`)},
	{waitingFor(ForChange), anyOf(`^Can Never Run`)},

	{waitingFor(ForQueue), notRunning(`Queue not started`, `Queue not an execution queue`)},
	{waitingFor(ForDedicatedTime), notRunning(`Dedicated time conflict`, `Job would cross dedicated time`)},
	{waitingFor(ForLimit), notRunning(
		`(Queue \S+|Server) (job|per-\w+) limit`, `(User|Group|Project) has reached`, `would exceed .*limit on resource`,
		`Node has reached \w+ run limit`, `Insufficient amount of (queue|server) resource: (ncpus|mem|ngpus|nodect)\b`,
		`Number of concurrent running subjobs`, `Max number of small cpusets`, `Job would exceed mission CPU share`,
	)},

	// It waits for a set time, for its priority to grow, or for something such as a licence that others hold.
	{waitingFor(ForTurn), notRunning(
		`Job will run in (non)?primetime only`, `Job will cross into`, `Job is under job_sort_formula threshold`,
		`Insufficient amount of (queue|server) resource`,
	)},

	// A node that refuses the job, or loses it before it starts, leaves it queued beside the others.
	{waitingFor(ForNodes), anyOf(`^Job (run at|was sent for execution|requeued|manually qrun)`)},
	{waitingFor(ForNodes), notRunning(
		`Insufficient amount of resource: (ncpus|mem|host|vnode|ngpus)\b`, `Not enough (free|total|of the right type of) nodes`,
		`No available resources on nodes`, `Node is in an ineligible state`, `Nodes not available`, `Too few free resources`,
		`Node has no PBS license`, `PBS Error`, `Internal Scheduling Error`,
	)},

	// Nodes may be idle and of no use to it, for reasons that we cannot check.
	{waitingFor(ForOthers), notRunning(
		`.* (top job|confirmed reservation|backfill job)`, `Job would break strict sorted order`, `.*starving`,
		`Can't preempt enough work`, `Insufficient amount of resource`, `.* is requesting an exclusive node`,
		`.* has too few free resources`, `Node ineligible because job requested pack`, `Node can't satisfy a multi-node job`,
		`Node is of an ineligible type`, `Node not eligible for advance reservation`, `Provision conflict`,
	)},

	{waitingFor(ForChange), notRunning(
		`Specified \S+ does not exist`, `Cannot provision`, `can't fit in the largest placement set`, `Job has zero shares`,
		`Job exceeds total mission share`, `Invalid Job`,
	)},
}

// pbsCouldNotStart matches the comment of a job that the server holds because it failed on its nodes.
var pbsCouldNotStart = anyOf(`too many failed attempts`, `failed to start`, `bad password`)

// pbsExitStatuses holds the negative ones, which are the JOB_EXEC_* of PBS's job.h.
var pbsExitStatuses = map[int]JobState{
	-1:  JobNodeFailed, // it could not be started
	-2:  JobNodeFailed, // the same, once its files were there; so ends a job whose prologue fails
	-3:  JobNodeFailed, // it could not be started, and may be tried again
	-4:  JobNodeFailed, // its MoM was restarted
	-5:  JobNodeFailed, // the same, after a checkpoint
	-6:  JobNodeFailed,
	-7:  JobNodeFailed, // a restart from a checkpoint failed
	-10: JobRefused,    // the node does not know the user
	-11: JobDropped,    // it was to be run again, as preemption asks
	-12: JobDropped,    // it was checkpointed and killed
	-13: JobRefused,    // a bad password
	-14: JobNodeFailed, // another of its nodes failed
	-15: JobDropped,    // it was queued again, to restart from a checkpoint
	-16: JobRefused,    // a hook on the node refused it
	-17: JobRefused,
	-18: JobRefused, // a hook on the node had it queued again, or deleted
	-19: JobRefused,
	-20: JobNodeFailed, // its first node was lost
	-21: JobNodeFailed, // the node's spool is not secure
	-22: JobNodeFailed, // a hook on the node crashed or took too long
	-23: JobRefused,    // it had no Kerberos ticket
	-24: JobKilled,     // too many CPUs at once
	-25: JobKilled,     // too many CPUs on average
	-26: JobKilled,     // virtual memory
	-27: JobKilled,     // memory
	-28: JobKilled,     // CPU time
	-29: JobTimedOut,
	-30: JobNodeFailed, // another of its nodes did not join
}

var pbsNodeStates = map[string]NodeState{
	"free":              NodeIdle,
	"job-busy":          NodeBusy,
	"job-exclusive":     NodeBusy,
	"job-sharing":       NodeBusy,
	"busy":              NodeBusy,
	"provisioning":      NodeBusy,
	"wait-provisioning": NodeBusy,
	"resv-exclusive":    NodeReserved,
	"sleep":             NodeSleeping,
	"offline":           NodeDrained,
	"offline_by_mom":    NodeDrained,
	"maintenance":       NodeMaintenance,
	"down":              NodeDown,
	"Stale":             NodeDown,
	"unresolvable":      NodeDown,
	"state-unknown":     NodeSilent,
	"initializing":      NodeUnknown, //nolint:misspell // PBS's own word
}
