package probes

import (
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/yamlfile"
)

func readJob(check *config.Check) probe {
	job := agent.Job{Request: batch.Request{Nodes: 1}, Step: yamlfile.Value(check.Section, "step", yamlfile.Bool, false)}
	return inJob(check, probe{subject: "a canary job"}, job)
}
