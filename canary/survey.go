package canary

import (
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// controllerAnswer is one answer of the controller's. It is shared by all checks and all
// processes on a state folder, so that ten waiting jobs cost what one does.
type controllerAnswer struct {
	// At is when the question was sent, so the view knows of every job submitted before it.
	At      time.Time      `json:"at"`
	Jobs    []batch.Job    `json:"jobs,omitempty"`
	Machine *batch.Machine `json:"machine,omitempty"`
	Load    *batch.Load    `json:"load,omitempty"`
	Bounds  agent.Bounds   `json:"bounds,omitzero"`
	Fault   *fault.Error   `json:"fault,omitempty"`
}

// spending is the cluster's recent queries.
type spending struct {
	Queries []query `json:"queries"`
	// Rest is when a controller that was slow may be asked again.
	Rest time.Time `json:"rest"`
}

type query struct {
	At    time.Time `json:"at"`
	Calls int       `json:"calls"`
	// Routine is a query that was not about a job.
	Routine bool `json:"routine,omitempty"`
}

// allows reports whether the query keeps every minute within the budget, of which
// routine queries leave the reserve to those about jobs. A query that costs more
// than a minute's allowance waits until it has been saved up for.
func (s *spending) allows(next query, budget, reserve int) bool {
	const longestRest = 10 * time.Minute
	within := func(allowance int, onlyRoutine bool) bool {
		window := max(time.Minute, time.Minute*time.Duration(next.Calls)/time.Duration(allowance))
		spent := next.Calls
		for _, past := range s.Queries {
			if next.At.Sub(past.At).Abs() <= window && (past.Routine || !onlyRoutine) {
				spent += past.Calls
			}
		}
		return spent <= max(allowance, next.Calls)
	}
	s.Queries = slices.DeleteFunc(s.Queries, func(past query) bool { return next.At.Sub(past.At).Abs() > longestRest })
	resting := next.At.Before(s.Rest) && s.Rest.Sub(next.At) < longestRest
	return !resting && within(budget, false) && (!next.Routine || within(max(budget-reserve, 1), true))
}

// question is a wish to ask the controller.
type question struct {
	// topic names the memo in which the answer is shared.
	topic   string
	request agent.Request
	// after is how new a shared answer must be to serve.
	after time.Time
	// urgent questions are asked whatever the budget says.
	urgent bool
	// mayUseReserve lets a routine question have the part of the budget that is kept for jobs.
	mayUseReserve bool
}

// askController returns an answer that is new enough, or false if the budget forbids getting one.
func (r *Runner) askController(ctx context.Context, q question) (controllerAnswer, bool) {
	select {
	case r.surveying <- struct{}{}:
		defer func() { <-r.surveying }()
	case <-ctx.Done():
		return controllerAnswer{}, false
	}
	now := time.Now()
	shared := loadMemo[controllerAnswer](r, q.topic)
	if shared.At.After(q.after) && !shared.At.After(now) {
		return shared, true
	}
	spent := loadMemo[spending](r, "spending")
	booking := query{At: now, Calls: q.request.Survey.Cost(r.dialect.Costs), Routine: !q.request.Survey.Jobs && !q.mayUseReserve}
	if !spent.allows(booking, r.settings.Budget, r.dialect.Costs.Look()) && !q.urgent {
		return shared, false
	}
	// The calls are booked before they are made, so that another process sees them.
	spent.Queries = append(spent.Queries, booking)
	saveMemo(r, "spending", spent)
	reply, err := r.ask(ctx, q.request.Limit, q.request)
	if ctx.Err() != nil {
		return controllerAnswer{}, false
	}
	r.settle(booking, reply)
	answer := controllerAnswer{At: now, Jobs: reply.Jobs, Machine: reply.Machine, Load: reply.Load, Bounds: reply.Bounds, Fault: fault.From(err)}
	if answer.Fault == nil || answer.Fault.Reason == results.ReasonController { // a failed login is this process's own
		saveMemo(r, q.topic, answer)
		r.noteCall(q.topic, answer.Fault)
	}
	return answer, true
}

// settle replaces a booking with what was really spent, and gives a slow controller a rest.
func (r *Runner) settle(booking query, reply agent.Reply) {
	const slowSeconds, restFactor = 2.0, 4
	spent := loadMemo[spending](r, "spending")
	spent.Queries = slices.DeleteFunc(spent.Queries, func(past query) bool { return past.At.Equal(booking.At) })
	spent.Queries = append(spent.Queries, query{time.Now(), reply.Calls, booking.Routine})
	spent.Rest = time.Time{}
	if reply.Seconds > slowSeconds {
		spent.Rest = time.Now().Add(time.Duration(restFactor * reply.Seconds * float64(time.Second)))
	}
	saveMemo(r, "spending", spent)
}

// pollInterval spends half of the budget on regular looks at waiting jobs: by default, one a minute.
func (r *Runner) pollInterval() time.Duration {
	const fastest = 2 * time.Second
	return max(fastest, 2*time.Minute*time.Duration(r.dialect.Costs.Look())/time.Duration(r.settings.Budget))
}
