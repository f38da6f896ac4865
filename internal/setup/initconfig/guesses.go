package initconfig

import (
	"context"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/engine"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/probes"
	"hpcanary/results"
)

// wrongGuesses are the reasons that a healthy cluster gives for a check that does not suit it.
// Any other is a fault to be reported.
var wrongGuesses = []results.Reason{
	results.ReasonNXDomain, results.ReasonNoData, results.ReasonNotMounted, results.ReasonReadOnly,
	results.ReasonRejected, results.ReasonAgent, results.ReasonPolicy, results.ReasonRecords,
}

// judge leaves out a check that was a wrong guess, as any journey may be. Any other counts towards the status.
func (w *writer) judge(tried *Tried, check draftCheck) {
	tried.Message = plaintext.Line(tried.Message, 500)
	isWrongGuess := check.steps != nil || (check.isGuess && slices.Contains(wrongGuesses, tried.Reason))
	switch {
	case isWrongGuess && !tried.Status.Up():
		tried.LeftOut = true
		w.leftOut[check.name] = tried.Message
	case tried.Reason == results.ReasonUntested && w.NoJobs:
	case tried.Status.WorseThan(w.Status):
		w.Status = tried.Status
	}
}

func idleNodes(machine *batch.Machine) map[string][]string {
	idle := map[string][]string{}
	for _, queue := range machine.Queues {
		for _, set := range machine.NodeSets {
			if set.In(queue.Name) && set.StateIn(set.State, queue.Name) == batch.NodeIdle {
				names, _ := hostlist.Expand(set.Names) // the agent folded them
				idle[queue.Name] = append(idle[queue.Name], names...)
			}
		}
	}
	return idle
}

// worksElsewhere tries a job that lacked a mount on another node, to tell one sick node from a site that has no such mount.
func (w *writer) worksElsewhere(ctx context.Context, session *engine.Session, check *probes.Check, found results.Finding) bool {
	if !check.InJob || (found.Reason != results.ReasonNotMounted && found.Reason != results.ReasonReadOnly) {
		return false
	}
	// A finding has no field for the nodes that failed, so every node that its message names is avoided.
	named := strings.FieldsFunc(found.Message, func(r rune) bool { return strings.ContainsRune(" ,:;", r) })
	others := slices.DeleteFunc(slices.Clone(w.idle[w.Facts.Queue]), func(node string) bool { return slices.Contains(named, node) })
	if len(others) == 0 {
		return false
	}
	job := *check.Usage.Job
	job.NodeList = others[len(others)-1]
	w.Progress("Trying " + check.Name + " on " + plaintext.Line(job.NodeList, 100) + " too.")
	outcome := check.RunAside(ctx, session.Round(check.Cluster, w.Wait), "init", job)
	isDown := func(result results.Result) bool { return !result.Status.Up() }
	works := outcome.Job.Status.Up()
	for _, report := range outcome.Reports {
		works = works && !slices.ContainsFunc(report.Results, isDown)
	}
	if works {
		w.note(check.Name + " passes on " + job.NodeList + ", so its failure is a fault of the other node.")
	}
	return works
}
