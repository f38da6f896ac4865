package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/remote"
)

// The assumptions of the busy machine, which docs/figures.md repeats.
const (
	simCycle      = 30 * time.Second
	simQueueDepth = 10
	simLongestJob = 24 * time.Hour
)

// busyMachine adds users, and a scheduler with backfill, to the simulator. Its jobs come after all of theirs.
type busyMachine struct {
	*simulator
	users *rand.Rand
	nodes []busyNode
	// queue holds the users' waiting jobs, and ours the canaries', each oldest first.
	queue []usersJob
	ours  []agent.Job
	// onSpell is told of each time in which a node had no user's job.
	onSpell func(node string, from, to time.Time)

	usersSeconds, ourSeconds float64
	submits, cancels         int
}

type busyNode struct {
	name string
	// ends is when its job does, and limit when the scheduler expects that.
	ends, limit time.Time
	// freeSince is when its last user's job ended.
	freeSince time.Time
	isPlanned bool
}

type usersJob struct {
	nodes       int
	runs, limit time.Duration
}

func newBusyMachine(seed uint64, nodes int) *busyMachine {
	m := &busyMachine{simulator: newSimulator(seed, nodes, 23, 0, 0), users: rand.New(rand.NewPCG(seed, 95))}
	m.onSpell = func(string, time.Time, time.Time) {}
	for i := range nodes {
		m.nodes = append(m.nodes, busyNode{name: fmt.Sprintf("n%04d", i)})
	}
	for at := -2 * simLongestJob; at < 0; at += simCycle { // so that it starts as it goes on
		m.schedule(time.Now().Add(at))
	}
	m.usersSeconds = 0
	return m
}

// nextUsersJob is mostly narrow, and now and then a sixth of the machine. Half of them take less than two hours.
func (m *busyMachine) nextUsersJob() usersJob {
	widest := math.Log(float64(len(m.nodes)) / 6)
	runs := time.Duration(float64(2*time.Hour) * math.Exp(1.4*m.users.NormFloat64()))
	runs = min(max(runs, time.Minute), simLongestJob)
	return usersJob{
		nodes: int(math.Exp(widest * math.Pow(m.users.Float64(), 2))),
		runs:  runs,
		limit: min(time.Duration(float64(runs)*(1+2*m.users.Float64())), simLongestJob),
	}
}

func (m *busyMachine) idle(now time.Time, canUse func(*busyNode) bool) (nodes []*busyNode) {
	for i := range m.nodes {
		if node := &m.nodes[i]; !node.ends.After(now) && canUse(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func anyNode(*busyNode) bool { return true }

// schedule is one cycle. The first job that cannot start has nodes planned for it, and the others may not delay it.
func (m *busyMachine) schedule(now time.Time) {
	for len(m.queue) < simQueueDepth {
		m.queue = append(m.queue, m.nextUsersJob())
	}
	for len(m.queue) > 0 && m.startUsersJob(m.queue[0], m.idle(now, anyNode), now) {
		m.queue = m.queue[1:]
	}
	if len(m.queue) == 0 {
		return
	}
	plannedStart := m.plan(m.queue[0].nodes, now)
	usableFor := func(limit time.Duration) []*busyNode {
		return m.idle(now, func(node *busyNode) bool { return !node.isPlanned || now.Add(limit).Before(plannedStart) })
	}
	others := slices.DeleteFunc(m.queue[1:], func(job usersJob) bool { return m.startUsersJob(job, usableFor(job.limit), now) })
	m.queue = m.queue[:1+len(others)]
	m.ours = slices.DeleteFunc(m.ours, func(job agent.Job) bool { return m.startOurJob(job, usableFor(job.Walltime), now) })
}

// plan marks the nodes that will be free soonest, and says when all of them will.
func (m *busyMachine) plan(count int, now time.Time) time.Time {
	freeIn := func(node *busyNode) time.Duration {
		if node.ends.After(now) {
			return node.limit.Sub(now)
		}
		return 0
	}
	waits := make([]time.Duration, len(m.nodes))
	for i := range m.nodes {
		waits[i] = freeIn(&m.nodes[i])
	}
	slices.Sort(waits)
	for i := range m.nodes {
		m.nodes[i].isPlanned = freeIn(&m.nodes[i]) <= waits[count-1]
	}
	return now.Add(waits[count-1])
}

func (m *busyMachine) startUsersJob(job usersJob, usable []*busyNode, now time.Time) bool {
	if len(usable) < job.nodes {
		return false
	}
	for _, node := range usable[:job.nodes] {
		m.onSpell(node.name, node.freeSince, now)
		node.ends = now.Add(job.runs)
		node.limit = now.Add(job.limit)
		node.freeSince = node.ends
	}
	return true
}

func (m *busyMachine) startOurJob(job agent.Job, usable []*busyNode, now time.Time) bool {
	if named := hostlist.Set(job.NodeList); len(named) > 0 {
		usable = slices.DeleteFunc(usable, func(node *busyNode) bool { return !named[node.name] })
	}
	if len(usable) < job.Nodes {
		return false
	}
	var names []string
	for _, node := range usable[:job.Nodes] {
		names = append(names, node.name)
	}
	job.NodeList = hostlist.Fold(names)
	m.submit(job)
	ends := m.jobs[job.Token].ends
	for _, node := range usable[:job.Nodes] {
		node.ends = ends
		node.limit = now.Add(job.Walltime)
		m.ourSeconds += ends.Sub(now).Seconds()
	}
	return true
}

// run lets the scheduler work for that long.
func (m *busyMachine) run(span time.Duration) {
	for range span / simCycle {
		time.Sleep(simCycle)
		m.mu.Lock()
		now := time.Now()
		m.schedule(now)
		for _, node := range m.nodes {
			if node.freeSince.After(now) {
				m.usersSeconds += simCycle.Seconds()
			}
		}
		m.mu.Unlock()
	}
}

func (m *busyMachine) Call(ctx context.Context, node remote.Node, timeout time.Duration, request agent.Request) (agent.Reply, error) {
	if request.Submit == nil && request.Survey == nil {
		m.withdraw(request.Remove)
		return m.simulator.Call(ctx, node, timeout, request)
	}
	time.Sleep(simRoundTrip)
	m.mu.Lock()
	defer m.mu.Unlock()
	reply := agent.Reply{Calls: 1}
	if job := request.Submit; job != nil {
		m.submits++
		reply.Receipt = &batch.Receipt{ID: strconv.Itoa(m.submits)}
		m.ours = append(m.ours, *job)
		needs := batch.Needs{Queues: []string{"q"}, Required: job.NodeList, Nodes: job.Nodes}
		waiting := batch.Job{Name: batch.NamePrefix + job.Token, State: batch.JobWaiting, Obstacle: batch.ForOthers, Needs: needs}
		m.jobs[job.Token] = &simJob{Job: waiting}
	} else {
		reply = m.answer(*request.Survey)
	}
	m.calls += reply.Calls
	return reply, nil
}

func (m *busyMachine) withdraw(removal *agent.Remove) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if removal != nil && removal.Cancel {
		m.cancels++
		m.ours = slices.DeleteFunc(m.ours, func(job agent.Job) bool { return slices.Contains(removal.Tokens, job.Token) })
	}
}

func (m *busyMachine) answer(survey agent.Survey) (reply agent.Reply) {
	dialect, _ := batch.Find("slurm")
	reply.Calls = survey.Cost(dialect.Costs)
	if survey.Jobs {
		for _, job := range m.jobs {
			reply.Jobs = append(reply.Jobs, job.Job)
		}
	}
	switch {
	case survey.Load:
		reply.Load = &batch.Load{ResponseSeconds: 0.01}
	case survey.Jobs && len(m.ours) == 0:
		reply.Calls = dialect.Costs.Jobs
	case !survey.Boots && !survey.Briefly:
		reply.Machine = m.machine()
	}
	return reply
}

func (m *busyMachine) machine() *batch.Machine {
	const idle, planned, busy = 0, 1, 2
	var names [3][]string
	now := time.Now()
	for _, node := range m.nodes {
		kind := idle
		if node.ends.After(now) {
			kind = busy
		} else if node.isPlanned {
			kind = planned
		}
		names[kind] = append(names[kind], node.name)
	}
	machine := &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true, Default: true}}}
	for kind, set := range []batch.NodeSet{{}, {State: batch.NodeReserved, Planned: true}, {State: batch.NodeBusy, AllocatedCPUs: 128}} {
		set.Names = hostlist.Fold(names[kind])
		set.State = cmp.Or(set.State, batch.NodeIdle)
		set.Queues = []string{"q"}
		set.CPUs = 128
		if set.Names != "" {
			machine.NodeSets = append(machine.NodeSets, set)
		}
	}
	return machine
}
