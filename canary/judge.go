package canary

import (
	"fmt"
	"regexp"
	"slices"

	"hpcanary/internal/fault"
	"hpcanary/internal/hostlist"
	"hpcanary/internal/plaintext"
	"hpcanary/results"
)

var agentCannotRun = regexp.MustCompile(`hpcanary[^\s:]*: (Exec format error|Permission denied|not found|cannot execute)|GLIBC`)

// judgeProof passes a job only if every one of its nodes reported with the job's token.
func (l *life) judgeProof() Outcome {
	var outcome Outcome
	var nodes []string
	for _, report := range l.proof.Reports {
		nodes = append(nodes, report.Node)
		outcome.Targets = append(outcome.Targets, report.Results...)
	}
	job := l.order.Job
	if job.Reporters() == 0 {
		nodes = []string{l.proof.Node}
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	said := ""
	if l.proof.Other != "" {
		said = ": " + plaintext.Quote(l.proof.Other)
	}
	incomplete := len(nodes) < job.Reporters() || l.proof.Status != 0
	switch {
	case incomplete && agentCannotRun.MatchString(l.proof.Other):
		outcome.Job = fault.Result(fault.Unknown(results.ReasonAgent, phaseRun, "the agent does not run on the nodes of "+l.name()+said+
			"; it must be built for them, and lie in a folder that they see and may execute from"))
	case incomplete:
		outcome.Job = fault.Result(fault.Fail(results.ReasonExit, phaseRun, fmt.Sprintf("%s started on %s, but %d of its %d nodes reported and its launcher ended with status %d%s",
			l.name(), l.proof.Node, len(nodes), job.Reporters(), l.proof.Status, said)))
	case job.Task != nil && len(outcome.Targets) == 0:
		outcome.Job = fault.Result(fault.Unknown(results.ReasonUntested, phaseRun, l.name()+" ran and measured nothing"))
	case len(l.sick) > 0:
		outcome.Job.Finding = fault.Warn(results.ReasonSubmitHost, fmt.Sprintf("%s; the canary ran through %s", l.sick[0].cause.Message, l.through))
		outcome.Job.Phase = phaseSubmit
	default:
		outcome.Job.Finding = fault.Pass("the canary ran on " + hostlist.Fold(nodes))
	}
	return outcome
}
