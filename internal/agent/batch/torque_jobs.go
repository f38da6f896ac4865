package batch

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// Jobs costs a call for each id. So once there may be several completed jobs, it leaves out those that are not sought.
func (t torque) Jobs(ctx context.Context, sought []Ticket) ([]Job, error) {
	ids, err := candidateIDs(ctx, t.client)
	if err != nil {
		return nil, err
	}
	if len(ids) > len(sought)+1 {
		// Selecting the other states would not do, because qselect has no letter for a suspended job.
		completed, err := selectIDs(ctx, t.client, "-s", "C")
		if err != nil {
			return nil, err
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(completed, id) })
	}
	for _, ticket := range sought {
		isSameJob := func(id string) bool { return sequenceOf(id) == sequenceOf(ticket.ID) }
		if ticket.ID != "" && !slices.ContainsFunc(ids, isSameJob) {
			ids = append(ids, ticket.ID)
		}
	}
	canaries, err := canariesAmong(ctx, t.client, len(ids), []string{"-f"}, ids)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, listed := range canaries {
		jobs = append(jobs, torqueJob(listed))
	}
	markHopelessLimits(ctx, t.client, jobs, canaries)
	markDeadNodes(ctx, t.client, jobs)
	return jobs, nil
}

func torqueJob(listed record) Job {
	job := pbsFamilyJob(listed, torqueNeeds(listed))
	switch job.Native {
	case "Q":
		job.setStanding(standingByComment(torqueComments, job.Reason))
		if isUnrouted(listed) {
			job.Obstacle = ForTurn
			job.Reason = "not yet routed"
		}
	case "H":
		job.Obstacle = ForRelease
		job.Reason = cmp.Or(job.Reason, "held")
	case "W", "T", "S": // waiting for its time, in transit, or suspended
		job.Obstacle = ForTurn
	case "C":
		return endedOnTorque(job, listed)
	case "R", "E":
		job.State = JobRunning
	default:
		job.State = JobUnclear
	}
	return job
}

// These negative exit statuses are among the JOB_EXEC_* of Torque's pbs_job.h.
const (
	torqueCannotExec   = -8
	torqueNoOutputFile = -9
	torqueMemoryLimit  = -10
	torqueWalltime     = -11
	torqueCPUTimeLimit = -12
)

// endedOnTorque returns the job with how it ended.
func endedOnTorque(job Job, listed record) Job {
	status, ran := exitStatusOf(listed, "exit_status")
	if status < 0 {
		job.Native += ", exit status " + strconv.Itoa(status)
	}
	switch {
	case !ran:
		job.State = JobCancelled
	case status == torqueWalltime:
		job.State = JobTimedOut
	case status == torqueMemoryLimit, status == torqueCPUTimeLimit:
		job.State = JobKilled
		job.ExitCode = sigkillExitCode
	case status == torqueCannotExec, status == torqueNoOutputFile:
		job.State = JobRefused
	case status < 0:
		job.State = JobNodeFailed
	default:
		job.State, job.ExitCode = endByStatus(listed, status)
	}
	return job
}

// torqueComments holds those of pbs_sched, and never says ForNodes.
// Maui and Moab leave no comment, and they keep nodes idle for reasons that Torque is not told.
var torqueComments = []commentVerdict{
	{waitingFor(ForOthers), wholly(``, `Job started on .*`)},
	{waitingFor(ForQueue), notRunning(`Queue not started`, `Queue not an execution queue`)},
	{waitingFor(ForDedicatedTime), notRunning(`Dedicated time conflict`, `Job would cross dedicated time`)},
	{waitingFor(ForLimit), notRunning(`(Queue|Server) job limit`, `(User|Group) has reached`, `Max token usage`)},
	{waitingFor(ForOthers), notRunning(
		`Not enough`, `All timesharing nodes are too loaded`, `Strict fifo order`, `Draining system`, `Job not in queued state`,
	)},
}

func torqueNeeds(listed record) Needs {
	const understood = "nodes nodect neednodes ncpus mem pmem vmem pvmem walltime cput"
	hasSchedulerExtension := listed.get("x") != ""
	needs := Needs{
		Queues: []string{listed.get("queue")},
		Opaque: hasSchedulerExtension || asksBeyond(listed, understood),
	}
	var hosts, features []string
	for part := range strings.SplitSeq(listed.get("Resource_List.nodes"), "+") {
		count, properties := splitCount(part)
		needs.Nodes += max(count, 1)
		if count == 0 && len(properties) > 0 { // it starts with a node's name
			hosts = append(hosts, properties[0])
			properties = properties[1:]
		}
		for _, property := range properties {
			name, value, hasValue := strings.Cut(property, "=")
			switch {
			case !hasValue:
				features = append(features, name)
			case name == "ppn":
				needs.CPUsPerNode = max(needs.CPUsPerNode, leadingNumber(value))
			case property == "gpus=1":
				needs.Devices = true
			default:
				needs.Opaque = true
			}
		}
	}
	needs.Required = hostlist.Fold(hosts)
	if len(features) > 0 {
		slices.Sort(features)
		needs.Features = [][]string{slices.Compact(features)}
	}
	memoryOfJob := pbsMebibytes(listed.get("Resource_List.mem"))
	memoryOfProcess := pbsMebibytes(listed.get("Resource_List.pmem"))
	processesPerNode := max(needs.CPUsPerNode, 1)
	needs.MemoryMiB = max(memoryOfJob/needs.Nodes, memoryOfProcess*processesPerNode)
	return needs
}
