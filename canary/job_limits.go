package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// submitWithinLimits waits a little if a limit on the number of jobs refuses the submit. What fills such a limit is often
// another canary of ours, which ends within seconds, or one that has just ended and is still counted.
func (r *Runner) submitWithinLimits(ctx context.Context, order Order, pickFailed bool) (*directJob, error) {
	const (
		firstPause   = 3 * time.Second
		longestPause = 24 * time.Second
	)
	for pause := firstPause; ; pause *= 2 {
		hadOwnJobs := r.hasOtherJobs(order)
		submitted, err := r.placeAndSubmit(ctx, order, pickFailed)
		if err == nil || !r.readRefusal(fault.From(err).Finding).TooManyJobs {
			return submitted, err
		}
		mayClearSoon := pause == firstPause || hadOwnJobs || r.hasOtherJobs(order)
		if !mayClearSoon || pause > longestPause || !process.Pause(ctx, pause) {
			return nil, r.weighFullQueue(ctx, order, fault.From(err))
		}
	}
}

// hasOtherJobs reports whether the journal has a job of another check on this cluster.
func (r *Runner) hasOtherJobs(order Order) bool {
	entries, _ := r.entries() // without the journal nothing is submitted anyway
	return slices.ContainsFunc(entries, func(entry store.Job) bool { return entry.Check != order.Check && isDirect(entry) })
}

// weighFullQueue believes that a limit on the number of jobs will clear only if some jobs are running.
// It returns any other refusal as it is.
func (r *Runner) weighFullQueue(ctx context.Context, order Order, refusal *fault.Error) *fault.Error {
	if refusal.Reason != results.ReasonBusy {
		return refusal
	}
	const phase = results.PhaseSubmit
	full := "the queue holds as many jobs as it may"
	machine, _, err := r.machineFor(ctx, order)
	switch {
	case err != nil:
		return fault.Unknown(results.ReasonWaiting, phase, full+", and the nodes cannot be seen: "+refusal.Message)
	case machine.IsWorking():
		busy := fault.Unknown(results.ReasonBusy, phase, "busy, not down: "+full+", and others are running: "+refusal.Message)
		if order.isScheduled() { // a person who asks wants proof
			busy.Status = results.Warn
		}
		return busy
	case r.hasOtherJobs(order):
		const fix = "; raise the account's limit on submitted jobs, or run fewer checks in jobs"
		return fault.Unknown(results.ReasonWaiting, phase, "another check's job has our place in the queue: "+refusal.Message+fix)
	}
	return fault.Fail(results.ReasonRejected, phase, full+", and none of them is running: "+refusal.Message)
}

// metFullQueue reports whether the job's submit was cut off while it waited for room in the queue.
func (j *directJob) metFullQueue() bool {
	return j.submitFault != nil && j.submitFault.Reason == results.ReasonBusy
}
