package doctor

import (
	"context"
	"errors"
	"time"

	"hpcanary/internal/output"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// examineRestriction asks each node for three things that the key must not get. The site will see them in its log.
func (c *clusterExam) examineRestriction(ctx context.Context) {
	var proven []remote.Node
	var failures []Step
	for _, node := range c.nodes {
		failure := c.proveNoShell(ctx, node)
		if failure == nil {
			failure = c.provePolicy(ctx, node)
		}
		if failure == nil {
			proven = append(proven, node)
		} else {
			failures = append(failures, *failure)
		}
	}
	if len(proven) == 0 {
		c.addAlikeOnce(failures)
		return
	}
	c.add(passed("restriction", "", "a shell, a command and a request outside the policy are refused on "+nodeList(proven)))
	for i := range failures { // a site that restricts some nodes cannot have meant to leave others open
		if failures[i].Status == results.Warn {
			failures[i].Status = results.Fail
		}
	}
	c.addAlikeOnce(failures)
	c.examinePolicy(ctx, proven[0])
}

// proveNoShell returns nil if the node refuses the key a shell and a command.
func (c *clusterExam) proveNoShell(ctx context.Context, node remote.Node) *Step {
	err := c.cluster.ProveNoShell(ctx, node, c.timeout)
	switch {
	case errors.Is(err, remote.ErrUnrestricted):
		return &Step{
			Step:    "restriction",
			Target:  node.String(),
			Status:  results.Warn,
			Reason:  results.ReasonPolicy,
			Message: err.Error(),
			Fix: "if it is meant to be, install the authorized_keys and sshd_match.conf of hpcanary access-kit there, " +
				"and remove any other line for this key",
		}
	case err != nil:
		return new(failed("restriction", node.String(), err))
	}
	return nil
}

// provePolicy returns nil if the node's agent refuses a command that no policy lists.
func (c *clusterExam) provePolicy(ctx context.Context, node remote.Node) *Step {
	task := &payload.Task{Limit: time.Second, Command: &payload.Command{Line: "true hpcanary-doctor-" + agent.NewToken()}}
	_, err := c.cluster.Call(ctx, node, c.timeout, agent.Request{Limit: c.timeout, Rehearse: true, Measure: task})
	switch {
	case err == nil:
		return &Step{
			Step:    "restriction",
			Target:  node.String(),
			Status:  results.Fail,
			Reason:  results.ReasonPolicy,
			Message: node.String() + " refuses a shell, but its agent has no policy and would run any command",
			Fix:     "add --policy FILE to the forced command, as hpcanary access-kit writes it",
		}
	case fault.From(err).Reason != results.ReasonPolicy:
		return new(failed("restriction", node.String(), err))
	}
	return nil
}

// examinePolicy rehearses each check's request, which runs nothing.
func (c *clusterExam) examinePolicy(ctx context.Context, node remote.Node) {
	allowed := true
	for _, check := range c.direct {
		request := agent.Request{Limit: c.timeout, Rehearse: true}
		usage := check.Usage
		switch {
		case usage.Job != nil:
			request.Submit = new(*usage.Job)
			request.Submit.Token = agent.NewToken()
		case usage.Task != nil:
			request.Measure = new(*usage.Task)
			request.Measure.Limit = check.Timeout
		case usage.Calls > 0:
			request.Survey = &agent.Survey{}
		default:
			continue
		}
		_, err := c.cluster.Call(ctx, node, c.timeout, request)
		if err != nil {
			step := failed("policy", check.Name, err)
			step.Message = "for the check " + check.Name + ", " + step.Message
			allowed = false
			if step.Reason == results.ReasonPolicy {
				step.Fix = output.FixFor(results.ReasonPolicy, "")
			}
			c.add(step)
		}
	}
	if allowed {
		c.add(passed("policy", "", "it allows every check"))
	}
}
