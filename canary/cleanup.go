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
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Cleanup cancels the journal's jobs on this cluster that choose picks, and removes
// their files. What it cannot remove stays in the journal, and later rounds try again.
func (r *Runner) Cleanup(ctx context.Context, timeout time.Duration, choose func(store.Job) bool) (left []store.Job, err error) {
	entries, err := r.entries()
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(entry store.Job) bool { return !choose(entry) })
	for len(entries) > 0 {
		first := entries[0]
		var together, others []store.Job
		for _, entry := range entries {
			if entry.Token == first.Token || (entry.Endpoint+first.Endpoint == "" && siteOf(entry) == siteOf(first)) {
				together = append(together, entry)
			} else {
				others = append(others, entry)
			}
		}
		if failure := r.remove(ctx, timeout, together...); failure != nil {
			left = append(left, together...)
			err = cmp.Or(err, failure)
		}
		entries = others
	}
	return left, err
}

// remove takes jobs of one workdir and one batch cluster, in one request, or else one job of a compute element's.
func (r *Runner) remove(ctx context.Context, timeout time.Duration, entries ...store.Job) error {
	if entries[0].Endpoint != "" {
		return r.removeFromElement(ctx, timeout, entries[0])
	}
	request := agent.Request{Limit: timeout, Site: siteOf(entries[0]), Remove: &agent.Remove{}}
	for _, entry := range entries {
		request.Remove.Tokens = append(request.Remove.Tokens, entry.Token)
		request.Remove.Cancel = request.Remove.Cancel || !entry.Ended
		entry.Done = true
		r.store.UpdateJob(entry)
	}
	asked := time.Now()
	if _, err := r.ask(ctx, timeout, request); err != nil {
		return err
	}
	var err error
	for _, entry := range entries {
		if !entry.Accepted && !entry.Ended && asked.Before(entry.MayArriveUntil) {
			err = errors.Join(err, fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, "an earlier submit may be under way for "+units.FormatWholeSeconds(entry.MayArriveUntil.Sub(asked))+" more"))
			continue
		}
		r.store.DeleteJob(entry.Token)
		if entry.Identity != r.account() {
			r.log.Warn("a job was submitted through another login; if that is another account or cluster, cancel the job there and delete its folder",
				"login", entry.Identity, "name", batch.NamePrefix+entry.Token, "workdir", entry.Workdir)
		}
	}
	return err
}

func (r *Runner) isLeftover(entry store.Job) bool {
	return entry.Done || (entry.Origin == results.Adhoc && !r.store.IsClaimed(entry.Owner))
}

// removeLeftovers removes what earlier rounds and dead processes left. While a job of this
// check may still be in the queue it fails, so that canaries never pile up.
func (r *Runner) removeLeftovers(ctx context.Context, order Order) error {
	const retryAfter = 10 * time.Second
	isLeftover := func(entry store.Job) bool {
		return r.isLeftover(entry) && entry.Endpoint == "" // an element that is down must not hold up the direct checks
	}
	_, _ = r.Cleanup(ctx, order.Timeout, func(entry store.Job) bool { // what remains expires there
		return r.isLeftover(entry) && entry.Endpoint != "" && entry.Check == order.Check
	})
	select {
	case r.tidying <- struct{}{}:
		defer func() { <-r.tidying }()
	case <-ctx.Done():
		return fault.Unknown(results.ReasonUntested, results.PhaseSubmit, "stopped before the job was submitted")
	}
	if time.Since(r.tidyFailedAt) > retryAfter {
		_, r.tidyFailure = r.Cleanup(ctx, order.Timeout, isLeftover)
		if r.tidyFailure != nil {
			r.tidyFailedAt = time.Now()
		}
	}
	if r.tidyFailure == nil {
		return nil
	}
	entries, err := r.entries()
	if slices.ContainsFunc(entries, func(entry store.Job) bool { return entry.Check == order.Check && !entry.Ended && isLeftover(entry) }) {
		failure := fault.From(r.tidyFailure)
		failure.Message += "; no new canary is submitted until the last one is cancelled"
		return failure
	}
	return err
}
