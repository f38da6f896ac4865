package doctor

import (
	"context"
	"slices"

	"hpcanary/internal/lib/fault"
	"hpcanary/probes"
	"hpcanary/results"
)

// examineChecks runs once those that need no job, to find a wrong path or name. It uses no cluster
// that has a step to mend, where a login might be refused again.
func examineChecks(ctx context.Context, e *exam) {
	earlier := slices.Clone(e.report.Steps)
	isFit := func(check *probes.Check) bool {
		if !check.OnCluster {
			return e.Cluster == ""
		}
		return (e.Cluster == "" || e.Cluster == check.Cluster.Name) && check.Usage.Proof == "" &&
			!slices.ContainsFunc(earlier, func(step Step) bool { return step.Cluster == check.Cluster.Name && step.Status == results.Fail })
	}
	for _, check := range e.plan.Checks {
		if check.InJob || !isFit(check) {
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
