// Package sweep tests many nodes through the batch system, a chunk to a job, and
// narrows what goes wrong down to a node or a link. docs/sweeps.md tells how.
package sweep

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// Cluster runs a sweep's jobs.
type Cluster interface {
	Layout(ctx context.Context, timeout time.Duration) (*batch.Machine, agent.Bounds, error)
	RunChunk(ctx context.Context, order canary.Order) canary.Outcome
}

// Check is one that can run on every node.
type Check struct {
	Name    string
	Request batch.Request
	// Task is nil for a plain canary.
	Task             *payload.Task
	Limits           []health.Limit
	MaxWait, Timeout time.Duration
	Speeds           []Speed
}

func (c Check) isFabric() bool  { return c.Task != nil && c.Task.Fabric != nil }
func (c Check) isStorage() bool { return c.Task != nil && c.Task.Storage != nil }

// SharesJobsWith reports whether the two ask the same of the batch system.
func (c Check) SharesJobsWith(other Check) bool {
	return c.Request.Queue == other.Request.Queue && c.Request.Reservation == other.Request.Reservation && slices.Equal(c.Request.Args, other.Request.Args)
}

// Sweep is checks that share their jobs.
type Sweep struct {
	Cluster  Cluster
	Settings *config.Cluster
	Checks   []Check
	Choice   Choice
	// Due is when no more jobs are started or waited for.
	Due time.Time
	// Earlier holds, by check, the results of a run of which only what was not up is to be repeated.
	Earlier map[string][]results.Result
	// Prefer sorts nodes for a choice by number.
	Prefer   func(nodes []string)
	Progress func(doing string)
}

// Outcome is what a sweep found.
type Outcome struct {
	// Targets holds each check's results. Those that have a start are from the earlier run.
	Targets [][]results.Result
	// Failure, if set, kept every node from being tested.
	Failure *fault.Error
	// Nodes is a host list of all that could have been chosen.
	Nodes string
	Jobs  []Job
}

// Job is one that a sweep submitted.
type Job struct {
	Checks   []string      `json:"checks"`
	Queue    string        `json:"queue"`
	NodeList string        `json:"node_list"`
	Nodes    int           `json:"nodes"`
	Walltime time.Duration `json:"-"`
}

// run is a sweep under way. One goroutine uses it.
type run struct {
	Sweep
	dialect batch.Dialect
	request batch.Request
	timeout time.Duration
	bounds  agent.Bounds

	// nodes are in the order of their groups.
	nodes  []*node
	byName map[string]*node
	lanes  map[string]*lane
	boards map[int]*fabric
	// targets holds each storage check's results for its storage targets.
	targets map[int][]results.Result
	guard   guard

	queued    []*chunk
	flying    int
	mostJobs  int
	jobs      []Job
	completed bool
	// lonely counts the nodes that failed a job by themselves, and halted is why no more jobs are started.
	lonely int
	halted *fault.Error
}

// fabric is one fabric check's state.
type fabric struct {
	*LinkMap
	// misfire is the last launch that measured nothing, and misfires how many did.
	misfire  *results.Finding
	misfires int
}

// Run returns a result for every chosen node, whatever happens.
func (s Sweep) Run(ctx context.Context) Outcome {
	r := &run{
		Sweep: s, request: s.Checks[0].Request, mostJobs: s.Settings.SweepJobs,
		byName: map[string]*node{}, lanes: map[string]*lane{}, boards: map[int]*fabric{}, targets: map[int][]results.Result{}, guard: guard{},
	}
	r.dialect, _ = batch.Find(s.Settings.Batch)
	for i, check := range s.Checks {
		r.timeout = max(r.timeout, check.Timeout)
		if check.isFabric() {
			r.boards[i] = &fabric{LinkMap: NewLinkMap(r.siteOf, check.Limits)}
		}
	}
	s.Progress("asking for the nodes")
	machine, bounds, err := s.Cluster.Layout(ctx, r.timeout)
	r.bounds = bounds
	if err == nil {
		r.mostJobs = min(r.mostJobs, cmp.Or(bounds.Jobs, r.mostJobs))
		err = r.choose(machine)
	}
	if err != nil {
		return Outcome{Targets: make([][]results.Result, len(s.Checks)), Failure: fault.From(err)}
	}
	started := time.Now()
	r.work(ctx)
	if time.Since(started) > 10*time.Second && r.goesOn(ctx) {
		r.lookAgain(ctx)
		r.work(ctx)
	}
	for wave := range bits.Len(uint(len(r.nodes))) + 4 {
		r.followUp(wave)
		if len(r.queued) == 0 || !r.goesOn(ctx) {
			break
		}
		r.work(ctx)
	}
	return r.outcome()
}

func (r *run) goesOn(ctx context.Context) bool {
	if r.halted == nil && (ctx.Err() != nil || !time.Now().Before(r.Due)) {
		r.halted = fault.Unknown(results.ReasonUntested, "", "the sweep was stopped, or ran out of time, before its turn")
	}
	return r.halted == nil
}

func (r *run) siteOf(name string) NodePlace {
	if node := r.byName[name]; node != nil {
		return node.site
	}
	return NodePlace{}
}

func (r *run) outcome() Outcome {
	outcome := Outcome{Jobs: r.jobs}
	var names []string
	for _, node := range r.nodes {
		if node.Set != nil {
			names = append(names, node.Name)
		}
	}
	outcome.Nodes = hostlist.Fold(names)
	lead := max(slices.IndexFunc(r.Checks, func(check Check) bool { return check.Task == nil }), 0)
	for i := range r.Checks {
		found := r.resultsOf(i)
		for at, result := range found {
			if node := r.byName[result.Target]; node != nil && i == lead && result.Start.IsZero() {
				found[at].Notes = slices.Concat(result.Notes, node.facts)
			}
		}
		r.markOutliers(i, found)
		outcome.Targets = append(outcome.Targets, found)
	}
	if !r.completed && r.halted != nil && r.halted.Status == results.Fail {
		outcome.Failure = r.halted
	}
	return outcome
}

// resultsOf lists the chosen nodes' results, and then those of what they share.
func (r *run) resultsOf(check int) []results.Result {
	found := make([]results.Result, 0, len(r.nodes))
	shared := r.targets[check]
	judged := map[string]results.Result{}
	if board := r.boards[check]; board != nil {
		neverRan := board.misfire != nil && !board.Measured()
		for _, result := range board.Results() {
			isMisfire := neverRan && (result.Phase == board.misfire.Phase || result.Reason == results.ReasonUntested)
			switch {
			case results.ScopeOf(result) == results.ScopeNode && (isMisfire || (result.Reason == results.ReasonUntested && board.misfire != nil)):
				result.Finding = fault.Unknown(board.misfire.Reason, "", board.misfire.Message).Finding
				judged[result.Target] = result
			case results.ScopeOf(result) == results.ScopeNode:
				judged[result.Target] = result
			case !isMisfire:
				shared = append(shared, result)
			}
		}
	}
	for _, node := range r.nodes {
		if !node.chosen {
			continue
		}
		result, isJudged := judged[node.Name]
		if own := node.found[check]; own == nil {
			result = fault.Result(r.excuse(node))
		} else if !isJudged || (!own.Start.IsZero() && result.Status != results.Fail) {
			result = *own
		}
		result.Target, result.Notes = node.Name, slices.Clone(result.Notes)
		if node.site.Group != "" {
			result.Notes.Set(results.NoteGroup, node.site.Group)
		}
		found = append(found, result)
	}
	return append(found, shared...)
}

func (r *run) report() {
	chosen := 0
	done := 0
	failed := 0
	for _, node := range r.nodes {
		if node.chosen {
			chosen++
			if !slices.Contains(node.found, nil) {
				done++
			}
			if slices.ContainsFunc(node.found, func(result *results.Result) bool { return result != nil && result.Status == results.Fail }) {
				failed++
			}
		}
	}
	r.Progress(fmt.Sprintf("%d of %d nodes done, %d failed; jobs: %d in flight, %d in all", done, chosen, failed, r.flying, len(r.jobs)))
}
