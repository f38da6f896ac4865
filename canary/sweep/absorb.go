package sweep

import (
	"slices"

	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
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
	case (ended.Started || failure.Phase == results.PhaseRun) && failure.Status != results.Unknown:
		r.isolate(ended, missing, reported, failure)
	default:
		r.didNotRun(ended.of(missing), failure, ended.Refusal)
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
		r.targets[check] = results.InScope(results.ScopeStorageTarget, health.MergeShared(slices.Concat(r.targets[check], found)))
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
	own := report.Results[0]
	check := ended.tasks[*report.Task]
	own.Target = node.Name
	switch {
	case check == inventory:
		node.facts = own.Notes
	case r.boards[check] != nil:
		for _, result := range append(results.InScope(results.ScopeLink, report.Results), own) {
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
			board.misfire = &result.Finding
			board.misfires = board.misfires + 1
			for _, node := range ended.nodes {
				node.narrow = max(len(ended.nodes)/4, 2)
			}
			if len(ended.nodes) != 2 {
				continue
			}
			if _, unreached := r.dialect.Blame(result.Message + ended.Said); len(unreached) > 0 {
				result.Reason = results.ReasonUnreachable
			}
			result.Target = results.LinkName(ended.nodes[0].Name, ended.nodes[1].Name)
		}
		board.Add(results.WithScope(result, results.ScopeLink))
	}
}
