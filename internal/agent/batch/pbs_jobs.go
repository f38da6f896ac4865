package batch

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// Jobs searches the history, which may hold millions of jobs, only by id. With -E, qstat sends all ids in one request.
func (p pbs) Jobs(ctx context.Context, sought []Ticket) (jobs []Job, err error) {
	ids, err := ownIDs(ctx, p.client)
	if err != nil {
		return nil, err
	}
	current, err := canariesAmong(ctx, p.client, 1, []string{"-f", "-E"}, ids)
	if err != nil {
		return nil, err
	}
	for _, listed := range current {
		jobs = append(jobs, pbsJob(listed))
	}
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
		// This server is told that a moved job has ended, but not how.
		endedElsewhere := listed.get("job_state") == "M" && listed.get("substate") == pbsFinished
		if job := pbsJob(listed); !endedElsewhere && !hasJobNamed(jobs, job.Name) {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// The substates of a job in the history, and that of one whose nodes are being provisioned.
const pbsTerminated, pbsFinished, pbsProvisioning = "91", "92", "71"

// pbsJob takes a state that it does not know as not yet final.
func pbsJob(listed stanza) Job {
	job := Job{
		ID: listed.name, Name: listed.get("Job_Name"), State: JobWaiting, Native: listed.get("job_state"),
		Reason: listed.get("comment"), Nodes: hostsOf(listed.get("exec_host")), Needs: pbsNeeds(listed),
	}
	switch job.Native {
	case "Q":
		job.Obstacle = pbsObstacle(job.Reason)
		if job.Reason == "" && listed.get("etime") == "" {
			job.Obstacle = ForTurn
			job.Reason = "not yet routed"
		} else if job.Obstacle == ForQueue && job.Needs.Reservation != "" { // its queue starts when the reservation does
			job.Obstacle = ForTurn
		}
	case "H":
		job.Obstacle, job.Reason = ForRelease, cmp.Or(job.Reason, "held")
		if strings.Contains(job.Reason, "too many failed attempts") {
			job.State = JobErrored
		}
	case "W", "T", "S", "U":
		job.Obstacle = ForTurn
	case "M":
		job.Obstacle = ForTurn
		job.Reason = "moved to " + listed.get("queue")
	case "F":
		job.endOnPBS(listed)
	case "E": // the script is over, and without history this is the last chance to learn how
		ended := job
		ended.endOnPBS(listed)
		job.State = JobRunning
		if listed.get("Exit_status") != "" && ended.State != JobNodeFailed { // one that failed to start may be queued again
			job = ended
		}
	default:
		job.State = JobRunning
		if listed.get("substate") == pbsProvisioning {
			job.State = JobStarting
		}
	}
	return job
}

var (
	pbsLostNode = regexp.MustCompile(`node \S+ down`)
	pbsUnrouted = regexp.MustCompile(`(?i)rejected by all|Route Queue Expired`)
)

// endOnPBS reads the negative statuses as JOB_EXEC_* in PBS's job.h names them.
func (j *Job) endOnPBS(listed stanza) {
	const badUser, badPassword, hookRejected, hookDeleted, noKerberos, firstLimit, lastLimit, walltime = -10, -13, -17, -19, -23, -24, -28, -29
	status, ran := exitStatusOf(listed, "Exit_status")
	if status < 0 {
		j.Native += fmt.Sprint(", exit status ", status)
	}
	switch {
	case status == walltime:
		j.State = JobTimedOut
	case status <= firstLimit && status >= lastLimit:
		j.State, j.ExitCode = JobKilled, killedCode
	case slices.Contains([]int{badUser, badPassword, hookRejected, hookDeleted, noKerberos}, status), !ran && pbsUnrouted.MatchString(j.Reason):
		j.State = JobRefused
	case pbsLostNode.MatchString(j.Reason), status < 0 && !strings.Contains(j.Reason, "terminated by"):
		j.State = JobNodeFailed
	case !ran, status < 0:
		j.State = JobCancelled
	default:
		j.State, j.ExitCode = endByStatus(listed, status)
		if j.State != JobTimedOut && listed.get("substate") == pbsTerminated {
			j.State = JobCancelled
		}
	}
}

var (
	pbsLacksNodes = regexp.MustCompile(`Insufficient amount of resource: (ncpus|mem|host|vnode|ngpus)\b|Not enough (free|of the right type of) nodes|` +
		`No available resources on nodes|Node is in an ineligible state|PBS Error|^Job (run at|was sent for execution|requeued)`)
	pbsGivesWay = regexp.MustCompile(`top job|reservation|strict sorted order|starving|backfill`)
)

// pbsObstacle reads the scheduler's comment. One that it does not know never shows a stall.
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

func pbsNeeds(listed stanza) Needs {
	needs := Needs{Queues: []string{listed.get("queue")}, Reservation: sequenceOf(listed.get("reserve_ID"))}
	needs.Opaque = strings.Contains(listed.get("Resource_List.place"), "group=") ||
		asksBeyond(listed, "select place nodect ncpus mem ngpus mpiprocs host walltime soft_walltime cput")
	var hosts []string
	for chunk := range strings.SplitSeq(listed.get("Resource_List.select"), "+") {
		count, traits := splitCount(chunk)
		needs.Nodes += max(count, 1)
		for _, trait := range traits {
			switch name, value, _ := strings.Cut(trait, "="); name {
			case "ncpus":
				needs.CPUsPerNode = max(needs.CPUsPerNode, leadingNumber(value))
			case "mem":
				needs.MemoryMiB = max(needs.MemoryMiB, pbsMebibytes(value))
			case "ngpus":
				needs.Devices = needs.Devices || leadingNumber(value) > 0
				needs.Opaque = needs.Opaque || leadingNumber(value) > 1
			case "host":
				hosts = append(hosts, value)
			case "mpiprocs", "ompthreads":
			default:
				needs.Opaque = true
			}
		}
	}
	needs.Required = hostlist.Fold(hosts)
	return needs
}
