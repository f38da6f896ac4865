package sweep

import (
	"context"
	"slices"

	"hpcanary/canary"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Rehearse asks the cluster only for its nodes, and returns the jobs that the sweep would submit if all of them were healthy.
func (s Sweep) Rehearse(ctx context.Context) Outcome {
	s.Cluster = rehearsal{Cluster: s.Cluster}
	s.Checks = slices.Clone(s.Checks)
	for i := range s.Checks {
		s.Checks[i].Limits = nil // a made-up result has no values to hold to them
	}
	return s.Run(ctx)
}

// rehearsal is a cluster on which no job is submitted, and every job passes at once.
type rehearsal struct{ Cluster }

func (rehearsal) RunChunk(_ context.Context, order canary.Order) canary.Outcome {
	outcome := canary.Outcome{Job: results.Result{Finding: fault.Pass("")}, Started: true}
	nodes, _ := hostlist.Expand(order.Job.NodeList) // the sweep folded them
	for place, node := range nodes {
		outcome.Reports = append(outcome.Reports, agent.Report{Node: node})
		for i, task := range order.Job.Tasks {
			report := agent.Report{Node: node, Task: &i, Results: passingResults(task, nodes, place)}
			outcome.Reports = append(outcome.Reports, report)
		}
	}
	return outcome
}

// passingResults are those that a healthy node at that place of a job would report for the task.
func passingResults(task payload.Task, nodes []string, place int) []results.Result {
	passed := []results.Result{{Finding: fault.Pass("")}}
	if task.Fabric == nil {
		return passed
	}
	for _, pair := range task.Fabric.Pairs {
		if pair[0] == place {
			link := results.Result{Target: results.LinkName(nodes[place], nodes[pair[1]]), Finding: fault.Pass("")}
			passed = append(passed, results.WithScope(link, results.ScopeLink))
		}
	}
	return passed
}
