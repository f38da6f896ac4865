package probes

import (
	"slices"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/yamlfile"
)

func TestAKindWithAPayloadNeedsOnlyItsLineInTheTable(t *testing.T) {
	read := func(check *config.Check) Probe {
		probe := Probe{Subject: "the inventory", defaults: defaults{every: time.Hour, timeout: time.Second}}
		task := payload.Task{Inventory: true}
		from := yamlfile.Value(check.Section, "from", yamlfile.OneOf(fromLogin, fromCompute), placeOf(check, fromLogin))
		if from == fromLogin {
			return onLoginNodes(check, probe, task)
		}
		return inJob(check, probe, jobSpec{task: &task})
	}
	usual := kinds
	t.Cleanup(func() { kinds = usual })
	kinds = append(slices.Clone(kinds), kind{"new", read})

	plan := mustLoad(t, "clusters: {c: {batch: slurm}}\nchecks: {login: {kind: new}, job: {kind: new, from: compute}}")
	login := plan.Check("login")
	job := plan.Check("job")
	if !login.OnCluster || login.Usage.Task == nil || login.Schedule.Every != time.Hour {
		t.Errorf("on login nodes it is %+v", login)
	}
	if !job.InJob || !job.Usage.Rotates || job.Sweep.Task == nil || job.Schedule.Every != defaultJobInterval {
		t.Errorf("in a job it is %+v", job)
	}
}
