package canary

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// SubmitHosts says which login nodes can use the batch system.
type SubmitHosts struct {
	working []remote.Node
	broken  []brokenHost
}

// TrySubmitHosts asks the controller one question through each login node, since a job goes through only one of them.
// It leaves out a node that does not let us in, which is for the check of logins to tell.
func (r *Runner) TrySubmitHosts(ctx context.Context, timeout time.Duration) SubmitHosts {
	ready, sick, err := r.findReadyHosts(ctx, timeout)
	if err != nil || !r.dialect.HasController {
		return SubmitHosts{working: ready, broken: sick}
	}
	failures := make([]*fault.Error, len(ready))
	var all sync.WaitGroup
	for i, node := range ready {
		all.Go(func() {
			defer fault.Catch(r.log, func(crash *fault.Error) { failures[i] = crash })
			_, err := r.send(ctx, node, timeout, agent.Request{Limit: timeout, Survey: &agent.Survey{Jobs: true}})
			failures[i] = fault.From(err)
		})
	}
	all.Wait()

	hosts := SubmitHosts{broken: sick}
	for i, failure := range failures {
		switch {
		case failure == nil:
			hosts.working = append(hosts.working, ready[i])
		case failure.Status == results.Fail && !remote.IsLoginPhase(failure.Phase):
			hosts.broken = append(hosts.broken, cannotSubmit(ready[i], failure))
		}
	}
	return hosts
}

// Amend adds what was found to the verdict of a check whose jobs have run.
func (h SubmitHosts) Amend(verdict *results.Result) {
	verdict.Notes = slices.Clone(verdict.Notes)
	if len(h.working) > 0 {
		verdict.Notes.Set(results.NoteCanSubmit, namesOf(h.working))
	}
	if len(h.broken) == 0 {
		return
	}
	var causes []string
	var nodes []remote.Node
	for _, host := range h.broken {
		causes = append(causes, host.cause.Message)
		nodes = append(nodes, host.node)
	}
	slices.Sort(causes)
	verdict.Notes.Set(results.NoteCannotSubmit, namesOf(nodes))
	if verdict.Status == results.Pass || verdict.Reason == results.ReasonSubmitHost {
		verdict.Finding = fault.Warn(results.ReasonSubmitHost, strings.Join(causes, "; "))
		verdict.Phase = results.PhaseSubmit
	}
}

func namesOf(nodes []remote.Node) string {
	var names []string
	for _, node := range nodes {
		names = append(names, node.String())
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}
