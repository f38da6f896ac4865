package canary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/ce"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const quickestPoll, slowestPoll = time.Second, time.Minute

// stages are those of a job in a compute element, in order.
var stages = []string{results.PhaseHandoff, results.PhaseQueue, results.PhaseRun, results.PhaseOutput}

// passage is one job's way through a compute element. One goroutine uses it at a time.
type passage struct {
	tracked
	door  *door
	proof agent.Proof
	// inherited is the stall of the job before, which stands while this one gets no further.
	inherited *results.Finding

	lastPoll, nextPoll time.Time
	// failures and absences count polls in a row.
	failures, absences int
	// handedOver, started and finished are when each was first seen, if the poll before was on time.
	handedOver, started, finished time.Time
	work                          *ce.Work
	workAt                        time.Time
}

func (p *passage) follow(ctx context.Context) (Outcome, ending) {
	if !p.entry.Accepted { // the last process died in its submit
		p.discard(ctx, false)
		return Outcome{}, void
	}
	for {
		p.order.Progress(p.describe())
		wake := p.nextPoll
		if (p.standing != nil || !p.order.isScheduled()) && p.order.Due.Before(wake) {
			wake = p.order.Due
		}
		if process.Pause(ctx, time.Until(wake)) && !time.Now().Before(p.nextPoll) {
			if outcome, ending := p.poll(ctx); ending != goesOn {
				return outcome, ending
			}
		}
		if ctx.Err() != nil || p.hasNews() {
			p.reported = p.standing
			p.save()
			outcome := Outcome{Job: results.Result{Finding: p.soFar(p.entry.Stage, p.describe())}, Unfinished: p.order.isScheduled() && ctx.Err() == nil}
			p.annotate(&outcome.Job)
			return outcome, goesOn
		}
	}
}

// poll looks less often as the job gets older, so a stage is timed to a tenth of the job's age.
func (p *passage) poll(ctx context.Context) (Outcome, ending) {
	const gapInWatch = 10 * time.Second
	onTime := p.failures == 0 && !p.lastPoll.IsZero() && time.Since(p.nextPoll) < gapInWatch
	isCurrent := time.Since(p.entry.LastAlive) < 3*slowestPoll+p.order.Timeout || p.order.Origin == results.Trial
	job, listed, err := p.ask(ctx)
	defer func() {
		p.lastPoll, p.nextPoll = time.Now(), time.Now().Add(min(max(time.Since(p.entry.Submitted)/10, quickestPoll), slowestPoll))
	}()
	var found *conclusion
	switch {
	case ctx.Err() != nil:
	case err != nil:
		p.failures++
		if p.failures > 1 { // one dropped connection is no outage
			p.stand(inPhase(err, p.entry.Stage))
		}
	case !listed:
		p.failures, found = 0, p.absent()
	default:
		p.failures = 0
		p.absences = 0
		p.entry.ID = job.ID
		p.advance(job, onTime)
		found = p.learn(ctx, job)
	}
	if found == nil {
		return Outcome{}, goesOn
	}
	return p.conclude(ctx, *found, isCurrent)
}

// ask also reads the proof, once there can be one.
func (p *passage) ask(ctx context.Context) (job batch.Job, listed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.order.Timeout)
	defer cancel()
	jobs, err := p.door.Jobs(ctx, []batch.Ticket{ticketOf(p.entry)})
	at := slices.IndexFunc(jobs, func(job batch.Job) bool { return job.Name == ticketOf(p.entry).Name })
	if err != nil || at < 0 {
		return job, false, err
	}
	job = jobs[at]
	if job.State == batch.JobHandoff {
		return job, true, nil
	}
	text, err := p.door.Output(ctx, job)
	if err == nil && (text != "" || job.State.Ended()) { // what counts in the end is what the element hands back
		p.proof = agent.ReadProof(p.entry.Token, text)
	}
	if job.State != batch.JobExited {
		err = nil // the state alone is enough to go on
	}
	return job, true, err
}

// advance never takes a job back to an earlier stage, since an element's states lag the proof.
func (p *passage) advance(job batch.Job, onTime bool) {
	stage, now := results.PhaseHandoff, time.Now()
	switch {
	case p.proof.Ended, job.State == batch.JobFinishing, job.State == batch.JobExited:
		stage = results.PhaseOutput
	case p.proof.Started, job.State == batch.JobRunning:
		stage = results.PhaseRun
	case job.State == batch.JobWaiting:
		stage = results.PhaseQueue
	}
	before := slices.Index(stages, p.entry.Stage)
	reached := slices.Index(stages, stage)
	passes := func(stage string) bool {
		return onTime && before < slices.Index(stages, stage) && reached >= slices.Index(stages, stage)
	}
	if passes(results.PhaseQueue) {
		p.handedOver = now
	}
	if passes(results.PhaseRun) {
		p.started = now
	}
	if job.State.Ended() && onTime {
		p.finished = now
	} else if !job.State.Ended() {
		p.entry.LastAlive = now
	}
	if reached > before {
		p.entry.Stage = stage
		p.entry.StageSince = now
		p.entry.IdleSince = time.Time{}
		p.save()
	}
}

// conclude drops an end that came while nobody was looking, and any of a borrowed job that lacks
// its proof, which the daemon may just have cleaned away.
func (p *passage) conclude(ctx context.Context, found conclusion, isCurrent bool) (Outcome, ending) {
	outcome := Outcome{Job: results.Result{Finding: found.Finding}, Reports: p.proof.Reports, Started: p.proof.Started}
	if found.Status == results.Pass {
		outcome = judgeProof(p.name(), p.order.Job, p.proof)
		outcome.Job.Message += ", through " + p.order.Via
	}
	p.annotate(&outcome.Job)
	if found.void || (found.ended && !isCurrent) || (p.borrowed && found.Reason == results.ReasonLost) {
		p.discard(ctx, found.ended)
		return Outcome{}, void
	}
	if outcome.Job.Status == results.Pass {
		remember(p.runner, "proof/"+p.order.Check, lastProof{At: time.Now()})
	}
	return p.judge(ctx, outcome, found.ended)
}

func (p *passage) describe() string {
	switch p.entry.Stage {
	case results.PhaseHandoff:
		return p.name() + " not yet handed to the batch system"
	case results.PhaseQueue:
		return p.name() + " waiting in the batch system"
	case results.PhaseRun:
		return p.name() + " running"
	}
	return p.name() + " done, and its output not yet back"
}

// name is short, since ARC's ids have 54 characters. The note has the whole.
func (p *passage) name() string { return "the job at " + p.order.Via }

// annotate times only the stages whose ends were both seen. The job's start is taken
// from the node's clock, within the bounds that our own sets.
func (p *passage) annotate(result *results.Result) {
	span := func(phase string, from, to time.Time) {
		if !from.IsZero() && !to.IsZero() {
			result.Phases.Set(phase, units.Elapsed(max(to.Sub(from), 0)))
		}
	}
	ran := time.Duration(p.proof.Seconds * float64(time.Second))
	started := p.started
	if onNode := p.proof.StartedAt; !started.IsZero() && onNode.After(p.entry.Submitted) && onNode.Before(started) {
		started = onNode
	}
	handedOver := p.handedOver
	if !started.IsZero() && started.Before(handedOver) {
		handedOver = started
	}
	result.Phases.Set(results.PhaseSubmit, p.entry.SubmitSeconds)
	switch p.entry.Stage {
	case results.PhaseHandoff:
		span(results.PhaseHandoff, p.entry.Submitted, time.Now())
	case results.PhaseQueue:
		span(results.PhaseHandoff, p.entry.Submitted, handedOver)
		span(results.PhaseQueue, p.entry.StageSince, time.Now())
	default:
		span(results.PhaseHandoff, p.entry.Submitted, handedOver)
		span(results.PhaseQueue, handedOver, started)
	}
	if p.proof.Ended {
		result.Phases.Set(results.PhaseRun, units.Elapsed(ran))
		if !started.IsZero() {
			span(results.PhaseOutput, started.Add(ran), p.finished)
		}
	}
	result.Seconds = units.Measured(p.entry.SubmitSeconds + max(cmp.Or(p.finished, time.Now()).Sub(p.entry.Submitted), 0).Seconds())
	p.label(result, p.proof.Node)
}

// absent needs two polls, as ARC moves a job's records about.
func (p *passage) absent() *conclusion {
	p.absences++
	if p.absences < 2 && !p.borrowed {
		return nil
	}
	if owns, _ := p.door.owns(p.entry); !owns { // it belongs to who we were before a renewal
		return &conclusion{void: true}
	}
	return &conclusion{Finding: fault.Fail(results.ReasonLost, p.entry.Stage, p.order.Via+" accepted the job, and no longer knows it").Finding, ended: true}
}
