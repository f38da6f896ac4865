package sweep

import (
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// recordJob keeps what a job's nodes reported, and decides what to do about those that did not report to the end.
func (r *run) recordJob(ended jobNews, wasStopped bool) {
	if ended.Started {
		r.noteStarted(ended)
	}
	for _, report := range ended.Reports {
		if report.Node == "" {
			r.recordLaunch(ended, report)
		}
	}
	r.recordNodes(ended, ended.nodes)
	reportCounts := ended.reportCounts()
	missing := filter(ended.nodes, func(node *node) bool { return !ended.hasFinished(reportCounts[node.Name]) })

	failure := &fault.Error{Finding: ended.Job.Finding}
	reachedNodes := ended.Started || failure.Phase == results.PhaseRun
	switch {
	case len(missing) == 0:
	case wasStopped:
		exclude(missing, untested("the sweep was stopped before its job ended"))
	case ended.Machine != nil:
		r.afterGivingUp(ended.chunk, ended.Machine)
	case ended.Started && failure.Reason == results.ReasonAgent: // the job worked, and our agent did not
		r.hasWorked = true
		r.giveVerdict(ended.chunk, failure, missing...)
	case reachedNodes && failure.Status != results.Unknown:
		r.findCulprits(ended, missing, reportCounts, failure)
	default:
		r.afterNotRunning(ended, missing, failure)
	}
}

// recordFinishedNodes takes the results of a running job's nodes that have done their part.
// What a node says of storage is weighed against the others, so that waits until nearly all have.
func (r *run) recordFinishedNodes(running jobNews) {
	counts := running.reportCounts()
	finished := filter(running.nodes, func(node *node) bool { return running.hasFinished(counts[node.Name]) })
	unfinished := len(running.nodes) - len(finished)
	hasMostWitnesses := unfinished <= mostAlone && len(finished) >= max(unfinished+1, fewestForBlame)
	if len(finished) > len(running.recorded) && (hasMostWitnesses || !r.hasStorage(running.chunk)) {
		r.recordNodes(running, finished)
	}
}

// recordNodes keeps what some nodes of a job have reported, unless that has been done.
func (r *run) recordNodes(news jobNews, nodes []*node) {
	r.judgeClients(news)
	for _, report := range news.Reports {
		node := r.byName[report.Node]
		if !news.recorded[node] && slices.Contains(nodes, node) && news.isUsable(report) {
			r.recordReport(news, node, report)
		}
	}
	counts := news.reportCounts()
	for _, node := range nodes {
		news.recorded[node] = true
		if news.hasFinished(counts[node.Name]) {
			node.hasReported = true
			r.hasWorked = true
		}
	}
}

// reportCounts counts the usable reports of each node.
func (e jobNews) reportCounts() map[string]int {
	counts := map[string]int{}
	for _, report := range e.Reports {
		if e.isUsable(report) {
			counts[report.Node]++
		}
	}
	return counts
}

// hasFinished is true of a node with so many reports: a greeting, and one for each task.
func (e jobNews) hasFinished(reports int) bool { return reports > len(e.taskChecks) }

// noteStarted learns from a job that the batch system ran.
func (r *run) noteStarted(ended jobNews) {
	r.queues[ended.queue].noteStarted(ended.chunk)
	if ended.isFresh {
		r.chunksDone++
	}
	waited, _ := ended.Job.Phases.Get(results.PhaseQueue)
	r.longestWait = max(r.longestWait, time.Duration(waited*float64(time.Second)))
}

// checkOf returns the check whose task a report is about. It returns false for a greeting, and for a task that the job did not have.
func (e jobNews) checkOf(report agent.Report) (int, bool) {
	if report.Task == nil || *report.Task < 0 || *report.Task >= len(e.taskChecks) {
		return 0, false
	}
	return e.taskChecks[*report.Task], true
}

// isUsable is true of a node's greeting, and of a report with results for one of the job's tasks.
func (e jobNews) isUsable(report agent.Report) bool {
	_, isOfTask := e.checkOf(report)
	return report.Task == nil || (isOfTask && len(report.Results) > 0)
}

// judgeClients weighs the job's storage results against each other, and changes them in place.
func (r *run) judgeClients(ended jobNews) {
	for task, check := range ended.taskChecks {
		if check == inventory || !r.Checks[check].isStorage() {
			continue
		}
		var reported []*results.Result
		var clients []results.Result
		for _, report := range ended.Reports {
			if report.Task != nil && *report.Task == task && len(report.Results) > 0 {
				reported = append(reported, &report.Results[0])
				clients = append(clients, report.Results[0])
			}
		}
		judged := health.JudgeStorageJob(clients)
		for i, result := range reported {
			*result = judged[i]
		}
		r.addStorageTargets(check, judged[len(reported):])
	}
}

func (r *run) addStorageTargets(check int, found []results.Result) {
	if len(found) > 0 {
		merged := health.JudgeStorageTargets(slices.Concat(r.storageTargets[check], found))
		r.storageTargets[check] = results.InScope(results.ScopeStorageTarget, merged)
	}
}

// recordReport takes a usable report. A greeting is all the proof that a plain canary needs.
func (r *run) recordReport(ended jobNews, node *node, report agent.Report) {
	check, isOfTask := ended.checkOf(report)
	if !isOfTask {
		for _, check := range ended.checks {
			if r.Checks[check].isPlain() {
				r.recordResult(node, check, results.Result{Finding: fault.Pass("it ran its part of a job")})
			}
		}
		return
	}
	own := report.Results[0]
	own.Target = node.Name
	fabric := r.fabrics[check]
	switch {
	case check == inventory:
		node.facts = own.Notes
	case fabric != nil:
		for _, pair := range results.InScope(results.ScopeLink, report.Results) {
			fabric.Add(pair)
		}
		fabric.Add(own)
		if node.found[check] == nil || !own.Status.Up() {
			node.found[check] = &own
		}
	default:
		health.ApplyLimits(r.Checks[check].Limits, &own)
		r.recordResult(node, check, own)
		r.addStorageTargets(check, report.Results[1:])
	}
}

func (r *run) recordResult(node *node, check int, result results.Result) {
	first := node.found[check]
	if r.Checks[check].mayHang() && (first == nil || result.Reason == results.ReasonHung) {
		r.guard.note(check, node.block, result)
	}
	if first == nil || replaces(result, *first, r.Checks[check].Speeds) {
		node.found[check] = &result
	}
}

// replaces reports whether a node's second result in a check takes the place of its first.
// A failure does, unless it is only slow. A better result does, unless the first was a failure of the node's own.
func replaces(second, first results.Result, speeds []Speed) bool {
	// Slowness may come from the sweep's own load, and not seeing others' files from those others.
	mayBeOthersDoing := isOnlySlow(first) || first.Phase == health.PhaseShare
	switch {
	case second.Status == results.Fail && !isOnlySlow(second):
		return true
	case isFromEarlierRun(first):
		return second.Status == results.Pass
	case !first.Status.Up() && !mayBeOthersDoing:
		return false
	case second.Status == results.Unknown, second.Status.WorseThan(first.Status):
		return false
	case second.Status == first.Status:
		return isFaster(speeds, second, first)
	}
	return true
}

func isOnlySlow(result results.Result) bool { return result.Reason == results.ReasonSlow }

// recordLaunch takes what MPI measured, which comes in a report of the whole job.
// A launch that failed is tried again in narrower jobs, until it is one pair's doing.
func (r *run) recordLaunch(ended jobNews, report agent.Report) {
	check, isOfTask := ended.checkOf(report)
	fabric := r.fabrics[check]
	if !isOfTask || fabric == nil {
		return
	}
	for _, result := range report.Results {
		if result.Target == "" { // the launch measured nothing
			fabric.launchFailure = &result.Finding
			fabric.launchFailures++
			for _, node := range ended.nodes {
				node.widestPairJob = max(len(ended.nodes)/4, 2)
			}
			if len(ended.nodes) != 2 {
				continue
			}
			_, unreached := r.dialect.Blame(result.Message + ended.Said) // the message quotes the launcher
			if len(unreached) > 0 {
				result.Reason = results.ReasonUnreachable
			}
			result.Target = results.LinkName(ended.nodes[0].Name, ended.nodes[1].Name)
		}
		fabric.Add(results.WithScope(result, results.ScopeLink))
	}
}
