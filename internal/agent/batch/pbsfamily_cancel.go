package batch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// cancelPBSFamily asks again with forceArgs, if there are any, for the jobs that a plain qdel has left.
// The server passes a qdel on to the job's first node, and answers only once that has. So if the server still lists the jobs
// after a qdel has failed, the fault is that node's.
func cancelPBSFamily(ctx context.Context, c client, system System, jobs []Job, forceArgs ...string) error {
	var err error
	left := jobs
	mayHaveStarted := func(job Job) bool { return job.State != JobLaunching }
	if len(forceArgs) == 0 || slices.ContainsFunc(jobs, mayHaveStarted) { // a plain qdel lets a job remove its files
		left, err = deleteJobs(ctx, c, system, jobs, nil)
	}
	if slices.ContainsFunc(left, Job.HoldsNodes) && len(forceArgs) > 0 {
		left, err = deleteJobs(ctx, c, system, left, forceArgs)
	}
	i := slices.IndexFunc(left, Job.HoldsNodes)
	if i < 0 {
		return err
	}
	message := fmt.Sprintf("job %s cannot be cancelled until its first node answers; it is on %s", left[i].ID, left[i].Nodes)
	return fault.Fail(results.ReasonNodeFail, results.PhaseRun, message)
}

// deleteJobs lists the jobs again if qdel fails. It has worked all the same if all of them have then ended or are exiting.
func deleteJobs(ctx context.Context, c client, system System, jobs []Job, options []string) (left []Job, err error) {
	const nodePatience = 4 * time.Second
	qdelCtx := ctx
	if slices.ContainsFunc(jobs, Job.HoldsNodes) {
		var cancel context.CancelFunc
		qdelCtx, cancel = context.WithTimeout(ctx, nodePatience)
		defer cancel()
	}
	_, _, qdelErr := queryPBSFamily(qdelCtx, c, len(jobs), "qdel", slices.Concat(options, JobIDs(jobs))...)
	if qdelErr == nil {
		return nil, nil
	}
	listed, err := system.Jobs(ctx, nil)
	if err != nil {
		return nil, qdelErr
	}
	for _, job := range listed {
		isOver := job.State.Ended() || job.Exiting
		if !isOver && hasJobNamed(jobs, job.Name) {
			left = append(left, job)
		}
	}
	if len(left) == 0 {
		return nil, nil
	}
	return left, qdelErr
}
