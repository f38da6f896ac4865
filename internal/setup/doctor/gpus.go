package doctor

import (
	"context"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/gpu"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
)

func usesGPUs(check *probes.Check) bool { return check.Usage.Job != nil && check.Usage.Job.UsesGPUs() }

// examineGPUs runs the shortest test of GPUs for each check that needs some, since their queues may refuse any other job.
func (c *clusterExam) examineGPUs(ctx context.Context) {
	for _, check := range c.direct {
		if !usesGPUs(check) || ctx.Err() != nil {
			continue
		}
		if c.NoJobs {
			c.add(untried("gpus", "whether "+check.Name+" reaches a GPU, as --no-jobs was given", "run doctor without it"))
			continue
		}
		own := check.Usage.Job
		test := &payload.GPU{Test: gpu.Test{Count: own.Tasks[0].GPUCount()}}
		if own.Tasks[0].GPU != nil {
			test.Ignore = own.Tasks[0].GPU.Ignore
		}
		job := agent.Job{Request: own.Request, Tasks: []payload.Task{{Limit: check.Timeout, GPU: test}}}
		job.Nodes = 1
		outcome := check.RunAside(ctx, c.session.Round(c.settings, c.Wait), "doctor", job)
		found := outcome.Job.Finding
		for _, report := range outcome.Reports {
			if found.Status.Up() && len(report.Results) > 0 {
				found = report.Results[0].Finding
				found.Message = report.Node + ": " + found.Message
			}
		}
		if found.Status.Up() {
			c.add(passed("gpus", check.Name, found.Message))
		} else {
			c.add(failed("gpus", check.Name, &fault.Error{Finding: found}))
		}
	}
}
