package canary

import (
	"cmp"
	"context"
	"time"

	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/ledger"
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
	// OnWait, if set, lets the inquiry wait for the budget. Before each try, it is told how long it has waited.
	OnWait func(time.Duration)
}

// inquire shares a recent answer between scheduled checks. It always asks afresh if the inquiry is urgent, or a person is waiting.
func (r *Runner) inquire(ctx context.Context, inquiry Inquiry, topic string, survey agent.Survey, urgent bool) (controllerAnswer, error) {
	q := question{
		topic:   topic,
		request: agent.Request{Limit: inquiry.Timeout, Survey: &survey},
		after:   time.Now(),
		urgent:  urgent || inquiry.Origin == results.Adhoc,
	}
	if !q.urgent {
		q.after = q.after.Add(-min(inquiry.Interval/2, 10*time.Second))
		if failure := r.lastCall().freshFault(topic); failure != nil {
			return controllerAnswer{}, failure
		}
	}
	answer, answered := r.askInTurn(ctx, inquiry, q)
	last := r.lastCall()
	switch {
	case ctx.Err() != nil:
		return answer, fault.Unknown(results.ReasonUntested, "", "stopped before the controller answered")
	case !answered && last.failedWithin(health.OldestAnswer):
		return answer, &fault.Error{Finding: last.Fault.Finding, Held: true}
	case !answered && (time.Since(answer.At).Abs() > health.OldestAnswer || answer.isOutdatedBy(last)):
		const message = "the controller was not asked, to spare it; if it is not slow, raise calls_per_minute"
		return answer, fault.Unknown(results.ReasonUntested, "", message)
	case answer.Fault != nil:
		return answer, answer.Fault
	case answer.Machine == nil && answer.Load == nil:
		return answer, fault.Unknown(results.ReasonAgent, "", "the agent sent no answer from the controller")
	}
	return answer, nil
}

// askInTurn is askController, but may wait for the budget. It does so for a check whose interval leaves the time,
// and when the shared answer is a failure from which the controller has recovered. A failure of another call ends the wait.
func (r *Runner) askInTurn(ctx context.Context, inquiry Inquiry, q question) (answer controllerAnswer, answered bool) {
	began := time.Now()
	mayWait := inquiry.OnWait != nil && inquiry.Interval >= time.Minute
	whileBudgetRenews(ctx, func() (isDone bool) {
		if inquiry.OnWait != nil {
			inquiry.OnWait(time.Since(began))
		}
		answer, answered = r.askController(ctx, q)
		last := r.lastCall()
		if answer.isOutdatedBy(last) {
			q.after = last.Ended
			q.mayUseReserve = true
			answer, answered = r.askController(ctx, q)
			last = r.lastCall()
		}
		isWorthWaiting := mayWait || (answer.Fault != nil && answer.isOutdatedBy(last))
		return answered || !isWorthWaiting || last.failedWithin(health.OldestAnswer)
	})
	return answer, answered
}

// isOutdatedBy reports whether the answer is no newer than a failure, and the controller has answered another call since.
func (a controllerAnswer) isOutdatedBy(last controllerCall) bool {
	return last.Fault == nil && !last.FailedAt.IsZero() && !a.At.After(last.FailedAt)
}

// Machine returns the nodes and queues, and when they were seen.
func (r *Runner) Machine(ctx context.Context, inquiry Inquiry) (*batch.Machine, time.Time, error) {
	topic, survey := machineSurvey(inquiry.Reservation)
	answer, err := r.inquire(ctx, inquiry, topic, survey, false)
	return answer.Machine, answer.At, err
}

// machineSurvey is the question for the machine as a job of that reservation finds it.
func machineSurvey(reservation string) (topic string, _ agent.Survey) {
	if reservation != "" {
		return "reserved-machine", agent.Survey{Machine: true, Reservations: true}
	}
	return "machine", agent.Survey{Machine: true}
}

func (r *Runner) machineFor(ctx context.Context, order Order) (*batch.Machine, time.Time, error) {
	inquiry := Inquiry{Origin: order.Origin, Timeout: order.Timeout, Interval: order.Interval, Reservation: order.Job.Reservation}
	return r.Machine(ctx, inquiry)
}

const topicLayout = "layout"

var layoutSurvey = agent.Survey{Machine: true, Reservations: true, Groups: true}

// Layout returns the machine as it is now, with its reservations and topology, and the bounds that the agent's policy sets.
func (r *Runner) Layout(ctx context.Context, timeout time.Duration) (*batch.Machine, agent.Bounds, error) {
	r.awaitOwnEnds(ctx, timeout)
	return r.layout(ctx, timeout)
}

func (r *Runner) layout(ctx context.Context, timeout time.Duration) (*batch.Machine, agent.Bounds, error) {
	answer, err := r.inquire(ctx, Inquiry{Origin: results.Adhoc, Timeout: timeout}, topicLayout, layoutSurvey, true)
	return answer.Machine, answer.Bounds, err
}

// recentLayout returns the machine with its topology, which may be an hour old. It is empty if that cannot be had.
func (r *Runner) recentLayout(ctx context.Context, timeout time.Duration) *batch.Machine {
	shared := loadMemo[controllerAnswer](r, topicLayout)
	machine := shared.Machine
	if machine == nil || time.Since(shared.At).Abs() > time.Hour {
		machine, _, _ = r.layout(ctx, timeout) // without a topology, nodes can still be picked and named
	}
	return cmp.Or(machine, &batch.Machine{})
}

// GroupsByNode names each node's group in the config. If that has none, it goes by the topology that places the order's job.
func (r *Runner) GroupsByNode(ctx context.Context, order Order) map[string]string {
	if len(r.settings.Groups) == 0 {
		machine := r.recentLayout(ctx, order.Timeout)
		return machine.GroupsByNode(queuesOf(machine, order.Job)...)
	}
	groups := map[string]string{}
	for _, group := range r.settings.Groups {
		for _, node := range group.Nodes {
			groups[node] = group.Name
		}
	}
	return groups
}

// LoadSample is the controller's load at one moment.
type LoadSample struct {
	At time.Time `json:"at"`
	batch.Load
}

// loadPair is the memo of the two samples that the last scheduled round used, the earlier first.
type loadPair [2]LoadSample

// Load returns the latest sample of the controller's load and an earlier one, from which rates follow.
// If the last round left no sample that serves, it takes two, a few seconds apart.
// The earlier one is zero if the batch system does not count calls.
func (r *Runner) Load(ctx context.Context, inquiry Inquiry) (earlier, latest LoadSample, err error) {
	const apart = 3 * time.Second
	latest, err = r.sampleLoad(ctx, inquiry, false)
	if err != nil || !r.dialect.CountsCallers {
		return earlier, latest, err
	}
	pair := loadMemo[loadPair](r, "load-pair")
	earlier = pair[1]
	if latest.At.Sub(earlier.At) < time.Second/2 { // the latest is the last round's answer, shared again
		earlier = pair[0]
	}
	isScheduled := inquiry.Origin == results.Scheduled
	gap := latest.At.Sub(earlier.At)
	earlierServes := isScheduled && gap > 0 && gap <= 3*inquiry.Interval+health.OldestAnswer
	if !earlierServes {
		process.Pause(ctx, apart)
		earlier = latest
		latest, err = r.sampleLoad(ctx, inquiry, true)
	}
	if err == nil && isScheduled {
		saveMemo(r, "load-pair", loadPair{earlier, latest})
	}
	return earlier, latest, err
}

func (r *Runner) sampleLoad(ctx context.Context, inquiry Inquiry, urgent bool) (LoadSample, error) {
	answer, err := r.inquire(ctx, inquiry, "load", agent.Survey{Load: true}, urgent)
	if err != nil || answer.Load == nil {
		return LoadSample{}, err
	}
	return LoadSample{At: answer.At, Load: *answer.Load}, nil
}

// ReadRecords asks for an hour of the record of users' jobs, which costs the controller nothing.
func (r *Runner) ReadRecords(ctx context.Context, timeout time.Duration, query ledger.Query) (ledger.Answer, error) {
	reply, err := r.ask(ctx, timeout, agent.Request{Limit: timeout, Records: &query})
	return reply.Records, err
}
