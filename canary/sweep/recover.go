package sweep

import (
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

const (
	// mostAttempts is how often a chunk is tried again for a cause that no node explains.
	mostAttempts = 3
	// mostAlone is how many nodes of a failed job get a job each. As many may fail alone, with no job working, before the sweep halts.
	mostAlone = 4
)

// exclude keeps nodes from further jobs.
func exclude(nodes []*node, why *fault.Error) {
	for _, node := range nodes {
		node.excluded = why
	}
}

// giveVerdict gives nodes the finding in each of the chunk's checks that they lack, and keeps them from further jobs.
// A failure also replaces a node's fabric result, since it has spoiled its pairs. And it replaces all results of a node that
// lacks none, because a node that fails after all of its checks have passed must not stay passed.
func (r *run) giveVerdict(c *chunk, finding *fault.Error, nodes ...*node) {
	exclude(nodes, finding)
	for _, node := range nodes {
		lacksNone := !slices.ContainsFunc(c.checks, func(check int) bool { return node.found[check] == nil })
		for _, check := range c.checks {
			fabric := r.fabrics[check]
			isReplaced := finding.Status == results.Fail && (lacksNone || fabric != nil)
			if node.found[check] != nil && !isReplaced {
				continue
			}
			if fabric != nil {
				fabric.Forget(node.Name)
			}
			node.found[check] = nil
			r.recordResult(node, check, fault.Result(finding))
		}
	}
}

// retryFirst puts a chunk before all that are pending.
func (r *run) retryFirst(c *chunk) { r.pending = slices.Insert(r.pending, 0, c) }

// afterGivingUp drops the nodes that kept a job waiting, and tries the rest again.
func (r *run) afterGivingUp(c *chunk, machine *batch.Machine) {
	walltime := r.walltime(c.checks, len(c.nodes))
	for _, seen := range machine.NodesFor(r.request.Reservation, walltime) {
		node := r.byName[seen.Name]
		if slices.Contains(c.nodes, node) {
			r.updateNode(node, seen, machine)
		}
	}
	// A node that is only partly busy, or is still ending our last job, is dropped only if no other explains the wait.
	isExplained := slices.ContainsFunc(c.nodes, (*node).isExcluded)
	for _, node := range c.nodes {
		mayBeCause := !isExplained && (node.State == batch.NodeBusy || c.attempts >= mostAttempts)
		if node.excluded == nil && (mayBeCause || node.suspicion != nil) {
			node.excluded = fault.Unknown(results.ReasonBusy, "", "it did not come free")
		}
		switch {
		case isDown(node.State):
			wentDown := fault.Fail(results.ReasonNodeFail, results.PhaseRun, "it went "+string(node.State)+" during the sweep")
			r.giveVerdict(c, wentDown, node)
		case node.suspicion != nil:
			node.excluded = fault.Unknown(node.excluded.Reason, "", node.excluded.Message+", after "+node.suspicion.Message)
		}
	}
	c.attempts++
	r.retryFirst(c.on(c.ownNodes()))
}

// findCulprits finds which of the nodes that did not report to the end broke a job.
// It goes by the launcher's word where it can, and otherwise by a job for each suspect, or by halving.
func (r *run) findCulprits(ended jobNews, missing []*node, reportCounts map[string]int, failure *fault.Error) {
	if failure.Status.Up() {
		failure = fault.Fail(results.ReasonLost, results.PhaseRun, "its job ended without its report")
	}
	if len(ended.ownNodes()) == 1 {
		r.blameSmallestJob(ended, missing, failure)
		return
	}
	othersFinished := len(missing) < len(ended.nodes)
	if own := missingOwnNodes(ended, missing); len(own) > 0 { // fillers come back with whatever is tried again
		missing = own
		ended.chunk = ended.on(ended.ownNodes())
	}

	exited, unreached := r.dialect.Blame(ended.Said)
	fewAreMissing := othersFinished && len(missing) <= mostAlone
	overran := ended.WasStuck || (failure.Reason == results.ReasonTimeout && r.hadTimeEnough(ended.chunk))
	var suspects, others []*node
	for _, node := range missing {
		switch {
		case othersFinished && slices.Contains(exited, node.Name):
			message := "its part of a job failed, while others' ran: " + complaintAbout(node.Name, ended.Said, r.dialect)
			r.giveVerdict(ended.chunk, fault.Fail(results.ReasonExit, results.PhaseRun, message), node)
		case othersFinished && overran && reportCounts[node.Name] > 0:
			const message = "it began its part of a job and never ended it, while others did"
			r.giveVerdict(ended.chunk, fault.Fail(results.ReasonTimeout, results.PhaseRun, message), node)
		case slices.Contains(unreached, node.Name), fewAreMissing && len(unreached) == 0:
			suspects = append(suspects, node)
		default:
			others = append(others, node)
		}
	}
	if !ended.Started { // a job's script is started on its first node
		first := slices.MinFunc(others, compareNames)
		suspects = []*node{first}
		others = filter(others, func(node *node) bool { return node != first })
	}
	for _, suspect := range suspects {
		suspect.suspicion = failure
		alone := ended.on([]*node{suspect})
		alone.wantsWitness = slices.Contains(unreached, suspect.Name)
		r.retryFirst(alone)
	}
	r.retryOthers(ended, others)
}

func missingOwnNodes(ended jobNews, missing []*node) []*node {
	return filter(missing, func(node *node) bool { return slices.Contains(ended.ownNodes(), node) })
}

// blameSmallestJob gives a verdict for a failed job that cannot be narrowed. If it had fillers, the verdict goes to the
// nodes that the launcher names, or else to all that nothing clears.
func (r *run) blameSmallestJob(ended jobNews, missing []*node, failure *fault.Error) {
	exited, unreached := r.dialect.Blame(ended.Said)
	named := filter(missing, func(node *node) bool { return slices.Contains(slices.Concat(exited, unreached), node.Name) })
	unproven := filter(missing, func(node *node) bool { return node == ended.nodes[0] || !node.hasReported })
	switch {
	case ended.wantsWitness && ended.fillers == 1 && slices.Equal(unreached, namesOf(ended.ownNodes())):
		missing = ended.ownNodes()
		message := "the launcher could not reach it, in two jobs: " + plaintext.Quote(ended.Said)
		failure = fault.Fail(results.ReasonNodeFail, results.PhaseRun, message)
	case len(named) > 0:
		missing = named
	case len(unproven) > 0:
		missing = unproven
	}
	if len(missing) > 1 {
		message := "no job can tell " + hostlist.Fold(namesOf(missing)) + " apart: " + failure.Message
		failure = fault.Fail(failure.Reason, failure.Phase, message)
	}
	r.giveVerdict(ended.chunk, failure, missing...)
	r.failedAlone++
	if r.failedAlone >= mostAlone && !r.hasWorked {
		r.halted = fault.Fail(failure.Reason, failure.Phase, "no job has worked on any node: "+failure.Message)
	}
}

// hadTimeEnough reports whether a node can be blamed for a timeout.
// No task waits on other nodes for longer than its limit, but a policy may have cut the walltime below that.
func (r *run) hadTimeEnough(c *chunk) bool {
	return r.walltime(c.checks, len(c.nodes)) >= r.longestRun(c.checks, len(c.nodes))
}

// retryOthers tries again the nodes of a failed job that nothing points at. They stay together if some other node may
// explain the failure, and are halved if not. The guess that the first node kept the job from starting is made only once.
func (r *run) retryOthers(ended jobNews, others []*node) {
	mayBeExplained := len(others) < len(ended.nodes) && (ended.Started || ended.attempts == 0)
	if mayBeExplained {
		together := ended.on(others)
		together.attempts++
		r.pending = append(r.pending, together)
		return
	}
	half := len(others) / 2
	r.pending = append(r.pending, ended.on(others[:half]), ended.on(others[half:]))
}

// complaintAbout quotes, once each, the launcher's lines that are not about other nodes only.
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

// afterNotRunning handles a job that failed through no node's fault.
// From a refusal it learns how many jobs the batch system takes, and of which nodes.
func (r *run) afterNotRunning(ended jobNews, missing []*node, failure *fault.Error) {
	c := ended.on(missingOwnNodes(ended, missing))
	if len(c.nodes) == 0 {
		return
	}
	refusal := ended.Refusal
	queue := r.queues[c.queue]
	isRejected := failure.Reason == results.ReasonRejected
	isRefused := isRejected || failure.Reason == results.ReasonPolicy
	wasAccepted := failure.Phase == results.PhaseQueue || failure.Phase == results.PhaseRun
	hasClosedSince := r.hasWorked && failure.Reason == results.ReasonClosed
	neverStarted := failure.Reason == results.ReasonStalled || (isRejected && failure.Phase == results.PhaseQueue)
	mayBeMisplaced := neverStarted && ended.mayBeMisplaced()
	if (isRefused && !refusal.TooManyJobs) || mayBeMisplaced {
		r.noteRefusal(ended.chunk, failure)
	}
	if isRefused && len(c.nodes) == 1 {
		queue.forget(c.nodes[0])
	}
	switch {
	case refusal.TooManyJobs && (len(r.inFlight) > 0 || c.attempts < mostAttempts):
		r.mostInFlight = max(len(r.inFlight), 1)
		c.pause = 10 * time.Second // a job that has just ended may still count
		c.attempts++
		r.retryFirst(c)
	case mayBeMisplaced && !r.hasWorked: // a job of one node will show whether anything starts
		r.retryFirst(c)
		r.retryFirst(c.on(c.nodes[:1]))
	case mayBeMisplaced, isRejected && len(c.nodes) > 1 && !refusal.AboutReservation:
		r.retryApart(c, ended.fillers > 0)
	case isRefused && c.queue != c.nodes[0].queue: // the nodes are fine in their own queue
	case isRefused && queue.widestAccepted == 0:
		exclude(c.nodes, failure)
		queue.refusals++
		// One refusal of one node may be about that node. Anything more is about the queue.
		if len(c.nodes) > 1 || queue.refusals > 1 || len(r.nodes) == 1 {
			r.giveUpQueue(c.queue, failure)
		}
	case isRefused, wasAccepted, hasClosedSince:
		exclude(c.nodes, failure)
		if failure.Reason == results.ReasonStalled && !r.hasWorked {
			r.halted = failure
		}
	case r.hasWorked && c.attempts == 0: // a login or the controller may have failed only for a moment
		c.attempts++
		r.retryFirst(c)
	default:
		r.halted = failure
	}
}

// giveUpQueue excludes a queue's nodes. It halts the sweep if that leaves none, and no job has worked.
func (r *run) giveUpQueue(name string, failure *fault.Error) {
	for _, node := range r.nodes {
		if node.queue == name && node.excluded == nil {
			node.excluded = failure
		}
	}
	anyLeft := slices.ContainsFunc(r.nodes, func(node *node) bool { return node.chosen && node.excluded == nil })
	if !anyLeft && !r.hasWorked {
		r.halted = failure
	}
}
