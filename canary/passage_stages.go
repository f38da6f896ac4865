package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// learn gives a pass only as leave to judge the proof.
func (p *passage) learn(ctx context.Context, job batch.Job) *conclusion {
	if job.State.Ended() {
		return p.ended(job)
	}
	stage := p.entry.Stage
	spent := time.Since(p.entry.StageSince)
	how := fmt.Sprintf("%s (%s)", units.FormatWholeSeconds(spent), job.Native)
	giveUp := func(reason results.Reason, message string) *conclusion {
		return &conclusion{Finding: fault.Fail(reason, stage, message).Finding}
	}
	switch overdue := spent >= p.order.MaxWait; {
	case job.State == batch.JobErrored:
		return giveUp(results.ReasonRejected, fmt.Sprintf("%s has put the job on hold (%s): %s", p.order.Via, job.Native, plaintext.Quote(job.Reason)))
	case job.Obstacle == batch.ForRelease && overdue:
		return giveUp(results.ReasonRejected, p.name()+" has been held for "+how)
	case job.Obstacle == batch.ForRelease:
	case stage == results.PhaseQueue, job.Obstacle == batch.ForTurn:
		return p.waiting(ctx, job, how)
	case stage == results.PhaseHandoff && overdue:
		return giveUp(results.ReasonStalled, p.order.Via+" accepted the job, and has not handed it to the batch system in "+how)
	case stage == results.PhaseOutput && overdue:
		return giveUp(results.ReasonStalled, "the job has run, and "+p.order.Via+" has not finished it in "+how)
	case stage == results.PhaseRun && spent > p.order.Job.Walltime+max(overstay, p.order.MaxWait):
		return giveUp(results.ReasonTimeout, p.name()+" has been running for "+how+", far past its walltime")
	}
	return p.underWay(p.describe() + " after " + how)
}

// underWay says nothing while the last verdict holds, so that a slow and healthy element does not flap to unknown.
func (p *passage) underWay(doing string) *conclusion {
	switch stall := p.inherited; {
	case stall != nil && stall.Phase == p.entry.Stage && time.Since(p.entry.StageSince) >= min(p.order.MaxWait/2, time.Minute):
		return p.stand(fault.Fail(stall.Reason, stall.Phase, "the last canary stalled, and this one has got no further: "+doing))
	case p.reported != nil, time.Since(p.entry.Submitted) > p.order.Interval+p.order.Timeout/2:
		return p.stand(fault.Unknown(results.ReasonWaiting, p.entry.Stage, doing))
	}
	p.standing = nil
	return nil
}

// waiting has only the element's counts to tell busy from broken. A hold in the batch system looks like
// any other wait, so a job that has waited long is replaced, and sooner if there is room for it.
func (p *passage) waiting(ctx context.Context, job batch.Job, how string) *conclusion {
	const longestWait = 24 * time.Hour
	doing := p.name() + " has waited " + how
	waited := time.Since(p.entry.StageSince)
	if waited < p.order.firstLook() {
		return p.underWay(doing)
	}
	work := p.lookAtWork(ctx, job)
	if work == nil || !work.Whole || work.Running > 0 || (work.Elsewhere && work.FreeSlots == 0) {
		p.entry.IdleSince = time.Time{}
		isTurn := job.Obstacle == batch.ForTurn
		switch {
		case waited > longestWait, work != nil && work.FreeSlots > 0 && !isTurn && waited > 2*p.order.MaxWait:
			return &conclusion{void: true}
		case work != nil && work.Running > 0 && (work.FreeSlots == 0 || isTurn || work.Waiting > p.ownWaiting()):
			return p.standBusy(fmt.Sprintf("%s, with %s running", doing, plaintext.Plural(work.Running, "other job")))
		}
		return p.underWay(doing + ", and the CE's counts do not show whether other work is in its way")
	}
	if job.Obstacle == batch.ForTurn && work.Elsewhere {
		return p.standBusy(doing + ", at the CE's limit on jobs")
	}
	const evidence = "no job is running in its queue"
	// The counts lag, so the wait starts afresh after any look that found the queue busy.
	p.entry.IdleSince = cmp.Or(p.entry.IdleSince, time.Now())
	if time.Since(p.entry.IdleSince) >= p.order.MaxWait {
		return &conclusion{Finding: fault.Fail(results.ReasonStalled, p.entry.Stage, "nothing starts: "+doing+", while "+evidence).Finding}
	}
	return p.underWay(doing + ", while " + evidence)
}

// ownWaiting counts our canaries in the element's queues, which are no evidence of anything.
func (p *passage) ownWaiting() (count int) {
	entries, _ := p.runner.entries() // without the journal, there is still this one
	for _, entry := range entries {
		if entry.Endpoint == p.entry.Endpoint && entry.Stage == results.PhaseQueue {
			count++
		}
	}
	return max(count, 1)
}

// lookAtWork asks seldom, since a large site's answer is megabytes long. It gives nil if there is none.
func (p *passage) lookAtWork(ctx context.Context, job batch.Job) *ce.Work {
	if time.Since(p.workAt) >= min(2*time.Minute, p.order.MaxWait/4) {
		ctx, cancel := context.WithTimeout(ctx, p.order.Timeout)
		defer cancel()
		work, err := p.door.Work(ctx, job)
		p.work, p.workAt = &work, time.Now()
		if err != nil {
			p.work = nil
		}
	}
	return p.work
}

// ended passes a job only if the element calls it a success, and hands back its proof.
func (p *passage) ended(job batch.Job) *conclusion {
	said := plaintext.Quote(cmp.Or(job.Reason, job.Native))
	node := cmp.Or(p.proof.Node, job.Nodes, "its node")
	var end *fault.Error
	switch {
	case job.State == batch.JobExited && job.ExitCode == 0 && p.proof.Ended:
		return &conclusion{Finding: fault.Pass(""), ended: true}
	case job.State == batch.JobExited && job.ExitCode == 0 && p.proof.Started: // Slurm gives a job whose node died the status 0
		end = fault.Fail(
			results.ReasonNodeFail,
			results.PhaseRun,
			fmt.Sprintf("%s started on %s and never ended, though %s calls it a success", p.name(), node, p.order.Via),
		)
	case job.State == batch.JobExited && job.ExitCode == 0:
		end = fault.Fail(results.ReasonLost, results.PhaseOutput, p.order.Via+" calls the job a success, but handed back no proof that it ran")
	case job.State == batch.JobRefused:
		end = fault.Fail(results.ReasonRejected, results.PhaseHandoff, p.order.Via+" accepted the job, and could not hand it on: "+job.Reason)
	case job.State == batch.JobCancelled:
		end = fault.Unknown(results.ReasonLost, p.entry.Stage, p.name()+" was cancelled by someone else: "+said)
	case job.State == batch.JobLost:
		end = fault.Fail(results.ReasonLost, p.entry.Stage, p.order.Via+" accepted the job, and gave up on it: "+said)
	case p.proof.Ended:
		end = fault.Fail(results.ReasonLost, results.PhaseOutput, fmt.Sprintf("the job ran to its end on %s, but %s calls it a failure: %s", node, p.order.Via, said))
	case job.State == batch.JobNodeFailed:
		end = fault.Fail(results.ReasonNodeFail, results.PhaseRun, fmt.Sprintf("%s lost %s: %s", p.name(), node, said))
	case job.State == batch.JobTimedOut:
		end = fault.Fail(results.ReasonTimeout, results.PhaseRun, fmt.Sprintf("%s ran out of time on %s: %s", p.name(), node, said))
	default:
		end = fault.Fail(results.ReasonExit, results.PhaseRun, fmt.Sprintf("%s ended with status %d on %s: %s", p.name(), job.ExitCode, node, said))
	}
	if p.proof.Other != "" {
		end.Message += "; it printed " + plaintext.Quote(p.proof.Other)
	}
	return &conclusion{Finding: end.Finding, ended: true}
}
