package canary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// expiredAfter is when an element has dropped a job by itself: both kinds do so a week after its end.
const expiredAfter = 14 * 24 * time.Hour

// removeVia forgets a job only when the element has ended it, and has been told to clean it.
func (r *Runner) removeVia(ctx context.Context, timeout time.Duration, entry store.Job) error {
	entry.Done = true
	r.store.UpdateJob(entry)
	door, err := r.doorOf(entry)
	if err == nil {
		err = r.withdraw(ctx, door, timeout, entry)
	}
	if err != nil && time.Since(entry.Submitted) < expiredAfter {
		return err
	}
	r.store.DeleteJob(entry.Token)
	return nil
}

// Reaches reports whether these settings can still see a job that went through an element. In doubt, they can.
func (r *Runner) Reaches(entry store.Job) bool {
	return slices.ContainsFunc(r.doors, func(door *door) bool {
		owns, err := door.owns(entry)
		return owns || err != nil
	})
}

// doorOf never shows a credential to an address that the config does not give it for.
func (r *Runner) doorOf(entry store.Job) (*door, error) {
	var unreadable error
	for _, door := range r.doors {
		owns, err := door.owns(entry)
		if owns {
			return door, nil
		}
		unreadable = cmp.Or(unreadable, err)
	}
	if unreadable != nil {
		return nil, unreadable
	}
	return nil, fault.Unknown(results.ReasonProber, "", "no compute element of the config is "+entry.Endpoint+" for "+entry.Identity+" any more; put it back to remove the job")
}

func (r *Runner) withdraw(ctx context.Context, door *door, timeout time.Duration, entry store.Job) error {
	const patience = 8 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+patience)
	defer cancel()
	asked := time.Now()
	jobs, err := door.Jobs(ctx, []batch.Ticket{ticketOf(entry)})
	switch {
	case err != nil:
		return err
	case len(jobs) == 0 && !entry.Accepted && asked.Before(entry.MayArriveUntil):
		return fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, "an earlier submit may still be under way")
	case len(jobs) == 0:
		return nil
	}
	if err := door.Cancel(ctx, jobs); err != nil {
		return err
	}
	waits := !entry.Withdrawn
	entry.ID = jobs[0].ID
	entry.Accepted = true
	entry.Withdrawn = true
	r.store.UpdateJob(entry)
	for slices.ContainsFunc(jobs, func(job batch.Job) bool { return !job.State.Ended() }) {
		if !waits || time.Since(asked) > patience || !process.Pause(ctx, quickestPoll/2) {
			return fault.Unknown(results.ReasonWaiting, "", door.settings.Name+" has been told to kill the job, and has not done so yet ("+jobs[0].Native+")")
		}
		jobs, err = door.Jobs(ctx, []batch.Ticket{ticketOf(entry)})
		if err != nil {
			return err
		}
	}
	return nil
}
