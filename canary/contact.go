package canary

import (
	"context"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// contact is how the last call to the controller went, whichever check made it.
type contact struct {
	Topic string
	Ended time.Time
	Fault *fault.Error
}

func (r *Runner) noteCall(topic string, failure *fault.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.contact = contact{topic, time.Now(), failure}
	if failure != nil {
		r.contact.Fault = new(*failure)
		r.contact.Fault.Phase = "" // other checks take it over, and they have phases of their own
	}
}

func (r *Runner) lastContact() contact {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.contact
}

// freshFault is the fault that a call on another topic has just met. One more call would only add to the controller's trouble.
func (c contact) freshFault(topic string) *fault.Error {
	const fresh = 10 * time.Second
	if c.Fault == nil || c.Topic == topic || time.Since(c.Ended) > fresh {
		return nil
	}
	return new(*c.Fault)
}

// awaitBudget books the calls of a job out of turn. It gives up after a minute, or if the controller is known to be dead.
func (r *Runner) awaitBudget(ctx context.Context, order Order) error {
	const patience, pause = time.Minute, 2 * time.Second
	calls := 1
	if order.Job.Launches() {
		calls += r.dialect.Costs.Launch
	}
	for began := time.Now(); time.Since(began) < patience; {
		if failure := r.lastContact().freshFault(""); failure != nil {
			failure.Phase = results.PhaseSubmit
			return failure
		}
		if r.book(ctx, calls) {
			return nil
		}
		if !process.Pause(ctx, pause) {
			break
		}
	}
	return errSkipped
}

func (r *Runner) book(ctx context.Context, calls int) bool {
	select {
	case r.surveying <- struct{}{}:
		defer func() { <-r.surveying }()
	case <-ctx.Done():
		return false
	}
	spent := loadMemo[spending](r, "spending")
	booking := query{At: time.Now(), Calls: calls}
	if r.dialect.HasController && !spent.allows(booking, r.settings.Budget, 0) {
		return false
	}
	spent.Queries = append(spent.Queries, booking)
	saveMemo(r, "spending", spent)
	return true
}
