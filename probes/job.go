package probes

import (
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
)

func readJob(check *config.Check) probe {
	job := agent.Job{Request: batch.Request{Nodes: 1}, Step: yamlfile.Value(check.Section, "step", yamlfile.Bool, false)}
	if dialect := dialectOf(check); job.Step && dialect.NeedsParallel && !check.Section.Has("nodes") {
		check.Section.Reject("step", "on "+dialect.Name+" only a job of several nodes has a launcher; add nodes: 2, or remove it")
	}
	return inJob(check, probe{subject: "a canary job", answers: []health.Question{health.Submit, health.Start}}, job)
}
