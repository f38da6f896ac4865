package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// defect is what a node does to a job that it is in.
type defect int

const (
	sound defect = iota
	// dead has lost its slurmd. A job that starts on it never writes a line, and the launcher of any other job names it.
	dead
	// frozen begins its part of a job, and never ends it.
	frozen
	// crashes exits with an error from its part of a job, and the launcher names it.
	crashes
	// killsJobs ends the whole job, and nothing names it.
	killsJobs
)

// fakeNode is a compute node. A test changes its fields before the sweep, or from a hook of the cluster.
type fakeNode struct {
	group  string
	queue  string
	state  batch.NodeState
	cpus   int
	defect defect

	kernel, memory string
	bandwidth      float64
	// storageFault fails each storage test. Otherwise a test takes the next of storageSeconds, and the last of them repeats.
	storageFault   results.Reason
	storageSeconds []float64
	storageTests   int
}

// fakeJob is a submitted job. A zero time means never.
type fakeJob struct {
	batch.Job
	token        string
	nodes        []string
	starts, ends time.Time
	// reports are what its nodes write, and tail is what the launcher and the script add at its end.
	reports, tail string
}

// fakeCluster stands in for the agent and for Slurm behind it, in virtual time. Its default queue is q.
type fakeCluster struct {
	nodes map[string]*fakeNode
	// slowLinks holds links between groups, and pairs of nodes, that give a tenth of the bandwidth.
	slowLinks map[string]bool
	// onSubmit may refuse a job, or change a node as the job arrives.
	onSubmit func(job agent.Job) error
	// domains are what it says of which nodes may share a job. What it does is up to onSubmit and neverStarts.
	domains     []batch.Domain
	neverStarts func(nodes []string) bool

	mu sync.Mutex
	// queue holds the jobs that have not been removed, and accepted every job in the order of its submit.
	queue    map[string]*fakeJob
	accepted []*fakeJob
	submits  int
	// mostAtOnce is the longest that the queue has been, and doubleBooked lists the nodes that were in two jobs at once.
	mostAtOnce   int
	doubleBooked []string
}

const (
	fakeQueueWait = 2 * time.Second
	fakeRunTime   = 10 * time.Second
)

// newFakeCluster has sound, idle nodes from n01 on, in groups of equal size from g1 on.
func newFakeCluster(nodes, groups int) *fakeCluster {
	cluster := &fakeCluster{
		nodes:     map[string]*fakeNode{},
		slowLinks: map[string]bool{},
		onSubmit:  func(agent.Job) error { return nil },
		queue:     map[string]*fakeJob{},

		neverStarts: func([]string) bool { return false },
	}
	for i := range nodes {
		cluster.nodes[fmt.Sprintf("n%02d", i+1)] = &fakeNode{
			group:          fmt.Sprint("g", 1+i*groups/nodes),
			queue:          "q",
			state:          batch.NodeIdle,
			cpus:           64,
			kernel:         "5.14.0",
			memory:         "256GB",
			bandwidth:      10e9,
			storageSeconds: []float64{0.1},
		}
	}
	return cluster
}

// change applies a change to each node of a host list.
func (c *fakeCluster) change(nodes string, apply func(*fakeNode)) {
	for name := range hostlist.Set(nodes) {
		apply(c.nodes[name])
	}
}

// jobsOn counts the accepted jobs that had the node.
func (c *fakeCluster) jobsOn(node string) (count int) {
	for _, job := range c.accepted {
		if slices.Contains(job.nodes, node) {
			count++
		}
	}
	return count
}

func (*fakeCluster) Nodes(context.Context, time.Duration) ([]remote.Node, error) {
	return []remote.Node{{}}, nil
}

func (*fakeCluster) Programs() ([]batch.Program, error) { return nil, errors.ErrUnsupported }

func (c *fakeCluster) Call(ctx context.Context, _ remote.Node, _ time.Duration, request agent.Request) (agent.Reply, error) {
	time.Sleep(50 * time.Millisecond)
	if request.Follow != nil && !request.Follow.Reports {
		return c.follow(ctx, *request.Follow, request.Limit), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case request.Follow != nil && time.Since(c.queue[request.Follow.Token].starts) < fakeRunTime:
		return agent.Reply{Proof: &agent.ProofPart{}}, nil
	case request.Follow != nil:
		return agent.Reply{Proof: &agent.ProofPart{Text: c.queue[request.Follow.Token].reports}}, nil
	case request.Submit != nil:
		return c.submit(*request.Submit)
	case request.Survey != nil:
		return c.survey(), nil
	case request.Remove != nil:
		for _, token := range request.Remove.Tokens {
			delete(c.queue, token)
		}
	}
	return agent.Reply{}, nil
}

// follow waits for the proof to grow, as the agent does.
func (c *fakeCluster) follow(ctx context.Context, follow agent.Follow, limit time.Duration) agent.Reply {
	c.mu.Lock()
	job := c.queue[follow.Token]
	c.mu.Unlock()
	until := time.Now().Add(limit)
	for len(job.proof()) <= int(follow.Offset) && time.Now().Before(until) && ctx.Err() == nil {
		process.Pause(ctx, time.Second)
	}
	text := job.proof()
	return agent.Reply{Proof: &agent.ProofPart{Text: text[follow.Offset:], Next: int64(len(text))}}
}

func (j *fakeJob) proof() string {
	if j.starts.IsZero() || time.Now().Before(j.starts) {
		return ""
	}
	start := fmt.Sprintf("hpcanary %s start %s 1\n", j.token, j.nodes[0])
	if j.ends.IsZero() || time.Now().Before(j.ends) {
		return start
	}
	return start + j.reports + j.tail
}

func (c *fakeCluster) survey() agent.Reply {
	machine := &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true, Default: true}, {Name: "other", Open: true}}}
	machine.Domains = c.domains
	for name, node := range c.nodes {
		set := batch.NodeSet{Names: name, Queues: []string{node.queue}, State: node.state, CPUs: node.cpus}
		if node.state == batch.NodeBusy {
			set.AllocatedCPUs = node.cpus
		}
		machine.NodeSets = append(machine.NodeSets, set)
		machine.Groups = append(machine.Groups, batch.Group{Name: node.group, Nodes: name})
	}
	reply := agent.Reply{Machine: machine}
	for _, job := range c.queue {
		reply.Jobs = append(reply.Jobs, job.Job)
	}
	return reply
}

func (c *fakeCluster) submit(request agent.Job) (agent.Reply, error) {
	c.submits++
	if err := c.onSubmit(request); err != nil {
		return agent.Reply{}, err
	}
	nodes, _ := hostlist.Expand(request.NodeList)
	job := &fakeJob{token: request.Token, nodes: nodes}
	job.Job = batch.Job{
		ID:    fmt.Sprint(c.submits),
		Name:  batch.NamePrefix + request.Token,
		State: batch.JobRunning,
		Nodes: request.NodeList,
		Needs: batch.Needs{Queues: []string{c.nodes[nodes[0]].queue}, Required: request.NodeList},
	}
	c.play(job, request)

	for _, other := range c.queue {
		for _, node := range other.nodes {
			if slices.Contains(nodes, node) {
				c.doubleBooked = append(c.doubleBooked, node)
			}
		}
	}
	c.queue[request.Token] = job
	c.accepted = append(c.accepted, job)
	c.mostAtOnce = max(c.mostAtOnce, len(c.queue))
	return agent.Reply{Receipt: &batch.Receipt{ID: job.ID}}, nil
}

// play settles, at its submit, all that will become of a job.
func (c *fakeCluster) play(job *fakeJob, request agent.Job) {
	having := func(wanted defect) []string {
		return slices.DeleteFunc(slices.Clone(job.nodes), func(node string) bool { return c.nodes[node].defect != wanted })
	}
	isTaken := func(node string) bool { return c.nodes[node].state != batch.NodeIdle }
	if slices.ContainsFunc(job.nodes, isTaken) || c.neverStarts(job.nodes) {
		job.State = batch.JobWaiting
		job.Obstacle = batch.ForNodes
		return
	}
	if c.nodes[job.nodes[0]].defect == dead {
		job.State = batch.JobNodeFailed
		job.Native = "NODE_FAIL"
		return
	}

	job.starts = time.Now().Add(fakeQueueWait)
	if len(having(frozen)) == 0 {
		job.ends = job.starts.Add(fakeRunTime)
	}
	if len(having(dead)) == 0 && len(having(killsJobs)) == 0 {
		job.reports = c.reports(request, job.nodes)
	}
	for _, node := range having(dead) {
		job.tail += "srun: error: Task launch for StepId=1.0 failed on node " + node + ": Communication connection failure\n"
	}
	if crashed := having(crashes); len(crashed) > 0 {
		job.tail += "srun: error: " + hostlist.Fold(crashed) + ": task 1: Exited with exit code 1\n"
	}
	status := 0
	if len(having(sound)) < len(job.nodes) {
		status = 1
	}
	job.tail += fmt.Sprintf("hpcanary %s end %d 11\n", job.token, status)
}

func (c *fakeCluster) reports(request agent.Job, nodes []string) string {
	var text strings.Builder
	for place, name := range nodes {
		if c.nodes[name].defect == crashes {
			continue
		}
		_ = agent.WriteReport(&text, request.Token, agent.Report{Node: name})
		if c.nodes[name].defect == frozen {
			continue
		}
		for i, task := range request.Tasks {
			report := agent.Report{Node: name, Task: &i, Results: c.measure(task, nodes, place)}
			_ = agent.WriteReport(&text, request.Token, report)
		}
	}
	return text.String()
}

// measure runs a task on the node at one place of a job.
func (c *fakeCluster) measure(task payload.Task, nodes []string, place int) []results.Result {
	node := c.nodes[nodes[place]]
	own := results.Result{Target: nodes[place], Finding: fault.Pass("")}
	var pairs []results.Result
	switch {
	case task.Storage != nil:
		own.Seconds = node.storageSeconds[min(node.storageTests, len(node.storageSeconds)-1)]
		node.storageTests++
		if node.storageFault != "" {
			own.Finding = fault.Fail(node.storageFault, "", "planted").Finding
		}
	case task.Fabric != nil:
		for _, pair := range task.Fabric.Pairs {
			if pair[0] == place && c.nodes[nodes[pair[1]]].defect == sound {
				pairs = append(pairs, c.measurePair(nodes[place], nodes[pair[1]]))
			}
		}
	default:
		own.Notes.Set(results.NoteKernel, node.kernel)
		own.Notes.Set(results.NoteMemory, node.memory)
	}
	return append([]results.Result{own}, pairs...)
}

func (c *fakeCluster) measurePair(a, b string) results.Result {
	pair := results.Result{Target: results.LinkName(a, b), Finding: fault.Pass("")}
	bandwidth := min(c.nodes[a].bandwidth, c.nodes[b].bandwidth)
	if c.slowLinks[pair.Target] || c.slowLinks[results.LinkName(c.nodes[a].group, c.nodes[b].group)] {
		bandwidth /= 10
	}
	pair.Values.Set("bandwidth", bandwidth)
	return results.WithScope(pair, results.ScopeLink)
}
