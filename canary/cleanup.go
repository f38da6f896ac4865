package canary

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Cleanup cancels those of the journal's jobs on this cluster that choose picks, and removes their files.
// What it cannot remove stays in the journal, and later rounds try again.
func (r *Runner) Cleanup(ctx context.Context, timeout time.Duration, choose func(store.Job) bool) (left []store.Job, err error) {
	entries, err := r.entries()
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry store.Job) bool { return !choose(entry) })
	for len(entries) > 0 {
		var together []store.Job
		together, entries = firstRemoval(entries)
		failure := r.remove(ctx, timeout, together...)
		if failure != nil {
			left = append(left, together...)
			err = cmp.Or(err, failure)
		}
	}
	return left, err
}

// firstRemoval returns the first job with all that one request can remove together with it, and then the others.
func firstRemoval(entries []store.Job) (together, others []store.Job) {
	first := entries[0]
	together = []store.Job{first}
	for _, entry := range entries[1:] {
		if isDirect(first) && isDirect(entry) && siteOf(entry) == siteOf(first) {
			together = append(together, entry)
		} else {
			others = append(others, entry)
		}
	}
	return together, others
}

// remove takes direct jobs of one workdir and one batch cluster, or else one job in a compute element.
func (r *Runner) remove(ctx context.Context, timeout time.Duration, entries ...store.Job) error {
	if isDirect(entries[0]) {
		return r.removeDirect(ctx, timeout, entries)
	}
	return r.removeFromElement(ctx, timeout, entries[0])
}

// removeDirect keeps a job in the journal for as long as its submit may still arrive.
func (r *Runner) removeDirect(ctx context.Context, timeout time.Duration, entries []store.Job) error {
	// A person should not wait long for a controller that has just been silent. The job stays in the journal for the next run.
	if r.isSilent.Load() && r.owner != store.Daemon {
		timeout = min(timeout, longSilence)
	}
	var removal agent.Remove
	for _, entry := range entries {
		removal.Tokens = append(removal.Tokens, entry.Token)
		removal.Cancel = removal.Cancel || !entry.Ended
		entry.Done = true
		r.store.UpdateJob(entry)
	}
	asked := time.Now()
	_, err := r.ask(ctx, timeout, agent.Request{Limit: timeout, Site: siteOf(entries[0]), Remove: &removal})
	if err != nil {
		return err
	}
	saveMemo(r, lastRemovalMemo, time.Now())
	for _, entry := range entries {
		if !entry.Accepted && !entry.Ended && asked.Before(entry.MayArriveUntil) {
			message := "an earlier submit may be under way for " + units.FormatWholeSeconds(entry.MayArriveUntil.Sub(asked)) + " more"
			err = errors.Join(err, fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, message))
			continue
		}
		r.store.DeleteJob(entry.Token)
		if entry.Identity != r.account() {
			const warning = "a job was submitted through another login; " +
				"if that is another account or cluster, cancel the job there and delete its folder"
			r.log.Warn(warning, "login", entry.Identity, "name", ticketOf(entry).Name, "workdir", entry.Workdir)
		}
	}
	return err
}

const lastRemovalMemo = "last-removal"

// awaitOwnEnds waits until the batch system has let go of the jobs that were removed lately. A job keeps its nodes
// for some time after its proof, while an epilogue runs, and those nodes would look busy with other work.
func (r *Runner) awaitOwnEnds(ctx context.Context, timeout time.Duration) {
	const longestEnd = 30 * time.Second
	removedAt := loadMemo[time.Time](r, lastRemovalMemo)
	if r.awaitRotation(ctx, longestEnd) {
		removedAt = time.Now()
	}
	for pause := time.Second / 2; time.Since(removedAt).Abs() < longestEnd; pause *= 2 {
		request := agent.Request{Limit: timeout, Survey: &agent.Survey{Jobs: true}}
		answer, _ := r.askController(ctx, question{topic: "own-ends", request: request, after: time.Now(), urgent: true})
		entries, _ := r.entries() // without the journal, every job counts as removed
		isEnding := func(job batch.Job) bool {
			inJournal := slices.ContainsFunc(entries, func(entry store.Job) bool { return ticketOf(entry).Name == job.Name })
			return (job.HoldsNodes() || job.Exiting) && !inJournal
		}
		if !slices.ContainsFunc(answer.Jobs, isEnding) || !process.Pause(ctx, pause) {
			return
		}
	}
}

// awaitRotation gives a daemon's rotation some time to end its jobs, and reports whether it had any.
func (r *Runner) awaitRotation(ctx context.Context, longest time.Duration) (hadJobs bool) {
	isOfRotation := func(entry store.Job) bool { return entry.Check == RotationName && r.store.IsClaimed(entry.Owner) }
	for began := time.Now(); time.Since(began) < longest; hadJobs = true {
		entries, _ := r.entries() // without the journal there is nothing to wait for
		if !slices.ContainsFunc(entries, isOfRotation) || !process.Pause(ctx, time.Second) {
			break
		}
	}
	return hadJobs
}

// isLeftover is true of a job that only needs cleaning up, and of an ad-hoc job whose process has died.
func (r *Runner) isLeftover(entry store.Job) bool {
	return entry.Done || (entry.Origin == results.Adhoc && !r.store.IsClaimed(entry.Owner))
}

// removeLeftovers removes what earlier rounds and dead processes left, before a direct job is submitted.
// It fails while a job of this check may still be in the queue, so that canaries never pile up.
// A few may stay behind on a node that does not answer, so that one such node does not blind the check.
func (r *Runner) removeLeftovers(ctx context.Context, order Order) error {
	const (
		retryAfter = 10 * time.Second
		mostStuck  = 3
	)
	// The check may have gone through a compute element before. If that is down, it must not hold up the direct checks,
	// and what remains there expires.
	_, _ = r.Cleanup(ctx, order.Timeout, func(entry store.Job) bool {
		return r.isLeftover(entry) && !isDirect(entry) && entry.Check == order.Check
	})

	select {
	case r.tidying <- struct{}{}:
		defer func() { <-r.tidying }()
	case <-ctx.Done():
		return stoppedBeforeSubmit()
	}
	isDirectLeftover := func(entry store.Job) bool { return r.isLeftover(entry) && isDirect(entry) }
	if time.Since(r.tidyFailedAt) > retryAfter {
		_, r.tidyFailure = r.Cleanup(ctx, order.Timeout, isDirectLeftover)
		if r.tidyFailure != nil {
			r.tidyFailedAt = time.Now()
		}
	}
	if r.tidyFailure == nil {
		return nil
	}

	entries, err := r.entries()
	inQueue := 0
	for _, entry := range entries {
		if entry.Check == order.Check && !entry.Ended && isDirectLeftover(entry) {
			inQueue++
		}
	}
	failure := fault.From(r.tidyFailure)
	if inQueue > mostStuck || (inQueue > 0 && failure.Reason != results.ReasonNodeFail) {
		failure.Message += "; no new canary is submitted until the last one is cancelled"
		return failure
	}
	return err
}

// RemoveAbandoned removes a dead peer's job, unless it has been followed within that time. It finds only a job in our own workdir.
func (r *Runner) RemoveAbandoned(ctx context.Context, timeout time.Duration, token string, within time.Duration) (isGone bool, _ error) {
	removal := agent.Remove{Tokens: []string{token}, Cancel: true, Unfollowed: within}
	reply, err := r.ask(ctx, timeout, agent.Request{Limit: timeout, Remove: &removal})
	return err == nil && !reply.Kept, err
}
