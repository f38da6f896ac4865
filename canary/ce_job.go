package canary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	quickestPoll = time.Second
	slowestPoll  = time.Minute
)

// stages are the phases of a job that a compute element has accepted, in order.
var stages = []string{results.PhaseHandoff, results.PhaseQueue, results.PhaseRun, results.PhaseOutput}

// ceJob is a job that goes through a compute element. What its states say against the element is decided in ce_blame.go.
type ceJob struct {
	trackedJob
	element *computeElement
	// lastStall is the verdict on the job before, if that stalled. It stands while this job gets no further.
	lastStall *results.Finding

	lastPoll, nextPoll time.Time
	// failures counts the polls in a row that failed, and absences those that did not list the job.
	failures, absences int
	// handedOver, started and finished are when each was first seen. They stay zero unless that poll was on time.
	handedOver, started, finished time.Time
	// work is the element's count of other jobs, as of workAt. It is nil if the element gave none.
	work   *ce.Work
	workAt time.Time
	// atLimit is when the element's limit on jobs was last seen to keep the job back.
	atLimit time.Time
}

func (j *ceJob) follow(ctx context.Context) (Outcome, ending) {
	if !j.entry.Accepted { // the last process died in its submit
		return j.endAsVoid(ctx, false)
	}
	for {
		j.order.Progress(j.describe())
		if j.awaitPoll(ctx) {
			outcome, ending := j.poll(ctx)
			if ending != goesOn {
				return outcome, ending
			}
		}
		if ctx.Err() != nil || j.hasNews() {
			j.reported = j.provisional
			j.save()
			outcome := j.interim()
			outcome.Unfinished = j.order.isScheduled() && ctx.Err() == nil
			return outcome, goesOn
		}
	}
}

// awaitPoll sleeps until the next poll. It returns false if the round is due first, or is stopped.
func (j *ceJob) awaitPoll(ctx context.Context) bool {
	wake := j.nextPoll
	if j.reportsWhenDue() {
		wake = results.Earlier(wake, j.order.Due)
	}
	slept := process.Pause(ctx, time.Until(wake))
	return slept && !time.Now().Before(j.nextPoll)
}

func (j *ceJob) poll(ctx context.Context) (Outcome, ending) {
	const longestDelay = 10 * time.Second
	onTime := j.failures == 0 && !j.lastPoll.IsZero() && time.Since(j.nextPoll) < longestDelay
	isCurrent := j.isCurrent()
	job, listed, err := j.ask(ctx)
	defer j.scheduleNextPoll()

	var found *conclusion
	switch {
	case ctx.Err() != nil:
	case err != nil:
		j.failures++
		found = j.weighFailedPoll(err)
	case !listed:
		j.failures = 0
		j.absences++
		found = j.weighAbsence()
	default:
		j.failures = 0
		j.absences = 0
		j.entry.ID = job.ID
		j.advance(job, onTime)
		found = j.weighState(ctx, job)
	}
	if found == nil {
		return Outcome{}, goesOn
	}
	return j.conclude(ctx, *found, isCurrent)
}

// scheduleNextPoll polls less often as the job gets older, so a stage is timed to a tenth of the job's age.
func (j *ceJob) scheduleNextPoll() {
	age := time.Since(j.entry.Submitted)
	j.lastPoll = time.Now()
	j.nextPoll = j.lastPoll.Add(min(max(age/10, quickestPoll), slowestPoll))
}

// isCurrent reports whether an end that is seen now happened lately, and not while nobody was looking.
// A trial counts jobs whenever they ended.
func (j *ceJob) isCurrent() bool {
	return j.order.Origin == results.Trial || time.Since(j.entry.LastAlive) < 3*slowestPoll+j.order.Timeout
}

// ask gets the job's state from the element. Once there can be a proof, it reads that too.
func (j *ceJob) ask(ctx context.Context) (job batch.Job, listed bool, err error) {
	if _, err := j.element.settings.Renew(ctx); err != nil {
		return job, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, j.order.Timeout)
	defer cancel()
	jobs, err := j.element.Jobs(ctx, []batch.Ticket{ticketOf(j.entry)})
	if err != nil {
		return job, false, err
	}
	job, listed = findJob(jobs, j.entry)
	if !listed || job.State == batch.JobHandoff {
		return job, listed, nil
	}
	text, err := j.element.Output(ctx, job)
	if err == nil && (text != "" || job.State.Ended()) { // at the end, only what the element hands back counts
		j.proof = agent.ReadProof(j.entry.Token, text)
	}
	if job.State != batch.JobExited {
		err = nil // any other state can be judged without the proof
	}
	return job, true, err
}

func (j *ceJob) stageOf(job batch.Job) string {
	switch {
	case j.proof.Ended, job.State == batch.JobFinishing, job.State == batch.JobExited:
		return results.PhaseOutput
	case j.proof.Started, job.State == batch.JobRunning:
		return results.PhaseRun
	case job.State == batch.JobWaiting:
		return results.PhaseQueue
	}
	return results.PhaseHandoff
}

// advance notes the stages that the job has reached. It never takes a job back, since an element's states lag the proof.
func (j *ceJob) advance(job batch.Job, onTime bool) {
	now := time.Now()
	stage := j.stageOf(job)
	before := slices.Index(stages, j.entry.Stage)
	reached := slices.Index(stages, stage)
	justReached := func(stage string) bool {
		at := slices.Index(stages, stage)
		return onTime && before < at && at <= reached
	}
	if justReached(results.PhaseQueue) {
		j.handedOver = now
	}
	if justReached(results.PhaseRun) {
		j.started = now
	}
	if !job.State.Ended() {
		j.entry.LastAlive = now
	} else if onTime {
		j.finished = now
	}
	if reached > before {
		j.entry.Stage = stage
		j.entry.StageSince = now
		j.entry.IdleSince = time.Time{}
		j.save()
	}
}

// conclude gives the job's verdict, unless the job is void.
func (j *ceJob) conclude(ctx context.Context, found conclusion, isCurrent bool) (Outcome, ending) {
	endedUnseen := found.ended && !isCurrent
	daemonMayHaveRemovedIt := j.borrowed && found.Reason == results.ReasonLost
	if found.void || endedUnseen || daemonMayHaveRemovedIt {
		return j.endAsVoid(ctx, found.ended)
	}
	outcome := Outcome{Job: results.Result{Finding: found.Finding}, Reports: j.proof.Reports, Started: j.proof.Started}
	if found.Status == results.Pass { // the element has done its part, and the proof decides
		outcome = judgeProof(j.name(), j.order.Job, j.proof)
		outcome.Job.Message += ", through " + j.order.Via
	}
	j.annotate(&outcome.Job)
	if outcome.Job.Status == results.Pass {
		j.saveLastProof(lastProof{At: time.Now()})
	}
	return j.endWith(ctx, outcome, found.ended)
}

// interim is the outcome of a round that ends before its job does.
func (j *ceJob) interim() Outcome {
	result := results.Result{Finding: j.findingSoFar(j.entry.Stage, j.describe())}
	j.annotate(&result)
	return Outcome{Job: result}
}

func (j *ceJob) describe() string {
	switch j.entry.Stage {
	case results.PhaseHandoff:
		return j.name() + " not yet handed to the batch system"
	case results.PhaseQueue:
		return j.name() + " waiting in the batch system"
	case results.PhaseRun:
		return j.name() + " running"
	}
	return j.name() + " done, and its output not yet back"
}

// name leaves out the job's id, since ARC's have 54 characters. The id is in a note.
func (j *ceJob) name() string { return "the job at " + j.order.Via }

// annotate adds the job's times and notes to a result. It times only the stages whose two ends were both seen.
func (j *ceJob) annotate(result *results.Result) {
	setPhase := func(phase string, from, to time.Time) {
		if !from.IsZero() && !to.IsZero() {
			result.Phases.Set(phase, units.Elapsed(max(to.Sub(from), 0)))
		}
	}
	started := j.startTime()
	handedOver := j.handedOver
	if !started.IsZero() {
		handedOver = results.Earlier(handedOver, started)
	}

	result.Phases.Set(results.PhaseSubmit, j.entry.SubmitSeconds)
	switch j.entry.Stage {
	case results.PhaseHandoff:
		setPhase(results.PhaseHandoff, j.entry.Submitted, time.Now())
	case results.PhaseQueue:
		setPhase(results.PhaseHandoff, j.entry.Submitted, handedOver)
		setPhase(results.PhaseQueue, j.entry.StageSince, time.Now())
	default:
		setPhase(results.PhaseHandoff, j.entry.Submitted, handedOver)
		setPhase(results.PhaseQueue, handedOver, started)
	}
	if j.proof.Ended {
		ran := durationOf(j.proof.Seconds)
		result.Phases.Set(results.PhaseRun, units.Elapsed(ran))
		if !started.IsZero() {
			setPhase(results.PhaseOutput, started.Add(ran), j.finished)
		}
	}

	end := cmp.Or(j.finished, time.Now())
	sinceSubmit := max(end.Sub(j.entry.Submitted), 0)
	result.Seconds = units.Measured(j.entry.SubmitSeconds + sinceSubmit.Seconds())
	j.addNotes(result)
}

// startTime believes the node's clock, if that puts the start between the submit and the poll that saw the job running.
func (j *ceJob) startTime() time.Time {
	onNode := j.proof.StartedAt
	if !j.started.IsZero() && onNode.After(j.entry.Submitted) && onNode.Before(j.started) {
		return onNode
	}
	return j.started
}

// otherWork returns the element's count of other jobs, or nil if it gives none.
// It asks seldom, since a large site's answer is megabytes long.
func (j *ceJob) otherWork(ctx context.Context, job batch.Job) *ce.Work {
	if time.Since(j.workAt) < min(2*time.Minute, j.order.MaxWait/4) {
		return j.work
	}
	ctx, cancel := context.WithTimeout(ctx, j.order.Timeout)
	defer cancel()
	work, err := j.element.Work(ctx, job)
	j.workAt = time.Now()
	j.work = &work
	if err != nil {
		j.work = nil
	}
	return j.work
}

// ownWaiting counts our own canaries in the element's queues, which are no evidence that it is busy.
func (j *ceJob) ownWaiting() int {
	entries, _ := j.runner.entries() // without the journal, there is still this job
	count := 0
	for _, entry := range entries {
		if entry.Endpoint == j.entry.Endpoint && entry.Stage == results.PhaseQueue {
			count++
		}
	}
	return max(count, 1)
}
