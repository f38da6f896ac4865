package canary

import (
	"context"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// expiredAfter is the age at which an element has surely dropped a job by itself. Both kinds do so a week after its end.
const expiredAfter = 14 * 24 * time.Hour

// removeFromElement takes a job out of the journal only when the element has ended it and has been told to clean it,
// or when the job has expired there.
func (r *Runner) removeFromElement(ctx context.Context, timeout time.Duration, entry store.Job) error {
	entry.Done = true
	r.store.UpdateJob(entry)
	for _, element := range r.elements {
		if element.received(entry) {
			_, _ = element.settings.Renew(ctx) // using the credential shows if that has failed
		}
	}
	element, err := r.elementOf(entry)
	if err == nil {
		err = r.withdraw(ctx, element, timeout, entry)
	}
	if err != nil && time.Since(entry.Submitted) < expiredAfter {
		return err
	}
	r.store.DeleteJob(entry.Token)
	return nil
}

// withdraw cancels a job, and returns nil once it has ended. Only the first try waits a little for that.
func (r *Runner) withdraw(ctx context.Context, element *computeElement, timeout time.Duration, entry store.Job) error {
	const patience = 8 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+patience)
	defer cancel()
	asked := time.Now()
	jobs, err := element.Jobs(ctx, []batch.Ticket{ticketOf(entry)})
	switch {
	case err != nil:
		return err
	case len(jobs) == 0 && !entry.Accepted && asked.Before(entry.MayArriveUntil):
		return fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, "an earlier submit may still be under way")
	case len(jobs) == 0:
		return nil
	}
	if err := element.Cancel(ctx, jobs); err != nil {
		return err
	}
	isFirstTry := !entry.Withdrawn
	entry.ID = jobs[0].ID
	entry.Accepted = true
	entry.Withdrawn = true
	r.store.UpdateJob(entry)

	isAlive := func(job batch.Job) bool { return !job.State.Ended() }
	for slices.ContainsFunc(jobs, isAlive) {
		keepsWaiting := isFirstTry && time.Since(asked) <= patience
		if keepsWaiting {
			keepsWaiting = process.Pause(ctx, quickestPoll/2)
		}
		if !keepsWaiting {
			message := fmt.Sprintf("%s has been told to kill the job, and has not done so yet (%s)", element.settings.Name, jobs[0].Native)
			return fault.Unknown(results.ReasonWaiting, "", message)
		}
		jobs, err = element.Jobs(ctx, []batch.Ticket{ticketOf(entry)})
		if err != nil {
			return err
		}
	}
	return nil
}
