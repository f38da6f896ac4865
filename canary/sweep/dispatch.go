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

// jobNews is a chunk, with what has come of its job so far.
type jobNews struct {
	*chunk
	// taskChecks holds the check of each of the job's tasks.
	taskChecks []int
	// Outcome has only the Reports, until the job has ended.
	canary.Outcome
	hasEnded bool
}

// runJobs starts jobs, within the bounds, until none is left to start or to wait for.
func (r *run) runJobs(ctx context.Context) {
	allNews := make(chan jobNews)
	for {
		r.startJobs(ctx, allNews)
		if r.mayFollowUp() && r.goesOn(ctx) {
			r.followUp(ctx)
			continue
		}
		r.reportProgress()
		if len(r.inFlight) == 0 {
			return
		}
		var allAreLate <-chan time.Time
		if wait := r.untilAllAreLate(); wait > 0 {
			allAreLate = time.After(wait)
		}
		select {
		case <-allAreLate:
		case news := <-allNews:
			r.takeNews(news, ctx.Err() != nil)
		}
	}
}

func (r *run) startJobs(ctx context.Context, allNews chan<- jobNews) {
	for r.goesOn(ctx) && r.mayStartAnother() {
		next := r.nextChunk()
		if next == nil {
			return
		}
		order, taskChecks := r.orderFor(next)
		r.noteStart(next, order.Job)
		test := newStuckTest(order.Job, r.timeout)
		order.Watch = func(reports []agent.Report, running time.Duration) (isStuck bool) {
			isStuck = test.isStuck(reports, running)
			allNews <- jobNews{chunk: next, taskChecks: taskChecks, Outcome: canary.Outcome{Reports: reports}}
			return isStuck
		}
		go func() {
			process.Pause(ctx, next.pause)
			outcome := r.Cluster.RunChunk(ctx, order)
			allNews <- jobNews{chunk: next, taskChecks: taskChecks, Outcome: outcome, hasEnded: true}
		}()
	}
}

func (r *run) takeNews(news jobNews, wasStopped bool) {
	if !news.hasEnded {
		r.recordFinishedNodes(news)
		return
	}
	r.inFlight = slices.DeleteFunc(r.inFlight, func(c *chunk) bool { return c == news.chunk })
	for _, node := range news.nodes {
		node.inJob = false
	}
	if news.Job.Status.Up() {
		r.jobSeconds = append(r.jobSeconds, time.Since(news.began).Seconds())
	}
	r.hasNews = true
	r.recordJob(news, wasStopped)
}

// mayStartAnother lets jobs go one at a time until one has worked, so that whatever is wrong with all of them is met only once.
func (r *run) mayStartAnother() bool {
	return len(r.inFlight) < r.mostInFlight && (r.hasWorked || len(r.inFlight) == 0)
}

// untilAllAreLate is how long it is until every job in flight has taken twice as long as most do.
// Such a job is probably waiting for one bad node, and the rest of the sweep need not wait with it.
func (r *run) untilAllAreLate() time.Duration {
	const soonest = 10 * time.Second
	if len(r.inFlight) == 0 {
		return 0
	}
	if len(r.jobSeconds) == 0 {
		return time.Hour
	}
	usual := time.Duration(median(r.jobSeconds) * float64(time.Second))
	youngest := r.inFlight[len(r.inFlight)-1]
	return max(2*usual, soonest) - time.Since(youngest.began)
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
	c.began = time.Now()
	c.recorded = map[*node]bool{}
	r.inFlight = append(r.inFlight, c)
	for _, node := range c.nodes {
		node.inJob = true
	}
	c.isFresh = slices.ContainsFunc(c.nodes, func(node *node) bool { return node.chosen && node.lacksResult() })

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
	r.Progress(fmt.Sprintf(format, done, chosen, failed, len(r.inFlight), len(r.jobs)))
}

// longestRun is how long a job can take once it has started.
func (r *run) longestRun(checks []int, nodes int) time.Duration {
	total := r.timeout + inventoryLimit
	for _, check := range checks {
		total += r.taskOf(check).Longest(nodes)
	}
	return total
}

// walltime is the longest run with a margin, in whole minutes, as far as the policy allows.
func (r *run) walltime(checks []int, nodes int) time.Duration {
	const margin = 15 * time.Second
	roundedUp := (r.longestRun(checks, nodes) + margin + time.Minute).Truncate(time.Minute)
	if r.IsRotation && nodes > 1 {
		roundedUp = r.backfillTime(checks, nodes)
	}
	allowed := cmp.Or(r.bounds.Time, math.MaxInt64)
	return min(roundedUp, allowed)
}

// backfillTime is a short walltime, with which a job fits into more gaps. Tests of storage and of the fabric over TCP
// take seconds unless they meet a fault, so it allows for only one of those to take its longest.
func (r *run) backfillTime(checks []int, nodes int) time.Duration {
	const margin = 15 * time.Second
	var longestQuick, others time.Duration
	for _, check := range checks {
		switch task := r.taskOf(check); {
		case r.Checks[check].isPlain():
		case task.Storage != nil, task.Fabric != nil && !task.UsesMPI():
			longestQuick = max(longestQuick, task.Longest(nodes))
		default:
			others += task.Longest(nodes)
		}
	}
	return (longestQuick + others + margin + time.Minute - 1).Truncate(time.Minute)
}

// taskOf returns a copy of a check's task, which is zero for a plain canary.
func (r *run) taskOf(check int) (task payload.Task) {
	if !r.Checks[check].isPlain() {
		task = *r.Checks[check].Task
	}
	if task.Storage != nil {
		task.Storage = new(*task.Storage)
		task.Storage.Staggered = r.IsRotation
	}
	return task
}

// orderFor makes a chunk's job, and says which check each of its tasks is for.
func (r *run) orderFor(c *chunk) (order canary.Order, taskChecks []int) {
	job := agent.Job{Request: r.request, Step: true, Rotation: r.IsRotation}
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
		GiveUp:   r.giveUpTest(job, c.nodes[0].suspicion != nil),
	}
	return order, taskChecks
}

// taskFor copies a check's task, and tells it which storage targets to leave out or which pairs to measure.
func (r *run) taskFor(check int, c *chunk, nodeList string) payload.Task {
	task := r.taskOf(check)
	if task.Storage != nil {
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
