package sweep

import (
	"slices"
	"strings"

	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/fault"
	"hpcanary/internal/health"
	"hpcanary/internal/plaintext"
	"hpcanary/internal/scope"
	"hpcanary/results"
)

// absorb keeps what a job's nodes reported, and decides what to do about those that did not.
func (r *run) absorb(ended flight, stopped bool) {
	r.judgeClients(ended)
	reported := map[string]int{}
	for _, report := range ended.Reports {
		switch node := r.byName[report.Node]; {
		case report.Node == "":
			r.absorbLaunch(ended, report)
		case slices.Contains(ended.nodes, node) && r.absorbReport(ended, node, report):
			reported[node.Name]++
		}
	}
	missing := slices.DeleteFunc(slices.Clone(ended.nodes), func(node *node) bool { return reported[node.Name] > len(ended.tasks) })
	if lane := r.lanes[ended.lane]; ended.Started {
		lane.widestAccepted = max(lane.widestAccepted, len(ended.nodes))
	}
	r.completed = r.completed || len(missing) < len(ended.nodes)
	failure := &fault.Error{Finding: ended.Job.Finding}
	switch {
	case len(missing) == 0:
	case stopped:
		bar(missing, fault.Unknown(results.ReasonUntested, "", "the sweep was stopped before its job ended"))
	case ended.Machine != nil:
		r.displaced(ended.chunk, ended.Machine)
	case ended.Started && failure.Reason == results.ReasonAgent:
		r.completed = true
		r.settle(missing, ended.chunk, failure)
	case (ended.Started || failure.Phase == "run") && failure.Status != results.Unknown:
		r.isolate(ended, missing, reported, failure)
	default:
		r.didNotRun(ended.of(missing), failure)
	}
}

// judgeClients weighs the job's storage results against each other, in place.
func (r *run) judgeClients(ended flight) {
	for task, check := range ended.tasks {
		if check == inventory || !r.Checks[check].isStorage() {
			continue
		}
		var clients []*results.Result
		for _, report := range ended.Reports {
			if report.Task != nil && *report.Task == task && len(report.Results) > 0 {
				clients = append(clients, &report.Results[0])
			}
		}
		r.addTargets(check, health.JudgeClients(clients))
	}
}

func (r *run) addTargets(check int, found []results.Result) {
	if len(found) > 0 {
		r.targets[check] = scope.Only(scope.StorageTarget, health.MergeShared(slices.Concat(r.targets[check], found)))
	}
}

// absorbReport is false for a report that says nothing.
func (r *run) absorbReport(ended flight, node *node, report agent.Report) bool {
	if report.Task == nil {
		for _, check := range ended.checks {
			if r.Checks[check].Task == nil {
				r.keep(node, check, results.Result{Finding: fault.Pass("it ran its part of a job")})
			}
		}
		return true
	}
	if *report.Task < 0 || *report.Task >= len(ended.tasks) || len(report.Results) == 0 {
		return false
	}
	own, check := report.Results[0], ended.tasks[*report.Task]
	switch own.Target = node.Name; {
	case check == inventory:
		node.facts = own.Notes
	case r.boards[check] != nil:
		for _, result := range append(scope.Only(scope.Link, report.Results), own) {
			r.boards[check].Add(result)
		}
		if node.found[check] == nil || !own.Status.Up() {
			node.found[check] = &own
		}
	default:
		health.Apply(r.Checks[check].Limits, &own)
		r.keep(node, check, own)
		r.addTargets(check, report.Results[1:])
	}
	return true
}

// keep lets a second result replace the first if it is a plain failure, or if it is
// up and the first was of an earlier run, or may have been others' doing and was worse.
func (r *run) keep(node *node, check int, result results.Result) {
	earlier := node.found[check]
	if r.Checks[check].isStorage() && (earlier == nil || result.Reason == results.ReasonHung) {
		r.guard.note(check, node.block, result)
	}
	switch {
	case earlier == nil, result.Status == results.Fail && !isOnlySlow(result):
	case !earlier.Start.IsZero() && result.Status == results.Pass:
	case !earlier.Start.IsZero(), !earlier.Status.Up() && !isOnlySlow(*earlier) && earlier.Phase != health.PhaseShare, result.Status == results.Unknown, result.Status.WorseThan(earlier.Status):
		return
	case result.Status == earlier.Status && !isFaster(r.Checks[check].Speeds, result, *earlier):
		return
	}
	node.found[check] = &result
}

func isOnlySlow(result results.Result) bool { return result.Reason == results.ReasonSlow }

// absorbLaunch takes what MPI measured. A launch that failed is tried again in
// narrower jobs, until it is one pair's doing.
func (r *run) absorbLaunch(ended flight, report agent.Report) {
	if report.Task == nil || *report.Task < 0 || *report.Task >= len(ended.tasks) || r.boards[ended.tasks[*report.Task]] == nil {
		return
	}
	board := r.boards[ended.tasks[*report.Task]]
	for _, result := range report.Results {
		if result.Target == "" {
			board.misfire, board.misfires = &result.Finding, board.misfires+1
			for _, node := range ended.nodes {
				node.narrow = max(len(ended.nodes)/4, 2)
			}
			if len(ended.nodes) != 2 {
				continue
			}
			if _, unreached := r.dialect.Blame(result.Message + ended.Said); len(unreached) > 0 {
				result.Reason = results.ReasonUnreachable
			}
			result.Target = scope.LinkName(ended.nodes[0].Name, ended.nodes[1].Name)
		}
		board.Add(scope.Mark(result, scope.Link))
	}
}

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
		node := r.byName[seen.Name]
		if !slices.Contains(c.nodes, node) {
			continue
		}
		if r.update(node, seen, machine); node.barred == nil && (seen.State == batch.NodeBusy || c.attempts+1 >= mostAttempts || node.suspicion != "") {
			node.barred = fault.Unknown(results.ReasonBusy, "", "it did not come free")
		}
		switch {
		case !seen.State.Available() && seen.State != batch.NodeMaintenance:
			r.settle(only(node), c, fault.Fail(results.ReasonNodeFail, "run", "it went "+string(seen.State)+" during the sweep"))
		case node.suspicion != "":
			node.barred = fault.Unknown(node.barred.Reason, "", node.barred.Message+", after "+node.suspicion)
		}
	}
	c.attempts++
	r.retry(c)
}

// isolate finds which nodes broke a job: by the launcher's word, by a job each, or by halves.
func (r *run) isolate(ended flight, missing []*node, reported map[string]int, failure *fault.Error) {
	const mostAlone = 4
	if failure.Status.Up() {
		failure = fault.Fail(results.ReasonLost, "run", "its job ended without its report")
	}
	if len(ended.nodes) == 1 {
		r.settle(missing, ended.chunk, failure)
		if r.lonely++; r.lonely >= mostAlone && !r.completed {
			r.halted = fault.Fail(failure.Reason, failure.Phase, "no job has worked on any node: "+failure.Message)
		}
		return
	}
	exited, unreached := r.dialect.Blame(ended.Said)
	var suspects, others []*node
	for _, node := range missing {
		switch {
		case len(missing) < len(ended.nodes) && slices.Contains(exited, node.Name):
			r.settle(only(node), ended.chunk, fault.Fail(results.ReasonExit, "run", "its part of a job failed, while others' ran: "+complaintAbout(node.Name, ended.Said)))
		case len(missing) < len(ended.nodes) && reported[node.Name] > 0 && failure.Reason == results.ReasonTimeout: // no task waits on others for that long
			r.settle(only(node), ended.chunk, fault.Fail(results.ReasonTimeout, "run", "it began its part of a job and never ended it, while others did"))
		case slices.Contains(unreached, node.Name), len(missing) <= mostAlone && len(missing) < len(ended.nodes) && len(unreached) == 0:
			suspects = append(suspects, node)
		default:
			others = append(others, node)
		}
	}
	if !ended.Started { // its script is started on the first node
		first := slices.MinFunc(others, byName)
		suspects, others = []*node{first}, slices.DeleteFunc(others, func(node *node) bool { return node == first })
	}
	for _, suspect := range suspects {
		suspect.suspicion = failure.Message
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
func complaintAbout(node, said string) string {
	var lines []string
	for line := range strings.Lines(said) {
		if (!strings.Contains(line, "Exited with") || strings.Contains(line, node)) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return plaintext.Quote(strings.Join(lines, ""))
}

// didNotRun learns from a refusal how many jobs, and how wide, the batch system takes.
func (r *run) didNotRun(c *chunk, failure *fault.Error) {
	lane, width := r.lanes[c.lane], len(c.nodes)
	refused := failure.Reason == results.ReasonRejected || failure.Reason == results.ReasonPolicy
	switch {
	case refused && r.flying > 0 && (strings.Contains(failure.Message, "MaxSubmit") || strings.Contains(failure.Message, "max_jobs")):
		r.mostJobs = r.flying
		r.retry(c)
	case failure.Reason == results.ReasonRejected && width > 1 && !strings.Contains(failure.Message, "reservation"):
		if width > lane.widestAccepted {
			lane.width = min(lane.width, max(width/2, lane.widestAccepted))
		}
		r.retry(c.of(c.nodes[width/2:]))
		r.retry(c.of(c.nodes[:width/2]))
	case refused && c.lane != c.nodes[0].lane: // the nodes are fine in their own queue
	case refused && lane.widestAccepted == 0:
		bar(c.nodes, failure)
		if lane.refusedAlone++; width > 1 || lane.refusedAlone > 1 || len(r.nodes) == 1 {
			r.closeLane(c.lane, failure)
		}
	case refused, failure.Phase == "queue", failure.Phase == "run", r.completed && failure.Reason == results.ReasonClosed:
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
