package doctor

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// answer is what one login node's agent said.
type answer struct {
	agent.Reply
	node remote.Node
	took time.Duration
	at   time.Time
	err  error
}

// askAll sends the request to every login node, and returns the answers of those that work. It drops the others
// from the exam, with one step for all that fail alike. amend may change each such step.
func (c *clusterExam) askAll(ctx context.Context, step string, request agent.Request, amend func(*Step)) (good []answer) {
	answers := make([]answer, len(c.nodes))
	request.Limit = c.timeout
	var all sync.WaitGroup
	for i, node := range c.nodes {
		all.Go(func() {
			defer fault.Catch(c.Log, func(crash *fault.Error) { answers[i] = answer{node: node, err: crash} })
			started := time.Now()
			reply, err := c.cluster.Call(ctx, node, c.timeout, request)
			answers[i] = answer{Reply: reply, node: node, took: time.Since(started), at: time.Now(), err: err}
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
	withoutTarget := func(step Step) string {
		return step.Step + strings.ReplaceAll(step.Message, step.Target, "") + step.Fix
	}
	for len(steps) > 0 {
		first := steps[0]
		var targets []string
		steps = slices.DeleteFunc(steps, func(step Step) bool {
			if withoutTarget(step) != withoutTarget(first) {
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
	c.add(passed("agent", "", place+" runs on "+nodeList(c.nodes)))
	var mismatches []Step
	for _, one := range good {
		c.readClock(one.node, payload.ParseVitals(one.Vitals, one.at), one.took.Seconds())
		if one.Version != version.String() {
			mismatches = append(mismatches, Step{
				Step:    "agent",
				Target:  one.node.String(),
				Status:  results.Warn,
				Reason:  results.ReasonAgent,
				Message: "the agent on " + one.node.String() + " is " + one.Version + ", and this program is " + version.String(),
				Fix:     "install the same version on both sides, since an agent refuses what it does not know",
			})
		}
	}
	c.addAlikeOnce(mismatches)
}

func (c *clusterExam) examineCommands(ctx context.Context) {
	asked := c.nodes[0]
	betterFix := func() string { return "" }
	if c.settings.Agent == "" { // an installed agent's policy would only log a refusal
		betterFix = sync.OnceValue(func() string { return c.discoverFix(ctx, asked) })
	}
	good := c.askAll(ctx, "commands", agent.Request{Ready: true}, func(step *Step) {
		if step.Reason == results.ReasonAgent && betterFix() != "" {
			step.Fix = betterFix()
		}
	})
	if len(good) == 0 {
		return
	}
	c.add(c.tryControllerFromEach(ctx))
	mount := remote.MountOfWorkdir(good, func(one answer) string { return one.WorkdirMount })
	for _, one := range good {
		if mount.IsMissingAt(one.WorkdirMount) {
			c.add(Step{
				Step:    "workdir",
				Target:  one.node.String(),
				Status:  results.Fail,
				Reason:  results.ReasonNotMounted,
				Message: string(mount) + ", which holds the workdir, is not mounted on " + one.node.String(),
				Fix:     "mount it there",
			})
		}
	}
}

// tryControllerFromEach names the login nodes whose commands look ready and yet do not reach a controller that others reach.
// If none reaches it, the step for the controller will say so.
func (c *clusterExam) tryControllerFromEach(ctx context.Context) Step {
	verdict := results.Result{Finding: fault.Pass(c.settings.Batch + "'s are ready on " + nodeList(c.nodes))}
	ready := passed("commands", "", verdict.Message)
	c.session.Round(c.settings, 0).Canaries.TrySubmitHosts(ctx, c.timeout).Amend(&verdict)
	_, someWork := verdict.Notes.Get(results.NoteCanSubmit)
	isStillTried := func(name string) bool {
		return slices.ContainsFunc(c.nodes, func(node remote.Node) bool { return node.String() == name })
	}
	broken := health.ListedLoginNodes(verdict, results.NoteCannotSubmit)
	if !someWork || !slices.ContainsFunc(broken, isStillTried) {
		return ready
	}
	return failed("commands", strings.Join(broken, ", "), fault.Fail(verdict.Reason, verdict.Phase, verdict.Message))
}

// discoverFix gives the fix for missing batch commands, or "" if discovery shows none.
func (c *clusterExam) discoverFix(ctx context.Context, node remote.Node) string {
	reply, _ := c.cluster.Call(ctx, node, c.timeout, agent.Request{Limit: c.timeout, Discover: true}) // the usual fix then stands
	found := reply.Discovery
	switch {
	case found == nil || found.Batch == "":
		return ""
	case found.Batch != c.settings.Batch:
		return "this cluster has " + found.Batch + ", so give it batch: " + found.Batch
	case found.Setup != c.settings.Setup && found.Setup != "":
		return "give the cluster setup: " + found.Setup
	}
	return ""
}
