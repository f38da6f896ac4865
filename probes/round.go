package probes

import (
	"context"
	"time"

	"hpcanary/canary"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/remote"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Round is what a check needs to run once.
type Round struct {
	// Cluster and Canaries are nil for a check without a cluster.
	Cluster  *remote.Cluster
	Canaries *canary.Runner
	Origin   results.Origin
	// Due is when a check that waits for a job must say how it stands.
	Due      time.Time
	Interval time.Duration
	Progress func(doing string)
	// Limits are the check's own. A probe may need them to tell which node or link is at fault.
	Limits []health.Limit
	// Reservation, if set, takes the place of each job's own.
	Reservation string
	Memory      store.Memory
	// Ledger is that of the check's cluster, if it has one. Zone is for the times in messages.
	Ledger store.Ledger
	Zone   *time.Location
	// Only, if set, are the targets to look at again. The others stand as they were last seen.
	Only []string
	// Aim says where a job should go.
	Aim canary.Aim
}

// timed returns the order as a part of this round.
func (r Round) timed(order canary.Order) canary.Order {
	order.Origin = r.Origin
	order.Due = r.Due
	order.Interval = r.Interval
	order.Progress = r.Progress
	order.Aim = r.Aim
	return order
}

// TaskFinder finds a round's targets, and gives a task for each. Its error is a finding about the whole check.
type TaskFinder = func(context.Context, Round) ([]Task, error)

// always is for targets that are known from the config.
func always(tasks ...Task) TaskFinder {
	return func(context.Context, Round) ([]Task, error) { return tasks, nil }
}

// Task is one observation of a round. The tasks of a round run at once.
type Task struct {
	Target string
	// SelfTimed means that Run keeps to the check's timeout by itself, step by step.
	SelfTimed bool
	Run       func(context.Context) Observation
}

// Observation is what a task saw. The engine fills in who saw it and when.
type Observation struct {
	// Result is about the task's target, or about the whole check if it has none.
	Result results.Result
	// Parts are about targets that only running the task revealed, such as a job's nodes.
	Parts []results.Result
	// RetryAt is the end of a back-off. Held means that it kept anything from being tried.
	RetryAt time.Time
	Held    bool
	// TriedAt, if set, is when the attempt began whose result a held one repeats.
	TriedAt time.Time
	// Waited is how long the task was kept from looking. A fault that it finds dates from the end of that.
	Waited time.Duration
	// Skipped means that a round out of turn found nothing to do, and has no result.
	Skipped bool
	// Unfinished means that there is more to see, and the next round should start at once.
	Unfinished bool
	// Release, if set, must follow once the round's verdict is recorded. It removes the job that the verdict rests on.
	Release func(context.Context)
}

// observed gives the result the finding of err, if there is one.
func observed(result results.Result, err error) Observation {
	failure := fault.From(err)
	if failure == nil {
		return Observation{Result: result}
	}
	result.Finding = failure.Finding
	return Observation{Result: result, RetryAt: failure.RetryAt, Held: failure.Held, TriedAt: failure.TriedAt}
}
