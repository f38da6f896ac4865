package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// spending is the memo of the cluster's recent queries. It holds all processes on a state folder to one budget of calls a minute.
type spending struct {
	Queries []query `json:"queries"`
	// Rest is when a controller that was slow may be asked again.
	Rest time.Time `json:"rest"`
}

type query struct {
	At    time.Time `json:"at"`
	Calls int       `json:"calls"`
	// Routine marks a query that was not about a job.
	Routine bool `json:"routine,omitempty"`
	// GivesWay marks the rotation's. It is not booked while another waits for the budget, and never holds up a routine one.
	GivesWay bool `json:"gives_way,omitempty"`
}

// allows reports whether the next query keeps every minute within the budget.
// Routine queries must leave the reserve to those about jobs. It also forgets the queries that are too old to matter.
func (s *spending) allows(next query, budget, reserve int) bool {
	const longestRest = 10 * time.Minute
	s.Queries = slices.DeleteFunc(s.Queries, func(past query) bool { return next.At.Sub(past.At).Abs() > longestRest })
	isResting := next.At.Before(s.Rest) && s.Rest.Sub(next.At) < longestRest
	if isResting || !s.hasRoom(next, budget) {
		return false
	}
	if !next.Routine {
		return true
	}
	routine := slices.DeleteFunc(slices.Clone(s.Queries), func(past query) bool { return !past.Routine })
	return fitsAllowance(next, routine, max(budget-reserve, 1))
}

func (s *spending) hasRoom(next query, budget int) bool {
	counted := slices.DeleteFunc(slices.Clone(s.Queries), func(past query) bool { return past.GivesWay && next.Routine })
	return fitsAllowance(next, counted, budget)
}

// fitsAllowance holds the queries to an allowance of calls a minute.
// A query that alone costs more than that must wait until it has been saved up for.
func fitsAllowance(next query, earlier []query, allowance int) bool {
	window := max(time.Minute, time.Minute*time.Duration(next.Calls)/time.Duration(allowance))
	spent := next.Calls
	for _, past := range earlier {
		if next.At.Sub(past.At).Abs() <= window {
			spent += past.Calls
		}
	}
	return spent <= max(allowance, next.Calls)
}

// updateSpending changes the memo, which no other process can do meanwhile. It is saved only if change returns true.
func (r *Runner) updateSpending(change func(*spending) bool) (isChanged bool) {
	r.store.Exclusively(func() {
		spent := loadMemo[spending](r, "spending")
		isChanged = change(&spent)
		if isChanged {
			saveMemo(r, "spending", spent)
		}
	})
	return isChanged
}

// book adds a query to the memo if the budget allows it, or if it must be made all the same.
// Calls are booked before they are made, so that another process sees them.
func (r *Runner) book(booking query, reserve int, isForced bool) (isBooked bool) {
	return r.updateSpending(func(spent *spending) bool {
		const wantedFor = 5 * time.Second // what waits tries again sooner than that
		budget := r.settings.CallsPerMinute
		isAllowed := spent.allows(booking, budget, reserve)
		if booking.GivesWay {
			isAllowed = isAllowed && time.Since(r.budgetWanted) > wantedFor
		} else if !isAllowed && !isForced && !spent.hasRoom(booking, budget) {
			r.budgetWanted = booking.At
		}
		spent.Queries = append(spent.Queries, booking)
		return isAllowed || isForced
	})
}

// settleBooking replaces a booking with what was really spent, and gives a slow controller a rest.
func (r *Runner) settleBooking(booking query, reply agent.Reply) {
	const (
		slowSeconds = 2.0
		restFactor  = 4
	)
	r.updateSpending(func(spent *spending) bool {
		spent.Queries = slices.DeleteFunc(spent.Queries, func(past query) bool { return past.At.Equal(booking.At) })
		made := query{At: time.Now(), Calls: reply.Calls, Routine: booking.Routine, GivesWay: booking.GivesWay}
		spent.Queries = append(spent.Queries, made)
		spent.Rest = time.Time{}
		if reply.Seconds > slowSeconds {
			spent.Rest = time.Now().Add(durationOf(restFactor * reply.Seconds))
		}
		return true
	})
}

// pollInterval spends half of the budget on regular polls for waiting jobs. By default that is one a minute.
func (r *Runner) pollInterval() time.Duration {
	const shortest = 2 * time.Second
	interval := 2 * time.Minute * time.Duration(r.dialect.Costs.WaitingJob()) / time.Duration(r.settings.CallsPerMinute)
	return max(interval, shortest)
}

// whileBudgetRenews tries again and again, until all that was spent before the first try is forgotten. It reports whether it succeeded.
func whileBudgetRenews(ctx context.Context, try func() (isDone bool)) bool {
	const pause = 2 * time.Second
	deadline := time.Now().Add(time.Minute)
	for !try() {
		if time.Now().After(deadline) || !process.Pause(ctx, pause) {
			return false
		}
	}
	return true
}

// awaitBudget books the calls of a job out of turn. It gives up after a minute, or if the controller is known to be dead.
func (r *Runner) awaitBudget(ctx context.Context, order Order) error {
	calls := 1
	if order.Job.Launches() {
		calls += r.dialect.Costs.Launch
	}
	var failure *fault.Error
	isSettled := whileBudgetRenews(ctx, func() bool {
		failure = r.lastCall().freshFault("")
		return failure != nil || r.tryToBook(ctx, query{Calls: calls})
	})
	switch {
	case !isSettled:
		return errSkipped
	case failure != nil:
		failure.Phase = results.PhaseSubmit
		return failure
	}
	return nil
}

// BookRotationJob books the calls of one job of the rotation, if the budget has room to spare.
func (r *Runner) BookRotationJob(ctx context.Context) bool {
	return r.tryToBook(ctx, query{Calls: 1 + r.dialect.Costs.Launch, GivesWay: true})
}

// AwaitRotationJob is BookRotationJob, but waits up to a minute.
func (r *Runner) AwaitRotationJob(ctx context.Context) bool {
	return whileBudgetRenews(ctx, func() bool { return r.BookRotationJob(ctx) })
}

// bookCancel counts the calls with which a job of the rotation gives up its nodes. Those are never withheld.
func (r *Runner) bookCancel() {
	r.book(query{At: time.Now(), Calls: r.dialect.Costs.Jobs + 1}, 0, true)
}

func (r *Runner) tryToBook(ctx context.Context, booking query) bool {
	select {
	case r.surveying <- struct{}{}:
		defer func() { <-r.surveying }()
	case <-ctx.Done():
		return false
	}
	booking.At = time.Now()
	return r.book(booking, 0, !r.dialect.HasController)
}
