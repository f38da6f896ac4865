package probes

import (
	"cmp"
	"context"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/fault"
	"hpcanary/internal/remote"
	"hpcanary/internal/units"
	"hpcanary/internal/yamlfile"
	"hpcanary/results"
)

// The places from which a payload can run.
const (
	fromOutside = "outside"
	fromLogin   = "login"
	fromCompute = "compute"
)

// always is for targets that are known from the config.
func always(tasks ...Task) func(context.Context, Round) ([]Task, error) {
	return func(context.Context, Round) ([]Task, error) { return tasks, nil }
}

// eachLoginNode makes a task for every address that the login name has now.
func eachLoginNode(check *config.Check, task func(Round, remote.Node) Task) func(context.Context, Round) ([]Task, error) {
	return func(ctx context.Context, round Round) ([]Task, error) {
		nodes, err := round.Cluster.Nodes(ctx, check.Timeout)
		tasks := make([]Task, len(nodes))
		for i, node := range nodes {
			tasks[i] = task(round, node)
			tasks[i].Target = node.String()
		}
		return tasks, err
	}
}

// onLoginNodes makes base run a payload through the agent on each login node.
func onLoginNodes(check *config.Check, base probe, payload agent.Task) probe {
	requireCluster(check)
	base.subject += ", from login"
	base.onCluster, base.quorum = true, anyOne
	base.usage.Task = &payload
	base.tasks = eachLoginNode(check, func(round Round, node remote.Node) Task {
		payload := payload
		payload.Limit = check.Timeout
		return Task{SelfTimed: true, Run: func(ctx context.Context) Observation {
			reply, err := round.Cluster.Call(ctx, node, check.Timeout, agent.Request{Limit: check.Timeout, Measure: &payload})
			if err == nil && reply.Result == nil {
				err = fault.Unknown(results.ReasonAgent, "", "the agent on "+node.String()+" sent no result")
			}
			if err != nil {
				return observed(results.Result{}, err)
			}
			reply.Result.Notes.Set("host", reply.Host)
			return Observation{Result: *reply.Result}
		}}
	})
	return base
}

// inJob makes base run a canary, with the job's payload if it has one. It reads
// the keys that all such checks share; job.Nodes is the least number of nodes.
func inJob(check *config.Check, base probe, job agent.Job) probe {
	section := check.Section
	job.Queue = yamlfile.Value(section, "queue", config.ParseBatchName, "")
	job.Reservation = yamlfile.Value(section, "reservation", config.ParseBatchName, "")
	job.Nodes = yamlfile.Value(section, "nodes", yamlfile.Int(job.Nodes, agent.MaxNodes), job.Nodes)
	job.Walltime = yamlfile.Value(section, "walltime", units.ParseDuration, 0)
	job.Args = yamlfile.List(section, "args", yamlfile.Text)
	maxWait := yamlfile.Value(section, "max_wait", units.ParseDuration, 30*time.Minute)
	if dialect, known := requireBatch(check); known {
		reading, err := dialect.ReadArgs(job.Request)
		if err != nil {
			section.Reject("args", err.Error())
		}
		job.Request = reading.Request
	}
	base.onCluster, base.inJob, base.every, base.timeout = true, true, 15*time.Minute, time.Minute
	if job.Walltime == 0 {
		job.Walltime = max(check.Timeout, base.timeout) + time.Minute
	}
	if job.Queue != "" {
		base.subject += ", in " + job.Queue
	}
	base.usage.Job = &job
	base.phases = append(base.phases, "submit", "queue", "run")
	base.tasks = func(_ context.Context, round Round) ([]Task, error) {
		job := job
		job.Reservation = cmp.Or(round.Reservation, job.Reservation)
		if job.Task != nil {
			job.Task = new(*job.Task)
			job.Task.Limit = check.Timeout
		}
		return []Task{{SelfTimed: true, Run: func(ctx context.Context) Observation {
			outcome := round.Canaries.Run(ctx, canary.Order{
				Check: check.Name, Job: job, MaxWait: maxWait, Timeout: check.Timeout,
				Origin: round.Origin, Due: round.Due, Interval: round.Interval, Progress: round.Progress,
			})
			noteGroups(check.Cluster, outcome.Targets)
			return Observation{Result: outcome.Job, Parts: outcome.Targets, RetryAt: outcome.RetryAt, Unfinished: outcome.Unfinished}
		}}}, nil
	}
	return base
}

// requireBatch rejects a check whose cluster has no batch system.
func requireBatch(check *config.Check) (batch.Dialect, bool) {
	if !requireCluster(check) {
		return batch.Dialect{}, false
	}
	if !check.Cluster.Section.Has("batch") {
		check.Section.Reject("", "it needs a batch system; add one to the cluster "+check.Cluster.Name+", as in batch: slurm")
	}
	return batch.Find(check.Cluster.Batch)
}
