package canary

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// directJob is a job that was submitted through a login node.
type directJob struct {
	trackedJob

	// submitHost is the login node that submitted it. It is zero if another process submitted the job.
	submitHost remote.Node
	// brokenHosts are the login nodes that could not submit it.
	brokenHosts []brokenHost
	// submitFault is why the submit was uncertain. It is nil once the batch system has listed the job.
	submitFault *fault.Error
	// pollFailed means that a poll for the job failed too, so its login node is not to blame for the submit.
	pollFailed bool

	// proofText is the proof file, as far as proofOffset.
	proofText   string
	proofOffset int64
	// watched means that the proof has been read without a break, so that its lines are seen as they come.
	watched  bool
	lastRead time.Time
	// seenOpen is when this process last saw the proof without its end, and startSeen when it first saw the start.
	seenOpen, startSeen time.Time
	// queueSeconds is nil unless the job was watched as it started.
	queueSeconds *float64

	// lastPoll and nextPoll are about the questions to the controller.
	lastPoll, nextPoll time.Time
	// runningSince, goneSince and erroredAt are when the job was first seen running, missing from the queue, and in error.
	runningSince, goneSince, erroredAt time.Time
	// cleanEnd says where and in which state the job ended, if the batch system called it a success before its proof came.
	cleanEnd string
	refusal  lastingRefusal
	doubt    nodeDoubt
	// wasListed means that this process has seen the job in the queue.
	wasListed bool
	// ranOn is where the batch system says that it ran, and deadNodes are those of them that it was found to have lost.
	ranOn, deadNodes string
	// gaveUpOn is the state of the machine in which the job gave up waiting for its nodes.
	gaveUpOn *batch.Machine

	// nextReportRead is when to read the nodes' own reports. It is set only for a sweep's job or a soak that has started.
	nextReportRead time.Time
	// stuckSince is when a sweep's job first looked stuck.
	stuckSince time.Time
	soak       soakState
}

func (j *directJob) follow(ctx context.Context) (_ Outcome, how ending) {
	defer func() {
		if how == goesOn {
			j.save()
			j.noteSilence()
		}
	}()
	var found *conclusion
	for {
		j.order.Progress(j.describe())
		// After a conclusion the proof is read once more, in case it came meanwhile.
		gone, err := j.readProof(ctx, found != nil)
		switch {
		case j.proof.Ended:
			j.confirmBrokenHosts(ctx)
			return j.finish(ctx, j.judgeProof(), true)
		case ctx.Err() != nil:
			return j.interim(), goesOn
		case err != nil:
			j.reported = nil
			return failed(err), goesOn
		case gone:
			return j.finishWithoutProofFile(ctx)
		case found != nil:
			return j.conclude(ctx, *found)
		}

		now := time.Now()
		found = j.readReportsIfDue(ctx)
		if found == nil {
			found = j.pollIfDue(ctx, now)
		}
		j.applySoakFinding()
		if found == nil && j.hasNews() {
			j.reported = j.provisional
			outcome := j.interim()
			outcome.Unfinished = j.order.isScheduled()
			return outcome, goesOn
		}
	}
}

// conclude ends a job whose proof has no end.
func (j *directJob) conclude(ctx context.Context, found conclusion) (Outcome, ending) {
	if found.void {
		return j.endAsVoid(ctx, false)
	}
	outcome := Outcome{Job: results.Result{Finding: found.Finding}, WasStuck: found.stuck, endedBySoak: found.bySoak}
	j.collectReports(ctx, &outcome)
	return j.finish(ctx, outcome, found.ended)
}

func (j *directJob) finishWithoutProofFile(ctx context.Context) (Outcome, ending) {
	if last := j.loadLastProof(); last.Token == j.entry.Token { // the daemon saw the end first, and has cleaned up
		j.watched = false // the memo may be old
		j.setProof(last.Text)
		return j.finish(ctx, j.judgeProof(), true)
	}
	if j.borrowed || !j.entry.Accepted {
		return j.endAsVoid(ctx, false)
	}
	gone := fmt.Sprintf("the proof file of %s is gone from %s, or has outgrown all bounds", j.name(), j.entry.Workdir)
	lost := fault.Unknown(results.ReasonLost, results.PhaseRun, gone+"; the workdir must be shared by all login nodes, and not purged")
	return j.finish(ctx, failed(lost), false)
}

// finish gives the job's verdict, unless the job ended too long ago to say anything about the present.
func (j *directJob) finish(ctx context.Context, outcome Outcome, ended bool) (Outcome, ending) {
	isCurrent := j.isCurrent()
	if soak := j.order.soak(); soak != nil {
		j.explainSoakEnd(ctx, soak, &outcome)
	}
	if !isCurrent {
		return j.endAsVoid(ctx, ended)
	}
	if j.proof.Ended && !j.order.isSweep() {
		j.saveLastProof(lastProof{Token: j.entry.Token, Text: j.proofText, At: time.Now()})
	}
	j.annotate(&outcome.Job)
	failedInRun := outcome.Job.Status == results.Fail && outcome.Job.Phase == results.PhaseRun
	if failedInRun && j.request().Nodes == 1 {
		outcome.FailedOn = cmp.Or(j.proof.Node, j.ranOn, j.entry.NodeList)
	}
	if len(hostlist.Set(j.deadNodes)) == 1 {
		outcome.FailedOn = j.deadNodes
	}
	return j.endWith(ctx, outcome, ended)
}

// isCurrent reports whether an end that is seen now happened lately, and not while nobody was looking.
func (j *directJob) isCurrent() bool {
	if j.order.Origin == results.Trial { // a trial counts jobs whenever they ended
		return true
	}
	if !j.proof.Ended {
		return time.Since(j.entry.LastAlive) < 2*max(j.runner.pollInterval(), lostAfter)+j.order.Timeout
	}
	// The daemon may also go by what the journal says, so that a restart need not cost a result.
	// A person who asks wants a job that ended after they asked.
	seenOpen := j.seenOpen
	if !j.borrowed {
		seenOpen = latest(seenOpen, j.entry.LastAlive)
	}
	return time.Since(seenOpen).Abs() < 2*longestFollow+j.order.Timeout
}

func (j *directJob) whyVoid() *fault.Error { return cmp.Or(j.submitFault, j.trackedJob.whyVoid()) }

// interim is the outcome of a round that ends before its job does.
func (j *directJob) interim() Outcome {
	result := results.Result{Finding: j.findingSoFar(j.phase(), j.describe())}
	if result.Status == results.Pass {
		result.Notes.Set(results.NoteOngoing, "yes")
	}
	j.annotate(&result)
	return Outcome{Job: result, Reports: j.soak.reports}
}

// request is the job as it was submitted: that of the order, on the nodes that were picked for it.
func (j *directJob) request() agent.Job { return placed(j.order.Job, j.entry.NodeList) }

func (j *directJob) phase() string {
	if j.proof.Started {
		return results.PhaseRun
	}
	return results.PhaseQueue
}

func (j *directJob) name() string {
	if j.entry.ID == "" {
		return "the job"
	}
	return "job " + j.entry.ID
}

func (j *directJob) describe() string {
	switch {
	case j.proof.Started:
		return j.name() + " running on " + j.proof.Node
	case j.provisional != nil && j.provisional.Reason == results.ReasonBusy:
		return j.name() + " waiting behind other work"
	case !j.entry.Accepted:
		return "the submit unconfirmed"
	}
	return j.name() + " waiting"
}

// annotate adds the job's times and notes to a result.
func (j *directJob) annotate(result *results.Result) {
	if j.entry.SubmitSeconds > 0 {
		result.Phases.Set(results.PhaseSubmit, j.entry.SubmitSeconds)
	}
	if j.queueSeconds != nil {
		result.Phases.Set(results.PhaseQueue, *j.queueSeconds)
	} else if !j.proof.Started && j.entry.Accepted {
		waited := max(time.Since(j.entry.Submitted), 0)
		result.Phases.Set(results.PhaseQueue, units.Elapsed(waited))
	}
	if j.proof.Ended {
		result.Phases.Set(results.PhaseRun, units.Elapsed(durationOf(j.proof.Seconds)))
	}
	result.Seconds = units.Sum(result.Phases)
	if j.submitHost != (remote.Node{}) {
		result.Notes.Set(results.NoteSubmitHost, j.submitHost.String())
	}
	j.addNotes(result)
}
