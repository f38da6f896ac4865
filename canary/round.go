package canary

import (
	"context"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// A job reaches the batch system by one of two routes: directly from a login node, or through a compute element.
//
// A round is the same on both, and runRound is its one loop: adopt the journal's job or submit one, follow it, and
// replace it if it turns out void. How a job gives its verdict and is removed is shared too, in trackedJob.
//
// Submitting and following are kept apart, because the evidence differs. A directJob waits on its proof file, which
// costs the controller nothing, and asks the controller only when the proof is late and the budget allows. After an
// uncertain submit it may still run, so it is searched for. A ceJob can only poll the element, and gets its proof when
// the element hands it back. After an uncertain submit it lacks its files and cannot run, so it is removed.

// route is one round's way to the batch system.
type route[J job] interface {
	// adopt takes over a job that is in the journal, and that this process is not following yet.
	adopt(tracked trackedJob) J
	submit(ctx context.Context) (J, error)
	// noteVoid lets the round's next job profit from what a void one showed.
	noteVoid(voided J)
}

// job is a directJob or a ceJob.
type job interface {
	// follow returns when the job has been judged or is void, or when the round has something to report.
	follow(ctx context.Context) (Outcome, ending)
	// whyVoid explains a void job, for a round that has no better verdict.
	whyVoid() *fault.Error
	tracking() *trackedJob
}

// ending is how a round left its job.
type ending int

const (
	// goesOn means that the job is still there, for the next round to follow.
	goesOn ending = iota
	judged
	// void means that the job says nothing about the present, so a new one is needed.
	void
)

// mostJobs bounds the jobs of one round, when each turns out to be void.
const mostJobs = 3

// Run follows the check's outstanding job, or else submits one. It returns when the job ends, when a failure begins or
// ends, or at order.Due. A job that is still there is left in the journal, for the next round or for Cleanup.
func (r *Runner) Run(ctx context.Context, order Order) Outcome {
	if order.Via != "" {
		return r.runThroughElement(ctx, order)
	}
	return runRound(ctx, r, order, &directRoute{runner: r, order: order})
}

func runRound[J job](ctx context.Context, r *Runner, order Order, way route[J]) Outcome {
	var voidToken string
	var whyVoid *fault.Error
	for range mostJobs {
		entry, found, err := r.outstanding(order, voidToken)
		var current J
		if found {
			current = resume(r, order, entry, way)
		} else if err == nil {
			current, err = way.submit(ctx)
		}
		if err != nil {
			return failed(err)
		}

		outcome, ending := current.follow(ctx)
		r.noteEnding(order.Check, current, ending)
		if ending != void {
			return outcome
		}
		way.noteVoid(current)
		voidToken = current.tracking().entry.Token
		whyVoid = current.whyVoid()
	}
	return failed(whyVoid)
}

// outstanding finds the check's scheduled job in the journal, unless that is the one that has just turned out void.
// A scheduled round also gives up any job that no longer suits the check.
func (r *Runner) outstanding(order Order, voidToken string) (entry store.Job, found bool, err error) {
	entries, err := r.entries()
	for _, entry := range entries {
		if entry.Check != order.Check || entry.Origin == results.Adhoc || entry.Done {
			continue
		}
		if entry.Digest == r.digest(order) && entry.Token != voidToken {
			return entry, true, nil
		}
		if order.isScheduled() {
			entry.Done = true
			r.store.UpdateJob(entry)
		}
	}
	return store.Job{}, false, err
}

// resume returns the job as the last round left it, or adopts it if another process submitted it.
// An ad-hoc run only borrows the job.
func resume[J job](r *Runner, order Order, entry store.Job, way route[J]) J {
	r.mu.Lock()
	defer r.mu.Unlock()
	known, isKnown := r.unfinished[order.Check].(J)
	if isKnown && known.tracking().entry.Token == entry.Token {
		known.tracking().order = order
		return known
	}
	r.log.Info("following a job that was submitted earlier", "check", order.Check, "job", entry.ID, "token", entry.Token)
	return way.adopt(trackedJob{runner: r, order: order, entry: entry, borrowed: !order.isScheduled()})
}

// noteEnding keeps a job that goes on for the check's next round.
func (r *Runner) noteEnding(check string, followed job, how ending) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if how == goesOn {
		r.unfinished[check] = followed
	} else {
		delete(r.unfinished, check)
	}
}
