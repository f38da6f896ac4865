package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

type defect int

const (
	healthy defect = iota
	badCable
	cutOff
	unmounted
	corrupting
	hungMount
	frozen // it stops for good at one of its tasks
	dead   // its slurmd is gone, and the controller has not noticed
	defects
)

// The simulator's assumptions, which docs/figures.md repeats.
const (
	simRoundTrip   = 100 * time.Millisecond
	simStart       = 5 * time.Second
	simPayloads    = 10 * time.Second
	simNoticesDead = 300 * time.Second
	simGlitchShare = 0.002
)

// simulator stands in for the agent and for Slurm behind it, in virtual time. It counts calls as sdiag would.
type simulator struct {
	began    time.Time
	groups   map[string]string
	defects  map[string]defect
	badLinks map[string]bool

	mu     sync.Mutex
	random *rand.Rand
	jobs   map[string]*simJob
	calls  int
}

type simJob struct {
	batch.Job
	nodes []string
	// starts and ends are zero for a job that never does.
	starts, reported, ends time.Time
	// reports are what its nodes have written by the time reported, and tail is what follows them when it ends.
	reports, tail string
}

func newSimulator(seed uint64, nodes, groups, badNodes, badLinks int) *simulator {
	s := &simulator{
		began:    time.Now(),
		groups:   map[string]string{},
		defects:  map[string]defect{},
		badLinks: map[string]bool{},
		random:   rand.New(rand.NewPCG(seed, 4)),
		jobs:     map[string]*simJob{},
	}
	group := func(i int) string { return fmt.Sprintf("g%02d", i) }
	for i := range nodes {
		s.groups[fmt.Sprintf("n%04d", i)] = group(i * groups / nodes)
	}
	for len(s.defects) < badNodes {
		s.defects[fmt.Sprintf("n%04d", s.random.IntN(nodes))] = 1 + defect(s.random.IntN(int(defects-1)))
	}
	for len(s.badLinks) < badLinks {
		a := s.random.IntN(groups)
		b := s.random.IntN(groups)
		if a != b {
			s.badLinks[results.LinkName(group(a), group(b))] = true
		}
	}
	return s
}

func (*simulator) Nodes(context.Context, time.Duration) ([]remote.Node, error) {
	return []remote.Node{{}}, nil
}

func (s *simulator) Call(ctx context.Context, _ remote.Node, _ time.Duration, request agent.Request) (reply agent.Reply, err error) {
	time.Sleep(simRoundTrip)
	if follow := request.Follow; follow != nil && !follow.Reports {
		return s.awaitProof(ctx, *follow, request.Limit), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case request.Follow != nil:
		if job := s.jobs[request.Follow.Token]; time.Now().After(job.reported) {
			reply.Proof = &agent.ProofPart{Text: job.reports}
		}
	case request.Submit != nil:
		reply.Receipt = &batch.Receipt{ID: s.submit(*request.Submit)}
		reply.Calls = 1
	case request.Survey != nil:
		reply = s.survey(*request.Survey)
	case request.Remove != nil:
		for _, token := range request.Remove.Tokens {
			delete(s.jobs, token)
			if request.Remove.Cancel {
				reply.Calls += 3
			}
		}
	}
	s.calls += reply.Calls
	return reply, nil
}

// awaitProof returns as soon as the job has written more, as the agent does.
func (s *simulator) awaitProof(ctx context.Context, follow agent.Follow, limit time.Duration) agent.Reply {
	until := time.Now().Add(limit)
	for {
		text := s.proof(follow.Token)
		if len(text) > int(follow.Offset) || time.Now().After(until) || ctx.Err() != nil {
			return agent.Reply{Proof: &agent.ProofPart{Text: text[follow.Offset:], Next: int64(len(text))}}
		}
		process.Pause(ctx, 500*time.Millisecond)
	}
}

func (s *simulator) proof(token string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := s.jobs[token]
	if job.starts.IsZero() || time.Now().Before(job.starts) {
		return ""
	}
	started := fmt.Sprintf("hpcanary %s start %s 1\n", token, job.nodes[0])
	if job.ends.IsZero() || time.Now().Before(job.ends) {
		return started
	}
	return started + job.reports + job.tail
}

// hasNoticed reports whether the controller knows by now which nodes are dead.
func (s *simulator) hasNoticed() bool { return time.Since(s.began) > simNoticesDead }

func (s *simulator) survey(survey agent.Survey) (reply agent.Reply) {
	waiting := false
	for _, job := range s.jobs {
		seen := job.Job
		if seen.State == batch.JobRunning && job.starts.IsZero() && s.hasNoticed() {
			seen.State = batch.JobNodeFailed
			seen.Native = "NODE_FAIL"
		}
		reply.Jobs = append(reply.Jobs, seen)
		waiting = waiting || seen.State == batch.JobWaiting
	}
	reply.Calls = survey.Cost(batch.Costs{Jobs: 2, Machine: 2, Reservations: 1, Groups: 1})
	if survey.Jobs && !waiting {
		reply.Calls = 2
		return reply
	}
	byState := map[batch.NodeState][]string{}
	byGroup := map[string][]string{}
	for node, group := range s.groups {
		state := batch.NodeIdle
		if s.defects[node] == dead && s.hasNoticed() {
			state = batch.NodeSilent
		}
		byState[state] = append(byState[state], node)
		byGroup[group] = append(byGroup[group], node)
	}
	reply.Machine = &batch.Machine{Queues: []batch.Queue{{Name: "q", Open: true, Default: true}}}
	for state, nodes := range byState {
		set := batch.NodeSet{Names: hostlist.Fold(nodes), Queues: []string{"q"}, State: state, CPUs: 128}
		reply.Machine.NodeSets = append(reply.Machine.NodeSets, set)
	}
	for group, nodes := range byGroup {
		reply.Machine.Groups = append(reply.Machine.Groups, batch.Group{Name: group, Nodes: hostlist.Fold(nodes)})
	}
	return reply
}

func (s *simulator) submit(order agent.Job) (id string) {
	nodes, _ := hostlist.Expand(cmp.Or(order.NodeList, "n0000"))
	job := &simJob{nodes: nodes, Job: batch.Job{
		ID:    order.Token[:6],
		Name:  batch.NamePrefix + order.Token,
		State: batch.JobRunning,
		Nodes: order.NodeList,
		Needs: batch.Needs{Queues: []string{"q"}, Required: order.NodeList, Nodes: len(nodes)},
	}}
	s.jobs[order.Token] = job
	first := func(wanted defect) int {
		return slices.IndexFunc(nodes, func(node string) bool { return s.defects[node] == wanted })
	}
	switch at := first(dead); {
	case at >= 0 && s.hasNoticed():
		job.State = batch.JobWaiting
		job.Obstacle = batch.ForNodes
		return job.ID
	case at == 0:
		return job.ID
	case at > 0: // srun gives up on the whole step
		job.starts = time.Now().Add(simStart)
		job.ends = time.Now().Add(simStart + simPayloads)
		s.calls += 2
		job.tail = "srun: error: Task launch for StepId=1.0 failed on node " + nodes[at] + ": Communication connection failure\n"
		job.tail += fmt.Sprintf("hpcanary %s end 1 2\n", order.Token)
		return job.ID
	}
	takes := simPayloads
	if first(hungMount) >= 0 || first(cutOff) >= 0 || first(frozen) >= 0 {
		takes += time.Minute
	}
	job.starts = time.Now().Add(simStart)
	job.reports = s.reports(order, nodes)
	s.calls += 2
	job.reported = job.starts.Add(takes)
	if first(frozen) < 0 {
		job.ends = job.starts.Add(takes)
		job.tail = fmt.Sprintf("hpcanary %s end 0 2\n", order.Token)
	}
	return job.ID
}

func (s *simulator) reports(order agent.Job, nodes []string) string {
	var text strings.Builder
	for place, node := range nodes {
		_ = agent.WriteReport(&text, order.Token, agent.Report{Node: node})
		freezesAt := s.random.IntN(max(len(order.Tasks), 1))
		for i, task := range order.Tasks {
			report := agent.Report{Node: node, Task: &i, Results: []results.Result{{Target: node, Finding: fault.Pass("")}}}
			switch {
			case s.defects[node] == frozen && i >= freezesAt:
				continue
			case bool(task.Inventory):
				report.Results[0].Notes = results.Notes{
					{Name: "kernel", Value: "5.14.0-503"},
					{Name: "os", Value: "Linux 9.5"},
					{Name: "cpus", Value: "256"},
					{Name: "memory", Value: "270GB"},
				}
			case task.Storage != nil:
				report.Results[0] = s.storage(node)
			default:
				for _, link := range linksFrom(place, nodes, task) {
					if a, b := results.LinkEnds(link.Target); s.defects[partnerOf(node, a, b)] != frozen {
						report.Results = append(report.Results, s.pair(a, b))
					}
				}
			}
			_ = agent.WriteReport(&text, order.Token, report)
		}
	}
	return text.String()
}

// noisy scatters a measurement by 5%.
func (s *simulator) noisy(value float64) float64 {
	return value * math.Exp(0.05*s.random.NormFloat64())
}

var storageReasons = map[defect]results.Reason{
	unmounted:  results.ReasonNotMounted,
	corrupting: results.ReasonCorrupt,
	hungMount:  results.ReasonHung,
}

func (s *simulator) storage(node string) results.Result {
	result := results.Result{Target: node, Finding: fault.Pass("1MiB written and read back in /scratch/canary"), Seconds: s.noisy(0.05)}
	if reason := storageReasons[s.defects[node]]; reason != "" {
		result.Finding = fault.Fail(reason, "", "planted").Finding
	} else if s.random.Float64() < simGlitchShare {
		result.Seconds *= 20
	}
	for _, phase := range []string{"mount", "create", "write", "fsync", "read", "compare", "stat", "unlink"} {
		result.Phases.Set(phase, result.Seconds/8)
	}
	result.Values = results.Measures{{Name: "write_rate", Value: s.noisy(1e8)}, {Name: "read_rate", Value: s.noisy(1e8)}}
	result.Notes = results.Notes{
		{Name: "mount", Value: "/scratch"},
		{Name: "fstype", Value: "lustre"},
		{Name: "mount_options", Value: "checksum,flock,lazystatfs,rw"},
	}
	return result
}

func (s *simulator) pair(a, b string) results.Result {
	result := results.WithScope(results.Result{Target: results.LinkName(a, b), Finding: fault.Pass("measured")}, results.ScopeLink)
	bandwidth := s.noisy(12e9)
	hasBadCable := s.defects[a] == badCable || s.defects[b] == badCable
	crossesBadLink := s.badLinks[results.LinkName(s.groups[a], s.groups[b])]
	if hasBadCable || crossesBadLink || s.random.Float64() < simGlitchShare {
		bandwidth /= 10
	}
	result.Values = results.Measures{{Name: "latency", Value: s.noisy(2e-5)}, {Name: "bandwidth", Value: bandwidth}}
	if s.defects[a] == cutOff || s.defects[b] == cutOff {
		result.Finding = fault.Fail(results.ReasonUnreachable, "connect", "planted").Finding
		result.Values = nil
	}
	return result
}

func (*simulator) Programs() ([]batch.Program, error) { return nil, errors.ErrUnsupported }

func partnerOf(node, a, b string) string {
	if node == a {
		return b
	}
	return a
}
