package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// worldCluster stands in for the agents on the login nodes, and for Slurm behind them.
type worldCluster struct {
	*world

	mu   sync.Mutex
	jobs map[string]*worldJob
	// met holds, by node, the starts of the jobs that found scratch lost there and were followed to their end.
	met         map[string][]time.Time
	submitted   int
	mostWaiting int
}

type worldJob struct {
	agent.Job
	id     string
	nodes  []string
	starts time.Time
}

const jobTakes = 2 * time.Second

func (*worldCluster) Programs() ([]batch.Program, error) { return nil, errors.ErrUnsupported }

func (c *worldCluster) Nodes(ctx context.Context, timeout time.Duration) (nodes []remote.Node, _ error) {
	for _, host := range worldLogins {
		nodes = append(nodes, remote.NodeAt(address.Endpoint{Host: host, Port: address.SSHPort}))
	}
	return nodes, c.resolve(ctx, timeout)
}

func (c *worldCluster) Call(ctx context.Context, node remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	const givesUpAfter = 9 * time.Second // as Slurm's clients do
	if err := c.connect(ctx, node.String(), timeout); err != nil {
		return agent.Reply{}, err
	}
	needsController := request.Submit != nil || request.Survey != nil || (request.Remove != nil && request.Remove.Cancel)
	isControllerDead := func() bool { return c.hasNow(controllerDead, "") }
	began := time.Now()
	var reply agent.Reply
	var err error
	switch {
	case request.Follow != nil:
		reply = c.follow(ctx, *request.Follow, request.Limit)
	case needsController && !c.awaitEnd(ctx, givesUpAfter, isControllerDead):
		reply = agent.Reply{Calls: 1}
		err = fault.Fail(results.ReasonController, "", "Unable to contact slurm controller")
		if request.Submit != nil {
			err = fault.Fail(results.ReasonController, "submit", "Unable to contact slurm controller")
		}
	default:
		reply = c.answer(request)
	}
	reply.Seconds = time.Since(began).Seconds()
	if lost := c.connect(ctx, node.String(), timeout); lost != nil {
		failure := fault.From(lost)
		failure.Phase = "session"
		return agent.Reply{}, errors.Join(failure, remote.ErrNoReply)
	}
	return reply, err
}

func (c *worldCluster) answer(request agent.Request) (reply agent.Reply) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case request.Submit != nil:
		reply.Receipt = &batch.Receipt{ID: c.submit(*request.Submit)}
		reply.Calls = 1
	case request.Survey != nil && request.Survey.Load:
		reply.Load = &batch.Load{ResponseSeconds: 0.01}
		reply.Calls = 1
	case request.Survey != nil:
		reply = c.survey()
	case request.Remove != nil:
		for _, token := range request.Remove.Tokens {
			delete(c.jobs, token)
		}
	}
	return reply
}

func (c *worldCluster) submit(order agent.Job) (id string) {
	c.submitted++
	job := &worldJob{Job: order, id: strconv.Itoa(c.submitted), nodes: worldComputes[:order.Nodes], starts: time.Now().Add(time.Second)}
	if order.NodeList != "" {
		job.nodes, _ = hostlist.Expand(order.NodeList)
	}
	for _, held := range c.periods("", queueFull, controllerDead) {
		if held.Holds(job.starts) {
			job.starts = held.To.Add(time.Second)
		}
	}
	c.jobs[order.Token] = job
	c.mostWaiting = max(c.mostWaiting, len(c.jobs))
	return job.id
}

func (c *worldCluster) survey() agent.Reply {
	nodes := batch.NodeSet{Names: hostlist.Fold(worldComputes), Queues: []string{"q"}, State: batch.NodeIdle, CPUs: 8}
	if c.hasNow(queueFull, "") {
		nodes.State = batch.NodeBusy
		nodes.AllocatedCPUs = 8
	}
	reply := agent.Reply{
		Calls:   2,
		Machine: &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true, Default: true}}, NodeSets: []batch.NodeSet{nodes}},
	}
	for token, job := range c.jobs {
		listed := batch.Job{
			ID:       job.id,
			Name:     batch.NamePrefix + token,
			State:    batch.JobWaiting,
			Obstacle: batch.ForOthers,
			Needs:    batch.Needs{Queues: []string{"q"}, Required: job.NodeList, Nodes: job.Nodes},
		}
		if time.Now().After(job.starts) {
			listed.State = batch.JobRunning
			listed.Nodes = hostlist.Fold(job.nodes)
		}
		if time.Since(job.starts) < jobTakes {
			reply.Jobs = append(reply.Jobs, listed)
		}
	}
	return reply
}

func (c *worldCluster) follow(ctx context.Context, follow agent.Follow, limit time.Duration) agent.Reply {
	c.mu.Lock()
	job := c.jobs[follow.Token]
	c.mu.Unlock()
	if job == nil {
		return agent.Reply{Proof: &agent.ProofPart{Gone: true}}
	}
	ends := job.starts.Add(jobTakes)
	hasWaited := process.Pause(ctx, min(time.Until(ends), limit))
	if !hasWaited || time.Now().Before(ends) {
		return agent.Reply{Proof: &agent.ProofPart{Next: follow.Offset}}
	}
	var proof strings.Builder
	fmt.Fprintf(&proof, "hpcanary %s start %s 1\n", job.Token, job.nodes[0])
	for place, node := range job.nodes {
		_ = agent.WriteReport(&proof, job.Token, agent.Report{Node: node})
		for i, task := range job.Tasks {
			result := results.Result{Target: node, Finding: fault.Pass("")}
			if task.Storage != nil {
				result.Finding = c.scratchOn(node, job.starts)
			}
			found := append([]results.Result{result}, linksFrom(place, job.nodes, task)...)
			_ = agent.WriteReport(&proof, job.Token, agent.Report{Node: node, Task: &i, Results: found})
			if result.Status == results.Fail {
				c.mu.Lock()
				c.met[node] = append(c.met[node], job.starts)
				c.mu.Unlock()
			}
		}
	}
	fmt.Fprintf(&proof, "hpcanary %s end 0 2\n", job.Token)
	return agent.Reply{Proof: &agent.ProofPart{Text: proof.String()[follow.Offset:], Next: int64(proof.Len())}}
}

// linksFrom gives the pairs that the node at that place measures in a task.
func linksFrom(place int, nodes []string, task payload.Task) (links []results.Result) {
	if task.Fabric == nil {
		return nil
	}
	pairs := task.Fabric.Pairs
	if len(pairs) == 0 {
		pairs = payload.Ring(len(nodes))
	}
	for _, pair := range pairs {
		if pair[0] == place {
			link := results.Result{Target: results.LinkName(nodes[place], nodes[pair[1]]), Finding: fault.Pass("measured")}
			links = append(links, results.WithScope(link, results.ScopeLink))
		}
	}
	return links
}
