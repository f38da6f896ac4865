package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// brokenHost is a login node that lets us in and cannot use the batch system.
type brokenHost struct {
	node  remote.Node
	cause *fault.Error
	// isUnconfirmed means that it found no controller just before another node did, as it also would if the controller
	// came back between the two.
	isUnconfirmed bool
}

func cannotSubmit(node remote.Node, cause *fault.Error) brokenHost {
	named := *cause
	named.Message = node.String() + " cannot submit: " + cause.Message
	return brokenHost{node: node, cause: &named}
}

// blamesItsHost is for a job that never arrived. A login that broke is the login check's to tell.
func (l *directJob) blamesItsHost() bool {
	return l.submitFault != nil && !l.pollFailed && !remote.IsLoginPhase(l.submitFault.Phase)
}

// confirmBrokenHosts drops the nodes in doubt that reach the controller now.
func (l *directJob) confirmBrokenHosts(ctx context.Context) {
	l.brokenHosts = slices.DeleteFunc(l.brokenHosts, func(host brokenHost) bool {
		if !host.isUnconfirmed {
			return false
		}
		_, err := l.runner.send(ctx, host.node, l.order.Timeout, agent.Request{Limit: l.order.Timeout, Survey: &agent.Survey{Jobs: true}})
		return err == nil || fault.From(err).Reason != results.ReasonController
	})
}

// turn counts submits, so that one process goes on where the last left off.
type turn int

// findReadyHosts asks every login node at once whether it could submit, which costs the
// controller nothing. Once one can, the others get only part of the timeout to answer, and more if all are slow.
func (r *Runner) findReadyHosts(ctx context.Context, timeout time.Duration) (ready []remote.Node, sick []brokenHost, err error) {
	began := time.Now()
	nodes, err := r.cluster.Nodes(ctx, timeout)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan rollAnswer, len(nodes))
	for _, node := range nodes {
		go func() {
			defer fault.Catch(r.log, func(crash *fault.Error) { answers <- rollAnswer{node: node, cause: crash} })
			reply, err := r.cluster.Call(ctx, node, timeout, agent.Request{Limit: timeout, Ready: true})
			answers <- rollAnswer{node, reply.WorkdirMount, fault.From(err)}
		}()
	}
	var telling *fault.Error
	var willing []rollAnswer
	for range nodes {
		answer := <-answers
		switch {
		case answer.cause == nil:
			willing = append(willing, answer)
			if len(willing) == 1 {
				patience := max(3*time.Second, timeout/6, 2*time.Since(began))
				defer time.AfterFunc(patience, cancel).Stop()
			}
			continue
		case answer.cause.Reason == results.ReasonSubmitHost:
			sick = append(sick, cannotSubmit(answer.node, answer.cause))
			answer.cause = sick[len(sick)-1].cause
		}
		// A node that we could not judge may be the one that works, so it outranks a failure.
		if telling == nil || answer.cause.Status == results.Unknown {
			telling = answer.cause
		}
	}
	if len(willing) == 0 {
		return nil, nil, telling
	}
	ready, bare := withWorkdir(willing)
	return r.rank(nodes, ready), append(sick, bare...), nil
}

type rollAnswer struct {
	node         remote.Node
	workdirMount string
	cause        *fault.Error
}

// withWorkdir sets apart the nodes whose workdir lies on a bare mount point, where no job would find it.
func withWorkdir(answers []rollAnswer) (ready []remote.Node, bare []brokenHost) {
	deepest := slices.MaxFunc(answers, func(a, b rollAnswer) int { return len(a.workdirMount) - len(b.workdirMount) }).workdirMount
	for _, answer := range answers {
		if mount := answer.workdirMount; mount != "" && mount != deepest && payload.Within(deepest, mount) {
			bare = append(bare, cannotSubmit(answer.node, fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, deepest+", which holds the workdir, is not mounted")))
		} else {
			ready = append(ready, answer.node)
		}
	}
	return ready, bare
}

// rank takes the login nodes in turn, so that each one's way to the controller is tried.
func (r *Runner) rank(nodes, ready []remote.Node) []remote.Node {
	ranked := slices.DeleteFunc(nodes, func(node remote.Node) bool { return !slices.Contains(ready, node) })
	r.mu.Lock()
	defer r.mu.Unlock()
	first := slices.Index(ranked, r.suspect)
	turns := max(loadMemo[turn](r, "turn"), 0)
	saveMemo(r, "turn", turns+1)
	if first < 0 {
		first = int(turns) % len(ranked)
	}
	r.hosts = slices.Concat(ranked[first:], ranked[:first])
	return r.hosts
}

func (r *Runner) demote(node remote.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hosts = slices.DeleteFunc(slices.Clone(r.hosts), func(host remote.Node) bool { return host == node })
}

func (r *Runner) send(ctx context.Context, node remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	reply, err := r.cluster.Call(ctx, node, timeout, request)
	r.calls.Add(int64(reply.Calls))
	return reply, err
}

// ask sends a request that is safe to repeat through any login node that works. It
// blames the controller only when a second node, if there is one, says the same.
func (r *Runner) ask(ctx context.Context, timeout time.Duration, request agent.Request) (reply agent.Reply, err error) {
	r.mu.Lock()
	hosts := r.hosts
	r.mu.Unlock()
	var tried []remote.Node
	var blame error
	for calledRoll := false; ; {
		if len(hosts) == 0 && !calledRoll {
			var rollErr error
			hosts, _, rollErr = r.findReadyHosts(ctx, timeout)
			if err == nil {
				err = rollErr
			}
			calledRoll = true
			hosts = slices.DeleteFunc(slices.Clone(hosts), func(node remote.Node) bool { return slices.Contains(tried, node) })
		}
		if len(hosts) == 0 {
			break
		}
		node := hosts[0]
		hosts = hosts[1:]
		tried = append(tried, node)
		reply, err = r.send(ctx, node, timeout, request)
		if err == nil || ctx.Err() != nil {
			return reply, err
		}
		r.demote(node)
		if fault.From(err).Reason == results.ReasonController {
			if blame != nil {
				break
			}
			blame = err
		}
	}
	if blame != nil {
		return reply, blame
	}
	return reply, err
}

func (r *Runner) noteSubmit(node remote.Node, accepted bool, sick []brokenHost) {
	if !accepted {
		r.demote(node) // another node may be able to say what became of the job
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspect = remote.Node{}
	if len(sick) > 0 {
		r.suspect = sick[len(sick)-1].node
	}
	if accepted {
		r.hosts = append([]remote.Node{node}, slices.DeleteFunc(slices.Clone(r.hosts), func(host remote.Node) bool { return host == node })...)
	}
}
