package canary

import (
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

// runThroughElement is Run for a job that goes through a compute element.
func (r *Runner) runThroughElement(ctx context.Context, order Order) Outcome {
	began := time.Now()
	element := r.elementNamed(order.Via)
	_, _ = element.settings.Renew(ctx) // so that the journal's jobs are known for ours; a submit or a poll reports a failure
	history := r.loadCEHistory(order)
	outcome := runRound(ctx, r, order, &ceRoute{runner: r, order: order, element: element, lastStall: history.Stall})

	outcome.Job.Notes.Set(results.NoteVia, order.Via)
	element.noteExpiry(ctx, &outcome.Job)
	history = history.after(outcome, order, began)
	if !history.FailingSince.IsZero() {
		outcome.Job.Notes.Set(results.NoteFailingSince, history.FailingSince.UTC().Format(time.RFC3339))
	}
	if order.isScheduled() && ctx.Err() == nil {
		r.saveCEHistory(order, history)
	}
	return outcome
}

// ceRoute submits one round's jobs through a compute element.
type ceRoute struct {
	runner  *Runner
	order   Order
	element *computeElement
	// lastStall is the verdict on the check's last job, if that was cancelled for not moving.
	lastStall *results.Finding
}

func (c *ceRoute) adopt(tracked trackedJob) *ceJob {
	return &ceJob{trackedJob: tracked, element: c.element, lastStall: c.lastStall}
}

// noteVoid has nothing to pass on, since a job on this route can choose neither a login node nor a compute node.
func (*ceRoute) noteVoid(*ceJob) {}

func (c *ceRoute) submit(ctx context.Context) (*ceJob, error) {
	if _, err := c.element.settings.Renew(ctx); err != nil {
		return nil, inPhase(err, results.PhaseSubmit)
	}
	ours, err := c.element.credential.Current()
	if err != nil {
		return nil, inPhase(err, results.PhaseSubmit)
	}
	// The job cannot be kept to the nodes that have hung, so after several hangs only a person may try again.
	hung := LoadCoverage(c.runner.store, c.order.configuredCheck()).Hung
	if c.order.isScheduled() && len(hung) >= MostHung {
		return nil, notTriedAfterHangs(c.order, hung)
	}
	if err := c.makeRoom(ctx); err != nil {
		return nil, err
	}
	token := agent.NewToken()
	submission, err := c.submission(token)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, stoppedBeforeSubmit()
	}
	entry := c.runner.newEntry(c.order, token)
	entry.Endpoint = c.element.settings.Endpoint()
	entry.Identity = ours.Identity
	entry.MayArriveUntil = entry.Submitted.Add(c.order.Timeout + settleTime)
	if err := c.runner.addEntry(entry); err != nil {
		return nil, err
	}
	return c.send(ctx, submission, entry)
}

// submission brings the agent along if the job has a payload, and the site has no agent installed.
func (c *ceRoute) submission(token string) (submission batch.Submission, err error) {
	request := c.order.Job
	request.Token = token
	installedAgent := c.element.settings.Agent
	submission = batch.Submission{
		Request: request.Request,
		Name:    batch.NamePrefix + token,
		Script:  request.PortableScript(installedAgent),
	}
	if len(request.Tasks) > 0 && installedAgent == "" {
		submission.Programs, err = c.runner.cluster.Programs()
	}
	if len(submission.Programs) > 1 && !request.UsesGPUs() {
		submission.Programs = submission.Programs[:1]
	}
	return submission, err
}

// send submits a job that is in the journal.
func (c *ceRoute) send(ctx context.Context, submission batch.Submission, entry store.Job) (*ceJob, error) {
	c.order.Progress("submitting to " + c.order.Via)
	receipt, err := c.element.submit(ctx, submission, c.order.Timeout)
	if err != nil && !errors.Is(err, batch.ErrUncertain) {
		c.runner.store.DeleteJob(entry.Token)
		return nil, inPhase(err, results.PhaseSubmit)
	}
	now := time.Now()
	entry.ID = receipt.ID
	entry.Accepted = err == nil || receipt.ID != ""
	entry.SubmitSeconds = units.Elapsed(now.Sub(entry.Submitted))
	entry.Submitted = now
	entry.LastAlive = now
	entry.Stage = results.PhaseHandoff
	entry.StageSince = now
	// After an uncertain submit the job lacks its files and cannot run, so the next round removes it.
	entry.Done = err != nil
	c.runner.store.UpdateJob(entry)
	if err != nil {
		return nil, inPhase(err, results.PhaseSubmit)
	}
	return &ceJob{
		trackedJob: trackedJob{runner: c.runner, order: c.order, entry: entry},
		element:    c.element,
		lastStall:  c.lastStall,
		lastPoll:   now,
		nextPoll:   now.Add(quickestPoll),
	}, nil
}

func inPhase(err error, phase string) *fault.Error {
	failure := fault.From(err)
	failure.Phase = phase
	return failure
}

// makeRoom keeps canaries from piling up in an element that does not remove them. No such job may block the check for
// good, though, so each one after the first only holds the next submit back for an hour longer.
func (c *ceRoute) makeRoom(ctx context.Context) error {
	r := c.runner
	left, err := r.Cleanup(ctx, c.order.Timeout, func(entry store.Job) bool {
		return r.isLeftover(entry) && entry.Check == c.order.Check
	})
	if len(left) == 0 { // a check that is gone from the config may have left a job here too
		brief, cancel := context.WithTimeout(ctx, c.order.Timeout)
		defer cancel()
		_, _ = r.Cleanup(brief, c.order.Timeout, func(entry store.Job) bool {
			return r.isLeftover(entry) && !entry.Withdrawn && c.element.received(entry)
		})
	}
	left = slices.DeleteFunc(left, func(entry store.Job) bool { return entry.Ended || !c.element.received(entry) })
	if len(left) == 0 {
		return nil
	}
	newest := left[len(left)-1]
	heldBack := time.Duration(len(left)-1) * time.Hour
	pause := time.Until(newest.Submitted.Add(heldBack))
	if pause <= 0 {
		return nil
	}
	return c.whyNoRoom(err, len(left), pause)
}
