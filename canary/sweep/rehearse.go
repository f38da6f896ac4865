package sweep

import (
	"context"

	"hpcanary/canary"
	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Rehearse asks the cluster only for its nodes, and returns the jobs that the sweep would submit if all of them were healthy.
func (s Sweep) Rehearse(ctx context.Context) Outcome {
	checks := s.Checks
	s.Cluster = rehearsal{s.Cluster}
	s.Checks = nil
	for _, check := range checks {
		check.Limits = []health.Limit{}
		s.Checks = append(s.Checks, check)
	}
	return s.Run(ctx)
}

type rehearsal struct{ Cluster }

func (rehearsal) RunChunk(_ context.Context, order canary.Order) canary.Outcome {
	fine := results.Result{Finding: fault.Pass("")}
	outcome := canary.Outcome{Job: fine, Started: true}
	nodes, _ := hostlist.Expand(order.Job.NodeList) // the sweep folded them
	for place, node := range nodes {
		outcome.Reports = append(outcome.Reports, agent.Report{Node: node})
		for i, task := range order.Job.Tasks {
			report := agent.Report{Node: node, Task: &i, Results: []results.Result{fine}}
			if task.Fabric != nil {
				for _, pair := range task.Fabric.Pairs {
					if link := results.WithScope(fine, results.ScopeLink); pair[0] == place {
						link.Target = results.LinkName(node, nodes[pair[1]])
						report.Results = append(report.Results, link)
					}
				}
			}
			outcome.Reports = append(outcome.Reports, report)
		}
	}
	return outcome
}
