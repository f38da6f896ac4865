package doctor

import (
	"context"
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

// examineChecks runs each check that needs no job once, to find a wrong path or name.
func examineChecks(ctx context.Context, e *exam) {
	for _, check := range e.plan.Checks {
		if !e.shouldTry(check) {
			continue
		}
		found := e.session.Try(ctx, check, e.Wait)
		if ctx.Err() != nil {
			return
		}
		step := passed("check", check.Name, found.Message)
		if found.Status != results.Pass {
			step = failed("check", check.Name, &fault.Error{Finding: found})
			step.Fix = "if its settings are right, this is a fault; hpcanary probe " + check.Name + " shows each target"
		}
		step.Message = check.Name + ": " + step.Message
		if found.Status == results.Warn {
			step.Status = results.Warn
		}
		e.add(step)
	}
}

// shouldTry leaves out jobs and logins, which have had steps of their own.
// It also leaves out a cluster that has a step to mend, where a login might be refused again.
func (e *exam) shouldTry(check *probes.Check) bool {
	if !check.OnCluster {
		return e.Cluster == ""
	}
	cluster := check.Cluster.Name
	hasFailed := slices.ContainsFunc(e.report.Steps, func(step Step) bool {
		return step.Cluster == cluster && step.Status == results.Fail
	})
	return e.includes(check.Cluster) && !check.InJob && check.Usage.Proof == "" && !hasFailed
}
