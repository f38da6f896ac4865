package probes

import (
	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
)

func readJob(check *config.Check) Probe {
	step := yamlfile.Value(check.Section, "step", yamlfile.Bool, false)
	dialect := dialectOf(check)
	if step && dialect.NeedsParallel && !check.Section.Has("nodes") {
		check.Section.Reject("step", "on "+dialect.Name+" only a job of several nodes has a launcher; add nodes: 2, or remove it")
	}
	probe := Probe{Subject: "a canary job", Answers: []health.Question{health.Submit, health.Start}}
	return inJob(check, probe, jobSpec{step: step})
}
