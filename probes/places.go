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

// placeOf gives the default of the key from. A check that goes through a compute element can only run in a job.
func placeOf(check *config.Check, usual string) string {
	if check.Section.Has("via") {
		return fromCompute
	}
	return usual
}

// eachLoginNode makes a task for every address that the login name has now.
func eachLoginNode(check *config.Check, task func(Round, remote.Node) Task) TaskFinder {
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

// onLoginNodes makes the probe run a payload through the agent on each login node.
func onLoginNodes(check *config.Check, probe Probe, task payload.Task) Probe {
	requireCluster(check)
	probe.Subject += ", from login"
	probe.OnCluster = true
	probe.defaults.quorum = anyOne
	probe.Usage.Task = &task
	probe.Tasks = eachLoginNode(check, func(round Round, node remote.Node) Task {
		own := probe.mounts.withUsualMount(round, task)
		own.Limit = check.Timeout
		run := func(ctx context.Context) Observation { return runPayload(ctx, round.Cluster, node, own) }
		return Task{SelfTimed: true, Run: run}
	})
	return probe
}

// onOneLoginNode runs a payload on the first login node that lets us in.
func onOneLoginNode(check *config.Check, task payload.Task) TaskFinder {
	return func(ctx context.Context, round Round) ([]Task, error) {
		nodes, err := round.Cluster.Nodes(ctx, check.Timeout)
		if err != nil {
			return nil, err
		}
		own := task
		own.Limit = check.Timeout
		run := func(ctx context.Context) Observation {
			var err error
			for _, node := range nodes {
				if _, err = round.Cluster.Call(ctx, node, loginTimeout, agent.Request{Limit: loginTimeout}); err == nil {
					return runPayload(ctx, round.Cluster, node, own)
				}
			}
			return observed(results.Result{}, err)
		}
		return []Task{{SelfTimed: true, Run: run}}, nil
	}
}

// loginTimeout is how long a login node may take before the next is tried.
const loginTimeout = 30 * time.Second

func runPayload(ctx context.Context, cluster *remote.Cluster, node remote.Node, task payload.Task) Observation {
	reply, err := cluster.Call(ctx, node, task.Limit, agent.Request{Limit: task.OnLoginNode(), Measure: &task})
	if err == nil && len(reply.Results) == 0 {
		err = fault.Unknown(results.ReasonAgent, "", "the agent on "+node.String()+" sent no result")
	}
	if err != nil {
		return observed(results.Result{}, err)
	}
	for i := range reply.Results {
		reply.Results[i].Start = time.Time{} // only the prober says when
		if i == 0 || task.Journey == nil {
			reply.Results[i].Notes.Set(results.NoteHost, reply.Host)
		}
	}
	parts := reply.Results[1:]
	if task.Journey == nil { // whose parts are its tests
		parts = results.InScope(results.ScopeStorageTarget, parts)
	}
	return Observation{Result: reply.Results[0], Parts: parts}
}

// requireCluster rejects a check that has no cluster, and reports whether it has one.
func requireCluster(check *config.Check) bool {
	if check.Cluster == nil && !check.Section.Has("cluster") {
		check.Section.Reject("", "it needs a cluster; add one under clusters, and if there are several, name one with cluster: NAME")
	}
	return check.Cluster != nil
}

// requireBatch rejects a check whose cluster has no batch system.
func requireBatch(check *config.Check) (batch.Dialect, bool) {
	if !requireCluster(check) {
		return batch.Dialect{}, false
	}
	if !check.Cluster.Section.Has("batch") {
		fix := "add one to the cluster " + check.Cluster.Name + ", as in batch: slurm" + orVia(check)
		check.Section.Reject("", "it needs a batch system; "+fix)
	}
	return batch.Find(check.Cluster.Batch)
}

// dialectOf gives the zero Dialect if the check has no batch system. Such a check is rejected elsewhere.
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
