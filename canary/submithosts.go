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

// brokenHost is a login node that lets us in and cannot use the batch system.
type brokenHost struct {
	node  remote.Node
	cause *fault.Error
	// isUnconfirmed means that it found no controller just before another node found one.
	// That would also happen if the controller came back between the two.
	isUnconfirmed bool
}

func cannotSubmit(node remote.Node, cause *fault.Error) brokenHost {
	named := *cause
	named.Message = node.String() + " cannot submit: " + cause.Message
	return brokenHost{node: node, cause: &named}
}

// TrySubmitHosts asks the controller one question through each login node, since a job goes through only one of them.
// It leaves out a node that does not let us in, which is for the check of logins to report.
func (r *Runner) TrySubmitHosts(ctx context.Context, timeout time.Duration) SubmitHosts {
	ready, broken, err := r.findReadyHosts(ctx, timeout)
	if err != nil || !r.dialect.HasController {
		return SubmitHosts{working: ready, broken: broken}
	}
	failures := make([]*fault.Error, len(ready))
	var all sync.WaitGroup
	for i, node := range ready {
		all.Go(func() {
			defer fault.Catch(r.log, func(crash *fault.Error) { failures[i] = crash })
			failures[i] = r.tryController(ctx, node, timeout)
		})
	}
	all.Wait()

	hosts := SubmitHosts{broken: broken}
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

// tryController returns nil if the controller answers through this login node.
func (r *Runner) tryController(ctx context.Context, node remote.Node, timeout time.Duration) *fault.Error {
	_, err := r.send(ctx, node, timeout, agent.Request{Limit: timeout, Survey: &agent.Survey{Jobs: true}})
	return fault.From(err)
}

// blamesItsHost reports whether a job that never arrived points at its login node.
// A login that broke does not, since that is for the check of logins to report.
func (j *directJob) blamesItsHost() bool {
	return j.submitFault != nil && !j.pollFailed && !isSameOnEveryHost(j.submitFault.Reason) && !remote.IsLoginPhase(j.submitFault.Phase)
}

// confirmBrokenHosts keeps an unconfirmed login node only if it still finds no controller.
func (j *directJob) confirmBrokenHosts(ctx context.Context) {
	j.brokenHosts = slices.DeleteFunc(j.brokenHosts, func(host brokenHost) bool {
		if !host.isUnconfirmed {
			return false
		}
		failure := j.runner.tryController(ctx, host.node, j.order.Timeout)
		return failure == nil || failure.Reason != results.ReasonController
	})
}

// Amend notes the login nodes in the verdict of a check whose jobs have run. A pass becomes a warning if one cannot submit.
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
