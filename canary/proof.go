package canary

import (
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

// judgeProof judges a proof that has its end, on either route.
// It passes a job only if every one of its nodes reported, to the last task, with the job's token.
func judgeProof(name string, request agent.Job, proof agent.Proof) Outcome {
	outcome := Outcome{Reports: proof.Reports, Said: proof.Other, Started: true}
	nodes := finishedNodes(request, proof)
	if len(nodes) < request.Reporters() || proof.Status != 0 {
		outcome.Job = fault.Result(whyIncomplete(name, request, proof, len(nodes)))
		return outcome
	}
	outcome.Job.Finding = fault.Pass("the canary ran on " + hostlist.Fold(nodes))
	if len(nodes) > 1 && len(request.Tasks) == 0 { // the nodes have no results of their own
		outcome.Job.Notes.Set(results.NoteNodes, hostlist.Fold(nodes))
	}
	for _, report := range proof.Reports {
		if report.Nodes != "" {
			outcome.Job.Notes.Set(results.NoteNodes, report.Nodes)
		}
	}
	return outcome
}

// finishedNodes lists, once each, the nodes that did all that the job asked of them.
func finishedNodes(request agent.Job, proof agent.Proof) []string {
	if request.Reporters() == 0 {
		return []string{proof.Node}
	}
	lastTask := len(request.Tasks) - 1
	var nodes []string
	for _, report := range proof.Reports {
		isOfLastTask := report.Task != nil && *report.Task == lastTask && len(report.Results) > 0
		if report.Node != "" && (len(request.Tasks) == 0 || isOfLastTask) {
			nodes = append(nodes, report.Node)
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// agentCannotRun matches what a shell or the dynamic loader prints when it cannot start the agent.
var agentCannotRun = regexp.MustCompile(`hpcanary[^\s:]*: (Exec format error|Permission denied|not found|cannot execute)|GLIBC`)

// whyIncomplete tells a fault of our own setup from one of the cluster's, by what the job printed.
func whyIncomplete(name string, request agent.Job, proof agent.Proof, finished int) *fault.Error {
	said := ""
	if proof.Other != "" {
		said = ": " + plaintext.Quote(proof.Other)
	}
	switch {
	case agentCannotRun.MatchString(proof.Other):
		const advice = "; it must be built for them, and lie in a folder that they see and may execute from"
		return fault.Unknown(results.ReasonAgent, results.PhaseRun, "the agent does not run on the nodes of "+name+said+advice)
	case agent.LackedRoom(proof.Other):
		return fault.Unknown(results.ReasonAgent, results.PhaseRun, "the agent does not run on the nodes of "+name+": "+agent.NeedsRoom)
	case strings.Contains(proof.Other, batch.MisplacedPrefix):
		const advice = "; check how its args, or the cluster's parallel_environment and slots_per_node, place it"
		return fault.Unknown(results.ReasonAgent, results.PhaseRun, name+" was not spread over its nodes"+said+advice)
	}
	message := fmt.Sprintf("%s started on %s, but %d of its %d nodes reported and its launcher ended with status %d",
		name, proof.Node, finished, request.Reporters(), proof.Status)
	return fault.Fail(results.ReasonExit, results.PhaseRun, message+said)
}
