package canary

import (
	"fmt"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// isSuspended is true of a job that has started and waits for its turn again, as our jobs may not be requeued.
func (j *directJob) isSuspended(job batch.Job) bool {
	return j.proof.Started && job.Obstacle == batch.ForTurn
}

// weighSuspension holds the time neither against the job nor against the queue.
func (j *directJob) weighSuspension(job batch.Job) *conclusion {
	j.startSeen = time.Now()
	message := fmt.Sprintf("%s on %s is suspended (%s)", j.name(), j.proof.Node, job.Native)
	return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseRun, message))
}

// mustAskIfSuspended is for a job that looks stuck. The first time, it has the controller asked at once.
// It then waits a while for the answer, which the budget may hold up.
func (j *directJob) mustAskIfSuspended() bool {
	const longestWait = 20 * time.Second
	if j.stuckSince.After(j.startSeen) {
		return j.lastPoll.Before(j.stuckSince) && time.Since(j.stuckSince) < longestWait
	}
	j.stuckSince = time.Now()
	j.nextPoll = j.stuckSince
	return true
}
