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

// planned is a sweep, with the places of its checks in the run.
type planned struct {
	sweep.Sweep
	members []int
}

func (p *planned) run(ctx context.Context, log *slog.Logger) (outcome sweep.Outcome) {
	defer fault.Catch(log, func(crash *fault.Error) {
		outcome = sweep.Outcome{Targets: make([][]results.Result, len(p.Checks)), Failure: crash}
	})
	return p.Run(ctx)
}

// plan makes one sweep of the checks that can share jobs.
func (r *oneRun) plan(isReady func(*probes.Check) bool) (sweeps []*planned) {
	for i, check := range r.Checks {
		if !r.Sweeps(check) || !isReady(check) {
			continue
		}
		own := *check.Sweep
		own.Request.Reservation = cmp.Or(r.Reservation, own.Request.Reservation)
		at := slices.IndexFunc(sweeps, func(other *planned) bool {
			return other.Settings == check.Cluster && other.Checks[0].SharesJobsWith(own)
		})
		if at < 0 {
			ledger := canary.LoadCoverage(r.store, check.Name)
			at = len(sweeps)
			sweeps = append(sweeps, &planned{Sweep: sweep.Sweep{
				Cluster: r.sites.of(check).canaries, Settings: check.Cluster, Choice: r.Nodes, Due: r.due,
				Earlier: map[string][]results.Result{}, Prefer: ledger.LongestAgoFirst,
			}})
		}
		joined := sweeps[at]
		joined.Checks, joined.members, joined.Earlier[check.Name] = append(joined.Checks, own), append(joined.members, i), r.earlierOf(check)
		joined.Progress = func(doing string) {
			for _, member := range joined.Checks {
				r.OnProgress(member.Name, doing)
			}
		}
	}
	return sweeps
}

// earlierOf lets no pass stand for a node that was not up in another check, whatever sweep that is in.
func (r *oneRun) earlierOf(check *probes.Check) []results.Result {
	mended := map[string]bool{}
	for _, other := range r.Checks {
		for _, result := range results.InScope(results.ScopeNode, r.Earlier[other.Name].Targets) {
			mended[result.Target] = mended[result.Target] || (r.Sweeps(other) && other.Cluster == check.Cluster && !result.Status.Up())
		}
	}
	earlier := slices.Clone(r.Earlier[check.Name].Targets)
	for i, result := range earlier {
		if mended[result.Target] {
			earlier[i].Status = results.Unknown
		}
	}
	return earlier
}

// hungBefore names a swept check that has hung on the mount which this one would test on many nodes at once.
func (r *oneRun) hungBefore(check *probes.Check) string {
	mountOf := func(check *probes.Check) string {
		if job := check.Usage.Job; job != nil && len(job.Tasks) > 0 && job.Tasks[0].Storage != nil {
			return cmp.Or(job.Tasks[0].Storage.Mount, job.Tasks[0].Storage.Path)
		}
		return ""
	}
	for i, other := range r.Checks {
		if mountOf(check) != "" && other.Cluster == check.Cluster && mountOf(other) == mountOf(check) &&
			slices.ContainsFunc(r.observed[i].Parts, func(result results.Result) bool { return result.Reason == results.ReasonHung }) {
			return other.Name
		}
	}
	return ""
}

// sweep runs one sweep at a time on each cluster, so that no node is in two.
func (r *oneRun) sweep(ctx context.Context) (jobs []sweep.Job) {
	sweeps := r.plan(func(check *probes.Check) bool { return r.awaitNeeds(check) == "" })
	started := time.Now()
	outcomes := make([]sweep.Outcome, len(sweeps))
	var all sync.WaitGroup
	for cluster := range r.sites {
		all.Go(func() {
			for i, planned := range sweeps {
				if planned.Settings.Name == cluster {
					outcomes[i] = planned.run(ctx, r.log)
				}
			}
		})
	}
	all.Wait()
	for i, outcome := range outcomes {
		jobs = append(jobs, outcome.Jobs...)
		for at, member := range sweeps[i].members {
			r.observed[member] = probes.Observation{Result: results.Result{Finding: fault.Pass(""), Seconds: units.Elapsed(time.Since(started))}, Parts: outcome.Targets[at]}
			if outcome.Failure != nil {
				r.observed[member].Result.Finding = outcome.Failure.Finding
			} else if len(outcome.Targets[at]) == 0 {
				r.observed[member].Result.Finding = fault.Unknown(results.ReasonUntested, "", "there was no node to test").Finding
			}
			canary.UpdateCoverage(r.store, r.Checks[member].Name, func(ledger *canary.Coverage) { ledger.Nodes = cmp.Or(outcome.Nodes, ledger.Nodes) })
		}
	}
	return jobs
}

// Rehearse returns the jobs that Run would submit to a healthy cluster. It submits none, and records nothing.
func (o Once) Rehearse(ctx context.Context, state *store.Store, log *slog.Logger) (jobs []sweep.Job, skipped []results.Result, err error) {
	r := o.open(state, log)
	defer r.sites.close()
	for _, planned := range r.plan(func(*probes.Check) bool { return true }) {
		outcome := planned.Rehearse(ctx)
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
