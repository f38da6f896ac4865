package canary

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// door is a compute element of the runner's cluster.
type door struct {
	ce.Element
	settings   *config.Element
	credential credential.Files
}

func openDoors(cluster *config.Cluster, stateDir string) (doors []*door) {
	for _, element := range cluster.Elements {
		gate, _ := ce.Find(element.Kind) // the config has been checked
		files := credential.Files{Cert: element.Cert, Key: element.Key, Token: element.TokenFile}
		doors = append(doors, &door{settings: element, credential: files, Element: gate.Open(ce.Connection{
			Address: element.Address, Schedd: element.Schedd, Credential: files, CA: element.CA,
			Run: process.Run, Tools: element.Tools, Spool: filepath.Join(stateDir, "spool"),
		})})
	}
	return doors
}

func (r *Runner) doorNamed(name string) *door {
	return r.doors[slices.IndexFunc(r.doors, func(door *door) bool { return door.settings.Name == name })]
}

// owns reports whether the job can be seen through this door: an element shows a job only to who sent it.
func (d *door) owns(entry store.Job) (bool, error) {
	if d.settings.Endpoint() != entry.Endpoint {
		return false, nil
	}
	ours, err := d.credential.Read()
	return err == nil && ours.Identity == entry.Identity, err
}

// trail is what a scheduled check through an element carries from one job to the next.
type trail struct {
	// FailingSince is when the run of failures began that lasted until At.
	FailingSince time.Time `json:"failing_since,omitzero"`
	At           time.Time `json:"at"`
	// Stall is the verdict on the last job, if that was cancelled for not moving.
	Stall *results.Finding `json:"stall,omitempty"`
}

func (r *Runner) trailOf(order Order) trail {
	last := recall[trail](r, "trail/"+order.Check)
	if !order.isScheduled() || time.Since(last.At).Abs() > 3*order.Interval+2*order.Timeout {
		return trail{}
	}
	return last
}

// runVia is Run for a job that goes through a compute element.
func (r *Runner) runVia(ctx context.Context, order Order) Outcome {
	door := r.doorNamed(order.Via)
	began, last := time.Now(), r.trailOf(order)
	outcome := r.passThrough(ctx, door, order, last.Stall)
	result := &outcome.Job
	result.Notes.Set(results.NoteVia, order.Via)
	if ours, err := door.credential.Read(); err == nil {
		if left, known := ours.Remaining(time.Now()); known {
			result.Values.Set(results.ValueCredentialExpiresIn, left.Round(time.Second).Seconds())
		}
		if warning := ours.Warning(time.Now()); warning != "" && result.Status == results.Pass {
			result.Finding = fault.Warn(results.ReasonExpiring, warning+"; "+result.Message)
		} else if warning != "" && result.Status == results.Warn {
			result.Message += "; " + warning
		}
	}
	next := trail{At: time.Now()}
	if outcome.hasFailure() {
		next.FailingSince = last.FailingSince
		if !order.isScheduled() {
			next.FailingSince = began
		} else if next.FailingSince.IsZero() {
			next.FailingSince = next.At
		}
		result.Notes.Set(results.NoteFailingSince, next.FailingSince.UTC().Format(time.RFC3339))
	}
	if result.Reason == results.ReasonStalled {
		next.Stall = &result.Finding
	}
	if order.isScheduled() && ctx.Err() == nil {
		remember(r, "trail/"+order.Check, next)
	}
	return outcome
}

func (o Outcome) hasFailure() bool {
	return o.Job.Status == results.Fail || slices.ContainsFunc(o.Reports, func(report agent.Report) bool {
		return len(report.Results) > 0 && report.Results[0].Status == results.Fail
	})
}

func (r *Runner) passThrough(ctx context.Context, door *door, order Order, stall *results.Finding) Outcome {
	passedOver := ""
	for range mostJobs {
		entry, found, err := r.outstanding(order, passedOver)
		var current *passage
		if found {
			current = r.resumePassage(door, entry, order)
		} else if err == nil {
			current, err = r.submitVia(ctx, door, order, stall)
		}
		if err != nil {
			return failed(err)
		}
		outcome, ending := current.follow(ctx)
		r.mu.Lock()
		delete(r.passages, order.Check)
		if ending == goesOn {
			r.passages[order.Check] = current
		}
		r.mu.Unlock()
		if ending != void {
			return outcome
		}
		passedOver = current.entry.Token
	}
	return failed(fault.Unknown(results.ReasonLost, results.PhaseSubmit, "the canary vanished without a trace"))
}

func (r *Runner) resumePassage(door *door, entry store.Job, order Order) *passage {
	r.mu.Lock()
	defer r.mu.Unlock()
	resumed := r.passages[order.Check]
	if resumed == nil || resumed.entry.Token != entry.Token {
		r.log.Info("following a job that was submitted earlier", "check", order.Check, "job", entry.ID, "token", entry.Token)
		resumed = &passage{tracked: tracked{runner: r, entry: entry, borrowed: !order.isScheduled()}, door: door, inherited: r.trailOf(order).Stall}
	}
	resumed.order = order
	return resumed
}

func (r *Runner) submitVia(ctx context.Context, door *door, order Order, stall *results.Finding) (*passage, error) {
	ours, err := door.credential.Current()
	if err != nil {
		return nil, inPhase(err, results.PhaseSubmit)
	}
	// A job cannot choose its node here, so only a person may try again after several have hung.
	if hung := LoadCoverage(r.store, order.configured()).Hung; order.isScheduled() && len(hung) >= MostHung {
		return nil, notTriedAfterHangs(order, hung)
	}
	if err := r.makeRoom(ctx, door, order, stall); err != nil {
		return nil, err
	}
	job := order.Job
	job.Token = agent.NewToken()
	submission := batch.Submission{Request: job.Request, Name: batch.NamePrefix + job.Token, Script: job.PortableScript(door.settings.Agent)}
	if len(job.Tasks) > 0 && door.settings.Agent == "" {
		submission.Agent, err = r.cluster.Agent()
		if err != nil {
			return nil, err
		}
	}
	entry := store.Job{
		Token: job.Token, Cluster: r.settings.Name, Check: order.Check, Origin: order.Origin, Owner: r.owner, Digest: r.digest(order),
		Endpoint: door.settings.Endpoint(), Identity: ours.Identity, Submitted: time.Now(), MayArriveUntil: time.Now().Add(order.Timeout + settleTime),
	}
	if ctx.Err() != nil {
		return nil, fault.Unknown(results.ReasonUntested, results.PhaseSubmit, "stopped before the job was submitted")
	}
	if err := r.store.AddJob(entry); err != nil {
		return nil, fault.Unknown(results.ReasonProber, results.PhaseSubmit, "no job was submitted: "+err.Error())
	}
	order.Progress("submitting to " + order.Via)
	receipt, err := door.submit(ctx, submission, order.Timeout)
	if err != nil && !errors.Is(err, batch.ErrUncertain) {
		r.store.DeleteJob(entry.Token)
		return nil, inPhase(err, results.PhaseSubmit)
	}
	now := time.Now()
	entry.ID, entry.Accepted, entry.SubmitSeconds = receipt.ID, err == nil || receipt.ID != "", units.Elapsed(now.Sub(entry.Submitted))
	entry.Submitted = now
	entry.LastAlive = now
	entry.Stage = results.PhaseHandoff
	entry.StageSince = now
	entry.Done = err != nil
	sent := &passage{tracked: tracked{runner: r, order: order, entry: entry}, door: door, inherited: stall, lastPoll: now, nextPoll: now.Add(quickestPoll)}
	sent.save()
	if err != nil { // without its files it cannot run, and the next round removes it
		return nil, inPhase(err, results.PhaseSubmit)
	}
	return sent, nil
}

// submit allows for sending the agent over a slow line, and outlasts Ctrl-C by a moment, so that the job's id is known.
func (d *door) submit(ctx context.Context, submission batch.Submission, timeout time.Duration) (batch.Receipt, error) {
	const slowLine = 200_000 // bytes a second
	if submission.Agent != nil {
		timeout += time.Duration(submission.Agent.Size()/slowLine) * time.Second
	}
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(settleTime, cancel) })()
	return d.Submit(limited, submission)
}

func inPhase(err error, phase string) *fault.Error {
	failure := fault.From(err)
	failure.Phase = phase
	return failure
}

// makeRoom keeps canaries from piling up in an element that does not remove them, and yet lets
// no such job block the check for good: each after the first holds the next back an hour longer.
func (r *Runner) makeRoom(ctx context.Context, door *door, order Order, stall *results.Finding) error {
	left, err := r.Cleanup(ctx, order.Timeout, func(entry store.Job) bool { return r.isLeftover(entry) && entry.Check == order.Check })
	if len(left) == 0 { // a check that is gone may have left one too
		brief, cancel := context.WithTimeout(ctx, order.Timeout)
		defer cancel()
		_, _ = r.Cleanup(brief, order.Timeout, func(entry store.Job) bool {
			return r.isLeftover(entry) && !entry.Withdrawn && entry.Endpoint == door.settings.Endpoint()
		})
	}
	left = slices.DeleteFunc(left, func(entry store.Job) bool { return entry.Ended || entry.Endpoint != door.settings.Endpoint() })
	if len(left) == 0 {
		return nil
	}
	pause := time.Until(left[len(left)-1].Submitted.Add(time.Duration(len(left)-1) * time.Hour))
	if pause <= 0 {
		return nil
	}
	failure := inPhase(err, results.PhaseSubmit)
	if failure.Status != results.Fail && stall != nil {
		failure = &fault.Error{Finding: *stall}
		failure.Message = order.Via + " has not moved since our last canary stalled"
	}
	failure.Message += fmt.Sprintf("; %d earlier canaries are not gone yet, so the next waits up to %s", len(left), units.FormatWholeSeconds(pause))
	return failure
}
