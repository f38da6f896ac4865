package canary

import (
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// Inquiry is a check's question to the controller that is not about a job.
type Inquiry struct {
	Origin   results.Origin
	Timeout  time.Duration
	Interval time.Duration
	// Reservation, if set, makes the machine come with its reservations.
	Reservation string
}

// routine always asks afresh for a person who is waiting.
func (r *Runner) routine(ctx context.Context, inquiry Inquiry, topic string, survey agent.Survey, urgent bool) (controllerAnswer, error) {
	after := time.Now()
	urgent = urgent || inquiry.Origin == results.Adhoc
	if !urgent {
		after = after.Add(-min(inquiry.Interval/2, 10*time.Second))
	}
	if failure := r.lastContact().freshFault(topic); failure != nil && !urgent {
		return controllerAnswer{}, failure
	}
	asked := question{topic: topic, request: agent.Request{Limit: inquiry.Timeout, Survey: &survey}, after: after, urgent: urgent}
	seen, answered := r.askController(ctx, asked)
	if last := r.lastContact(); seen.Fault != nil && last.Fault == nil && last.Ended.After(seen.At) { // the controller has answered since
		asked.after = last.Ended
		asked.mayUseReserve = true
		seen, answered = r.askController(ctx, asked)
	}
	switch last := r.lastContact(); {
	case ctx.Err() != nil:
		return seen, fault.Unknown(results.ReasonUntested, "", "stopped before the controller answered")
	case !answered && last.Fault != nil && time.Since(last.Ended) < health.OldestAnswer:
		return seen, &fault.Error{Finding: last.Fault.Finding, Held: true}
	case !answered && time.Since(seen.At).Abs() > health.OldestAnswer:
		return seen, fault.Unknown(results.ReasonUntested, "", "the controller was not asked, to spare it; if it is not slow, raise calls_per_minute")
	case seen.Fault != nil:
		return seen, seen.Fault
	case seen.Machine == nil && seen.Load == nil:
		return seen, fault.Unknown(results.ReasonAgent, "", "the agent sent no answer from the controller")
	}
	return seen, nil
}

// Machine returns the nodes and queues, and when they were so.
func (r *Runner) Machine(ctx context.Context, inquiry Inquiry) (*batch.Machine, time.Time, error) {
	topic := "machine"
	survey := agent.Survey{Machine: true}
	if inquiry.Reservation != "" {
		topic = "reserved-machine"
		survey.Reservations = true
	}
	seen, err := r.routine(ctx, inquiry, topic, survey, false)
	return seen.Machine, seen.At, err
}

func (r *Runner) machineFor(ctx context.Context, order Order) (*batch.Machine, time.Time, error) {
	inquiry := Inquiry{Origin: order.Origin, Timeout: order.Timeout, Interval: order.Interval, Reservation: order.Job.Reservation}
	return r.Machine(ctx, inquiry)
}

// LoadSample is the controller's load at one moment.
type LoadSample struct {
	At time.Time `json:"at"`
	batch.Load
}

type loadPair [2]LoadSample

// Load returns the latest sample and an earlier one, from which rates follow.
// Where the last round left none that serves, it takes two, a few seconds apart.
// The earlier is zero if the batch system counts no calls.
func (r *Runner) Load(ctx context.Context, inquiry Inquiry) (earlier, latest LoadSample, err error) {
	const apart = 3 * time.Second
	sample := func(urgent bool) (LoadSample, error) {
		seen, err := r.routine(ctx, inquiry, "load", agent.Survey{Load: true}, urgent)
		if err != nil || seen.Load == nil {
			return LoadSample{}, err
		}
		return LoadSample{seen.At, *seen.Load}, nil
	}
	latest, err = sample(false)
	if err != nil || !r.dialect.CountsCallers {
		return earlier, latest, err
	}
	scheduled := inquiry.Origin == results.Scheduled
	pair := loadMemo[loadPair](r, "load-pair")
	earlier = pair[1]
	if latest.At.Sub(earlier.At) < time.Second/2 {
		earlier = pair[0]
	}
	if gap := latest.At.Sub(earlier.At); !scheduled || gap <= 0 || gap > 3*inquiry.Interval+health.OldestAnswer {
		process.Pause(ctx, apart)
		earlier = latest
		latest, err = sample(true)
	}
	if err == nil && scheduled {
		saveMemo(r, "load-pair", loadPair{earlier, latest})
	}
	return earlier, latest, err
}
