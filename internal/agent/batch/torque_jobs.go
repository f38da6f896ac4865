package batch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// Jobs costs a call for each id, so it leaves out completed jobs that are not sought once there may be several.
// They are subtracted, because qselect has no letter for a suspended job.
func (t torque) Jobs(ctx context.Context, sought []Ticket) (jobs []Job, err error) {
	ids, err := ownIDs(ctx, t.client)
	if err == nil && len(ids) > len(sought)+1 {
		var completed []string
		completed, err = selectIDs(ctx, t.client, "-s", "C")
		ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(completed, id) })
	}
	if err != nil {
		return nil, err
	}
	for _, ticket := range sought {
		if ticket.ID != "" && !slices.ContainsFunc(ids, func(id string) bool { return sequenceOf(id) == sequenceOf(ticket.ID) }) {
			ids = append(ids, ticket.ID)
		}
	}
	canaries, err := canariesAmong(ctx, t.client, len(ids), []string{"-f"}, ids)
	for _, listed := range canaries {
		jobs = append(jobs, torqueJob(listed))
	}
	return jobs, err
}

// torqueJob takes a state that it does not know as not yet final.
func torqueJob(listed stanza) Job {
	job := Job{
		ID: listed.name, Name: listed.get("Job_Name"), State: JobWaiting, Native: listed.get("job_state"),
		Reason: listed.get("comment"), Nodes: hostsOf(listed.get("exec_host")), Needs: torqueNeeds(listed),
	}
	switch job.Native {
	case "Q":
		job.Obstacle = torqueObstacle(job.Reason)
		if job.Reason == "" && listed.get("etime") == "" {
			job.Obstacle = ForTurn
			job.Reason = "not yet routed"
		}
	case "H":
		job.Obstacle, job.Reason = ForRelease, cmp.Or(job.Reason, "held")
	case "W", "T", "S":
		job.Obstacle = ForTurn
	case "C":
		job.endOnTorque(listed)
	default:
		job.State = JobRunning
	}
	return job
}

// endOnTorque reads the negative statuses as JOB_EXEC_* in Torque's pbs_job.h names them.
func (j *Job) endOnTorque(listed stanza) {
	const cannotExec, noOutput, memory, walltime, cpuTime = -8, -9, -10, -11, -12
	status, ran := exitStatusOf(listed, "exit_status")
	if status < 0 {
		j.Native += fmt.Sprint(", exit status ", status)
	}
	switch {
	case !ran:
		j.State = JobCancelled
	case status == walltime:
		j.State = JobTimedOut
	case status == memory, status == cpuTime:
		j.State, j.ExitCode = JobKilled, killedCode
	case status == cannotExec, status == noOutput:
		j.State = JobRefused
	case status < 0:
		j.State = JobNodeFailed
	default:
		j.State, j.ExitCode = endByStatus(listed, status)
	}
}

// torqueObstacle never says ForNodes: Maui and Moab leave no comment, and keep nodes idle for reasons that Torque is not told.
func torqueObstacle(comment string) Obstacle {
	switch lower := strings.ToLower(comment); {
	case strings.Contains(lower, "queue not started"):
		return ForQueue
	case strings.Contains(lower, "dedicated time"):
		return ForMaintenance
	case strings.Contains(lower, "limit"):
		return ForTurn
	}
	return ForOthers
}

func torqueNeeds(listed stanza) Needs {
	needs := Needs{Queues: []string{listed.get("queue")}}
	needs.Opaque = listed.get("x") != "" || asksBeyond(listed, "nodes nodect neednodes ncpus mem pmem vmem pvmem walltime cput")
	var hosts, features []string
	for part := range strings.SplitSeq(listed.get("Resource_List.nodes"), "+") {
		count, traits := splitCount(part)
		needs.Nodes += max(count, 1)
		if count == 0 && len(traits) > 0 {
			hosts = append(hosts, traits[0])
			traits = traits[1:]
		}
		for _, trait := range traits {
			switch name, value, valued := strings.Cut(trait, "="); {
			case !valued:
				features = append(features, name)
			case name == "ppn":
				needs.CPUsPerNode = max(needs.CPUsPerNode, leadingNumber(value))
			case trait == "gpus=1":
				needs.Devices = true
			default:
				needs.Opaque = true
			}
		}
	}
	needs.Required = hostlist.Fold(hosts)
	if features != nil {
		needs.Features = [][]string{slices.Compact(slices.Sorted(slices.Values(features)))}
	}
	needs.MemoryMiB = max(pbsMebibytes(listed.get("Resource_List.mem"))/needs.Nodes, pbsMebibytes(listed.get("Resource_List.pmem"))*max(needs.CPUsPerNode, 1))
	return needs
}
