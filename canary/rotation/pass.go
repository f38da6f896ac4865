package rotation

import (
	"context"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/results"
)

// pass is one visit to some nodes. It is the cluster of a sweep, which sees only the nodes that were free.
// While that runs, no other goroutine uses it.
type pass struct {
	checks []*rotatingCheck
	nodes  []*node
	lane   lane
	width  int
	// spare are all the nodes that were free. The topology may need some of them to fill up a job.
	spare []batch.Node

	canaries *canary.Runner
	sighting canary.Sighting
	topology batch.Topology
	patience time.Duration

	began time.Time
	jobs  []passJob
	// found is by check.
	found [][]results.Result
}

// passJob is how one job went.
type passJob struct {
	results.Finding
	nodes       int
	submitted   time.Time
	started     bool
	waited, ran time.Duration
}

// startPass books the calls of its first job, and does nothing if the budget has none to spare.
func (r *Rotation) startPass(ctx context.Context, next *pass, ended chan<- *pass) {
	const longestPass = 30 * time.Minute
	topology, isKnown := r.canaries.Topology(ctx, r.timeout)
	if !isKnown || !r.canaries.BookRotationJob(ctx) {
		return
	}
	next.topology = topology
	next.canaries = r.canaries
	next.sighting = r.sighting
	next.patience = r.pace.lanes[next.lane].patience()
	next.began = time.Now()
	var names []string
	for _, chosen := range next.nodes {
		chosen.inPass = true
		names = append(names, chosen.Name)
	}
	planned := sweep.Sweep{
		Cluster:    next,
		Settings:   r.settings,
		Choice:     sweep.Choice(hostlist.Fold(names)),
		Due:        next.began.Add(longestPass),
		IsRotation: true,
		Progress:   func(string) {},
	}
	for _, check := range next.checks {
		planned.Checks = append(planned.Checks, check.Check.Check)
	}
	r.passes++
	go func() {
		defer func() { ended <- next }()
		defer fault.Catch(r.log, func(*fault.Error) { next.found = make([][]results.Result, len(next.checks)) })
		next.found = planned.Run(ctx).Targets
	}()
}

// Layout gives the spare nodes, with those that are planned as idle.
func (p *pass) Layout(context.Context, time.Duration) (*batch.Machine, agent.Bounds, error) {
	machine := &batch.Machine{Queues: p.sighting.Machine.Queues, Reservations: p.sighting.Machine.Reservations, Topology: p.topology}
	names := map[*batch.NodeSet][]string{}
	for _, spare := range p.spare {
		names[spare.Set] = append(names[spare.Set], spare.Name)
	}
	for set, nodes := range names {
		free := *set
		free.Names = hostlist.Fold(nodes)
		if free.Planned {
			free.State = batch.NodeIdle
		}
		machine.NodeSets = append(machine.NodeSets, free)
	}
	return machine, agent.Bounds{Nodes: p.width, Jobs: 1, Time: p.sighting.Bounds.Time}, nil
}

// RunChunk runs a job that gives way to all others. Each after the first must wait for the budget.
func (p *pass) RunChunk(ctx context.Context, order canary.Order) canary.Outcome {
	const mostJobs = 8
	if len(p.jobs) >= mostJobs || (len(p.jobs) > 0 && !p.canaries.AwaitRotationJob(ctx)) {
		return canary.Outcome{Job: fault.Result(fault.Unknown(results.ReasonUntested, "", "no more jobs could be spared"))}
	}
	order.Check = canary.RotationName
	order.Origin = results.Scheduled
	order.Patience = p.patience
	submitted := time.Now()
	outcome := p.canaries.RunChunk(ctx, order)
	waitSeconds, _ := outcome.Job.Phases.Get(results.PhaseQueue)
	waited := time.Duration(waitSeconds * float64(time.Second))
	p.jobs = append(p.jobs, passJob{
		Finding:   outcome.Job.Finding,
		nodes:     order.Job.Nodes,
		submitted: submitted,
		started:   outcome.Started,
		waited:    waited,
		ran:       time.Since(submitted) - waited,
	})
	return outcome
}

func (p *pass) hasHung() bool {
	return slices.ContainsFunc(slices.Concat(p.found...), func(result results.Result) bool { return result.Reason == results.ReasonHung })
}

// endPass records what a pass has shown. A node of which it could not tell is only tried again later.
func (r *Rotation) endPass(ctx context.Context, done *pass) {
	r.passes--
	if ctx.Err() != nil {
		return
	}
	r.pace.learn(done, r.step)
	whyMissed := map[string]results.Reason{}
	for i, check := range done.checks {
		var known []results.Result
		for _, result := range done.found[i] {
			if launcher, wasCalled := result.Notes.Get(results.NoteLauncher); wasCalled {
				check.launcher = launcher
			}
			if result.Status == results.Unknown {
				whyMissed[result.Target] = result.Reason
				continue
			}
			if done.isBesideOtherWork(result.Target) {
				result.Notes.Set(results.NoteBeside, "yes")
			}
			known = append(known, result)
		}
		if len(known) > 0 {
			r.engine.Record(ctx, check.Name, known, time.Since(done.began))
		}
	}
	for _, chosen := range done.nodes {
		why, wasMissed := whyMissed[chosen.Name]
		chosen.inPass = false
		chosen.tried = time.Now()
		chosen.wasRefused = why == results.ReasonRejected
		chosen.misses++
		if !wasMissed && len(done.found[0]) > 0 {
			chosen.misses = 0
		}
	}
	r.loadCoverage()
}

func (p *pass) isBesideOtherWork(name string) bool {
	return slices.ContainsFunc(p.spare, func(spare batch.Node) bool { return spare.Name == name && laneOf(spare) == besideLane })
}
