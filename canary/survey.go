package canary

import (
	"cmp"
	"context"
	"slices"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/batch"
	"hpcanary/internal/fault"
	"hpcanary/results"
)

// view is one answer of the controller's. It is shared by all checks and all
// processes on a state folder, so that ten waiting jobs cost what one does.
type view struct {
	// At is when the question was sent, so the view knows of every job submitted before it.
	At      time.Time      `json:"at"`
	Jobs    []batch.Job    `json:"jobs,omitempty"`
	Machine *batch.Machine `json:"machine,omitempty"`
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
}

// allows reports whether cost more calls keep every minute within the budget. A
// query that costs more than a minute's budget waits until it has been saved up for.
func (s *spending) allows(cost, budget int, now time.Time) bool {
	const longestRest = 10 * time.Minute
	window := max(time.Minute, time.Minute*time.Duration(cost)/time.Duration(budget))
	s.Queries = slices.DeleteFunc(s.Queries, func(past query) bool { return now.Sub(past.At).Abs() > window })
	spent := 0
	for _, past := range s.Queries {
		spent += past.Calls
	}
	resting := now.Before(s.Rest) && s.Rest.Sub(now) < longestRest
	return !resting && spent+cost <= max(budget, cost)
}

// question is a wish to ask the controller.
type question struct {
	// topic names the memo in which the answer is shared.
	topic   string
	request agent.Request
	cost    int
	// after is how new a shared answer must be to serve.
	after time.Time
	// urgent questions are asked whatever the budget says.
	urgent bool
}

// consult returns an answer that is new enough, or false if the budget forbids getting one.
func (r *Runner) consult(ctx context.Context, q question) (view, bool) {
	select {
	case r.surveying <- struct{}{}:
		defer func() { <-r.surveying }()
	case <-ctx.Done():
		return view{}, false
	}
	now := time.Now()
	shared := recall[view](r, q.topic)
	if shared.At.After(q.after) && !shared.At.After(now) {
		return shared, true
	}
	spent := recall[spending](r, "spending")
	if !spent.allows(q.cost, r.cluster.Config.Budget, now) && !q.urgent {
		return shared, false
	}
	// The calls are booked before they are made, so that another process sees them.
	booked := len(spent.Queries)
	spent.Queries = append(spent.Queries, query{now, q.cost})
	remember(r, "spending", spent)
	reply, err := r.ask(ctx, q.request.Limit, q.request)
	if ctx.Err() != nil {
		return view{}, false
	}
	const slow, restFactor = 2.0, 4
	spent.Queries[booked], spent.Rest = query{time.Now(), reply.Calls}, time.Time{}
	if reply.Seconds > slow {
		spent.Rest = time.Now().Add(time.Duration(restFactor * reply.Seconds * float64(time.Second)))
	}
	remember(r, "spending", spent)
	answer := view{At: now, Jobs: reply.Jobs, Machine: reply.Machine, Fault: fault.From(err)}
	if answer.Fault != nil && answer.Fault.Status == results.Fail {
		answer.Fault.Phase = cmp.Or(answer.Fault.Phase, phaseQueue)
	}
	remember(r, q.topic, answer)
	return answer, true
}

// surveyCost is what a look at a waiting job costs.
func (r *Runner) surveyCost() int { return r.dialect.JobsCalls + r.dialect.MachineCalls }

// cadence spreads the looks at waiting jobs evenly over the budget.
func (r *Runner) cadence() time.Duration {
	const fastest = 2 * time.Second
	return max(fastest, time.Minute*time.Duration(r.surveyCost())/time.Duration(r.cluster.Config.Budget))
}
