// Package rotation gets round every compute node within each check's cover time, without being in anybody's way.
//
// It watches the machine (watch.go), works out which free nodes are due (due.go), and tests them in a pass (pass.go).
// A pass is a small sweep, whose jobs have the lowest priority and give up if they do not start soon.
// pace.go learns how wide those should be, and bounds what they cost. cover.go says how far it has got.
//
// This package is not a stable API.
package rotation

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Check is a check that rotates.
type Check struct {
	sweep.Check
	// Cover is the time in which it should get round every node.
	Cover time.Duration
}

// Engine is what a rotation needs of the daemon.
type Engine interface {
	// Obstacle says why the check should have no jobs of the rotation now. It is empty if it may.
	Obstacle(check string) string
	// Suspects lists the nodes that must be tested again to settle a doubt, and those against which a fault stands.
	Suspects(check string) (doubted, faulty []string)
	// Record takes what a pass has found.
	Record(ctx context.Context, check string, found []results.Result, took time.Duration)
}

// Rotation is that of the checks which share their jobs on one cluster. One goroutine uses it.
type Rotation struct {
	canaries *canary.Runner
	settings *config.Cluster
	memory   store.Memory
	engine   Engine
	log      *slog.Logger
	checks   []*rotatingCheck
	// job is what the checks ask of the batch system.
	job     agent.Job
	timeout time.Duration
	// step is how often it looks at the machine while nodes are wanted.
	step time.Duration

	sighting   canary.Sighting
	lookedAt   time.Time
	askedBoots time.Time
	// loadedAt is when the checks' coverage was last read.
	loadedAt time.Time
	// savedAt is that of the last sighting that the standings were made from.
	savedAt time.Time
	nodes   map[string]*node
	pace    pace
	// passes counts those under way.
	passes int
}

// rotatingCheck is a check, with what was last read or written of its memos.
type rotatingCheck struct {
	Check
	coverage        canary.Coverage
	standing        standing
	doubted, faulty map[string]bool
	// hung are the nodes on which it has hung lately.
	hung []string
	// launcher is one that its program has been seen to call, which keeps it out until the config changes or the daemon restarts.
	launcher string
	// obstacle is why it sits out, if it does.
	obstacle string
}

// Group sorts checks of one cluster into those that share their jobs.
func Group(checks []Check) (groups [][]Check) {
	for _, check := range checks {
		at := slices.IndexFunc(groups, func(group []Check) bool { return group[0].SharesJobsWith(check.Check) })
		if at < 0 {
			at = len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], check)
	}
	return groups
}

// New takes one of the groups that Group gives.
func New(
	checks []Check, settings *config.Cluster, canaries *canary.Runner, memory store.Memory, engine Engine, log *slog.Logger,
) *Rotation {
	const looksInCover = 30
	r := &Rotation{canaries: canaries, settings: settings, memory: memory, engine: engine, log: log, step: time.Minute}
	r.nodes = map[string]*node{}
	r.job.Request = checks[0].Request
	for _, check := range checks {
		r.checks = append(r.checks, &rotatingCheck{Check: check, standing: loadStanding(memory, check.Name)})
		r.timeout = max(r.timeout, check.Timeout)
		r.step = min(r.step, max(check.Cover/looksInCover, time.Second))
		if check.Task != nil {
			r.job.Tasks = []payload.Task{*check.Task}
		}
	}
	r.pace = newPace(settings.SweepWidth, r.job.UsesGPUs())
	return r
}

// Run returns once ctx has ended and its passes have. It leaves their jobs in the journal, for the caller to remove.
func (r *Rotation) Run(ctx context.Context) {
	const turnsInStep = 6
	ended := make(chan *pass)
	process.Pause(ctx, r.step)
	turns := time.NewTicker(r.step / turnsInStep)
	defer turns.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case done := <-ended:
			r.endPass(ctx, done)
		case <-turns.C:
			r.takeTurn(ctx, ended)
		}
	}
	for range r.passes {
		<-ended
	}
}

func (r *Rotation) takeTurn(ctx context.Context, ended chan<- *pass) {
	defer r.saveStandings()
	r.watch(ctx)
	isFresh := time.Since(r.sighting.At) < r.step+r.step/4
	if !isFresh || r.passes >= MostPasses || !r.pace.allowsJob(r.jobsPerHour()) {
		return
	}
	next := r.nextPass()
	if next != nil && time.Since(r.loadedAt) > 3*r.step { // a sweep may have tested them since
		r.loadCoverage()
		next = r.nextPass()
	}
	if next != nil {
		r.startPass(ctx, next, ended)
	}
}

// activeChecks are those that do not sit out.
func (r *Rotation) activeChecks() []*rotatingCheck {
	return slices.DeleteFunc(slices.Clone(r.checks), func(check *rotatingCheck) bool { return check.obstacle != "" })
}
