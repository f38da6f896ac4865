package probes

import (
	"context"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// The places from which a payload can run.
const (
	fromOutside = "outside"
	fromLogin   = "login"
	fromCompute = "compute"
)

// placeOf is the default of from: a check that goes through a compute element can only run in a job.
func placeOf(check *config.Check, usual string) string {
	if check.Section.Has("via") {
		return fromCompute
	}
	return usual
}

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
func onLoginNodes(check *config.Check, base probe, payload payload.Task) probe {
	requireCluster(check)
	base.subject += ", from login"
	base.onCluster, base.quorum = true, anyOne
	base.usage.Task = &payload
	base.tasks = eachLoginNode(check, func(round Round, node remote.Node) Task {
		payload := base.mounts.withUsualMount(round, payload)
		payload.Limit = check.Timeout
		return Task{SelfTimed: true, Run: func(ctx context.Context) Observation {
			reply, err := round.Cluster.Call(ctx, node, check.Timeout, agent.Request{Limit: check.Timeout, Measure: &payload})
			if err == nil && len(reply.Results) == 0 {
				err = fault.Unknown(results.ReasonAgent, "", "the agent on "+node.String()+" sent no result")
			}
			if err != nil {
				return observed(results.Result{}, err)
			}
			for i := range reply.Results {
				reply.Results[i].Start = time.Time{} // only the prober says when
				reply.Results[i].Notes.Set(results.NoteHost, reply.Host)
			}
			return Observation{Result: reply.Results[0], Parts: results.InScope(results.ScopeStorageTarget, reply.Results[1:])}
		}}
	})
	return base
}

// requireBatch rejects a check whose cluster has no batch system.
func requireBatch(check *config.Check) (batch.Dialect, bool) {
	if !requireCluster(check) {
		return batch.Dialect{}, false
	}
	if !check.Cluster.Section.Has("batch") {
		check.Section.Reject("", "it needs a batch system; add one to the cluster "+check.Cluster.Name+", as in batch: slurm"+orVia(check))
	}
	return batch.Find(check.Cluster.Batch)
}

// dialectOf is the zero Dialect for a check that is rejected for lack of one.
func dialectOf(check *config.Check) (dialect batch.Dialect) {
	if check.Cluster != nil {
		dialect, _ = batch.Find(check.Cluster.Batch)
	}
	return dialect
}

func orVia(check *config.Check) string {
	if elements := check.Cluster.Elements; len(elements) > 0 {
		return ", or send a job through its compute element with via: " + elements[0].Name
	}
	return ""
}
