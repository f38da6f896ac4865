package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// JournalName stands for the check in the journal's entries of a sweep.
const JournalName = "(sweep)"

// inventory takes the place of a check for the task that describes a node.
const inventory = -1

// flight is a chunk in its job.
type flight struct {
	*chunk
	// tasks holds the check of each of the job's tasks.
	tasks []int
	canary.Outcome
}

// work starts jobs, within the bounds, until none is left to start or wait for.
func (r *run) work(ctx context.Context) {
	landed := make(chan flight)
	for {
		// The first job goes alone, so that whatever is wrong with all of them is met once.
		for r.goesOn(ctx) && r.flying < r.mostJobs && (r.completed || r.flying == 0) {
			next := r.next()
			if next == nil {
				break
			}
			order, tasks := r.order(next)
			r.takeOff(next, order.Job)
			go func() {
				process.Pause(ctx, next.pause)
				landed <- flight{next, tasks, r.Cluster.RunChunk(ctx, order)}
			}()
		}
		r.report()
		if r.flying == 0 {
			return
		}
		ended := <-landed
		r.flying--
		for _, node := range ended.nodes {
			node.inJob = false
		}
		r.absorb(ended, ctx.Err() != nil)
	}
}

func (r *run) takeOff(c *chunk, job agent.Job) {
	record := Job{Queue: c.lane, NodeList: job.NodeList, Nodes: job.Nodes, Walltime: job.Walltime}
	for _, check := range c.checks {
		record.Checks = append(record.Checks, r.Checks[check].Name)
	}
	for _, node := range c.nodes {
		node.inJob = true
	}
	r.flying, r.jobs = r.flying+1, append(r.jobs, record)
	const spareJobs, jobsPerChunk = 64, 4
	if width := r.lanes[record.Queue].width; len(r.jobs) >= spareJobs+jobsPerChunk*(len(r.nodes)/width+len(r.lanes)) {
		r.halted = fault.Unknown(results.ReasonUntested, "", fmt.Sprintf("the sweep stopped after %d jobs, to spare the batch system; mend what has failed, and use --rerun", len(r.jobs)))
	}
}

const inventoryLimit = 5 * time.Second

// longest is how long a job can take once it has started.
func (r *run) longest(checks []int, nodes int) time.Duration {
	total := r.timeout + inventoryLimit
	for _, check := range checks {
		if task := r.Checks[check].Task; task != nil {
			total += task.Longest(nodes)
		}
	}
	return total
}

func (r *run) walltime(checks []int, nodes int) time.Duration {
	const margin = 15 * time.Second
	return min((r.longest(checks, nodes) + margin + time.Minute).Truncate(time.Minute), cmp.Or(r.bounds.Time, math.MaxInt64))
}

func (r *run) order(c *chunk) (order canary.Order, tasks []int) {
	job := agent.Job{Request: r.request, Step: true, Tasks: []payload.Task{{Limit: inventoryLimit, Inventory: true}}}
	job.Queue = r.lanes[c.lane].queue
	job.Nodes = len(c.nodes)
	job.NodeList = hostlist.Fold(namesOf(c.nodes))
	job.Walltime = r.walltime(c.checks, len(c.nodes))
	tasks = []int{inventory}
	maxWait := time.Duration(math.MaxInt64)
	// The fabric goes first, while the nodes are still in step.
	for _, isFabric := range []bool{true, false} {
		for _, check := range c.checks {
			maxWait = min(maxWait, r.Checks[check].MaxWait)
			if r.Checks[check].Task != nil && r.Checks[check].isFabric() == isFabric {
				job.Tasks = append(job.Tasks, r.task(check, c, job.NodeList))
				tasks = append(tasks, check)
			}
		}
	}
	return canary.Order{
		Check: JournalName, Job: job, MaxWait: maxWait, Timeout: r.timeout, Origin: results.Adhoc, Due: r.Due, Progress: func(string) {},
		IsStuck: isStuck(job, r.timeout), GiveUp: r.giveUp(job, c.nodes[0].suspicion != nil),
	}, tasks
}

func (r *run) task(check int, c *chunk, nodeList string) payload.Task {
	task := *r.Checks[check].Task
	if task.Storage != nil {
		task.Storage = new(*task.Storage)
		for _, target := range r.targets[check] {
			if target.Status != results.Unknown {
				task.Storage.Covered = append(task.Storage.Covered, target.Target)
			}
		}
	}
	if task.Fabric == nil {
		return task
	}
	places, _ := hostlist.Expand(nodeList) // it was folded here
	task.Fabric = new(*task.Fabric)
	pairUp := func(a, b string) {
		task.Fabric.Pairs = append(task.Fabric.Pairs, payload.Pair{slices.Index(places, a), slices.Index(places, b)})
	}
	for _, pair := range c.pairs {
		pairUp(pair[0], pair[1])
	}
	if len(c.pairs) == 0 {
		for _, pair := range payload.Ring(len(c.nodes)) {
			pairUp(c.nodes[pair[0]].Name, c.nodes[pair[1]].Name)
		}
	}
	return task
}

// giveUp ends the wait of a job when one of its nodes is holding up the others.
// It runs in the job's goroutine, and so reads nothing that changes.
func (r *run) giveUp(job agent.Job, suspect bool) func(*batch.Machine, time.Duration) bool {
	const patience = 45 * time.Second
	names := hostlist.Set(job.NodeList)
	return func(machine *batch.Machine, waited time.Duration) bool {
		return (suspect && waited > 2*patience) || slices.ContainsFunc(machine.NodesFor(job.Reservation, job.Walltime), func(node batch.Node) bool {
			return names[node.Name] && (r.obstacle(node, true) != nil || (node.State == batch.NodeBusy && waited > patience))
		})
	}
}

// isStuck is true once every node has either ended its tasks or outlasted the one that it is on.
func isStuck(job agent.Job, launch time.Duration) func([]agent.Report, time.Duration) bool {
	for _, task := range job.Tasks {
		if task.Fabric != nil && task.Fabric.Transport == payload.MPI { // it runs before all else
			launch += task.Longest(job.Nodes)
		}
	}
	return func(reports []agent.Report, running time.Duration) bool {
		done := map[string]int{}
		for _, report := range reports {
			if report.Task != nil {
				done[report.Node] = max(done[report.Node], *report.Task+1)
			}
		}
		for node := range hostlist.Set(job.NodeList) {
			allowed := launch
			for _, task := range job.Tasks[:min(done[node]+1, len(job.Tasks))] {
				allowed += task.Longest(job.Nodes)
			}
			if done[node] < len(job.Tasks) && running < allowed {
				return false
			}
		}
		return true
	}
}
