package canary

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// weighAnswer weighs what the controller says of a job whose proof is late. Nothing that it says is a pass.
func (j *directJob) weighAnswer(answer controllerAnswer) *conclusion {
	if answer.Fault != nil {
		return j.weighFailedPoll(answer.Fault)
	}
	job, listed := findJob(answer.Jobs, j.entry)
	if !listed {
		return j.weighAbsence(answer.At)
	}
	j.entry.Accepted = true
	j.entry.ID = job.ID
	j.wasListed = true
	j.submitFault = nil
	j.goneSince = time.Time{}
	j.ranOn = cmp.Or(job.Nodes, j.ranOn)
	if job.State.Ended() {
		return j.weighEnd(job)
	}
	j.entry.LastAlive = latest(j.entry.LastAlive, answer.At)
	defer j.save()
	if job.State != batch.JobWaiting {
		j.refusal = lastingRefusal{}
	}
	switch job.State {
	case batch.JobErrored:
		return j.weighError(job)
	case batch.JobWaiting:
		j.runningSince = time.Time{}
		j.doubt = nodeDoubt{}
		if j.isSuspended(job) {
			return j.weighSuspension(job)
		}
		return j.weighWait(job, answer)
	case batch.JobUnclear:
		return j.weighUnclear(job)
	default:
		return j.weighNodes(job, answer.At)
	}
}

func (j *directJob) weighFailedPoll(failure *fault.Error) *conclusion {
	if j.proof.Started { // a failed poll is not a failed job
		return j.goOnAs(fault.Unknown(failure.Reason, results.PhaseRun, j.describe()+", and its state is not known: "+failure.Message))
	}
	failure.Phase = cmp.Or(failure.Phase, results.PhaseQueue)
	j.pollFailed = true
	if j.metFullQueue() { // that is no news of the controller
		return j.goOnAs(failure)
	}
	return j.goOnAs(cmp.Or(j.submitFault, failure))
}

// weighUnclear replaces a job whose state we do not know, once it has had all the time that it could need.
func (j *directJob) weighUnclear(job batch.Job) *conclusion {
	message := fmt.Sprintf("%s is in the state %s, which this version of hpcanary does not know", j.name(), job.Native)
	if time.Since(j.entry.Submitted) > j.order.MaxWait+j.order.Job.Walltime {
		return cancelAs(fault.Unknown(results.ReasonProtocol, j.phase(), message))
	}
	return j.goOnAs(fault.Unknown(results.ReasonWaiting, j.phase(), message))
}

// weighRun weighs a job that has its nodes.
func (j *directJob) weighRun(job batch.Job, answeredAt time.Time) *conclusion {
	if j.runningSince.IsZero() {
		j.runningSince = answeredAt
	}
	running := time.Since(j.runningSince)
	howLong := units.FormatWholeSeconds(running)
	subject := j.name() + " on " + job.Nodes
	wasBooting := !j.proof.Started && j.provisional != nil && j.provisional.Phase == results.PhaseQueue
	switch {
	case job.State == batch.JobStarting && running > j.order.MaxWait:
		return j.goOnAs(fault.Fail(results.ReasonStalled, results.PhaseQueue, subject+" has waited "+howLong+" for its nodes to boot"))
	case job.State == batch.JobStarting:
		return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseQueue, subject+" is waiting for its nodes to boot"))
	case wasBooting:
		j.runningSince = answeredAt // the boot is over, and the walltime starts here
	case running > j.order.Job.Walltime+overstay:
		message := fmt.Sprintf("%s is still %s after %s, far past its walltime", subject, job.Native, howLong)
		return cancelAs(fault.Fail(results.ReasonTimeout, results.PhaseRun, message))
	}
	return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseRun, subject+" is running and has not finished"))
}

// weighAbsence weighs a job that the batch system does not list.
// After an uncertain submit the job is void, but only once that submit can no longer arrive.
func (j *directJob) weighAbsence(at time.Time) *conclusion {
	if j.goneSince.IsZero() {
		j.goneSince = at
	}
	if j.entry.Accepted {
		return j.awaitLateProof(at)
	}
	hasSettled := at.Sub(j.goneSince) >= settleTime && at.Sub(j.entry.Submitted) >= settleTime
	if hasSettled && at.After(j.entry.MayArriveUntil) {
		return &conclusion{void: true}
	}
	const message = "the submit got no clear answer, and the job has not shown up in the queue"
	return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseSubmit, message))
}

// awaitLateProof gives the proof of a job that has left the queue some time to show up.
func (j *directJob) awaitLateProof(now time.Time) *conclusion {
	j.nextPoll = j.goneSince.Add(lostAfter)
	left := j.name() + " " + cmp.Or(j.cleanEnd, "left the queue")
	switch {
	case now.Before(j.nextPoll) && j.isCurrent():
		return j.goOnAs(fault.Unknown(results.ReasonLost, results.PhaseRun, left+", and its proof has not arrived"))
	case j.cleanEnd == "":
		return j.weighVanishing()
	}
	return endedAs(fault.Fail(results.ReasonLost, results.PhaseRun, left+", but left no proof that it ran"))
}

// weighEnd weighs a job that has ended without its proof. If the batch system calls it a success, the proof may yet come.
func (j *directJob) weighEnd(job batch.Job) *conclusion {
	node := cmp.Or(job.Nodes, j.proof.Node, "its node")
	said := job.Native
	if job.Reason != "" {
		said += ", " + job.Reason
	}
	message := func(what string) string { return fmt.Sprintf("%s %s (%s)", j.name(), what, said) }
	failedRun := func(reason results.Reason, what string) *conclusion {
		return endedAs(fault.Fail(reason, results.PhaseRun, message(what)))
	}
	switch {
	case job.State == batch.JobRefused:
		return endedAs(fault.Fail(results.ReasonRejected, results.PhaseQueue, message("was turned down")))
	case job.State == batch.JobDropped:
		return endedAs(fault.Unknown(results.ReasonLost, j.phase(), message("had to give way to other work")))
	case job.State == batch.JobCancelled && job.Nodes != "" && !j.proof.Started: // so does Slurm end a job whose prolog fails
		return failedRun(results.ReasonRejected, "was given "+node+", and was cancelled before it could start, as when a prolog fails")
	case job.State == batch.JobCancelled:
		return endedAs(fault.Unknown(results.ReasonLost, j.phase(), message("was cancelled by someone else")))
	case job.State == batch.JobNodeFailed:
		return failedRun(results.ReasonNodeFail, "lost "+node)
	case job.State == batch.JobTimedOut:
		return failedRun(results.ReasonTimeout, "ran out of time on "+node)
	case job.ExitCode == agent.ExitNoWorkdir:
		return failedRun(results.ReasonNotMounted, "could not see the workdir "+j.entry.Workdir+" on "+node)
	case job.ExitCode == agent.ExitCannotRecord:
		return failedRun(results.ReasonIOError, "could not write to the workdir "+j.entry.Workdir+" on "+node)
	case job.State == batch.JobKilled || job.ExitCode != 0:
		return failedRun(results.ReasonExit, fmt.Sprintf("ended with status %d on %s", job.ExitCode, node))
	}
	j.goneSince = time.Now()
	j.cleanEnd = fmt.Sprintf("ended on %s (%s)", node, said)
	return j.awaitLateProof(j.goneSince)
}

// weighError weighs a job that could not be started. If the batch system complains of the workdir, a node lacks it, and
// what matters is which one. Only then is it worth waiting for the late record that names the node.
func (j *directJob) weighError(job batch.Job) *conclusion {
	node := cmp.Or(job.Nodes, j.ranOn, j.entry.NodeList)
	j.erroredAt = cmp.Or(j.erroredAt, time.Now())
	lacksWorkdir := strings.Contains(job.Reason, j.entry.Workdir)
	if node == "" && lacksWorkdir && time.Since(j.erroredAt) < recordDelay {
		message := j.name() + " could not start, on a node that is not known yet: " + job.Reason
		return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseRun, message))
	}
	message := fmt.Sprintf("%s could not start on %s (%s): %s", j.name(), cmp.Or(node, "its node"), job.Native, reasonOf(job))
	return cancelAs(fault.Fail(results.ReasonRejected, results.PhaseRun, message))
}

func reasonOf(job batch.Job) string { return cmp.Or(job.Reason, "no reason given") }
