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

// wrongGuesses are the reasons that a healthy cluster gives for a check that does not suit it. Any other is a fault to be reported.
var wrongGuesses = []results.Reason{
	results.ReasonNXDomain, results.ReasonNoData, results.ReasonNotMounted, results.ReasonReadOnly, results.ReasonRejected, results.ReasonAgent, results.ReasonPolicy,
}

func (s *start) judge(tried *Tried, check draftCheck) {
	tried.Message = plaintext.Line(tried.Message, 500)
	switch {
	case check.isGuess && !tried.Status.Up() && slices.Contains(wrongGuesses, tried.Reason):
		tried.LeftOut = true
		s.leftOut[check.name] = tried.Message
	case tried.Reason == results.ReasonUntested && s.NoJobs:
	case tried.Status.WorseThan(s.Status):
		s.Status = tried.Status
	}
}

func idleNodes(machine *batch.Machine) map[string][]string {
	idle := map[string][]string{}
	for _, queue := range machine.Queues {
		for _, set := range machine.NodeSets {
			if names, _ := hostlist.Expand(set.Names); set.In(queue.Name) && set.StateIn(set.State, queue.Name) == batch.NodeIdle { // the agent folded them
				idle[queue.Name] = append(idle[queue.Name], names...)
			}
		}
	}
	return idle
}

// worksElsewhere tries a job that lacked a mount on another node, to tell one sick node from a site that has no such mount.
func (s *start) worksElsewhere(ctx context.Context, session *engine.Session, check *probes.Check, found results.Finding) bool {
	if !check.InJob || (found.Reason != results.ReasonNotMounted && found.Reason != results.ReasonReadOnly) {
		return false
	}
	named := strings.FieldsFunc(found.Message, func(r rune) bool { return strings.ContainsRune(" ,:;", r) })
	others := slices.DeleteFunc(slices.Clone(s.idle[s.Facts.Queue]), func(node string) bool { return slices.Contains(named, node) })
	if len(others) == 0 {
		return false
	}
	job := *check.Usage.Job
	job.NodeList = others[len(others)-1]
	s.Progress("Trying " + check.Name + " on " + plaintext.Line(job.NodeList, 100) + " too.")
	outcome := check.RunAside(ctx, session.Round(check.Cluster, s.Wait), "init", job)
	works := outcome.Job.Status.Up()
	for _, report := range outcome.Reports {
		works = works && !slices.ContainsFunc(report.Results, func(result results.Result) bool { return !result.Status.Up() })
	}
	if works {
		s.note(check.Name + " passes on " + job.NodeList + ", so its failure is a fault of the other node.")
	}
	return works
}
