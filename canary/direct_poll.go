package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/store"
	"hpcanary/results"
)

const (
	// lostAfter allows for a network file system that is slow to show a job's last lines.
	lostAfter = 90 * time.Second
	// settleTime allows for a controller that wakes, and answers a query before it takes an earlier submit.
	settleTime = 5 * time.Second
	// recordDelay is how long Grid Engine usually takes to record a job's end.
	recordDelay = 20 * time.Second
	// longSilence is longer than a working controller takes to answer.
	longSilence = 3 * time.Second
)

// pollIfDue asks the controller about a job whose proof is late.
func (j *directJob) pollIfDue(ctx context.Context, now time.Time) *conclusion {
	hasLeftQueue := j.entry.Accepted && !j.goneSince.IsZero()
	if hasLeftQueue && !j.mayYetLearnEnd(now) {
		return j.awaitLateProof(now)
	}
	lastChance := !j.order.isScheduled() && !now.Before(j.order.Due)
	if now.Before(j.nextPoll) && !lastChance {
		return nil
	}
	answer, answered := j.runner.askController(ctx, j.question(now, lastChance))
	if !answered {
		if ctx.Err() != nil && time.Since(now) > longSilence {
			j.weighCutOffPoll()
		}
		j.nextPoll = time.Now().Add(2 * time.Second)
		return nil
	}
	j.runner.isSilent.Store(false)
	found := j.weighAnswer(answer)
	j.scheduleNextPoll(answer.At)
	return found
}

// weighCutOffPoll is for a poll that the end of the run found still unanswered.
// That is too little to blame the controller for, unless the submit went unanswered too.
func (j *directJob) weighCutOffPoll() {
	j.runner.isSilent.Store(true)
	if j.submitFault != nil && !j.metFullQueue() {
		j.goOnAs(j.submitFault)
	}
}

// noteSilence is for the end of a round, which an ad-hoc run follows with cleaning up.
func (j *directJob) noteSilence() {
	if j.provisional != nil && j.provisional.Reason == results.ReasonController {
		j.runner.isSilent.Store(true)
	}
}

// mayYetLearnEnd reports whether the batch system may still say what became of a job that is not in its queue.
// One that was never listed may be missing only from a site's cache.
func (j *directJob) mayYetLearnEnd(now time.Time) bool {
	mayShowUp := j.runner.dialect.EndsLate || (!j.wasListed && !j.proof.Started)
	return mayShowUp && j.cleanEnd == "" && now.Sub(j.goneSince) < lostAfter
}

// question takes another job's recent answer, unless this poll may decide the verdict.
// Only a person who is waiting may go beyond the budget: for such a poll, and for the first of a job that has not started.
func (j *directJob) question(now time.Time, lastChance bool) question {
	decisive := lastChance || j.isDecisive(now)
	oldestAnswer := j.runner.pollInterval()
	if decisive {
		oldestAnswer = time.Second
	}
	settled := j.entry.Submitted
	if j.entry.Accepted { // an answer from just after the submit must not stand in for the first poll
		settled = settled.Add(j.order.firstPoll() / 2)
	}
	isFirst := j.lastPoll.IsZero() && !j.proof.Started
	survey := agent.Survey{Jobs: true, Briefly: j.order.Job.Rotation, Sought: j.runner.ticketsSharingSite(j.entry)}
	topic := jobsTopic(j.entry.BatchCluster, j.entry.Workdir)
	if survey.Briefly {
		topic = "brief-" + topic
	}
	return question{
		topic:   topic,
		request: agent.Request{Limit: j.order.Timeout, Site: siteOf(j.entry), Survey: &survey},
		after:   latest(settled, j.lastPoll, j.runningSince, j.stuckSince, now.Add(-oldestAnswer)),
		urgent:  !j.order.isScheduled() && (decisive || isFirst),
	}
}

func jobsTopic(batchCluster, workdir string) string { return "jobs/" + batchCluster + workdir }

// isDecisive is true of a poll for an uncertain submit, for a job that would now have stalled, been refused, lost a node
// or stuck, and of the first after MaxWait.
func (j *directJob) isDecisive(now time.Time) bool {
	firstAfterMaxWait := j.lastPoll.Before(j.maxWaitEnds()) && !now.Before(j.maxWaitEnds())
	looksStuck := j.lastPoll.Before(j.stuckSince)
	return !j.entry.Accepted || j.hasStalled(now) || j.refusal.hasLasted(now) || j.doubt.hasLasted(now) || looksStuck || firstAfterMaxWait
}

func (j *directJob) maxWaitEnds() time.Time { return j.entry.Submitted.Add(j.order.MaxWait) }

func (j *directJob) stallsAt() time.Time { return j.entry.IdleSince.Add(j.order.MaxWait) }

// hasStalled reports whether the job has by then waited for MaxWait beside the same idle nodes.
func (j *directJob) hasStalled(at time.Time) bool {
	return !j.entry.IdleSince.IsZero() && !at.Before(j.stallsAt())
}

// scheduleNextPoll polls at the usual interval, or just after an earlier moment at which the verdict could change.
func (j *directJob) scheduleNextPoll(answeredAt time.Time) {
	now := time.Now()
	j.lastPoll = answeredAt
	j.nextPoll = latest(answeredAt.Add(j.runner.pollInterval()), now.Add(time.Second))
	deadlines := []time.Time{
		j.maxWaitEnds(),
		j.stallsAt(),
		j.refusal.believedAt,
		j.doubt.believedAt,
		j.goneSince.Add(settleTime),
		j.goneSince.Add(recordDelay),
		j.goneSince.Add(lostAfter),
		j.erroredAt.Add(recordDelay),
	}
	for _, deadline := range deadlines {
		if deadline.After(answeredAt) && deadline.Before(j.nextPoll) {
			j.nextPoll = latest(deadline, now).Add(100 * time.Millisecond)
		}
	}
}

// ticketsSharingSite lists the accepted jobs that will share an answer with this one, the newest first.
func (r *Runner) ticketsSharingSite(own store.Job) (tickets []batch.Ticket) {
	entries, _ := r.entries() // without the journal, the jobs that have not ended are still listed
	for _, entry := range slices.Backward(entries) {
		isSought := entry.ID != "" && !entry.Done && siteOf(entry) == siteOf(own)
		if isSought && len(tickets) < agent.MaxSought {
			tickets = append(tickets, ticketOf(entry))
		}
	}
	return tickets
}

func latest(moments ...time.Time) time.Time { return slices.MaxFunc(moments, time.Time.Compare) }
