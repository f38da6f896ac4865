package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// answer is one login node's.
type answer struct {
	agent.Reply
	node remote.Node
	took time.Duration
	at   time.Time
	err  error
}

// askAll adds a step for the nodes that fail, one for all that fail alike, and keeps the others.
func (c *clusterExam) askAll(ctx context.Context, step string, request agent.Request, amend func(*Step)) (good []answer) {
	answers := make([]answer, len(c.nodes))
	request.Limit = c.timeout
	var all sync.WaitGroup
	for i, node := range c.nodes {
		all.Go(func() {
			defer fault.Catch(c.Log, func(crash *fault.Error) { answers[i] = answer{node: node, err: crash} })
			started := time.Now()
			reply, err := c.cluster.Call(ctx, node, c.timeout, request)
			answers[i] = answer{reply, node, time.Since(started), time.Now(), err}
		})
	}
	all.Wait()
	var failures []Step
	for _, one := range answers {
		if one.err == nil {
			good = append(good, one)
			continue
		}
		failure := failed(step, one.node.String(), one.err)
		amend(&failure)
		if !plaintext.Mentions(failure.Message, failure.Target) {
			failure.Message = "on " + failure.Target + ", " + failure.Message
		}
		failures = append(failures, failure)
	}
	c.addAlikeOnce(failures)
	c.nodes = slices.DeleteFunc(c.nodes, func(node remote.Node) bool {
		return !slices.ContainsFunc(good, func(one answer) bool { return one.node == node })
	})
	return good
}

// addAlikeOnce joins the steps that differ only in their target, so that one mistake reads as one.
func (c *clusterExam) addAlikeOnce(steps []Step) {
	general := func(step Step) string {
		return step.Step + strings.ReplaceAll(step.Message, step.Target, "") + step.Fix
	}
	for len(steps) > 0 {
		first := steps[0]
		var targets []string
		steps = slices.DeleteFunc(steps, func(step Step) bool {
			if general(step) != general(first) {
				return false
			}
			targets = append(targets, step.Target)
			return true
		})
		first.Target = strings.Join(targets, ", ")
		if len(targets) > 1 {
			first.Message += " (and the same on " + strings.Join(targets[1:], ", ") + ")"
		}
		c.add(first)
	}
}

func (c *clusterExam) examineAgent(ctx context.Context) {
	good := c.askAll(ctx, "agent", agent.Request{Vitals: true}, func(*Step) {})
	if len(good) == 0 {
		return
	}
	place := c.settings.Agent
	if place == "" {
		place = "the copy in " + c.settings.Workdir
	}
	c.add(passed("agent", "", place+" runs on "+names(c.nodes)))
	var older []Step
	for _, one := range good {
		c.readClock(one.node, payload.ParseVitals(one.Vitals, one.at), one.took.Seconds())
		if one.Version != version.String() {
			older = append(older, Step{
				Step: "agent", Target: one.node.String(), Status: results.Warn, Reason: results.ReasonAgent,
				Message: "the agent on " + one.node.String() + " is " + one.Version + ", and this program is " + version.String(),
				Fix:     "install the same version on both sides, since an agent refuses what it does not know",
			})
		}
	}
	c.addAlikeOnce(older)
}

// examineRestriction asks each node for three things that the key must not get. The site will see them in its log.
func (c *clusterExam) examineRestriction(ctx context.Context) {
	var proven []remote.Node
	var failures []Step
	for _, node := range c.nodes {
		switch err := c.cluster.ProveNoShell(ctx, node, c.timeout); {
		case errors.Is(err, remote.ErrUnrestricted):
			failures = append(failures, Step{
				Step: "restriction", Target: node.String(), Status: results.Warn, Reason: results.ReasonPolicy, Message: err.Error(),
				Fix: "if it is meant to be, install the authorized_keys and sshd_match.conf of hpcanary access-kit there, and remove any other line for this key",
			})
		case err != nil:
			failures = append(failures, failed("restriction", node.String(), err))
		default:
			if failure := c.proveThePolicy(ctx, node); failure != nil {
				failures = append(failures, *failure)
			} else {
				proven = append(proven, node)
			}
		}
	}
	if len(proven) > 0 {
		c.add(passed("restriction", "", "a shell, a command and a request outside the policy are refused on "+names(proven)))
		for i := range failures { // one open door among shut ones is no choice of the site's
			if failures[i].Status == results.Warn {
				failures[i].Status = results.Fail
			}
		}
	}
	c.addAlikeOnce(failures)
	if len(proven) > 0 {
		c.examinePolicy(ctx, proven[0])
	}
}

func (c *clusterExam) proveThePolicy(ctx context.Context, node remote.Node) *Step {
	task := &payload.Task{Limit: time.Second, Command: &payload.Command{Line: "true hpcanary-doctor-" + agent.NewToken()}}
	_, err := c.cluster.Call(ctx, node, c.timeout, agent.Request{Limit: c.timeout, Rehearse: true, Measure: task})
	switch {
	case err == nil:
		return &Step{
			Step: "restriction", Target: node.String(), Status: results.Fail, Reason: results.ReasonPolicy,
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
		switch usage := check.Usage; {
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
		if _, err := c.cluster.Call(ctx, node, c.timeout, request); err != nil {
			step := failed("policy", check.Name, err)
			step.Message = "for the check " + check.Name + ", " + step.Message
			allowed = false
			if step.Reason == results.ReasonPolicy {
				step.Fix = fixes[results.ReasonPolicy]
			}
			c.add(step)
		}
	}
	if allowed {
		c.add(passed("policy", "", "it allows every check"))
	}
}

func (c *clusterExam) examineCommands(ctx context.Context) {
	asked := c.nodes[0]
	other := func() string { return "" }
	if c.settings.Agent == "" { // an installed agent's policy would only log a refusal
		other = sync.OnceValue(func() string { return c.otherBatch(ctx, asked) })
	}
	good := c.askAll(ctx, "commands", agent.Request{Ready: true}, func(step *Step) {
		if step.Reason == results.ReasonAgent && other() != "" {
			step.Fix = other()
		}
	})
	if len(good) == 0 {
		return
	}
	c.add(passed("commands", "", c.settings.Batch+"'s are ready on "+names(c.nodes)))
	mount := remote.MountOfWorkdir(good, func(one answer) string { return one.WorkdirMount })
	for _, one := range good {
		if mount.IsMissingAt(one.WorkdirMount) {
			c.add(Step{
				Step: "workdir", Target: one.node.String(), Status: results.Fail, Reason: results.ReasonNotMounted,
				Message: string(mount) + ", which holds the workdir, is not mounted on " + one.node.String(), Fix: "mount it there",
			})
		}
	}
}

// otherBatch is the fix for missing commands, if looking round shows one.
func (c *clusterExam) otherBatch(ctx context.Context, node remote.Node) string {
	reply, _ := c.cluster.Call(ctx, node, c.timeout, agent.Request{Limit: c.timeout, Discover: true}) // the usual fix then stands
	switch found := reply.Discovery; {
	case found == nil || found.Batch == "":
		return ""
	case found.Batch != c.settings.Batch:
		return "this cluster has " + found.Batch + ", so give it batch: " + found.Batch
	case found.Setup != c.settings.Setup && found.Setup != "":
		return "give the cluster setup: " + found.Setup
	}
	return ""
}
