package canary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// readiness is a login node's answer to whether it could submit a job.
type readiness struct {
	node         remote.Node
	workdirMount string
	// failure is nil if it could.
	failure *fault.Error
}

// findReadyHosts asks every login node at once whether it could submit, which costs the controller nothing.
// Once one can, the others get only part of the timeout to answer, and more if that one was slow too.
func (r *Runner) findReadyHosts(ctx context.Context, timeout time.Duration) (ready []remote.Node, broken []brokenHost, err error) {
	began := time.Now()
	nodes, err := r.cluster.Nodes(ctx, timeout)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan readiness, len(nodes))
	for _, node := range nodes {
		go func() { answers <- r.askReadiness(ctx, node, timeout) }()
	}

	var willing []readiness
	var failure *fault.Error
	for range nodes {
		answer := <-answers
		if answer.failure == nil {
			willing = append(willing, answer)
			if len(willing) == 1 {
				patience := max(3*time.Second, timeout/6, 2*time.Since(began))
				timer := time.AfterFunc(patience, cancel)
				defer timer.Stop()
			}
			continue
		}
		if answer.failure.Reason == results.ReasonSubmitHost {
			host := cannotSubmit(answer.node, answer.failure)
			broken = append(broken, host)
			answer.failure = host.cause
		}
		// A node that we could not judge may be the one that works, so an unknown outranks a failure.
		if failure == nil || answer.failure.Status == results.Unknown {
			failure = answer.failure
		}
	}
	if len(willing) == 0 {
		return nil, nil, failure
	}
	ready, unmounted := splitByWorkdir(willing)
	return r.takeTurns(nodes, ready), append(broken, unmounted...), nil
}

func (r *Runner) askReadiness(ctx context.Context, node remote.Node, timeout time.Duration) (answer readiness) {
	defer fault.Catch(r.log, func(crash *fault.Error) { answer = readiness{node: node, failure: crash} })
	reply, err := r.cluster.Call(ctx, node, timeout, agent.Request{Limit: timeout, Ready: true})
	return readiness{node: node, workdirMount: reply.WorkdirMount, failure: fault.From(err)}
}

// splitByWorkdir sets apart the nodes that lack the mount which holds the workdir on others. No job would find their workdir.
func splitByWorkdir(answers []readiness) (ready []remote.Node, unmounted []brokenHost) {
	byDepth := func(a, b readiness) int { return len(a.workdirMount) - len(b.workdirMount) }
	deepest := slices.MaxFunc(answers, byDepth).workdirMount
	for _, answer := range answers {
		mount := answer.workdirMount
		if mount != "" && mount != deepest && payload.Within(deepest, mount) {
			cause := fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, deepest+", which holds the workdir, is not mounted")
			unmounted = append(unmounted, cannotSubmit(answer.node, cause))
		} else {
			ready = append(ready, answer.node)
		}
	}
	return ready, unmounted
}

// takeTurns puts another of the ready login nodes first each time, so that each one's way to the controller is tried.
// The count of turns is a memo, so that one process goes on where the last left off.
func (r *Runner) takeTurns(nodes, ready []remote.Node) []remote.Node {
	inOrder := slices.DeleteFunc(nodes, func(node remote.Node) bool { return !slices.Contains(ready, node) })
	r.mu.Lock()
	defer r.mu.Unlock()
	turn := max(loadMemo[int](r, "turn"), 0)
	saveMemo(r, "turn", turn+1)
	first := slices.Index(inOrder, r.suspect)
	if first < 0 {
		first = turn % len(inOrder)
	}
	r.hosts = slices.Concat(inOrder[first:], inOrder[:first])
	return r.hosts
}

// noteSubmit puts the login node that a job went through first, and makes the last one that failed the suspect.
func (r *Runner) noteSubmit(host remote.Node, accepted bool, broken []brokenHost) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.suspect = remote.Node{}
	if len(broken) > 0 {
		r.suspect = broken[len(broken)-1].node
	}
	r.hosts = without(r.hosts, host)
	if accepted { // after an uncertain submit, another node may be better able to say what became of the job
		r.hosts = slices.Insert(r.hosts, 0, host)
	}
}

// demote leaves a login node out, until all are next asked whether they are ready.
func (r *Runner) demote(host remote.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hosts = without(r.hosts, host)
}

// without returns a copy, since other goroutines may be reading the list.
func without(hosts []remote.Node, unwanted ...remote.Node) []remote.Node {
	return slices.DeleteFunc(slices.Clone(hosts), func(host remote.Node) bool { return slices.Contains(unwanted, host) })
}

// send sends a request through one login node, and counts the calls that it made to the controller.
func (r *Runner) send(ctx context.Context, host remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	reply, err := r.cluster.Call(ctx, host, timeout, request)
	r.calls.Add(int64(reply.Calls))
	return reply, err
}

// ask sends a request that is safe to repeat through any login node that works.
// It blames the controller, or its records, only when a second node, if there is one, says the same.
func (r *Runner) ask(ctx context.Context, timeout time.Duration, request agent.Request) (reply agent.Reply, err error) {
	r.mu.Lock()
	hosts := r.hosts
	r.mu.Unlock()
	var tried []remote.Node
	var controllerErr error
	hasSearched := false
	for {
		if len(hosts) == 0 && !hasSearched {
			hasSearched = true
			ready, _, searchErr := r.findReadyHosts(ctx, timeout)
			hosts = without(ready, tried...)
			err = cmp.Or(err, searchErr)
		}
		if len(hosts) == 0 {
			return reply, cmp.Or(controllerErr, err)
		}
		host := hosts[0]
		hosts = hosts[1:]
		tried = append(tried, host)
		reply, err = r.send(ctx, host, timeout, request)
		if err == nil || ctx.Err() != nil {
			return reply, err
		}
		reason := fault.From(err).Reason
		if reason != results.ReasonRecords { // the node can still submit
			r.demote(host)
		}
		if reason != results.ReasonController && reason != results.ReasonRecords {
			if !hasSearched { // more nodes may have gone with this one, and asking all at once costs one timeout less for each
				hosts = nil
			}
			continue
		}
		if controllerErr != nil {
			return reply, controllerErr
		}
		controllerErr = err
	}
}
