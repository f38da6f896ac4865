package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	// longestFollow bounds one wait on the cluster, and so how long an agent outlives a prober that has died.
	longestFollow  = 30 * time.Second
	shortestFollow = 50 * time.Millisecond
	// longestProof is the size in bytes beyond which a proof file counts as gone.
	longestProof = 32 << 20
)

// readProof waits for more of the proof, until the next thing is due. Gone means that there is no proof file to read.
func (j *directJob) readProof(ctx context.Context, atOnce bool) (gone bool, err error) {
	const longestBreak = 5 * time.Second
	j.watched = j.watched && time.Since(j.lastRead) < longestBreak
	var wait time.Duration
	if j.watched && !atOnce {
		wait = j.timeToNextStep()
	}
	limit := max(wait, shortestFollow)
	asked := time.Now()
	part, err := j.askForProof(ctx, limit, agent.Follow{Token: j.entry.Token, Offset: j.proofOffset})
	if err != nil {
		return false, err
	}
	if part == nil || len(j.proofText) > longestProof {
		return true, nil
	}
	if part.Gone && j.mayStillArrive() { // the agent that is submitting it may not have made the folder yet
		process.Pause(ctx, min(limit, 2*time.Second))
		j.watched = true
		j.lastRead = time.Now()
		return false, nil
	}

	j.lastRead = time.Now()
	wasFrozen := j.lastRead.Sub(asked) >= wait+j.order.Timeout // this process stood still during the call
	j.watched = j.watched && !wasFrozen
	if part.Text != "" {
		j.proofOffset = part.Next
		j.setProof(j.proofText + part.Text)
	}
	if !j.watched && part.Text != "" && !j.proof.Ended {
		return j.readProof(ctx, true) // a long proof comes in pieces, and the next may show that it ended long ago
	}
	j.watched = true
	if !j.proof.Ended && !part.Gone {
		j.seenOpen = j.lastRead
	}
	return part.Gone, nil
}

func (j *directJob) askForProof(ctx context.Context, limit time.Duration, follow agent.Follow) (*agent.ProofPart, error) {
	request := agent.Request{Limit: limit, Site: siteOf(j.entry), Follow: &follow}
	reply, err := j.runner.ask(ctx, j.order.Timeout, request)
	return reply.Proof, err
}

// timeToNextStep is how long the round has nothing to do but wait for the proof.
func (j *directJob) timeToNextStep() time.Duration {
	wait := min(time.Until(j.nextPoll), longestFollow)
	if !j.nextReportRead.IsZero() {
		wait = min(wait, time.Until(j.nextReportRead))
	}
	if j.reportsWhenDue() {
		wait = min(wait, time.Until(j.order.Due))
	}
	return wait
}

// mayStillArrive reports whether our own submit, which got no answer, may still be under way.
func (j *directJob) mayStillArrive() bool {
	return !j.entry.Accepted && !j.borrowed && time.Now().Before(j.entry.MayArriveUntil)
}

// setProof takes the whole text of the proof so far.
func (j *directJob) setProof(text string) {
	hadStarted := j.proof.Started
	j.proofText = text
	j.proof = agent.ReadProof(j.entry.Token, text)
	if j.watched {
		j.entry.LastAlive = time.Now()
	}
	if j.proof.Started && !hadStarted {
		j.noteStart()
	}
}

func (j *directJob) noteStart() {
	now := time.Now()
	if j.watched {
		waited := now.Sub(j.entry.Submitted).Seconds() - j.proof.Seconds
		j.queueSeconds = new(units.Measured(max(waited, 0)))
	}
	j.entry.Accepted = true
	j.provisional = nil
	j.noteLaunchTime()
	j.runningSince = now
	j.startSeen = now
	j.nextPoll = now.Add(10 * time.Second)
	if j.order.Watch != nil { // a sweep has many jobs, most of which end soon
		j.nextPoll = now.Add(j.runner.pollInterval())
		j.nextReportRead = now.Add(reportInterval)
	} else if soak := j.order.soak(); soak != nil {
		j.nextReportRead = now.Add(2 * soak.Pace())
	}
}

// judgeProof judges a proof that has its end. A pass is only a warning if a login node could not submit the job.
func (j *directJob) judgeProof() Outcome {
	outcome := judgeProof(j.name(), j.request(), j.proof)
	if outcome.Job.Status == results.Pass && len(j.brokenHosts) > 0 {
		SubmitHosts{broken: j.brokenHosts}.Amend(&outcome.Job)
		outcome.Job.Message += "; the canary ran through " + j.submitHost.String()
	}
	if outcome.Job.Reason != results.ReasonExit {
		return outcome
	}
	exited, unreached := j.runner.dialect.Blame(j.proof.Other)
	if blamed := slices.Concat(exited, unreached); len(blamed) > 0 {
		outcome.Job.Message += "; the launcher names " + hostlist.Fold(blamed) // the quote of its words may have been cut
	}
	return outcome
}

// failedNodes lists the nodes that reported a failure in the proof.
func (j *directJob) failedNodes() (nodes []string) {
	for _, report := range j.proof.Reports {
		if report.Node != "" && nodeFailed(report) {
			nodes = append(nodes, report.Node)
		}
	}
	return nodes
}

// readReportsIfDue looks at a running job through its nodes' own reports, which costs the controller nothing.
func (j *directJob) readReportsIfDue(ctx context.Context) *conclusion {
	if j.nextReportRead.IsZero() || time.Now().Before(j.nextReportRead) {
		return nil
	}
	if soak := j.order.soak(); soak != nil {
		return j.watchSoak(ctx, soak)
	}
	return j.cancelIfStuck(ctx)
}

// collectReports adds what the nodes have written so far to the outcome, and reports whether that could be read.
// So one node that keeps a job from ending does not cost the others their results.
func (j *directJob) collectReports(ctx context.Context, outcome *Outcome) (wasRead bool) {
	outcome.Said = j.proof.Other
	outcome.Started = j.proof.Started
	request := j.request()
	if !j.proof.Started || request.Reporters() == 0 {
		return false
	}
	outcome.Reports = j.proof.Reports
	part, err := j.askForProof(ctx, j.order.Timeout, agent.Follow{Token: j.entry.Token, Reports: true})
	if err != nil {
		return false
	}
	if part != nil {
		more := agent.ReadProof(j.entry.Token, part.Text)
		outcome.Reports = agent.DistinctReports(slices.Concat(outcome.Reports, more.Reports))
		outcome.beats = more.Beats
	}
	return true
}
