package canary

import (
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// Layout returns the machine as it is now, with its reservations and groups, and what a policy allows.
func (r *Runner) Layout(ctx context.Context, timeout time.Duration) (*batch.Machine, agent.Bounds, error) {
	survey := agent.Survey{Machine: true, Reservations: true, Groups: len(r.settings.Groups) == 0}
	seen, err := r.routine(ctx, Inquiry{Origin: results.Adhoc, Timeout: timeout}, "layout", survey, true)
	return seen.Machine, seen.Bounds, err
}

// Groups returns those of the config, or else the batch system's, which may be an hour old.
func (r *Runner) Groups(ctx context.Context, timeout time.Duration) []batch.Group {
	var groups []batch.Group
	for _, group := range r.settings.Groups {
		groups = append(groups, batch.Group{Name: group.Name, Nodes: hostlist.Fold(group.Nodes)})
	}
	if groups != nil {
		return groups
	}
	seen := recall[view](r, "layout")
	if seen.Machine == nil || time.Since(seen.At).Abs() > time.Hour {
		seen.Machine, _, _ = r.Layout(ctx, timeout) // without groups, pairs and nodes can still be named
	}
	if seen.Machine == nil {
		return nil
	}
	return seen.Machine.Groups
}

// RunChunk runs one job of a sweep on the nodes that it names, and leaves it only
// when ctx ends. It rides out a controller or a login node that fails for a while.
func (r *Runner) RunChunk(ctx context.Context, order Order) (found Outcome) {
	defer fault.Catch(r.log, func(crash *fault.Error) { found = failed(crash) })
	found = r.runChunk(ctx, order)
	found.Refusal = r.readRefusal(found.Job.Finding)
	return found
}

func (r *Runner) runChunk(ctx context.Context, order Order) Outcome {
	r.sweepTidied.Do(func() { _ = r.tidy(ctx, order) }) // what it cannot remove stays in the journal
	life, err := r.submit(ctx, order, order.Job.NodeList)
	if err != nil {
		return failed(err)
	}
	for {
		outcome, ending := life.follow(ctx)
		switch reason := outcome.Job.Reason; {
		case ending == void:
			outcome = failed(life.vanishing())
			outcome.Machine = life.displacedOn
			return outcome
		case ending == judged, ctx.Err() != nil:
			return outcome
		case reason == results.ReasonClosed, reason == results.ReasonMaintenance, reason == results.ReasonStalled, !time.Now().Before(order.Due):
			life.collect(ctx, &outcome)
			life.discard(ctx, false)
			return outcome
		}
		process.Pause(ctx, time.Second)
	}
}

const peekEvery = 20 * time.Second

// peekIfDue reads the nodes' own reports, which costs the controller nothing.
func (l *life) peekIfDue(ctx context.Context) *conclusion {
	if l.nextPeek.IsZero() || time.Now().Before(l.nextPeek) {
		return nil
	}
	if soak := l.order.soak(); soak != nil {
		return l.keepVigil(ctx, soak)
	}
	var soFar Outcome
	running := time.Since(l.startSeen)
	read := l.collect(ctx, &soFar)
	l.nextPeek = time.Now().Add(peekEvery)
	if !read || !l.order.IsStuck(soFar.Reports, running) {
		return nil
	}
	return &conclusion{
		Finding: fault.Fail(results.ReasonTimeout, results.PhaseRun, l.name()+" had not ended after "+units.FormatWholeSeconds(running)).Finding,
	}
}
