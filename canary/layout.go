package canary

import (
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/hostlist"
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
	seen := loadMemo[controllerAnswer](r, "layout")
	if seen.Machine == nil || time.Since(seen.At).Abs() > time.Hour {
		seen.Machine, _, _ = r.Layout(ctx, timeout) // without groups, pairs and nodes can still be named
	}
	if seen.Machine == nil {
		return nil
	}
	return seen.Machine.Groups
}
