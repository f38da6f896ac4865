package canary

import (
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// question is something to ask the controller.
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
	// givesWay is for the rotation, which has only what no other question is waiting for.
	givesWay bool
}

// controllerAnswer is kept in a memo. All checks and all processes on a state folder share it,
// so that ten waiting jobs cost no more than one.
type controllerAnswer struct {
	// At is when the question was sent, so the answer knows of every job that was submitted before it.
	At      time.Time      `json:"at"`
	Jobs    []batch.Job    `json:"jobs,omitempty"`
	Machine *batch.Machine `json:"machine,omitempty"`
	Load    *batch.Load    `json:"load,omitempty"`
	Boots   []batch.Boot   `json:"boots,omitempty"`
	Bounds  agent.Bounds   `json:"bounds,omitzero"`
	Fault   *fault.Error   `json:"fault,omitempty"`
}

// askController returns an answer that is new enough, and true. If the budget forbids getting one, it returns the last
// shared answer and false.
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

	survey := q.request.Survey
	booking := query{At: now, Calls: survey.Cost(r.dialect.Costs), Routine: !survey.Jobs && !q.mayUseReserve && !q.givesWay}
	booking.GivesWay = q.givesWay
	isBooked := r.book(booking, r.dialect.Costs.WaitingJob(), q.urgent)
	if !isBooked {
		return shared, false
	}
	reply, err := r.ask(ctx, q.request.Limit, q.request)
	if ctx.Err() != nil {
		return controllerAnswer{}, false
	}
	r.settleBooking(booking, reply)

	answer := controllerAnswer{
		At:      now,
		Jobs:    reply.Jobs,
		Machine: reply.Machine,
		Load:    reply.Load,
		Boots:   reply.Boots,
		Bounds:  reply.Bounds,
		Fault:   fault.From(err),
	}
	// Any other failure, such as a refused login, is this process's own and is not shared.
	if answer.Fault == nil || answer.Fault.Reason == results.ReasonController {
		saveMemo(r, q.topic, answer)
		r.noteCall(q.topic, answer.Fault)
	}
	return answer, true
}

// controllerCall is the memo of how the latest call to the controller went, whichever check or process made it.
type controllerCall struct {
	Topic string       `json:"topic"`
	Ended time.Time    `json:"ended"`
	Fault *fault.Error `json:"fault,omitempty"`
	// FailedAt is when the latest call that failed ended, whether that is this one or an earlier one.
	FailedAt time.Time `json:"failed_at,omitzero"`
}

const lastCallMemo = "last-call"

func (r *Runner) noteCall(topic string, failure *fault.Error) {
	call := controllerCall{Topic: topic, Ended: time.Now(), FailedAt: r.lastCall().FailedAt}
	if failure != nil {
		call.FailedAt = call.Ended
		call.Fault = new(*failure)
		call.Fault.Phase = "" // other checks take the fault over, and they have phases of their own
	}
	saveMemo(r, lastCallMemo, call)
}

func (r *Runner) lastCall() controllerCall { return loadMemo[controllerCall](r, lastCallMemo) }

func (c controllerCall) failedWithin(span time.Duration) bool {
	return c.Fault != nil && time.Since(c.Ended).Abs() <= span
}

// freshFault returns the fault that the call has just met, unless it was on this same topic.
// The caller takes that for its answer, since one more call would only add to the controller's trouble.
func (c controllerCall) freshFault(topic string) *fault.Error {
	const fresh = 10 * time.Second
	if c.Topic == topic || !c.failedWithin(fresh) {
		return nil
	}
	return c.Fault
}
