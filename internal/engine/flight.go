package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/probes"
	"hpcanary/results"
)

// flight is one task under way.
type flight struct {
	done chan struct{}
	// round identifies the one that started it.
	round chan struct{}
	probes.Observation
}

func (f *flight) hasLanded() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// flyAll starts the tasks, a hundred at a time over at most half of the interval, and hands their flights
// to gather in the same order. A target that is still busy with an earlier round lends this one its flight.
func (r *runner) flyAll(ctx context.Context, tasks []probes.Task, interval time.Duration, round chan struct{}, gather func(*flight)) {
	const together, slot = 100, 50 * time.Millisecond
	flights := make([]*flight, len(tasks))
	gathered := 0
	began := time.Now()
	// A goroutine that has landed takes the next flight, since growing a new one's stack costs a tenth of a probe.
	idle := make(chan int)
	for i, task := range tasks {
		if i > 0 && i%together == 0 {
			process.Pause(ctx, time.Until(began.Add(time.Duration(i/together)*min(slot, interval/2*together/time.Duration(len(tasks))))))
			for ; gathered < i && flights[gathered].hasLanded(); gathered++ { // so that a long round does not hold them all
				gather(flights[gathered])
				flights[gathered] = nil
			}
		}
		var isNew bool
		flights[i], isNew = r.flightTo(task.Target, round)
		if !isNew {
			continue
		}
		select {
		case idle <- i:
		default:
			go func() {
				for at, more := i, true; more; at, more = <-idle {
					r.fly(ctx, tasks[at], flights[at])
				}
			}()
		}
	}
	close(idle)
	for _, flight := range flights[gathered:] {
		<-flight.done
		gather(flight)
	}
}

func (r *runner) flightTo(target string, round chan struct{}) (_ *flight, isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if underWay := r.flights[target]; underWay != nil {
		return underWay, false
	}
	begun := &flight{done: make(chan struct{}), round: round}
	r.flights[target] = begun
	return begun, true
}

func (r *runner) fly(ctx context.Context, task probes.Task, flight *flight) {
	defer close(flight.done)
	started := r.engine.clock.Now()
	began := time.Now()
	stopLooking := r.lookMidway(ctx, task.Target)
	flight.Observation = r.observe(ctx, task)
	stopLooking()
	result := &flight.Result
	result.Target = task.Target
	r.reviewMounts(&flight.Observation)
	if result.Seconds == 0 && !flight.Held {
		result.Seconds = units.Elapsed(time.Since(began))
	}
	r.doubt(ctx, result, began)
	if result.Reason == results.ReasonProber && !r.InJob {
		flight.Parts = nil
	}
	if r.InJob {
		started = r.engine.clock.Now() // a job's verdict holds from when it was seen
	}
	limits := r.Limits
	if len(flight.Parts) > 0 && task.Target == "" { // those limits are the parts', whose time leaves out the wait for a job
		limits = slices.DeleteFunc(slices.Clone(limits), func(limit health.Limit) bool { return limit.Measure == health.WholeTime || limit.Required })
	}
	result.Target = task.Target // a doubt may have replaced the result
	r.complete(result, limits, started, flight.RetryAt)
	for i, part := range flight.Parts {
		if part.Start.IsZero() { // or else it is from the run that this one repeats
			r.complete(&flight.Parts[i], r.limitsFor(part), started, time.Time{})
			if results.ScopeOf(part) != results.ScopeStorageTarget {
				r.engine.record(flight.Parts[i], true)
			}
		}
	}
	if r.land(*result, flight.Observation) && !result.IsVerdict() && ctx.Err() == nil {
		r.engine.record(*result, !flight.Held)
	}
}

// limitsFor leaves a link alone, whose pairs have been held against the limits, and
// lets a storage target pass on its state.
func (r *runner) limitsFor(part results.Result) []health.Limit {
	if results.ScopeOf(part) == results.ScopeLink || (results.ScopeOf(part) == results.ScopeStorageTarget && len(part.Values) == 0) {
		return nil
	}
	return r.Limits
}

func (r *runner) observe(ctx context.Context, task probes.Task) (seen probes.Observation) {
	defer fault.Catch(r.log, func(failure *fault.Error) { seen = probes.Observation{Result: fault.Result(failure)} })
	if !task.SelfTimed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.Timeout)
		defer cancel()
	}
	return task.Run(ctx)
}

// land frees the target, and reports whether its result is news. One that only
// repeats the cause of a back-off is not, as long as the recorded one holds.
func (r *runner) land(result results.Result, seen probes.Observation) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.flights, result.Target)
	if seen.Held && !r.backoffs[result.Target].Before(r.timetable.validUntil(result.Start, r.Timeout)) {
		return false
	}
	delete(r.backoffs, result.Target)
	if !seen.RetryAt.IsZero() {
		maps.DeleteFunc(r.backoffs, func(_ string, until time.Time) bool { return until.Before(result.Start) }) // their addresses may never come again
		r.backoffs[result.Target] = result.ValidUntil
	}
	return true
}

func (r *runner) reviewMounts(seen *probes.Observation) {
	if r.Rule.Tests.Part != results.PartMount {
		return
	}
	r.ReviewMounts(r.engine.store, seen.Parts)
	own := []results.Result{seen.Result}
	r.ReviewMounts(r.engine.store, own)
	seen.Result = own[0]
}
