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
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// JournalName stands in for the check's name in the journal's entries of a sweep.
const JournalName = "(sweep)"

const (
	// inventory stands in for the check of a job's first task, which describes the node.
	inventory      = -1
	inventoryLimit = 5 * time.Second
)

// endedJob is a chunk, with the outcome of its job.
type endedJob struct {
	*chunk
	// taskChecks holds the check of each of the job's tasks.
	taskChecks []int
	canary.Outcome
}

// runJobs starts jobs, within the bounds, until none is left to start or to wait for.
func (r *run) runJobs(ctx context.Context) {
	endings := make(chan endedJob)
	for {
		for r.goesOn(ctx) && r.mayStartAnother() {
			next := r.nextChunk()
			if next == nil {
				break
			}
			order, taskChecks := r.orderFor(next)
			r.noteStart(next, order.Job)
			go func() {
				process.Pause(ctx, next.pause)
				outcome := r.Cluster.RunChunk(ctx, order)
				endings <- endedJob{chunk: next, taskChecks: taskChecks, Outcome: outcome}
			}()
		}
		r.reportProgress()
		if r.inFlight == 0 {
			return
		}
		ended := <-endings
		r.inFlight--
		for _, node := range ended.nodes {
			node.inJob = false
		}
		r.recordJob(ended, ctx.Err() != nil)
	}
}

// mayStartAnother lets jobs go one at a time until one has worked, so that whatever is wrong with all of them is met only once.
func (r *run) mayStartAnother() bool {
	return r.inFlight < r.mostInFlight && (r.hasWorked || r.inFlight == 0)
}

// noteStart counts a job as in flight. It halts a sweep that has needed far more jobs than a sound machine would.
func (r *run) noteStart(c *chunk, request agent.Job) {
	const (
		spareJobs    = 64
		jobsPerChunk = 4
	)
	job := Job{Queue: c.queue, NodeList: request.NodeList, Nodes: request.Nodes, Walltime: request.Walltime}
	for _, check := range c.checks {
		job.Checks = append(job.Checks, r.Checks[check].Name)
	}
	r.jobs = append(r.jobs, job)
	c.number = len(r.jobs)
	r.inFlight++
	for _, node := range c.nodes {
		node.inJob = true
	}

	chunks := max(len(r.nodes)/r.queues[c.queue].width, r.chunksDone) + len(r.queues)
	if len(r.jobs) >= spareJobs+jobsPerChunk*chunks {
		const format = "the sweep stopped after %d jobs, to spare the batch system; mend what has failed, and use --rerun"
		r.halted = untested(fmt.Sprintf(format, len(r.jobs)))
	}
}

func (r *run) reportProgress() {
	var chosen, done, failed int
	for _, node := range r.nodes {
		if !node.chosen {
			continue
		}
		chosen++
		if !node.lacksResult() {
			done++
		}
		if node.hasFailed() {
			failed++
		}
	}
	const format = "%d of %d nodes done, %d failed; jobs: %d in flight, %d in all"
	r.Progress(fmt.Sprintf(format, done, chosen, failed, r.inFlight, len(r.jobs)))
}

// longestRun is how long a job can take once it has started.
func (r *run) longestRun(checks []int, nodes int) time.Duration {
	total := r.timeout + inventoryLimit
	for _, check := range checks {
		if task := r.Checks[check].Task; task != nil {
			total += task.Longest(nodes)
		}
	}
	return total
}

// walltime is the longest run with a margin, in whole minutes, as far as the policy allows.
func (r *run) walltime(checks []int, nodes int) time.Duration {
	const margin = 15 * time.Second
	roundedUp := (r.longestRun(checks, nodes) + margin + time.Minute).Truncate(time.Minute)
	allowed := cmp.Or(r.bounds.Time, math.MaxInt64)
	return min(roundedUp, allowed)
}

// orderFor makes a chunk's job, and says which check each of its tasks is for.
func (r *run) orderFor(c *chunk) (order canary.Order, taskChecks []int) {
	job := agent.Job{Request: r.request, Step: true}
	job.Queue = r.queues[c.queue].submitAs
	job.Nodes = len(c.nodes)
	job.GPUs = r.gpusFor(c.nodes...)
	job.NodeList = hostlist.Fold(namesOf(c.nodes))
	job.Walltime = r.walltime(c.checks, len(c.nodes))
	job.Tasks = []payload.Task{{Limit: inventoryLimit, Inventory: true}}
	taskChecks = []int{inventory}

	// The fabric goes first, while the nodes are still in step.
	fabric := filter(c.checks, func(check int) bool { return r.Checks[check].isFabric() })
	others := filter(c.checks, func(check int) bool { return !r.Checks[check].isFabric() })
	maxWait := time.Duration(math.MaxInt64)
	for _, check := range slices.Concat(fabric, others) {
		maxWait = min(maxWait, r.Checks[check].MaxWait)
		if !r.Checks[check].isPlain() {
			job.Tasks = append(job.Tasks, r.taskFor(check, c, job.NodeList))
			taskChecks = append(taskChecks, check)
		}
	}
	order = canary.Order{
		Check:    JournalName,
		Job:      job,
		MaxWait:  r.patienceFor(c, maxWait),
		Timeout:  r.timeout,
		Origin:   results.Adhoc,
		Due:      r.Due,
		Progress: func(string) {},
		IsStuck:  stuckTest(job, r.timeout),
		GiveUp:   r.giveUpTest(job, c.nodes[0].suspicion != nil),
	}
	return order, taskChecks
}

// taskFor copies a check's task, and tells it which storage targets to leave out or which pairs to measure.
func (r *run) taskFor(check int, c *chunk, nodeList string) payload.Task {
	task := *r.Checks[check].Task
	if task.Storage != nil {
		task.Storage = new(*task.Storage)
		for _, target := range r.storageTargets[check] {
			if target.Status != results.Unknown {
				task.Storage.Covered = append(task.Storage.Covered, target.Target)
			}
		}
	}
	if task.Fabric != nil {
		task.Fabric = new(*task.Fabric)
		// The task knows a node by its place in the host list.
		places, _ := hostlist.Expand(nodeList) // it was folded here
		for _, pair := range c.pairsOrRing() {
			placed := payload.Pair{slices.Index(places, pair[0]), slices.Index(places, pair[1])}
			task.Fabric.Pairs = append(task.Fabric.Pairs, placed)
		}
	}
	return task
}

func (c *chunk) pairsOrRing() (pairs []NodePair) {
	if len(c.pairs) > 0 {
		return c.pairs
	}
	for _, pair := range payload.Ring(len(c.nodes)) {
		pairs = append(pairs, NodePair{c.nodes[pair[0]].Name, c.nodes[pair[1]].Name})
	}
	return pairs
}

// giveUpTest returns Order.GiveUp, which ends a job's wait when one of its nodes is holding up the others.
// That runs in the job's goroutine, so it reads nothing that changes.
func (r *run) giveUpTest(job agent.Job, isOnSuspect bool) func(*batch.Machine, time.Duration) bool {
	const patience = 45 * time.Second
	inJob := hostlist.Set(job.NodeList)
	return func(machine *batch.Machine, waited time.Duration) bool {
		if isOnSuspect && waited > 2*patience {
			return true
		}
		for _, node := range machine.NodesFor(job.Reservation, job.Walltime) {
			staysBusy := node.State == batch.NodeBusy && waited > patience
			if inJob[node.Name] && (staysBusy || r.obstacle(node, true) != nil) {
				return true
			}
		}
		return false
	}
}

// stuckTest returns Order.IsStuck, which is true once every node has either ended its tasks or outlasted the one that it is on.
// Launch is the time allowed before the first task.
func stuckTest(job agent.Job, launch time.Duration) func([]agent.Report, time.Duration) bool {
	for _, task := range job.Tasks {
		if task.UsesMPI() { // MPI runs before all else
			launch += task.Longest(job.Nodes)
		}
	}
	return func(reports []agent.Report, running time.Duration) bool {
		tasksDone := map[string]int{}
		for _, report := range reports {
			if report.Task != nil {
				tasksDone[report.Node] = max(tasksDone[report.Node], *report.Task+1)
			}
		}
		for node := range hostlist.Set(job.NodeList) {
			done := tasksDone[node]
			if done >= len(job.Tasks) {
				continue
			}
			allowed := launch
			for _, task := range job.Tasks[:done+1] {
				allowed += task.Longest(job.Nodes)
			}
			if running < allowed {
				return false
			}
		}
		return true
	}
}
