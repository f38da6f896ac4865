// Package sweep tests many nodes through the batch system, and narrows what goes wrong down to a node or a link.
// It also decides, from the results of a run, whether the machine can be opened to users. docs/test-after-maintenance.md has the rules.
//
// Start at Sweep.Run. A sweep chooses its nodes (nodes.go), cuts them into chunks (chunks.go) that may share a job
// (fitting.go, refusals.go), runs each chunk (dispatch.go, watch.go) and records the reports (record.go). It then finds the node that
// broke a job (recover.go), and measures again what was slow (followup.go). The go/no-go decision starts at Decide.
//
// This package is not a stable API.
package sweep

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Cluster runs a sweep's jobs. The real one is a canary.Runner.
type Cluster interface {
	Layout(ctx context.Context, timeout time.Duration) (*batch.Machine, agent.Bounds, error)
	RunChunk(ctx context.Context, order canary.Order) canary.Outcome
}

// Check is a check that can run on every node.
type Check struct {
	Name    string
	Request batch.Request
	// Task is nil for a plain canary.
	Task             *payload.Task
	Limits           []health.Limit
	MaxWait, Timeout time.Duration
	Speeds           []Speed
}

func (c Check) isPlain() bool   { return c.Task == nil }
func (c Check) isFabric() bool  { return c.Task != nil && c.Task.Fabric != nil }
func (c Check) isStorage() bool { return c.Task != nil && c.Task.Storage != nil }
func (c Check) isOfGPUs() bool  { return c.Task != nil && c.Task.GPU != nil }

// mayHang is true of a check that can leave a process stuck on each node that it is tried on.
func (c Check) mayHang() bool { return c.isStorage() || c.isOfGPUs() }

// gpuWish says which GPUs its jobs should get.
func (c Check) gpuWish(dialect batch.Dialect) batch.GPUWish {
	if c.isPlain() {
		return batch.GPUWish{}
	}
	job := agent.Job{Request: c.Request, Tasks: []payload.Task{*c.Task}}
	return job.GPUWish(dialect)
}

// SharesJobsWith reports whether the two checks ask the same of the batch system.
// A check that needs GPUs has jobs of its own, so that it holds them no longer than it must.
func (c Check) SharesJobsWith(other Check) bool {
	if (!c.isPlain() && c.Task.UsesGPUs()) || (!other.isPlain() && other.Task.UsesGPUs()) {
		return false
	}
	a, b := c.Request, other.Request
	return a.Queue == b.Queue && a.Reservation == b.Reservation && slices.Equal(a.Args, b.Args)
}

// Sweep is a set of checks that share their jobs, and the nodes to run them on.
type Sweep struct {
	Cluster  Cluster
	Settings *config.Cluster
	Checks   []Check
	Choice   Choice
	// Due is when no more jobs are started or waited for.
	Due time.Time
	// Earlier holds, by check, the results of an earlier run. Only what did not pass in that run is tested again.
	Earlier map[string][]results.Result
	// IsRotation makes it a pass of the rotation over a machine that is in use. It then has as few and as short jobs as it can,
	// and leaves it to the checks' baselines to say which nodes are unlike their peers.
	IsRotation bool
	// Prefer sorts nodes for a choice by number, the most wanted first.
	Prefer   func(nodes []string)
	Progress func(doing string)
}

// Outcome is what a sweep found.
type Outcome struct {
	// Targets holds the results of each check, in the order of Sweep.Checks. Those that have a Start are from the earlier run.
	Targets [][]results.Result
	// Failure, if set, kept every node from being tested.
	Failure *fault.Error
	// Nodes is a host list of all the nodes that could have been chosen.
	Nodes string
	Jobs  []Job
	// IsOthers means that other sweeps have all of the chosen nodes, so that these checks have nothing to say.
	IsOthers bool
}

// Job describes a job that a sweep submitted.
type Job struct {
	Checks   []string      `json:"checks"`
	Queue    string        `json:"queue"`
	NodeList string        `json:"node_list"`
	Nodes    int           `json:"nodes"`
	Walltime time.Duration `json:"-"`
}

// run is a sweep under way. One goroutine uses it. It refers to a check by its index in Checks.
type run struct {
	Sweep
	dialect batch.Dialect
	request batch.Request
	gpus    batch.GPUWish
	// timeout is the longest of the checks' timeouts.
	timeout time.Duration
	bounds  agent.Bounds
	// machine is as it was at the start.
	machine *batch.Machine
	// placers has what its topology means for the sweep's jobs in each queue.
	placers      map[string]*batch.Placer
	usersPlacers map[usersJob]*batch.Placer

	// nodes are in the order of their groups.
	nodes  []*node
	byName map[string]*node
	queues map[string]*batchQueue
	// fabrics has an entry for each fabric check.
	fabrics map[int]*fabricState
	// storageTargets holds each storage check's results for its storage targets.
	storageTargets map[int][]results.Result
	guard          hangGuard

	// pending are the chunks that go before any fresh one: retries and follow-ups.
	pending []*chunk
	// inFlight are in the order in which they were started.
	inFlight     []*chunk
	mostInFlight int
	jobs         []Job
	// jobSeconds holds how long each job that worked has taken, with its wait.
	jobSeconds []float64
	followUps
	// chunksDone counts the jobs that have tested some node for the first time.
	chunksDone int
	// longestWait is the longest that a job which started has been in the queue.
	longestWait time.Duration
	// refusal describes the last job that the batch system would not run.
	refusal string
	// hasWorked means that some job has got as far as its nodes' reports, so jobs can work at all.
	hasWorked bool
	// failedAlone counts the nodes that failed a job of their own.
	failedAlone int
	// halted is why no more jobs are started, once that is so.
	halted *fault.Error
}

// fabricState is what is known in one fabric check.
type fabricState struct {
	*LinkMap
	// launchFailure is the finding of the last MPI launch that measured nothing, and launchFailures counts such launches.
	launchFailure  *results.Finding
	launchFailures int
}

// neverLaunched reports whether a launch has failed, and none has given a good pair.
func (f *fabricState) neverLaunched() bool { return f.launchFailure != nil && !f.HasGoodPair() }

// Run returns a result for every chosen node, whatever happens to its jobs.
func (s Sweep) Run(ctx context.Context) Outcome {
	r := newRun(s)
	if err := r.findNodes(ctx); err != nil {
		return Outcome{Targets: make([][]results.Result, len(s.Checks)), Failure: fault.From(err)}
	}
	r.started = time.Now()
	r.runJobs(ctx)
	return r.outcome()
}

func newRun(s Sweep) *run {
	dialect, _ := batch.Find(s.Settings.Batch)
	r := &run{
		Sweep:          s,
		dialect:        dialect,
		request:        s.Checks[0].Request,
		gpus:           s.Checks[0].gpuWish(dialect),
		byName:         map[string]*node{},
		queues:         map[string]*batchQueue{},
		placers:        map[string]*batch.Placer{},
		usersPlacers:   map[usersJob]*batch.Placer{},
		fabrics:        map[int]*fabricState{},
		storageTargets: map[int][]results.Result{},
		guard:          hangGuard{},
		followUps:      followUps{hasNews: true, retests: map[checkOnTarget]int{}},
		mostInFlight:   s.Settings.SweepJobs,
	}
	for i, check := range s.Checks {
		r.timeout = max(r.timeout, check.Timeout)
		if check.isFabric() {
			r.fabrics[i] = &fabricState{LinkMap: NewLinkMap(r.placeOf, check.Limits)}
			r.fabrics[i].isSparing = s.IsRotation
		}
	}
	return r
}

// findNodes asks for the machine, and chooses the nodes to test.
func (r *run) findNodes(ctx context.Context) error {
	r.Progress("asking for the nodes")
	machine, bounds, err := r.Cluster.Layout(ctx, r.timeout)
	if err != nil {
		return err
	}
	if err := r.checkRequest(machine); err != nil {
		return err
	}
	r.machine = machine
	r.bounds = bounds
	r.mostInFlight = min(r.mostInFlight, cmp.Or(bounds.Jobs, r.mostInFlight))
	r.listNodes(machine)
	r.chooseNodes()
	r.keepEarlierResults()
	return nil
}

// goesOn reports whether more jobs may be started. It halts a sweep that was stopped or is due.
func (r *run) goesOn(ctx context.Context) bool {
	isOver := ctx.Err() != nil || !time.Now().Before(r.Due)
	if isOver && r.halted == nil {
		r.halted = untested("the sweep was stopped, or ran out of time, before its turn")
	}
	return r.halted == nil
}

func untested(why string) *fault.Error { return fault.Unknown(results.ReasonUntested, "", why) }

// isFromEarlierRun goes by the result's Start, which only the engine sets, after the sweep.
func isFromEarlierRun(result results.Result) bool { return !result.Start.IsZero() }
