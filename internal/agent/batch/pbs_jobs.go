package batch

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// Values of a job's substate.
const (
	// pbsProvisioning is that of a job whose nodes are being provisioned.
	pbsProvisioning = "71"
	// pbsTerminated and pbsFinished are those of a job in the history that was deleted, or that ended by itself.
	pbsTerminated = "91"
	pbsFinished   = "92"
)

// Jobs lists the account's current canaries, and then looks in the history for sought ones that are not among them.
// With -E, qstat sends all ids in one request.
func (p pbs) Jobs(ctx context.Context, sought []Ticket) ([]Job, error) {
	ids, err := candidateIDs(ctx, p.client)
	if err != nil {
		return nil, err
	}
	current, err := canariesAmong(ctx, p.client, 1, []string{"-f", "-E"}, ids)
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, listed := range current {
		jobs = append(jobs, pbsJob(listed))
	}

	// The history may hold millions of jobs, so it is searched only by id.
	var missing []string
	for _, ticket := range sought {
		if ticket.ID != "" && !hasJobNamed(jobs, ticket.Name) {
			missing = append(missing, ticket.ID)
		}
	}
	past, err := canariesAmong(ctx, p.client, 1, []string{"-x", "-f", "-E"}, missing)
	if err != nil {
		return nil, err
	}
	for _, listed := range past {
		job := pbsJob(listed)
		// This server is told that a moved job has ended, but not how.
		endedElsewhere := listed.get("job_state") == "M" && listed.get("substate") == pbsFinished
		if !endedElsewhere && !hasJobNamed(jobs, job.Name) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// pbsJob takes a state that it does not know as not yet ended.
func pbsJob(listed record) Job {
	job := pbsFamilyJob(listed, pbsNeeds(listed))
	switch job.Native {
	case "Q":
		job.Obstacle = pbsObstacle(job.Reason)
		if isUnrouted(listed) {
			job.Obstacle = ForTurn
			job.Reason = "not yet routed"
		}
		if job.Obstacle == ForQueue && job.Needs.Reservation != "" {
			job.Obstacle = ForTurn // its queue starts when the reservation does
		}
	case "H":
		job.Obstacle = ForRelease
		job.Reason = cmp.Or(job.Reason, "held")
		if strings.Contains(job.Reason, "too many failed attempts") {
			job.State = JobErrored
		}
	case "W", "T", "S", "U": // waiting for its time, in transit, or suspended
		job.Obstacle = ForTurn
	case "M":
		job.Obstacle = ForTurn
		job.Reason = "moved to " + listed.get("queue")
	case "F":
		return endedOnPBS(job, listed)
	case "E":
		// The script is over, and on a server without history this is the last chance to learn how.
		// A job that failed to start has not ended, as it may be queued again.
		ended := endedOnPBS(job, listed)
		if listed.get("Exit_status") != "" && ended.State != JobNodeFailed {
			return ended
		}
		job.State = JobRunning
	default:
		job.State = JobRunning
		if listed.get("substate") == pbsProvisioning {
			job.State = JobStarting
		}
	}
	return job
}

// These negative exit statuses are among the JOB_EXEC_* of PBS's job.h.
const (
	pbsBadUser      = -10
	pbsBadPassword  = -13
	pbsHookRejected = -17
	pbsHookDeleted  = -19
	pbsNoKerberos   = -23
	// From pbsFirstLimit down to pbsLastLimit, the job was killed for using too much of a resource.
	pbsFirstLimit = -24
	pbsLastLimit  = -28
	pbsWalltime   = -29
)

var (
	pbsRefusals = []int{pbsBadUser, pbsBadPassword, pbsHookRejected, pbsHookDeleted, pbsNoKerberos}
	pbsLostNode = regexp.MustCompile(`node \S+ down`)
	pbsNoRoute  = regexp.MustCompile(`(?i)rejected by all|Route Queue Expired`)
)

// endedOnPBS returns the job with how it ended.
func endedOnPBS(job Job, listed record) Job {
	status, ran := exitStatusOf(listed, "Exit_status")
	if status < 0 {
		job.Native += ", exit status " + strconv.Itoa(status)
	}
	foundNoRoute := !ran && pbsNoRoute.MatchString(job.Reason)
	failedToStart := status < 0 && !strings.Contains(job.Reason, "terminated by")
	switch {
	case status == pbsWalltime:
		job.State = JobTimedOut
	case status <= pbsFirstLimit && status >= pbsLastLimit:
		job.State = JobKilled
		job.ExitCode = sigkillExitCode
	case slices.Contains(pbsRefusals, status), foundNoRoute:
		job.State = JobRefused
	case pbsLostNode.MatchString(job.Reason), failedToStart:
		job.State = JobNodeFailed
	case !ran, status < 0:
		job.State = JobCancelled
	default:
		job.State, job.ExitCode = endByStatus(listed, status)
		if job.State != JobTimedOut && listed.get("substate") == pbsTerminated {
			job.State = JobCancelled
		}
	}
	return job
}

var (
	pbsLacksNodes = anyOf(
		`Insufficient amount of resource: (ncpus|mem|host|vnode|ngpus)\b`,
		`Not enough (free|of the right type of) nodes`,
		`No available resources on nodes`,
		`Node is in an ineligible state`,
		`PBS Error`,
		`^Job (run at|was sent for execution|requeued)`,
	)
	pbsGivesWay = anyOf(`top job`, `reservation`, `strict sorted order`, `starving`, `backfill`)
)

// pbsObstacle reads the scheduler's comment. One that it does not know gives ForTurn, which is never taken for a stall.
func pbsObstacle(comment string) Obstacle {
	switch {
	case comment == "":
		return ForScheduler
	case strings.HasPrefix(comment, "Can Never Run"):
		return ForNothing
	case strings.Contains(comment, "Queue not started"):
		return ForQueue
	case strings.Contains(strings.ToLower(comment), "dedicated time"):
		return ForMaintenance
	case pbsLacksNodes.MatchString(comment):
		return ForNodes
	case pbsGivesWay.MatchString(comment):
		return ForOthers
	}
	return ForTurn
}

func pbsNeeds(listed record) Needs {
	const understood = "select place nodect ncpus mem ngpus mpiprocs host walltime soft_walltime cput"
	needsOneGroup := strings.Contains(listed.get("Resource_List.place"), "group=")
	needs := Needs{
		Queues:      []string{listed.get("queue")},
		Reservation: sequenceOf(listed.get("reserve_ID")),
		Opaque:      needsOneGroup || asksBeyond(listed, understood),
	}
	var hosts []string
	for chunk := range strings.SplitSeq(listed.get("Resource_List.select"), "+") {
		count, properties := splitCount(chunk)
		needs.Nodes += max(count, 1)
		for _, property := range properties {
			name, value, _ := strings.Cut(property, "=")
			switch name {
			case "ncpus":
				needs.CPUsPerNode = max(needs.CPUsPerNode, leadingNumber(value))
			case "mem":
				needs.MemoryMiB = max(needs.MemoryMiB, pbsMebibytes(value))
			case "ngpus":
				gpus := leadingNumber(value)
				needs.Devices = needs.Devices || gpus > 0
				needs.Opaque = needs.Opaque || gpus > 1
			case "host":
				hosts = append(hosts, value)
			case "mpiprocs", "ompthreads": // these ask nothing of a node
			default:
				needs.Opaque = true
			}
		}
	}
	needs.Required = hostlist.Fold(hosts)
	return needs
}
