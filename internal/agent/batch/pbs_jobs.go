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

// Jobs lists the account's current canaries, and then looks in the history for sought ones that are not among them.
func (p pbs) Jobs(ctx context.Context, sought []Ticket) ([]Job, error) {
	ids, err := candidateIDs(ctx, p.client)
	if err != nil {
		return nil, err
	}
	current, err := p.describe(ctx, ids, "-f")
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for _, listed := range current {
		jobs = append(jobs, pbsJob(listed))
	}
	markHopelessLimits(ctx, p.client, jobs, current)
	markDeadNodes(ctx, p.client, jobs)

	// The history may hold millions of jobs, so it is searched only by id.
	var missing []string
	for _, ticket := range sought {
		if ticket.ID != "" && !hasJobNamed(jobs, ticket.Name) {
			missing = append(missing, ticket.ID)
		}
	}
	past, err := p.describe(ctx, missing, "-x", "-f")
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
	return p.withUndescribed(ctx, jobs, sought, ids)
}

// describe has qstat send all ids in one request, with -E, unless a site's wrapper turns that option away.
func (p pbs) describe(ctx context.Context, ids []string, options ...string) ([]record, error) {
	canaries, err := canariesAmong(ctx, p.client, 1, append(options, "-E"), ids)
	if IsUnexplained(err) {
		return canariesAmong(ctx, p.client, len(ids), options, ids)
	}
	return canaries, err
}

// withUndescribed adds the sought jobs that qstat does not know, though qselect finds them. A site's qstat may answer from a cache.
func (p pbs) withUndescribed(ctx context.Context, jobs []Job, sought []Ticket, selected []string) ([]Job, error) {
	for _, ticket := range sought {
		if hasJobNamed(jobs, ticket.Name) || !slices.Contains(selected, ticket.ID) {
			continue
		}
		named, err := selectIDs(ctx, p.client, "-N", ticket.Name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(named, ticket.ID) {
			jobs = append(jobs, Job{ID: ticket.ID, Name: ticket.Name, State: JobUnclear, Native: "unknown to qstat"})
		}
	}
	return jobs, nil
}

func pbsJob(listed record) Job {
	job := pbsFamilyJob(listed, pbsNeeds(listed))
	job.setStanding(cmp.Or(pbsJobStates[job.Native], standing{state: JobUnclear}))
	switch job.Native {
	case "Q":
		return queuedOnPBS(job, listed)
	case "H":
		job.Reason = cmp.Or(job.Reason, "held")
		if pbsCouldNotStart.MatchString(job.Reason) {
			job.setStanding(standing{state: JobErrored})
		}
	case "M":
		job.Reason = "moved to " + listed.get("queue")
	case "R":
		job.setStanding(cmp.Or(pbsSubstates[listed.get("substate")], pbsJobStates["R"]))
		if job.State == JobLaunching && listed.get("stime") == "" { // its first node has not answered the server
			job.DeadNodes, _, _ = strings.Cut(listed.get("exec_host"), "/")
		}
	case "F":
		return endedOnPBS(job, listed)
	case "E":
		// The script is over, and on a server without history this is the last chance to learn how.
		status, ran := exitStatusOf(listed, "Exit_status")
		mayBeQueuedAgain := status < 0 && strings.HasPrefix(listed.get("substate"), "6")
		if ran && !mayBeQueuedAgain {
			return endedOnPBS(job, listed)
		}
	}
	return job
}

func queuedOnPBS(job Job, listed record) Job {
	job.setStanding(standingByComment(pbsComments, job.Reason))
	switch {
	case isUnrouted(listed):
		job.Obstacle = ForTurn
		job.Reason = "not yet routed"
	case job.Obstacle == ForQueue && job.Needs.Reservation != "":
		job.Obstacle = ForTurn // its queue starts when the reservation does
	case job.Obstacle == ForChange && job.Needs.Required != "" && strings.HasPrefix(job.Reason, "Can Never Run"):
		job.Obstacle = ForNothing // more nodes would not help a job that names its own
	}
	return job
}

var (
	pbsLostNode = regexp.MustCompile(`node \S+ down`)
	pbsNoRoute  = regexp.MustCompile(`(?i)rejected by all|Route Queue Expired`)
)

// endedOnPBS returns the job with how it ended. A negative status that it does not know is still the node's own word
// that the job failed there.
func endedOnPBS(job Job, listed record) Job {
	status, ran := exitStatusOf(listed, "Exit_status")
	if status < 0 {
		job.Native += ", exit status " + strconv.Itoa(status)
	}
	byStatus := cmp.Or(pbsExitStatuses[status], JobNodeFailed)
	switch {
	case pbsLostNode.MatchString(job.Reason):
		job.State = JobNodeFailed
	case !ran && pbsNoRoute.MatchString(job.Reason):
		job.State = JobRefused
	case !ran, status < 0 && byStatus == JobNodeFailed && strings.Contains(job.Reason, "terminated by"):
		job.State = JobCancelled
	case status < 0:
		job.State = byStatus
		if job.State == JobKilled {
			job.ExitCode = sigkillExitCode
		}
	default:
		job.State, job.ExitCode = endByStatus(listed, status)
		if job.State != JobTimedOut && listed.get("substate") == pbsTerminated {
			job.State = JobCancelled
		}
	}
	return job
}

func pbsNeeds(listed record) Needs {
	const understood = "select place nodes nodect ncpus mem ngpus mpiprocs host walltime soft_walltime cput"
	needsOneGroup := strings.Contains(listed.get("Resource_List.place"), "group=")
	needs := Needs{
		Queues:      []string{listed.get("queue")},
		Reservation: sequenceOf(listed.get("reserve_ID")),
		Opaque:      needsOneGroup || asksBeyond(listed, understood),
	}
	if needs.Reservation != "" { // its queue is the reservation's, which may have nodes of any other
		needs.Queues = []string{"*"}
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
