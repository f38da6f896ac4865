package sweep

import (
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

func only(one *node) []*node { return []*node{one} }

func bar(nodes []*node, why *fault.Error) {
	for _, node := range nodes {
		node.barred = why
	}
}

// settle gives nodes the job's finding for each of its checks that they lack, and keeps them from further jobs.
func (r *run) settle(nodes []*node, c *chunk, failure *fault.Error) {
	bar(nodes, failure)
	for _, node := range nodes {
		// A node that fails after all of its checks have passed must not stay passed.
		lacksNone := !slices.ContainsFunc(c.checks, func(check int) bool { return node.found[check] == nil })
		for _, check := range c.checks {
			if node.found[check] != nil && (failure.Status != results.Fail || (!lacksNone && r.boards[check] == nil)) {
				continue
			}
			if r.boards[check] != nil {
				r.boards[check].Forget(node.Name)
			}
			node.found[check] = nil
			r.keep(node, check, fault.Result(failure))
		}
	}
}

const mostAttempts = 3

func (r *run) retry(c *chunk) { r.queued = slices.Insert(r.queued, 0, c) }

// displaced drops the nodes that kept a job waiting, and queues the rest again.
func (r *run) displaced(c *chunk, machine *batch.Machine) {
	for _, seen := range machine.NodesFor(r.request.Reservation, r.walltime(c.checks, len(c.nodes))) {
		if node := r.byName[seen.Name]; slices.Contains(c.nodes, node) {
			r.update(node, seen, machine)
		}
	}
	// A node that is only partly busy, or still ending our last job, is dropped if no other explains the wait.
	explained := slices.ContainsFunc(c.nodes, func(node *node) bool { return node.barred != nil })
	for _, node := range c.nodes {
		if node.barred == nil && (node.suspicion != nil || (!explained && (node.State == batch.NodeBusy || c.attempts >= mostAttempts))) {
			node.barred = fault.Unknown(results.ReasonBusy, "", "it did not come free")
		}
		switch {
		case !node.State.Available() && node.State != batch.NodeMaintenance:
			r.settle(only(node), c, fault.Fail(results.ReasonNodeFail, results.PhaseRun, "it went "+string(node.State)+" during the sweep"))
		case node.suspicion != nil:
			node.barred = fault.Unknown(node.barred.Reason, "", node.barred.Message+", after "+node.suspicion.Message)
		}
	}
	c.attempts++
	r.retry(c)
}

// isolate finds which nodes broke a job: by the launcher's word, by a job each, or by halves.
func (r *run) isolate(ended flight, missing []*node, reported map[string]int, failure *fault.Error) {
	const mostAlone = 4
	if failure.Status.Up() {
		failure = fault.Fail(results.ReasonLost, results.PhaseRun, "its job ended without its report")
	}
	if len(ended.nodes) == 1 {
		r.settle(missing, ended.chunk, failure)
		r.lonely++
		if r.lonely >= mostAlone && !r.completed {
			r.halted = fault.Fail(failure.Reason, failure.Phase, "no job has worked on any node: "+failure.Message)
		}
		return
	}
	exited, unreached := r.dialect.Blame(ended.Said)
	// No task waits on others for longer than its limit, but a policy may have cut the walltime below that.
	overran := failure.Reason == results.ReasonTimeout && r.walltime(ended.checks, len(ended.nodes)) >= r.longest(ended.checks, len(ended.nodes))
	var suspects, others []*node
	for _, node := range missing {
		switch {
		case len(missing) < len(ended.nodes) && slices.Contains(exited, node.Name):
			r.settle(only(node), ended.chunk, fault.Fail(results.ReasonExit, results.PhaseRun, "its part of a job failed, while others' ran: "+complaintAbout(node.Name, ended.Said, r.dialect)))
		case len(missing) < len(ended.nodes) && reported[node.Name] > 0 && overran:
			r.settle(only(node), ended.chunk, fault.Fail(results.ReasonTimeout, results.PhaseRun, "it began its part of a job and never ended it, while others did"))
		case slices.Contains(unreached, node.Name), len(missing) <= mostAlone && len(missing) < len(ended.nodes) && len(unreached) == 0:
			suspects = append(suspects, node)
		default:
			others = append(others, node)
		}
	}
	if !ended.Started { // its script is started on the first node
		first := slices.MinFunc(others, byName)
		suspects = []*node{first}
		others = slices.DeleteFunc(others, func(node *node) bool { return node == first })
	}
	for _, suspect := range suspects {
		suspect.suspicion = failure
		r.retry(ended.of([]*node{suspect}))
	}
	if len(others) < len(ended.nodes) && (ended.Started || ended.attempts == 0) {
		rest := ended.of(others)
		rest.attempts++
		r.queued = append(r.queued, rest)
	} else {
		r.queued = append(r.queued, ended.of(others[:len(others)/2]), ended.of(others[len(others)/2:]))
	}
}

// complaintAbout quotes the launcher's lines that are about no other node.
func complaintAbout(node, said string, dialect batch.Dialect) string {
	var lines []string
	for line := range strings.Lines(said) {
		exited, _ := dialect.Blame(line)
		isAboutOthers := len(exited) > 0 && !slices.Contains(exited, node)
		if !isAboutOthers && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return plaintext.Quote(strings.Join(lines, ""))
}

// didNotRun learns from a refusal how many jobs, and how wide, the batch system takes.
func (r *run) didNotRun(c *chunk, failure *fault.Error, refusal canary.Refusal) {
	lane, width := r.lanes[c.lane], len(c.nodes)
	refused := failure.Reason == results.ReasonRejected || failure.Reason == results.ReasonPolicy
	switch {
	case refusal.TooManyJobs && (r.flying > 0 || c.attempts < mostAttempts):
		r.mostJobs = max(r.flying, 1)
		c.pause = 10 * time.Second // a job that has just ended may still count
		c.attempts++
		r.retry(c)
	case failure.Reason == results.ReasonRejected && width > 1 && !refusal.AboutReservation:
		if width > lane.widestAccepted {
			lane.width = min(lane.width, max(width/2, lane.widestAccepted))
		}
		r.retry(c.of(c.nodes[width/2:]))
		r.retry(c.of(c.nodes[:width/2]))
	case refused && c.lane != c.nodes[0].lane: // the nodes are fine in their own queue
	case refused && lane.widestAccepted == 0:
		bar(c.nodes, failure)
		lane.refusedAlone++
		if width > 1 || lane.refusedAlone > 1 || len(r.nodes) == 1 {
			r.closeLane(c.lane, failure)
		}
	case refused, failure.Phase == results.PhaseQueue, failure.Phase == results.PhaseRun, r.completed && failure.Reason == results.ReasonClosed:
		bar(c.nodes, failure)
		if failure.Reason == results.ReasonStalled && !r.completed {
			r.halted = failure
		}
	case r.completed && c.attempts == 0: // a login or the controller may have failed only for a moment
		c.attempts++
		r.retry(c)
	default:
		r.halted = failure
	}
}

// closeLane bars a queue's nodes, and halts the sweep if it has no other.
func (r *run) closeLane(name string, failure *fault.Error) {
	for _, node := range r.nodes {
		if node.lane == name && node.barred == nil {
			node.barred = failure
		}
	}
	if !r.completed && !slices.ContainsFunc(r.nodes, func(node *node) bool { return node.chosen && node.barred == nil }) {
		r.halted = failure
	}
}
