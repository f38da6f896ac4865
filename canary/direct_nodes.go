package canary

import (
	"cmp"
	"fmt"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Some batch systems go on calling a job running when a node has never taken it, has died under it, or has dropped it.
// This file finds that out, and names the node.

// nodeDoubt follows a sign that a job's nodes have failed it. It is zero while there is none.
type nodeDoubt struct {
	since time.Time
	// believedAt is when the sign will have lasted long enough.
	believedAt time.Time
	// isOfLaunch means that the sign is a script that has not started.
	isOfLaunch bool
}

func (d nodeDoubt) hasLasted(at time.Time) bool { return !d.since.IsZero() && !at.Before(d.believedAt) }

// weighNodes weighs a job that has its nodes. No sign is believed at first sight:
// a prologue takes its time, and a node's daemon can be restarted under a job that lives on.
func (j *directJob) weighNodes(job batch.Job, at time.Time) *conclusion {
	isLaunching := job.State == batch.JobLaunching && !j.proof.Started
	hasDeadNodes := job.DeadNodes != ""
	if !isLaunching && !hasDeadNodes {
		j.doubt = nodeDoubt{}
		return j.weighRun(job, at)
	}
	if j.doubt.since.IsZero() || j.doubt.isOfLaunch != isLaunching {
		j.doubt = nodeDoubt{since: at, believedAt: at.Add(j.patienceWithNodes(isLaunching)), isOfLaunch: isLaunching}
	}
	suspects := cmp.Or(job.DeadNodes, job.Nodes)
	message := fmt.Sprintf("%s lost %s, which the batch system has marked down", j.name(), suspects)
	if isLaunching {
		waited := units.FormatWholeSeconds(at.Sub(j.doubt.since))
		message = fmt.Sprintf("%s was sent to %s, and has not been started there after %s", j.name(), suspects, waited)
	}
	if !j.doubt.hasLasted(at) {
		return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseRun, message))
	}
	j.deadNodes = job.DeadNodes
	return cancelAs(fault.Fail(results.ReasonNodeFail, results.PhaseRun, message))
}

// patienceWithNodes is short for the launch of a sweep's wide job. That blames no node yet, and is tried again in parts.
// It grows once a launch has been slow and has worked.
func (j *directJob) patienceWithNodes(isLaunching bool) time.Duration {
	patience := overstay
	switch {
	case !isLaunching:
		patience = min(max(j.order.Job.Walltime/10, 10*time.Second), 5*time.Minute)
	case j.order.isSweep() && j.request().Nodes > 1:
		patience = min(j.order.Timeout+2*time.Duration(j.runner.slowestLaunch.Load()), overstay)
	}
	return min(patience, j.order.MaxWait)
}

// noteLaunchTime is for the moment at which the job's script is first seen to have started.
func (j *directJob) noteLaunchTime() {
	if j.doubt.isOfLaunch {
		took := int64(time.Since(j.doubt.since))
		j.runner.slowestLaunch.Store(max(took, j.runner.slowestLaunch.Load()))
	}
	j.doubt = nodeDoubt{}
}

// weighVanishing weighs a job that has left the queue with no proof, and of whose end the batch system keeps no record.
// Anyone may have cancelled one that was waiting. But that does not explain one that had its nodes and never started,
// one that was gone at the first look, or two in a row.
func (j *directJob) weighVanishing() *conclusion {
	unexplained := fault.Unknown(results.ReasonLost, j.phase(), j.name()+" left the queue without its proof")
	if j.proof.Started {
		return endedAs(unexplained)
	}
	memo := "vanished/" + j.order.Check
	isSecond := loadMemo[time.Time](j.runner, memo).After(j.loadLastProof().At)
	if !j.order.isSweep() && !j.borrowed {
		saveMemo(j.runner, memo, time.Now())
	}
	node := cmp.Or(j.ranOn, j.entry.NodeList)
	var evidence string
	switch {
	case j.ranOn != "":
		evidence = "was given " + j.ranOn + ", and left the queue"
	case !j.wasListed && j.goneSince.Sub(j.entry.Submitted) < time.Minute:
		evidence = "left the queue at once"
	case isSecond:
		evidence = "left the queue, like the one before it,"
	default:
		return endedAs(unexplained)
	}
	const format = "%s %s without having started, as when a prologue fails or %s lacks the workdir; the batch system kept no record of why"
	message := fmt.Sprintf(format, j.name(), evidence, cmp.Or(node, "its node"))
	return endedAs(fault.Fail(results.ReasonLost, results.PhaseRun, message))
}
