package canary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// All that is held against a compute element is decided in this file: for one poll, for a job that does not move, for a
// job that has ended, and from one job to the next. Only an error from a submit is passed on as the client gave it.
// Whether the fault lies in the element's path or in the cluster behind it takes other checks, and is for package health.

// weighFailedPoll waits for a second failure, because one dropped connection is no outage.
func (j *ceJob) weighFailedPoll(err error) *conclusion {
	if j.failures < 2 {
		return nil
	}
	return j.goOnAs(inPhase(err, j.entry.Stage))
}

// weighAbsence waits for a second poll without the job, because ARC moves a job's records about.
func (j *ceJob) weighAbsence() *conclusion {
	if j.absences < 2 && !j.borrowed {
		return nil
	}
	owns, _ := j.element.owns(j.entry)
	if !owns { // the job belongs to the identity that we had before the credential was renewed
		return &conclusion{void: true}
	}
	return endedAs(fault.Fail(results.ReasonLost, j.entry.Stage, j.order.Via+" accepted the job, and no longer knows it"))
}

// weighState weighs a job that the element lists. A pass means only that the element has done its part.
func (j *ceJob) weighState(ctx context.Context, job batch.Job) *conclusion {
	if job.State.Ended() {
		return j.weighEnd(job)
	}
	if j.waitsAtLimit(ctx, job) {
		return j.weighWaitAtLimit(job)
	}
	via := j.order.Via
	stage := j.entry.Stage
	spent := time.Since(j.entry.StageSince)
	overdue := spent >= j.order.MaxWait
	howLong := fmt.Sprintf("%s (%s)", units.FormatWholeSeconds(spent), job.Native)
	giveUp := func(reason results.Reason, message string) *conclusion {
		return cancelAs(fault.Fail(reason, stage, message))
	}
	switch {
	case job.State == batch.JobErrored:
		why := plaintext.Quote(job.Reason)
		return giveUp(results.ReasonRejected, fmt.Sprintf("%s has put the job on hold (%s): %s", via, job.Native, why))
	case job.Obstacle == batch.ForRelease && overdue:
		return giveUp(results.ReasonRejected, j.name()+" has been held for "+howLong)
	case job.Obstacle == batch.ForRelease: // it may yet be released
	case stage == results.PhaseQueue, job.Obstacle == batch.ForTurn:
		return j.weighWait(ctx, job, j.name()+" has waited "+howLong)
	case stage == results.PhaseHandoff && overdue && time.Since(j.atLimit) >= j.order.MaxWait:
		return giveUp(results.ReasonStalled, via+" accepted the job, and has not handed it to the batch system in "+howLong)
	case stage == results.PhaseOutput && overdue:
		return giveUp(results.ReasonStalled, "the job has run, and "+via+" has not finished it in "+howLong)
	case stage == results.PhaseRun && spent > j.order.Job.Walltime+max(overstay, j.order.MaxWait):
		return giveUp(results.ReasonTimeout, j.name()+" has been running for "+howLong+", far past its walltime")
	}
	return j.goOnUnproven(j.describe() + " after " + howLong)
}

// waitsAtLimit reports whether a job that the element has not handed on is kept back by the number of other jobs.
func (j *ceJob) waitsAtLimit(ctx context.Context, job batch.Job) bool {
	isFresh := job.State != batch.JobErrored && time.Since(j.entry.StageSince) < j.order.firstPoll()
	if job.Obstacle != batch.ForLimit || isFresh {
		return false
	}
	work := j.otherWork(ctx, job)
	return work != nil && work.AtLimit
}

// weighWaitAtLimit replaces a job that the element has put on hold for waiting so long, since nothing would release it.
func (j *ceJob) weighWaitAtLimit(job batch.Job) *conclusion {
	if job.State == batch.JobErrored {
		return &conclusion{void: true}
	}
	j.atLimit = time.Now()
	waited := units.FormatWholeSeconds(time.Since(j.entry.StageSince))
	running := plaintext.Plural(j.work.Running, "other job")
	return j.goOnAsBusy(fmt.Sprintf("%s has waited %s at the CE's limit on jobs, with %s running", j.name(), waited, running))
}

// goOnUnproven is for a job that shows nothing for or against the element yet. If the last job stalled in the same stage,
// that stands. Otherwise nothing is said while the last verdict holds, so that a slow and healthy element does not flap to unknown.
func (j *ceJob) goOnUnproven(doing string) *conclusion {
	stall := j.lastStall
	lingers := time.Since(j.entry.StageSince) >= min(j.order.MaxWait/2, time.Minute)
	if stall != nil && stall.Phase == j.entry.Stage && lingers {
		return j.goOnAs(fault.Fail(stall.Reason, stall.Phase, "the last canary stalled, and this one has got no further: "+doing))
	}
	lastVerdictExpires := time.Since(j.entry.Submitted) > j.order.Interval+j.order.Timeout/2
	if j.reported != nil || lastVerdictExpires {
		return j.goOnAs(fault.Unknown(results.ReasonWaiting, j.entry.Stage, doing))
	}
	j.provisional = nil
	return nil
}

// weighWait tells busy from broken, for which it has only the element's counts of other jobs.
func (j *ceJob) weighWait(ctx context.Context, job batch.Job, doing string) *conclusion {
	if time.Since(j.entry.StageSince) < j.order.firstPoll() {
		return j.goOnUnproven(doing)
	}
	work := j.otherWork(ctx, job)
	if !showsIdleQueue(work) {
		// The counts lag, so the time towards a stall starts afresh after any poll that did not find the queue idle.
		j.entry.IdleSince = time.Time{}
		return j.weighWaitAmongOthers(job, work, doing)
	}
	if job.Obstacle == batch.ForTurn && work.Elsewhere {
		return j.goOnAsBusy(doing + ", at the CE's limit on jobs")
	}
	doing += ", while no job is running in its queue"
	j.entry.IdleSince = cmp.Or(j.entry.IdleSince, time.Now())
	if time.Since(j.entry.IdleSince) >= j.order.MaxWait {
		return cancelAs(fault.Fail(results.ReasonStalled, j.entry.Stage, "nothing starts: "+doing))
	}
	return j.goOnUnproven(doing)
}

// showsIdleQueue reports whether the counts prove that nothing runs in the job's queue, and that other queues do not fill its nodes.
func showsIdleQueue(work *ce.Work) bool {
	if work == nil || !work.Whole {
		return false
	}
	fullElsewhere := work.Elsewhere && work.FreeSlots == 0
	return work.Running <= 0 && !fullElsewhere
}

// weighWaitAmongOthers never fails the element. A hold in the batch system looks like any other wait, though,
// so a job that has waited long is replaced, and sooner if there is room for it. Work may be nil.
func (j *ceJob) weighWaitAmongOthers(job batch.Job, work *ce.Work, doing string) *conclusion {
	const longestWait = 24 * time.Hour
	waited := time.Since(j.entry.StageSince)
	awaitsTurn := job.Obstacle == batch.ForTurn
	hasRoom := work != nil && work.FreeSlots > 0 && !awaitsTurn
	if waited > longestWait || (hasRoom && waited > 2*j.order.MaxWait) {
		return &conclusion{void: true}
	}
	othersRun := work != nil && work.Running > 0
	if othersRun && (work.FreeSlots == 0 || awaitsTurn || work.Waiting > j.ownWaiting()) {
		return j.goOnAsBusy(fmt.Sprintf("%s, with %s running", doing, plaintext.Plural(work.Running, "other job")))
	}
	return j.goOnUnproven(doing + ", and the CE's counts do not show whether other work is in its way")
}

// weighEnd passes a job only if the element calls it a success, and also hands back its proof.
func (j *ceJob) weighEnd(job batch.Job) *conclusion {
	if isSuccess(job) && j.proof.Ended {
		return &conclusion{Finding: fault.Pass(""), ended: true}
	}
	end := j.whyEndedBadly(job)
	if j.proof.Other != "" {
		end.Message += "; it printed " + plaintext.Quote(j.proof.Other)
	}
	return endedAs(end)
}

func isSuccess(job batch.Job) bool { return job.State == batch.JobExited && job.ExitCode == 0 }

func (j *ceJob) whyEndedBadly(job batch.Job) *fault.Error {
	via := j.order.Via
	said := plaintext.Quote(cmp.Or(job.Reason, job.Native))
	node := cmp.Or(j.proof.Node, job.Nodes, "its node")
	failedRun := func(reason results.Reason, what string) *fault.Error {
		return fault.Fail(reason, results.PhaseRun, j.name()+" "+what)
	}
	switch {
	case isSuccess(job) && j.proof.Started: // Slurm gives the status 0 to a job whose node died
		return failedRun(results.ReasonNodeFail, fmt.Sprintf("started on %s and never ended, though %s calls it a success", node, via))
	case isSuccess(job):
		return fault.Fail(results.ReasonLost, results.PhaseOutput, via+" calls the job a success, but handed back no proof that it ran")
	case job.State == batch.JobRefused:
		return fault.Fail(results.ReasonRejected, results.PhaseHandoff, via+" accepted the job, and could not hand it on: "+job.Reason)
	case job.State == batch.JobCancelled:
		return fault.Unknown(results.ReasonLost, j.entry.Stage, j.name()+" was cancelled by someone else: "+said)
	case job.State == batch.JobLost:
		return fault.Fail(results.ReasonLost, j.entry.Stage, via+" accepted the job, and gave up on it: "+said)
	case j.proof.Ended:
		message := fmt.Sprintf("the job ran to its end on %s, but %s calls it a failure: %s", node, via, said)
		return fault.Fail(results.ReasonLost, results.PhaseOutput, message)
	case job.State == batch.JobNodeFailed:
		return failedRun(results.ReasonNodeFail, fmt.Sprintf("lost %s: %s", node, said))
	case job.State == batch.JobTimedOut:
		return failedRun(results.ReasonTimeout, fmt.Sprintf("ran out of time on %s: %s", node, said))
	}
	return failedRun(results.ReasonExit, fmt.Sprintf("ended with status %d on %s: %s", job.ExitCode, node, said))
}

// whyNoRoom is the finding of a round that submits nothing, because earlier canaries could not be removed.
// If the last of them stalled, that stands, unless the removal met a failure of its own.
func (c *ceRoute) whyNoRoom(removalErr error, left int, pause time.Duration) *fault.Error {
	failure := inPhase(removalErr, results.PhaseSubmit)
	if failure.Status != results.Fail && c.lastStall != nil {
		failure = &fault.Error{Finding: *c.lastStall}
		failure.Message = c.order.Via + " has not moved since our last canary stalled"
	}
	wait := units.FormatWholeSeconds(pause)
	failure.Message += fmt.Sprintf("; %d earlier canaries are not gone yet, so the next waits up to %s", left, wait)
	return failure
}

// ceHistory is the memo that a scheduled check through a compute element carries from one round to the next.
type ceHistory struct {
	// FailingSince is when the failures began that have lasted until At. It is zero if the last round did not fail.
	FailingSince time.Time `json:"failing_since,omitzero"`
	At           time.Time `json:"at"`
	// Stall is the verdict on the last job, if that was cancelled for not moving.
	Stall *results.Finding `json:"stall,omitempty"`
}

// loadCEHistory returns an empty history for an ad-hoc run, and after a gap of several rounds.
func (r *Runner) loadCEHistory(order Order) ceHistory {
	history := loadMemo[ceHistory](r, "trail/"+order.Check)
	isStale := time.Since(history.At).Abs() > 3*order.Interval+2*order.Timeout
	if !order.isScheduled() || isStale {
		return ceHistory{}
	}
	return history
}

func (r *Runner) saveCEHistory(order Order, history ceHistory) {
	saveMemo(r, "trail/"+order.Check, history)
}

// after returns the history once a round that began at that time has had this outcome.
func (h ceHistory) after(outcome Outcome, order Order, began time.Time) ceHistory {
	next := ceHistory{At: time.Now()}
	hasFailure := outcome.Job.Status == results.Fail || slices.ContainsFunc(outcome.Reports, nodeFailed)
	switch {
	case !hasFailure:
	case !order.isScheduled():
		next.FailingSince = began
	case h.FailingSince.IsZero():
		next.FailingSince = next.At
	default:
		next.FailingSince = h.FailingSince
	}
	if outcome.Job.Reason == results.ReasonStalled {
		next.Stall = &outcome.Job.Finding
	}
	return next
}
