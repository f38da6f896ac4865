package canary

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// weighWait tells a busy queue from one that is closed or has stalled.
func (j *directJob) weighWait(job batch.Job, answer controllerAnswer) *conclusion {
	if j.order.Job.Rotation {
		j.runner.bookCancel()
		return cancelAs(fault.Unknown(results.ReasonBusy, results.PhaseQueue, j.name()+" did not start in time: "+reasonOf(job)))
	}
	// Not every batch system lists these three.
	parsed, _ := j.runner.dialect.ReadArgs(j.order.Job.Request) // the config was checked when it was read
	job.Needs.Segment = parsed.Packing.Segment
	job.Needs.Reservation = cmp.Or(job.Needs.Reservation, j.order.Job.Reservation)
	job.Needs.Nodes = max(job.Needs.Nodes, j.request().Nodes)

	pickCanNeverStart := j.entry.NodeList != "" && !j.order.isSweep() && job.Obstacle == batch.ForNothing
	if j.shouldGiveUpNodes(answer.Machine) || pickCanNeverStart || job.Obstacle == batch.ForReplacement {
		j.gaveUpOn = answer.Machine
		return &conclusion{void: true}
	}

	waited := time.Since(j.entry.Submitted)
	waiting := fmt.Sprintf("waiting %s (%s)", units.FormatWholeSeconds(waited), reasonOf(job))
	isWaiting := j.name() + " is " + waiting
	assessed := assessWait(job, answer.Machine, j.order.Job.Walltime)
	j.trackIdle(assessed.idle, max(job.Needs.Nodes, 1), answer.At)
	j.trackRefusal(assessed.obstacle, answer.At)
	fail := func(reason results.Reason, message string) *fault.Error {
		return fault.Fail(reason, results.PhaseQueue, message)
	}
	switch {
	case j.refusal.hasLasted(answer.At) && assessed.obstacle == batch.ForNothing:
		return cancelAs(fail(results.ReasonRejected, j.name()+" can never start: "+job.Reason))
	case j.refusal.hasLasted(answer.At) && assessed.blockedBy == "":
		return cancelAs(fail(results.ReasonRejected, j.name()+" cannot start, and nothing that runs is in its way: "+waiting))
	case job.Obstacle == batch.ForRelease && waited >= j.order.MaxWait:
		return cancelAs(fail(results.ReasonRejected, j.name()+" is held: "+waiting))
	case assessed.blockedBy != "":
		return j.goOnAs(fail(assessed.blockedBy, assessed.evidence+"; "+isWaiting))
	case j.hasStalled(answer.At):
		return j.goOnAs(fail(results.ReasonStalled, "nothing starts: "+isWaiting+" beside idle "+j.entry.IdleNodes))
	case assessed.isBusy():
		return j.goOnAsBusy(waiting + ", " + assessed.evidence)
	}
	return j.goOnAs(fault.Unknown(results.ReasonWaiting, results.PhaseQueue, isWaiting+"; "+assessed.evidence))
}

// lastingRefusal follows the batch system's word that a job cannot start. It is zero while the batch system says no such thing.
type lastingRefusal struct {
	since time.Time
	// believedAt is when it will have lasted long enough.
	believedAt time.Time
}

func (r lastingRefusal) hasLasted(at time.Time) bool {
	return !r.since.IsZero() && !at.Before(r.believedAt)
}

// trackRefusal believes no refusal at first sight. One that is about the job itself needs only a second look,
// and any other must be there at every look for MaxWait.
func (j *directJob) trackRefusal(obstacle batch.Obstacle, at time.Time) {
	if !obstacle.IsRefusal() {
		j.refusal = lastingRefusal{}
		return
	}
	mustLast := j.order.MaxWait
	if obstacle == batch.ForNothing {
		mustLast = j.order.firstPoll()
	}
	since := cmp.Or(j.refusal.since, at)
	j.refusal = lastingRefusal{since: since, believedAt: since.Add(mustLast)}
}

// shouldGiveUpNodes reports whether a waiting job should give up the nodes that were picked for it.
func (j *directJob) shouldGiveUpNodes(machine *batch.Machine) bool {
	const patience = 2 * time.Minute
	waited := time.Since(j.entry.Submitted)
	switch {
	case j.entry.NodeList == "":
		return false
	case j.order.isSweep():
		return machine != nil && j.order.GiveUp(machine, waited)
	case machine == nil || waited > min(patience, j.order.MaxWait):
		return true
	}
	picked := hostlist.Set(j.entry.NodeList)
	nodes := machine.NodesFor(j.order.Job.Reservation, j.order.Job.Walltime)
	return slices.ContainsFunc(nodes, func(node batch.Node) bool { return picked[node.Name] && node.State != batch.NodeIdle })
}

// trackIdle notes since when enough nodes have been idle for the job. They must be the same nodes throughout,
// because on a busy machine some node is always between jobs.
func (j *directJob) trackIdle(idle []string, needed int, at time.Time) {
	wasIdle := hostlist.Set(j.entry.IdleNodes)
	idleThroughout := slices.DeleteFunc(slices.Clone(idle), func(node string) bool { return !wasIdle[node] })
	isPromptFirstPoll := j.lastPoll.IsZero() && at.Sub(j.entry.Submitted) < min(2*j.order.firstPoll(), j.order.MaxWait)
	switch {
	case len(idleThroughout) >= needed:
		j.entry.IdleNodes = hostlist.Fold(idleThroughout)
	case len(idle) < needed:
		j.entry.IdleNodes = ""
		j.entry.IdleSince = time.Time{}
	case isPromptFirstPoll:
		j.entry.IdleNodes = hostlist.Fold(idle)
		j.entry.IdleSince = j.entry.Submitted
	default:
		j.entry.IdleNodes = hostlist.Fold(idle)
		j.entry.IdleSince = at
	}
}
