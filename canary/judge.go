package canary

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/results"
)

var agentCannotRun = regexp.MustCompile(`hpcanary[^\s:]*: (Exec format error|Permission denied|not found|cannot execute)|GLIBC`)

func (l *life) judgeProof() Outcome {
	outcome := judgeProof(l.name(), l.job(), l.proof)
	if outcome.Job.Status == results.Pass && len(l.sick) > 0 {
		SubmitHosts{sick: l.sick}.Amend(&outcome.Job)
		outcome.Job.Message += "; the canary ran through " + l.through.String()
	}
	return outcome
}

// judgeProof passes a job only if every one of its nodes reported, to the end, with the job's token.
func judgeProof(name string, job agent.Job, proof agent.Proof) Outcome {
	outcome := Outcome{Reports: proof.Reports, Said: proof.Other, Started: true}
	var nodes []string
	for _, report := range proof.Reports {
		if last := len(job.Tasks) - 1; report.Node != "" && (last < 0 || (report.Task != nil && *report.Task == last && len(report.Results) > 0)) {
			nodes = append(nodes, report.Node)
		}
	}
	if job.Reporters() == 0 {
		nodes = []string{proof.Node}
	}
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	said := ""
	if proof.Other != "" {
		said = ": " + plaintext.Quote(proof.Other)
	}
	incomplete := len(nodes) < job.Reporters() || proof.Status != 0
	switch {
	case incomplete && agentCannotRun.MatchString(proof.Other):
		outcome.Job = fault.Result(fault.Unknown(results.ReasonAgent, results.PhaseRun, "the agent does not run on the nodes of "+name+said+
			"; it must be built for them, and lie in a folder that they see and may execute from"))
	case incomplete && strings.Contains(proof.Other, batch.Misplaced):
		outcome.Job = fault.Result(fault.Unknown(results.ReasonAgent, results.PhaseRun, name+" was not spread over its nodes"+said+
			"; check how its args, or the cluster's parallel_environment and slots_per_node, place it"))
	case incomplete:
		outcome.Job = fault.Result(
			fault.Fail(
				results.ReasonExit,
				results.PhaseRun,
				fmt.Sprintf("%s started on %s, but %d of its %d nodes reported and its launcher ended with status %d%s",
					name, proof.Node, len(nodes), job.Reporters(), proof.Status, said),
			),
		)
	default:
		outcome.Job.Finding = fault.Pass("the canary ran on " + hostlist.Fold(nodes))
		if len(nodes) > 1 && len(job.Tasks) == 0 { // they have no results of their own
			outcome.Job.Notes.Set(results.NoteNodes, hostlist.Fold(nodes))
		}
	}
	return outcome
}

// failedNodes are those that reported a failure in its proof.
func (l *life) failedNodes() (nodes []string) {
	for _, report := range l.proof.Reports {
		if report.Node != "" && len(report.Results) > 0 && report.Results[0].Status == results.Fail {
			nodes = append(nodes, report.Node)
		}
	}
	return nodes
}

// job is what was submitted: the order, on the nodes that were picked for it.
func (l *life) job() agent.Job { return placed(l.order.Job, l.entry.NodeList) }

func placed(job agent.Job, nodeList string) agent.Job {
	if nodeList != "" {
		job.NodeList = nodeList
		job.Nodes = len(hostlist.Set(nodeList))
	}
	return job
}

// collect saves what the other nodes found in a job that one has kept from ending.
func (l *life) collect(ctx context.Context, outcome *Outcome) (read bool) {
	outcome.Said = l.proof.Other
	outcome.Started = l.proof.Started
	if job := l.job(); !l.proof.Started || job.Reporters() == 0 {
		return false
	}
	outcome.Reports = l.proof.Reports
	reply, err := l.runner.ask(ctx, l.order.Timeout, agent.Request{Limit: l.order.Timeout, Site: siteOf(l.entry), Follow: &agent.Follow{Token: l.entry.Token, Reports: true}})
	if err == nil && reply.Proof != nil {
		more := agent.ReadProof(l.entry.Token, reply.Proof.Text)
		outcome.Reports = agent.Distinct(slices.Concat(outcome.Reports, more.Reports))
		outcome.beats = more.Beats
	}
	return err == nil
}
