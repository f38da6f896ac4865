package canary

import (
	"context"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// RunChunk runs one job of a sweep, on the nodes that the order names. It rides out a controller or a login node that
// fails for a while. It removes the job before it returns, unless ctx has ended.
func (r *Runner) RunChunk(ctx context.Context, order Order) (outcome Outcome) {
	defer fault.Catch(r.log, func(crash *fault.Error) { outcome = failed(crash) })
	outcome = r.runChunk(ctx, order)
	if outcome.Release != nil {
		outcome.Release(ctx)
	}
	outcome.Refusal = r.readRefusal(outcome.Job.Finding)
	return outcome
}

// runChunk does not use runRound. A sweep has many jobs at once and adopts none, and decides for itself what follows a void one.
func (r *Runner) runChunk(ctx context.Context, order Order) Outcome {
	r.sweepTidied.Do(func() {
		_ = r.removeLeftovers(ctx, order) // what it cannot remove stays in the journal
	})
	nodes, _ := hostlist.Expand(order.Job.NodeList) // the sweep folded them
	submitted, err := r.submitDirect(ctx, order, placement{nodes: nodes})
	if err != nil {
		return failed(err)
	}
	for {
		outcome, ending := submitted.follow(ctx)
		reason := outcome.Job.Reason
		cannotStart := reason == results.ReasonClosed || reason == results.ReasonMaintenance || reason == results.ReasonStalled
		switch {
		case ending == void:
			outcome = failed(submitted.whyVoid())
			outcome.Machine = submitted.gaveUpOn
			return outcome
		case ending == judged, ctx.Err() != nil:
			return outcome
		case cannotStart, order.isDue():
			submitted.collectReports(ctx, &outcome)
			submitted.discard(ctx, false)
			return outcome
		}
		process.Pause(ctx, time.Second)
	}
}

// reportInterval is how often the reports of a sweep's running job are read.
const reportInterval = 5 * time.Second

// cancelIfStuck ends a sweep's job that its nodes' reports show to be stuck.
func (j *directJob) cancelIfStuck(ctx context.Context) *conclusion {
	running := time.Since(j.startSeen)
	var soFar Outcome
	wasRead := j.collectReports(ctx, &soFar)
	j.nextReportRead = time.Now().Add(reportInterval)
	if !wasRead || !j.order.Watch(soFar.Reports, running) {
		return nil
	}
	if j.mustAskIfSuspended() {
		j.nextReportRead = time.Now().Add(time.Second)
		return nil
	}
	message := j.name() + " had not ended after " + units.FormatWholeSeconds(running)
	return &conclusion{Finding: fault.Fail(results.ReasonTimeout, results.PhaseRun, message).Finding, stuck: true}
}
