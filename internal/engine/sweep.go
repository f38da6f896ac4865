package engine

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/probes"
	"hpcanary/results"
)

// Sweeps reports whether the check runs on every chosen node.
func (o Once) Sweeps(check *probes.Check) bool { return o.Nodes != "" && check.Sweep != nil }

// planSweeps returns the sweeps of the checks that are not blocked, ready to run.
func (r *onceRun) planSweeps(isBlocked func(*probes.Check) bool) []sweep.Sweep {
	var candidates []sweep.Candidate
	for _, check := range r.Checks {
		if r.Sweeps(check) {
			candidates = append(candidates, sweep.Candidate{
				Check:     *check.Sweep,
				Settings:  check.Cluster,
				Earlier:   r.Earlier[check.Name].Targets,
				IsBlocked: isBlocked(check),
			})
		}
	}
	sweeps := sweep.Plan(candidates, r.Reservation)
	for i := range sweeps {
		planned := &sweeps[i]
		coverage := canary.LoadCoverage(r.store, planned.Checks[0].Name)
		planned.Cluster = r.clusters[planned.Settings.Name].canaries
		planned.Choice = r.Nodes
		planned.Due = r.due
		planned.Prefer = coverage.LongestAgoFirst
		planned.Progress = func(doing string) {
			for _, check := range planned.Checks {
				r.OnProgress(check.Name, doing)
			}
		}
	}
	return sweeps
}

// runSweeps fills in r.observed.
func (r *onceRun) runSweeps(ctx context.Context) (jobs []sweep.Job) {
	sweeps := r.planSweeps(func(check *probes.Check) bool { return r.awaitNeeds(check) != "" })
	started := time.Now()
	outcomes := runByCluster(sweeps, func(planned sweep.Sweep) sweep.Outcome { return r.runSweep(ctx, planned) })
	seconds := units.Elapsed(time.Since(started))
	for i, outcome := range outcomes {
		jobs = append(jobs, outcome.Jobs...)
		for at, check := range sweeps[i].Checks {
			whole := results.Result{Finding: outcome.FindingOf(at), Seconds: seconds}
			r.observed[r.indexOf(check.Name)] = probes.Observation{Result: whole, Parts: outcome.Targets[at], Skipped: outcome.IsOthers}
			canary.UpdateCoverage(r.store, check.Name, func(coverage *canary.Coverage) {
				coverage.Nodes = cmp.Or(outcome.Nodes, coverage.Nodes)
			})
		}
	}
	return jobs
}

// runByCluster runs one sweep at a time on each cluster, so that no node is in two at once.
func runByCluster(sweeps []sweep.Sweep, run func(sweep.Sweep) sweep.Outcome) []sweep.Outcome {
	byCluster := map[string][]int{}
	for i, planned := range sweeps {
		byCluster[planned.Settings.Name] = append(byCluster[planned.Settings.Name], i)
	}
	outcomes := make([]sweep.Outcome, len(sweeps))
	var all sync.WaitGroup
	for _, places := range byCluster {
		all.Go(func() {
			var together []sweep.Outcome
			for _, i := range places {
				outcomes[i] = run(sweeps[i])
				together = append(together, outcomes[i])
			}
			for _, i := range places {
				outcomes[i].LeaveToOthers(together)
			}
		})
	}
	all.Wait()
	return outcomes
}

// runSweep turns a panic into the sweep's failure.
func (r *onceRun) runSweep(ctx context.Context, planned sweep.Sweep) (outcome sweep.Outcome) {
	defer fault.Catch(r.log, func(crash *fault.Error) {
		outcome = sweep.Outcome{Targets: make([][]results.Result, len(planned.Checks)), Failure: crash}
	})
	return planned.Run(ctx)
}

// sweptCheckThatHung names a swept check that has hung on the mount which this check would test on many nodes at once.
// It is empty if there is none.
func (r *onceRun) sweptCheckThatHung(check *probes.Check) string {
	mount := mountOf(check)
	if mount == "" {
		return ""
	}
	isHung := func(result results.Result) bool { return result.Reason == results.ReasonHung }
	for i, other := range r.Checks {
		isSameMount := other.Cluster == check.Cluster && mountOf(other) == mount
		if isSameMount && slices.ContainsFunc(r.observed[i].Parts, isHung) {
			return other.Name
		}
	}
	return ""
}

// mountOf is empty for a check whose job tests no storage.
func mountOf(check *probes.Check) string {
	job := check.Usage.Job
	if job == nil || len(job.Tasks) == 0 || job.Tasks[0].Storage == nil {
		return ""
	}
	return cmp.Or(job.Tasks[0].Storage.Mount, job.Tasks[0].Storage.Path)
}

// Rehearse returns the jobs that Run would submit to a healthy cluster, and the nodes that it would skip.
// It submits none, and records nothing.
func (o Once) Rehearse(ctx context.Context, state *store.Store, log *slog.Logger) ([]sweep.Job, []results.Result, error) {
	r := o.open(state, log)
	defer r.clusters.close()
	var jobs []sweep.Job
	var skipped []results.Result
	sweeps := r.planSweeps(func(*probes.Check) bool { return false })
	outcomes := runByCluster(sweeps, func(planned sweep.Sweep) sweep.Outcome { return planned.Rehearse(ctx) })
	for i, planned := range sweeps {
		outcome := outcomes[i]
		if outcome.Failure != nil {
			return nil, nil, outcome.Failure
		}
		jobs = append(jobs, outcome.Jobs...)
		for _, result := range outcome.Targets[0] {
			result.Check = planned.Checks[0].Name
			if !result.Status.Up() {
				skipped = append(skipped, result)
			}
		}
	}
	for _, check := range o.Checks {
		if job := check.Usage.Job; job != nil && !o.Sweeps(check) {
			jobs = append(jobs, sweep.Job{Checks: []string{check.Name}, Queue: job.Queue, Nodes: job.Nodes, Walltime: job.Walltime})
		}
	}
	return jobs, skipped, nil
}
